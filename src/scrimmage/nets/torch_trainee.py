"""A network in training, for every network and device that the compiled one is not for."""

import numpy as np
import torch
from torch import Tensor

from scrimmage.core.blob import Arrays
from scrimmage.core.jobs import Metrics
from scrimmage.nets.mlp import layer_names
from scrimmage.nets.module import TorchNetwork
from scrimmage.nets.optimiser import Adam, exact_device
from scrimmage.nets.trainee import Start, Trainee

SHARD_NUMBERS = 2**20  # inputs in a shard on the CPU


class TorchTrainee(Trainee):
    Module = TorchNetwork

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        blueprint, self._device = start.blueprint, exact_device(start.device)
        self.module = module = self.Module(blueprint, start.find_code, start.seed, start.state.get("weights"))
        module.load(self._first_weights(start, module.feature_width))
        module.to(self._device)
        named = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
        compiled_order = [name for head in blueprint.sizes(1) for name in layer_names(blueprint, head)] + ["log_std"]
        self.learned = list(dict.fromkeys([*compiled_order, *named]))
        ordered = [named[name] for name in self.learned]
        self._adam, self._choices = Adam(ordered, start.state.get("moments")), blueprint.role.actions.choices.tolist()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)

    def descend(self, loss: Tensor, rate: float, max_norm: float = 0.5) -> Metrics:
        """One step of Adam down a loss of `module`."""
        norm = self.step(self._adam.gradient(loss), rate, max_norm)
        return self.report(("total",), self.fetch([loss.detach()]), self.fetch([norm]))

    def load(self, weights: Arrays) -> None:
        self.module.load(weights)

    def weights(self) -> Arrays:
        return self.module.weights()

    def moments(self) -> np.ndarray:
        return self._adam.moments.cpu().numpy().copy()

    def shrink(self, factor: float) -> None:
        for parameter in self._adam.parameters:
            parameter.data.mul_(factor)

    def fetch(self, values: list[Tensor]) -> np.ndarray:
        return torch.stack(values).cpu().double().numpy()

    def _normalise(self, normaliser: np.ndarray) -> None:
        self.module.normaliser.copy_(self.tensor(normaliser))

    def _adam_step(self, gradient: Tensor | np.ndarray, count: int, rate: float, max_norm: float) -> Tensor:
        return self._adam.step(torch.as_tensor(gradient, device=self._device), count, rate, max_norm)
