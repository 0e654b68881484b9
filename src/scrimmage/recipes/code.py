"""Users' own code: naming it, and finding what a name stands for.

A name with a colon stands for code, and nothing imports it unless it is a key of the `Code` at hand.
"""

import contextlib
import functools
import hashlib
import numbers
import os
import pkgutil
import re
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from types import CellType, CodeType, FunctionType
from typing import Any

from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Algorithm
from scrimmage.core.settings import Settings
from scrimmage.core.typed import wrappers_in
from scrimmage.core.wrappers import WRAPPER_SETTINGS, Wrapper
from scrimmage.recipes.catalogue import ALGORITHMS, ENCODERS, look_up
from scrimmage.recipes.imports import file_of, module_of

# For each name: the object itself, another name to import in its place, or None to import that very name.
Code = dict[str, Any]
PLAYERS = "opponent", "eval_against", "expert"  # which may also name an agent
WORKERS_CODE = ("env", "encoder", "algorithm", *PLAYERS, "eval_env")
CODE_SETTINGS = (*WORKERS_CODE[:3], "success_function", *PLAYERS, "eval_env")
IN_MEMORY = "callable:"


def is_code(name: str) -> bool:
    return ":" in name and not name.startswith("builtin:")


def is_player(name: str) -> bool:
    """Whether the name of a player stands for code, and not for a run, an agent's file or a built-in one."""
    source, _, attribute = name.rpartition(":")
    if name.startswith(IN_MEMORY):
        return True
    if source.endswith(".py"):
        return attribute.isidentifier()
    is_module = all(map(str.isidentifier, source.split("."))) and source not in ("bot", "builtin")
    return is_module and attribute.isidentifier() and attribute not in ("best", "latest") and not os.path.exists(name)


def names_code(key: str, name: Any) -> bool:
    """Whether this value of this setting does."""
    return isinstance(name, str) and (is_player if key in PLAYERS else is_code)(name)


def name_of(thing: Any) -> str:
    """The name under which an object that exists only in memory is recorded.

    It ends in a hash of what the object is made of, so that two lambdas are not taken for the same run.
    """
    inner = getattr(thing, "func", thing)
    name = IN_MEMORY + getattr(inner, "__qualname__", type(inner).__qualname__)
    return (
        name if isinstance(thing, type) else f"{name}#{hashlib.sha256(repr(_traits(thing)).encode()).hexdigest()[:8]}"
    )


def _traits(thing: Any, depth: int = 12) -> Any:
    """What tells one callable from another, and is the same in the next process: no address, file or line."""
    parts: Any = None
    if isinstance(thing, functools.partial):
        parts = thing.func, thing.args, thing.keywords
    elif isinstance(thing, FunctionType):
        named = {name: thing.__globals__[name] for name in thing.__code__.co_names if name in thing.__globals__}
        parts = thing.__code__, thing.__defaults__, named, thing.__closure__
    elif isinstance(thing, CodeType):
        parts = thing.co_code, thing.co_names, thing.co_consts
    elif isinstance(thing, CellType):
        with contextlib.suppress(ValueError):  # an empty one
            return _traits(thing.cell_contents, depth)
    elif isinstance(thing, dict | list | tuple) and depth:
        return [_traits(item, depth - 1) for item in (thing.items() if isinstance(thing, dict) else thing)]
    elif isinstance(thing, str | bytes | numbers.Number | os.PathLike):
        return repr(thing)
    elif hasattr(type(thing), "state_dict"):  # a PyTorch module, which prints its layers
        return re.sub(r"0x[0-9a-f]+", "", repr(thing))
    return _traits(parts, depth - 1) if parts and depth else getattr(thing, "__qualname__", type(thing).__qualname__)


def file_for(name: str, thing: Any) -> Path | None:
    """The file that is imported for an entry of a `Code`."""
    return file_of(name) if thing is None else file_of(thing) if isinstance(thing, str) else None


def is_copy(own: str, named: str) -> bool:
    """The same name in a file or module of the same name, wherever that lies."""
    own_source, _, own_name = own.rpartition(":")
    source, _, name = named.rpartition(":")
    stems = [PurePosixPath(path.replace("\\", "/")).name.removesuffix(".py") for path in (own_source, source)]
    return is_code(own) and own_name == name.partition("#")[0] and (named.startswith(IN_MEMORY) or stems[0] == stems[1])


