"""Who gets which job, on a clock that the test moves."""

from types import SimpleNamespace

import pytest
import toy

from scrimmage.core.jobs import Result
from scrimmage.engine.executors import board as module


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(module.time, "monotonic", lambda: clock.now)
    return clock


def assign(board, *workers):
    return {worker: job.id for worker, job in board.assign(dict.fromkeys(workers, bool)).items()}


@pytest.fixture
def board(clock):
    """Lane 0 has been with worker a, and lane 1 with b, for a second each."""
    board, jobs = module.Board(), [toy.job(str(lane), lane=lane) for lane in (0, 1)]
    for job in jobs:
        board.submit(job)
    assert assign(board, "a", "b") == {"a": "0", "b": "1"}
    clock.now += 1
    for worker, job in zip("ab", jobs, strict=True):
        board.finish(worker, job, Result())
        board.take([job.id])
    return board


def test_a_lane_waits_for_its_own_worker_but_not_for_ever(board, clock):
    board.submit(toy.job("x", lane=0))
    board.submit(toy.job("y", lane=1))
    assert assign(board, "c", "b") == {"b": "y"}
    clock.now += 2
    assert assign(board, "c") == {"c": "x"}


def test_an_idle_worker_takes_a_copy_of_a_stragglers_job_and_the_first_answer_counts(board, clock):
    job = toy.job("x", lane=0)
    board.submit(job)
    assert assign(board, "a") == {"a": "x"}
    board._awaited[0] = ["x"]
    clock.now += 2
    assert assign(board, "b") == {}
    clock.now += 3
    assert assign(board, "b", "c") == {"c": "x"}
    board.finish("c", job, Result(source="c"))
    board.finish("a", job, Result(source="a"))
    assert board.take(["x"])[1].source == "c"
    board.submit(toy.job("z", lane=0))
    assert assign(board, "a", "c") == {"c": "z"}


def test_waiting_results_of_a_suspect_are_redone(board):
    jobs = toy.job("x", lane=0), toy.job("y", lane=1)
    for worker, job in zip("ab", jobs, strict=True):
        board.submit(job)
        assign(board, worker)
        board.finish(worker, job, Result(source=worker))
    board.withdraw(lambda source: source == "a")
    assert assign(board, "b", "c") == {"c": "x"}
