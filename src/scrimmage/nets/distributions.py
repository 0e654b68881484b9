"""What an actor's outputs mean: a distribution over actions, or their Q values. Each gives its own gradient.

An action is a row with the option of each discrete choice, and then its continuous numbers.
"""

from functools import partial

import numpy as np

from scrimmage.kernels import distributions, squashed
from scrimmage.kernels.jit import kernel

_evaluate = kernel(distributions.evaluate)
_backward = kernel(distributions.backward)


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
        rows = np.arange(len(outputs))
        self.log_prob, self.entropy, probabilities, surprises = _evaluate(choices, outputs, log_std, mask, action, rows)
        self._backward = partial(_backward, choices, outputs, log_std, action, rows, probabilities, surprises)

    def backward(self, log_prob_grad: np.ndarray, entropy_grad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of `outputs` and `log_std`, from the [rows] gradients of `log_prob` and `entropy`."""
        return self._backward(np.asarray(log_prob_grad, float), np.asarray(entropy_grad, float))


class SquashedGaussian:
    """An action drawn as tanh(mean + deviation * noise), so that gradients flow through it.

    `outputs` is [rows, 2 * continuous]: the means, then the log deviations. `noise` is [rows, continuous].
    """

    action: np.ndarray  # [rows, continuous], between -1 and 1
    log_prob: np.ndarray  # [rows]

    def __init__(self, outputs: np.ndarray, noise: np.ndarray) -> None:
        self._outputs = np.ascontiguousarray(outputs)
        self.action, self.log_prob, self._offsets = squashed.draw(
            self._outputs, np.ascontiguousarray(noise, np.float32)
        )

    def backward(self, action_grad: np.ndarray, log_prob_grad: np.ndarray) -> np.ndarray:
        """The gradient of `outputs`, from those of `action` and `log_prob`."""
        grads = (np.ascontiguousarray(own, np.float32) for own in (action_grad, log_prob_grad))
        return squashed.backward(self._outputs, self.action, self._offsets, *grads)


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

    def margin_gradient(self, action: np.ndarray, margin: float) -> np.ndarray:
        """Of how far each row's action is from being better than every other by `margin`."""
        lowered = self._outputs.copy()
        columns = action.astype(np.int64) + np.cumsum(self._choices) - self._choices
        lowered[np.arange(len(action))[:, None], columns] -= margin
        rival = _best_action(self._choices, lowered, np.ones((len(action), self._choices.sum()), bool))
        return np.asarray(self.of(rival)[1] - self.of(action)[1])


@kernel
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


@kernel
def _q(choices: np.ndarray, outputs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    q = np.zeros(len(outputs))
    grads = np.ones(outputs.shape, np.float32)
    is_dueling = outputs.shape[1] > choices.sum()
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
