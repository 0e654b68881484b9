"""PPO's learner for MLPs on the CPU."""

from functools import partial
from typing import Any

import numpy as np

from scrimmage.algorithms.ppo import fused
from scrimmage.algorithms.ppo.batch import Batch, Learner, Loss
from scrimmage.core.shards import sharded
from scrimmage.kernels import mlp
from scrimmage.nets.trainee import CompiledTrainee


class CompiledLearner(CompiledTrainee, Learner):
    def take(self, batch: Batch) -> np.ndarray:
        inputs = np.ascontiguousarray(batch.inputs, np.float32)
        self._batch = inputs, batch.mask, batch.action, batch.log_prob, batch.taught
        critic = partial(mlp.evaluate, self._parts[1], self._sizes[1], self._relu, self._normaliser)
        return np.concatenate(sharded(lambda rows: critic(inputs[rows]), len(inputs), 4 * mlp.SHARD)).ravel()

    def aim(self, advantage: np.ndarray, target: np.ndarray, loss: Loss) -> None:
        network = *self._parts, *self._sizes, self._relu, self._normaliser, self._choices
        self._arguments: tuple[Any, ...] = *network, *self._batch, advantage, target, *loss[:-1]

    def gradient(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share = 1 / len(units)
        of_rows: Any = partial(fused.gradient, *self._arguments)
        (gradient, sums), *others = sharded(lambda part: of_rows(share, units[part]), len(units), mlp.SHARD)
        for other_gradient, other_sums in others:
            gradient += other_gradient
            sums += other_sums
        return gradient, sums * share
