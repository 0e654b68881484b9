"""Environments with goals."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from support import rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.algorithms.on_replay import OnReplay
from scrimmage.data.ring import Returns

QUICK = {"learning_starts": 200, "minibatch": 64, "gamma": 0.9, "eval_every": 0, "n_step": 1}


class Bits(gym.Env):
    """The paper's example: flip bits until they are the goal. Flipping the first has a toll."""

    def __init__(self, count=10, ends=True, toll=0.0):
        self.count, self.ends, self.toll, self.action_space = count, ends, toll, Discrete(count)
        self.observation_space = Dict(achieved_goal=Box(0, 1, (count,)), desired_goal=Box(0, 1, (count,)))

    def show(self):
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, (self.bits, self.goal) = 0, self.np_random.integers(2, size=(2, self.count)).astype(np.float32)
        return self.show(), {}

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1) - 1.0 - info["toll"]

    def step(self, action):
        self.age, self.bits[action] = self.age + 1, 1 - self.bits[action]
        info = {"is_success": (self.bits == self.goal).all(), "toll": self.toll * (action == 0)}
        reward = self.compute_reward(self.bits, self.goal, info)
        return self.show(), reward, self.ends and info["is_success"], self.age == self.count, info


class Reach(Bits):
    """Move to within a small distance of the goal."""

    def __init__(self):
        super().__init__(4)
        self.action_space = Box(-1, 1, (4,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.random((2, 4), np.float32)
        return self.show(), {}

    def compute_reward(self, achieved, desired, info):
        return (np.abs(achieved - desired).max(-1) < 0.1) - 1.0

    def step(self, action):
        self.age, self.bits = self.age + 1, (self.bits + 0.3 * action).clip(0, 1)
        reward = self.compute_reward(self.bits, self.goal, {})
        return self.show(), reward, reward == 0, self.age == 8, {"is_success": reward == 0}


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "env", "steps"), [("dqn", Bits, 16_000), ("sac", Reach, 8000)])
def test_it_turns_itself_on_and_learns_what_is_not_learned_without_it(algorithm, env, steps):
    settings = QUICK | {
        "env": env,
        "steps": steps,
        "hidden": [64, 64],
        "learning_rate": 0.003,
        "updates_per_step": 0.25,
    }
    with_it, without = (train(algorithm, settings | more) for more in ({}, {"hindsight": 0}))
    rates = [scrimmage.evaluate(run, episodes=50).tallies["success_rate"] for run in (with_it, without)]
    assert rates[0] > 0.8 and rates[1] < 0.4
    assert rows(with_it)[-1]["train/success_rate"] > 0.3


@pytest.mark.parametrize("ends", [True, False])
def test_a_relabelled_transition_is_what_the_environment_would_have_given(ends, monkeypatch):
    arguments = {"count": 4, "ends": ends, "toll": 0.25}
    ring = replay_of(monkeypatch, "dqn", env=Bits, env_args=arguments, steps=3000).all[-1]
    told = ring.transitions(ring.draw(500, 0), Returns(1, 0.9, False, False))
    action = told.action[:, 0].astype(int)
    after = np.abs(told.observation[:, :4] - np.eye(4)[action])
    reached = (after == told.observation[:, 4:]).all(1)
    assert 0.2 < reached.mean() < 0.9
    assert told.reward.tolist() == (reached - 1 - 0.25 * (action == 0)).tolist()
    assert ((told.discount == 0) == (reached & ends)).all()
    assert (told.next_observation == np.hstack([after, told.observation[:, 4:]]))[told.discount > 0].all()


class Near(Reach):
    """Its reward is dense, and only its episodes show how near is near enough."""

    def __init__(self, pace=0.3):
        super().__init__()
        self.pace = pace

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired)[..., 0]

    def step(self, action):
        self.age, self.bits = self.age + 1, (self.bits + self.pace * action).clip(0, 1)
        reward = self.compute_reward(self.bits, self.goal, {})
        return self.show(), reward, reward > -0.1, self.age == 8, {"is_success": reward > -0.1}


