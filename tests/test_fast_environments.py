"""Vector environments, and games that are compiled from two functions."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import TESTS, finish, free_port, rows, start, train
from test_curricula import stop_at

import scrimmage
from scrimmage.parts import CONTINUES, SEEN, TERMINAL, Ppo
from scrimmage.worlds import vector

NUMPY_CARTPOLE = {"env": "CartPole-v1", "env_args": {"vectorization_mode": "vector_entry_point"}}
SMALL = {"steps": 600, "envs": 6, "lanes": 2, "horizon": 20, "hidden": [4], "eval_every": 10**6}
GRID = f"{TESTS.parent}/examples/grid.py:make"


class Count(gymnasium.Env):
    """It shows its steps so far. Each pays 1, and after 2 to 4 it ends or is cut. One action is illegal."""

    observation_space = Dict({"count": Box(0, 4, (1,)), "last": Discrete(5)})
    action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.last = 0, int(self.np_random.integers(2, 5))
        return self.shown()

    def shown(self):
        seen = {"count": np.array([self.count], np.float32), "last": self.last}
        return seen, {"action_mask": (np.arange(3) != self.count % 3).astype(np.int8)}

    def step(self, action):
        assert action != self.count % 3 and self.count < self.last
        self.count += 1
        seen, info = self.shown()
        return seen, 1.0, self.count == self.last < 4, self.count == 4, info


def counts(num_envs, mode, pay=1):
    envs = SyncVectorEnv([Count] * num_envs, autoreset_mode=mode)
    return gymnasium.wrappers.vector.TransformReward(envs, lambda reward: pay * reward)


class Barred(SyncVectorEnv):
    def __init__(self, num_envs):
        super().__init__([lambda: gymnasium.make("CartPole-v1")] * num_envs)
        self.action_masks = self.table = np.tile([False, True], (num_envs, 1))

    def method(self):
        return self.table

    def step(self, actions):
        assert (actions == 1).all()
        return super().step(actions)


@pytest.mark.parametrize("mask", ["AUTO", "table", "env.method()"])
def test_a_vector_environments_mask_is_named_as_a_single_ones_is(mask):
    assert train("ppo", SMALL, env=Barred, mask=mask).updates


@pytest.mark.parametrize("mode", [own.value for own in AutoresetMode])
def test_no_filler_step_is_learned_from(mode):
    seen = []

    class Watched(Ppo):
        def update(self, done):
            seen.extend(own for _, own in self.experience(done))
            return super().update(done)

    run = train(Watched, SMALL, env=counts, env_args={"mode": mode})
    assert run.exact and run.steps == sum(own.decided.sum() for own in seen)
    for own in seen:
        count, last = own.observation[:, 0], own.observation[:, 1:].argmax(1)
        assert (own.reward[own.decided] == 1).all() and (count < last)[own.decided].all()
        assert (np.diff(count)[own.kind[:-1] == CONTINUES] == 1).all()
        assert ((own.kind == TERMINAL) == (own.decided & (count + 1 == last) & (last < 4))).all()
        assert {*count[own.kind == SEEN]} == {4}
    found = scrimmage.evaluate(run, episodes=60, envs=7)
    assert found.returns == found.lengths and {*found.lengths} == {2, 3, 4}
    assert {*scrimmage.evaluate(run, episodes=30, envs=7, episode_cap=3).lengths} == {2, 3}


@pytest.mark.slow
def test_a_vector_environment_is_exact_though_its_games_begin_anew(monkeypatch):
    settings = SMALL | NUMPY_CARTPOLE
    assert train("ppo", settings, workers=2).digest == (whole := train("ppo", settings)).digest
    monkeypatch.setattr(vector, "LEAST_LOGGED", 30)
    monkeypatch.setattr(vector, "EPISODES_LOGGED", 1)
    renewed = train("ppo", settings)
    for steps in (100, 200, 300, 400, 10**6):
        run = train("ppo", settings, out="run", callback=stop_at(steps))
    assert run.exact and run.digest == renewed.digest != whole.digest


def test_a_vector_environment_takes_wrappers_and_a_curriculum():
    settings = SMALL | {"env": counts, "env_args.mode": "SameStep", "wrappers": "ClipReward(0, 3)"}
    run = train("ppo", settings, curriculum={"pay": [[0, 1], [100, 5]]})
    assert [row["train/return"] / row["train/length"] for row in rows(run)[::4]] == pytest.approx([1, 3])


def test_a_vector_environment_that_cannot_cut_one_game_says_so():
    assert scrimmage.check("gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv").repeatable
    with pytest.raises(scrimmage.InputError, match="cannot reset one of its games alone"):
        train("ppo", SMALL | NUMPY_CARTPOLE, episode_cap=18)


def test_an_undeclared_way_of_resetting_is_not_guessed_wrong():
    class Silent(gymnasium.vector.VectorEnv):
        single_observation_space, single_action_space = Box(0, 1, (1,)), Discrete(2)

        def __init__(self, num_envs):
            self.num_envs = num_envs

        def reset(self, *, seed=None, options=None):
            return np.zeros((self.num_envs, 1), np.float32), {}

        def step(self, actions):
            return self.reset()[0], np.ones(self.num_envs), np.arange(self.num_envs) == 0, actions < 0, {}

    assert "must say how it resets" in scrimmage.check(Silent).problems[0]


@pytest.mark.slow
def test_a_compiled_game_learns_searches_and_is_exact():
    settings = SMALL | {"env": GRID, "curriculum.ghost_speed": [[0, 0.0], [500, 0.5]]}
    whole = train("ppo", settings)
    train("ppo", settings, out="run", callback=stop_at(200))
    address = f"127.0.0.1:{free_port()}"
    trainer = start("resume", "run", "--workers=0", "--listen", address, "--json")
    finish(start("join", address, "--workers=1", "--allow-env", GRID))
    assert json.loads(finish(trainer)[0])["digest"] == whole.digest

    random = scrimmage.evaluate("bot:random", env=GRID).mean
    assert train("ppo", env=GRID, steps=50_000).best["score"] > 5 * random
    searched = train("alphazero", env=GRID, steps=2000, simulations=8, play_simulations=32, eval_every=10**6)
    assert searched.best["score"] > 2 * random
    assert "It can be searched, by alphazero and bot:mcts. It has chance." in scrimmage.check(GRID).notes


NIM = """
import numpy as np
import scrimmage
from gymnasium.spaces import Box, Discrete

