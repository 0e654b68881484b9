"""DQN's learner for MLPs on the CPU."""

import numpy as np

from scrimmage.algorithms.dqn import fused
from scrimmage.algorithms.dqn.learner import Learner, Loss
from scrimmage.algorithms.parts.memories import Batch
from scrimmage.core.blob import Arrays
from scrimmage.kernels import mlp
from scrimmage.nets.mlp import flatten, layer_names
from scrimmage.nets.trainee import CompiledTrainee


class CompiledLearner(CompiledTrainee, Learner):
    _target: tuple[np.ndarray, np.ndarray] | None = None  # its parameters and normaliser

    def aim_at(self, weights: Arrays) -> None:
        parameters = flatten(weights, layer_names(self.blueprint, "actor")).reshape(self._parameters.shape)
        self._target = parameters, weights["normaliser"].reshape(self._normaliser.shape)

    def gradient(self, batch: Batch, loss: Loss) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        blueprint, drawn, (sizes,) = self.blueprint, batch.transitions, self._sizes
        inputs, later = (np.ascontiguousarray(blueprint.read(own), np.float32) for own in (drawn.stack, drawn.later))
        own, dueling = (self._parameters, self._normaliser), blueprint.head == "dueling"

        def outputs(parameters: np.ndarray, normaliser: np.ndarray) -> np.ndarray:
            return mlp.evaluate(parameters, sizes, self._relu, normaliser, later)

        valuer = outputs(*(self._target or own))
        picker = outputs(*own) if loss.double and self._target else valuer
        best = fused.best_values(picker, valuer, blueprint.legal(drawn.later_mask), self._choices, dueling)
        return fused.gradient(
            self._parameters, sizes, self._relu, self._normaliser, self._choices, dueling,
            inputs, drawn.action, drawn.reward + drawn.discount * best,
            batch.weight / len(inputs), loss.huber,
        )  # fmt: skip
