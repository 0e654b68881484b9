"""A network's heads on one batch, for a loss in which one head's outputs are another's inputs."""

from typing import Any, Protocol

import numpy as np

from scrimmage.nets.mlp import Mlp


class Backward(Protocol):
    def __call__(self, output_grads: np.ndarray, to_action: bool = False) -> Any:
        """Adds to the graph's gradient. With `to_action` it leaves that alone, and returns the action's."""


class Graph(Protocol):
    def call(self, head: str, action: np.ndarray | None = None) -> tuple[np.ndarray, Backward]:
        """The [rows, outputs] of the actor, or of a critic for a [rows, continuous] action.

        An encoder is shared by all heads, and learns only from the critics.
        """

    def gradient(self) -> Any:
        """For `Network.step`."""


class CompiledGraph:
    def __init__(self, heads: dict[str, tuple[Mlp, slice]], inputs: np.ndarray, gradient: np.ndarray) -> None:
        """Each head has its part of the gradient, which is empty if none is needed."""
        self._heads = heads
        self._inputs = inputs
        self._rows = np.arange(len(inputs))
        self._gradient = gradient

    def call(self, head: str, action: np.ndarray | None = None) -> tuple[np.ndarray, Backward]:
        mlp, part = self._heads[head]
        inputs = self._inputs if action is None else np.concatenate([self._inputs, action], 1)
        if not len(self._gradient):
            return mlp(inputs), _refuse
        outputs, through = mlp.forward(inputs, self._rows)

        def backward(output_grads: np.ndarray, to_action: bool = False) -> Any:
            if to_action and action is not None:
                return through(output_grads, to_inputs=action.shape[1])
            return through(output_grads, self._gradient[part])

        return outputs, backward

    def gradient(self) -> np.ndarray:
        return self._gradient


def _refuse(output_grads: np.ndarray, to_action: bool = False) -> Any:
    raise RuntimeError("this graph was made without gradients")
