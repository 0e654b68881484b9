"""Searching for settings, and training without any."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from support import cli, cli_json, finish, start, wait_for_rows

import scrimmage
from scrimmage import Comparison, InputError, Tuning
from scrimmage.api.planning import plan_of
from scrimmage.api.trials import Trial, as_shared

QUICK = {"steps": 9 * 2048, "eval_every": 0, "episodes": 10, "seeds": 2, "quiet": True, "workers": 0}
WORDS = "tune", "cartpole", "steps=18432", "learning_rate=1e-7..1e-2", "eval_every=0", "hidden=[16],[8,8]"
WORDS += "--trials", 12, "--seeds", 2, "--episodes", 10, "--out", "search"


@pytest.mark.slow
def test_a_search_finds_what_matters_and_is_the_same_after_a_kill_with_other_workers():
    space = {"learning_rate": (1e-7, 1e-2), "hidden": [[16], [8, 8]]}
    calm = scrimmage.tune("cartpole", space, trials=12, out="calm", **QUICK)
    assert sorted(len(own.scores) for own in calm.trials) == [1] * 8 + [2] * 2 + [3] * 2
    rates = [own.settings["learning_rate"] for own in calm.trials]
    assert np.median(rates[:9]) < 1e-3 < rates[calm.winner]  # drawn on a log scale
    assert calm.importance["learning_rate"] > calm.importance["hidden"]
    weak = next(own.number for own in calm.trials if len(own.scores) == 1)
    assert scrimmage.info(f"calm/trial-{weak}").steps < 18432 / 3
    # The winner went on from its checkpoints to the very end of a run that never paused.
    again = scrimmage.train(calm.recipe, out="again", quiet=True)
    assert again.digest == scrimmage.info(f"calm/trial-{calm.winner}").digest
    assert scrimmage.info(f"calm/winner-{calm.winner}/seed-2").settings == again.settings | {"seed": 2}

    process = start(*WORDS, "--workers", 2, "--checkpoint-every", 0)
    wait_for_rows("search/trial-10", 1)
    process.kill()
    finish(process, -9)
    found = cli_json(*WORDS, "--workers", 2)
    assert found | {"recipe": ""} == json.loads(Path("calm/trials.json").read_text())["found"] | {"recipe": ""}

    scrimmage.report("calm", out="report.html", pictures=False)
    assert "What mattered: learning_rate" in Path("report.html").read_text()
    with pytest.raises(InputError, match="other settings, ranges or episodes"):
        scrimmage.tune("cartpole", space | {"gamma": [0.9, 0.99]}, out="calm", **QUICK)


@pytest.mark.slow
def test_no_trial_is_judged_before_it_has_begun_to_learn():
    settings = QUICK | {"env": "builtin:cartpole", "steps": 5000, "learning_starts": 4000, "seeds": 1}
    scrimmage.tune("dqn", {"gamma": [0.9, 0.99]}, trials=3, out="search", **settings)
    assert all(scrimmage.info(f"search/trial-{number}").updates for number in range(3))


@pytest.mark.slow
def test_without_ranges_it_searches_the_usual_ones_that_are_not_fixed():
    found = scrimmage.tune("cartpole", gamma=0.9, trials=2, out="search", **QUICK | {"steps": 2048, "seeds": 1})
    assert [*found.trials[0].settings] == ["learning_rate", "gae_lambda", "entropy"]


@pytest.mark.parametrize(
    ("word", "complaint"),
    [
        ("gamma=0.9..2", "gamma"),
        ("gamma=0.99..0.9", "lower first"),
        ("gamma=0.9..1x", "a range is two numbers"),
        ("epochs=1.5..4", "epochs"),
        ("seed=1,2", "other than seed"),
        ("bptt=2..8", "no effect"),
    ],
)
def test_a_bad_search_trains_nothing(word, complaint):
    assert complaint in cli("tune", "cartpole", word, "--out", "search", status=2).stderr
    assert not list(Path().glob("search/*/run.json"))


class Own(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (3,))

    def __init__(self, bound=None, dense=False):
        self.action_space = spaces.Box(-bound, bound, (2,)) if bound else spaces.Discrete(3)
        self.dense = dense

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(3, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.zeros(3, np.float32), float(np.sum(action)) * self.dense, False, self.age == 200, {}


@pytest.mark.parametrize(
    ("env", "arguments", "recipe"),
    [
        (Own, {}, "dqn"),
        (Own, {"dense": True}, "ppo"),
        (Own, {"bound": 1.0}, "sac"),
        (Own, {"bound": np.inf}, "ppo"),
        ("FrozenLake-v1", {}, "dqn"),
        ("builtin:connect4", {}, "alphazero"),
        ("open_spiel/kuhn_poker", {}, "equilibrium"),
    ],
)
def test_the_recipe_is_chosen_by_what_the_environment_is_like(env, arguments, recipe):
    assert plan_of("auto", {"env": env, "env_args": arguments}).reason.startswith(f"Chose {recipe}")


def test_small_pictures_get_more_steps_than_numbers():
    pictures, numbers = (plan_of("auto", {"env": env}).chosen for env in ("MinAtar/Breakout-v1", "CartPole-v1"))
    assert (pictures["algorithm"], pictures["steps"], numbers["steps"]) == ("ppo", 5_000_000, 1_000_000)
    sparse = plan_of("auto", {"env": "MiniGrid-DoorKey-5x5-v0"}).chosen
    assert (sparse["algorithm"], sparse["steps"]) == ("dqn", 1_000_000)


def test_the_choice_is_told_and_stored_as_ordinary_settings():
    done = cli("train", "env=FrozenLake-v1", "steps=1500", "gamma=0.9", "--out", "run", "--workers", 0)
    assert "Chose dqn" in done.stderr and "states are discrete" in done.stderr
    run = scrimmage.info("run")
    assert [run.settings[name] for name in ("algorithm", "steps", "gamma")] == ["dqn", 1500, 0.9]
    assert scrimmage.train("run/settings.toml", out="again", workers=0, quiet=True).digest == run.digest
    with pytest.raises(InputError, match="Say what to train on"):
        scrimmage.train(steps=1000)


def test_a_report_shows_no_private_value_that_was_searched():
    trial = Trial(0, {"env_args.token": "hush", "env_args.size": 3, "init": "/home/me/run", "gamma": 0.9}, [1.0])
    [shown] = as_shared(Tuning([trial], 0, {}, Comparison([], []), "")).trials
    assert shown.settings == {"env_args.token": "(withheld)", "env_args.size": 3, "init": "run", "gamma": 0.9}
