"""Curricula, schedules, and controlling a run from Python."""

import json

import gymnasium
import numpy as np
import pytest
from support import cli_json, finish, free_port, rows, start, train

import scrimmage
from scrimmage.core.curriculum import Course

SMALL = {"steps": 240, "envs": 2, "lanes": 2, "horizon": 10, "hidden": [4], "eval_every": 10**6}
CARTPOLE = SMALL | {"env": "builtin:cartpole"}
RAMP = {"pay": [[0, 2.0], [100, 10.0]]}


class Paid(gymnasium.Env):
    """Each of its 7 steps pays `pay`."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay, width=1):
        self.pay = pay
        self.observation_space = gymnasium.spaces.Box(0, 1, (width,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 7
        return self.np_random.random(self.observation_space.shape, np.float32), {}

    def step(self, action):
        self.left -= 1
        return self.np_random.random(self.observation_space.shape, np.float32), self.pay, not self.left, False, {}


PAID = SMALL | {"env": f"{__file__}:Paid"}


def stop_at(steps):
    return lambda round: round["steps"] >= steps and round.stop()


def test_values_move_evenly_and_keep_their_kind():
    def values(points):
        course = Course.of("x", points)
        return [course.value(course.level_at(steps)) for steps in (0, 10, 35, 60, 110, 999)]

    assert values([[10, 2.0], [60, 3.0], [110, 1.0]]) == [2, 2, 2.5, 3, 1, 1]
    assert repr(values([[0, 2], [100, 6]])) == "[2, 2, 3, 4, 6, 6]"
    assert values([[0, "easy"], [60, "hard"]]) == ["easy"] * 3 + ["hard"] * 3


def test_an_episode_keeps_the_value_that_it_began_with_and_evaluation_has_the_last():
    run = train("ppo", PAID, curriculum=RAMP)
    assert [row["curriculum/pay"] for row in rows(run)[:7]] == pytest.approx([2, 3.6, 5.2, 6.8, 8.4, 10, 10])
    # Episodes begin after 0, 7, 14, 21, 28... steps of a game, and a round has 10.
    assert [row["train/return"] / 7 for row in rows(run)[:4]] == pytest.approx([2, 2, (3.6 + 5.2) / 2, 5.2])
    assert run.exact and run.best["score"] == scrimmage.evaluate(run, episodes=2).mean == 70


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "es"])
@pytest.mark.slow
def test_a_curriculum_is_the_same_on_workers_and_after_a_stop(algorithm):
    settings = PAID | {"curriculum": RAMP} | ({"learning_starts": 8} if algorithm == "dqn" else {})
    if algorithm == "es":
        settings = {key: value for key, value in settings.items() if key not in ("lanes", "horizon")} | {"pairs": 2}
    whole = train(algorithm, settings)
    stopped = train(algorithm, settings, out="run", callback=stop_at(50))
    assert stopped.status == "unfinished" and 50 <= stopped.steps < 100
    resumed = scrimmage.resume("run", workers=2 * (algorithm == "ppo"), quiet=True)
    assert (resumed.digest, resumed.exact) == (whole.digest, True)


@pytest.mark.slow
def test_volunteers_follow_a_curriculum():
    address = f"127.0.0.1:{free_port()}"
    words = [f"{key}={value}" for key, value in PAID.items()]
    trainer = start(
        "train", "ppo", *words, "curriculum.pay=[[0, 2.0], [1e2, 10.0]]", "--workers=0", "--listen", address, "--json"
    )
    finish(start("join", address, "--workers=1", "--allow-env", PAID["env"]))
    assert json.loads(finish(trainer)[0])["digest"] == train("ppo", PAID, curriculum=RAMP).digest


def test_a_curriculum_advances_at_each_goal_that_is_met():
    points = [[0, 1], ["return>=7", 2], ["score >= 14", 3], ["return>=22", 4]]
    run = train("ppo", PAID, curriculum={"pay": points}, steps=800)
    pays = [row["curriculum/pay"] for row in rows(run)]
    assert pays == sorted(pays) and (pays.count(1), pays[-1]) == (7, 3) and pays.count(2) >= 8
    assert run.best["score"] == 28


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"curriculum.pay": [1, 2]}, "must be a list of 2 to 1000 pairs"),
        ({"curriculum.pay": [[5, 1], [5, 2]]}, "steps that rise"),
        ({"curriculum.pay": [[0, 1], ["retrun>=1", 2]]}, "waits for retrun.*Did you mean return"),
        ({"curriculum.pay": [[0, 1], [9, 2], ["return>=1", 2]]}, "by steps alone"),
        ({"curriculum": RAMP | {"pai": RAMP["pay"]}}, "takes no env_args.pai. Did you mean pay"),
        ({"curriculum": RAMP | {"width": [[0, 1], [9, 2]]}}, "changes the spaces"),
        ({"curriculum": RAMP, "env_args.pay": 1}, "both give that argument"),
        ({"env_args.pay": 1, "clip": [[0, 0.2], [0, 0.1]]}, "clip is .* a schedule with rising steps"),
    ],
)
def test_mistakes_are_named(settings, complaint):
    with pytest.raises(scrimmage.InputError, match=complaint):
        train("ppo", PAID | settings)


def test_the_learning_rate_entropy_and_clip_follow_schedules():
    words = [f"{key}={value}" for key, value in CARTPOLE.items()]
    schedules = "learning_rate=[[0, 1e-3], [40, 0]]", "entropy=[[20,0.1],[60,0.3]]", "clip=[[0,0.2],[1k,0.2]]"
    run = cli_json("train", "ppo", *words, *schedules, "--out=run")
    shown = [[row[f"train/{name}"] for row in rows("run")[:4]] for name in ("learning_rate", "entropy", "clip")]
    np.testing.assert_allclose(shown, [[1e-3, 5e-4, 0, 0], [0.1, 0.1, 0.2, 0.3], [0.2] * 4])
    assert train("run/settings.toml").digest == run["digest"]
    level = {
        name: [[0, value], [2, value]] for name, value in {"learning_rate": 1e-3, "entropy": 0.01, "clip": 0.2}.items()
    }
    assert train("ppo", CARTPOLE | level).digest == train("ppo", CARTPOLE, anneal=False).digest


@pytest.mark.parametrize("algorithm", ["dqn", "sac", "mcq"])
def test_other_algorithms_follow_a_schedule(algorithm):
    settings = SMALL | {"env": "Pendulum-v1" if algorithm == "sac" else "builtin:cartpole", "eval_every": 0}
    settings |= {} if algorithm == "mcq" else {"learning_starts": 8, "minibatch": 4}
    run = train(algorithm, settings, learning_rate=[[0, 0.0], [400, 0.004]])
    assert rows(run)[-1]["train/learning_rate"] == pytest.approx(0.0022)


def test_a_callback_gets_the_agent_which_serves_as_init():
    kept, agents = [], []
    train("ppo", CARTPOLE, out="run", callback=lambda round: (kept.append(round), agents.append(round.agent())))
    first, last = (own.probabilities(np.ones(4)) for own in (agents[0], agents[-1]))
    assert (last == scrimmage.load("run:latest").probabilities(np.ones(4))).all() and (first != last).all()
    assert json.loads(json.dumps(kept)) == rows("run")
    with pytest.raises(scrimmage.InputError, match="This round is over"):
        kept[0].stop()

    still = CARTPOLE | {"steps": 20, "learning_rate": 1e-30, "normalize_observations": False}
    for agent in (agents[0], scrimmage.load("run")):
        run = train("ppo", still, init=agent)
        assert scrimmage.load(run).probabilities(np.ones(4)) == pytest.approx(agent.probabilities(np.ones(4)))
        assert scrimmage.reproduce(run, workers=0).identical


def test_a_callback_that_changes_the_environment_is_told_of_curricula(caplog):
    knob = {"pay": 1.0}
    train("ppo", SMALL, env=lambda: Paid(knob["pay"]), callback=lambda _: None)
    assert not caplog.text
    train("ppo", SMALL, env=lambda: Paid(knob["pay"]), callback=lambda round: knob.update(pay=round["steps"]))
    assert "Use the setting curriculum" in caplog.text


def test_a_run_stops_when_it_no_longer_improves():
    run = train("ppo", PAID, env_args={"pay": 1}, steps=10**6, eval_every=60, plateau=3)
    assert (run.status, run.stalled, run.reached_target) == ("finished", True, False)
    assert sum("eval/return" in row for row in rows(run)) == 7  # it may not have begun to learn
    assert scrimmage.resume(run, steps=2 * 10**6, workers=0, quiet=True).steps > run.steps
    rising = train("ppo", env="builtin:cartpole", steps=10_000, eval_every=2048, plateau=3)
    assert not rising.stalled and rising.steps >= 10_000


def test_a_run_stalls_sooner_once_it_has_learned_and_never_before_its_first_update():
    run = train("ppo", env="builtin:cartpole", steps=10**6, eval_every=20_480, plateau=2)
    assert run.stalled and [row["eval/return"] for row in rows(run) if "eval/return" in row][-4:].count(500) == 3
    settings = {"env": "builtin:cartpole", "learning_starts": 6000, "eval_every": 500, "eval_episodes": 2, "plateau": 1}
    assert train("dqn", settings, steps=8000).steps > 6000


def test_an_evaluation_lists_its_episodes():
    found = scrimmage.evaluate("bot:random", env="CartPole-v1", episodes=5)
    assert found.returns == found.lengths and len({*found.returns}) > 1 and np.mean(found.returns) == found.mean
