"""The side of stable-baselines3 and of sbx in speed.py. It prints one JSON line.

python baselines.py stable_baselines3|sbx TASK THREADS-OR-SEED
"""

import importlib
import json
import sys
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack

library, task, number = importlib.import_module(sys.argv[1]), sys.argv[2], int(sys.argv[3])
IS_SBX = library.__name__ == "sbx"
TANH = importlib.import_module("flax.linen").tanh if IS_SBX else torch.nn.Tanh
NETWORKS = {"net_arch": {"pi": [64, 64], "vf": [64, 64]}, "activation_fn": TANH}


class Batched(VecEnv):
    """Gymnasium's NumPy CartPole. It resets a step late, which is fine for timing."""

    def __init__(self, count):
        self.env = gym.make_vec("CartPole-v1", count, vectorization_mode="vector_entry_point")
        super().__init__(count, self.env.single_observation_space, self.env.single_action_space)

    def reset(self):
        return self.env.reset(seed=0)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observation, reward, ended, cut, _ = self.env.step(self.actions)
        return observation, reward, ended | cut, [{} for _ in range(self.num_envs)]

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    close = set_attr = env_method = lambda *arguments, **options: None


class EachRound(BaseCallback):
    def __init__(self, go_on):
        super().__init__()
        self.go_on, self.going = go_on, True

    def _on_rollout_start(self):
        self.going = self.go_on(self.model.num_timesteps)

    def _on_step(self):
        return self.going


def speed(model, warm_steps, seconds):
    marks = []

    def go_on(steps):
        marks.extend([(time.perf_counter(), steps)] * (steps >= warm_steps))
        return not marks or marks[-1][0] - marks[0][0] < seconds

    model.learn(10**9, EachRound(go_on))
    return {"steps_per_second": (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])}


def cartpole(env):
    model = library.PPO("MlpPolicy", env, n_steps=128, n_epochs=4, batch_size=2048, policy_kwargs=NETWORKS)
    return speed(model, 2 * 8192, 5)


def emulator(game, **arguments):
    import ale_py

    gym.register_envs(ale_py)
    return gym.make(game, **arguments)


def tennis():
    """On 4 emulators in one process, its best layout."""
    env = VecFrameStack(DummyVecEnv([lambda: emulator("ALE/Tennis-v5", obs_type="ram")] * 4), 5)
    model = library.DQN(
        "MlpPolicy", env, batch_size=128, train_freq=1, buffer_size=100_000, learning_starts=200,
        exploration_initial_eps=0.1, exploration_final_eps=0.1, policy_kwargs={"net_arch": [128, 100]},
    )  # fmt: skip
    return speed(model, 400, 8)


def pixels(layout):
    def make():
        return gym.wrappers.AtariPreprocessing(emulator("ALE/Pong-v5", frameskip=1), grayscale_newaxis=True)

    env = VecFrameStack(layout([make] * 8), 4)
    return speed(library.PPO("CnnPolicy", env, n_steps=128, n_epochs=4, batch_size=256), 1024, 8)


def solve(seed):
    """RL Zoo's tuned settings, until 10 greedy episodes average 475. Tried every 2,560 steps, off the clock."""
    model = library.PPO(
        "MlpPolicy", make_vec_env("CartPole-v1", 8, seed=seed), n_steps=32, batch_size=256, gae_lambda=0.8, gamma=0.98,
        n_epochs=20, learning_rate=lambda left: 1e-3 * left,
        clip_range=0.2 if IS_SBX else lambda left: 0.2 * left, policy_kwargs=NETWORKS, seed=seed,
    )  # fmt: skip
    test, found = gym.make_vec("CartPole-v1", 10, vectorization_mode="vector_entry_point"), {"off_the_clock": 0.0}

    def go_on(steps):
        if not steps or steps % 2560:
            return True
        began, observation, alive, total = time.perf_counter(), test.reset(seed=steps)[0], np.ones(10, bool), 0
        while alive.any():
            observation, _, ended, cut, _ = test.step(model.predict(observation, deterministic=True)[0])
            total += alive.sum()
            alive &= ~(ended | cut)
        found["off_the_clock"] += time.perf_counter() - began
        return total < 4750

    model.learn(100_000, EachRound(go_on))
    return found


def cheetah(every):
    """The usual SAC. Its updates come so many at a time."""
    model = library.SAC("MlpPolicy", "HalfCheetah-v5", learning_starts=500, train_freq=every, gradient_steps=every)
    return speed(model, 1000, 15)


def gallop(seed):
    """Its defaults, until 3 greedy episodes average 5,000. Tried every 5,000 steps, off the clock."""
    model = library.SAC("MlpPolicy", "HalfCheetah-v5", seed=seed)
    test, found = make_vec_env("HalfCheetah-v5", 3, seed=seed + 1000), {"off_the_clock": 0.0}

    def go_on(steps):
        if not steps or steps % 5000:
            return True
        began, (score, _) = time.perf_counter(), evaluate_policy(model, test, 3)
        found.update(off_the_clock=found["off_the_clock"] + time.perf_counter() - began, steps=steps)
        print(f"{steps:,} steps: {score:,.0f}", file=sys.stderr)
        return score < 5000

    model.learn(300_000, EachRound(go_on))
    return found


torch.set_num_threads(1 if task in ("solve", "gallop") else number)  # one thread is its best on small minibatches
tasks = {
    "solve": lambda: solve(number),
    "batched": lambda: cartpole(Batched(64)),
    "stock": lambda: cartpole(make_vec_env("CartPole-v1", 64)),
    "cheetah": lambda: cheetah(1),
    "cheetah-in-bursts": lambda: cheetah(16),
    "gallop": lambda: gallop(number),
    "tennis": tennis,
    "pixels": lambda: pixels(DummyVecEnv),
    "pixels-in-processes": lambda: pixels(lambda makers: SubprocVecEnv(makers, "fork")),
}
print(json.dumps(tasks[task]()))
