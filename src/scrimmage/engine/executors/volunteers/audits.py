"""Confirming volunteers' results before they are learned from, and judging those who disagree."""

import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.volunteers.tokens import BanList, party

NOVELTY = 2.0  # a result is never taken on trust if it holds a number this many times larger than any that passed

log = logging.getLogger("scrimmage")


class ResultChecker(Protocol):
    def shown(self, setup: Blob) -> Blob: ...

    def check_result(self, job: Job, result: Result) -> None: ...

    def agrees(self, job: Job, claim: Result, replay: Result) -> bool: ...


class _Twin(NamedTuple):
    """A second copy of a job, for another party than the `claimant`."""

    id: str
    of: Job
    claimant: str
    result: Future[Result | ScrimmageError]


class Auditor:
    """A result is learned once another party has sent the same. Where two differ, the trainer's own is learned.

    With a `share`, the trainer redoes only so many, and takes the rest on trust. A claim's `source` is its volunteer.
    """

    def __init__(self, job_queue: JobQueue, checker: ResultChecker, bans: BanList, share: float | None) -> None:
        self._job_queue = job_queue
        self._checker = checker
        self._bans = bans
        self._share = share
        self._claimants: dict[str, str] = {}  # the party behind each job that is out to be confirmed
        self._twins: dict[str, _Twin] = {}  # by the jobs whose claims have yet to come
        self._largest: dict[str, float] = {}  # in each array of the results that passed
        self._threads = ThreadPoolExecutor(64, "audit")  # which wait for the trainer's workers
        self._comparing = ThreadPoolExecutor(1, "compare")
        self._novel = ThreadPoolExecutor(1, "novel")  # one at a time, since one may vouch for the rest
        self._judging = threading.Lock()

    def may_confirm(self, worker: str, job: Job) -> bool:
        return self._claimants.get(job.id) != party(worker)

    def expect(self, worker: str, job: Job) -> None:
        """An untrusted volunteer is working on a job. Another party begins to confirm it now, so that no lane waits."""
        known = self._twins.get(job.id)
        if self._share is not None or (known and known.of is job and known.claimant == party(worker)):
            return
        self._drop_twin(job.id)
        twin = _Twin(f"{job.id} {secrets.token_hex(4)}", job, party(worker), Future())
        self._twins[job.id] = twin
        self._claimants[twin.id] = twin.claimant
        self._job_queue.submit_twin(replace(job, id=twin.id, trust="confirming"), twin.result.set_result)

    def prune(self) -> None:
        """Calls off the twins of jobs that were settled in another way."""
        for id in [id for id in self._twins if id not in self._job_queue]:
            self._drop_twin(id)

    def _drop_twin(self, id: str) -> None:
        if twin := self._twins.pop(id, None):
            self._job_queue.cancel(twin.id)
            del self._claimants[twin.id]

    def admit(self, job: Job, claim: Result, on_probation: bool) -> None:
        # A failed self-test may mean another environment or another machine. Either way, only our own bits will do.
        if job.trust == "audited" or on_probation or claim.inexact:
            self._later(self._threads, self._settle, job, [claim])
        elif self._share is None:
            self.expect(claim.source, job)
            twin = self._twins.pop(job.id)
            twin.result.add_done_callback(lambda _: self._later(self._comparing, self._compare, twin, claim))
        elif secrets.randbelow(10**6) < self._share * 10**6:  # after the upload: no seed or clock tells of it
            self._later(self._threads, self._settle, job, [claim])
        elif self._is_novel(job, claim):
            self._later(self._novel, self._settle_if_novel, job, claim)
        else:
            self._pass(claim.source, job, claim)

    def _later(self, threads: ThreadPoolExecutor, function: Callable[..., None], *arguments: Any) -> None:
        def call() -> None:
            try:
                function(*arguments)
            except Exception as error:
                self._job_queue.abort(error)

        if not self._job_queue.closed:
            threads.submit(call)

    def _compare(self, twin: _Twin, claim: Result) -> None:
        job = twin.of
        second = twin.result.result()
        del self._claimants[twin.id]
        if isinstance(second, ScrimmageError):
            raise second
        if _same(claim, second) and not (second.source and second.inexact):
            self._pass(claim.source, job, replace(second, source=""))
        elif second.source:
            self._later(self._threads, self._settle, job, [claim, second])
        else:
            self._later(self._threads, self._settle, job, [claim], second)

    def _is_novel(self, job: Job, claim: Result) -> bool:
        return bool(self._share) and any(
            size > NOVELTY * self._largest.get(name, -1) for name, size in _sizes(job, claim).items()
        )

    def _settle_if_novel(self, job: Job, claim: Result) -> None:
        if self._is_novel(job, claim):
            self._settle(job, [claim])
        else:
            self._pass(claim.source, job, claim)

    def _pass(self, worker: str, job: Job, result: Result) -> None:
        with self._judging:
            if self._bans.covers(worker) and result.source:
                self._job_queue.release(worker, job)
            else:
                self._job_queue.finish(worker, job, result)

    def _settle(self, job: Job, claims: list[Result], truth: Result | None = None) -> None:
        """The learner gets the trainer's own result, in the name of the first claim."""
        truth = truth or self._redo(job, None)
        for claim in claims:
            if not _same(claim, truth) and not self._is_close(job, claim, truth):
                self._bar(claim.source, job)
        for name, size in _sizes(job, truth).items():
            self._largest[name] = max(size, self._largest.get(name, 0.0))
        self._pass(claims[0].source, job, truth)

    def _redo(self, job: Job, script: Blob | None) -> Result:
        id = f"{job.id} audit {secrets.token_hex(4)}"
        self._job_queue.submit(replace(job, id=id, trust="own", script=script), sticky=False)
        return self._job_queue.take([id])[1]

    def _is_close(self, job: Job, claim: Result, truth: Result) -> bool:
        """Whether another processor could have made the difference."""
        if _same_arrays(claim, truth) and not claim.inexact:
            return False  # it computes our very bits, so its carry or its counts are made up
        try:
            replay = self._redo(job, Blob.of({"moves": claim.arrays["moves"]}))
        except ScrimmageError:
            if self._job_queue.closed:
                raise
            return False  # the job can be done, but not with those moves
        return self._checker.agrees(job, claim, replay)

    def _bar(self, worker: str, job: Job) -> None:
        with self._judging:
            if not self._bans.covers(worker):
                log.warning("The volunteer %s failed the audit of %s, and is barred.", worker, job)
            self._bans.add(worker)
            self._job_queue.withdraw(self._bans.covers)

    def close(self) -> None:
        for pool in (self._comparing, self._novel, self._threads):
            pool.shutdown(cancel_futures=True)


def _sizes(job: Job, result: Result) -> dict[str, float]:
    """The largest number under each name, also in the carry, from which it would reach a later, honest result."""
    given = {blob.name for blob in (*job.carry, *job.inputs.values())}
    named = [(name, np.array(value)) for name, value in result.metrics.items() if isinstance(value, float)]
    named += result.arrays.items()
    named += [
        (f"carry {name}", a) for blob in result.carry if blob.name not in given for name, a in blob.arrays().items()
    ]
    sizes: dict[str, float] = {}
    for name, array in named:
        if array.dtype.kind == "f":
            sizes[name] = max(float(np.abs(array).max(initial=0)), sizes.get(name, 0.0))
    return sizes


def _same_arrays(claim: Result, truth: Result) -> bool:
    """Bit for bit: two zeros can differ in their sign."""
    return all(claim.arrays[name].tobytes() == array.tobytes() for name, array in truth.arrays.items())


def _same(claim: Result, truth: Result) -> bool:
    carries = [[blob.name for blob in result.carry] for result in (claim, truth)]
    counts = [result.metrics | {"observed": 0} for result in (claim, truth)]  # an observer's may be timings
    return _same_arrays(claim, truth) and counts[0] == counts[1] and carries[0] == carries[1]
