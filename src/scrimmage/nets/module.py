"""The general network, in PyTorch: an encoder, perhaps an LSTM, then the same MLPs as the compiled one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, pad

from scrimmage.core.blob import Arrays
from scrimmage.core.errors import InputError
from scrimmage.kernels.mlp import INPUT_LIMIT, NORM_EPSILON
from scrimmage.kernels.squashed import LEAST_LOG_STD, MOST_LOG_STD
from scrimmage.nets.design import BUILT_IN_ENCODERS, MODEL_ENCODERS, RAW_ENCODERS, Blueprint
from scrimmage.nets.devices import seeded, without_randomness
from scrimmage.nets.encoders import ConvolutionalEncoder, Floats, OwnEncoder, own_actor


class Sequences(NamedTuple):
    """Where the rows of a batch lie in a [sequences, length] grid, and each sequence's LSTM state before it."""

    slots: Tensor
    length: int
    memory: Tensor


class Dense(nn.Linear):
    def __init__(self, inputs: int, outputs: int, is_normalised: bool) -> None:
        super().__init__(inputs, outputs)
        self.gain = nn.Parameter(torch.ones(outputs)) if is_normalised else None
        self.shift = nn.Parameter(torch.zeros(outputs)) if is_normalised else None

    def forward(self, input: Tensor) -> Tensor:
        sums = super().forward(input)
        return sums if self.gain is None else layer_norm(sums, [self.out_features], self.gain, self.shift, NORM_EPSILON)


class Head(nn.ModuleList):
    """The twin of the compiled `Mlp`."""

    def __init__(self, sizes: list[int], blueprint: Blueprint) -> None:
        layers = enumerate(pairwise(sizes))
        super().__init__(Dense(a, b, blueprint.layer_norm and index < len(sizes) - 2) for index, (a, b) in layers)
        self._activation = getattr(torch, blueprint.activation)
        self._residual = blueprint.residual

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self
        for index, layer in enumerate(hidden):
            y = self._activation(layer(x))
            x = x + y if self._residual and index and x.shape[-1] == y.shape[-1] else y
        return last(x)


