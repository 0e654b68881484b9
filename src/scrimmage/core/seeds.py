"""Every random draw comes from a seed derived here, so adjacent run seeds share nothing."""

import hashlib
from typing import Literal

import numpy as np

Purpose = Literal["play", "select", "score", "evaluate"]

# Episode seeds fit the 31 bits that any environment accepts. Training, the evaluations that select
# and score a run's best agent, and a user's own evaluations each draw from their own range.
_RANGES = {"evaluate": (0, 2**29), "select": (2**29, 2**30), "score": (2**29, 2**30), "play": (2**30, 2**31)}


def derive(*key: int | str) -> int:
    """A 63-bit seed for a key such as (run seed, purpose, round, index)."""
    text = "/".join(map(str, key))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


def stream(*key: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(*key))


def is_for_training(episode_seed: int) -> bool:
    return episode_seed >= _RANGES["play"][0]


def episode_seeds(seed: int, purpose: Purpose, shape: int | tuple[int, ...]) -> np.ndarray:
    return stream(seed, purpose).integers(*_RANGES[purpose], size=shape, dtype=np.int64)