def show(game):
    game.observation[:] = 0
    game.observation[game.left] = 1
    for take in range(3):
        game.mask[take] = take < game.left

def reset(game):
    game.left = np.random.randint(5, 12)
    game.secret = np.random.randint(2)
    show(game)

def step(game, action):
    game.left -= action + 1
    if game.left == 0:
        game.over = True
        game.reward[game.mover] = 1
        game.reward[1 - game.mover] = -1
    game.mover = 1 - game.mover
    show(game)

nim = scrimmage.CompiledGame(
    reset, step, state={"left": 0, "secret": 0}, observation_space=Box(0, 1, (12,)), action_space=Discrete(3),
    players=2, render=lambda game: "|" * game.left,
)
"""


@pytest.mark.slow
def test_a_compiled_game_in_turns():
    Path("nim.py").write_text(NIM)
    run = train("alphazero", env="nim.py:nim", steps=4000, simulations=16, eval_every=0)
    agent = scrimmage.load(run, simulations=0)
    assert [agent.act(np.eye(12)[left], np.ones(3)) + 1 for left in (3, 5, 6, 7)] == [3, 1, 2, 3]
    lengths = [scrimmage.evaluate("bot:random", env="nim.py:nim", episodes=20, envs=envs).lengths for envs in (1, 7)]
    assert lengths[0] == lengths[1] and len({*lengths[0]}) > 2
    assert scrimmage.watch(run, out="nim.gif", against="bot:mcts").bytes


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (
            "take < game.left",
            "open('a')",
            "nim.py, line 10:\n  game.mask[take] = open('a')\nUntyped global name 'open'",
        ),
        ("reward[game.mover] = 1", "reward = 1", "game.reward = 1\n"),
        ("(5, 12)", "(5, 13)", "line 8, in show\n    game.observation[game.left] = 1"),
        ("take < game.left", "take + 1 < game.left", "game.mask is empty"),
        ("    game.mover = 1 - game.mover\n", "", "Player 1 never moved"),
        ("reward[game.mover] = 1", "reward[game.mover] = game.secret", "since it hides information"),
    ],
    ids=["compiling", "casting", "bounds", "mask", "mover", "secret"],
)
@pytest.mark.slow
def test_check_names_what_is_wrong_with_a_compiled_game(old, new, complaint):
    Path("nim.py").write_text(NIM.replace(old, new))
    found = scrimmage.check("nim.py:nim")
    assert complaint in "\n".join([*found.problems, *found.notes]) and found.valid == ("hides" in complaint)