def anchored(name: str, folder: Path | None = None) -> str:
    """Makes the file in file.py:factory absolute: beside the recipe if it is there, else from here."""
    if not (file := file_of(name)):
        return name
    if os.name == "posix" and not os.path.exists(file):
        file = Path(str(file).replace("\\", "/"))
    file = file.expanduser()
    if folder and os.path.exists(folder / file):
        file = folder / file
    return f"{os.path.abspath(file)}:{name.rpartition(':')[2]}"


def anonymous(name: str) -> str:
    """With a hash in place of the file's folder, for a name that becomes part of an agent."""
    if not (file := file_of(name)) or not file.is_absolute():
        return name
    return f"{hashlib.sha256(bytes(file.parent)).hexdigest()[:8]}/{file.name}:{name.rpartition(':')[2]}"


def plain(name: str) -> str:
    """For a person to read."""
    return PurePosixPath(name.removeprefix(IN_MEMORY).partition("#")[0].replace("\\", "/")).name


def from_running_script(name: str) -> Any:
    """What a name means if it points into the script that is running, which must not be run again."""
    main = sys.modules["__main__"]
    source, _, attribute = name.rpartition(":")
    script = getattr(main, "__file__", None)
    is_main = source == "__main__" or (script and source in (os.path.abspath(script), Path(script).stem))
    return getattr(main, attribute, None) if is_main else None


def resolve(name: str, code: Code) -> Any:
    """The object, or the name to import."""
    if name.startswith(IN_MEMORY) and code.get(name) is None:
        raise InputError(
            f"{name.removeprefix(IN_MEMORY).partition('#')[0]} was passed from Python, and a run stores no code. "
            "Pass it again, under the same keyword."
        )
    name = next((own for own in code if anonymous(own) == name), name)
    if name not in code:
        raise InputError(
            f"{name} is not the code that you trained with, nor in its place. If you trust it, add --allow-env."
        )
    if code[name] is None and (file := file_of(name)) and not os.path.isfile(file):
        raise InputError(f"There is no file {file}. If a run's code has moved, work in its new folder.")
    return name if code[name] is None else code[name]


def find(name: str, code: Code) -> Any:
    """The encoder, wrapper, function or algorithm that a name stands for."""
    if name.startswith("builtin:"):
        return pkgutil.resolve_name(look_up(ENCODERS, name, "encoder"))
    if not isinstance(name := resolve(name, code), str):
        return name
    source, _, attribute = name.rpartition(":")
    if not hasattr(module := module_of(name), attribute):
        raise InputError(f"{source} has no {attribute}.")
    return getattr(module, attribute)


def find_algorithm(name: Any, code: Code) -> type[Algorithm]:
    if not isinstance(name, str) or not is_code(name) or name.startswith("builtin:"):
        return look_up(ALGORITHMS, name, "algorithm")
    found = find(name, code)
    settings = getattr(found, "Settings", None)
    if not isinstance(found, type) or not isinstance(settings, type):
        raise InputError(f"{name} is not an algorithm. Make it a subclass of scrimmage.parts.OnLanes.")
    if not issubclass(settings, Settings):
        raise InputError(f"The Settings of {name} must be a subclass of scrimmage.parts.OnLanesSettings.")
    if missing := getattr(found, "__abstractmethods__", None):
        raise InputError(f"The algorithm {name} needs the method {min(missing)}.")
    return found


def named_in(settings: Mapping[str, Any], keys: tuple[str, ...] = CODE_SETTINGS) -> Code:
    """Leave to import the code that some settings name."""
    names = [settings[key] for key in keys if names_code(key, settings.get(key))]
    wrappers = (own for key in WRAPPER_SETTINGS if "env" in keys for own in wrappers_in(settings.get(key)))
    names += filter(is_code, (Wrapper.of(own).name for own in wrappers))
    return {name: from_running_script(name) for name in names}


def importable(code: Code) -> dict[str, str]:
    """For each name that is not an object's: what is imported for it."""
    return {name: thing or name for name, thing in code.items() if thing is None or isinstance(thing, str)}
