"""Who gets which job, on a clock that the test moves."""

from types import SimpleNamespace

import pytest
import toy

from scrimmage.core.jobs import Result
from scrimmage.engine.executors import job_queue as module


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(module.time, "monotonic", lambda: clock.now)
    return clock


def assign(job_queue, *workers):
    return {worker: job.id for worker, job in job_queue.assign(dict.fromkeys(workers, bool)).items()}


@pytest.fixture
def job_queue(clock):
    """Lane 0 has been with worker a, and lane 1 with b, for a second each."""
    job_queue, jobs = module.JobQueue(), [toy.job(str(lane), lane=lane) for lane in (0, 1)]
    for job in jobs:
        job_queue.submit(job)
    assert assign(job_queue, "a", "b") == {"a": "0", "b": "1"}
    clock.now += 1
    for worker, job in zip("ab", jobs, strict=True):
        job_queue.finish(worker, job, Result())
        job_queue.take([job.id])
    return job_queue


def test_a_lane_waits_for_its_own_worker_but_not_for_ever(job_queue, clock):
    job_queue.submit(toy.job("x", lane=0))
    job_queue.submit(toy.job("y", lane=1))
    assert assign(job_queue, "c", "b") == {"b": "y"}
    clock.now += 2
    assert assign(job_queue, "c") == {"c": "x"}


def test_an_idle_worker_takes_a_copy_of_a_stragglers_job_and_the_first_answer_counts(job_queue, clock):
    job = toy.job("x", lane=0)
    job_queue.submit(job)
    assert assign(job_queue, "a") == {"a": "x"}
    job_queue._awaited[0] = ["x"]
    clock.now += 2
    assert assign(job_queue, "b") == {}
    clock.now += 3
    assert assign(job_queue, "b", "c") == {"c": "x"}
    job_queue.finish("c", job, Result(source="c"))
    job_queue.finish("a", job, Result(source="a"))
    assert job_queue.take(["x"])[1].source == "c"
    job_queue.submit(toy.job("z", lane=0))
    assert assign(job_queue, "a", "c") == {"c": "z"}


def test_waiting_results_of_a_suspect_are_redone(job_queue):
    jobs = toy.job("x", lane=0), toy.job("y", lane=1)
    for worker, job in zip("ab", jobs, strict=True):
        job_queue.submit(job)
        assign(job_queue, worker)
        job_queue.finish(worker, job, Result(source=worker))
    job_queue.withdraw(lambda source: source == "a")
    assert assign(job_queue, "b", "c") == {"c": "x"}