class Linear(nn.Linear):
    """The actor of an algorithm that declares none, and whose weights are those of one linear layer."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint.actor_width, blueprint.outputs)


@contextmanager
def _no_larger_than(weights: Arrays) -> Iterator[None]:
    """Stops the building of a stranger's design at the first layer that its weights could not fill.

    A layer is announced before its memory is touched. There is room for a critic that the weights lack.
    """
    room = 2 * sum(array.size for array in weights.values()) + 2**20
    builder = threading.current_thread()

    def count(_: nn.Module, __: str, parameter: Tensor) -> None:
        nonlocal room
        if threading.current_thread() is builder and (room := room - parameter.numel()) < 0:
            raise InputError("The weights do not have the shapes of their design: it is far larger.")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


class PolicyModule(nn.Module):
    """Always in evaluation mode: dropout and batch statistics would make acting and learning disagree."""

    normaliser: Tensor
    actor: nn.Module
    critic: Head

    def __init__(
        self, blueprint: Blueprint, find_encoder: Callable[[str], Any], seed: int = 0, weights: Arrays | None = None
    ) -> None:
        super().__init__()
        self.blueprint = blueprint
        torch.set_num_threads(1)  # the bits of a sum depend on the threads that share it
        is_ours = blueprint.encoder in BUILT_IN_ENCODERS or blueprint.encoder.startswith("builtin:")
        with seeded(seed), _no_larger_than(weights) if weights and is_ours else nullcontext():
            self.encoder = without_randomness(self._encoder(find_encoder))
            own = getattr(self.encoder, "module", None)
            self._raw = getattr(own, "raw", blueprint.own_actor or blueprint.encoder in RAW_ENCODERS)
            self._scored = getattr(own, "scored", range(0))
            self.feature_width = self._encoded_width() - len(self._scored)
            if blueprint.lstm:
                self.before_lstm = nn.Linear(self.feature_width, blueprint.lstm)
                self.lstm = nn.LSTM(blueprint.lstm, blueprint.lstm, batch_first=True)
                with torch.no_grad():
                    nn.init.kaiming_uniform_(self.before_lstm.weight)
                    self.lstm.get_parameter("bias_ih_l0").chunk(4)[1].add_(2.0)  # so that it forgets slowly
                self.feature_width += blueprint.lstm
            self._add_heads()
            if blueprint.own_actor:
                self.actor = own_actor(blueprint, find_encoder(blueprint.encoder))
        self.log_std = nn.Parameter(torch.zeros(blueprint.role.actions.continuous))
        self.register_buffer("normaliser", torch.ones(2, blueprint.critic_width))
        if weights:
            self.load(weights)

    def _add_heads(self) -> None:
        for name, sizes in self.blueprint.sizes(self.feature_width).items():
            self.add_module(name, Head(sizes, self.blueprint))

    def _encoder(self, find_encoder: Callable[[str], Any]) -> nn.Module:
        if self.blueprint.own_actor:
            return Floats()
        if self.blueprint.encoder in ("mlp", *MODEL_ENCODERS):
            return nn.Identity()
        if self.blueprint.encoder == "cnn":
            return ConvolutionalEncoder(self.blueprint)
        return OwnEncoder(self.blueprint, find_encoder(self.blueprint.encoder))

    def _encoded_width(self) -> int:
        try:
            with torch.no_grad():
                return int(self.encoder(torch.zeros(2, self.blueprint.actor_width)).shape[1])
        except Exception as error:
            role = self.blueprint.role
            raise InputError(f"The encoder fails on a batch for an agent that {role}: {error!r}") from error

    def weights(self) -> Arrays:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    def load(self, weights: Arrays) -> None:
        """Weights that are not given stay as they are: an agent may have no critic."""
        own = self.state_dict()
        hint = " A learner's weights() are the state_dict of its Actor." * self.blueprint.own_actor
        if odd := [name for name, array in weights.items() if name not in own or own[name].shape != array.shape]:
            raise InputError(f"The weights do not have the shapes of their design: {odd[0]} differs.{hint}")
        self.load_state_dict({**own, **{name: torch.from_numpy(array) for name, array in weights.items()}})

    def forward(
        self, inputs: Tensor, memory: Tensor | None = None, critic: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """One step: the actor's outputs or the critic's, and the LSTM's state after it."""
        features, scores = self._encode(inputs)
        if self.blueprint.lstm and memory is not None:
            lstm: Any = self.lstm
            hidden, cell = torch.split(memory, self.blueprint.lstm, 1)
            gates = linear(self.before_lstm(features).tanh(), lstm.weight_ih_l0, lstm.bias_ih_l0)
            gates = gates + linear(hidden, lstm.weight_hh_l0, lstm.bias_hh_l0)
            admit, keep, new, emit = torch.split(gates, self.blueprint.lstm, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
            hidden = emit.sigmoid() * cell.tanh()
            features = torch.cat([features, hidden], 1)
            memory = torch.cat([hidden, cell], 1)
        if critic and self.blueprint.acted:  # it values the likeliest action
            features = torch.cat([features, self.likeliest(self.actor(features))], 1)
        if critic and self.blueprint.values:
            values = self._scored_outputs(features, scores)[:, -self.blueprint.values :]
            return values.tanh() if self.blueprint.bounded else values, memory
        if critic:
            return self.critic(features), memory
        return self._scored_outputs(features, scores), memory

    def likeliest(self, outputs: Tensor) -> Tensor:
        """Continuous actions, from the outputs that follow the options'."""
        return outputs[:, : self.blueprint.acted].tanh() if self.blueprint.acted else outputs

    def drawn(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        """The same, but drawn at random."""
        if self.blueprint.acted:
            mean, log_std = torch.split(outputs, self.blueprint.acted, 1)
            return (mean + torch.randn_like(mean) * log_std.clamp(LEAST_LOG_STD, MOST_LOG_STD).exp()).tanh()
        noise = torch.randn_like(outputs)
        return self.sample(inputs, noise) if self.samples_itself else outputs + noise * self.log_std.exp()

    @property
    def samples_itself(self) -> bool:
        return self.blueprint.own_actor and hasattr(self.actor, "sample")

    def sample(self, inputs: Tensor, noise: Tensor) -> Tensor:
        """An own actor's continuous actions, from [rows, continuous] standard normal noise."""
        actor: Any = self.actor
        return actor.sample(inputs.float(), noise)

    def outputs(self, features: Tensor) -> Tensor:
        """The actor's. The last features may be the encoder's own scores for some options, which add to those."""
        return self._scored_outputs(*self._split(features))

    def _split(self, features: Tensor) -> tuple[Tensor, Tensor]:
        width = features.shape[1] - len(self._scored)
        return features[:, :width], features[:, width:]

    def _scored_outputs(self, features: Tensor, scores: Tensor) -> Tensor:
        if not self._scored:
            return self.actor(features)
        return self.actor(features) + pad(scores, (self._scored.start, self.blueprint.outputs - self._scored.stop))

    def _normalised(self, inputs: Tensor, columns: slice) -> Tensor:
        mean, scale = self.normaliser[:, columns]
        own = inputs[:, columns].to(torch.float32, copy=True)  # changed in place, since large images outgrow the cache
        return own.sub_(mean).mul_(scale).clamp_min_(-INPUT_LIMIT).clamp_max_(INPUT_LIMIT)

    def _encode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        own = slice(self.blueprint.actor_width)
        return self._split(self.encoder(inputs[:, own] if self._raw else self._normalised(inputs, own)))

    def features(self, inputs: Tensor, sequences: Sequences | None) -> tuple[Tensor, Tensor, Tensor | None]:
        """What `outputs` reads, what the critic reads, and the LSTM's state at the end of the grid."""
        features, scores = self._encode(inputs)
        memory = None
        if sequences:
            slots, length, memory = sequences
            grid = features.new_zeros(len(memory) * length, self.blueprint.lstm)
            grid = torch.unflatten(grid.index_copy(0, slots, self.before_lstm(features).tanh()), 0, (-1, length))
            recalled, state = self.lstm(grid, tuple(half[None].contiguous() for half in memory.chunk(2, 1)))
            features = torch.cat([features, recalled.flatten(0, 1).index_select(0, slots)], 1)
            memory = torch.cat(state, 2)[0]
        for_actor = torch.cat([features, scores], 1) if self._scored else features
        if self.blueprint.overview:
            features = torch.cat([features, self._normalised(inputs, slice(self.blueprint.actor_width, None))], 1)
        return for_actor, features, memory
