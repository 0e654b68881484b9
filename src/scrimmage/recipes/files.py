"""Reading recipes from TOML, however an editor saved them, and writing settings back as TOML."""

import codecs
import glob
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from scrimmage.core import settings as typed
from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.formats import RECORD
from scrimmage.core.settings import Settings
from scrimmage.recipes import code, imports
from scrimmage.recipes.catalogue import ALGORITHMS, RECIPES

MOST_BYTES = 2**20


def read(recipe: str | os.PathLike[str]) -> dict[str, Any]:
    name = os.fspath(recipe)
    if imports.file_of(name):
        return {"algorithm": code.anchored(name)}
    if name.endswith(".py"):
        raise InputError(f"Say what the file holds: {name}:CLASS for an algorithm, or ppo env={name}:NAME.")
    path = RECIPES.get(name) or Path(name).expanduser()
    if os.path.isdir(path) and os.path.exists(path / RECORD):
        raise InputError(f"{name} is a run, not a recipe. Carry it on with: scrimmage resume {name}")
    if not os.path.exists(path) or os.path.isdir(path):
        hint = suggestion(name, [*RECIPES, *glob.glob("*.toml")])
        hint = hint or f" The built-in ones are {', '.join(RECIPES)}; for an id, use ppo env=ID."
        raise InputError(f"{name} is neither a built-in recipe nor a file.{hint}")
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise InputError(f"{name} is larger than {MOST_BYTES // 2**20} MB, so it cannot be a recipe.")
        text = re.sub(r"\r\n?", "\n", _decode(data)).removesuffix("\x1a")
        values = typed.merge(tomllib.loads(text))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{name} is not valid TOML: {error}.{_hint(data)}") from None
    for key in code.CODE_SETTINGS:
        if isinstance(value := values.get(key), str):
            if not value.isprintable():
                raise InputError(f"The {key} in {name} is {value!r}.{_hint(data)}")
            values[key] = code.anchored(value, path.parent)
    return values


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252")


def _hint(data: bytes) -> str:
    if b"\\" in data:
        return " Put a path with backslashes in 'single quotes'."
    return ' Each line is name = value, with text in straight "quotes".'


def parse(values: Mapping[str, Any], known: code.Code | None = None) -> Settings:
    kind = code.find_algorithm(algorithm := values.get("algorithm", "ppo"), known or {}).Settings
    for owner, other in ALGORITHMS.items():
        if foreign := [name for name in values if name in typed.fields(other.Settings).keys() - typed.fields(kind)]:
            raise InputError(f"Unknown setting {foreign[0]}. It belongs to {owner}, but the algorithm is {algorithm}.")
    settings: Settings = typed.parse(kind, values)
    return settings


def as_stored(values: Mapping[str, Any], known: code.Code | None = None) -> dict[str, Any]:
    """Every setting, as it would be read back from a run's record."""
    return json.loads(json.dumps(msgspec.to_builtins(parse(values, known))))


def summary(name: str) -> str:
    """A built-in recipe's opening comment."""
    return RECIPES[name].read_text("utf-8").splitlines()[0].removeprefix("# ")


def write(settings: Settings) -> str:
    """A recipe with every setting explained, which reads back as the same settings."""
    lines = []
    for field in (typed.fields(Settings) | typed.fields(type(settings))).values():
        value = getattr(settings, field.name)
        lines += [f"# {field.description}", f"{field.name} = {toml('auto' if value is None else value)}", ""]
    return "\n".join(lines)


def toml(value: Any) -> str:
    if isinstance(value, dict):  # TOML has no None, so an argument that is None is left to its default
        pairs = (f"{toml(key)} = {toml(item)}" for key, item in value.items() if item is not None)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
