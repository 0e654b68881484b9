"""For losses that are written in PyTorch."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scrimmage.kernels.sampling import LOG_ROOT_TWO_PI


def with_gradient(term: Callable[..., Tensor]) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """Decorates a method that gives each row's loss from tensors, such as `Ppo.Learner.policy_loss`.

    It then takes arrays, and also returns the gradient with respect to the first.
    """

    @wraps(term)
    @torch.enable_grad()
    def differentiated(self: Any, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, *others = (torch.tensor(array, dtype=torch.float64) for array in arrays)
        losses = term(self, first.requires_grad_(), *others)
        return losses.detach().numpy(), torch.autograd.grad(losses.sum(), first)[0].numpy()

    differentiated.is_loss_term = True  # type: ignore[attr-defined]
    return differentiated


def log_prob_and_entropy(
    outputs: Tensor, log_std: Tensor, choices: list[int], mask: Tensor, action: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row's log-probability of its action, and its entropy. The arguments are those of `ActionDistribution`."""
    *logits, mean = torch.split(outputs, [*choices, len(log_std)], 1)
    z = (action[:, len(choices) : len(choices) + len(log_std)] - mean) / log_std.exp()
    log_prob = -(0.5 * z**2 + log_std + LOG_ROOT_TWO_PI).sum(1)
    entropy = (0.5 + log_std + LOG_ROOT_TWO_PI).sum().expand(len(outputs))
    start = 0
    for head, head_logits in enumerate(logits):
        illegal = ~mask[:, start : start + choices[head]]
        log_probs = head_logits.masked_fill(illegal, -1e30).log_softmax(1)
        log_prob = log_prob + log_probs.gather(1, action[:, head, None].long())[:, 0]
        entropy = entropy - (log_probs.exp() * log_probs.masked_fill(illegal, 0.0)).sum(1)
        start += choices[head]
    return log_prob, entropy
