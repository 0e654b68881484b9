"""Deciding which of volunteers' results to redo, and judging them by it."""

import logging
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.board import Board
from scrimmage.engine.executors.volunteers.tokens import Bars

NOVELTY = 2.0  # a result is always audited if it holds a number this many times larger than any that passed

log = logging.getLogger("scrimmage")


class Inspector(Protocol):
    def check_result(self, job: Job, result: Result) -> None: ...

    def agrees(self, job: Job, claim: Result, replay: Result) -> bool: ...


class Auditor:
    """A result that is picked reaches the learner only after its audit, and then as the auditor's own."""

    def __init__(self, board: Board, inspector: Inspector, bars: Bars, share: float) -> None:
        self._board, self._inspector, self._bars, self._share = board, inspector, bars, share
        self._largest: dict[str, float] = {}  # in each array of the results that passed
        self._threads = ThreadPoolExecutor(64, "audit")
        self._novel = ThreadPoolExecutor(1, "novel")  # one at a time, since one may vouch for the rest
        self._judging = threading.Lock()

    def admit(self, worker: str, job: Job, claim: Result, on_probation: bool) -> None:
        # The draw comes from the system, after the upload: no seed or clock tells a volunteer anything.
        if job.trust == "audited" or on_probation or secrets.randbelow(10**6) < self._share * 10**6:
            self._threads.submit(self._settle, worker, job, claim, True)
        elif self._is_novel(job, claim):
            self._novel.submit(self._settle, worker, job, claim, False)
        else:
            self._pass(worker, job, replace(claim, source=worker))

    def _is_novel(self, job: Job, claim: Result) -> bool:
        return bool(self._share) and any(
            size > NOVELTY * self._largest.get(name, -1) for name, size in _sizes(job, claim).items()
        )

    def _pass(self, worker: str, job: Job, result: Result) -> None:
        with self._judging:
            if self._bars.covers(worker) and result.source:
                self._board.release(worker, job)
            else:
                self._board.finish(worker, job, result)

    def _settle(self, worker: str, job: Job, claim: Result, picked: bool) -> None:
        try:
            if not picked and not self._is_novel(job, claim):
                self._pass(worker, job, replace(claim, source=worker))
                return
            truth = self._redo(job, None)
            if not _same(claim, truth):
                if self._is_close(job, claim, truth):
                    claim.inexact = different_bits(worker)
                else:
                    self._bar(worker, job)
                    claim.inexact = ""
            for name, size in _sizes(job, truth).items():
                self._largest[name] = max(size, self._largest.get(name, 0.0))
            self._pass(worker, job, replace(truth, inexact=truth.inexact or claim.inexact))
        except Exception as error:
            self._board.abort(error)

    def _redo(self, job: Job, script: Blob | None) -> Result:
        id = f"{job.id} audit {secrets.token_hex(4)}"
        self._board.submit(replace(job, id=id, trust="own", script=script), sticky=False)
        return self._board.take([id])[1]

    def _is_close(self, job: Job, claim: Result, truth: Result) -> bool:
        if _same_arrays(claim, truth) and not claim.inexact:
            return False  # it computes our very bits, so its carry or its counts are made up
        try:
            replay = self._redo(job, Blob.of({"moves": claim.arrays["moves"]}))
        except ScrimmageError:
            if self._board.closed:
                raise
            return False  # the job can be done, but not with those moves
        return self._inspector.agrees(job, claim, replay)

    def _bar(self, worker: str, job: Job) -> None:
        log.warning("The volunteer %s failed the audit of %s, and is barred.", worker, job)
        with self._judging:
            self._bars.add(worker)
            self._board.withdraw(self._bars.covers)

    def close(self) -> None:
        for pool in (self._threads, self._novel):
            pool.shutdown(cancel_futures=True)


def different_bits(worker: str) -> str:
    return f"the volunteer {worker} computes other bits, or could not restore its games"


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
    return all(np.array_equal(claim.arrays[name], array) for name, array in truth.arrays.items())


def _same(claim: Result, truth: Result) -> bool:
    carries = [[blob.name for blob in result.carry] for result in (claim, truth)]
    return _same_arrays(claim, truth) and claim.metrics == truth.metrics and carries[0] == carries[1]
