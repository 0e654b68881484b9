"""From flags to the executor that they ask for."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from scrimmage.core.computer import cores
from scrimmage.core.errors import InputError, missing_extra, suggestion
from scrimmage.core.jobs import Job
from scrimmage.core.protocols import Executor
from scrimmage.core.settings import Settings
from scrimmage.engine.executors.inline import Inline
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.process import Process, pickled
from scrimmage.engine.executors.volunteers import tokens
from scrimmage.engine.executors.worker_pool import WorkerPool
from scrimmage.evaluation.evaluator import EVALUATE
from scrimmage.recipes.catalogue import WORLDS
from scrimmage.recipes.code import Code, find_algorithm
from scrimmage.recipes.worker import ResultChecker, Worker
from scrimmage.trainer.flags import Flags

# Steps of a compiled world that are over before workers would have paid for their start: with an MLP, and without.
SHORT_RUN, SHORT_HEAVY_RUN = 1_000_000, 50_000

log = logging.getLogger("scrimmage")


@contextlib.contextmanager
def open_executor(
    flags: Flags, runs: Sequence[Settings], code: Code, bans: tokens.BanList | None
) -> Iterator[Executor]:
    """For some runs in turn. Volunteers hear that they are over only if the body ends without an error."""
    useful = max(run.useful_workers for run in runs)
    kinds = sorted({kind for run in runs for kind in find_algorithm(run.algorithm, code).job_kinds(run)})
    workers = flags.workers
    if workers is None:
        short = all(map(_is_short, runs)) and not flags.listen
        workers = useful if flags.ray else 0 if short else min(cores(), useful)
    with contextlib.ExitStack() as stack:
        if not workers and not flags.listen:
            yield stack.enter_context(contextlib.closing(Inline(Worker(code))))
            return
        cluster = stack.enter_context(contextlib.ExitStack())  # which has to outlive the queue's pools
        job_queue = stack.enter_context(contextlib.closing(JobQueue()))
        gateway = _listen(job_queue, flags, code, bans) if flags.listen and bans else None
        if flags.ray:
            _hire_actors(cluster, job_queue, flags, workers, kinds, code)
        else:
            # Without workers, one process still does what volunteers may not: probes, evaluations and audits.
            takes: Callable[[Job], bool] = lambda job: bool(workers) or job.trust not in ("audited", "sampled")  # noqa: E731
            names = [f"local {number}" for number in range(workers or 1)]
            worker = Worker(code, "cpu" if flags.listen else None)  # it has to agree with volunteers
            job_queue.pools.append(
                WorkerPool(job_queue, partial(Process, pickled(worker)), names, flags.patience, takes)
            )
        yield job_queue
        if gateway:
            gateway.say_farewell()


def _is_short(run: Settings) -> bool:
    is_light = getattr(run, "encoder", "auto") in ("auto", "mlp")
    return run.env in WORLDS and run.steps * run.work_of_decision <= (SHORT_RUN if is_light else SHORT_HEAVY_RUN)


def _listen(job_queue: JobQueue, flags: Flags, code: Code, bans: tokens.BanList) -> Any:
    try:
        from scrimmage.engine.executors.volunteers.gateway import Gateway
        from scrimmage.engine.executors.volunteers.leases import LeaseManager
    except ImportError:
        raise missing_extra("--listen", "serve") from None
    if not (shared := tokens.from_environment()) and not tokens.issued():
        raise InputError(f"--listen needs a token. Set {tokens.VARIABLE}, or run: scrimmage token issue NAME")
    if 0 < len(shared) < 16 and not flags.quiet:
        log.warning("%s is short enough to be guessed. Use 16 characters or more.", tokens.VARIABLE)
    lease_manager = LeaseManager(job_queue, ResultChecker(code), bans, flags.audit, flags.lease_seconds)
    job_queue.pools.append(
        gateway := Gateway(lease_manager, job_queue, flags.listen or "", flags.tls_cert, flags.tls_key)
    )
    return gateway


def _hire_actors(
    cluster: contextlib.ExitStack, job_queue: JobQueue, flags: Flags, workers: int, kinds: list[str], code: Code
) -> None:
    """A group of actors for each kind of job that has resources of its own, and one for all the others."""
    from scrimmage.engine.executors import ray_actor, ray_cluster
    from scrimmage.recipes.abroad import RemoteWorker

    groups = {}
    for kind, asked in flags.resources.items():
        if kind not in (known := (*kinds, EVALUATE)):
            raise InputError(f"This run has no {kind} jobs.{suggestion(kind, known)} The kinds are {', '.join(known)}.")
        resources = {name.lower() if name.lower() in ("cpu", "gpu") else name: amount for name, amount in asked.items()}
        groups[kind] = max(int(resources.pop("actors", 1 if kind == EVALUATE else workers)), 1), resources
    # Where the main work has actors of its own, one more does the rest, and takes no room from them.
    groups[""] = (1, {"cpu": 0.0}) if any(kind in groups for kind in kinds) else (workers, {})
    cpus, gpus = (
        math.ceil(sum(count * resources.get(name, usual) for count, resources in groups.values()))
        for name, usual in (("cpu", 1), ("gpu", 0))
    )
    if flags.ray == "local":
        _refuse_what_is_not_here(gpus, {name for _, resources in groups.values() for name in resources})
    ray = cluster.enter_context(ray_cluster.connected(flags.ray or "", cpus, gpus))
    blob_cache = ray_actor.BlobCache(ray)
    for kind, (count, resources) in groups.items():
        job_worker = pickled(RemoteWorker(code, "cuda" if resources.get("gpu") else "cpu"))
        hire = partial(ray_actor.Actor, ray_actor.Group(ray, blob_cache, job_worker, resources))
        takes = partial(lambda kind, job: kind == (job.kind if job.kind in groups else ""), kind)
        job_queue.pools.append(
            WorkerPool(job_queue, hire, [f"ray {kind} {number}" for number in range(count)], flags.patience, takes)
        )


def _refuse_what_is_not_here(gpus: int, names: set[str]) -> None:
    if custom := sorted(names - {"cpu", "gpu"}):
        raise InputError(f"--ray local has no resource {custom[0]}. It has cpu and gpu.")
    if gpus:
        from scrimmage.nets.devices import find_device

        find_device(f"cuda:{gpus - 1}")
