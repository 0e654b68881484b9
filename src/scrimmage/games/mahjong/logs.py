"""Reading logs a game at a time, as mjai."""

import contextlib
import io
import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple, TypeVar

from scrimmage.core.errors import InputError
from scrimmage.games.mahjong import mjai, tenhou
from scrimmage.games.mahjong.sources import NO_DOWNLOADS, files_in, is_collection, text_in

MOST_LINE_BYTES = 2**20
MOST_GAME_BYTES = 2**26
MOST_WARNINGS = 10
T = TypeVar("T")
_BETWEEN_EVENTS = re.compile(r"[][,\s\ufeff]*")
_THREE_SCORES = re.compile(rb'"scores"\s*:\s*\[(\s*35000\s*,){2}\s*35000\s*(,\s*0\s*)?]')  # as such a game starts
_parse = json.JSONDecoder().raw_decode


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
        lines = self.text.split(b"\n")
        hands = 0
        for number, line in enumerate(lines, self.first_line):
            if not (line := line.strip()):
                continue
            try:
                if not hands and b"tehais" in line and _THREE_SCORES.search(line):
                    raise mjai.ThreePlayersError
                found = mjai.decode(line)
            except ValueError as error:
                if hands and number == self.first_line + len(lines) - 1 and "truncated" in str(error):
                    return
                raise BadLineError(self.file, number, error) from None
            for event in found if isinstance(found, list) else [found]:
                hands += isinstance(event, mjai.StartHand)
                if not hands and isinstance(event, mjai.Move | mjai.NoWinner):
                    raise BadLineError(self.file, number, "no hand has been started")
                if not isinstance(event, mjai.Error):
                    yield number, event


def lines_of(stream: IO[bytes] | io.BufferedIOBase, name: str) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: stream.readline(MOST_LINE_BYTES + 1), b""), 1):
        if len(line) > MOST_LINE_BYTES:
            raise BadLineError(name, number, f"it is longer than {MOST_LINE_BYTES:,} bytes")
        yield number, line


def _events_in(file: str, text: str) -> Iterator[tuple[int, str]]:
    """Each event's line and its text, whether they have a line each, or are indented, or stand in arrays."""
    at = 0
    number = 1
    while (start := _BETWEEN_EVENTS.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        number += text.count("\n", at, start)
        if start - at > MOST_LINE_BYTES:
            raise BadLineError(file, number - text.count("\n", at + 1, start), "it is too long")
        end = text.find("\n", start, start + MOST_LINE_BYTES)
        end = min(len(text), start + MOST_LINE_BYTES) if end < 0 else end
        if text[end - 1] != "}" or text.find("{", start + 1, end) >= 0:  # the usual line needs no parsing here
            end = _end_of_value(text, start) or end  # reading it as an event will say what is wrong
        yield number, text[start:end].replace("\n", " ")
        at = end
        number = number + text.count("\n", start, end)


def _end_of_value(text: str, start: int) -> int | None:
    for room in (2**12, MOST_LINE_BYTES):
        try:
            return start + _parse(text[start : start + room])[1]
        except json.JSONDecodeError as error:
            if error.pos < room // 2 and not error.msg.startswith("Unterminated"):
                break
        except (ValueError, RecursionError):
            break
    return None


def games_in(file: str) -> Iterator[Log]:
    text = text_in(file)
    if tenhou.is_theirs(text):
        return (Log(file, 1, game.encode()) for game in tenhou.games_in(file, text))
    if re.match(r"\s*(https?:|<!doctype html|<html)", text, re.IGNORECASE):
        raise InputError(f"{file} holds a link or a web page, and no log. {NO_DOWNLOADS}")
    return _mjai_games(file, text)


def _mjai_games(file: str, text: str) -> Iterator[Log]:
    lines: dict[int, list[str]] = {}  # the events of a game, by their lines
    size = 0
    has_start = False
    has_hand = False
    has_ended = False
    for number, event in _events_in(file, text):
        is_start = '"start_game"' in event
        is_hand = '"start_kyoku"' in event
        if (is_start and (has_start or has_hand)) or (
            is_hand and has_hand and (has_ended or (not has_start and _is_first_hand(event)))
        ):
            yield _joined(file, lines)
            lines = {}
            size = 0
            has_start = False
            has_hand = False
            has_ended = False
        lines.setdefault(number, []).append(event)
        has_start = has_start or is_start
        has_hand = has_hand or is_hand
        has_ended = has_ended or '"end_game"' in event
        if (size := size + len(event)) > MOST_GAME_BYTES:
            raise BadLineError(file, number, f"the game is longer than {MOST_GAME_BYTES:,} bytes")
    if not lines:
        raise InputError(f"{file} is empty.")
    yield _joined(file, lines)


def _is_first_hand(text: str) -> bool:
    with contextlib.suppress(ValueError):
        hand = mjai.decode(text)
        return isinstance(hand, mjai.StartHand) and (hand.bakaze, hand.kyoku, hand.honba) == ("E", 1, 0)
    return False


def _joined(file: str, lines: dict[int, list[str]]) -> Log:
    first = min(lines)
    last = max(lines)
    rows = (
        own[0] if len(own := lines.get(number, [""])) == 1 else f"[{','.join(own)}]"
        for number in range(first, last + 1)
    )
    return Log(file, first, "\n".join(rows).encode("utf-8", "replace"))


class Reading:
    """Goes through files, folders and zip files. A bad game is an error in a file that is named, and else skipped."""

    def __init__(self) -> None:
        self.skipped = 0
        self.passed_over = 0
        self.complaint: InputError | None = None

    def each(self, path: str, use: Callable[[Log], T]) -> Iterator[T]:
        if not is_collection(path):
            yield from map(use, games_in(path))
            return
        names, others = files_in(path)
        self.passed_over += others
        for name in names:
            with self._skipping():
                for game in games_in(os.path.join(path, name)):
                    with self._skipping():
                        yield use(game)

    @contextlib.contextmanager
    def _skipping(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.skipped += 1
            self.complaint = error
            if self.skipped <= MOST_WARNINGS:
                logging.getLogger("scrimmage").warning("A game is skipped. %s", error)
