"""A network in training, in PyTorch: for convolutions, memory, users' own modules and GPUs."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.blob import Arrays
from scrimmage.core.jobs import Metrics
from scrimmage.core.shards import sharded, split
from scrimmage.nets.devices import exact_device
from scrimmage.nets.graph import Backward, Graph
from scrimmage.nets.mlp import head_shapes
from scrimmage.nets.module import PolicyModule, Sequences
from scrimmage.nets.network import Loss, Network, Outputs, Start, add_up
from scrimmage.nets.optimiser import Adam
from scrimmage.nets.sequences import Chunks, places

T = TypeVar("T")
SHARD_NUMBERS = 2**20  # inputs in a shard on the CPU
PASS_NUMBERS = 2**25  # inputs in one pass without gradients


class Prepared(NamedTuple):
    inputs: Tensor
    chunks: Chunks | None
    memory: Tensor | None  # the chunks', on the device


class TorchTrainee(Network):
    """An agent's network as a PyTorch `module`, with Adam. Checkpoints keep both.

    A call of the module on [rows, inputs] gives the actor's [rows, outputs] and the LSTM's state, if any.
    """

    Module = PolicyModule

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self.device = exact_device(start.device)
        self.module = self.Module(self.blueprint, start.find_code, start.seed, start.state.get("weights"))
        self.module.load(self._first_weights(start, self.module.feature_width))
        self.module.to(self.device)
        named = {name: parameter for name, parameter in self.module.named_parameters() if parameter.requires_grad}
        self.learned = list(dict.fromkeys([*head_shapes(self.blueprint, 1), *named]))  # in the compiled one's order
        self._adam = Adam([named[name] for name in self.learned], start.state.get("moments"))

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array, on the learner's device."""
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def descend(self, loss: Tensor, rate: float, max_norm: float = 0.5) -> Metrics:
        """One step of Adam down a loss of `module`. Returns the loss and the gradient's norm, as metrics."""
        norm = self.step(self._adam.gradient(loss), rate, max_norm)
        return self.report(["total"], [loss.item()], [norm])

    def prepare(self, inputs: np.ndarray, chunks: Chunks | None = None) -> Prepared:
        return Prepared(self.tensor(inputs), chunks, self.tensor(chunks.memory) if chunks else None)

    def shard_rows(self, rows: int) -> int:
        least = 128 if self.blueprint.head == "policy" else 32  # a replay's batches are smaller
        return (
            int(np.clip(SHARD_NUMBERS // self.blueprint.critic_width, least, 1024))
            if self.device.type == "cpu"
            else rows
        )

    def _shards(self, function: Callable[[np.ndarray], T], units: np.ndarray, chunks: Chunks | None = None) -> list[T]:
        if self.device.type != "cpu":
            return [function(units)]
        size = self.shard_rows(len(units))
        if chunks:
            size = max(size * len(units) // int(chunks.length[units].sum()), 1)
        return sharded(lambda part: function(units[part]), len(units), size)

    def _features(self, prepared: Prepared, units: np.ndarray) -> tuple[np.ndarray, Tensor, Tensor, Tensor | None]:
        """The rows of some units, what the actor and the critic read there, and the LSTM's state after each unit."""
        inputs, chunks, memory = prepared
        rows = units
        sequences = None
        if chunks and memory is not None:
            rows = chunks.rows(units)
            lengths = chunks.length[units]
            longest = int(lengths.max())
            slots = np.arange(len(units)).repeat(lengths) * longest + places(lengths)
            sequences = Sequences(self.tensor(slots), longest, memory[self.tensor(units)])
        return rows, *self.module.features(inputs.index_select(0, self.tensor(rows)), sequences)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        prepared = self.prepare(inputs)

        @torch.no_grad()
        def of_shard(rows: np.ndarray) -> Tensor:
            return self.module(prepared.inputs[rows[0] : rows[-1] + 1])[0]

        return self.to_array(torch.cat(self._shards(of_shard, np.arange(len(inputs)))))

    def values(self, prepared: Prepared) -> np.ndarray:
        return self._pass(prepared, critic=True)[:, 0]

    def all_outputs(self, prepared: Prepared) -> np.ndarray:
        memory = prepared.memory
        return self._pass(prepared._replace(memory=None if memory is None else memory.clone()), critic=False)

    def _pass(self, prepared: Prepared, critic: bool) -> np.ndarray:
        inputs, chunks, memory = prepared
        values = torch.empty(len(inputs), 1 if critic else self.blueprint.outputs, device=self.device)
        depths = chunks.depth if chunks else np.zeros(len(inputs), np.int64)
        has_next = np.append(depths[1:] > 0, False)

        @torch.no_grad()
        def of_shard(units: np.ndarray) -> None:
            rows, for_actor, for_critic, after = self._features(prepared, units)
            values[self.tensor(rows)] = self.module.critic(for_critic) if critic else self.module.outputs(for_actor)
            if memory is not None and after is not None:  # what the next chunk starts from, by the current weights
                going_on = np.flatnonzero(has_next[units])
                memory[self.tensor(units[going_on] + 1)] = after[self.tensor(going_on)]

        for depth in range(depths.max() + 1):
            units = np.flatnonzero(depths == depth)
            for part in split(len(units), min(inputs.numel() // PASS_NUMBERS + 1, len(units))):
                self._shards(of_shard, units[part], chunks)
        return self.to_array(values)

    def gradient(self, prepared: Prepared, units: np.ndarray, loss: Loss, data: Any) -> tuple[Tensor, np.ndarray]:
        module = self.module
        chunks = prepared.chunks
        weight = 1 / (int(chunks.in_loss[chunks.rows(units)].sum()) if chunks else len(units))

        @torch.enable_grad()
        def of_shard(units: np.ndarray) -> tuple[Tensor, np.ndarray]:
            rows, for_actor, for_critic, _ = self._features(prepared, units)
            if chunks:
                kept = self.tensor(np.flatnonzero(chunks.in_loss[rows]))
                rows = rows[chunks.in_loss[rows]]
                for_actor = for_actor.index_select(0, kept)
                for_critic = for_critic.index_select(0, kept)
            values = module.critic(for_critic)[:, 0] if hasattr(module, "critic") else for_actor.new_empty(0)
            outputs = module.outputs(for_actor), values, module.log_std
            grads, sums = loss(data, rows, Outputs(*(self.to_array(own.contiguous()) for own in outputs)), weight)
            pairs = zip(outputs, grads, strict=True)
            products = [(output * self.tensor(np.asarray(grad, np.float32))).sum() for output, grad in pairs]
            return self._adam.gradient(torch.stack(products).sum()), sums

        return add_up(self._shards(of_shard, units, chunks), weight)

    def graph(self, inputs: np.ndarray, learns: bool = True) -> Graph:
        return _TorchGraph(self, inputs, learns)

    @torch.no_grad()
    def approach(self, other: "TorchTrainee", share: float) -> None:
        torch._foreach_lerp_(self._adam.parameters, other._adam.parameters, share)
        self.module.normaliser.copy_(other.module.normaliser)

    def gradient_of(self, loss: Tensor) -> Tensor:
        """The flat gradient of a loss of `module`, for `step`."""
        return self._adam.gradient(loss)

    def autograd(
        self, loss: Callable[[Tensor], list[Tensor]], rows: np.ndarray, whole: bool = False
    ) -> tuple[Tensor, np.ndarray]:
        """As `gradient`, for a PyTorch loss that gives its terms' sums over some rows. `whole`: in one shard."""

        @torch.enable_grad()
        def of_shard(rows: np.ndarray) -> tuple[Tensor, np.ndarray]:
            terms = torch.stack(loss(self.tensor(rows)))
            return self._adam.gradient(terms.sum()), self.to_array(terms)

        shards = [of_shard(rows)] if whole else self._shards(of_shard, rows)
        gradient, means = add_up(shards, 1 / len(rows))
        return gradient / len(rows), means

    def load(self, weights: Arrays) -> None:
        self.module.load(weights)

    def weights(self) -> Arrays:
        return self.module.weights()

    def moments(self) -> np.ndarray:
        return self.to_array(self._adam.moments).copy()

    def shrink(self, factor: float) -> None:
        for parameter in self._adam.parameters:
            parameter.data.mul_(factor)

    def to_array(self, gradient: Tensor) -> np.ndarray:
        return gradient.detach().cpu().numpy()

    def _normalise(self, normaliser: np.ndarray) -> None:
        self.module.normaliser.copy_(self.tensor(normaliser))

    def _optimise(self, gradient: Tensor | np.ndarray, count: int, rate: float, max_norm: float) -> Tensor:
        return self._adam.step(torch.as_tensor(gradient, device=self.device), count, rate, max_norm)


class _TorchGraph:
    def __init__(self, network: TorchTrainee, inputs: np.ndarray, learns: bool) -> None:
        self._network = network
        self._learns = learns
        self._products: list[Tensor] = []  # whose sum has the loss's gradient
        with torch.set_grad_enabled(learns):
            self._features = network.module.features(network.tensor(inputs), None)[1]

    def call(self, head: str, action: np.ndarray | None = None) -> tuple[np.ndarray, Backward]:
        network = self._network
        with torch.set_grad_enabled(self._learns):
            acted = [] if action is None else [network.tensor(action).requires_grad_(self._learns)]
            inputs = torch.cat([self._features, *acted], 1) if acted else self._features.detach()
            outputs = network.module.get_submodule(head)(inputs)

        @torch.enable_grad()
        def backward(output_grads: np.ndarray, to_action: bool = False) -> Any:
            product = (outputs * network.tensor(np.asarray(output_grads, np.float32).reshape(outputs.shape))).sum()
            if to_action:
                return network.to_array(torch.autograd.grad(product, acted)[0])
            return self._products.append(product)

        return network.to_array(outputs), backward

    @torch.enable_grad()
    def gradient(self) -> Tensor:
        return self._network.gradient_of(torch.stack(self._products).sum())
