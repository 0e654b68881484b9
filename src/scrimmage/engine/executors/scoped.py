"""One run's use of an executor that others use before and after it."""

from collections.abc import Collection

from msgspec.structs import replace

from scrimmage.core.jobs import Job, Result
from scrimmage.core.protocols import Executor


class Scoped:
    def __init__(self, executor: Executor, scope: str) -> None:
        self._executor = executor
        self._prefix = f"{scope}."
        self._open: set[str] = set()

    def submit(self, job: Job) -> None:
        self._open.add(job.id)
        self._executor.submit(replace(job, id=self._prefix + job.id))

    def take(self, ids: Collection[str]) -> tuple[str, Result]:
        id, result = self._executor.take(dict.fromkeys(self._prefix + id for id in ids))
        self._open.discard(id := id.removeprefix(self._prefix))
        return id, result

    def cancel(self, id: str) -> None:
        self._open.discard(id)
        self._executor.cancel(self._prefix + id)

    def close(self) -> None:
        for id in list(self._open):
            self.cancel(id)
