"""A network in training: its outputs and gradients on arrays, its optimiser, and the scaling of its inputs.

An algorithm writes its loss once, as a function from `Outputs` to their gradients. `Network.gradient` does the rest,
by our kernels for an MLP on the CPU, and by PyTorch for everything else.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State
from scrimmage.core.seeds import stream
from scrimmage.core.shards import sharded
from scrimmage.core.state import Stored
from scrimmage.kernels import mlp
from scrimmage.kernels.adam import adam_step, approach
from scrimmage.kernels.jit import helper, is_kernel, kernel
from scrimmage.kernels.moments import column_moments
from scrimmage.kernels.products import BLOCK
from scrimmage.nets.design import Blueprint
from scrimmage.nets.graph import CompiledGraph, Graph
from scrimmage.nets.mlp import Mlp, flatten, head_shapes, initial_heads
from scrimmage.nets.normaliser import Normaliser
from scrimmage.nets.sequences import Chunks

SHARD_PRODUCTS = 2**24  # rows times parameters


class Start(NamedTuple):
    """What a network is made from. Whatever `state` lacks, its "weights" included, starts afresh."""

    blueprint: Blueprint
    state: State
    seed: int
    device: str
    find_code: Callable[[str], Any]
    log_std: float = 0.0
    number: int = 0  # among the run's networks


class Outputs(NamedTuple):
    """A network's outputs for some rows, or the gradient of a loss with respect to those."""

    actor: np.ndarray  # [rows, outputs]: a policy's logits and then its means, or each option's value
    critic: np.ndarray  # [rows]; empty without a critic
    log_std: np.ndarray  # [continuous actions]


# loss(data, rows, outputs, weight) is given the outputs for some rows of a batch, and one row's weight in the mean.
# It returns the gradient of the mean loss with respect to those outputs, and the sums of any statistics.
Loss = Callable[[Any, np.ndarray, Outputs, float], tuple[Outputs, np.ndarray]]


class Progress(Stored):
    """What a fork does not keep."""

    updates: int = 0


class NetworkState(Stored):
    """All but the weights, which the published agent holds."""

    moments: Any = None  # Adam's, [2, parameters]
    age: int = 0  # Adam's steps, with those before a fork
    inputs: Any = None  # the normaliser's statistics
    progress: Progress = msgspec.field(default_factory=Progress)


