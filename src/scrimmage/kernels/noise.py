"""Random numbers as pure functions of a 64-bit key (SplitMix64), so no generator has to be saved."""

import math

import numpy as np

from scrimmage.kernels.elementary import log, sine_and_cosine
from scrimmage.kernels.jit import helper, kernel


@helper
def mixed(key: int, index: int) -> int:
    """The `index`-th key that follows from `key`."""
    z = np.uint64(key) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@helper
def uniform(key: int, index: int) -> float:
    """In [0, 1)."""
    return float(np.uint64(mixed(key, index)) >> np.uint64(11)) / 2.0**53


@helper
def next_uniform(dice: np.ndarray) -> float:
    """For a search that cannot number its draws. `dice` holds a key, and the count of draws so far."""
    dice[1] += 1
    return uniform(dice[0], dice[1])


@helper
def normal(key: int, index: int) -> float:
    own = mixed(key, index)
    return math.sqrt(-2.0 * log(1.0 - uniform(own, 0))) * sine_and_cosine(2.0 * math.pi * uniform(own, 1))[1]


@kernel
def draws(keys: np.ndarray, count: int, gumbel: bool) -> np.ndarray:
    """So many numbers for each key, from the standard Gumbel distribution or else the normal one."""
    drawn = np.empty((len(keys), count))
    for row, key in enumerate(keys):
        for index in range(count):
            drawn[row, index] = -log(-log(uniform(key, index) + 1e-300)) if gumbel else normal(key, index)
    return drawn


@kernel
def following(keys: np.ndarray) -> np.ndarray:
    """A new key for each, which is not negative."""
    new = np.empty_like(keys)
    for row, key in enumerate(keys):
        new[row] = mixed(~key, 0) & (2**62 - 1)
    return new
