"""The compiled network, which needs no PyTorch: dense layers, layer normalisation and residual links."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.kernels import mlp
from scrimmage.nets.design import Blueprint

Shapes = dict[str, tuple[int, ...]]
_NO_GRADIENT = np.empty(0, np.float32)


def layer_shapes(sizes: Sequence[int], layer_norm: bool, prefix: str = "") -> Shapes:
    """The arrays of an MLP with these layer widths, in the order of its flat parameters."""
    shapes: Shapes = {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        is_normalised = layer_norm and layer < len(sizes) - 2
        shapes[f"{prefix}{layer}.weight"] = outputs, inputs
        for part in ("bias", "gain", "shift") if is_normalised else ("bias",):
            shapes[f"{prefix}{layer}.{part}"] = (outputs,)
    return shapes


def head_shapes(blueprint: Blueprint, features: int) -> Shapes:
    """The arrays of a blueprint's MLPs, then its log deviations."""
    shapes: Shapes = {}
    for name, sizes in blueprint.sizes(features).items():
        shapes |= layer_shapes(sizes, blueprint.layer_norm, f"{name}.")
    return shapes | {"log_std": (blueprint.role.actions.continuous,)}


def initial_layers(shapes: Shapes, last_gain: float, generator: np.random.Generator) -> Arrays:
    """Weights as large as the entries of an orthogonal matrix, without a factorisation whose bits vary by machine."""
    weights = {name: np.full(shape, name.endswith("gain"), np.float32) for name, shape in shapes.items()}
    matrices = [name for name in shapes if name.endswith("weight")]
    for name in matrices:
        outputs, inputs = shapes[name]
        gain = last_gain if name == matrices[-1] else math.sqrt(2)
        deviation = gain / math.sqrt(max(inputs, outputs if gain > 1 else 1))
        weights[name] = generator.normal(0, deviation, shapes[name]).astype(np.float32)
    return weights


def initial_heads(blueprint: Blueprint, features: int, log_std: float, generator: np.random.Generator) -> Arrays:
    """The actor starts out nearly uniform, and the critic at zero."""
    weights = {"log_std": np.full(blueprint.role.actions.continuous, log_std, np.float32)}
    for (name, sizes), last_gain in zip(blueprint.sizes(features).items(), (0.01, 0.0, 0.0), strict=False):
        weights |= initial_layers(layer_shapes(sizes, blueprint.layer_norm, f"{name}."), last_gain, generator)
    return weights


def flatten(weights: Arrays, names: Sequence[str]) -> np.ndarray:
    return np.concatenate([weights[name].ravel() for name in names], dtype=np.float32)


def has_own_critic(blueprint: Blueprint, weights: Arrays) -> bool:
    """Whether it has a critic that needs no more than the actor is shown."""
    return "critic.0.weight" in weights and not blueprint.overview


def has_value(blueprint: Blueprint, weights: Arrays) -> bool:
    return bool(blueprint.model or blueprint.values) or blueprint.learns_values or has_own_critic(blueprint, weights)


def can_look_ahead(blueprint: Blueprint, weights: Arrays) -> bool:
    """Whether it gives logits and a value for a position, whatever led there."""
    actions = blueprint.role.actions
    judges = blueprint.head == "joint" or (blueprint.head == "policy" and has_own_critic(blueprint, weights))
    return (
        judges and not blueprint.memory_size and not blueprint.own_actor and actions.width == len(actions.choices) == 1
    )


class Mlp:
    """A multi-layer perceptron on arrays. `sizes` are its layer widths, from the inputs to the outputs.

    `parameters` is a flat float32 array, which it uses in place. Inputs are scaled by the [2, inputs] mean and scale
    of `normaliser`, and clipped at 10. A residual link joins each two hidden layers that have one width.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        parameters: np.ndarray,
        normaliser: np.ndarray,
        activation: str = "relu",
        layer_norm: bool = False,
        residual: bool = False,
    ) -> None:
        # The kernels check no bounds, and an agent may be a stranger's.
        needed = sum(math.prod(shape) for shape in layer_shapes(sizes, layer_norm).values())
        if len(parameters) != needed or min(sizes) < 1 or normaliser[1].size < sizes[0]:
            raise ValueError("the weights do not have the shapes of their design")
        layout = mlp.lay_out(sizes, layer_norm, residual)
        self.arguments = parameters, *layout, activation == "relu", layer_norm or residual or None, normaliser

    @classmethod
    def of(cls, blueprint: Blueprint, head: str, parameters: np.ndarray, normaliser: np.ndarray) -> "Mlp":
        """A blueprint's actor or critic."""
        sizes = blueprint.sizes(blueprint.actor_width)[head]
        return cls(sizes, parameters, normaliser, blueprint.activation, blueprint.layer_norm, blueprint.residual)

    def __call__(self, inputs: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """[rows, outputs] for float32 [rows, inputs], or for some rows of those."""
        return mlp.forward(self.arguments, inputs, np.arange(len(inputs)) if rows is None else rows, False)[0]

    def forward(self, inputs: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
        """The outputs for some rows of the inputs, and `backward(output_grads, gradient, to_inputs=0)`.

        That adds the parameters' gradient to `gradient`, if given, and returns that of the last `to_inputs` inputs.
        """
        outputs, tape = mlp.forward(self.arguments, inputs, rows, True)

        def backward(output_grads: np.ndarray, gradient: np.ndarray = _NO_GRADIENT, to_inputs: int = 0) -> np.ndarray:
            output_grads = np.ascontiguousarray(output_grads, np.float32).reshape(outputs.shape)
            return mlp.backward(self.arguments, tape, output_grads, gradient, to_inputs)

        return outputs, backward


class MlpActor:
    """Acts with compiled networks, one for each population."""

    def __init__(self, blueprint: Blueprint, populations: list[Arrays]) -> None:
        self._outputs = blueprint.outputs
        self._acted = blueprint.acted
        self._mlps: dict[str, list[Mlp]] = {}
        shapes = head_shapes(blueprint, blueprint.actor_width)
        for head in ("actor", "critic") if has_own_critic(blueprint, populations[0]) else ("actor",):
            names = [name for name in shapes if name.startswith(f"{head}.")]
            self._mlps[head] = [
                Mlp.of(blueprint, head, flatten(own, names), np.ascontiguousarray(own["normaliser"], np.float32))
                for own in populations
            ]

    def __call__(
        self, inputs: np.ndarray, memory: np.ndarray, population: np.ndarray, critic: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.ascontiguousarray(inputs, np.float32)
        mlps = self._mlps["critic" if critic else "actor"]
        if critic and self._acted:  # it values the likeliest action
            inputs = np.hstack([inputs, np.tanh(self(inputs, memory, population)[0][:, : self._acted])])
        if len(mlps) == 1:
            return mlps[0](inputs), memory
        outputs = np.empty((len(inputs), 1 if critic else self._outputs), np.float32)
        for index, own in enumerate(mlps):
            rows = np.flatnonzero(population == index)
            outputs[rows] = own(inputs, rows)[:, : outputs.shape[1]]
        return outputs, memory
