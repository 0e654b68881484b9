"""The two ends of what a learner and a trusted worker say to each other."""

from collections.abc import Container

import msgspec

from scrimmage.core.jobs import Job, Result
from scrimmage.core.protocols import Worker
from scrimmage.engine.executors.failures import Failure
from scrimmage.engine.executors.wire import Fetch, Link


class _Answer(msgspec.Struct):
    result: Result | None = None
    failure: Failure | None = None


class Asker:
    def __init__(self) -> None:
        self._link = Link()

    def ask(self, job: Job, shelved: Container[str] = ()) -> bytes:
        return self._link.pack(job, ("job", job.lane), shelved)

    def read(self, job: Job, data: bytes) -> Result | Failure:
        answer = self._link.unpack(data, _Answer, lambda _: ("answer", job.lane))
        return answer.failure or answer.result or Result()


class Answerer:
    def __init__(self, job_worker: Worker) -> None:
        self._link = Link()
        self.job_worker = job_worker

    def answer(self, data: bytes, fetch: Fetch | None = None) -> bytes:
        job = self._link.unpack(data, Job, lambda job: ("job", job.lane), fetch)
        try:
            return self._link.pack(_Answer(self.job_worker.work(job)), ("answer", job.lane))
        except (Exception, SystemExit) as error:
            return self._link.pack(_Answer(failure=Failure.of(error)), ("answer", job.lane))
