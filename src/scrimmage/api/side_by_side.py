"""Whole runs, each in a local process of its own. That also shares out the learning, which workers cannot."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from scrimmage.api.callbacks import Callback, Round
from scrimmage.api.training import Plan, carry_out
from scrimmage.core.computer import cores, memory
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.process import Process, pickled
from scrimmage.engine.executors.worker_pool import WorkerPool
from scrimmage.engine.folder import RunFolder
from scrimmage.trainer.flags import Flags

PATIENCES = 30  # since a round's learning shows no sign of life
RUN_BYTES = 3 * 2**30  # with the largest replay that it has by default


class Leg(NamedTuple):
    """A run, and the steps after which it is to pause."""

    plan: Plan
    folder: RunFolder
    name: str
    until: float = math.inf

    @property
    def is_done(self) -> bool:
        summary = self.folder.checkpoints.read(dict) if self.folder.holds_run() else None
        return bool(summary and (summary["finished"] or summary["steps"] >= self.until))

    def callback(self, own: Callback | None = None) -> Callback:
        def pause(round: Round) -> None:
            if own:
                round["run"] = str(self.folder.path)
                own(round)
            if round["steps"] >= self.until:
                round.stop()

        return pause


class _Trainer(NamedTuple):
    legs: list[Leg]
    flags: Flags

    def work(self, job: Job) -> Result:
        leg = self.legs[job.seed]
        with suppress(ScrimmageError):
            carry_out(leg.plan._replace(given=frozenset()), leg.folder, self.flags, leg.callback())
        return Result()

    def close(self) -> None:
        pass


def train_ahead(legs: Sequence[Leg], flags: Flags, say: Callable[[Leg], None]) -> None:
    """Does what it can, where that pays. A run that fails is left for the caller to try again, and to report."""
    legs = [leg for leg in legs if not leg.is_done]
    workers = int(min(cores(), memory() / RUN_BYTES)) if flags.workers is None else flags.workers
    if flags.ray or flags.listen or flags.device not in (None, "cpu") or not 1 < workers <= len(legs):
        return
    trainer = pickled(_Trainer(legs, Flags(workers=0, quiet=True, checkpoint_every=flags.checkpoint_every)))
    with closing(JobQueue(copies=False)) as job_queue:
        names = [f"trainer {number}" for number in range(workers)]
        job_queue.pools.append(WorkerPool(job_queue, partial(Process, trainer), names, PATIENCES * flags.patience))
        for number in range(len(legs)):
            job_queue.submit(Job(kind="run", seed=number, due=number, id=str(number)))
        for number, leg in enumerate(legs):
            say(leg)
            with suppress(ScrimmageError):
                job_queue.take([str(number)])
