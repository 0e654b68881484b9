"""The compiled network, which needs no PyTorch: an actor, and perhaps a critic, that read the inputs directly."""

from itertools import pairwise

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.kernels import mlp
from scrimmage.nets.design import Blueprint


def initial_heads(blueprint: Blueprint, features: int, log_std: float, generator: np.random.Generator) -> Arrays:
    """The MLPs' weights. The actor starts out nearly uniform, and the critic at zero."""
    weights = {"log_std": np.full(blueprint.role.actions.continuous, log_std, np.float32)}
    for (name, sizes), last_gain in zip(blueprint.sizes(features).items(), (0.01, 0.0), strict=False):
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            gain = last_gain if layer == len(sizes) - 2 else 2**0.5
            # As large as the entries of an orthogonal matrix, without a factorisation whose bits vary by machine.
            deviation = gain / max(inputs, outputs if gain > 1 else 1) ** 0.5
            weights[f"{name}.{layer}.weight"] = generator.normal(0, deviation, (outputs, inputs)).astype(np.float32)
            weights[f"{name}.{layer}.bias"] = np.zeros(outputs, np.float32)
    return weights


def head_shapes(blueprint: Blueprint, features: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"log_std": (blueprint.role.actions.continuous,)}
    for name, sizes in blueprint.sizes(features).items():
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            shapes |= {f"{name}.{layer}.weight": (outputs, inputs), f"{name}.{layer}.bias": (outputs,)}
    return shapes


def layer_names(blueprint: Blueprint, head: str) -> list[str]:
    return [f"{head}.{layer}.{part}" for layer in range(len(blueprint.hidden) + 1) for part in ("weight", "bias")]


def flatten(weights: Arrays, names: list[str]) -> np.ndarray:
    return np.concatenate([weights[name].ravel() for name in names], dtype=np.float32)


def has_own_critic(blueprint: Blueprint, weights: Arrays) -> bool:
    """One that can be asked with what the actor is shown."""
    return "critic.0.weight" in weights and not blueprint.overview


def has_value(blueprint: Blueprint, weights: Arrays) -> bool:
    return bool(blueprint.model) or blueprint.head != "policy" or has_own_critic(blueprint, weights)


class MlpActor:
    def __init__(self, blueprint: Blueprint, populations: list[Arrays]) -> None:
        self._networks = {}
        for head, widths in blueprint.sizes(blueprint.actor_width).items():
            sizes, names = np.array(widths), layer_names(blueprint, head)
            is_used = head == "actor" or has_own_critic(blueprint, populations[0])
            for index, weights in enumerate(populations if is_used else ()):
                parameters = flatten(weights, names)
                normaliser = np.ascontiguousarray(weights["normaliser"], np.float32)
                # The kernel checks no bounds, and an agent may be a stranger's.
                needed = int(((sizes[:-1] + 1) * sizes[1:]).sum())
                if len(parameters) != needed or sizes.min() < 1 or normaliser[1].size < sizes[0]:
                    raise ValueError("the weights do not have the shapes of their design")
                self._networks[head == "critic", index] = parameters, sizes, blueprint.activation == "relu", normaliser
        self._count, self._outputs = len(populations), blueprint.outputs

    def __call__(
        self, inputs: np.ndarray, memory: np.ndarray, population: np.ndarray, critic: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.ascontiguousarray(inputs, np.float32)
        if self._count == 1:
            return mlp.evaluate(*self._networks[critic, 0], inputs), memory
        outputs = np.empty((len(inputs), 1 if critic else self._outputs), np.float32)
        for index in range(self._count):
            rows = population == index
            outputs[rows] = mlp.evaluate(*self._networks[critic, index], inputs[rows])
        return outputs, memory
