"""Which results a round consumes, and in which order."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

from msgspec.structs import asdict, replace

from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Carry, Done, Job, Result
from scrimmage.core.protocols import Executor
from scrimmage.core.seeds import derive
from scrimmage.core.state import Stored


class ScheduleState(Stored):
    carries: dict[int, Carry] = {}  # by lane
    pending: list[dict[str, Any]] = []  # the fields of the jobs that are planned, and not yet consumed
    recent: list[dict[str, Any]] = []  # likewise, of those that a `Replay` may yet repeat


class Exact:
    """A round consumes the jobs that are due in it, in the order that they were planned."""

    def __init__(self, executor: Executor, setup: Blob, state: ScheduleState) -> None:
        self._executor = executor
        self._setup = setup
        self.carries = dict(state.carries)
        self._pending = {own["id"]: replace(Job(**own), script=None) for own in state.pending}
        # A stored run may be a stranger's, so its jobs, and the first job from each of its carries, are checked.
        self._unchecked: set[object] = {*self._pending, *self.carries}
        self.check: Callable[[Job], None] = lambda _: None
        self._submitted: set[str] = set()
        self.seconds = defaultdict[str, float](float)  # spent waiting for each kind of job
        self.choices: dict[str, Any] = {}  # of the last round, if they cannot be worked out from the settings

    def state(self) -> ScheduleState:
        return ScheduleState(dict(self.carries), [asdict(job) for job in self._pending.values()])

    def collect(self, round: int, planned: list[Job]) -> Done:
        self._pending |= {job.id: job for job in planned}
        return self._finish([job for job in self._pending.values() if job.due <= round])

    def _finish(self, jobs: list[Job]) -> Done:
        waiting = dict.fromkeys(job.id for job in jobs)
        results = {}
        self._submit(self._pending.values())
        while waiting:
            job, result = self._take(waiting)
            results[job.id] = result
            del waiting[job.id]
            self._submit([later for later in self._pending.values() if later.lane == job.lane])
        return [(job, results[job.id]) for job in jobs]

    def _take(self, ids: Collection[str]) -> tuple[Job, Result]:
        """The first of these to be done."""
        began = time.perf_counter()
        id, result = self._executor.take(ids)
        self._submitted.remove(id)
        job = self._pending.pop(id)
        self.seconds[job.kind] += time.perf_counter() - began
        if job.lane is not None:
            self.carries[job.lane] = result.carry
        return job, result

    def _submit(self, jobs: Iterable[Job]) -> None:
        """A job has to wait only for the carry of its lane's earlier jobs."""
        lanes = set()
        for job in jobs:
            if job.id not in self._submitted and (job.lane is None or job.lane not in lanes):
                self._submitted.add(job.id)
                carry = () if job.lane is None else self.carries.get(job.lane, ())
                job = replace(job, carry=carry, setup=self._setup)
                if self._unchecked & {job.id, job.lane}:
                    self.check(job)
                    self._unchecked -= {job.id, job.lane}
                self._executor.submit(job)
            lanes.add(job.lane)


def _repeat(job: Job, number: int) -> Job:
    return replace(job, id=f"{job.id}.{number}", seed=derive(job.seed, number))


def _planned_in(id: str) -> int:
    return int(id.partition(".")[0])


class Async(Exact):
    """A round consumes as many results as there are lanes, from whichever lanes deliver first.

    A lane that delivers goes straight on with the latest weights. A job whose weights have become more
    than `staleness` rounds old is dropped. Jobs without a lane are still due in their own round.
    """

    def __init__(self, executor: Executor, setup: Blob, state: ScheduleState, staleness: int) -> None:
        super().__init__(executor, setup, state)
        self._staleness = staleness

    def collect(self, round: int, planned: list[Job]) -> Done:
        latest = {job.lane: job for job in planned if job.lane is not None}
        repeats = defaultdict[Any, int](int)

        def go_on(lane: int | None) -> None:
            assert lane is not None
            job = _repeat(latest[lane], repeats[lane])
            self._pending[job.id] = job
            repeats[lane] += 1

        running = {job.lane: id for id, job in self._pending.items() if job.lane is not None}
        dropped = [id for id in running.values() if round - _planned_in(id) > self._staleness]
        for id in dropped:
            self._executor.cancel(id)
            self._submitted.discard(id)
            del running[self._pending.pop(id).lane or 0]
        self._pending |= {job.id: job for job in planned if job.lane is None}
        for lane in latest:
            if lane not in running:
                go_on(lane)
        done: Done = []
        while len(done) < len(latest):
            self._submit(self._pending.values())
            done.append(self._take({id: job for id, job in self._pending.items() if job.lane is not None}))
            go_on(done[-1][0].lane)
        self.choices = {"taken": [job.id for job, _ in done], "dropped": dropped}
        return done + self._finish([job for job in self._pending.values() if job.lane is None and job.due <= round])


class Replay(Exact):
    """Redoes an asynchronous run from the choices that it recorded."""

    def __init__(
        self, executor: Executor, setup: Blob, state: ScheduleState, staleness: int, taken: Callable[[int], list[str]]
    ) -> None:
        super().__init__(executor, setup, state)
        self._staleness = staleness
        self._taken = taken
        self._recent = {fields["id"]: Job(**fields) for fields in state.recent}

    def state(self) -> ScheduleState:
        return replace(super().state(), recent=[asdict(job) for job in self._recent.values()])

    def collect(self, round: int, planned: list[Job]) -> Done:
        self._recent = {id: job for id, job in self._recent.items() if round - _planned_in(id) <= self._staleness}
        self._recent |= {job.id: job for job in planned if job.lane is not None}
        named = (id.rpartition(".") for id in self._taken(round))
        # A job that was never planned means that the runs have parted, which the round's digest will show.
        jobs = [_repeat(self._recent[id], int(number)) for id, _, number in named if id in self._recent]
        self._pending |= {job.id: job for job in (*jobs, *planned) if job.lane is None or job.id not in self._recent}
        return self._finish(jobs + [job for job in self._pending.values() if job.lane is None and job.due <= round])
