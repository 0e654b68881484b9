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
    # Flat arrays and short loops, which the compiler turns into vector instructions.
    means = outputs[:, :axes].copy().reshape(-1)
    raw = outputs[:, axes:].copy().reshape(-1)
    z = noise.reshape(-1)
    actions = np.empty(len(z), np.float32)
    offsets = np.empty(len(z), np.float32)
    surprises = np.empty(len(z))
    for i in range(len(z)):
        offsets[i] = exp(_log_std(raw[i])) * z[i]
    for i in range(len(z)):
        x = means[i] + offsets[i]
        small = exp(-2.0 * abs(x))
        actions[i] = np.copysign((1.0 - small) / (1.0 + small), x)
        log_slope = 2.0 * (LOG_TWO - abs(x) - log(1.0 + small))  # of tanh, in a form that is stable for large x
        surprises[i] = 0.5 * z[i] * z[i] + _log_std(raw[i]) + LOG_ROOT_TWO_PI + log_slope
    log_probs = np.empty(rows, np.float32)
    for row in range(rows):
        log_prob = 0.0
        for i in range(row * axes, (row + 1) * axes):
            log_prob -= surprises[i]
        log_probs[row] = log_prob
    return actions.reshape(rows, axes), log_probs, offsets.reshape(rows, axes)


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
