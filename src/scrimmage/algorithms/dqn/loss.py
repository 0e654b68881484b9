"""DQN's values and loss, in PyTorch."""

import torch
from torch import Tensor

from scrimmage.nets.dueling import dueling


def q_values(outputs: Tensor, choices: list[int], action: Tensor) -> Tensor:
    value, advantages = dueling(outputs, choices)
    return sum((own.gather(1, action[:, index, None].long())[:, 0] for index, own in enumerate(advantages)), value)


def best_actions(outputs: Tensor, choices: list[int], mask: Tensor) -> Tensor:
    legal = outputs[:, : sum(choices)].masked_fill(~mask, -torch.inf)
    return torch.stack([head.argmax(1) for head in torch.split(legal, choices, 1)], 1)


def huber_loss(error: Tensor, huber: float) -> Tensor:
    slope = error.detach().clamp(-huber, huber)
    return slope * (error - slope / 2)
