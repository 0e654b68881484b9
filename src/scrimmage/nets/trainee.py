"""A network in training: its weights, Adam's moments, and the statistics that scale its inputs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State
from scrimmage.core.seeds import stream
from scrimmage.kernels.adam import adam_step
from scrimmage.kernels.moments import column_moments
from scrimmage.nets.design import Blueprint
from scrimmage.nets.mlp import flatten, head_shapes, initial_heads, layer_names
from scrimmage.nets.normaliser import Normaliser


class Start(NamedTuple):
    """What a trainee is made from. Whatever `state` lacks, weights included, starts afresh."""

    blueprint: Blueprint
    state: State
    seed: int
    device: str
    find_code: Callable[[str], Any]
    log_std: float = 0.0

    @property
    def is_compiled(self) -> bool:
        return self.blueprint.is_mlp and self.device == "cpu"


class Trainee(ABC):
    """An algorithm adds its loss to one of two kinds, compiled or in PyTorch. Each reads the other's state."""

    learned: list[str]  # the weights that training changes

    def __init__(self, start: Start) -> None:
        self.blueprint, state = start.blueprint, start.state
        self.updates: int = state.get("progress", {}).get("updates", 0)
        self._age: int = state.get("age", 0)  # Adam's steps, with those before a fork
        self._statistics = Normaliser(self.blueprint, state.get("inputs"))
        if "weights" in state and not state.get("progress") and not self._statistics.state[0].any():
            self._statistics.adopt(state["weights"]["normaliser"])

    def _first_weights(self, start: Start, features: int) -> Arrays:
        blueprint, given = self.blueprint, start.state.get("weights", {})
        shapes = {"normaliser": (2, blueprint.actor_width + blueprint.overview), **head_shapes(blueprint, features)}
        # Kernels check no bounds, and the weights may be a stranger's.
        if odd := [name for name in shapes if name in given and given[name].shape != shapes[name]]:
            raise InputError(f"The weights do not have the shapes of their design: {odd[0]} differs.")
        if shapes.keys() <= given.keys():
            return dict(given)
        heads = initial_heads(self.blueprint, features, start.log_std, stream(start.seed, "weights"))
        return heads | {"normaliser": self._statistics.array()} | given

    def state(self) -> State:
        """All but the weights, which the published agent holds. A fork keeps all but the `progress`."""
        kept = {"moments": self.moments(), "age": self._age, "inputs": self._statistics.state}
        return kept | {"progress": {"updates": self.updates}}

    def measure(self, inputs: np.ndarray, count: int | None = None) -> None:
        """Updates the statistics that scale the inputs, from a sample that stands for `count` of them."""
        self.see_inputs(column_moments(inputs), count or len(inputs))

    def see_inputs(self, moments: np.ndarray, count: int) -> None:
        self._statistics.update(moments, count)
        self._normalise(self._statistics.array())

    def step(self, gradient: Any, rate: float, max_norm: float) -> Any:
        """Returns the gradient's norm, which stays on the device."""
        self.updates, self._age = self.updates + 1, self._age + 1
        return self._adam_step(gradient, self._age, rate, max_norm)

    def report(self, names: tuple[str, ...], statistics: np.ndarray, norms: np.ndarray) -> Metrics:
        """Means over the latest updates. Stops the run if any of them went wrong."""
        table, names, where = np.column_stack([statistics, norms]), (*names, "gradient_norm"), ""
        if not np.isfinite(table).all():
            update, column = np.argwhere(~np.isfinite(table))[0]
            where = f"the loss ({names[column]}) of update {self.updates - len(table) + update + 1}"
        elif not all(np.isfinite(array).all() for array in self.weights().values()):
            where = f"the weights after update {self.updates}"
        if where:
            raise ScrimmageError(
                f"NaN or an infinite value arose in {where}. The environment's numbers were finite, "
                "so try a lower learning_rate, or smaller rewards and observations."
            )
        return {f"loss/{name}": mean for name, mean in zip(names, table.mean(0).tolist(), strict=True)}

    @abstractmethod
    def shrink(self, factor: float) -> None:
        """Weight decay."""

    @abstractmethod
    def load(self, weights: Arrays) -> None:
        """Takes all of another's weights, of the same design."""

    @abstractmethod
    def weights(self) -> Arrays: ...

    @abstractmethod
    def moments(self) -> np.ndarray: ...

    @abstractmethod
    def fetch(self, values: list[Any]) -> np.ndarray:
        """Stacks values from the device."""

    @abstractmethod
    def _normalise(self, normaliser: np.ndarray) -> None: ...

    @abstractmethod
    def _adam_step(self, gradient: Any, count: int, rate: float, max_norm: float) -> Any: ...


class CompiledTrainee(Trainee):
    """For MLPs on the CPU. `_parts` are views of the flat parameters: each MLP's, then the log deviations."""

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        blueprint, moments = start.blueprint, start.state.get("moments")
        weights, sizes = self._first_weights(start, blueprint.actor_width), blueprint.sizes(blueprint.actor_width)
        groups = [*(layer_names(blueprint, head) for head in sizes), ["log_std"]]
        self._shapes = {name: weights[name].shape for names in groups for name in names}
        self.learned = list(self._shapes)
        self._parameters = flatten(weights, self.learned)
        ends = np.cumsum([sum(weights[name].size for name in names) for names in groups])
        self._parts, self._sizes = np.split(self._parameters, ends[:-1]), [*map(np.array, sizes.values())]
        self._moments = np.zeros((2, len(self._parameters)), np.float32)
        if moments is not None:
            self._moments[...] = moments
        self._relu, self._choices = blueprint.activation == "relu", blueprint.role.actions.choices
        self._normaliser = np.ascontiguousarray(weights["normaliser"], np.float32)

    def weights(self) -> Arrays:
        weights, at = {"normaliser": self._normaliser}, 0
        for name, shape in self._shapes.items():
            size = math.prod(shape)
            weights[name], at = self._parameters[at : at + size].reshape(shape), at + size
        return weights

    def load(self, weights: Arrays) -> None:
        self._parameters[:] = flatten(weights, self.learned)
        self._normaliser = weights["normaliser"].reshape(self._normaliser.shape).astype(np.float32)

    def moments(self) -> np.ndarray:
        return self._moments.copy()

    def shrink(self, factor: float) -> None:
        self._parameters *= np.float32(factor)

    def fetch(self, values: list[Any]) -> np.ndarray:
        return np.array(values)

    def _normalise(self, normaliser: np.ndarray) -> None:
        self._normaliser = normaliser

    def _adam_step(self, gradient: np.ndarray, count: int, rate: float, max_norm: float) -> float:
        return adam_step(self._parameters, self._moments, gradient, count, rate, max_norm)