def replay_of(monkeypatch, algorithm, **settings):
    found, remember = [], OnReplay.remember
    monkeypatch.setattr(OnReplay, "remember", lambda self, done: found.append(self.replays[0]) or remember(self, done))
    train(algorithm, QUICK | {"hidden": [4], "updates_per_step": 0.01} | settings)
    return found[0]


def test_a_told_episode_ends_as_near_to_its_goal_as_the_real_ones_do(monkeypatch):
    replay = replay_of(monkeypatch, "sac", env=Near, steps=4000)
    assert replay.reach.ends and 0.099 < replay.reach.near < 0.1 < replay.reach.far < 0.101
    ring = replay.all[-1]
    told = ring.transitions(ring.draw(500, 0, latest=2000), Returns(1, 0.9, False, False))
    clear = np.abs(told.reward + 0.1) > 0.005
    assert ((told.discount == 0) == (told.reward > -0.1))[clear].all()
    assert ((told.discount == 0) & (told.reward < -0.01)).mean() > 0.1


def test_an_idle_agent_does_not_fill_the_replay_with_goals_that_it_began_at(monkeypatch):
    idle, moving = (replay_of(monkeypatch, "sac", env=Near, env_args={"pace": pace}, steps=2000) for pace in (0, 0.3))
    assert 0 < 4 * len(idle.all[-1]) < len(moving.all[-1])


def test_what_was_relabelled_is_inherited_where_episodes_go_on_at_their_goals():
    settings = QUICK | {"env": Bits, "env_args": {"count": 4, "ends": False}, "hidden": [4]}
    first = train("dqn", settings, steps=3000, out="first")
    second = train("dqn", settings, steps=1, replay_from=first)
    assert rows(second)[-1]["replay/hindsight"] >= rows(first)[-1]["replay/hindsight"] > 0


@pytest.mark.slow
def test_it_is_exact_with_workers_and_through_a_stop():
    settings = QUICK | {
        "env": f"{__file__}:Reach",
        "steps": 1500,
        "hidden": [8],
        "horizon": 5,
        "frames": 2,
        "n_step": 3,
    }

    def stop(row):
        if row["steps"] > 700:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("sac", settings, out="run", callback=stop)
    assert scrimmage.resume("run", workers=2, quiet=True).digest == train("sac", settings).digest


def test_a_compute_reward_may_take_only_batches():
    class Batched(Near):
        def compute_reward(self, achieved, desired, infos):
            if infos == {}:  # from its own step
                return super().compute_reward(achieved, desired, {})
            return np.array([-abs(achieved[row, 0] - desired[row, 0]) for row, _ in enumerate(infos)])

    single, batched = (train("sac", QUICK, env=env, steps=400, hidden=[4]) for env in (Near, Batched))
    assert rows(batched)[-1]["replay/hindsight"] and batched.digest == single.digest
    assert "hindsight" in scrimmage.check(Batched).notes[-1]


def test_values_do_not_rise_above_what_rewards_could_add_up_to():
    """A large entropy bonus stands in for the critics' errors, which take long to feed on each other."""
    settings = {"temperature": 1, "learn_temperature": False, "tau": 0.5, "gamma": 0.99, "hidden": [16], "steps": 900}
    last = rows(train("sac", QUICK | settings, env=Reach))[-1]
    assert last["loss/q"] < 3  # one step's entropy


def test_it_is_refused_without_goals_and_a_failing_compute_reward_is_named():
    class Broken(Reach):
        def compute_reward(self, achieved, desired, info):
            return super().compute_reward(achieved, desired, info) if not len(info) else 1 / 0

    with pytest.raises(InputError, match="achieved_goal"):
        train("sac", env="Pendulum-v1", hindsight=0.5)
    with pytest.raises(scrimmage.ScrimmageError, match=r"compute_reward.*ZeroDivisionError.*hindsight=0"):
        train("sac", env=Broken, steps=300)
