"""What an environment is: the user's files, the packages that it comes from, and what it does under fixed seeds."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
from msgspec.structs import replace

from scrimmage.core.arguments import passed
from scrimmage.engine.folder import Environment
from scrimmage.recipes import code, imports
from scrimmage.recipes.user_files import WRITTEN, hash_of, is_installed

MOST_NAMED = 10
ACTS_OTHERWISE = "it acts otherwise on the same seeds"
_GENERAL = {"scrimmage", "numpy", "numba", "torch"}  # these belong to the machine


class Origin(msgspec.Struct, frozen=True):
    """Where an environment's classes come from, as the process that made one saw."""

    modules: list[str] = []  # that are not installed
    packages: dict[str, str] = {}


def origin_of(layers: Iterable[Any]) -> Origin:
    """Of an environment and its wrappers. A module of ours lists the packages that it imports late as PACKAGES."""
    own = set()
    installed = set()
    for name in {kind.__module__ for layer in layers for kind in type(layer).__mro__} - {"builtins"}:
        module = sys.modules.get(name)
        if (file := getattr(module, "__file__", None)) and name != "__main__" and is_installed(Path(file)):
            used = (thing.__name__ for thing in vars(module).values() if isinstance(thing, ModuleType))
            installed |= {name, *used, *getattr(module, "PACKAGES", ())}
        elif name not in sys.stdlib_module_names:
            own.add(name)
    return Origin(sorted(own), versions(installed))


def versions(modules: Iterable[str]) -> dict[str, str]:
    """Of the packages that hold these modules."""
    found = {}
    for top in sorted({module.partition(".")[0] for module in modules} - _GENERAL - sys.stdlib_module_names):
        for name in [top] if _version(top) else _packages().get(top, ()):
            found[name] = _version(name) or ""
    return found


@functools.cache
def _packages() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()  # which reads every package's list of files


def _version(package: str) -> str | None:
    with contextlib.suppress(metadata.PackageNotFoundError, ValueError):
        return metadata.version(package)
    return None


def identify(
    settings: Mapping[str, Any], known: code.Code, home: Path, origin: Origin, trace: list[int]
) -> Environment:
    named = {name: known.get(name) for name in code.named_in(settings)}
    sources = code.importable(named)
    unnamed = [module for module in origin.modules if settings["env"] not in sources]
    script = [name for name in named.keys() - sources.keys() if imports.file_of(name)]  # that is running
    files = _files_in(passed(settings))
    installed = set()
    for name in (*sources.values(), *script, *(f"{module}:" for module in origin.modules if module != "__main__")):
        files |= imports.files_of(name)
        installed |= imports.imported_by(name).installed
        installed |= {name.rpartition(":")[0]} if not imports.place_of(name) and name in sources.values() else set()
    places = {name: str(place) for name in (*sources, *script) if (place := imports.place_of(sources.get(name, name)))}
    in_memory = len(sources) < len(named) or bool(unnamed)
    return Environment(str(home), places, files, [], versions(installed) | origin.packages, trace, in_memory)


def _files_in(value: Any) -> dict[str, str]:
    """That arguments name, since a library in C may read those unseen."""
    if isinstance(value, dict | list | tuple | set):
        items = value.values() if isinstance(value, dict) else value
        return {path: hash for item in items for path, hash in _files_in(item).items()}
    if isinstance(value, str | os.PathLike) and (hash := hash_of(path := os.path.abspath(os.path.expanduser(value)))):
        return {path: hash}
    return {}


def with_files(environment: Environment, news: Mapping[str, str]) -> tuple[Environment, list[str]]:
    """Adds what a worker has read and written. Also returns the files that it found other than they were."""
    written = {*environment.written, *(path for path, hash in news.items() if hash == WRITTEN)}
    read = {path: hash for path, hash in news.items() if path not in written and os.path.isfile(path)}
    edited = [path for path, hash in read.items() if environment.files.get(path, hash) != hash]
    files = {path: hash for path, hash in (environment.files | read).items() if path not in written}
    return replace(environment, files=files, written=sorted(written)), edited


def moved(path: str, old: Path, new: Path) -> str:
    """Where a file of a project lies, now that the project's code has moved from `old` to `new`."""
    while old.name and old.name == new.name:
        old = old.parent
        new = new.parent
    if Path(path).is_relative_to(old) and os.path.exists(there := new / Path(path).relative_to(old)):
        return str(there)
    return path


def as_found(environment: Environment, known: code.Code) -> Environment:
    """With its files where its code now is."""
    for name, source in code.importable(known).items():
        old = environment.places.get(name)
        new = imports.place_of(source)
        if old is not None and new and Path(old) != new:
            environment = replace(
                environment,
                files={moved(path, Path(old), new): hash for path, hash in environment.files.items()},
                written=[moved(path, Path(old), new) for path in environment.written],
            )
    return environment


def changes(environment: Environment) -> list[str]:
    """In its files and packages, as they are on this machine now."""
    found = list(_changes(environment))
    return found if len(found) <= MOST_NAMED else [*found[:MOST_NAMED], f"and {len(found) - MOST_NAMED:,} more"]


def _changes(environment: Environment) -> Iterator[str]:
    for path, then in environment.files.items():
        if not (now := hash_of(path)):
            yield f"{os.path.basename(path)} has gone"
        elif not now.startswith(then):
            yield edit_of(path)
    for package, then in environment.packages.items():
        if (now := _version(package)) and now != then:
            yield f"{package} was {then}, is {now}"


def edit_of(path: str) -> str:
    return f"{os.path.basename(path)} was edited"


def acts_otherwise(then: list[int], now: list[int]) -> bool:
    """As far as both traces go."""
    return any(one != other for one, other in zip(then, now, strict=False))
