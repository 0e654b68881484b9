"""The one loop: plan jobs, have them done, and learn from their results."""

import time
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Done, Job, Metrics
from scrimmage.core.protocols import State
from scrimmage.engine.schedules import Exact


class Course(Protocol):
    """The learner's side of an algorithm."""

    def plan(self, round: int) -> list[Job]: ...

    def learn(self, done: Done) -> Metrics | None: ...

    def agent(self) -> Blob: ...

    def state(self) -> State: ...


class Round(NamedTuple):
    metrics: Metrics | None
    entry: dict[str, Any]  # for the journal: enough to redo the round and compare
    done: Done


class Loop:
    def __init__(self, course: Course, schedule: Exact, state: State | None) -> None:
        self._course, self.schedule = course, schedule
        self.round: int = state["round"] if state else 0
        self.inexact: str = state["inexact"] if state else ""
        self.on_trust: int = state["on_trust"] if state else 0  # results that nobody confirmed
        self.lanes = 0  # in the latest plan

    def state(self) -> State:
        """Between rounds: all that the rest of the run depends on."""
        own = {"round": self.round, "inexact": self.inexact, "on_trust": self.on_trust}
        return own | {"schedule": self.schedule.state(), "course": self._course.state()}

    def advance(self) -> Round:
        planned = [replace(job, id=f"{self.round}.{index}") for index, job in enumerate(self._course.plan(self.round))]
        self.lanes = len({job.lane for job in planned} - {None})
        done = self.schedule.collect(self.round, planned)
        began = time.perf_counter()
        try:
            metrics = self._course.learn(done)
        except ScrimmageError as error:
            raise type(error)(f"In round {self.round}: {error}") from None
        self.schedule.seconds["learn"] += time.perf_counter() - began

        self.inexact = self.inexact or next((result.inexact for _, result in done if result.inexact), "")
        entry = {"round": self.round, "digest": self._course.agent().name, **self.schedule.choices}
        if unaudited := {job.id: result.source for job, result in done if result.source}:
            entry["unaudited"] = unaudited
            self.on_trust += len(unaudited)
        self.round += 1
        return Round(metrics, entry, done)
