"""What travels between the learner and its workers. All of it is plain data."""

from typing import Any, Literal

import msgspec

from scrimmage.core.blob import Arrays, Blob

Carry = tuple[Blob, ...]
Metrics = dict[str, Any]
OFFLINE_UPDATES = "train/offline_updates"  # a metric of learning that goes on after the last step
# Who may do a job: the trainer's own workers; trusted volunteers too; any volunteer, whose result the trainer redoes or
# has confirmed; or, to confirm one, anyone but the party that it came from.
Trust = Literal["own", "trusted", "audited", "sampled", "confirming"]


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """A piece of work whose result depends on these fields alone."""

    kind: str
    seed: int
    due: int  # the round that consumes the result
    lane: int | None = None  # the jobs of a lane run in order, each from the carry of the one before
    arguments: dict[str, Any] = {}
    inputs: dict[str, Blob] = {}
    trust: Trust = "own"
    most_bytes: int = 2**16  # of its result, when a volunteer sends that
    # The engine fills in the rest.
    id: str = ""
    carry: Carry = ()
    setup: Blob | None = None  # the run's settings and spec, so that a worker needs to know nothing
    script: Blob | None = None  # for an audit: the "moves" of a volunteer's result, to be played in place of our own

    def __str__(self) -> str:
        lane = "" if self.lane is None else f" of lane {self.lane}"
        return f"the {self.kind} job{lane} for round {self.due}"


class Result(msgspec.Struct, kw_only=True):
    arrays: Arrays = {}
    metrics: Metrics = {}
    carry: Carry = ()
    inexact: str = ""  # why running the job again might give another result
    files: dict[str, str] = {}  # of the user's, newly read: each one's hash, or nothing for one that was written
    source: str = ""  # the volunteer that sent it, if it was taken on trust
    worker: str = ""  # who did it, and how long that took
    seconds: float = 0.0


Done = list[tuple[Job, Result]]
