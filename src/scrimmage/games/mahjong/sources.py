"""Where logs lie: files, folders and zip files. A file in a zip file has a path as if that were a folder."""

import contextlib
import gzip
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from scrimmage.core.errors import InputError
from scrimmage.core.text import text_of

ENDINGS = ".mjlog", ".xml", ".json", ".jsonl", ".mjson", ".mjai", ".ndjson"
SUFFIXES = tuple(name + packed for name in ENDINGS for packed in ("", ".gz"))
MOST_FILE_BYTES = 2**29  # unpacked
NO_DOWNLOADS = (
    "Nothing is downloaded: save the log itself as a file. A link with #json= holds its game, and can be saved."
)


class Listing(NamedTuple):
    logs: list[str]  # by their names within the folder
    passed_over: int  # files whose names are not those of logs


def is_collection(path: str) -> bool:
    return os.path.isdir(path) or (os.path.isfile(path) and zipfile.is_zipfile(path))


@lru_cache(4)
def _opened(path: str, *_: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def _zip_file(path: str) -> zipfile.ZipFile:
    """Its index is read once, since it may list many thousands of games."""
    return _opened(path, os.stat(path).st_mtime_ns, os.getpid())


def _names_in(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        with contextlib.suppress(zipfile.BadZipFile, OSError):
            yield from (own.filename for own in _zip_file(path).infolist() if not own.is_dir())
    for inner, _, names in os.walk(path):
        for name in (os.path.relpath(os.path.join(inner, own), path) for own in names):
            members = list(_names_in(os.path.join(path, name))) if name.lower().endswith(".zip") else []
            yield from [f"{name}/{member}" for member in members] or [name]


def files_in(folder: str) -> Listing:
    """Of a folder and all below it, or of a zip file. Hidden files do not count."""
    names = [name for name in _names_in(folder) if not os.path.basename(name).startswith(".")]
    if not (found := sorted(name for name in names if name.lower().endswith(SUFFIXES))):
        endings = ", ".join(ENDINGS)
        raise InputError(
            f"{folder} is no folder or zip file with logs, whose names end in {endings} or those with .gz."
        )
    return Listing(found, len(names) - len(found))


def _open(file: str) -> Any:
    outer = file
    while outer and not os.path.exists(outer) and outer != os.path.dirname(outer):
        outer = os.path.dirname(outer)
    if outer != file and os.path.isfile(outer) and zipfile.is_zipfile(outer):
        return _zip_file(outer).open(os.path.relpath(file, outer).replace(os.sep, "/"))
    return open(file, "rb")


def text_in(file: str) -> str:
    data = bytearray()
    if re.match("https?:", file):
        raise InputError(f"{file[:40]}... is a link. {NO_DOWNLOADS}")
    try:
        with _open(file) as plain, contextlib.suppress(EOFError):  # a gzipped file that was cut short
            unpacked = gzip.GzipFile(fileobj=plain) if plain.peek(2)[:2] == b"\x1f\x8b" else plain
            while len(data) <= MOST_FILE_BYTES and (piece := unpacked.read1(2**20)):
                data += piece
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, RuntimeError, KeyError) as error:
        raise InputError(f"{file} cannot be unpacked: {str(error).rstrip('.')}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    if len(data) > MOST_FILE_BYTES:
        raise InputError(f"{file} holds more than {MOST_FILE_BYTES // 2**20} MB. Split it into a folder of logs.")
    if data.startswith(b"PK\x03\x04"):
        raise InputError(f"{file} is a zip file that is damaged or cut short.")
    return text_of(bytes(data))
