"""A run's metrics, and the journal of its rounds. Resuming cuts each log back to where its checkpoint saw it."""

import contextlib
import io
import logging
import mmap
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from scrimmage.core.computer import sync_file
from scrimmage.core.formats import EVENTS, JOURNAL, LIVES, METRICS, TENSORBOARD
from scrimmage.core.jobs import Metrics
from scrimmage.reporting import tensorboard

MOST_LINE_BYTES = 2**24
LAST_BYTES = 2**16

log = logging.getLogger("scrimmage")


class Logs:
    def __init__(self, run: Path, sizes: dict[str, int], has_lives: bool = False) -> None:
        self._files = {}
        for name in (METRICS, JOURNAL, EVENTS, *[LIVES] * has_lives):
            (run / name).parent.mkdir(exist_ok=True)
            self._files[name] = file = (run / name).open("ab")
            file.seek(file.truncate(whole := _whole_part(run / name, sizes.get(name, 0))))
            if whole < sizes.get(name, 0) and name != EVENTS:
                log.warning(
                    "%s has lost its end. The rows that are missing from it cannot be written again.", run / name
                )
        if not self._files[EVENTS].tell():
            self._append(EVENTS, tensorboard.header())

    def _append(self, name: str, data: bytes) -> None:
        self._files[name].write(data)
        self._files[name].flush()

    def write(self, row: Metrics) -> None:
        self._append(METRICS, msgspec.json.encode(row) + b"\n")
        self._append(EVENTS, tensorboard.scalars(row["steps"], {tag: row[tag] for tag in row if "/" in tag}))

    def write_lives(self, steps: int, lives: list[dict[str, Any]]) -> None:
        self._append(LIVES, as_csv([{"steps": steps} | life for life in lives], not self._files[LIVES].tell()))

    def write_entry(self, entry: dict[str, Any]) -> None:
        self._append(JOURNAL, msgspec.json.encode(entry) + b"\n")

    def sizes(self) -> dict[str, int]:
        return {name: file.tell() for name, file in self._files.items()}

    def sync(self) -> None:
        for file in self._files.values():
            sync_file(file.fileno())

    def close(self) -> None:
        for file in self._files.values():
            with contextlib.suppress(OSError):  # a full disk has been reported by then
                file.close()


def _whole_part(path: Path, size: int) -> int:
    """Of a log's first `size` bytes: those up to the end of the last whole row."""
    with path.open("rb") as file:
        if not (size := min(size, file.seek(0, os.SEEK_END))):
            return 0
        with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as data:
            return tensorboard.whole_part(data) if path.parent.name == TENSORBOARD else data.rfind(b"\n") + 1


def as_csv(rows: list[dict[str, Any]], header: bool = True) -> bytes:
    """For numbers and our own names, which need no quotes."""
    lines = [*([rows[0]] if header and rows else []), *(row.values() for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def _open(path: Path) -> BinaryIO:
    return path.open("rb") if os.path.isfile(path) else io.BytesIO()  # a pipe or a device may never end


def _line(file: BinaryIO) -> bytes:
    if len(line := file.readline(MOST_LINE_BYTES)) == MOST_LINE_BYTES:
        raise OSError("the line is too long")
    return line


def _row(line: bytes) -> Iterator[Metrics]:
    """Its numbers, unless it is no row."""
    with contextlib.suppress(ValueError, RecursionError):
        row = msgspec.json.decode(line, type=dict)
        if type(row.get("steps")) is int:
            yield {name: value for name, value in row.items() if type(value) in (int, float)}


def read_journal(run: Path) -> Iterator[dict[str, Any]]:
    """As far as it is sound."""
    with contextlib.suppress(OSError, ValueError, RecursionError), _open(run / JOURNAL) as file:
        while line := _line(file):
            yield msgspec.json.decode(line, type=dict)


def count_on_trust(run: Path, rounds: int) -> int:
    """The volunteers' results in the first rounds that nobody confirmed."""
    taken = (entry.get("unaudited") for entry in islice(read_journal(run), rounds))
    return sum(len(own) for own in taken if isinstance(own, dict))


def evaluation_rows(run: Path, count: int) -> Iterator[Metrics]:
    """Up to `count` of the rows that hold an evaluation, which may be too few for a sample of all to meet."""
    with contextlib.suppress(OSError), _open(run / METRICS) as file:
        size = file.seek(0, os.SEEK_END)
        found = 0
        file.seek(0)
        while line := _line(file):
            if b'"eval/return"' in line:
                yield from _row(line)
                if file.tell() < (offset := size * (found := found + 1) // count):
                    file.seek(offset)
                    _line(file)


def last_rows(run: Path) -> Iterator[Metrics]:
    with contextlib.suppress(OSError), _open(run / METRICS) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - LAST_BYTES, 0))
        while line := _line(file):
            yield from _row(line)


def sample_rows(run: Path, count: int) -> Iterator[Metrics]:
    """Up to `count` rows, spread evenly over the log, in a time that does not grow with it."""
    with contextlib.suppress(OSError), _open(run / METRICS) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        for index in range(count):
            if file.tell() < (offset := size * index // count):
                file.seek(offset)
                _line(file)
            yield from _row(_line(file))
