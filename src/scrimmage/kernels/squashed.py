"""A diagonal Gaussian that is squashed by tanh. A row of `outputs` holds its means, and then its log deviations."""

import numpy as np

from scrimmage.kernels.elementary import LOG_TWO, exp, log
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.sampling import LOG_ROOT_TWO_PI

LEAST_LOG_STD, MOST_LOG_STD = -7.0, 2.0


@helper
def _log_std(output: float) -> float:
    return min(max(np.float64(output), LEAST_LOG_STD), MOST_LOG_STD)


@kernel
def draw(outputs: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From [rows, axes] standard normal noise: the actions, their log-probabilities, and the noise times deviations."""
    rows, axes = noise.shape
    actions = np.empty((rows, axes), np.float32)
    log_probs = np.empty(rows, np.float32)
    offsets = np.empty((rows, axes), np.float32)
    for row in range(rows):
        log_prob = 0.0
        for axis in range(axes):
            z = noise[row, axis]
            log_std = _log_std(outputs[row, axes + axis])
            offsets[row, axis] = exp(log_std) * z
            x = outputs[row, axis] + offsets[row, axis]
            small = exp(-2.0 * abs(x))
            actions[row, axis] = np.copysign((1.0 - small) / (1.0 + small), x)
            log_slope = 2.0 * (LOG_TWO - abs(x) - log(1.0 + small))  # of tanh, in a form that is stable for large x
            log_prob -= 0.5 * z * z + log_std + LOG_ROOT_TWO_PI + log_slope
        log_probs[row] = log_prob
    return actions, log_probs, offsets


@kernel
def backward(
    outputs: np.ndarray, actions: np.ndarray, offsets: np.ndarray, action_grads: np.ndarray, log_prob_grads: np.ndarray
) -> np.ndarray:
    """The gradient of the outputs, from those of the actions and their log-probabilities, with the noise held."""
    rows, axes = actions.shape
    grads = np.empty(outputs.shape, np.float32)
    for row in range(rows):
        for axis in range(axes):
            action = actions[row, axis]
            grad = action_grads[row, axis] * (1.0 - action * action) + log_prob_grads[row] * 2.0 * action
            log_std_grad = grad * offsets[row, axis] - log_prob_grads[row]
            output = outputs[row, axes + axis]
            leads_out = output < LEAST_LOG_STD if log_std_grad > 0 else output > MOST_LOG_STD
            grads[row, axis] = grad
            grads[row, axes + axis] = 0.0 if leads_out else log_std_grad  # past a limit it may only come back
    return grads
