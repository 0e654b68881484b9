"""A worker as a Ray actor."""

import contextlib
import logging
import pickle
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

import threadpoolctl

from scrimmage.core import pulse
from scrimmage.core.blob import Blob
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.conversation import Answerer, Asker
from scrimmage.engine.executors.failures import Failure
from scrimmage.engine.executors.process import mark_as_worker

TICK = 1.0
PATIENT_SECONDS = 20  # before saying that no node has room
MOST_FALSE_STARTS = 5

log = logging.getLogger("scrimmage")


class _Remote:
    """Runs on a node."""

    def __init__(self, workshop: bytes) -> None:
        mark_as_worker()
        self._answerer = Answerer(pickle.loads(workshop))
        threadpoolctl.threadpool_limits(1)

    def answer(self, job: bytes, shelved: dict[str, Any]) -> bytes:
        import ray

        return self._answerer.answer(job, lambda name: Blob(ray.get(shelved[name])))

    def pulse(self) -> int:
        return pulse.beats

    def close(self) -> None:
        self._answerer.workshop.close()


class Shelf:
    """Each of a job's inputs is put in the object store once, and stays while the learner holds it."""

    def __init__(self, ray: Any) -> None:
        self._ray, self._lock = ray, threading.Lock()
        self._references = weakref.WeakKeyDictionary[Blob, Any]()

    def references(self, job: Job) -> dict[str, Any]:
        with self._lock:
            for blob in job.inputs.values():
                if blob not in self._references:
                    self._references[blob] = self._ray.put(blob.data)
            return {blob.name: self._references[blob] for blob in job.inputs.values()}


class Group:
    """Makes actors that ask for the same resources. Ray starts each when some node has room, a new one included."""

    def __init__(self, ray: Any, shelf: Shelf, workshop: bytes, resources: Mapping[str, float]) -> None:
        self.ray, self.shelf, self.workshop, self.resources = ray, shelf, workshop, resources
        custom = {name: amount for name, amount in resources.items() if name not in ("cpu", "gpu")}
        options = {"num_cpus": resources.get("cpu", 1), "num_gpus": resources.get("gpu", 0), "resources": custom}
        # The second thread answers for the pulse while the first works.
        self.remote = ray.remote(_Remote).options(max_concurrency=2, **options)
        self.false_starts, self.warn_at = 0, time.monotonic() + PATIENT_SECONDS


class Actor:
    def __init__(self, group: Group) -> None:
        self._group, self._ray, self._asker = group, group.ray, Asker()
        self._actor: Any = None
        self._started = self._interrupted = False

    def ready(self) -> bool:
        group = self._group
        if not self._actor:
            self._actor = group.remote.remote(group.workshop)
            self._first_pulse = self._actor.pulse.remote()
        if not self._started:
            try:
                self._ray.get(self._first_pulse, timeout=0.2)
                self._started, group.false_starts, group.warn_at = True, 0, float("inf")
            except self._ray.exceptions.GetTimeoutError:
                if time.monotonic() > group.warn_at:
                    group.warn_at = float("inf")
                    log.warning("Waiting for a Ray node with room for %s.", dict(group.resources) or "one CPU")
            except self._ray.exceptions.RayError as error:
                self._actor, group.false_starts = None, group.false_starts + 1
                if "creation task" in str(error) and group.false_starts >= MOST_FALSE_STARTS:
                    raise ScrimmageError(f"Ray cannot start a worker. Is scrimmage on every node?\n{error}") from None
        return self._started

    def work(self, job: Job, patience: float) -> Result | Failure:
        ray, shelved = self._ray, self._group.shelf.references(job)
        answer = self._actor.answer.remote(self._asker.ask(job, shelved), shelved)
        beats, asked, silence = None, None, 0.0
        try:
            while silence <= patience and not self._interrupted:
                with contextlib.suppress(ray.exceptions.GetTimeoutError):
                    return self._asker.read(job, ray.get(answer, timeout=TICK))
                silence += TICK
                if asked and not ray.wait([asked], timeout=0)[0]:
                    continue
                if asked and beats != (beats := ray.get(asked)):
                    silence = 0.0
                asked = self._actor.pulse.remote()
        except ray.exceptions.RayError:
            return Failure("killed", "Its actor or its node was lost.")
        self._started = False
        return Failure.hang(patience)

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        with contextlib.suppress(self._ray.exceptions.RayError):
            if self._started:
                self._ray.get(self._actor.close.remote(), timeout=3)
        if self._actor:
            self._ray.kill(self._actor)
