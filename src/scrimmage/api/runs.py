"""What is known about a stored run."""

import os
from typing import Any, Literal

import msgspec

from scrimmage.engine.folder import Record, RunFolder
from scrimmage.recipes import agents
from scrimmage.reporting.logs import count_on_trust

ASYNCHRONOUS = "with schedule=async two runs differ, though reproduce can redo each"
_BEST = "agent", "steps", "score", "low", "high", "episodes", "samples"


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """It can stand wherever a run's path can."""

    path: str
    status: Literal["finished", "unfinished"]
    steps: int
    updates: int
    digest: str | None  # the SHA-256 of the latest weights; None before the first checkpoint
    exact: bool
    inexact: str  # why it is not exact
    steps_per_second: float
    seconds: float
    # The best agent's `steps` and hash (`agent`), and whether it `samples`. Its `score` is the mean of `episodes` that
    # took no part in choosing it, with a 95% interval from `low` to `high`. It played `against` that bot, if any.
    # Against "a best response" the score is exact, and is minus its exploitability.
    best: dict[str, Any] | None
    settings: dict[str, Any]
    history: list[dict[str, Any]]  # `steps`, `device`, `machine` and `differences`, from each `round` with a change
    reached_target: bool
    stalled: bool  # it stopped at its `plateau`
    accuracy: float | None  # of its latest agent, on the held-out episodes of its `data`
    on_trust: int  # volunteers' results that it learned from unconfirmed
    capped: int  # episodes that were cut at the `episode_cap`
    episode_cap: int
    packages: dict[str, str]  # that the environment comes from
    changed: list[str]  # how its files and packages now differ from those that the run was last trained with

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"Run({self.path!r}, {self.status}, steps={self.steps}, exact={self.exact}, digest={self.digest})"


def info(run: str | os.PathLike[str]) -> Run:
    """Reads a run, also one in progress, and checks the blobs of its checkpoint."""
    folder = RunFolder(run)
    folder.record()
    _, summary = folder.checkpoints.load() or (None, {})
    return describe(folder, summary)


def is_finished(record: Record, summary: dict[str, Any]) -> bool:
    return bool(summary.get("finished")) and summary["budget"] == record.history[-1].steps


def describe(folder: RunFolder, summary: dict[str, Any]) -> Run:
    record = folder.record()
    on_trust = summary.get("on_trust", 0) if record.format > 1 else count_on_trust(folder.path, summary.get("round", 0))
    reasons = [summary.get("inexact"), f"it took {on_trust:,} of its volunteers' results on trust" * bool(on_trust)]
    inexact = "; ".join(filter(None, [*reasons, ASYNCHRONOUS * (record.settings.get("schedule") == "async")]))
    best = summary.get("best")
    return Run(
        path=str(folder.path),
        status="finished" if is_finished(record, summary) else "unfinished",
        steps=summary.get("steps", 0),
        updates=summary.get("updates", 0),
        digest=summary.get("latest"),
        exact=not inexact,
        inexact=inexact,
        steps_per_second=summary.get("steps_per_second", 0.0),
        seconds=summary.get("pace", {}).get("seconds", 0.0),
        best=best and {key: best[key] for key in _BEST} | {"against": best.get("against", "")},
        settings=record.current_settings(),
        history=msgspec.to_builtins(record.history),
        reached_target=summary.get("reached", False),
        stalled=summary.get("stalled", False),
        accuracy=summary.get("accuracy"),
        on_trust=on_trust,
        capped=summary.get("capped", 0),
        episode_cap=summary.get("episode_cap", 0),
        packages=record.environment.packages,
        changed=agents.changes_of(folder),
    )
