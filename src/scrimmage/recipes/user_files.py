"""Which files are the user's own, their hashes, and which of them some code reads and writes."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import site
import stat
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MOST_FILES = 10_000  # that one process keeps track of
PIECE_BYTES = 2**20
MOST_PIECES = 256  # a larger file is known by its size and so many pieces of it
WRITTEN = ""  # in place of a hash

_SYSTEM = "/proc", "/sys", "/dev", "/etc", "/run", "/usr/lib", "/usr/share", "/var/cache", "/System", "C:/Windows"
_CACHES = ".nbi", ".nbc", ".lock"
_SHOWS_SOURCE = "tokenize", "linecache"  # they open a script only to quote it


@functools.cache
def _installed() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [*map(Path, folders), Path(__file__).parents[1]]


@functools.cache
def _recorded_in(folder: str) -> frozenset[Path]:
    """What pip has put into a folder on the path, as with --target. The user's own files may lie beside that."""
    root = Path(folder).absolute()
    lines = (line for record in root.glob("*.dist-info/RECORD") for line in record.read_bytes().splitlines())
    tops = {os.fsdecode(re.split(b"[/,]", line)[0]) for line in lines} - {""}
    return frozenset(root / name for top in tops for name in (top, top.removesuffix(".py")))


def is_installed(path: Path) -> bool:
    if any(map(path.is_relative_to, _installed())) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    return any(not _recorded_in(str(folder)).isdisjoint((path, *path.parents)) for folder in sys.path if folder)


def hash_of(path: str | Path) -> str | None:
    """None unless it is a plain file that can be read."""
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode):
            with open(path, "rb") as file:
                if found.st_size <= MOST_PIECES * PIECE_BYTES:
                    return hashlib.file_digest(file, "sha256").hexdigest()
                digest = hashlib.sha256(str(found.st_size).encode())
                for piece in range(MOST_PIECES):
                    file.seek((found.st_size - PIECE_BYTES) * piece // (MOST_PIECES - 1))
                    digest.update(file.read(PIECE_BYTES))
                return digest.hexdigest()
    return None


@functools.lru_cache(4096)
def _users_file(name: str) -> str | None:
    """The user's file that an absolute path stands for. Compiled code stands for its source."""
    if name.endswith(".pyc"):
        with contextlib.suppress(ValueError):
            name = importlib.util.source_from_cache(name)
    path = Path(name)
    home = Path(os.path.expanduser("~"))
    is_hidden = path.parent.is_relative_to(home) and path.relative_to(home).parts[0].startswith(".")
    is_cache = name.endswith(_CACHES) or path.parent.name.endswith(("__pycache__", ".egg-info", ".dist-info"))
    return None if is_hidden or is_cache or is_installed(path) or any(map(path.is_relative_to, _SYSTEM)) else name


def _stamp(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        return (found := os.stat(path)).st_mtime_ns, found.st_size
    return None


class _Watching(threading.local):
    reads: tuple["Reads", ...] = ()


_watching = _Watching()


class Reads:
    """Sees the files that Python opens. One that a library in C opens goes unseen."""

    def __init__(self) -> None:
        self.only_code = False
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._changes = Counter[str]()
        self._written: set[str] = set()
        self._news: dict[str, str] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        before = _watching.reads
        _watching.reads = (*_watching.reads, self)
        try:
            yield
        finally:
            _watching.reads = before

    def news(self) -> dict[str, str]:
        """Since the last call: the hash of each file that was first read, or read after it had changed, or WRITTEN."""
        news = self._news
        self._news = {}
        return news

    def disown_changed(self) -> None:
        """Takes what has changed since it was read for the work of a library in C, or of another process."""
        for path, stamp in list(self._stamps.items()):
            if self._changes[path] or _stamp(path) != stamp:
                self.note(path, writes=True)

    def note(self, path: str, writes: bool) -> None:
        is_known = path in self._stamps
        if path in self._written or (self.only_code and not path.endswith(".py")):
            return
        if not is_known and len(self._stamps) + len(self._written) >= MOST_FILES:
            return
        if writes:
            self._written.add(path)
            self._news[path] = WRITTEN
        elif (stamp := _stamp(path)) != self._stamps.get(path) and (found := hash_of(path)):
            self._changes[path] += is_known
            self._stamps[path] = stamp
            self._news[path] = found


@functools.cache
def _listen() -> None:
    sys.addaudithook(_heard)


def _heard(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename", "os.remove") or not (watchers := _watching.reads):
        return
    name = arguments[event == "os.rename"]
    if isinstance(name, int) or sys._getframe(1).f_globals.get("__name__") in _SHOWS_SOURCE:
        return
    writes = event != "open" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    _watching.reads = ()  # hashing opens it too
    try:
        with contextlib.suppress(OSError, ValueError):
            name = os.path.abspath(os.fsdecode(name))
            if (path := _users_file(name)) and not (writes and path != name):
                for watcher in watchers:
                    watcher.note(path, writes)
    finally:
        _watching.reads = watchers
