"""The one loop: plan jobs, have them done, and learn from those that are due."""

import time
from collections import defaultdict
from typing import Protocol

from msgspec.structs import asdict, replace

from scrimmage.core.blob import Blob
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Carry, Done, Job, Metrics
from scrimmage.core.protocols import Executor, State


class Course(Protocol):
    """The learner's side of an algorithm, with a rule for when to stop."""

    @property
    def finished(self) -> bool: ...

    def plan(self, round: int) -> list[Job]: ...

    def learn(self, done: Done) -> Metrics | None: ...

    def state(self) -> State: ...

    def load(self, state: State | None, device: str) -> None: ...


class Loop:
    def __init__(self, course: Course, executor: Executor, setup: Blob, state: State | None, device: str) -> None:
        self._course, self._executor, self._setup = course, executor, setup
        course.load(state and state["course"], device)
        self.round: int = state["round"] if state else 0
        self.inexact: str = state["inexact"] if state else ""
        self.carries: dict[int, Carry] = dict(state["carries"]) if state else {}
        self._pending = [Job(**fields) for fields in state["pending"]] if state else []
        self._submitted: set[str] = set()
        self.seconds = defaultdict[str, float](float)  # spent waiting for each kind of job, and learning

    def state(self) -> State:
        """Between rounds: all that the rest of the run depends on."""
        own = {"round": self.round, "inexact": self.inexact, "carries": dict(self.carries)}
        return own | {"pending": [asdict(job) for job in self._pending], "course": self._course.state()}

    def advance(self) -> Metrics | None:
        """One round."""
        planned = self._course.plan(self.round)
        self._pending += [replace(job, id=f"{self.round}.{index}") for index, job in enumerate(planned)]
        self._submit()
        done = []
        for job in [job for job in self._pending if job.due <= self.round]:
            began = time.perf_counter()
            result = self._executor.result(job)
            self.seconds[job.kind] += time.perf_counter() - began
            self._pending.remove(job)
            self._submitted.remove(job.id)
            self.inexact = self.inexact or result.inexact
            if job.lane is not None:
                self.carries[job.lane] = result.carry
            done.append((job, result))
            self._submit()
        began = time.perf_counter()
        try:
            metrics = self._course.learn(done)
        except ScrimmageError as error:
            raise type(error)(f"In round {self.round}: {error}") from None
        self.seconds["learn"] += time.perf_counter() - began
        self.round += 1
        return metrics

    def _submit(self) -> None:
        """A job has to wait only for the carry of its lane's earlier jobs."""
        lanes = set()
        for job in self._pending:
            if job.id not in self._submitted and (job.lane is None or job.lane not in lanes):
                self._submitted.add(job.id)
                carry = () if job.lane is None else self.carries.get(job.lane, ())
                self._executor.submit(replace(job, carry=carry, setup=self._setup))
            lanes.add(job.lane)
