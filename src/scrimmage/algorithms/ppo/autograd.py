"""PPO's learner for every other network and device."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from scrimmage.algorithms.ppo.batch import Batch, Learner, Loss, places
from scrimmage.algorithms.ppo.loss import ppo_loss
from scrimmage.core.shards import sharded, split
from scrimmage.nets.module import Sequences
from scrimmage.nets.torch_trainee import SHARD_NUMBERS, TorchTrainee

T = TypeVar("T")
MOST_NUMBERS = 2**25  # inputs in one pass of the critic


class AutogradLearner(TorchTrainee, Learner):
    def _shards(self, function: Callable[[np.ndarray], T], units: np.ndarray) -> list[T]:
        chunks = self._batch.chunks
        if self._device.type != "cpu":
            return [function(units)]
        rows = int(np.clip(SHARD_NUMBERS // self._batch.inputs.shape[1], 128, 1024))
        size = max(rows * len(units) // int(chunks.length[units].sum()), 1) if chunks else rows
        return sharded(lambda part: function(units[part]), len(units), size)

    def _features(self, units: np.ndarray) -> tuple[np.ndarray, Tensor, Tensor, Tensor | None]:
        """The entries of some units, and the module's features of them."""
        entries, sequences = units, None
        if chunks := self._batch.chunks:
            lengths = chunks.length[units]
            place, longest = places(lengths), int(lengths.max())
            entries = chunks.start[units].repeat(lengths) + place
            slots = np.arange(len(units)).repeat(lengths) * longest + place
            sequences = Sequences(self.tensor(slots), longest, self._memory[self.tensor(units)])
        return entries, *self.module.features(self._inputs.index_select(0, self.tensor(entries)), sequences)

    def take(self, batch: Batch) -> np.ndarray:
        self._batch, self._inputs, chunks = batch, self.tensor(batch.inputs), batch.chunks
        values = torch.empty(len(batch.inputs), device=self._device)
        if chunks:
            self._memory = self.tensor(chunks.memory)
            has_next = np.append(chunks.depth[1:] > 0, False)

        @torch.no_grad()
        def judge(units: np.ndarray) -> None:
            entries, _, features, memory = self._features(units)
            values[self.tensor(entries)] = self.module.critic(features)[:, 0]
            if memory is not None:  # the state that the next chunk starts from, under the current weights
                going_on = np.flatnonzero(has_next[units])
                self._memory[self.tensor(units[going_on] + 1)] = memory[self.tensor(going_on)]

        depths = chunks.depth if chunks else np.zeros(len(values), np.int64)
        for depth in range(depths.max() + 1):
            units = np.flatnonzero(depths == depth)
            for part in split(len(units), min(batch.inputs.size // MOST_NUMBERS + 1, len(units))):
                self._shards(judge, units[part])
        return values.cpu().numpy()

    def aim(self, advantage: np.ndarray, target: np.ndarray, loss: Loss) -> None:
        arrays = self._batch.mask, self._batch.action, self._batch.log_prob, self._batch.taught, advantage, target
        self._columns, self._loss = [self.tensor(array) for array in arrays], loss

    def gradient(self, units: np.ndarray) -> tuple[Tensor, Tensor]:
        shards = self._shards(self._summed, units)
        gradient, sums, decisions = (sum(rest, first) for first, *rest in zip(*shards, strict=True))
        return gradient / decisions, sums / decisions

    def _summed(self, units: np.ndarray) -> tuple[Tensor, Tensor, int]:
        module = self.module
        with torch.enable_grad():
            entries, for_actor, for_critic, _ = self._features(units)
            decided = np.flatnonzero(self._batch.decided[entries])
            rows, kept = self.tensor(entries[decided]), self.tensor(decided)
            columns = [column[rows] for column in self._columns]
            outputs = module.outputs(for_actor.index_select(0, kept))
            value = module.critic(for_critic.index_select(0, kept))[:, 0]
            total, sums = ppo_loss(outputs, module.log_std, value, self._choices, columns, self._loss)
            return self._adam.gradient(total), sums, len(decided)