class Network(ABC):
    """An agent's network with its optimiser. `CompiledNetwork` and `TorchTrainee` can load each other's state."""

    learned: list[str]  # the names of the weights that training changes

    def __init__(self, start: Start) -> None:
        state = NetworkState.load(start.state)
        self.blueprint = start.blueprint
        self.updates = state.progress.updates
        self._age = state.age
        self._statistics = Normaliser(self.blueprint, state.inputs)
        is_inherited = "weights" in start.state and not start.state.get("progress")
        if is_inherited and not self._statistics.state[0].any():
            self._statistics.adopt(start.state["weights"]["normaliser"])

    def _first_weights(self, start: Start, features: int) -> Arrays:
        blueprint = self.blueprint
        given = start.state.get("weights", {})
        shapes = {"normaliser": (2, blueprint.critic_width), **head_shapes(blueprint, features)}
        # Kernels check no bounds, and the weights may be a stranger's.
        if odd := [name for name in shapes if name in given and given[name].shape != shapes[name]]:
            raise InputError(f"The weights do not have the shapes of their design: {odd[0]} differs.")
        if shapes.keys() <= given.keys():
            return dict(given)
        heads = initial_heads(blueprint, features, start.log_std, stream(start.seed, "weights"))
        return heads | {"normaliser": self._statistics.array()} | given

    def state(self) -> State:
        """What a checkpoint keeps, besides the weights."""
        return NetworkState(self.moments(), self._age, self._statistics.state, Progress(self.updates)).save()

    def measure(self, inputs: np.ndarray, count: int | None = None, spikes: bool = False) -> None:
        """Updates the statistics that scale the inputs, from a [rows, inputs] sample that stands for `count` rows.

        With `spikes`, an input that is rarely other than its mean is scaled by the size that it then has. Otherwise
        such inputs, as contact forces are, drown the others.
        """
        moments = column_moments(inputs)
        if spikes:
            squares = np.square(inputs - moments[0].astype(np.float32))
            spread = column_moments(squares)[1] / np.maximum(2 * moments[1], 1e-30)  # a normal input's is its variance
            moments[1] = np.maximum(moments[1], spread)
        self.add_moments(moments, count or len(inputs))

    def add_moments(self, moments: np.ndarray, count: int) -> None:
        """The same, from each column's mean and variance."""
        self._statistics.update(moments, count)
        self._normalise(self._statistics.array())

    def step(self, gradient: Any, rate: float, max_norm: float) -> float:
        """One step of Adam, with the gradient clipped to `max_norm`. Returns its norm before that."""
        self.updates += 1
        self._age += 1
        return float(self._optimise(gradient, self._age, rate, max_norm))

    def report(self, names: Sequence[str], statistics: Sequence[Any], norms: Sequence[float]) -> Metrics:
        """Means over the latest updates, with a row of statistics for each. Stops the run if one went wrong."""
        table = np.column_stack([np.array(statistics, float), norms])
        names = *names, "gradient_norm"
        if not np.isfinite(table).all():
            update, column = np.argwhere(~np.isfinite(table))[0]
            raise _not_finite(f"the loss ({names[column]}) of update {self.updates - len(table) + update + 1}")
        if not all(np.isfinite(array).all() for array in self.weights().values()):
            raise _not_finite(f"the weights after update {self.updates}")
        return {f"loss/{name}": mean for name, mean in zip(names, table.mean(0).tolist(), strict=True)}

    @abstractmethod
    def prepare(self, inputs: np.ndarray, chunks: Chunks | None = None) -> Any:
        """Puts [rows, inputs] where `values` and `gradient` read them. A network with an LSTM needs their `chunks`."""

    @abstractmethod
    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """The actor's [rows, outputs], for a network without an LSTM."""

    @abstractmethod
    def values(self, prepared: Any) -> np.ndarray:
        """The critic's value of each row."""

    @abstractmethod
    def all_outputs(self, prepared: Any) -> np.ndarray:
        """The actor's, likewise."""

    @abstractmethod
    def gradient(self, prepared: Any, units: np.ndarray, loss: Loss, data: Any) -> tuple[Any, np.ndarray]:
        """The flat gradient of the mean loss over some rows (with an LSTM, chunks), and the means of its statistics.

        Threads share the rows. Each calls the loss, with `data` as its first argument.
        """

    @abstractmethod
    def graph(self, inputs: np.ndarray, learns: bool = True) -> Graph:
        """In place of `gradient`, where critics are shown an action. It has no gradients unless it `learns`."""

    @abstractmethod
    def shard_rows(self, rows: int) -> int:
        """Of a batch for `graph`: about how many rows are worth a thread of their own."""

    @abstractmethod
    def approach(self, other: Any, share: float) -> None:
        """Moves the learned weights by a share of the way to those of another network of the same design."""

    @abstractmethod
    def shrink(self, factor: float) -> None:
        """Weight decay."""

    @abstractmethod
    def load(self, weights: Arrays) -> None:
        """Takes all the weights of another network of the same design."""

    @abstractmethod
    def weights(self) -> Arrays:
        """By name, as the agent stores them."""

    @abstractmethod
    def moments(self) -> np.ndarray:
        """Adam's, as [2, parameters]."""

    @abstractmethod
    def to_array(self, gradient: Any) -> np.ndarray:
        """Fetches a gradient from the device."""

    @abstractmethod
    def _normalise(self, normaliser: np.ndarray) -> None: ...

    @abstractmethod
    def _optimise(self, gradient: Any, count: int, rate: float, max_norm: float) -> Any: ...


def _not_finite(where: str) -> ScrimmageError:
    return ScrimmageError(
        f"NaN or an infinite value arose in {where}. The environment's numbers were finite, "
        "so try a lower learning_rate, or smaller rewards and observations."
    )


def add_up(shards: list[tuple[Any, np.ndarray]], weight: float) -> tuple[Any, np.ndarray]:
    """The shards' gradient, and the mean of their statistics."""
    gradient, sums = shards[0]
    for other_gradient, other_sums in shards[1:]:
        gradient += other_gradient
        sums += other_sums
    return gradient, sums * weight


def make_network(start: Start) -> Network:
    """The compiled network where that serves, and otherwise PyTorch's."""
    if start.blueprint.is_mlp and start.device == "cpu":
        return CompiledNetwork(start)
    from scrimmage.nets.torch_network import TorchTrainee  # PyTorch takes longer to import than many runs take

    return TorchTrainee(start)


