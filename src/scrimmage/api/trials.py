"""What a search for settings has found, and the file in which it keeps that."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from scrimmage.api.comparing import Comparison
from scrimmage.core.errors import InputError
from scrimmage.engine.store import read_text, write_whole

FILE = "trials.json"


class Trial(msgspec.Struct, frozen=True):
    number: int
    settings: dict[str, Any]
    scores: list[float | None]  # after a ninth, a third and all of its steps, as far as it came. None if it failed

    @property
    def score(self) -> float | None:
        return self.scores[-1]


class Tuning(msgspec.Struct, frozen=True):
    trials: list[Trial]
    winner: int  # its number
    importance: dict[str, float]  # of each setting, as shares. It is empty if the trials cannot tell
    confirmation: Comparison  # of the defaults and the winner
    recipe: str  # the path of best.toml


class Record(msgspec.Struct):
    definition: str  # a hash of what is searched
    scores: dict[str, float | None] = {}
    found: Tuning | None = None


def stored_in(folder: Path) -> Record | None:
    try:
        return msgspec.json.decode(read_text(folder / FILE), type=Record)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError):
        raise InputError(f"{folder / FILE} is not a search's record, or is damaged. Choose another folder.") from None


def read(folder: Path, definition: str) -> Record:
    digest = hashlib.sha256(definition.encode(errors="replace")).hexdigest()
    record = stored_in(folder)
    if record and record.definition != digest:
        raise InputError(f"{folder} holds a search with other settings, ranges or episodes. Choose another folder.")
    if not record and (folder / "best.toml").exists():
        raise InputError(f"{folder} has a best.toml that no search wrote. Choose another folder.")
    return record or Record(digest)


def write(folder: Path, record: Record) -> None:
    write_whole(folder / FILE, msgspec.json.encode(record))
