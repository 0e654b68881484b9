"""The contract that every executor keeps. ray_cases.py runs it on Ray."""

import contextlib
import itertools
import os
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import toy
from support import TESTS

from scrimmage import InputError, ScrimmageError
from scrimmage.core.blob import Blob
from scrimmage.engine.executors.inline import Inline
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.process import Process, pickled
from scrimmage.engine.executors.volunteers.client import Trainer
from scrimmage.engine.executors.volunteers.gateway import Gateway
from scrimmage.engine.executors.volunteers.leases import LeaseManager
from scrimmage.engine.executors.volunteers.tokens import BanList
from scrimmage.engine.executors.worker_pool import WorkerPool

PATIENCE = 4
hire = partial(Process, pickled(toy.Worker()))


@contextlib.contextmanager
def volunteers(job_queue):
    gateway = Gateway(LeaseManager(job_queue, toy.Worker(), BanList(TESTS), 0, 2), job_queue, "127.0.0.1:0", None, None)
    job_queue.pools += [gateway, WorkerPool(job_queue, hire, ["own"], PATIENCE, lambda job: job.trust == "own")]
    trainer = Trainer(gateway.url, os.environ["SCRIMMAGE_TOKEN"], None)
    trainer.abort = lambda error: None  # a real volunteer would leave after a job that it refuses
    pool = WorkerPool(trainer, hire, ["a", "b"], PATIENCE)

    def beat():
        while not trainer.closed:
            trainer.beat()
            time.sleep(0.05)

    threading.Thread(target=beat).start()
    yield
    trainer.closed = True
    pool.close()


@pytest.fixture(scope="module", params=["inline", "processes", "volunteers"])
def executor(request):
    if request.param == "inline":
        yield Inline(toy.Worker())
        return
    with contextlib.closing(JobQueue()) as job_queue:
        if request.param == "processes":
            job_queue.pools.append(WorkerPool(job_queue, hire, ["a", "b"], PATIENCE))
        with volunteers(job_queue) if request.param == "volunteers" else contextlib.nullcontext():
            yield job_queue


def do(executor, job):
    executor.submit(job)
    id, result = executor.take([job.id])
    assert id == job.id
    return result


def test_arrays_and_metrics_arrive_unchanged(executor):
    arrays = {
        "large": np.random.default_rng(0).random((500, 500)).T,
        "flags": np.array([True, False]),
        "empty": np.zeros((3, 0), np.float32),
        "scalar": np.array(7),
    }
    result = do(executor, toy.job("a", inputs={"x": Blob.of(arrays)}, text="é", nested=[1, {"b": 0.1}]))
    assert (result.metrics["text"], result.metrics["nested"]) == ("é", [1, {"b": 0.1}])
    assert result.arrays.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(result.arrays[name], array, strict=True)


def test_each_job_is_answered_once_in_any_order_of_asking(executor):
    left = [str(number) for number in range(30)]
    for id in left:
        executor.submit(toy.job(id, lane=int(id), number=id))
    while left:
        id, result = executor.take(left[::-1])
        assert result.metrics["number"] == id
        left.remove(id)


@pytest.mark.slow
def test_a_carry_goes_round_and_its_lane_stays_with_one_worker(executor):
    carry, pids = (), []
    for number in range(12):
        result = do(executor, toy.job(f"carry {number}", "sleep", lane=100, carry=carry, seconds=0.1))
        carry = result.carry
        pids.append(result.metrics["pid"])
    assert [int(blob.arrays()["length"]) for blob in carry] == list(range(12))
    assert sum(a != b for a, b in itertools.pairwise(pids)) <= 2  # a worker that is slow to ask may lose it


def test_a_cancelled_job_harms_no_other(executor):
    executor.submit(toy.job("cancelled", "raise"))
    executor.cancel("cancelled")
    assert do(executor, toy.job("next")).carry


def test_a_job_that_fails_once_is_redone(executor):
    assert do(executor, toy.job("flaky", "raise", once=os.path.abspath("once"))).carry
    assert Path("once").exists()


def test_a_job_that_keeps_failing_gives_its_traceback(executor):
    with pytest.raises(ScrimmageError, match=r'(?s)keeps failing.*toy.py", line \d+, in work.*the reactor melted'):
        do(executor, toy.job("broken", "raise"))


def test_bad_input_stays_bad_input(executor):
    with pytest.raises(InputError, match="no such game"):
        do(executor, toy.job("refused", "refuse"))


@pytest.fixture
def with_workers(executor):
    """Inline there is no worker to lose, so that case is given a board with a single one."""
    if not isinstance(executor, Inline):
        yield executor
        return
    with contextlib.closing(JobQueue()) as job_queue:
        job_queue.pools.append(WorkerPool(job_queue, hire, ["only"], PATIENCE))
        yield job_queue


@pytest.mark.parametrize("kind", ["die", "sleep"])
@pytest.mark.slow
def test_a_worker_that_dies_or_hangs_is_replaced(with_workers, kind):
    assert do(with_workers, toy.job(kind, kind, once=os.path.abspath("once"), seconds=600)).carry
    assert Path("once").exists()
