"""What is known about a stored run."""

import os
from typing import Any, Literal

import msgspec

from scrimmage.engine.folder import RunFolder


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
    best: dict[str, Any] | None  # the `steps`, evaluation `score` and hash (`agent`) of the best agent
    settings: dict[str, Any]
    history: list[dict[str, Any]]  # `steps`, `device` and `machine`, from each `round` at which they changed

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


def describe(folder: RunFolder, summary: dict[str, Any]) -> Run:
    record = folder.record()
    finished = summary.get("finished") and summary["budget"] == record.history[-1].steps
    return Run(
        path=str(folder.path),
        status="finished" if finished else "unfinished",
        steps=summary.get("steps", 0),
        updates=summary.get("updates", 0),
        digest=summary.get("latest"),
        exact=not summary.get("inexact"),
        inexact=summary.get("inexact", ""),
        steps_per_second=summary.get("steps_per_second", 0.0),
        seconds=summary.get("pace", {}).get("seconds", 0.0),
        best=summary.get("best"),
        settings=record.current_settings(),
        history=msgspec.to_builtins(record.history),
    )
