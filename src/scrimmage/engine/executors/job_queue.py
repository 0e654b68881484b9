"""The executor for jobs that run elsewhere: they wait on a queue, and pools of workers claim them."""

import logging
import statistics
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.failures import MOST_STRIKES, STRIKES, Failure

Takes = Callable[[Job], bool]
BARE_CARRY = 2  # pieces: the driver's state and the world's
UNKNOWN_SECONDS = 10.0  # assumed for a kind of job that has not been timed yet

log = logging.getLogger("scrimmage")


@dataclass
class _Entry:
    job: Job
    lane: int | None  # the lane that it sticks to
    offered: float
    holders: dict[str, float] = field(default_factory=dict)  # who is working on it, and since when
    strikes: int = 0
    is_answered: bool = False  # and the answer is being checked
    then: Callable[[Result | ScrimmageError], object] | None = None


class JobQueue:
    """Lanes stick to workers, because a worker has to restore a lane's games if it did not play them last.

    A result depends on its job alone, so a job may be given out twice, and the first answer counts.
    """

    def __init__(self, copies: bool = True) -> None:
        """Without `copies`, no job is given out while a worker holds it."""
        self._copies = copies
        self._changed = threading.Condition()
        self._entries: dict[str, _Entry] = {}
        self._outcomes: dict[str, tuple[_Entry, Result | ScrimmageError]] = {}  # of entries that are done, until taken
        self._awaited: dict[int, Collection[str]] = {}  # by each thread that waits
        self._homes: dict[int, str] = {}  # each lane's worker
        self._takes: dict[str, Takes] = {}  # what each of those would do
        self._durations = defaultdict[str, deque[float]](lambda: deque(maxlen=15))  # by kind of job
        self._error: BaseException | None = None
        self.pools: list[Any] = []  # closed along with it
        self.on_offer: Callable[[], object] = lambda: None
        self.closed = False

    def __contains__(self, id: str) -> bool:
        return id in self._entries

    def submit(self, job: Job, sticky: bool = True) -> None:
        self._post(_Entry(job, job.lane if sticky else None, time.monotonic()))

    def submit_twin(self, job: Job, then: Callable[[Result | ScrimmageError], object]) -> None:
        """A lane's job once more. `then` is called in place of `take`.

        It sticks to a worker of its own only if its carry has actions to replay. Otherwise any idle worker is sooner.
        """
        lane = ~job.lane if job.lane is not None and len(job.carry) > BARE_CARRY else None
        self._post(_Entry(job, lane, time.monotonic(), then=then))

    def _post(self, entry: _Entry) -> None:
        with self._changed:
            self._entries[entry.job.id] = entry
            self._offer()

    def _settle(self, id: str, outcome: Result | ScrimmageError) -> None:
        entry = self._entries.pop(id)
        if entry.then:
            entry.then(outcome)
        else:
            self._outcomes[id] = entry, outcome

    def cancel(self, id: str) -> None:
        with self._changed:
            self._outcomes.pop(id, None)
            if (entry := self._entries.pop(id, None)) and entry.holders and entry.lane is not None:
                self._homes.pop(entry.lane, None)  # its worker is still busy with it

    def take(self, ids: Collection[str]) -> tuple[str, Result]:
        with self._changed:
            self._awaited[threading.get_ident()] = ids
            try:
                while not (id := next((id for id in self._outcomes if id in ids), None)):
                    if self._error or self.closed:
                        raise self._error or ScrimmageError("The run has stopped.")
                    self._changed.wait(0.5)  # without a limit, Windows would not deliver Ctrl-C
            finally:
                del self._awaited[threading.get_ident()]
            _, outcome = self._outcomes.pop(id)
        if isinstance(outcome, Result):
            return id, outcome
        raise outcome

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        for pool in reversed(self.pools):
            pool.close()

    def abort(self, error: BaseException) -> None:
        """For a fault in a thread that serves workers, which would else leave the learner waiting for ever."""
        with self._changed:
            self._error = error
            self._changed.notify_all()

    def _offer(self) -> None:
        self._changed.notify_all()
        self.on_offer()

    def claim(self, worker: str, takes: Takes) -> Job | None:
        """Waits a moment for a job."""
        with self._changed:
            return self._changed.wait_for(lambda: self.assign({worker: takes}).get(worker), 0.05)

    def assign(self, workers: Mapping[str, Takes], copies: bool = True) -> dict[str, Job]:
        """Gives out jobs to idle workers: the earliest due first, and copies of stragglers' last."""
        with self._changed:
            lanes = Counter(self._homes.values())
            now = time.monotonic()
            given = {}
            usual = {kind: statistics.median(seconds) for kind, seconds in self._durations.items()}
            idle = dict(sorted(workers.items(), key=lambda item: lanes[item[0]]))
            twins = (id for id, entry in self._entries.items() if entry.then)
            awaited = (
                {id for ids in (twins, *self._awaited.values()) for id in ids} if copies and self._copies else set()
            )
            wanted = [
                entry
                for id, entry in self._entries.items()
                if not entry.holders or (id in awaited and not entry.is_answered)
            ]
            for entry in sorted(wanted, key=lambda entry: (bool(entry.holders), entry.job.due)):
                if not idle or self.closed:
                    break
                if worker := self._choose(entry, idle, lanes, now, usual.get(entry.job.kind, UNKNOWN_SECONDS)):
                    del idle[worker]
                    if entry.lane is not None and not entry.holders:
                        lanes[self._homes.get(entry.lane, "")] -= 1
                        self._homes[entry.lane] = worker
                        self._takes[worker] = workers[worker]
                    entry.holders[worker] = now
                    given[worker] = entry.job
            return given

    def _choose(
        self, entry: _Entry, idle: dict[str, Takes], lanes: Counter[str], now: float, usual: float
    ) -> str | None:
        job = entry.job
        restoring = len(job.carry) * usual  # at most: each piece of a carry stands for one job's play
        home = None if entry.lane is None else self._homes.get(entry.lane)
        if home in self._takes and not self._takes[home](job):
            home = None
        if entry.holders:
            # Evaluations grow longer as an agent improves, which must not be taken for straggling.
            patience = 1 + restoring + 3 * (usual if job.lane is not None else max(usual, UNKNOWN_SECONDS))
            if now - max(entry.holders.values()) < patience * len(entry.holders):
                return None
            home = None
        elif home in idle and idle[home](job):
            return home
        other = next((worker for worker, takes in idle.items() if takes(job) and worker not in entry.holders), None)
        if (
            home
            and other
            and lanes[home] <= lanes[other] + 1
            and now - entry.offered < 0.1 + restoring + lanes[home] * usual
        ):
            return None  # its own worker should get to it sooner than another could restore it
        return other

    def holds(self, worker: str, job: Job) -> bool:
        """Whether the worker's answer is still wanted."""
        with self._changed:
            entry = self._entries.get(job.id)
            return bool(entry and worker in entry.holders)

    def set_aside(self, worker: str, job: Job) -> bool:
        """While its answer is being checked, the job goes to nobody else. False if no answer is wanted any more."""
        with self._changed:
            if not self.holds(worker, job):
                return False
            self._entries[job.id].is_answered = True
            return True

    def finish(self, worker: str, job: Job, result: Result) -> None:
        with self._changed:
            if self.holds(worker, job):
                entry = self._entries[job.id]
                result.worker = worker
                result.seconds = time.monotonic() - entry.holders[worker]
                self._durations[job.kind].append(result.seconds)
                self._settle(job.id, result)
                if entry.lane is not None:
                    self._homes[entry.lane] = worker
                self._changed.notify_all()

    def fail(self, worker: str, job: Job, failure: Failure) -> None:
        """A trusted worker's word: the job is offered again, unless it keeps failing."""
        with self._changed:
            if self.holds(worker, job):
                entry = self._entries[job.id]
                entry.strikes += STRIKES[failure.cause]
                if entry.strikes >= MOST_STRIKES:
                    self._settle(job.id, failure.final(job))
                elif not self.closed:
                    log.warning("Redoing %s: %s", job, failure.brief())
            self.release(worker, job)

    def release(self, worker: str, job: Job, take_back: bool = False) -> None:
        """The worker is gone, or has lost its games. A job that is taken back goes to no volunteer again."""
        with self._changed:
            self._homes = {lane: home for lane, home in self._homes.items() if home != worker}
            if (entry := self._entries.get(job.id)) and entry.holders.pop(worker, None):
                entry.is_answered = False
                entry.job = replace(entry.job, trust="own") if take_back else entry.job
            self._offer()

    def withdraw(self, is_suspect: Callable[[str], bool]) -> None:
        """Has the waiting results from suspect sources redone."""
        with self._changed:
            self._homes = {lane: home for lane, home in self._homes.items() if not is_suspect(home)}
            for id, (entry, outcome) in list(self._outcomes.items()):
                if isinstance(outcome, Result) and is_suspect(outcome.source):
                    del self._outcomes[id]
                    self._entries[id] = _Entry(entry.job, entry.lane, time.monotonic())
            self._offer()
