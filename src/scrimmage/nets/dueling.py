"""Q from a network's outputs: the state's value, plus a term for each choice in an action."""

import torch
from torch import Tensor


def dueling(outputs: Tensor, choices: list[int], legal: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
    """The value, and each choice's advantages. A head without an output for the value is not centred.

    Given the `legal` options, it centres over those, and puts the rest far below. Where targets are bootstrapped
    from single steps, options that are seldom legal would then soak up the noise of the others'.
    """
    *heads, value = torch.split(outputs, [*choices, outputs.shape[1] - sum(choices)], 1)
    if not value.shape[1]:
        return value.sum(1), heads
    if legal is None:
        return value[:, 0], [own - own.mean(1, keepdim=True) for own in heads]
    advantages = []
    for own, flags in zip(heads, torch.split(legal, choices, 1), strict=True):
        mean = (own * flags).sum(1, keepdim=True) / flags.sum(1, keepdim=True).clamp(min=1)
        advantages.append((own - mean).masked_fill(~flags & flags.any(1, keepdim=True), -1e9))
    return value[:, 0], advantages
