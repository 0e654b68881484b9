"""PPO's loss, in PyTorch."""

import torch
from torch import Tensor

from scrimmage.algorithms.ppo.batch import Loss
from scrimmage.kernels.sampling import LOG_ROOT_TWO_PI


def log_prob_and_entropy(
    outputs: Tensor, log_std: Tensor, choices: list[int], mask: Tensor, action: Tensor
) -> tuple[Tensor, Tensor]:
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


def ppo_loss(
    log_ratio: Tensor, entropy: Tensor, value: Tensor, advantage: Tensor, target: Tensor, loss: Loss
) -> tuple[Tensor, Tensor]:
    """The loss and the five statistics, each summed over the decisions."""
    ratio = log_ratio.exp()
    policy = -torch.minimum(ratio * advantage, ratio.clamp(1 - loss.clip, 1 + loss.clip) * advantage)
    error = (value - target) ** 2
    statistics = torch.stack([policy, error, entropy, ratio - 1 - log_ratio, ((ratio - 1).abs() > loss.clip).float()])
    return (policy + loss.value_weight * error - loss.entropy_weight * entropy).sum(), statistics.detach().sum(1)
