"""Exploring with noise that drifts at every pace (Eberhard et al., 2023), which leads much further than white noise."""

import math

import numpy as np

from scrimmage.core.protocols import Choice, Turn
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import mixed, normal
from scrimmage.nets.policy import NetworkPolicy

OCTAVES = 8
JUDGED, UNRELATED = 1024, 0.1  # rewards, and their likeness: three times what chance gives so many
_BITS = 24  # of a whole number that a memory holds exactly


def are_sparse(rewards: np.ndarray) -> bool | None:
    """Whether successive rewards of random play are unrelated, and so say nothing of where it is. None for too few.

    Only then is pink noise worth its cost, which is that it throws robots over.
    """
    if len(rewards) < JUDGED:
        return None
    sides = np.sign(rewards - np.median(rewards))
    return bool((sides[1:] * sides[:-1]).mean() < UNRELATED)


class PinkNoise:
    """Gives a squashed policy its noise, which with one octave is white.

    Its memory is the policy's, then a number for the life, and the life's age.
    """

    def __init__(self, policy: NetworkPolicy, octaves: int) -> None:
        self._policy = policy
        self._octaves = octaves
        self.populations = policy.populations
        self.memory_size = policy.memory_size + 2

    def act(self, turn: Turn) -> Choice:
        memory = turn.memory[:, : self.memory_size].copy()
        keys = _advance(memory, turn.key)
        choice = self._policy.act(turn._replace(key=keys), draw=lambda own, count: pink(own, count, self._octaves))
        memory[:, :-2] = choice.memory[:, : self.memory_size - 2]
        return choice._replace(memory=memory)


@kernel
def _advance(memory: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Counts a step in each life. Returns keys that hold the life's number, and below that its age."""
    found = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        if not 0 < memory[row, -1] < 2**_BITS - 1:
            memory[row, -2] = keys[row] % 2**_BITS
            memory[row, -1] = 0
        memory[row, -1] += 1
        found[row] = int(memory[row, -2]) << _BITS | int(memory[row, -1])
    return found


@kernel
def pink(keys: np.ndarray, count: int, octaves: int) -> np.ndarray:
    """Voss's method: a sum of normal numbers, which are drawn anew every 1, 2, 4... steps. Its variance is 1."""
    noise = np.zeros((len(keys), count))
    for row in range(len(keys)):
        age = keys[row] & (2**_BITS - 1)
        for octave in range(octaves):
            own = mixed(keys[row] >> _BITS, octave)
            period = (age + (own & 0xFFFF)) >> octave  # each octave begins at a place of its own
            for axis in range(count):
                noise[row, axis] += normal(own, period * count + axis) / math.sqrt(octaves)
    return noise
