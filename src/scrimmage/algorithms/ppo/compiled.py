"""The learner for MLPs on the CPU."""

import math
from functools import partial

import numpy as np

from scrimmage.algorithms.ppo import fused
from scrimmage.algorithms.ppo.batch import STATISTICS, Batch, Loss
from scrimmage.core.blob import Arrays
from scrimmage.core.shards import sharded
from scrimmage.kernels import mlp
from scrimmage.kernels.adam import adam_step
from scrimmage.nets.design import Blueprint
from scrimmage.nets.mlp import flatten, layer_names

SHARD = 512  # rows: much less, and handing a shard to a thread costs as much as it saves


class CompiledLearner:
    def __init__(self, blueprint: Blueprint, weights: Arrays, moments: np.ndarray | None) -> None:
        groups = layer_names(blueprint, "actor"), layer_names(blueprint, "critic"), ["log_std"]
        self._shapes = {name: weights[name].shape for names in groups for name in names}
        self._parameters = flatten(weights, list(self._shapes))
        ends = np.cumsum([sum(weights[name].size for name in names) for names in groups])
        self._actor, self._critic, self._log_std = np.split(self._parameters, ends[:-1])
        self._moments = np.zeros((2, len(self._parameters)), np.float32) if moments is None else moments.copy()
        self._actor_sizes, self._critic_sizes = map(np.array, blueprint.sizes(blueprint.actor_width).values())
        self._relu, self._choices = blueprint.activation == "relu", blueprint.role.actions.choices
        self._normaliser = weights["normaliser"]

    def weights(self) -> Arrays:
        weights, at = {"normaliser": self._normaliser}, 0
        for name, shape in self._shapes.items():
            size = math.prod(shape)
            weights[name], at = self._parameters[at : at + size].reshape(shape), at + size
        return weights

    def moments(self) -> np.ndarray:
        return self._moments.copy()

    def take(self, batch: Batch, normaliser: np.ndarray) -> np.ndarray:
        inputs = batch.inputs.astype(np.float32, copy=False)
        self._batch, self._normaliser = (inputs, batch.mask, batch.action, batch.log_prob), normaliser
        critic = partial(mlp.evaluate, self._critic, self._critic_sizes, self._relu, normaliser)
        return np.concatenate(sharded(lambda rows: critic(inputs[rows]), len(inputs), 4 * SHARD)).ravel()

    def update(
        self,
        minibatches: list[np.ndarray],
        advantage: np.ndarray,
        target: np.ndarray,
        loss: Loss,
        updates: int,
        rate: float,
        max_norm: float,
    ) -> np.ndarray:
        gradient_of = partial(
            fused.gradient, self._actor, self._critic, self._log_std, self._actor_sizes, self._critic_sizes,
            self._relu, self._normaliser, self._choices, *self._batch, advantage, target, *loss,
        )  # fmt: skip

        def step(rows: np.ndarray, count: int, statistics: np.ndarray) -> None:
            (gradient, sums), *others = sharded(lambda part: gradient_of(1 / len(rows), rows[part]), len(rows), SHARD)
            for other_gradient, other_sums in others:
                gradient += other_gradient
                sums += other_sums
            statistics[:-1] = sums / len(rows)
            statistics[-1] = adam_step(self._parameters, self._moments, gradient, count, rate, max_norm)

        statistics = np.empty((len(minibatches), len(STATISTICS)))
        for index, rows in enumerate(minibatches):
            step(rows, updates + index + 1, statistics[index])
        return statistics
