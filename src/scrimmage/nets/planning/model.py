"""The learned model: it turns observations into states, advances those by actions, and predicts from them."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from scrimmage.nets.module import PolicyModule
from scrimmage.nets.planning import support
from scrimmage.nets.planning.design import Shape
from scrimmage.nets.planning.grid import GridTower
from scrimmage.nets.planning.sprites import SpriteTower
from scrimmage.nets.planning.towers import ImageTower, VectorTower, mlp, normalised

REWARD, VALUE = range(2)
MOST_ACTION = 0.999  # beyond it, tanh cannot be undone
_TOWERS: dict[str, type[Any]] = {"resnet": ImageTower, "grid": GridTower, "sprites": SpriteTower}


class WorldModel(PolicyModule):
    limits: Tensor  # the largest REWARD and VALUE that the bins stand for
    places: Tensor

    def _add_heads(self) -> None:
        blueprint = self.blueprint
        shape = self.blueprint.model
        actions = self.blueprint.role.actions
        assert shape
        self.shape = shape
        self._options = actions.options
        self.tower = tower = self._tower(shape)
        embedding = nn.Linear(actions.options + actions.continuous, tower.action_size)
        self.embed = nn.Sequential(embedding, nn.LayerNorm(tower.action_size), nn.ReLU())

        def head(neck: nn.Module, inputs: int, outputs: int) -> nn.Module:
            layers = mlp([inputs, *blueprint.hidden, outputs])
            for parameter in layers[-1].parameters():
                nn.init.zeros_(parameter)
            return nn.Sequential(neck, *layers)

        self.value = head(*tower.neck(), shape.bins)
        self.policy = head(*tower.neck(), actions.options + 2 * actions.continuous)
        neck, inputs = tower.reward_neck()
        if shape.value_prefix:
            self.before_prefix = neck
            self.prefix = nn.LSTMCell(inputs, shape.value_prefix)
            neck = nn.Sequential(*normalised(shape.value_prefix))
            inputs = shape.value_prefix
        self.reward = head(neck, inputs, shape.bins)
        if shape.projector:
            self.projector = mlp([tower.size, *shape.projector])
            self.predictor = mlp([shape.projector[-1], *shape.predictor, shape.projector[-1]])
        self.register_buffer("limits", torch.ones(2))
        self.register_buffer("places", torch.linspace(-1, 1, shape.bins), persistent=False)
        self.eval()

    def _tower(self, shape: Shape) -> VectorTower | ImageTower | GridTower:
        if tower := _TOWERS.get(self.blueprint.encoder):
            return tower(shape, self.blueprint)
        return VectorTower(shape, self.feature_width)

    def represent(self, inputs: Tensor) -> Tensor:
        return self.tower.represent(self._encode(inputs)[0])

    def advance(self, state: Tensor, action: Tensor) -> Tensor:
        coded = one_hot(action[:, 0].long(), self._options).float() if self._options else action
        return self.tower.advance(state, self.embed(coded))

    def predict(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the value's bins, and the policy's outputs."""
        shared = self.tower.trunk(state)
        return self.value(shared), self.policy(shared)

    def rewards(self, states: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the reward or its prefix, for the states of some steps in turn, and the LSTM's new state."""
        if not self.shape.value_prefix:
            return self.reward(states), memory
        hidden, cell = memory.chunk(2, 1)
        outputs = []
        for step in self.before_prefix(states).split(len(memory)):
            hidden, cell = self.prefix(step, (hidden, cell))
            outputs.append(hidden)
        return self.reward(torch.cat(outputs)), torch.cat([hidden, cell], 1)

    def inconsistency(self, unrolled: Tensor, inputs: Tensor) -> Tensor:
        """How far each unrolled state is from that of the observation that really came."""
        if isinstance(self.tower, GridTower | SpriteTower):
            return self.tower.surprise(unrolled, inputs)
        with torch.no_grad():
            real = self.represent(inputs)
            real = self.projector(real) if self.shape.projector else real
        if self.shape.projector:
            return 1 - torch.cosine_similarity(self.predictor(self.projector(unrolled)), real, eps=1e-5)
        return (unrolled - real).square().mean(1) / (real.var(0).mean() + 1e-4)  # or shrinking all states would pay

    def number(self, logits: Tensor, limit: float) -> np.ndarray:
        return support.from_place((logits.detach().softmax(1) @ self.places).cpu().numpy(), limit)

    def forward(
        self, inputs: Tensor, memory: Tensor | None = None, critic: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """The policy without search: its logits, or its likeliest continuous action. The critic is the value."""
        logits, outputs = self.predict(self.represent(inputs))
        if critic:
            return support.tensor_from_place(logits.softmax(1) @ self.places[:, None], self.limits[VALUE]), memory
        return outputs if self._options else gaussian(outputs)[0].tanh().clamp(-MOST_ACTION, MOST_ACTION), memory

    def drawn(self, inputs: Tensor, likeliest: Tensor) -> Tensor:
        mean, deviation = gaussian(self.predict(self.represent(inputs))[1])
        return (mean + deviation * torch.randn_like(mean)).tanh().clamp(-MOST_ACTION, MOST_ACTION)


def gaussian(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and deviation of a continuous action, before tanh."""
    mean, spread = outputs.chunk(2, -1)
    return 5 * (mean / 5).tanh(), softplus(spread + 1) + 0.1


def squashed_surprise(z: Tensor, log_deviation: Tensor, before_tanh: Tensor) -> Tensor:
    """Minus the log density of a squashed Gaussian's sample, which lies z deviations from the mean."""
    log_slope = 2 * (math.log(2) - before_tanh - nn.functional.softplus(-2 * before_tanh))
    return (z.square() / 2 + log_deviation + math.log(2 * math.pi) / 2 + log_slope).sum(-1)
