"""Two runs with the same settings that both say exact have the same digest."""

import os
import time

import numpy as np
import pytest
import tiny
from support import cli_json, train

import scrimmage
from scrimmage.trainer import machine
from scrimmage.worlds.atari import Atari

FAMILIES = [
    "CartPole-v1", "Taxi", "BipedalWalker-v3", "LunarLander-v3", "CarRacing-v3", "ALE/Qbert-v5", "MinAtar/Seaquest-v1",
    "dm_control/cartpole-swingup-v0", "classic/connect_four-v3", "mpe/simple_spread-v4", "magent2/battle-v4",
    "Hopper-v5",
]  # fmt: skip


@pytest.mark.parametrize("env", FAMILIES)
@pytest.mark.slow
def test_each_family_is_exact_with_any_workers(env):
    steps = {"BipedalWalker-v3": 2400, "magent2/battle-v4": 8000}.get(env, 240)
    words = (
        "train",
        "ppo",
        f"env={env}",
        f"steps={steps}",
        "envs=2",
        "horizon=20",
        "epochs=1",
        "hidden=8",
        "encoder=mlp",
    )
    words += "eval_episodes=1", f"episode_cap={300 if env.startswith('Bipedal') else 25}", "eval_every=100000"
    alone, shared = (cli_json(*words, "--workers", workers) for workers in (0, 2))
    assert (alone["inexact"], shared["inexact"], alone["digest"]) == ("", "", shared["digest"])


@pytest.mark.parametrize("game", ["qbert", "tetris"])
def test_an_emulators_first_episode_is_like_its_later_ones(game):
    env = Atari(game, obs_type="ram")
    first, second = ([env.reset(seed=1)[0], *(env.step(1)[0] for _ in range(50))] for _ in range(2))
    assert np.array_equal(first, second)


class Ageing(tiny.Cue):
    """It pays double once an instance has made so many steps."""

    def __init__(self, after=500):
        super().__init__()
        self.after, self.lived = after, 0

    def score(self, action):
        self.lived += 1
        return super().score(action) * (1 + (self.lived > self.after))


class AgeingProcess(tiny.Cue):
    lived = 0

    def score(self, action):
        AgeingProcess.lived += 1
        return super().score(action) * (1 + (AgeingProcess.lived > 3000))


class OnlyForExperts(tiny.Cue):
    """It ignores its seed after twelve right answers in a row, which random play does not give."""

    def __init__(self):
        super().__init__(length=16)

    def score(self, action):
        self.streak = (self.streak + 1 if self.age else 1) * (action == self.cue)
        return (action == self.cue) + (self.streak > 12) * os.urandom(1)[0] / 256


@pytest.mark.parametrize(
    ("env", "arguments", "steps"),
    [
        (Ageing, {}, 9000),
        (AgeingProcess, {}, 8000),
        (tiny.Unrepeatable, {"after": 480}, 9000),
        (OnlyForExperts, {}, 24000),
    ],
)
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.slow
def test_what_the_probe_misses_is_found_during_the_run(env, arguments, steps, workers):
    AgeingProcess.lived = 0
    assert train(env=env, env_args=arguments, steps=64, eval_every=0, workers=workers).exact
    assert not train(env=env, env_args=arguments, steps=steps, eval_every=0, workers=workers).exact


@pytest.mark.slow
def test_a_difference_is_found_before_the_end_and_the_environment_still_remembers():
    seen = []

    def look(row):
        seen.append((scrimmage.info("run").exact, row["train/return"]))

    train(
        env=Ageing, env_args={"after": 2500}, steps=70_000, eval_every=0, callback=look, out="run", checkpoint_every=0
    )
    assert (seen[0][0], seen[-2][0]) == (True, False)
    assert seen[-1][1] > 7


@pytest.mark.slow
def test_checks_are_a_small_share_of_the_steps():
    class Counted(tiny.Cue):
        steps = 0

        def step(self, action):
            Counted.steps += 1
            return super().step(action)

    counts = []
    run = train(env=Counted, steps=80_000, eval_every=0, epochs=1, callback=lambda _: counts.append(Counted.steps))
    played = run.steps - 2048
    assert run.exact and played + 200 < counts[-1] - counts[0] < 1.02 * played


@pytest.mark.parametrize("seconds", [0, 0.01])
@pytest.mark.slow
def test_no_clock_decides(seconds):
    class Late(tiny.Unrepeatable):
        def step(self, action):
            time.sleep(seconds)
            return super().step(action)

    assert not train(env=Late, env_args={"after": 40}, steps=64, envs=2, eval_every=0).exact


@pytest.mark.parametrize(("env", "repeats"), [(Ageing, False), (tiny.GlobalDraws, True), ("BipedalWalker-v3", True)])
@pytest.mark.slow
def test_check_and_train_agree(env, repeats):
    assert scrimmage.check(env).repeatable == train(env=env, steps=9000, epochs=1, eval_every=0).exact == repeats


@pytest.mark.parametrize(
    ("change", "settings", "exact"),
    [
        ({"processor": "Darwin arm64"}, {}, True),
        ({"processor": "Darwin arm64"}, {"lstm": 2}, False),
        ({"arithmetic": "9"}, {}, False),
    ],
)
def test_a_run_of_compiled_networks_stays_exact_on_another_processor(change, settings, exact, monkeypatch):
    train("ppo", settings, env="builtin:cartpole", envs=2, horizon=8, steps=32, eval_every=0, out="run")
    here = machine.describe()
    monkeypatch.setattr(machine, "describe", lambda *_: here | change)
    assert scrimmage.resume("run", steps=64, workers=0, quiet=True).exact == exact
