"""The public surface is pinned in surface.txt, and listed in the manual. `python tests/test_surface.py` prints it."""

import inspect
from pathlib import Path

import msgspec

import scrimmage
from scrimmage.cli import parser
from scrimmage.core import typed
from scrimmage.engine.executors.volunteers.gateway import application
from scrimmage.recipes import catalogue
from scrimmage.trainer.flags import Flags

TESTS = Path(__file__).parent
METHODS = {
    "Agent": ("act", "probabilities", "value", "reset"),
    "CompiledGame": ("__init__",),
    "Round": ("agent", "stop"),
    "parts.OnLanes": ("network", "update", "experience", "observers"),
    "parts.OnReplay": ("batches", "remember"),
    "parts.ReplayBuffer": ("prioritise",),
    "parts.StepObserver": ("on_decision", "on_step", "metrics"),
    "parts.ActionDistribution": ("__init__", "backward"),
    "parts.QValues": ("__init__", "best_action", "of"),
    "parts.TorchTrainee": ("__init__", "tensor", "measure", "descend", "weights", "state"),
    "parts.Experience": ("inputs",),
}


def names(module=scrimmage, prefix=""):
    for name in module.__all__:
        thing = getattr(module, name)
        yield from names(thing, f"{name}.") if inspect.ismodule(thing) else [(prefix + name, thing)]


def signature(function):
    found = inspect.signature(function)
    bare = [own.replace(annotation=own.empty) for own in found.parameters.values()]
    return str(inspect.Signature(bare))


def fields(kind):
    """With those of the results inside it."""
    if isinstance(kind, msgspec.inspect.StructType):
        return "{" + " ".join(field.name + fields(field.type) for field in kind.fields) + "}"
    return "".join(map(fields, getattr(kind, "types", [kind.item_type] if hasattr(kind, "item_type") else [])))


def surface():
    for name, thing in names():
        if not callable(thing):
            yield f"{name} = {thing}"
        elif not isinstance(thing, type):
            yield name + signature(thing)
        elif issubclass(thing, msgspec.Struct):
            yield f"{name} {fields(msgspec.inspect.type_info(thing))}"
        else:
            yield name
            yield from (f"{name}.{own}{signature(getattr(thing, own))}" for own in METHODS.get(name, ()))
    yield "keywords for flags: " + " ".join(typed.fields(Flags))
    for name, command in parser._commands()[1].items():
        words = (own.option_strings[-1:] or own.choices or [own.metavar] for own in command._actions[1:])
        yield f"scrimmage {name} " + " ".join(map("|".join, words))
    for name, algorithm in catalogue.ALGORITHMS.items():
        yield f"settings of {name}: " + " ".join(sorted(typed.fields(algorithm.Settings)))
    for table in ("RECIPES", "WORLDS", "ENCODERS", "AGENTS", "BOTS"):
        yield f"{table.lower()}: " + " ".join(sorted(getattr(catalogue, table)))
    yield from (f"{min(route.methods)} {route.path}" for route in application(None, None, None).routes)


def test_the_surface_is_as_pinned():
    assert list(surface()) == (TESTS / "surface.txt").read_text().splitlines()


def test_the_manual_lists_it():
    page = (TESTS.parent / "docs/api.md").read_text()
    assert not [name for name, _ in names() if f"`{name}`" not in page]
    assert not [name for name in parser._commands()[1] if f"| `{name} " not in page]
    assert (Path(scrimmage.__file__).parent / "py.typed").exists()


if __name__ == "__main__":
    print(*surface(), sep="\n")
