"""The log-probability and entropy of masked categorical choices and a diagonal Gaussian, and their gradients."""

import numpy as np

from scrimmage.kernels.elementary import exp
from scrimmage.kernels.jit import helper
from scrimmage.kernels.sampling import LOG_ROOT_TWO_PI, masked_softmax


@helper
def evaluate(
    choices: np.ndarray,
    outputs: np.ndarray,
    log_std: np.ndarray,
    mask: np.ndarray,
    action: np.ndarray,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The log-probability and the entropy, where `outputs` are those of these `rows` of `mask` and `action`.

    For `backward`, it also gives each option's probability, and its log-probability plus its choice's entropy.
    """
    log_probs = np.zeros(len(outputs))
    entropies = np.zeros(len(outputs))
    probabilities, log_masses = masked_softmax(outputs, mask, rows, choices)
    surprises = np.empty(outputs.shape)
    for row in range(len(outputs)):
        start = 0
        for head in range(len(choices)):
            stop = start + choices[head]
            log_mass = log_masses[row, head]
            log_probs[row] += outputs[row, start + int(action[rows[row], head])] - log_mass
            entropy = 0.0
            for option in range(start, stop):
                entropy -= probabilities[row, option] * (outputs[row, option] - log_mass)
            for option in range(start, stop):
                surprises[row, option] = outputs[row, option] - log_mass + entropy
            entropies[row] += entropy
            start = stop
        for axis in range(len(log_std)):
            z = (action[rows[row], len(choices) + axis] - outputs[row, start + axis]) * exp(-np.float64(log_std[axis]))
            log_probs[row] -= 0.5 * z * z + log_std[axis] + LOG_ROOT_TWO_PI
            entropies[row] += 0.5 + log_std[axis] + LOG_ROOT_TWO_PI
    return log_probs, entropies, probabilities, surprises


@helper
def backward(
    choices: np.ndarray,
    outputs: np.ndarray,
    log_std: np.ndarray,
    action: np.ndarray,
    rows: np.ndarray,
    probabilities: np.ndarray,
    surprises: np.ndarray,
    log_prob_grad: np.ndarray,
    entropy_grad: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `outputs` and `log_std`, from those of the log-probabilities and the entropies."""
    grads = np.empty(outputs.shape, np.float32)
    log_std_grad = np.zeros(len(log_std), np.float32)
    for row in range(len(outputs)):
        start = 0
        for head in range(len(choices)):
            chosen = start + int(action[rows[row], head])
            for option in range(start, start + choices[head]):
                p = probabilities[row, option]
                from_log_prob = log_prob_grad[row] * ((option == chosen) - p)
                grads[row, option] = from_log_prob - entropy_grad[row] * p * surprises[row, option]
            start += choices[head]
        for axis in range(len(log_std)):
            precision = exp(-np.float64(log_std[axis]))
            z = (action[rows[row], len(choices) + axis] - outputs[row, start + axis]) * precision
            grads[row, start + axis] = log_prob_grad[row] * z * precision
            log_std_grad[axis] += log_prob_grad[row] * (z * z - 1.0) + entropy_grad[row]
    return grads, log_std_grad
