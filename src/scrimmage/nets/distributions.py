"""What an actor's outputs mean: a distribution over actions, or their Q values. Each gives its own gradient.

An action is a row with the option of each discrete choice, and then its continuous numbers.
"""

import math

import numpy as np

from scrimmage.kernels.jit import brief_kernel, helper, variable
from scrimmage.kernels.sampling import LOG_ROOT_TWO_PI, masked_softmax


class ActionDistribution:
    """A masked categorical distribution for each choice, and a diagonal Gaussian, at the actions that were taken.

    `choices` holds each choice's number of options. `outputs` is [rows, options + continuous], `log_std` is
    [continuous], `mask` is [rows, options], and `action` is [rows, choices + continuous].
    """

    log_prob: np.ndarray  # [rows]
    entropy: np.ndarray  # [rows]

    def __init__(
        self, choices: np.ndarray, outputs: np.ndarray, log_std: np.ndarray, mask: np.ndarray, action: np.ndarray
    ) -> None:
        outputs = np.ascontiguousarray(outputs)
        self.log_prob, self.entropy, probabilities, surprises = _evaluate(choices, outputs, log_std, mask, action)
        self._arguments = choices, outputs, log_std, action, probabilities, surprises

    def backward(self, log_prob_grad: np.ndarray, entropy_grad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of `outputs` and `log_std`, from the [rows] gradients of `log_prob` and `entropy`."""
        return _backward(*self._arguments, log_prob_grad, entropy_grad)


@brief_kernel
def _evaluate(
    choices: np.ndarray, outputs: np.ndarray, log_std: np.ndarray, mask: np.ndarray, action: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Also each option's probability, and its log-probability plus its choice's entropy."""
    log_probs = np.zeros(len(outputs))
    entropies = np.zeros(len(outputs))
    probabilities = np.empty(outputs.shape)
    surprises = np.empty(outputs.shape)
    logits = np.empty(outputs.shape[1], np.float32)  # one row's, since a view of each would cost more than a copy
    softmax = np.empty(outputs.shape[1])
    for row in range(len(outputs)):
        for option in range(len(logits)):
            logits[option] = outputs[row, option]
        start = variable(0)
        for head in range(len(choices)):
            stop = start + choices[head]
            log_mass = masked_softmax(logits, mask, row, start, stop, softmax)
            log_probs[row] += logits[start + int(action[row, head])] - log_mass
            entropy = 0.0
            for option in range(start, stop):
                entropy -= softmax[option] * (logits[option] - log_mass)
            for option in range(start, stop):
                probabilities[row, option] = softmax[option]
                surprises[row, option] = logits[option] - log_mass + entropy
            entropies[row] += entropy
            start = stop
        for axis in range(len(log_std)):
            z = (action[row, len(choices) + axis] - logits[start + axis]) * math.exp(-log_std[axis])
            log_probs[row] -= 0.5 * z * z + log_std[axis] + LOG_ROOT_TWO_PI
            entropies[row] += 0.5 + log_std[axis] + LOG_ROOT_TWO_PI
    return log_probs, entropies, probabilities, surprises


@brief_kernel
def _backward(
    choices: np.ndarray,
    outputs: np.ndarray,
    log_std: np.ndarray,
    action: np.ndarray,
    probabilities: np.ndarray,
    surprises: np.ndarray,
    log_prob_grad: np.ndarray,
    entropy_grad: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    grads = np.empty(outputs.shape, np.float32)
    log_std_grad = np.zeros(len(log_std), np.float32)
    for row in range(len(outputs)):
        start = 0
        for head in range(len(choices)):
            chosen = start + int(action[row, head])
            for option in range(start, start + choices[head]):
                p = probabilities[row, option]
                from_log_prob = log_prob_grad[row] * ((option == chosen) - p)
                grads[row, option] = from_log_prob - entropy_grad[row] * p * surprises[row, option]
            start += choices[head]
        for axis in range(len(log_std)):
            precision = math.exp(-log_std[axis])
            z = (action[row, len(choices) + axis] - outputs[row, start + axis]) * precision
            grads[row, start + axis] = log_prob_grad[row] * z * precision
            log_std_grad[axis] += log_prob_grad[row] * (z * z - 1.0) + entropy_grad[row]
    return grads, log_std_grad


@brief_kernel
def exp(x: np.ndarray) -> np.ndarray:
    """NumPy's own has other last bits on AVX-512 than on AVX2."""
    result = np.empty(len(x))
    for index in range(len(x)):
        result[index] = math.exp(x[index])
    return result


class QValues:
    """Q from [rows, options] outputs, or with a dueling head from [rows, options + 1], whose last is the state's value.

    With several choices in one action, Q is the sum of a term for each.
    """

    def __init__(self, choices: np.ndarray, outputs: np.ndarray) -> None:
        self._choices = choices
        self._outputs = np.ascontiguousarray(outputs)

    def best_action(self, mask: np.ndarray) -> np.ndarray:
        """[rows, choices], among the options that the [rows, options] mask allows."""
        return _best_action(self._choices, self._outputs, mask)

    def of(self, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's Q of its action, and the gradient of that with respect to the row's outputs."""
        return _q(self._choices, self._outputs, action)


@brief_kernel
def _best_action(choices: np.ndarray, outputs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    action = np.empty((len(outputs), len(choices)), np.float32)
    for row in range(len(outputs)):
        start = 0
        for head in range(len(choices)):
            best = start
            for option in range(start, start + choices[head]):
                if mask[row, option] and (outputs[row, option] > outputs[row, best] or not mask[row, best]):
                    best = option
            action[row, head] = best - start
            start += choices[head]
    return action


@brief_kernel
def _q(choices: np.ndarray, outputs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    q = np.zeros(len(outputs))
    grads = np.ones(outputs.shape, np.float32)
    is_dueling = outputs.shape[1] > _total(choices)
    for row in range(len(outputs)):
        start = 0
        for head in range(len(choices)):
            for option in range(start, start + choices[head]):
                grads[row, option] = -1.0 / choices[head] if is_dueling else 0.0
            grads[row, start + int(action[row, head])] += 1.0
            start += choices[head]
        for output in range(outputs.shape[1]):
            q[row] += grads[row, output] * outputs[row, output]
    return q, grads


@helper
def _total(choices: np.ndarray) -> int:
    options = 0
    for count in choices:
        options += count
    return options
