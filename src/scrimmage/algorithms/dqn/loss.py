"""DQN's values and loss, in PyTorch. With several choices in one action, Q is the sum of a term for each."""

import torch
from torch import Tensor


def q_values(outputs: Tensor, choices: list[int], action: Tensor) -> Tensor:
    """A dueling head has one more output, the state's value, and centres each choice over all its options.

    Over only the legal ones, those that are seldom legal would soak up the noise of the others' targets.
    """
    *heads, value = torch.split(outputs, [*choices, outputs.shape[1] - sum(choices)], 1)
    q = value.sum(1)
    for index, head in enumerate(heads):
        q = q + head.gather(1, action[:, index, None].long())[:, 0]
        if value.shape[1]:
            q = q - head.mean(1)
    return q


def best_actions(outputs: Tensor, choices: list[int], mask: Tensor) -> Tensor:
    legal = outputs[:, : sum(choices)].masked_fill(~mask, -torch.inf)
    return torch.stack([head.argmax(1) for head in torch.split(legal, choices, 1)], 1)


def huber_loss(error: Tensor, huber: float) -> Tensor:
    slope = error.detach().clamp(-huber, huber)
    return slope * (error - slope / 2)
