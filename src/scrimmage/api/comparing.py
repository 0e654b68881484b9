"""The table that compares groups of runs, and the scores that a sweep leaves in each run for it."""

import contextlib
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.runs import Run
from scrimmage.core.formats import SCORE
from scrimmage.core.settings import SELF_PLAY
from scrimmage.engine.folder import RunFolder
from scrimmage.engine.store import read_text, write_whole
from scrimmage.evaluation.comparison import bootstrap, improvement, interquartile_mean

FOR_INTERVALS, ENOUGH_SEEDS = 3, 5


class Row(msgspec.Struct, frozen=True):
    name: str
    settings: dict[str, Any]  # those that tell it from the others
    scores: list[float | None]  # by seed; None for a run that failed
    iqm: float | None = None  # the interquartile mean
    interval: tuple[float, float] | None = None  # 95%
    improvement: float | None = None  # the probability that a run of it beats one of the first row
    improvement_interval: tuple[float, float] | None = None


class Comparison(msgspec.Struct, frozen=True):
    rows: list[Row]
    notes: list[str]


class Score(msgspec.Struct, frozen=True):
    digest: str | None  # of the run when it was scored
    episodes: int
    mean: float


def stored_score(run: Run) -> Score | None:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        score = msgspec.json.decode(read_text(RunFolder(run).path / SCORE), type=Score)
        return score if score.digest == run.digest else None
    return None


def store_score(run: Run, score: Score) -> None:
    write_whole(RunFolder(run).path / SCORE, msgspec.json.encode(score))


def have_one_judge(settings: list[dict[str, Any]]) -> bool:
    """Whether runs with these settings are scored against the same opponent."""
    rivals = (None if own.get("opponent") in SELF_PLAY else own.get("opponent") for own in settings)
    return len({str(own.get("eval_against") or rival) for own, rival in zip(settings, rivals, strict=True)}) == 1


def compare(rows: list[Row]) -> Comparison:
    """Fills in the statistics. A row with a failed run gets none, since leaving that out would flatter it."""
    filled = []
    first = None if None in rows[0].scores else np.array(rows[0].scores)
    for row in rows:
        found: dict[str, Any] = {}
        if None not in row.scores:
            scores = np.array(row.scores)
            found["iqm"] = float(interquartile_mean(scores))
            if len(scores) >= FOR_INTERVALS:
                found["interval"] = bootstrap(interquartile_mean, scores)
            if first is not None and row is not rows[0]:
                found["improvement"] = float(improvement(scores, first))
                if min(len(scores), len(first)) >= FOR_INTERVALS:
                    found["improvement_interval"] = bootstrap(improvement, scores, first)
        filled.append(msgspec.structs.replace(row, **found))
    notes = []
    seeds = min(len(row.scores) for row in rows)
    if seeds < ENOUGH_SEEDS:
        doubt = "there are no intervals" if seeds < FOR_INTERVALS else "the intervals are too narrow"
        notes.append(f"Too few seeds to tell settings apart: with {seeds}, {doubt}. Use {ENOUGH_SEEDS} or more.")
    return Comparison(filled, notes)
