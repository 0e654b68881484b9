"""Blobs in a folder, and files that are either whole or absent. What is read may be a stranger's."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from scrimmage.core import computer
from scrimmage.core.blob import Blob
from scrimmage.core.checks import reading, require
from scrimmage.core.errors import DamageError, InputError

BLOB_NAME = re.compile(r"[0-9a-f]{64}")
MOST_TEXT_BYTES = 2**26
HELD_SECONDS = 60

T = TypeVar("T")


def read_text(path: Path) -> bytes:
    """Raises OSError or ValueError, and reads nothing, unless it is a file of a likely size."""
    if _size(path) > MOST_TEXT_BYTES:
        raise ValueError(f"it is larger than {MOST_TEXT_BYTES // 2**20} MB")
    return _patiently(path.read_bytes)


def read_blob(path: Path) -> Blob:
    """The same, unless it is as large as its header says, and fits into memory twice: as bytes and as arrays."""
    size = _size(path)
    with path.open("rb") as file:
        if (length := int.from_bytes(file.read(8), "little")) > min(size - 8, MOST_TEXT_BYTES):
            raise ValueError("it has no header of a likely size")
        header = msgspec.json.decode(file.read(length), type=dict[str, _Extent])
    if size != 8 + length + max((own.data_offsets[1] for own in header.values()), default=0):
        raise ValueError("its size is not what its header says")
    require_room(path, 2 * size)
    return Blob(path.read_bytes())


class _Extent(msgspec.Struct):
    data_offsets: tuple[int, int] = (0, 0)


def _size(path: Path) -> int:
    if not stat.S_ISREG((found := path.stat()).st_mode):  # a pipe or a device may never end
        raise ValueError("it is not a plain file")
    return found.st_size


def require_room(path: Path, needed: int) -> None:
    if needed > (room := computer.memory()):
        raise InputError(f"{path} needs {needed / 1e9:,.1f} GB of memory, but this machine has {room / 1e9:,.1f} GB.")


def write_whole(path: Path, data: bytes) -> None:
    """Survives a kill at once, and a power cut after `sync_folder`."""
    partial = path.with_name(path.name + ".partial")
    try:
        _patiently(lambda: partial.unlink(missing_ok=True))
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            computer.sync_file(file.fileno())
        _patiently(lambda: _replace(partial, path, data))
    finally:
        discard(partial)


def _replace(partial: Path, path: Path, data: bytes) -> None:
    try:
        partial.replace(path)
    except PermissionError:
        if not (path.is_file() and path.read_bytes() == data):
            raise


def _patiently(action: Callable[[], T]) -> T:
    """Windows refuses to replace or delete a file while a reader or a virus scanner has it open."""
    for _ in range(HELD_SECONDS * 20 if os.name == "nt" else 0):
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(0.05)
    return action()


def discard(path: Path) -> None:
    """Deletes a file that is no longer needed. One that is held open stays until the next time."""
    with contextlib.suppress(OSError):
        path.unlink()


def user_folder() -> Path:
    """Where this user's key and tokens are kept."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "scrimmage"


def private_file(name: str) -> Path:
    """A file in the user's folder, made if need be, that nobody else can read."""
    path = user_folder() / name
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    os.close(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600))
    for own, mode in ((user_folder(), 0o700), (path, 0o600)):
        if own.stat().st_mode & 0o077:
            with contextlib.suppress(OSError):  # a home that is mounted read-only
                own.chmod(mode)
    return path


def sync_folder(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            computer.sync_file(descriptor)
        finally:
            os.close(descriptor)


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sound: set[str] = set()  # written or checked by this process; any other file may be damaged

    def put(self, blobs: Iterable[Blob]) -> None:
        self._folder.mkdir(exist_ok=True)
        for blob in blobs:
            if blob.name not in self._sound:
                write_whole(self._folder / blob.name, blob.data)
                self._sound.add(blob.name)
        sync_folder(self._folder)

    def get(self, name: str) -> Blob:
        path = self._folder / name
        if not BLOB_NAME.fullmatch(name) or not path.is_file():
            raise DamageError(f"The blob {path} is missing.")
        with reading(f"The blob {path}"):
            blob = read_blob(path)
            require(blob.name == name, "its bytes do not match its hash")
        self._sound.add(name)
        return blob

    def require_room(self, names: Iterable[str]) -> None:
        with contextlib.suppress(OSError):  # `get` names one that is missing
            sizes = ((self._folder / name).stat().st_size for name in names if BLOB_NAME.fullmatch(name))
            require_room(self._folder, sum(sizes))

    def keep_only(self, names: set[str]) -> None:
        for path in self._folder.iterdir():
            if path.name not in names and BLOB_NAME.match(path.name):
                discard(path)
        self._sound &= names
