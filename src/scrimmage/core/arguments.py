"""An environment's arguments as JSON, which gives back the very values: tuples, arrays and all.

What JSON and TOML would change is written as Python in a table of its own: {"$python": "(2, 1)"}.
"""

import enum
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.literals import Unquoted, evaluate
from scrimmage.core.wrappers import WRAPPER_SETTINGS, Wrapper

PYTHON = "$python"
MOST_ARRAY_BYTES = 2**20
_REACH_OUT = "RecordVideo", "HumanRendering"  # wrappers that write files or open windows, whatever their arguments


def _array(values: Any, dtype: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    if (kind := np.dtype(dtype)).kind not in "biufcU" or kind.itemsize > 2**10:
        raise ValueError(f"an array cannot hold {dtype}")
    return np.array(values, kind) if shape is None else np.array(values, kind).reshape(shape)


_CALLS: dict[str, Any] = {
    "array": _array,
    "scalar": lambda value, dtype: _array(value, dtype)[()],
    "Path": Path,
    "range": range,
    "set": lambda: set(),
    "frozenset": lambda items: frozenset(items if isinstance(items, list) else None),  # type: ignore[arg-type]
    "complex": complex,
}


def is_python(value: Any) -> bool:
    return isinstance(value, Mapping) and list(value) == [PYTHON]


def encode(value: Any) -> Any:
    """Raises TypeError for what cannot be stored. What is already encoded stays as it is."""
    if is_python(value):
        return encode(decode(value))
    if isinstance(value, Unquoted):
        return encode(meaning(value))
    if isinstance(value, Mapping) and all(type(key) is str and key.isprintable() for key in value):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encode(item) for item in value]
    return value if _is_json(value) else {PYTHON: source(value)}


def _is_json(value: Any) -> bool:
    """And TOML, which has neither larger integers nor all characters."""
    if type(value) is int:
        return abs(value) < 2**63
    if type(value) is float:
        return math.isfinite(value)
    return value.isprintable() if type(value) is str else value is None or type(value) is bool


def decode(value: Any) -> Any:
    if is_python(value):
        try:
            return evaluate(value[PYTHON], _CALLS)
        except (ValueError, TypeError) as error:
            raise InputError(f"An argument in env_args is {value[PYTHON]!r:.80}, but {error!s:.100}.") from None
    if isinstance(value, Mapping):
        return {key: decode(item) for key, item in value.items()}
    return [decode(item) for item in value] if isinstance(value, list) else value


def source(value: Any) -> str:
    """As Python that `decode` reads."""
    if isinstance(value, enum.Enum):
        raise TypeError
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind not in "biufcU" or value.nbytes > MOST_ARRAY_BYTES or isinstance(value, np.ma.MaskedArray):
            raise TypeError
        items = f"{source(value.tolist())}, {value.dtype.name if value.dtype.kind != 'U' else value.dtype.str!r}"
        return f"scalar({items})" if isinstance(value, np.generic) else f"array({items}, {value.shape})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{source(key)}: {source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(source, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(source, value))}{',' * (len(value) == 1)})"
    if isinstance(value, set | frozenset):
        items = ", ".join(sorted(map(source, value)))
        return f"frozenset([{items}])" if isinstance(value, frozenset) else f"{{{items}}}" if items else "set()"
    if isinstance(value, os.PathLike):
        return f"Path({os.fspath(value)!r})"
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    if value is None or isinstance(value, bool | int | float | str | bytes | range):
        return repr(value)
    raise TypeError


def meaning(text: Unquoted, kinds: list[type] | None = None, name: str = "An argument in env_args") -> Any:
    """What it is for a parameter that takes these kinds of value, the likeliest first."""
    if kind := next((kind for kind in kinds or () if kind in text.readings), None):
        return text.readings[kind]
    if text.usual and not {int, float, bool}.intersection(kinds or ()):
        return text.readings[text.usual]
    others = "".join(
        f" Write {value!r} if that is meant." for value in list(text.readings.values())[:3] if value != text
    )
    raise InputError(
        f"{name} is {text:.80}, which could mean several things.{others} For a number, use no separators; for a list "
        f"or a dict, Python or JSON with its text in quotes; and for text, two kinds of quotes: '\"{text:.40}\"'."
    )


def as_plain(value: Any) -> Any:
    """With lists for tuples and arrays, for a built-in world, whose arguments have types of their own."""
    if isinstance(value, Mapping):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist() if hasattr(value, "tolist") else value


def passed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """All that some settings hand to the user's code, by the keys under which it is typed."""
    tables = "env_args", "eval_env_args", "curriculum"
    found = {f"{table}.{name}": decode(own) for table in tables for name, own in (settings.get(table) or {}).items()}
    found |= {key: [own[-1] for own in points] for key, points in found.items() if key.startswith("curriculum.")}
    for key in WRAPPER_SETTINGS:
        if wrappers := [*map(Wrapper.of, settings.get(key) or ())]:
            found[key] = [own.arguments() for own in wrappers]
            found[key] += [f"{own.name}()" for own in wrappers if own.name in _REACH_OUT]
    return found


def names_nothing(value: Any) -> bool:
    """Without any text that could name a file or a module."""
    if is_python(value):
        return names_nothing(as_plain(decode(value)))
    if isinstance(value, dict | list | tuple | set | frozenset):
        return all(map(names_nothing, value.items() if isinstance(value, dict) else value))
    return not isinstance(value, str | bytes | Path) or bool(re.fullmatch(r"[\w +-]*", os.fsdecode(value)))
