"""The environments of chaos.py. During its stages they are slow, so that faults find the workers at work."""

import os
import runpy
import time
from pathlib import Path

import gymnasium

PAUSE = 0.001 if "CHAOS_STAGE" in os.environ else 0


def _paced(name):
    return gymnasium.wrappers.TransformReward(gymnasium.make(name), lambda reward: time.sleep(PAUSE) or reward)


def pendulum():
    return _paced("Pendulum-v1")


def cartpole():
    return _paced("CartPole-v1")


class Hex(runpy.run_path(Path(__file__).parents[1] / "examples/hex.py")["Hex"]):
    def step(self, action):
        time.sleep(PAUSE / 3)  # a search of two simulations steps three times
        super().step(action)
