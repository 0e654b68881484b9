"""Workers that are kept at it: each is replaced when it fails, and has a thread that claims its jobs."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Protocol

from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.board import Takes
from scrimmage.engine.executors.failures import Failure


class Hand(Protocol):
    """One worker."""

    def ready(self) -> bool:
        """Waits a moment for it to be."""

    def work(self, job: Job, patience: float) -> Result | Failure: ...

    def interrupt(self) -> None:
        """From another thread: makes `work` return."""

    def close(self) -> None: ...


class Source(Protocol):
    """Where jobs come from: the board, or a trainer across the network."""

    closed: bool

    def claim(self, worker: str, takes: Takes) -> Job | None: ...

    def finish(self, worker: str, job: Job, result: Result) -> None: ...

    def fail(self, worker: str, job: Job, failure: Failure) -> None: ...

    def abort(self, error: BaseException) -> None: ...


class Crew:
    def __init__(
        self, source: Source, hire: Callable[[], Hand], names: list[str], patience: float, takes: Takes = lambda _: True
    ) -> None:
        self._source, self._hire, self._patience, self._takes = source, hire, patience, takes
        self._hands: dict[str, Hand] = {}
        self._hangs = Counter[str]()  # by job
        self._threads = [threading.Thread(target=self._serve, args=(name,), daemon=True) for name in names]
        for thread in self._threads:
            thread.start()

    def _serve(self, name: str) -> None:
        try:
            while not self._source.closed:
                self._hands[name] = hand = self._hire()
                try:
                    self._use(name, hand)
                finally:
                    del self._hands[name]
                    hand.close()
        except Exception as error:
            self._source.abort(error)

    def _use(self, name: str, hand: Hand) -> None:
        """Until it fails: after that, nothing in its process can be relied on."""
        source = self._source
        while not source.closed:
            if hand.ready() and (job := source.claim(name, self._takes)):
                # A job that hung may only be slow, so each new try gets twice as long.
                outcome = hand.work(job, self._patience * 2 ** self._hangs[job.id])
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
                for hand in list(self._hands.values()):
                    hand.interrupt()
                thread.join(0.05)
