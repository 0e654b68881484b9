"""Drawing actions from a policy's outputs: masked categorical choices, then a diagonal Gaussian."""

import numpy as np

from scrimmage.kernels.elementary import exp, log
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import normal, uniform
from scrimmage.kernels.simd import address

LOG_ROOT_TWO_PI = 0.9189385332046727


@helper
def masked_softmax(
    logits: np.ndarray, mask: np.ndarray, rows: np.ndarray | None, choices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each option's probability, and the [rows, choices] logs of the normalising sums. `rows` are the mask's, or all.

    The exponentials and the logarithms have loops of their own, which are vectorised.
    """
    probabilities = np.zeros(logits.shape)
    tops = np.empty((len(logits), len(choices)))
    masses = np.empty((len(logits), len(choices)))
    for row in range(len(logits)):
        legal = row if rows is None else rows[row]
        start = 0
        for head in range(len(choices)):
            top = -np.inf
            for option in range(start, start + choices[head]):
                top = max(top, logits[row, option] if mask[legal, option] else -np.inf)
            for option in range(start, start + choices[head]):
                probabilities[row, option] = logits[row, option] - top if mask[legal, option] else -np.inf
            tops[row, head] = top
            start += choices[head]
    flat = address(probabilities, 0)
    for index in range(len(logits) * logits.shape[1]):
        flat[index] = exp(flat[index])
    for row in range(len(logits)):
        start = 0
        for head in range(len(choices)):
            mass = 0.0
            for option in range(start, start + choices[head]):
                mass += probabilities[row, option]
            for option in range(start, start + choices[head]):
                probabilities[row, option] /= mass
            masses[row, head] = mass
            start += choices[head]
    for index in range(len(logits) * len(choices)):
        address(tops, 0)[index] += log(address(masses, 0)[index])
    return probabilities, tops


@kernel
def sample(
    outputs: np.ndarray, mask: np.ndarray, choices: np.ndarray, log_std: np.ndarray, keys: np.ndarray, greedy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Actions and their log-probabilities. `choices` holds the number of options of each choice."""
    actions = np.empty((len(outputs), len(choices) + len(log_std)), np.float32)
    log_probs = np.empty(len(outputs), np.float32)
    probabilities, log_masses = masked_softmax(outputs, mask, None, choices)
    for row in range(len(outputs)):
        start = 0
        log_prob = 0.0
        for head in range(len(choices)):
            stop = start + choices[head]
            chosen = -1
            left = uniform(keys[row], head)
            for option in range(start, stop):
                if mask[row, option]:
                    if chosen < 0 or (outputs[row, option] > outputs[row, chosen] if greedy else left >= 0.0):
                        chosen = option
                    left -= probabilities[row, option]
            actions[row, head] = chosen - start
            log_prob += outputs[row, chosen] - log_masses[row, head]
            start = stop
        for axis in range(len(log_std)):
            z = 0.0 if greedy else normal(keys[row], len(choices) + axis)
            actions[row, len(choices) + axis] = outputs[row, start + axis] + z * exp(np.float64(log_std[axis]))
            log_prob -= 0.5 * z * z + log_std[axis] + LOG_ROOT_TWO_PI
        log_probs[row] = log_prob
    return actions, log_probs


@kernel
def sample_uniformly(mask: np.ndarray, choices: np.ndarray, continuous: int, keys: np.ndarray) -> np.ndarray:
    actions = np.empty((len(mask), len(choices) + continuous), np.float32)
    for row in range(len(mask)):
        start = 0
        for head in range(len(choices)):
            legal = 0
            for option in range(choices[head]):
                if mask[row, start + option]:
                    legal += 1
                    if uniform(keys[row], start + option) * legal < 1.0:
                        actions[row, head] = option
            start += choices[head]
        for axis in range(continuous):
            actions[row, len(choices) + axis] = 2.0 * uniform(keys[row], start + axis) - 1.0
    return actions
