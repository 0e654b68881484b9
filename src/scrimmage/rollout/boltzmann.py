"""Exploring by a softmax over Q."""

import numpy as np

from scrimmage.core.protocols import Choice, Turn
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import uniform
from scrimmage.kernels.sampling import masked_softmax
from scrimmage.nets.policy import NetworkPolicy

_OWN_DRAW = 2**40  # past the policy's


class Boltzmann:
    def __init__(self, policy: NetworkPolicy, temperature: float, share: float, top_p: float) -> None:
        self._policy = policy
        self._temperature = temperature
        self._share = share
        self._top_p = top_p
        self.memory_size = policy.memory_size
        self.populations = policy.populations

    def act(self, turn: Turn) -> Choice:
        return self._policy.act(turn, self._adjust)

    def _adjust(
        self, q: np.ndarray, mask: np.ndarray, choices: np.ndarray, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        logits = q / np.float32(self._temperature)
        return logits, nucleus(logits, mask, choices, keys, self._share, self._top_p)


@kernel
def nucleus(
    logits: np.ndarray, mask: np.ndarray, choices: np.ndarray, keys: np.ndarray, share: float, top_p: float
) -> np.ndarray:
    """The fewest best options of each choice that hold `top_p`. In all but a `share` of the rows, the best alone."""
    kept = np.zeros_like(mask)
    probabilities, _ = masked_softmax(logits, mask, None, choices)
    for row, chances in enumerate(probabilities):
        start = 0
        wanted = top_p if uniform(keys[row], _OWN_DRAW) < share else 0.0
        for options in choices:
            for option in range(start, start + options):
                better = 0.0
                for other in range(start, start + options if mask[row, option] else 0):
                    if chances[other] > chances[option] or (chances[other] == chances[option] and other < option):
                        better += chances[other]
                kept[row, option] = mask[row, option] and (better < wanted or not better)
            start += options
    return kept
