"""A learned model in training: the range of its bins, and its optimiser."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from scrimmage.core.jobs import Metrics
from scrimmage.nets.devices import without_randomness
from scrimmage.nets.network import Start
from scrimmage.nets.planning import foresight
from scrimmage.nets.planning.model import WorldModel
from scrimmage.nets.torch_network import TorchTrainee

MOMENTUM = 0.9
HEADROOM = 1.25  # when the bins grow, so that they seldom do


class ModelNetwork(TorchTrainee):
    """`limits` are the largest reward and value that its bins hold at first. The `optimiser` is adam or sgd."""

    Module = WorldModel
    module: WorldModel

    def __init__(self, start: Start, limits: tuple[float, float], optimiser: str, weight_decay: float) -> None:
        super().__init__(start)
        self._optimiser = optimiser
        self._weight_decay = weight_decay
        without_randomness(self.module.train().encoder)
        if not start.state.get("progress"):  # bins that came with another run's weights are never narrowed
            least = self.module.limits * ("weights" in start.state)
            wanted = limits[0] * self.module.shape.summed_steps, limits[1]
            self.module.limits.copy_(least.maximum(least.new_tensor(wanted)))
        self.limits: list[float] = self.module.limits.tolist()

    def errors(self, *arguments: Any) -> Metrics:
        """See `foresight.errors`. The model is as a search has it, so no batch statistic changes."""
        found = foresight.errors(self.module.eval(), *arguments)
        without_randomness(self.module.train().encoder)
        return found

    def make_room(self, reward: float) -> None:
        """Widens the bins, if they could not hold such rewards."""
        if (factor := abs(reward) * self.module.shape.summed_steps / self.limits[0]) > 1 + 1e-6:
            self.limits = self.module.limits.mul_(factor * HEADROOM).tolist()

    @torch.no_grad()
    def _optimise(self, gradient: Tensor | np.ndarray, count: int, rate: float, max_norm: float) -> Tensor:
        adam = self._adam
        gradient = torch.as_tensor(gradient).add(parameters_to_vector(adam.parameters), alpha=self._weight_decay)
        if self._optimiser == "adam":
            return adam.step(gradient, count, rate, max_norm)
        return adam.momentum_step(gradient, MOMENTUM, rate, max_norm)
