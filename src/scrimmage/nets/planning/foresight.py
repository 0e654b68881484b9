"""How well a learned model foresees play that it has not learned from."""

import numpy as np
import torch

from scrimmage.core.jobs import Metrics
from scrimmage.kernels.returns import SEEN, TERMINAL
from scrimmage.nets.planning.model import WorldModel


@torch.no_grad()
def errors(
    model: WorldModel,
    inputs: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    kind: np.ndarray,
    steps: int,
    gamma: float,
) -> Metrics:
    """Unrolls the model from each entry of some experience, by the actions that were played.

    A search adds up foreseen rewards and a value. The same sum from what really came is what it should have found, and
    the value of the first state is its guess without a search. `model/error_N` is the ratio of those two errors.
    """
    reward_limit, value_limit = model.limits.tolist()
    device = model.limits.device
    state = model.represent(torch.from_numpy(inputs).to(device))
    value = model.number(model.predict(state)[0], value_limit)
    memory = state.new_zeros(len(state), 2 * model.shape.value_prefix)
    firsts = np.arange(len(kind))
    is_known = np.ones(len(kind), bool)
    foreseen, came, prefix = np.zeros((3, len(kind)))
    found = {}
    for step in range(steps):
        at = np.minimum(firsts + step, len(kind) - 1)
        is_known &= kind[at] < SEEN
        if not is_known.any():
            break
        if not step % model.shape.summed_steps:
            memory, prefix = 0 * memory, 0 * prefix
        state = model.advance(state, torch.from_numpy(action[at]).to(device))
        logits, memory = model.rewards(state, memory)
        own_reward = model.number(logits, reward_limit) - prefix
        own_value = model.number(model.predict(state)[0], value_limit)
        next_value = np.where(kind[at] == TERMINAL, 0, value[np.minimum(at + 1, len(kind) - 1)])
        prefix = prefix + own_reward
        foreseen += gamma**step * own_reward
        came += gamma**step * reward[at]

        wanted = came + gamma ** (step + 1) * next_value
        misses = own_reward - reward[at], own_value - next_value, foreseen + gamma ** (step + 1) * own_value - wanted
        of_reward, of_value, with_model, without = (
            np.square(own[is_known]).mean() ** 0.5 for own in (*misses, value - wanted)
        )
        found[f"model/reward_error_{step + 1}"] = float(of_reward)
        found[f"model/value_error_{step + 1}"] = float(of_value)
        found |= {f"model/error_{step + 1}": float(with_model / without)} if without else {}
        is_known &= kind[at] != TERMINAL
    return found
