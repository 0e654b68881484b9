"""Jobs on offer to workers, who claim them one at a time. Every executor with workers stands on it."""

import logging
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.failures import MOST_STRIKES, STRIKES, Failure

log = logging.getLogger("scrimmage")


@dataclass
class _Entry:
    job: Job
    offered: float = field(default_factory=time.monotonic)
    holders: dict[str, float] = field(default_factory=dict)  # who is working on it, and since when
    strikes: int = 0
    result: Result | None = None
    error: ScrimmageError | None = None


class Board:
    """Lanes stick to workers, because a worker has to restore a lane's games if it did not play them last."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._entries: dict[str, _Entry] = {}
        self._homes: dict[int, str] = {}  # each lane's worker
        self._usual_seconds: dict[str, float] = {}  # for each kind of job
        self._error: BaseException | None = None
        self.closed = False

    def submit(self, job: Job) -> None:
        with self._changed:
            self._entries[job.id] = _Entry(job)
            self._changed.notify_all()

    def result(self, job: Job) -> Result:
        with self._changed:
            entry = self._entries[job.id]
            while entry.result is None:
                if error := entry.error or self._error:
                    raise error
                self._changed.wait(0.5)  # without a limit, Windows would not deliver Ctrl-C
            del self._entries[job.id]
            return entry.result

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def abort(self, error: BaseException) -> None:
        """For a fault in a thread that serves workers, which would else leave the learner waiting for ever."""
        with self._changed:
            self._error = error
            self._changed.notify_all()

    def claim(self, worker: str, seconds: float) -> Job | None:
        with self._changed:
            if entry := self._changed.wait_for(lambda: self._choose(worker), seconds):
                entry.holders[worker] = time.monotonic()
                if entry.job.lane is not None:
                    self._homes[entry.job.lane] = worker
                return entry.job
            return None

    def _choose(self, worker: str) -> _Entry | None:
        lanes, now = Counter(self._homes.values()), time.monotonic()
        elsewhere = {holder for entry in self._entries.values() if entry.job.lane is None for holder in entry.holders}

        def may_take(entry: _Entry) -> bool:
            job = entry.job
            home = worker if job.lane is None else self._homes.get(job.lane, worker)
            if home == worker or lanes[home] > lanes[worker] + 1:
                return True
            # Restoring costs up to a job for each piece of the carry. Wait that long for a worker that is away.
            return home in elsewhere and now - entry.offered > len(job.carry) * self._usual_seconds.get(job.kind, 0.0)

        free = (e for e in self._entries.values() if not (e.holders or e.result or e.error or self.closed))
        return min(filter(may_take, free), key=lambda entry: entry.job.due, default=None)

    def finish(self, worker: str, job: Job, result: Result) -> None:
        with self._changed:
            entry = self._entries[job.id]
            self._usual_seconds[job.kind] = time.monotonic() - entry.holders.pop(worker)
            entry.result = result
            self._changed.notify_all()

    def fail(self, worker: str, job: Job, failure: Failure) -> None:
        """The worker has lost its games, and the job is offered again unless it keeps failing."""
        with self._changed:
            self._homes = {lane: home for lane, home in self._homes.items() if home != worker}
            entry = self._entries[job.id]
            del entry.holders[worker]
            entry.strikes += STRIKES[failure.cause]
            if entry.strikes >= MOST_STRIKES:
                entry.error = failure.final(job)
            elif not self.closed:
                log.warning("Redoing %s: %s", job, failure.brief())
            self._changed.notify_all()
