"""From the `env` setting to a function that makes one environment."""

import contextlib
import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from scrimmage.core.arguments import decode
from scrimmage.core.errors import InputError, missing_extra, require_extra, suggestion
from scrimmage.core.settings import Settings
from scrimmage.core.typed import fields
from scrimmage.recipes import code, imports
from scrimmage.recipes.catalogue import WORLDS

Factory = Callable[..., Any]
_ZOO_FAMILIES = ("classic", "butterfly", "sisl", "atari", "mpe", "magent2")
_SUITES = {"dm_control": ("dm_control", "dm-control"), "MinAtar": ("minatar", "minatar")}  # a package and its extra
_EXTRAS = {"box2d": "control", "mujoco": "mujoco", "imageio": "mujoco"}  # by a word in the error
_REGISTRARS = {r"(MiniGrid|BabyAI)-.*": "minigrid", r"[A-Z]\w+(-ram\w*)?-v[04]": "ale_py"}  # the modules behind ids


def registered_here(name: str) -> Factory | None:
    """A factory that can be sent to workers, for an id that this process may have registered by itself."""
    gymnasium = sys.modules.get("gymnasium")
    zoo = sys.modules.get("pettingzoo")
    if gymnasium and name in gymnasium.registry and name.startswith("ALE/"):
        return partial(_atari, gymnasium.registry[name])
    if gymnasium and name in gymnasium.registry:
        return partial(_gymnasium, gymnasium.registry[name])
    return _from_zoo_registry(zoo, name) if zoo else None


def _gymnasium(spec: Any, **arguments: Any) -> Any:
    import gymnasium

    if "num_envs" in arguments and (not spec.entry_point or "vectorization_mode" in arguments):
        return gymnasium.make_vec(spec, **arguments)
    return gymnasium.make(spec, **{"disable_env_checker": True} | arguments)


def _atari(spec: Any, **arguments: Any) -> Any:
    from scrimmage.worlds import atari

    return atari.timed(spec.kwargs["game"], **arguments)


def factory_of(name: str, known: code.Code) -> Factory:
    source = code.resolve(name, known) if code.is_code(name) else known.get(name) or _from_id(name)
    return _from_code(source) if isinstance(source, str) else source


def is_vector(factory: Factory, arguments: Mapping[str, Any]) -> bool:
    """Whether it makes many games at once. An id that has both forms makes one, unless it has a vectorization_mode."""
    if isinstance(factory, partial) and factory.func is _gymnasium:
        return not factory.args[0].entry_point or "vectorization_mode" in arguments
    return "num_envs" in parameters(factory) and "num_envs" not in arguments


def maker(name: str, known: code.Code) -> Callable[[dict[str, Any]], Any]:
    """What makes an environment from its arguments."""
    factory = factory_of(name, known)

    def make(arguments: dict[str, Any]) -> Any:
        try:
            return factory(**decode(arguments))  # anew for each instance, which may change them
        except TypeError as error:
            unknown = re.search(r"unexpected keyword argument '(\w+)'|takes no arguments", str(error))
            if unknown and (argument := unknown[1] or next(iter(arguments), "")) in arguments:
                hint = suggestion(argument, parameters(factory))
                if argument in fields(Settings):
                    hint = f" The setting {argument} goes above a recipe's [env_args]."
                raise InputError(f"{name} takes no env_args.{argument}.{hint}") from None
            missing = re.search(r"missing \d+ required .*? arguments?: '(\w+)'", str(error))
            if missing and missing[1] in parameters(factory):
                raise InputError(f"{name} needs env_args.{missing[1]}=VALUE.") from None
            raise
        except Exception as error:
            if type(error).__name__ in ("DependencyNotInstalled", "FailedToImport") or isinstance(error, ImportError):
                for word, extra in _EXTRAS.items():
                    if word in f"{error} {error.__cause__}".lower():
                        raise missing_extra(name, extra) from None
                raise InputError(f"{name} needs a package that is not installed: {error.__cause__ or error}") from None
            raise

    return make


