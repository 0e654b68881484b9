"""Comparing the scores of independent runs, after Agarwal et al. (2021)."""

from collections.abc import Callable

import numpy as np

from scrimmage.core.seeds import stream

RESAMPLES = 50_000
MOST_NUMBERS = 2**22  # resampled at once


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Along the last axis, without the lowest and the highest quarter, rounded down."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def improvement(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the pairs of runs in which the first scores higher. Ties count half."""
    return (np.sign(scores[..., :, None] - others[..., None, :]).mean((-1, -2)) + 1) / 2


def bootstrap(statistic: Callable[..., np.ndarray], *samples: np.ndarray) -> tuple[float, float]:
    """A 95% interval, from drawing each sample's runs again."""
    generator = stream("bootstrap")
    piece = max(MOST_NUMBERS // int(np.prod([len(own) for own in samples])), 1)
    found = [
        statistic(*(generator.choice(own, (min(piece, RESAMPLES - done), len(own))) for own in samples))
        for done in range(0, RESAMPLES, piece)
    ]
    low, high = np.percentile(np.concatenate(found), [2.5, 97.5]).tolist()
    return low, high
