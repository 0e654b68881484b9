"""PPO's loss and its gradient for two MLPs, in one compiled call. `loss.py` is its oracle."""

import math

import numpy as np

from scrimmage.kernels import mlp
from scrimmage.kernels.jit import helper, kernel, variable
from scrimmage.kernels.sampling import LOG_ROOT_TWO_PI, masked_softmax

POLICY, VALUE, ENTROPY, KL, CLIPPED, VALID, INVALID_MOVES, IMITATION, TAUGHT = range(9)


@helper
def _policy_slopes(
    outputs: np.ndarray,
    choices: np.ndarray,
    log_std: np.ndarray,
    mask: np.ndarray,
    action: np.ndarray,
    old_log_prob: np.ndarray,
    taught: np.ndarray,
    advantage: np.ndarray,
    rows: np.ndarray,
    clip: float,
    entropy_bonus: float,
    imitation_weight: float,
    share: float,
    slopes: np.ndarray,
    log_std_gradient: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Writes d loss / d output for a block. `share` is the weight of one row in the loss."""
    logits = np.empty(len(outputs), np.float32)
    probabilities = np.empty(len(outputs))
    log_masses, entropies = np.empty(len(choices)), np.empty(len(choices))
    for column in range(len(rows)):
        row = rows[column]
        played = 0.0 if taught[row] else 1.0
        entropy_weight = played * entropy_bonus
        for unit in range(len(outputs)):
            logits[unit] = outputs[unit, column]

        start, log_prob = variable(0), 0.0
        for head in range(len(choices)):
            stop = start + choices[head]
            log_masses[head] = masked_softmax(logits, mask, row, start, stop, probabilities)
            log_prob += logits[start + int(action[row, head])] - log_masses[head]
            entropies[head] = 0.0
            for option in range(start, stop):
                entropies[head] -= probabilities[option] * (logits[option] - log_masses[head])
            sums[ENTROPY] += played * entropies[head]
            start = stop
        for axis in range(len(log_std)):
            z = (action[row, len(choices) + axis] - logits[start + axis]) * math.exp(-log_std[axis])
            log_prob -= 0.5 * z * z + log_std[axis] + LOG_ROOT_TWO_PI
            sums[ENTROPY] += played * (0.5 + log_std[axis] + LOG_ROOT_TWO_PI)

        if taught[row]:
            sums[IMITATION] -= log_prob
            sums[TAUGHT] += 1
            pull = -imitation_weight * share  # d loss / d log_prob
        else:
            log_ratio = log_prob - old_log_prob[row]
            ratio = math.exp(log_ratio)
            gain, clipped_gain = ratio * advantage[row], min(max(ratio, 1.0 - clip), 1.0 + clip) * advantage[row]
            sums[POLICY] -= min(gain, clipped_gain)
            sums[KL] += ratio - 1.0 - log_ratio
            sums[CLIPPED] += abs(ratio - 1.0) > clip
            pull = 0.0 if clipped_gain < gain else -gain * share

        start = variable(0)
        for head in range(len(choices)):
            chosen = start + int(action[row, head])
            for option in range(start, start + choices[head]):
                p = probabilities[option]
                surprise = logits[option] - log_masses[head] + entropies[head]
                slopes[option, column] = pull * ((option == chosen) - p) + entropy_weight * share * p * surprise
            start += choices[head]
        for axis in range(len(log_std)):
            precision = math.exp(-log_std[axis])
            z = (action[row, len(choices) + axis] - logits[start + axis]) * precision
            slopes[start + axis, column] = pull * z * precision
            log_std_gradient[axis] += pull * (z * z - 1.0) - entropy_weight * share


@kernel
def gradient(
    actor: np.ndarray,
    critic: np.ndarray,
    log_std: np.ndarray,
    actor_sizes: np.ndarray,
    critic_sizes: np.ndarray,
    relu: bool,
    normaliser: np.ndarray,
    choices: np.ndarray,
    inputs: np.ndarray,
    mask: np.ndarray,
    action: np.ndarray,
    old_log_prob: np.ndarray,
    taught: np.ndarray,
    advantage: np.ndarray,
    target: np.ndarray,
    clip: float,
    entropy_weight: float,
    value_weight: float,
    imitation_weight: float,
    share: float,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """What the rows add to the gradient of (actor, critic, log_std), and to the sums of the statistics."""
    result, sums = np.zeros(len(actor) + len(critic) + len(log_std), np.float32), np.zeros(TAUGHT + 1)
    actor_gradient, critic_gradient = result[: len(actor)], result[len(actor) : len(actor) + len(critic)]
    log_std_gradient = result[len(actor) + len(critic) :]
    lines = max(mlp.units(actor_sizes), mlp.units(critic_sizes))
    sheet, slopes = mlp.blank_sheet(lines), mlp.blank_sheet(lines)
    logit_slopes = slopes[mlp.units(actor_sizes) - actor_sizes[-1] :]
    value_slopes = slopes[mlp.units(critic_sizes) - 1]
    for start in range(0, len(rows), mlp.BLOCK):
        block = rows[start : start + mlp.BLOCK]
        # The critic goes first: the actor's inputs are the first of its own, and stay on the sheet.
        mlp.gather(inputs, block, normaliser, sheet[: critic_sizes[0]])
        values = mlp.forward(critic, critic_sizes, relu, sheet, len(block))
        for column in range(len(block)):
            error = np.float32(0) if taught[block[column]] else values[0, column] - target[block[column]]
            sums[VALUE] += error * error
            value_slopes[column] = 2.0 * value_weight * share * error
        mlp.backward(critic, critic_sizes, relu, sheet, slopes, len(block), critic_gradient)

        outputs = mlp.forward(actor, actor_sizes, relu, sheet, len(block))
        _policy_slopes(
            outputs, choices, log_std, mask, action, old_log_prob, taught, advantage, block,
            clip, entropy_weight, imitation_weight, share, logit_slopes, log_std_gradient, sums,
        )  # fmt: skip
        mlp.backward(actor, actor_sizes, relu, sheet, slopes, len(block), actor_gradient)
    return result, sums
