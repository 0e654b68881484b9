"""DQN's learner for every other network and device."""

import copy

import numpy as np
import torch
from torch import Tensor

from scrimmage.algorithms.dqn.learner import Learner, Loss
from scrimmage.algorithms.dqn.loss import best_actions, huber_loss, q_values
from scrimmage.algorithms.parts.memories import Batch
from scrimmage.core.blob import Arrays
from scrimmage.core.shards import sharded
from scrimmage.nets.module import TorchNetwork
from scrimmage.nets.torch_trainee import SHARD_NUMBERS, TorchTrainee


class AutogradLearner(TorchTrainee, Learner):
    _target: TorchNetwork | None = None

    def aim_at(self, weights: Arrays) -> None:
        self._target = self._target or copy.deepcopy(self.module)
        self._target.load(weights)

    def gradient(self, batch: Batch, loss: Loss) -> tuple[Tensor, Tensor, Tensor]:
        count, width = batch.transitions.stack.shape
        size = int(np.clip(SHARD_NUMBERS // width, 32, 1024)) if self._device.type == "cpu" else count
        gradients, sums, errors = zip(*sharded(lambda rows: self._summed(batch, rows, loss), count, size), strict=True)
        return sum(gradients[1:], gradients[0]) / count, sum(sums[1:], sums[0]) / count, torch.cat(errors)

    def _summed(self, batch: Batch, rows: slice, loss: Loss) -> tuple[Tensor, Tensor, Tensor]:
        blueprint, drawn, choices = self.blueprint, batch.transitions, self._choices
        inputs, later = (self.tensor(blueprint.read(stack[rows])) for stack in (drawn.stack, drawn.later))
        mask = self.tensor(blueprint.legal(drawn.later_mask[rows]))
        action, reward, discount, weight = (
            self.tensor(column[rows]) for column in (drawn.action, drawn.reward, drawn.discount, batch.weight)
        )
        with torch.no_grad():
            valuer, _ = (self._target or self.module)(later)
            picker = self.module(later)[0] if loss.double and self._target else valuer
            best = q_values(valuer, choices, best_actions(picker, choices, mask))
        with torch.enable_grad():
            q = q_values(self.module(inputs)[0], choices, action)
            error = q - (reward + discount * best)
            total = (weight * huber_loss(error, loss.huber)).sum()
            return self._adam.gradient(total), torch.stack([total, q.sum()]).detach(), error.detach()
