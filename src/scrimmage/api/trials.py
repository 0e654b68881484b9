"""What a search for settings has found, and the file in which it keeps that."""

import hashlib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from scrimmage.api.comparing import Comparison
from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.engine.store import read_text, write_whole
from scrimmage.recipes import commands, sharing

FILE, BEST = "trials.json", "best.toml"


class Trial(msgspec.Struct, frozen=True):
    number: int
    settings: dict[str, Any]
    # After a ninth, a third and all of its steps, as far as it came. None if it failed.
    scores: Annotated[list[float | None], msgspec.Meta(min_length=1, max_length=3)]

    @property
    def score(self) -> float | None:
        return self.scores[-1]

    @property
    def rank(self) -> tuple[bool, int, float]:
        """One that came farther is higher, whatever its score."""
        return self.score is not None, len(self.scores), self.score or 0.0


class Tuning(msgspec.Struct, frozen=True):
    trials: Annotated[list[Trial], msgspec.Meta(min_length=1)]
    winner: int  # its number
    importance: dict[str, float]  # of each setting, as shares. It is empty if the trials cannot tell
    confirmation: Comparison  # of the defaults and the winner
    recipe: str  # the path of best.toml


def as_shared(found: Tuning) -> Tuning:
    """Without credentials and paths."""

    def shown(trial: Trial) -> Trial:
        public = commands.flattened(sharing.shared(typed.merge(trial.settings))[0])
        return msgspec.structs.replace(trial, settings={key: public.get(key, "(withheld)") for key in trial.settings})

    return msgspec.structs.replace(found, trials=[*map(shown, found.trials)])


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
    if not record and (folder / BEST).exists():
        raise InputError(f"{folder} has a best.toml that no search wrote. Choose another folder.")
    return record or Record(digest)


def write(folder: Path, record: Record) -> None:
    write_whole(folder / FILE, msgspec.json.encode(record))
