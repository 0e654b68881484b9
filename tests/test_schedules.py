"""The asynchronous schedule, redoing runs, and gradients from workers."""

import json
from pathlib import Path

import numpy as np
import pytest
import tiny
import tiny_zoo
from msgspec.structs import replace
from support import TINY, cli, cli_json, finish, start, train, wait_for_rows

import scrimmage
from scrimmage.algorithms.ppo import Ppo
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.schedules import Async, Replay, ScheduleState
from scrimmage.recipes import files
from scrimmage.recipes.context import Context


def journal(run):
    return [json.loads(line) for line in Path(run, "rounds.jsonl").read_text().splitlines()]


class Simulated:
    """An executor with a worker for each lane, on a clock of its own. Lane 0 is `slow` times slower."""

    def __init__(self, slow):
        self.slow, self.now, self.running = slow, 0.0, {}

    def submit(self, job):
        self.running[job.id] = self.now + (self.slow if job.lane == 0 else 1 + job.lane / 100), job

    def cancel(self, id):
        del self.running[id]

    def take(self, ids):
        end, job = self.running.pop(min(self.running.keys() & set(ids), key=lambda id: (self.running[id][0], id)))
        self.now = max(self.now, end)
        return job.id, Result(carry=(*job.carry, job.seed))


def plan(round):
    return [Job(id=f"{round}.{lane}", kind="play", seed=10 * round + lane, due=round, lane=lane) for lane in range(10)]


@pytest.mark.parametrize(("slow", "staleness", "drops"), [(10, 4, True), (10, 12, False), (1, 0, True), (1, 2, False)])
def test_async_does_not_wait_for_stragglers_bounds_staleness_and_can_be_replayed(slow, staleness, drops):
    executor, rounds, choices = Simulated(slow), [], []
    schedule = Async(executor, None, ScheduleState(), staleness)
    for round in range(40):
        rounds.append(schedule.collect(round, plan(round)))
        choices.append(schedule.choices)
        assert len(rounds[-1]) == 10
        assert all(0 <= round - job.due <= staleness for job, _ in rounds[-1])
    assert any(choice["dropped"] for choice in choices) == drops
    assert executor.now < (50 if staleness else 81)
    assert len({job.seed for done in rounds for job, _ in done}) == 400
    replay = Replay(Simulated(1), None, ScheduleState(), staleness, lambda round: choices[round]["taken"])
    assert [replay.collect(round, plan(round)) for round in range(40)] == rounds


@pytest.mark.slow
def test_an_async_run_learns_and_is_reproduced_across_a_kill_and_an_extension():
    process = start(
        "train", "cartpole", "schedule=async", "steps=1e5", "--workers", 2, "--out", "run", "--checkpoint-every", 0
    )
    wait_for_rows("run", 10)
    process.kill()
    finish(process, -9)
    cli("resume", "run", "--workers", 3)
    run = cli_json("resume", "run", "steps=120000", "--workers", 0)
    assert run["inexact"].startswith("with schedule=async two runs differ")
    assert run["best"]["score"] > 400
    found = cli_json("reproduce", "run", "--workers", 1)
    assert (found["identical"], found["digest"], found["rounds"]) == (True, run["digest"], len(journal("run")))

    entries = journal("run")
    entries[7]["taken"].pop()
    Path("run/rounds.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    assert cli_json("reproduce", "run", status=1)["first_difference"] == 7


def test_reproduce_names_the_first_round_that_differs_and_writes_nothing():
    Path("game.py").write_text(TINY.read_text())
    cli("train", "ppo", "env=game.py:Endless", "steps=8000", "eval_every=0", "--workers", 0, "--out", "run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    assert "identical over 4 rounds" in cli("reproduce", "run", "--workers", 0).stdout
    Path("game.py").write_text(
        TINY.read_text().replace("float(self.score(action))", "self.score(action) + (self.age == 300)")
    )
    done = cli("reproduce", "run", "--workers", 0, status=1)
    assert "round 2 differs" in done.stdout
    assert "game.py was edited" in done.stderr
    assert before == {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


def test_a_run_of_a_callable_is_reproduced_from_python():
    run = train(env=tiny.Cue, steps=4096)
    assert scrimmage.reproduce(run, env=tiny.Cue, workers=0).identical
    with pytest.raises(scrimmage.InputError, match="takes no gamma"):
        scrimmage.reproduce(run, gamma=0.5)


@pytest.mark.parametrize(
    ("env", "more"),
    [
        (tiny.Cue, {}),
        (lambda: tiny.Spaces(acts="nested"), {"lstm": 8}),
        (lambda: tiny_zoo.Comings(different=True), {"central_critic": True}),
    ],
    ids=["mlp", "lstm", "two networks"],
)
def test_a_workers_gradient_equals_the_learners_own_on_the_same_data(env, more):
    common = {
        "env": "callable:env",
        "lanes": 1,
        "horizon": 24,
        "normalize_observations": False,
        "normalize_advantages": True,
        **more,
    }
    one_pass, states = {"epochs": 1, "minibatch": 2**24, "clip": 1e30}, []
    for values in (common | one_pass, common | {"compute": "gradients"}):
        settings = files.parse(values)
        context = Context(settings, {"callable:env": env})
        context.worlds.probe()
        ppo, carry = Ppo(settings, context), ()
        ppo.load(None, "cpu")
        for round in range(2):  # in the second, the critic is no longer zero
            job = replace(ppo.plan(round)[0], carry=carry)
            result = ppo.work(job)
            ppo.check_result(job, result)
            ppo.learn([(job, result)])
            carry = result.carry
        states.append(ppo.state())
    for own, sent in zip(states[0]["networks"], states[1]["networks"], strict=True):
        assert own["age"] == sent["age"] == 2
        assert np.abs(own["moments"][0]).max() > 1e-3  # Adam's running mean of the gradients
        np.testing.assert_allclose(sent["moments"][0], own["moments"][0], rtol=1e-3, atol=1e-6)
        assert sent["sums"] == pytest.approx(own["sums"])


def test_gradients_learn_cartpole_with_one_digest():
    run = train("cartpole-gradients", target=500)
    assert scrimmage.evaluate(run, env="CartPole-v1", episodes=20).mean >= 475
    assert run.digest == train("cartpole-gradients", target=500, workers=2, out="pooled").digest
    assert run.updates == run.steps // 1024
