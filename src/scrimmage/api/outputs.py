"""Files that commands write for the user."""

import os
from pathlib import Path

import msgspec

from scrimmage.core.errors import InputError
from scrimmage.engine.store import write_whole


class Written(msgspec.Struct, frozen=True):
    """It can stand wherever the file's path can."""

    path: str
    bytes: int
    notes: list[str]  # what the user should know of it

    def __fspath__(self) -> str:
        return self.path


def destination(out: str | os.PathLike[str], *suffixes: str) -> Path:
    """Called before the work, so that a bad name costs none."""
    path = Path(out).expanduser().absolute()
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"The name of the output, {os.fspath(out)!r}, must end in {' or '.join(suffixes)}.")
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder.")
    return path


def write(path: Path, data: bytes, notes: list[str]) -> Written:
    """An earlier file stays until the new one is whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return Written(str(path), len(data), notes)
