"""The learner for MLPs on the CPU."""

import math
from functools import partial
from typing import Any

import numpy as np

from scrimmage.algorithms.ppo import fused
from scrimmage.algorithms.ppo.batch import Batch, Loss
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

    def normalise(self, normaliser: np.ndarray) -> None:
        self._normaliser = normaliser

    def take(self, batch: Batch) -> np.ndarray:
        inputs = batch.inputs.astype(np.float32, copy=False)
        self._batch = inputs, batch.mask, batch.action, batch.log_prob
        critic = partial(mlp.evaluate, self._critic, self._critic_sizes, self._relu, self._normaliser)
        return np.concatenate(sharded(lambda rows: critic(inputs[rows]), len(inputs), 4 * SHARD)).ravel()

    def aim(self, advantage: np.ndarray, target: np.ndarray, loss: Loss) -> None:
        self._gradient = partial(
            fused.gradient, self._actor, self._critic, self._log_std, self._actor_sizes, self._critic_sizes,
            self._relu, self._normaliser, self._choices, *self._batch, advantage, target, *loss,
        )  # fmt: skip

    def gradient(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share = 1 / len(units)
        (gradient, sums), *others = sharded(lambda part: self._gradient(share, units[part]), len(units), SHARD)
        for other_gradient, other_sums in others:
            gradient += other_gradient
            sums += other_sums
        return gradient, sums * share

    def step(self, gradient: np.ndarray, count: int, rate: float, max_norm: float) -> float:
        return adam_step(self._parameters, self._moments, gradient, count, rate, max_norm)

    def fetch(self, values: list[Any]) -> np.ndarray:
        return np.array(values)
