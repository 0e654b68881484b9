"""Whole runs, each in a process of its own. That also shares out the learning, which workers cannot."""

import logging
import math
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from scrimmage.api.callbacks import Callback, Round
from scrimmage.api.planning import Plan
from scrimmage.api.training import carry_out
from scrimmage.core.computer import cores, memory
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.process import Process, pickled
from scrimmage.engine.executors.worker_pool import WorkerHandle, WorkerPool
from scrimmage.engine.folder import RunFolder
from scrimmage.engine.store import user_folder
from scrimmage.recipes.trust import signature
from scrimmage.trainer.flags import Flags

PATIENCES = 30  # since a round's learning shows no sign of life
RUN_BYTES = 3 * 2**30  # with the largest replay that it has by default
USUAL_ACTORS = 32  # which wait for room, and so make a cluster grow

log = logging.getLogger("scrimmage")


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
    directory: str  # the caller's working one
    mark: str  # a file that the caller has just made beside the runs
    signatures: list[str]

    def work(self, job: Job) -> Result:
        leg = self.legs[job.seed]
        # A node needs the user's key too, or the run would count as a stranger's.
        if not os.path.exists(self.mark) or signature(leg.plan.chosen, None) != self.signatures[job.seed]:
            return Result(metrics={"is_apart": True})
        with suppress(ScrimmageError, OSError):
            os.chdir(self.directory)
            carry_out(leg.plan._replace(given=frozenset()), leg.folder, self.flags, leg.callback())
        return Result()

    def close(self) -> None:
        pass


class Trainers:
    """Processes of this machine, or actors of a cluster whose nodes share its disk."""

    def __init__(self, flags: Flags, root: RunFolder) -> None:
        self._flags = flags
        self._root = root
        self._is_apart = False  # a node has turned out not to
        self.cluster = None if flags.ray == "local" else flags.ray

    def count(self, legs: Sequence[Leg]) -> int:
        """How many would train these legs. 0 where they are better trained in turn, each by all the workers."""
        flags = self._flags
        if self._is_apart or flags.listen or flags.resources or flags.device not in (None, "cpu"):
            return 0
        usual = min(len(legs), USUAL_ACTORS) if self.cluster else int(min(cores(), memory() / RUN_BYTES))
        workers = usual if flags.workers is None else flags.workers
        return workers if 1 < workers <= len(legs) else 0

    def train(self, legs: list[Leg], say: Callable[[Leg], None]) -> None:
        """Does what it can. A run that fails is left for the caller to try again, and to report."""
        flags = Flags(workers=0, quiet=True, checkpoint_every=self._flags.checkpoint_every)
        signatures = [signature(leg.plan.chosen, None) for leg in legs]
        names = [f"trainer {number}" for number in range(self.count(legs))]
        with NamedTemporaryFile(prefix=".", dir=self._root.path) as mark, closing(JobQueue(copies=False)) as job_queue:
            hire = self._hiring(pickled(_Trainer(legs, flags, os.getcwd(), mark.name, signatures)))
            job_queue.pools.append(WorkerPool(job_queue, hire, names, PATIENCES * self._flags.patience))
            for number in range(len(legs)):
                job_queue.submit(Job(kind="run", seed=number, due=number, id=str(number)))
            for number, leg in enumerate(legs):
                say(leg)
                with suppress(ScrimmageError):
                    self._is_apart |= "is_apart" in job_queue.take([str(number)])[1].metrics
        if self._is_apart:
            log.warning(
                "A Ray node does not share %s or %s with this machine, so the runs go one after another.",
                self._root.path,
                user_folder(),
            )

    def _hiring(self, trainer: bytes) -> Callable[[], WorkerHandle]:
        if not self.cluster:
            return partial(Process, trainer)
        import ray

        from scrimmage.engine.executors.ray_actor import Actor, BlobCache, Group

        return partial(Actor, Group(ray, BlobCache(ray), trainer, {}))
