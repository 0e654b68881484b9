"""Finding the user's own source files that an environment or encoder needs, so that they can be sent along."""

import ast
import contextlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scrimmage.core.errors import InputError
from scrimmage.recipes import code

MOST_BYTES = 50 * 2**20


def gather(known: code.Code) -> dict[str, bytes]:
    """Each entry file, and the modules and packages beside it that it imports, by their relative paths."""
    found: dict[str, bytes] = {}
    for name, thing in known.items():
        if (entry := _entry(name, thing)) and entry.exists():
            _add(entry, entry.parent, found)
    if sum(map(len, found.values())) > MOST_BYTES:
        raise InputError(f"The environment's source is over {MOST_BYTES // 2**20} MB. Install it on the nodes.")
    return found


def are_in(folder: Path, found: dict[str, bytes]) -> bool:
    return all(os.path.isfile(folder / name) and (folder / name).read_bytes() == text for name, text in found.items())


def _entry(name: str, thing: Any) -> Path | None:
    """The file or package that a name stands for, unless that is an installed one."""
    if file := code.file_for(name, thing):
        return file
    if getattr(thing, "args", None):  # a registered id
        thing = getattr(thing.args[-1], "entry_point", thing)
    module = name if thing is None else thing if isinstance(thing, str) else getattr(thing, "__module__", "")
    top = module.partition(":")[0].partition(".")[0]
    origin = getattr(sys.modules.get(top), "__file__", None)
    with contextlib.suppress(ImportError, ValueError):
        origin = origin or getattr(importlib.util.find_spec(top), "origin", None)
    if not origin:
        return next((path for path in (Path(f"{top}.py"), Path(top)) if top and path.exists()), None)
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    if top == "scrimmage" or any(Path(origin).is_relative_to(folder) for folder in installed):
        return None
    return Path(origin).parent if os.path.basename(origin) == "__init__.py" else Path(origin)


def _add(entry: Path, folder: Path, found: dict[str, bytes]) -> None:
    for file in sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]:
        if (name := file.relative_to(folder).as_posix()) not in found:
            found[name] = file.read_bytes()
            for module in _imports(found[name]):
                for beside in (folder / f"{module}.py", folder / module):
                    if module != "scrimmage" and beside.exists():
                        _add(beside, folder, found)


def _imports(source: bytes) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError):  # importing it will say so
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
