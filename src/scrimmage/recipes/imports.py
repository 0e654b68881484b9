"""Where the user's code lies, which of their files it imports, and importing it as those files are now."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from scrimmage.core.errors import InputError
from scrimmage.recipes.user_files import Reads, hash_of, is_installed

_added: set[Path] = set()  # the folders that we made importable
_importable: set[str] = set()  # the names that need nothing more for that
_loaded: dict[str, dict[str, str | None]] = {}  # for each name: its files' hashes, as this process last met them


class Located(str):
    """A name of code, with the folder to import it from. With `only`, no other file in that folder is imported."""

    folder: Path
    only: frozenset[Path] | None


def located(name: str, folder: Path, only: frozenset[Path] | None = None) -> Located:
    file = file_of(name)
    found = Located(f"{folder / file.name}:{name.rpartition(':')[2]}" if file else name)
    found.folder = folder
    found.only = only
    return found


def file_of(name: str) -> Path | None:
    source = name.rpartition(":")[0]
    return Path(source) if source.endswith(".py") else None


def _top_of(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def _has_module(folder: Path, top: str) -> bool:
    return bool(top) and (
        os.path.isfile(folder / f"{top}.py") or any((folder / top).glob("*.py")) or any((folder / top).glob("*/*.py"))
    )


def holds(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / file.name) if (file := file_of(name)) else _has_module(folder, _top_of(name))


def _root_of(top: str) -> Path | None:
    """The folder in which Python finds a top module. Nothing is imported."""
    with contextlib.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top)
        if spec and spec.has_location and spec.origin:
            return Path(spec.origin).absolute().parents[spec.submodule_search_locations is not None]
        if spec and spec.submodule_search_locations:
            return Path(next(iter(spec.submodule_search_locations))).absolute().parent
    return None


def _is_installed(top: str, root: Path | None) -> bool:
    return top in sys.stdlib_module_names or bool(root and is_installed(root / top))


def place_of(name: str) -> Path | None:
    """The user's folder that a name is imported from. None for what is installed, or cannot be found."""
    if isinstance(name, Located):
        return name.folder
    if file := file_of(name):
        return file.parent
    root = _root_of(top := _top_of(name))
    if _is_installed(top, root):
        return None
    return Path.cwd() if (not root or root in _added) and _has_module(Path.cwd(), top) else root


class Imported(NamedTuple):
    files: set[Path]  # the user's
    installed: set[str]  # top modules


def imported_by(name: str) -> Imported:
    """By reading its import statements, and theirs. A module that is chosen as the code runs is not among them."""
    found = Imported(set(), set())
    place = place_of(name)
    if not place:
        return found
    waiting = [file] if (file := file_of(name)) else list(_along(place, name.rpartition(":")[0]))
    while waiting:
        if (file := waiting.pop()) in found.files or not os.path.isfile(file):
            continue
        found.files.add(file)
        for level, module in statements(file.read_bytes()):
            root = file.parents[min(level, len(file.parents)) - 1] if level else _root_of(top := _top_of(module))
            if not level and _is_installed(top, root):
                found.installed.add(top)
            elif root := place if not level and _has_module(place, top) else root:
                waiting += _along(root, module)
    return found


def _along(root: Path, module: str) -> Iterator[Path]:
    """The files that importing it may run."""
    for part in module.split("."):
        yield from (root / f"{part}.py", root / part / "__init__.py")
        root /= part


