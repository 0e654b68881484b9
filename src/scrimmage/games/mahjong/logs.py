"""Reading mjai logs a game at a time, from files and folders, gzipped or not."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from scrimmage.core.errors import InputError
from scrimmage.games.mahjong import mjai

SUFFIXES = tuple(name + packed for name in (".json", ".jsonl", ".mjson", ".mjai", ".ndjson") for packed in ("", ".gz"))
MOST_LINE_BYTES, MOST_GAME_BYTES = 2**20, 2**26
BOM = b"\xef\xbb\xbf"


class BadLineError(InputError):
    def __init__(self, file: str, line: int, reason: object) -> None:
        super().__init__(f"{file}, line {line}: {str(reason).rstrip('.')}.")


class Log(NamedTuple):
    """The text of one game."""

    file: str
    first_line: int
    text: bytes

    def events(self) -> Iterator[tuple[int, mjai.Event]]:
        """With their lines. A last line that was cut off is left out."""
        lines, hands = self.text.split(b"\n"), 0
        for number, line in enumerate(lines, self.first_line):
            if not (line := line.removeprefix(BOM).strip()):
                continue
            try:
                found = mjai.decode(line)
            except ValueError as error:
                if hands and number == self.first_line + len(lines) - 1 and "truncated" in str(error):
                    return
                raise BadLineError(self.file, number, error) from None
            for event in found if isinstance(found, list) else [found]:
                hands += isinstance(event, mjai.StartHand)
                if not hands and isinstance(event, mjai.Move | mjai.NoWinner):
                    raise BadLineError(self.file, number, "no hand has been started")
                yield number, event


def files_in(folder: str) -> list[str]:
    """The logs in a folder and below it, by their names within it."""
    found = [
        os.path.relpath(os.path.join(inner, name), folder)
        for inner, _, names in os.walk(folder)
        for name in names
        if name.lower().endswith(SUFFIXES) and not name.startswith(".")
    ]
    if not found:
        endings = ", ".join(SUFFIXES[::2])
        raise InputError(f"{folder} is not a folder with mjai logs, whose names end in {endings} or those with .gz.")
    return sorted(found)


def lines_of(stream: IO[bytes] | io.BufferedIOBase, name: str) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: stream.readline(MOST_LINE_BYTES + 1), b""), 1):
        if len(line) > MOST_LINE_BYTES:
            raise BadLineError(name, number, f"it is longer than {MOST_LINE_BYTES:,} bytes")
        yield number, line


def games_in(file: str) -> Iterator[Log]:
    text, first, number, has_game = bytearray(), 1, 0, False
    try:
        with open(file, "rb") as plain:
            unpacked = gzip.GzipFile(fileobj=plain) if plain.peek(2)[:2] == b"\x1f\x8b" else plain
            for number, line in lines_of(unpacked, file):
                if b'"start_game"' in line and has_game:
                    yield Log(file, first, bytes(text))
                    text, first = bytearray(), number
                text += line
                has_game = has_game or b'"start_' in line
                if len(text) > MOST_GAME_BYTES:
                    raise BadLineError(file, number, f"the game is longer than {MOST_GAME_BYTES:,} bytes")
    except EOFError:
        pass  # a gzipped file that was cut short
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadLineError(file, number + 1, f"it cannot be unpacked: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    if not text.removeprefix(BOM).strip():
        raise InputError(f"{file} is empty.")
    yield Log(file, first, bytes(text))
