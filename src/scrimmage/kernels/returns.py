"""Returns and advantages over a flat list of entries, in which each life's entries are adjacent."""

import numpy as np

from scrimmage.kernels.jit import kernel

# What follows an entry.
CONTINUES = 0  # a decision, and the next entry is what its agent saw next
TERMINAL = 1  # a decision that ended its life
SEEN = 2  # no decision: an observation to bootstrap from, at a time limit
PAUSED = 3  # the same at the end of a job; the row's next job begins with this observation


@kernel
def advantages(reward: np.ndarray, value: np.ndarray, kind: np.ndarray, gamma: float, lam: float) -> np.ndarray:
    """Generalised advantage estimates; zero for entries that are only seen."""
    result = np.empty(len(reward), np.float32)
    ahead = 0.0
    for t in range(len(reward) - 1, -1, -1):
        if kind[t] == CONTINUES:
            ahead = reward[t] + gamma * value[t + 1] - value[t] + gamma * lam * ahead
        else:
            ahead = reward[t] - value[t] if kind[t] == TERMINAL else 0.0
        result[t] = ahead
    return result


@kernel
def sum_of_squared_returns(reward: np.ndarray, kind: np.ndarray, gamma: float) -> float:
    """Over all decisions, the squared discounted sum of the rewards from there to the last adjacent entry."""
    squares = ahead = 0.0
    for t in range(len(reward) - 1, -1, -1):
        ahead = 0.0 if kind[t] >= SEEN else reward[t] + (gamma * ahead if kind[t] == CONTINUES else 0.0)
        squares += ahead * ahead
    return squares
