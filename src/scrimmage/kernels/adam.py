"""Gradient clipping and Adam, on flat arrays."""

import math

import numpy as np

from scrimmage.kernels.elementary import exp, log
from scrimmage.kernels.jit import kernel

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-5
SUMS = 256  # side by side, so that no addition waits for the last


@kernel
def adam_step(
    parameters: np.ndarray, moments: np.ndarray, gradient: np.ndarray, step: int, rate: float, max_norm: float
) -> float:
    """Changes `parameters` and the [2, n] `moments` in place. Returns the gradient's norm before clipping."""
    squares = np.zeros(SUMS)
    for start in range(0, len(gradient), SUMS):
        stretch = gradient[start : start + SUMS]
        for place in range(len(stretch)):
            squares[place] += np.float64(stretch[place]) * stretch[place]
    total = 0.0
    for part in squares:
        total += part
    norm = math.sqrt(total)
    shrink = np.float32(min(1.0, max_norm / (norm + 1e-6)))
    size = np.float32(rate / (1.0 - exp(step * log(BETA_1))))
    unbias = np.float32(1.0 / (1.0 - exp(step * log(BETA_2))))
    first = moments[0]
    second = moments[1]
    zero = np.float32(0.0)
    for i in range(len(gradient)):
        grad = gradient[i] * shrink
        mean = first[i] + np.float32(1.0 - BETA_1) * (grad - first[i])
        square = second[i] + np.float32(1.0 - BETA_2) * (grad * grad - second[i])
        # The moments of a dead unit would decay into denormal numbers, which are very slow.
        first[i] = zero if abs(mean) < np.float32(1e-30) else mean
        second[i] = zero if square < np.float32(1e-30) else square
        moved = parameters[i] - size * mean / (np.sqrt(square * unbias) + np.float32(EPSILON))
        parameters[i] = zero if abs(moved) < np.float32(1e-20) else moved  # so would decayed weights
    return norm


@kernel
def approach(parameters: np.ndarray, others: np.ndarray, share: float) -> None:
    """Moves the parameters by a share of the way to the others, in place."""
    for i in range(len(parameters)):
        parameters[i] += np.float32(share) * (others[i] - parameters[i])
