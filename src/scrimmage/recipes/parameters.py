"""What an environment's constructor takes, which settles what was typed for it without quotes."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from scrimmage.core.arguments import meaning
from scrimmage.core.literals import Unquoted
from scrimmage.recipes import code
from scrimmage.recipes.catalogue import WORLDS, is_world

_KINDS: list[type] = [bool, int, float, str, tuple, list]


def parameters_of(env: Any, known: code.Code) -> Mapping[str, inspect.Parameter]:
    """Those that it names. This imports the environment."""
    from scrimmage.recipes import environments

    if is_world(env):
        return inspect.signature(kind).parameters if (kind := getattr(WORLDS.get(env), "Arguments", None)) else {}
    return environments.parameters(environments.factory_of(env, known)) if env else {}


def _kinds(parameter: inspect.Parameter | None) -> list[type]:
    """By its annotation, or else by its default."""
    if parameter is None:
        return []
    annotation = parameter.annotation
    written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    outer = re.sub(r"(?<!Optional)(?<!Union)\[.*\]", "", written).lower()
    kinds = [kind for kind in _KINDS if re.search(rf"\b{kind.__name__}\b", outer)] or [type(parameter.default)]
    if float in kinds and int in kinds:
        kinds.remove(int)
    return kinds if str in kinds else [*kinds, type(None)] if parameter.default is not parameter.empty else kinds


def _has_unquoted(value: Any) -> bool:
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    return isinstance(value, Unquoted) or any(map(_has_unquoted, items))


def _as_typed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_typed, value))
    if not isinstance(value, Unquoted):
        return value
    return value.readings[float] if value.usual is float and int in value.readings else str(value)


def settled(settings: Mapping[str, Any], known: code.Code) -> dict[str, Any]:
    """The environments' arguments, where they hold anything that depends on the parameter that it is for."""
    envs = {"env_args": settings.get("env"), "eval_env_args": settings.get("eval_env") or settings.get("env")}
    return {
        key: _settled(key, given, env, known)
        for key, env in envs.items()
        if isinstance(given := settings.get(key), Mapping) and _has_unquoted(given)
    }


def _settled(key: str, given: Mapping[str, Any], env: Any, known: code.Code) -> dict[str, Any]:
    if is_world(env):  # which reads them as settings are read
        return {name: _as_typed(value) for name, value in given.items()}
    named = parameters_of(env, known)
    return {
        name: meaning(value, _kinds(named.get(name)), f"{key}.{name}") if isinstance(value, Unquoted) else value
        for name, value in given.items()
    }