def _through(loss: Loss, backward: Any) -> Any:
    """Forward, the loss, and backward, for a shard. The MLPs are given as the `arguments` of an `Mlp`."""

    def shard_gradient(
        actor: Any, critic: Any, log_std: np.ndarray, inputs: np.ndarray, rows: np.ndarray, data: Any, weight: float
    ) -> tuple[np.ndarray, np.ndarray]:
        keep: Any = np.bool_(True)  # for a plain True, Numba would compile `forward` a second time
        critic_start = critic_end = len(actor[0])
        if critic is not None:
            critic_end += len(critic[0])
        gradient = np.zeros(critic_end + len(log_std), np.float32)
        sums = np.zeros(0)
        for start in range(0, len(rows), BLOCK):  # so that the tapes stay in the cache
            block = rows[start : start + BLOCK]
            outputs, actor_tape = mlp.forward(actor, inputs, block, keep)
            values = gradient[:0]
            if critic is not None:
                critic_outputs, critic_tape = mlp.forward(critic, inputs, block, keep)
                values = critic_outputs.reshape(len(block))

            grads, own_sums = loss(data, block, Outputs(outputs, values, log_std), weight)

            if critic is not None:
                backward(critic, critic_tape, grads.critic.reshape(len(block), 1), gradient[critic_start:], 0)
            backward(actor, actor_tape, grads.actor, gradient, 0)
            for axis in range(len(log_std)):
                gradient[critic_end + axis] += grads.log_std[axis]
            for index in range(len(sums)):
                own_sums[index] += sums[index]
            sums = own_sums
        return gradient, sums

    return shard_gradient


@cache
def _fused(loss: Loss) -> Any:
    """A loss that is a kernel is compiled into one call with the network, in which threads do not wait for the GIL."""
    return kernel(_through(helper(loss), helper(mlp.backward)))


class CompiledNetwork(Network):
    """Its flat parameters are the actor's, then any critics', and then the log deviations."""

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        blueprint = start.blueprint
        weights = self._first_weights(start, blueprint.actor_width)
        self._shapes = head_shapes(blueprint, blueprint.actor_width)
        self.learned = list(self._shapes)
        self._parameters = flatten(weights, self.learned)
        self._normaliser = np.array(weights["normaliser"], np.float32, order="C")
        self._moments = np.zeros((2, len(self._parameters)), np.float32)
        if (moments := start.state.get("moments")) is not None:
            self._moments[...] = moments

        self._heads: dict[str, tuple[Mlp, slice]] = {}
        end = 0
        for head in blueprint.sizes(blueprint.actor_width):
            part = slice(end, end := end + sum(weights[name].size for name in self.learned if name.startswith(head)))
            self._heads[head] = Mlp.of(blueprint, head, self._parameters[part], self._normaliser), part
        self._log_std = self._parameters[end:]
        self._actor = self._heads["actor"][0]
        self._critic = self._heads["critic"][0] if "critic" in self._heads else None

    def prepare(self, inputs: np.ndarray, chunks: Chunks | None = None) -> np.ndarray:
        return np.ascontiguousarray(inputs, np.float32)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self._actor(self.prepare(inputs))

    def values(self, prepared: np.ndarray) -> np.ndarray:
        critic = self._critic
        assert critic
        return np.concatenate(sharded(lambda rows: critic(prepared[rows]), len(prepared), 4 * mlp.SHARD)).ravel()

    def all_outputs(self, prepared: np.ndarray) -> np.ndarray:
        return self._actor(prepared)

    def gradient(self, prepared: np.ndarray, units: np.ndarray, loss: Loss, data: Any) -> tuple[np.ndarray, np.ndarray]:
        weight = 1 / len(units)
        of_shard = _fused(loss) if is_kernel(loss) else _through(loss, mlp.backward)
        network = self._actor.arguments, self._critic and self._critic.arguments, self._log_std
        size = mlp.SHARD if self._critic else len(units)  # a replay's batch is too small to be worth sharing
        return add_up(
            sharded(lambda part: of_shard(*network, prepared, units[part], data, weight), len(units), size), weight
        )

    def graph(self, inputs: np.ndarray, learns: bool = True) -> Graph:
        return CompiledGraph(self._heads, self.prepare(inputs), np.zeros(learns * len(self._parameters), np.float32))

    def shard_rows(self, rows: int) -> int:
        return max(SHARD_PRODUCTS // len(self._parameters), 128)

    def approach(self, other: "CompiledNetwork", share: float) -> None:
        approach(self._parameters, other._parameters, share)
        self._normaliser[...] = other._normaliser

    def weights(self) -> Arrays:
        weights = {"normaliser": self._normaliser}
        at = 0
        for name, shape in self._shapes.items():
            weights[name] = self._parameters[at : at + math.prod(shape)].reshape(shape)
            at += math.prod(shape)
        return weights

    def load(self, weights: Arrays) -> None:
        self._parameters[:] = flatten(weights, self.learned)
        self._normalise(weights["normaliser"])

    def moments(self) -> np.ndarray:
        return self._moments.copy()

    def shrink(self, factor: float) -> None:
        self._parameters *= np.float32(factor)

    def to_array(self, gradient: np.ndarray) -> np.ndarray:
        return gradient

    def _normalise(self, normaliser: np.ndarray) -> None:
        self._normaliser[...] = normaliser

    def _optimise(self, gradient: np.ndarray, count: int, rate: float, max_norm: float) -> float:
        return adam_step(self._parameters, self._moments, gradient, count, rate, max_norm)
