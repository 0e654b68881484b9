"""Finding the user's own source files that an environment or encoder needs, so that they can be sent along."""

import os
import sys
from pathlib import Path
from typing import Any

from scrimmage.core.errors import InputError
from scrimmage.recipes import code, imports
from scrimmage.recipes.user_files import is_installed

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
    if top == "__main__":
        script = getattr(sys.modules[top], "__file__", None)
        return Path(script) if script and not is_installed(Path(script)) else None
    place = imports.place_of(module)
    return place and (place / top if (place / top).is_dir() else place / f"{top}.py")


def _add(entry: Path, folder: Path, found: dict[str, bytes]) -> None:
    for file in sorted(entry.rglob("*.py")) if entry.is_dir() else [entry]:
        if (name := file.relative_to(folder).as_posix()) not in found:
            found[name] = file.read_bytes()
            for module in {own.partition(".")[0] for level, own in imports.statements(found[name]) if not level}:
                for beside in (folder / f"{module}.py", folder / module):
                    if module != "scrimmage" and beside.exists():
                        _add(beside, folder, found)
