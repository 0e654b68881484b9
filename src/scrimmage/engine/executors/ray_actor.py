"""A worker as a Ray actor."""

import contextlib
import logging
import pickle
import threading
import time
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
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
    """Runs on a node. Ray calls it on any of its threads, but an environment may be tied to the one that made it."""

    def __init__(self, job_worker: bytes) -> None:
        mark_as_worker()
        self._thread = ThreadPoolExecutor(1, "work")
        self._answerer = Answerer(self._thread.submit(pickle.loads, job_worker).result())
        self._thread.submit(threadpoolctl.threadpool_limits, 1).result()

    def answer(self, job: bytes, shelved: dict[str, Any]) -> bytes:
        import ray

        return self._thread.submit(self._answerer.answer, job, lambda name: Blob(ray.get(shelved[name]))).result()

    def pulse(self) -> int:
        return pulse.beats

    def close(self) -> None:
        self._thread.submit(self._answerer.job_worker.close).result()


class BlobCache:
    """Each of a job's inputs is put in the object store once, and stays while the learner holds it."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._lock = threading.Lock()
        self._references = weakref.WeakKeyDictionary[Blob, Any]()

    def references(self, job: Job) -> dict[str, Any]:
        with self._lock:
            for blob in job.inputs.values():
                if blob not in self._references:
                    self._references[blob] = self._ray.put(blob.data)
            return {blob.name: self._references[blob] for blob in job.inputs.values()}


class Group:
    """Makes actors that ask for the same resources. Ray starts each when some node has room, a new one included."""

    def __init__(self, ray: Any, blob_cache: BlobCache, job_worker: bytes, resources: Mapping[str, float]) -> None:
        self.ray = ray
        self.blob_cache = blob_cache
        self.job_worker = job_worker
        self.resources = resources
        custom = {name: amount for name, amount in resources.items() if name not in ("cpu", "gpu")}
        options = {"num_cpus": resources.get("cpu", 1), "num_gpus": resources.get("gpu", 0), "resources": custom}
        # The second thread answers for the pulse while the first works.
        self.remote = ray.remote(_Remote).options(max_concurrency=2, **options)
        self.warn_at = time.monotonic() + PATIENT_SECONDS


class Actor:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._ray = group.ray
        self._asker = Asker()
        self._actor: Any = None
        self._started = self._interrupted = False
        self._false_starts = 0

    def ready(self) -> bool:
        group = self._group
        if not self._actor:
            self._actor = group.remote.remote(group.job_worker)
            self._first_pulse = self._actor.pulse.remote()
        if not self._started:
            try:
                self._ray.get(self._first_pulse, timeout=0.2)
                self._started = True
                group.warn_at = float("inf")
            except self._ray.exceptions.GetTimeoutError:
                if time.monotonic() > group.warn_at:
                    group.warn_at = float("inf")
                    log.warning("Waiting for a Ray node with room for %s.", dict(group.resources) or "one CPU")
            except self._ray.exceptions.RayError as error:
                self._note_false_start(error)
        return self._started

    def _note_false_start(self, error: Exception) -> None:
        errors = self._ray.exceptions
        self._actor = None
        self._false_starts += 1
        is_final = isinstance(error, (errors.ActorUnschedulableError, errors.RuntimeEnvSetupError))
        if is_final or self._false_starts >= MOST_FALSE_STARTS:
            hint = " Is scrimmage on every node?" * ("creation task" in str(error))
            raise ScrimmageError(f"Ray cannot start a worker.{hint}\n{error}") from None
        log.warning("A Ray worker did not start, so another is tried. %s", _brief(error))

    def work(self, job: Job, patience: float) -> Result | Failure:
        ray = self._ray
        beats = None
        asked = None
        silence = 0.0
        try:
            shelved = self._group.blob_cache.references(job)
            answer = self._actor.answer.remote(self._asker.ask(job, shelved), shelved)
            while silence <= patience and not self._interrupted:
                with contextlib.suppress(ray.exceptions.GetTimeoutError):
                    return self._asker.read(job, ray.get(answer, timeout=TICK))
                silence += TICK
                if asked and not ray.wait([asked], timeout=0)[0]:
                    continue
                if asked and beats != (beats := ray.get(asked)):
                    silence = 0.0
                asked = self._actor.pulse.remote()
        except ray.exceptions.RayError as error:
            return _failure(ray.exceptions, error)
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


def _failure(errors: Any, error: Exception) -> Failure:
    if isinstance(error, errors.RayTaskError):
        return Failure("raised", str(error).strip())
    if isinstance(error, errors.OutOfMemoryError):
        return Failure("killed", f"Its node ran out of memory. {_brief(error)}")
    lost = errors.RayActorError, errors.NodeDiedError, errors.LocalRayletDiedError, errors.ObjectLostError
    if isinstance(error, lost):
        return Failure("killed", f"Its actor or its node was lost. {_brief(error)}")
    return Failure("crashed", _brief(error))


def _brief(error: Exception) -> str:
    return f"Ray said {type(error).__name__}: {' '.join(str(error).split()):.700}"