@lru_cache(256)  # a run asks about each file many times
def statements(source: bytes) -> tuple[tuple[int, str], ...]:
    """The level and the name of each module that it may import, when it is not the main script."""
    found: list[tuple[int, str]] = []
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # importing it will say so
        body = [node for node in ast.parse(source).body if not _is_main_guard(node)]
        for node in ast.walk(ast.Module(body, [])):
            if isinstance(node, ast.Import):
                found += ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                found += ((node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names)
    return tuple(found)


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def files_of(name: str) -> dict[str, str]:
    """The hashes of the files that it imports, and of those that were read when this process imported it."""
    paths = sorted({*map(str, imported_by(name).files), *_loaded.get(_key(name), ())})
    return {path: found for path in paths if (found := hash_of(path))}


def _key(name: str) -> str:
    return f"{place_of(name)} {name.rpartition(':')[0]}"


def refresh(name: str) -> None:
    """Forgets the modules that this process holds in its place: an earlier version's, or another project's."""
    if not (place := place_of(name)):
        return
    now = files_of(name)
    before = {path: hash for own in _loaded.values() for path, hash in own.items()}
    edited = [path for path, hash in now.items() if before.get(path, hash) != hash]
    tops = _tops(place, now)
    if edited or _is_shadowed(place, tops):
        for key, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if key != "__main__" and (
                file in now or (_top_of(key) in tops and not (file and place in Path(file).parents))
            ):
                del sys.modules[key]
        importlib.invalidate_caches()
    for path in edited:  # Python takes an edit within a second, to the same size, for none
        with contextlib.suppress(OSError):
            os.remove(importlib.util.cache_from_source(path))
    sys.meta_path[:] = [own for own in sys.meta_path if not (isinstance(own, _Only) and own.yields_to(place, tops))]
    _importable.discard(_key(name))
    _loaded.pop(_key(name), None)  # the latest comes last
    _loaded[_key(name)] = dict(now)


def _tops(place: Path, files: Iterable[str | Path]) -> set[str]:
    """The top modules among some files in a folder, less those that an installed one hides."""
    inside = (Path(file).relative_to(place) for file in files if place in Path(file).parents)
    tops = {file.parts[0].removesuffix(".py") for file in inside if file.suffix == ".py"}
    return {top for top in tops if top.isidentifier() and not _is_installed(top, _root_of(top))}


def _is_shadowed(place: Path, tops: set[str]) -> bool:
    return any(_root_of(top) not in (None, place) for top in tops)


def _make_importable(name: str, place: Path) -> None:
    if str(place) not in sys.path:
        _added.add(place)
    if only := getattr(name, "only", None):
        sys.meta_path.insert(0, _Only(place, only))
    elif _is_shadowed(place, _tops(place, imported_by(name).files)):
        sys.path.insert(0, str(place))
    elif str(place) not in sys.path:
        sys.path.append(str(place))  # last, so that a user's random.py shadows nothing


class _FromSource(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)  # compiled code beside it may be anything


class _Only(NamedTuple):
    """Finds these files of a folder and no others, where `sys.path` would let any library import any of them."""

    folder: Path
    files: frozenset[Path]

    def yields_to(self, place: Path, tops: set[str]) -> bool:
        return self.folder == place or any(_has_module(self.folder, top) for top in tops)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        base = self.folder.joinpath(*name.split("."))
        for file, inside in ((base / "__init__.py", list[str]()), (base.with_name(f"{base.name}.py"), None)):
            if file in self.files and name not in sys.stdlib_module_names:
                spec: Any = importlib.util.spec_from_file_location(name, file, loader=_FromSource(name, str(file)))
                spec.submodule_search_locations = inside
                return spec
        return ModuleSpec(name, None, is_package=True) if any(base in file.parents for file in self.files) else None


def module_of(name: str) -> ModuleType:
    source = name.rpartition(":")[0]
    file = file_of(name)
    place = place_of(name)
    if file and not os.path.isfile(file):
        raise InputError(f"There is no file {file}.")
    if place and _key(name) not in _importable:
        _make_importable(name, place)
        _importable.add(_key(name))
    reads = Reads()
    try:
        with reads.watching():
            module = _import_file(file) if file else importlib.import_module(source)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        raise InputError(f"Cannot import {source}: {type(error).__name__}: {error}{where}.") from error
    if read := {path: hash for path, hash in reads.news().items() if hash}:
        _loaded.setdefault(_key(name), {}).update(read)
    return module


def _import_file(file: Path) -> ModuleType:
    for name in (file.stem, f"{file.stem}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"):
        found = "." not in name and (sys.modules.get(name) or importlib.util.find_spec(name))
        if (getattr(found, "__file__", None) or getattr(found, "origin", None)) == str(file):
            return importlib.import_module(name)
    name = name.replace(".", "_")
    spec: Any = importlib.util.spec_from_file_location(name, file, loader=_FromSource(name, str(file)))
    if name not in sys.modules:
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
