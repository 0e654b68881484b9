"""PPO's loss, in PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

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


def validity(outputs: Tensor, choices: list[int], mask: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-entropy of each logit's sigmoid with its flag, and whether any choice's favourite is illegal."""
    logits, mask = outputs[:, : sum(choices)], mask[:, : sum(choices)]
    heads = zip(torch.split(logits, choices, 1), torch.split(mask, choices, 1), strict=True)
    legal = torch.cat([flags.gather(1, own.argmax(1, keepdim=True)) for own, flags in heads], 1)
    return binary_cross_entropy_with_logits(logits, mask.float(), reduction="none").mean(1), (~legal.all(1)).float()


def ppo_loss(
    outputs: Tensor, log_std: Tensor, value: Tensor, choices: list[int], columns: Sequence[Tensor], loss: Loss
) -> tuple[Tensor, Tensor]:
    """The loss and the STATISTICS, each summed over the decisions."""
    mask, action, old_log_prob, taught, advantage, target = columns
    log_prob, entropy = log_prob_and_entropy(outputs, log_std, choices, mask, action)
    valid, invalid = (
        validity(outputs, choices, mask) if loss.valid_weight and choices else torch.zeros_like(value).expand(2, -1)
    )
    log_ratio = (log_prob - old_log_prob).masked_fill(taught, 0.0)
    ratio = log_ratio.exp()
    policy = -torch.minimum(ratio * advantage, ratio.clamp(1 - loss.clip, 1 + loss.clip) * advantage)
    error, clipped = (value - target) ** 2 * (1 - invalid), ((ratio - 1).abs() > loss.clip).float()
    played = policy + loss.value_weight * error - loss.entropy_weight * entropy + loss.valid_weight * valid
    of_play = torch.stack([policy, error, entropy, ratio - 1 - log_ratio, clipped, valid, invalid]) * ~taught
    statistics = torch.cat([of_play, torch.stack([-log_prob * taught, taught.float()])])
    return torch.where(taught, -loss.imitation_weight * log_prob, played).sum(), statistics.detach().sum(1)
