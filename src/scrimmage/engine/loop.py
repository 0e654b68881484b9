"""The one loop: plan jobs, have them done, and learn from their results."""

import time
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Done, Job, Metrics
from scrimmage.core.protocols import State
from scrimmage.core.state import Stored
from scrimmage.engine.schedules import Exact, ScheduleState


class Training(Protocol):
    """The learner's side of an algorithm."""

    def plan(self, round: int) -> list[Job]: ...

    def learn(self, done: Done) -> Metrics | None: ...

    def agent(self) -> Blob: ...

    def state(self) -> State: ...


class Round(NamedTuple):
    metrics: Metrics | None
    entry: dict[str, Any]  # for the journal: enough to redo the round and compare
    done: Done


class LoopState(Stored):
    """Between rounds: all that the rest of the run depends on."""

    round: int = 0
    inexact: str = ""  # why the run is not exact
    on_trust: int = 0  # results that nobody confirmed
    schedule: ScheduleState = msgspec.field(default_factory=ScheduleState)
    training: Any = msgspec.field(default=None, name="course")


class Loop:
    def __init__(self, training: Training, schedule: Exact, state: LoopState) -> None:
        self._training = training
        self.schedule = schedule
        self.round = state.round
        self.inexact = state.inexact
        self.on_trust = state.on_trust
        self.lanes = 0  # in the latest plan

    def state(self) -> LoopState:
        return LoopState(self.round, self.inexact, self.on_trust, self.schedule.state(), self._training.state())

    def advance(self) -> Round:
        planned = [
            replace(job, id=f"{self.round}.{index}") for index, job in enumerate(self._training.plan(self.round))
        ]
        self.lanes = len({job.lane for job in planned} - {None})
        done = self.schedule.collect(self.round, planned)
        began = time.perf_counter()
        try:
            metrics = self._training.learn(done)
        except ScrimmageError as error:
            raise type(error)(f"In round {self.round}: {error}") from None
        self.schedule.seconds["learn"] += time.perf_counter() - began

        self.inexact = self.inexact or next((result.inexact for _, result in done if result.inexact), "")
        entry = {"round": self.round, "digest": self._training.agent().name, **self.schedule.choices}
        if unaudited := {job.id: result.source for job, result in done if result.source}:
            entry["unaudited"] = unaudited
            self.on_trust += len(unaudited)
        self.round += 1
        return Round(metrics, entry, done)
