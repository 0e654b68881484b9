"""What lets any object with `weights()`, `state()` and `updates` be a learner, with PyTorch's tensors and modules."""

import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from scrimmage.core import trees
from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.protocols import State
from scrimmage.nets.design import Blueprint
from scrimmage.nets.network import Network, Start

TENSOR = "$tensor"
ATTRIBUTES = "$attributes"
_PLAIN = int, float, str, bytes, np.number, np.bool_
LINEAR = "builtin:linear"


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _frozen(value: Any, name: str) -> Any:
    """A copy that a checkpoint can hold, and that later updates leave alone."""
    if _is_tensor(value):
        return {TENSOR: value.detach().cpu().numpy().copy()}
    if isinstance(value, Mapping):
        return {key: _frozen(item, f"{name}[{key!r}]") for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        items = [_frozen(item, f"{name}[{index}]") for index, item in enumerate(value)]
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.copy()
    if value is None or isinstance(value, (*_PLAIN, Blob)):
        return value
    raise InputError(f"{name} is a {type(value).__name__}, but a checkpoint holds only plain data, arrays and tensors.")


def thawed(value: Any) -> Any:
    """A saved state as its learner gave it."""
    if isinstance(value, dict) and TENSOR in value:
        import torch

        return torch.tensor(value[TENSOR])
    if isinstance(value, dict):
        return {key: thawed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(thawed, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def is_ours(thing: Any) -> bool:
    return type(thing).__module__.startswith("scrimmage.")


def _is_trained(value: Any) -> bool:
    """A module, an optimiser or a parameter, which others refer to, so that it is restored in place."""
    return hasattr(value, "load_state_dict") or (_is_tensor(value) and value.requires_grad and value.is_leaf)


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | deque) and not is_ours(value):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return value is None or isinstance(value, _PLAIN) or (_is_tensor(value) and not _is_trained(value))


def _is_helper(value: Any) -> bool:
    """An object of one of the user's own classes. A library's, such as a file or a logger, is none of our business."""
    module = type(value).__module__
    is_standard = module.partition(".")[0] in sys.stdlib_module_names - {"__main__"}
    is_library = is_standard or "-packages" in str(sys.modules.get(module))
    return hasattr(value, "__dict__") and (isinstance(value, SimpleNamespace) or not is_library)


def _attributes(owner: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any, Any]]:
    """The path, the table and the key of all that can be saved in an object, also in containers and helper objects."""
    table = owner if isinstance(owner, dict | list | tuple) else vars(owner)
    seen.add(id(owner))
    for key in list(table) if isinstance(table, dict) else range(len(table)):
        value = table[key]
        if is_ours(value) or id(value) in seen:
            continue
        if _is_trained(value) or _is_data(value) or isinstance(value, np.random.Generator):
            yield f"{path}.{key}", table, key
        elif isinstance(value, dict | list | tuple) or _is_helper(value):
            yield from _attributes(value, f"{path}.{key}", seen)


def _places(learner: Any, algorithm: Any) -> dict[str, tuple[Any, Any]]:
    if not hasattr(learner, "__dict__"):
        return {}
    found = _attributes(learner, "self", {id(algorithm), id(algorithm.settings)})
    return {path: (table, key) for path, table, key in found}


class OwnState:
    """Saves and restores a user's learner: its `state()`, and its attributes."""

    def __init__(self, learner: Any, algorithm: Any) -> None:
        if missing := [name for name in ("weights", "state", "updates") if not hasattr(learner, name)]:
            kind = type(learner).__name__
            raise InputError(f"network() gave a {kind} without {missing[0]}. A learner has weights, state and updates.")
        self._learner = learner
        self._algorithm = algorithm
        # A number that never changes follows from the settings, and should follow a run's new length too.
        places = _places(learner, algorithm).items()
        self._first = {path: table[key] for path, (table, key) in places if isinstance(table[key], _PLAIN)}

    def save(self) -> State:
        learner = self._learner
        state = learner.state()
        if not isinstance(state, Mapping) or not isinstance(state.get("progress", {}), dict) or "memories" in state:
            raise InputError(
                'The learner\'s state() must give a dict, in which "progress" and "memories" are reserved.'
            )
        attributes = {}
        for path, (table, key) in _places(learner, self._algorithm).items():
            value = table[key]
            if isinstance(value, np.random.Generator):
                attributes[path] = value.bit_generator.state
            elif not (isinstance(value, _PLAIN) and self._first.get(path) == value):
                attributes[path] = value.state_dict() if hasattr(value, "load_state_dict") else value
        return _frozen({**state, ATTRIBUTES: attributes}, "The learner's state()")

    def restore(self, start: Start) -> None:
        """A fork takes only what was trained, and keeps its own learning rates."""
        learner = self._learner
        if ATTRIBUTES not in start.state and start.blueprint.own_actor and not isinstance(learner, Network):
            _start_from(learner, start.state.get("weights"))
        is_fork = start.state.get("progress") == {}
        places = _places(learner, self._algorithm)
        # Modules go first, so that a tensor that shares their memory is then found to be right already.
        saved_items = start.state.get(ATTRIBUTES, {}).items()
        trained = {path for path, (table, key) in places.items() if _is_trained(table[key])}
        for path, saved in sorted(saved_items, key=lambda item: item[0] not in trained):
            table, key = places.get(path) or _new_place(learner, places, path)
            value: Any = table[key] if path in places else None
            if hasattr(value, "param_groups") and is_fork:
                value.load_state_dict(value.state_dict() | {"state": saved["state"]})
            elif is_fork and (not _is_trained(value) or hasattr(value, "last_epoch")):  # which a schedule has
                continue
            else:
                _put(table, key, value, saved)


def _new_place(learner: Any, places: dict[str, tuple[Any, Any]], path: str) -> tuple[Any, Any]:
    """For an attribute that `update` added."""
    owner, _, name = path.rpartition(".")
    beside = [table for own, (table, _) in places.items() if own.rpartition(".")[0] == owner]
    return vars(learner) if owner == "self" else beside[0] if beside else {}, name


def _is_same(first: Any, second: Any) -> bool:
    return len({trees.pack(_frozen(own, ""))[0].name for own in (first, second)}) == 1


def _put(table: Any, key: Any, value: Any, saved: Any) -> None:
    """In place where that can be, since others may refer to it."""
    if hasattr(value, "load_state_dict"):
        value.load_state_dict(saved)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = saved
    elif _is_trained(value):
        value.data.copy_(saved)
    elif value is not None and _is_same(value, saved):
        return
    elif isinstance(value, list | deque) and isinstance(saved, list):
        value.clear()
        value.extend(saved)
    elif not isinstance(table, tuple):
        table[key] = saved.to(value.device) if _is_tensor(value) and _is_tensor(saved) else saved


def _start_from(learner: Any, agent: Arrays | None) -> None:
    """With init: writes an agent's weights into the learner's own, which a state_dict shares with its module."""
    if not agent:
        return
    wanted = {name: agent[name if name == "log_std" else f"actor.{name}"] for name in learner.weights()}
    for name, array in weights_of(learner).items():
        array[...] = wanted[name]
    if not all(np.array_equal(array, wanted[name]) for name, array in weights_of(learner).items()):
        raise InputError('init needs a learner whose weights() are no copies, or that loads start.state["weights"].')


def weights_of(learner: Any) -> Arrays:
    if not isinstance(given := learner.weights(), Mapping):
        raise InputError(
            f"The learner's weights() gave a {type(given).__name__}, but must give a dict or a state_dict."
        )
    return {name: own.detach().cpu().numpy() if _is_tensor(own) else np.asarray(own) for name, own in given.items()}


def needs_actor(weights: Arrays, blueprint: Blueprint) -> bool:
    """Whether these are not the weights of the agent's usual network. They are refused unless they are one layer."""
    if blueprint.own_actor or blueprint.model or "actor.0.weight" in weights:
        return False
    layer = (blueprint.outputs, blueprint.actor_width)
    if sorted(array.shape for array in weights.values()) != [layer[:1], layer]:
        raise InputError(
            f"The learner's weights ({', '.join(list(weights)[:4])}) are not those of scrimmage's network, so workers "
            "cannot act by them. Give the algorithm an Actor: the nn.Module that they are the state_dict of."
        )
    return True


def published(weights: Arrays, blueprint: Blueprint) -> Arrays:
    """As an agent stores them."""
    if "normaliser" in weights:
        return weights
    if broken := [name for name, array in weights.items() if not np.isfinite(array).all()]:
        raise ScrimmageError(f"NaN or an infinite value arose in the learner's weights: {broken[0]}.")
    if blueprint.encoder == LINEAR:
        weights = {"weight" if array.ndim == 2 else "bias": array for array in weights.values()}
    if blueprint.own_actor:
        weights = {name if name == "log_std" else f"actor.{name}": array for name, array in weights.items()}
    width = blueprint.critic_width
    unscaled = np.stack([np.zeros(width, np.float32), np.ones(width, np.float32)])
    return {"normaliser": unscaled, "log_std": np.zeros(blueprint.role.actions.continuous, np.float32)} | weights


def loss_term(term: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    """Calls a user's term of a loss. Returns the [2, rows] losses and gradients."""
    found = term(*arrays)
    if not isinstance(found, tuple) or [np.shape(own) for own in found] != [arrays[0].shape] * 2:
        raise InputError(
            f"{term.__name__} must return a loss for each row, without a mean or a sum, and a gradient for each row. "
            "Under @with_gradient, it returns only those losses."
        )
    return np.array(found, float)


def refuse_stray_terms(algorithm: Any, *terms: str) -> None:
    """A term that is in the wrong class, or has an unknown name, would never be called."""
    if stray := [name for name in terms if callable(getattr(algorithm, name, None))]:
        raise InputError(f"{stray[0]} belongs in the algorithm's class Learner, as in examples/own_loss.py.")
    methods = inspect.getmembers(algorithm.Learner, lambda own: getattr(own, "is_loss_term", False))
    if unknown := [name for name, _ in methods if name not in terms]:
        raise InputError(f"The loss has no term {unknown[0]}. There are: {', '.join(terms)}.")
