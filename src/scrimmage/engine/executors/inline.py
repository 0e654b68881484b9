"""Jobs run in the learner's own process, when their result is asked for."""

import logging
import time
from collections.abc import Collection

from scrimmage.core.jobs import Job, Result
from scrimmage.core.protocols import Worker
from scrimmage.engine.executors.failures import MOST_STRIKES, STRIKES, Failure
from scrimmage.engine.interrupts import Terminated

log = logging.getLogger("scrimmage")


class Inline:
    def __init__(self, job_worker: Worker) -> None:
        self._job_worker = job_worker
        self._jobs: dict[str, Job] = {}

    def submit(self, job: Job) -> None:
        self._jobs[job.id] = job

    def cancel(self, id: str) -> None:
        self._jobs.pop(id, None)

    def take(self, ids: Collection[str]) -> tuple[str, Result]:
        job = self._jobs.pop(next(id for id in ids if id in self._jobs))
        strikes = 0
        while True:
            try:
                began = time.monotonic()
                result = self._job_worker.work(job)
                result.worker = "the learner"
                result.seconds = time.monotonic() - began
                return job.id, result
            except Terminated:
                raise
            except (Exception, SystemExit) as error:
                failure = Failure.of(error)
                if (strikes := strikes + STRIKES[failure.cause]) >= MOST_STRIKES:
                    raise failure.final(job) from error
                log.warning("Redoing %s: %s", job, failure.brief())
                self._job_worker.close()

    def close(self) -> None:
        self._job_worker.close()
