"""Files that commands write for the user."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Context
from scrimmage.engine.store import write_whole

MOST_HEAD_BYTES = 2**18
# How each kind of output begins.
_BEGINNINGS = {
    ".safetensors": rb'.{8}\{"__metadata__":\{"scrimmage":',
    ".onnx": rb"\x08.\x12\x09scrimmage",
    ".html": rb"<!doctype html>\n.{0,2000}<title>scrimmage: ",
    ".gif": rb"GIF89a.{0,1000}!\xfe\x09scrimmage",
    ".mp4": rb".{4}ftyp.*\xa9cmt.{16}scrimmage",
    ".png": rb"\x89PNG.{0,1000}Software\x00scrimmage",
    ".csv": rb"population,lifetime,value,|step,agent,x,y[,\n]",
    ".json": rb'\{"agents":\d+,.{0,400}"paths":\[|\{"actionModel":"MAPF_T","AllValid"',
    "plan": rb"0:(\(\d+,\d+\),)+(\n|[(\d,)]*\Z)",
    "goals": rb"\[\[\[\d+, \d+\][][\d, ]*\n?\Z",
}
_BEGINNINGS[".htm"] = _BEGINNINGS[".html"]


class Written(msgspec.Struct, frozen=True):
    """It can stand wherever the file's path can."""

    path: str
    bytes: int
    notes: list[str]  # what the user should know of it

    def __fspath__(self) -> str:
        return self.path


def destination(out: str | os.PathLike[str], force: bool, *kinds: str) -> Path:
    """Called before the work, so that a bad name costs none. A kind that begins with a dot is also a suffix."""
    path = Path(out).expanduser().absolute()
    suffixes = [kind for kind in kinds if kind.startswith(".")]
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"The name of the output, {os.fspath(out)!r}, must end in {' or '.join(suffixes)}.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is a folder or a device.")
    if os.path.isfile(path) and not force and not _is_ours(path, path.suffix.lower() if suffixes else kinds[0]):
        raise InputError(f"{path} holds something that this command did not write. To replace it, add --force.")
    return path


def _is_ours(path: Path, kind: str) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return not (beginning := file.read(MOST_HEAD_BYTES)) or bool(re.match(_BEGINNINGS[kind], beginning, re.DOTALL))
    return False


def write(path: Path, data: bytes, notes: list[str]) -> Written:
    """An earlier file stays until the new one is whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return Written(str(path), len(data), notes)


def game_keeper(
    context: Context, folder: str | os.PathLike[str], has_rival: bool
) -> Callable[[int, int, list[int]], None]:
    """For an evaluation, whose games are numbered from 1."""
    archive = context.worlds.archive("games_out")
    path = Path(folder).expanduser().absolute()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is in use. The games need a new or empty folder.")

    def keep(episode: int, side: int, record: list[int]) -> None:
        names = ["opponent" if has_rival and own != side else "agent" for own in context.spec.sides]
        write(path / f"{episode + 1:06}{archive.suffix}", archive.write(record, names), [])

    return keep
