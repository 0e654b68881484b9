"""Workers that are kept at it: each is replaced when it fails, and has a thread that claims its jobs."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Protocol

from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.failures import Failure
from scrimmage.engine.executors.job_queue import Takes


class WorkerHandle(Protocol):
    """One worker."""

    def ready(self) -> bool:
        """Waits a moment for it to be."""

    def work(self, job: Job, patience: float) -> Result | Failure: ...

    def interrupt(self) -> None:
        """From another thread: makes `work` return."""

    def close(self) -> None: ...


class Source(Protocol):
    """Where jobs come from: the queue, or a trainer across the network."""

    closed: bool

    def claim(self, worker: str, takes: Takes) -> Job | None: ...

    def finish(self, worker: str, job: Job, result: Result) -> None: ...

    def fail(self, worker: str, job: Job, failure: Failure) -> None: ...

    def abort(self, error: BaseException) -> None: ...


class WorkerPool:
    def __init__(
        self,
        source: Source,
        hire: Callable[[], WorkerHandle],
        names: list[str],
        patience: float,
        takes: Takes = lambda _: True,
    ) -> None:
        self._source = source
        self._hire = hire
        self._patience = patience
        self._takes = takes
        self._handles: dict[str, WorkerHandle] = {}
        self._hangs = Counter[str]()  # by job
        self._threads = [threading.Thread(target=self._serve, args=(name,), daemon=True) for name in names]
        for thread in self._threads:
            thread.start()

    def _serve(self, name: str) -> None:
        try:
            while not self._source.closed:
                self._handles[name] = handle = self._hire()
                try:
                    self._use(name, handle)
                finally:
                    del self._handles[name]
                    handle.close()
        except Exception as error:
            self._source.abort(error)

    def _use(self, name: str, handle: WorkerHandle) -> None:
        """Until it fails: after that, nothing in its process can be relied on."""
        source = self._source
        while not source.closed:
            if handle.ready() and (job := source.claim(name, self._takes)):
                # A job that hung may only be slow, so each new try gets twice as long.
                outcome = handle.work(job, self._patience * 2 ** self._hangs[job.id])
                if isinstance(outcome, Failure):
                    if outcome.cause == "hung":
                        self._hangs[job.id] += 1
                    source.fail(name, job, outcome)
                    return
                source.finish(name, job, outcome)

    def close(self) -> None:
        """After the source has closed."""
        for thread in self._threads:
            while thread.is_alive():
                for handle in list(self._handles.values()):
                    handle.interrupt()
                thread.join(0.05)
