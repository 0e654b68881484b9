"""Blobs in a folder, and files that are either whole or absent."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from scrimmage.core.blob import Blob
from scrimmage.core.errors import ScrimmageError

BLOB_NAME = re.compile(r"[0-9a-f]{64}")


class DamageError(ScrimmageError):
    """A stored file is missing, or is not what was written."""


def write_whole(path: Path, data: bytes) -> None:
    """Survives a kill at once, and a power cut after `sync_folder`."""
    partial = path.with_name(path.name + ".partial")
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise


def user_folder() -> Path:
    """Where this user's key and tokens are kept."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "scrimmage"


def sync_folder(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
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
        blob = Blob(path.read_bytes())
        if blob.name != name:
            raise DamageError(f"The blob {path} is damaged: its bytes do not match its hash.")
        self._sound.add(name)
        return blob

    def keep_only(self, names: set[str]) -> None:
        for path in self._folder.iterdir():
            if path.name not in names and BLOB_NAME.match(path.name):
                path.unlink(missing_ok=True)
        self._sound &= names