def parameters(factory: Any) -> dict[str, inspect.Parameter]:
    """Those that it takes by name, also through the classes that it passes its keywords on to."""
    layers = [factory]
    with contextlib.suppress(Exception):
        if isinstance(factory, partial) and factory.args and not isinstance(factory.args[-1], str):
            inner = (
                "scrimmage.worlds.atari:Atari"
                if factory.func is _atari
                else factory.args[-1].entry_point or factory.args[-1].vector_entry_point
            )
            layers.append(pkgutil.resolve_name(inner) if isinstance(inner, str) else inner)
    found: dict[str, inspect.Parameter] = {}
    for layer in (base for own in layers for base in getattr(own, "__mro__", [own])):
        with contextlib.suppress(ValueError, TypeError):
            named = inspect.signature(layer).parameters
            found = {
                name: own for name, own in named.items() if own.kind not in (own.VAR_KEYWORD, own.VAR_POSITIONAL)
            } | found
    return found


def _from_code(name: str) -> Factory:
    source, _, attribute = name.rpartition(":")
    module = imports.module_of(name)
    found = getattr(module, attribute, None)
    if found is None and hasattr(module, "__path__") and attribute.isidentifier():
        with contextlib.suppress(ModuleNotFoundError):
            found = importlib.import_module(f"{source}.{attribute}")
    if isinstance(found, ModuleType):  # in PettingZoo's style
        found = getattr(found, "parallel_env", None) or getattr(found, "env", None)
    if callable(found):
        return found
    if found is not None:
        raise InputError(f"{name} is a {type(found).__name__}. It must be a class or function that makes environments.")
    try:
        return _from_id(attribute)
    except InputError:
        raise InputError(
            f"{source} neither defines nor registers {attribute}.{suggestion(attribute, dir(module))}"
        ) from None


def _from_id(name: str) -> Factory:
    import gymnasium

    if name.endswith(".py"):
        raise InputError(f"Say what in the file makes the environment: env={name}:NAME")
    name = re.sub(r"^mpe2/", "mpe/", name)  # the package's name, for the one that it registers under
    family, _, short = name.rpartition("/")
    if family in _SUITES:
        return _from_suite(family, short)
    if family == "ALE":
        try:
            importlib.import_module("ale_py")
        except ImportError:
            raise missing_extra(name, "atari") from None
    for pattern, module in _REGISTRARS.items():
        if re.fullmatch(pattern, name) and name not in gymnasium.registry and importlib.util.find_spec(module):
            importlib.import_module(module)
    versions = [spec for spec in gymnasium.registry.values() if spec.id.rpartition("-v")[0] == name]
    if factory := registered_here(max(versions, key=lambda spec: spec.version or 0).id if versions else name):
        return factory
    known = [*gymnasium.registry, *WORLDS]
    try:
        zoo = importlib.import_module("pettingzoo")
        with contextlib.suppress(ImportError):
            importlib.import_module("mpe2")  # which registers its games
        known += [*zoo.parallel_registry, *zoo.aec_registry]
        factory = _from_zoo_registry(zoo, name)
        if not factory and family == "magent2" and re.fullmatch(r"[a-z_]+[-_]v\d+", short):
            importlib.import_module("magent2")  # which registers none
            with contextlib.suppress(ModuleNotFoundError):
                factory = importlib.import_module(f"magent2.environments.{short.replace('-', '_')}").parallel_env
        if not factory and family == "mpe":
            importlib.import_module("mpe2")
    except ImportError:
        if family in _ZOO_FAMILIES:
            raise missing_extra(name, "multi") from None
    if not factory:
        if "NoFrameskip" in name:
            require_extra(name, "atari", "ale_py")
        hint = f"If a package or a file of yours registers it, name that in front: env=MODULE:{name}"
        raise InputError(f"Unknown environment {name}.{suggestion(name, known)} {hint}")
    return factory


def _from_suite(family: str, short: str) -> Factory:
    from scrimmage.worlds import dm_control, minatar

    package, extra = _SUITES[family]
    require_extra(f"{family}/{short}", extra, package)
    factories: dict[str, Factory]
    if family == "MinAtar":
        factories = {f"{name}-v1": partial(minatar.MinAtar, game) for name, game in minatar.GAMES.items()}
    else:
        factories = {f"{'-'.join(own)}-v0": partial(dm_control.Control, *own) for own in dm_control.suite().ALL_TASKS}
    for name, factory in factories.items():
        if short in (name, name.rpartition("-")[0]):
            return factory
    raise InputError(f"Unknown environment {family}/{short}.{suggestion(short, factories)}")


def _from_zoo_registry(zoo: Any, name: str) -> Factory | None:
    for kind in ("parallel", "aec"):
        with contextlib.suppress(Exception):  # it has a class of error for each way of not being found
            return partial(zoo.make, kind, zoo.spec(kind, name))
    return None
