"""DQN's targets, loss and gradient for an MLP, compiled. `loss.py` is their oracle.

With several choices in one action, Q is the sum of a term for each.
"""

import numpy as np

from scrimmage.kernels import mlp
from scrimmage.kernels.jit import helper, kernel, variable

TD, Q = range(2)


@helper
def _terms(choices: np.ndarray, chosen: np.ndarray, dueling: bool, terms: np.ndarray) -> None:
    """Q is the sum of the outputs times these."""
    start = variable(0)
    for head in range(len(choices)):
        for option in range(start, start + choices[head]):
            terms[option] = -1.0 / choices[head] if dueling else 0.0
        terms[start + int(chosen[head])] += 1.0
        start += choices[head]
    if dueling:
        terms[start] = 1.0


@kernel
def best_values(
    picker: np.ndarray, valuer: np.ndarray, mask: np.ndarray, choices: np.ndarray, dueling: bool
) -> np.ndarray:
    """From two networks' outputs: the second's Q of the first's best legal action."""
    values = np.empty(len(picker), np.float32)
    chosen, terms = np.empty(len(choices), np.float32), np.empty(picker.shape[1], np.float32)
    for row in range(len(picker)):
        start, value = 0, 0.0
        for head in range(len(choices)):
            best = start
            for option in range(start, start + choices[head]):
                if mask[row, option] and (picker[row, option] > picker[row, best] or not mask[row, best]):
                    best = option
            chosen[head] = best - start
            start += choices[head]
        _terms(choices, chosen, dueling, terms)
        for output in range(len(terms)):
            value += terms[output] * valuer[row, output]
        values[row] = value
    return values


@kernel
def gradient(
    parameters: np.ndarray,
    sizes: np.ndarray,
    relu: bool,
    normaliser: np.ndarray,
    choices: np.ndarray,
    dueling: bool,
    inputs: np.ndarray,
    action: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    huber: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradient of the sum of the weighted losses; that sum and the mean Q; and the errors."""
    result, sums, errors = np.zeros(len(parameters), np.float32), np.zeros(2), np.empty(len(inputs), np.float32)
    lines, terms, rows = mlp.units(sizes), np.empty(sizes[-1], np.float32), np.arange(len(inputs))
    sheet, slopes = mlp.blank_sheet(lines), mlp.blank_sheet(lines)
    output_slopes = slopes[lines - sizes[-1] :]
    for start in range(0, len(inputs), mlp.BLOCK):
        block = rows[start : start + mlp.BLOCK]
        mlp.gather(inputs, block, normaliser, sheet[: sizes[0]])
        outputs = mlp.forward(parameters, sizes, relu, sheet, len(block))
        for column in range(len(block)):
            row, q = block[column], 0.0
            _terms(choices, action[row], dueling, terms)
            for output in range(len(terms)):
                q += terms[output] * outputs[output, column]
            errors[row] = error = q - target[row]
            slope = min(max(error, -huber), huber)
            sums[TD] += weight[row] * slope * (error - slope / 2)
            sums[Q] += q / len(inputs)
            for output in range(len(terms)):
                output_slopes[output, column] = weight[row] * slope * terms[output]
        mlp.backward(parameters, sizes, relu, sheet, slopes, len(block), result)
    return result, sums, errors
