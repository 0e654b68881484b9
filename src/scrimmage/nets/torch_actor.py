"""Acting with a network in PyTorch, for all of its populations in one pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from scrimmage.core.blob import Arrays
from scrimmage.core.errors import InputError
from scrimmage.nets.design import Blueprint
from scrimmage.nets.devices import find_device, seeded
from scrimmage.nets.module import PolicyModule
from scrimmage.nets.spares import lend


class ModuleActor:
    def __init__(
        self, blueprint: Blueprint, populations: list[Arrays], find_encoder: Callable[[str], Any], device: str = "cpu"
    ) -> None:
        self._device = find_device(device)
        self._module = lend(self, PolicyModule, blueprint, populations[0], find_encoder, self._device)
        self._count = len(populations)
        self._at_once = True
        if self._count > 1:
            self._weights = {
                name: self._tensor(np.stack([own[name] for own in populations])) for name in populations[0]
            }
            inputs, memory = (np.zeros((1, n), np.float32) for n in (blueprint.actor_width, 2 * blueprint.lstm))
            try:
                self(inputs, memory, np.zeros(1, int))
            except RuntimeError:  # a user's encoder that vmap cannot follow
                self._at_once = False
        self.samples_itself = self._module.samples_itself

    @torch.inference_mode()
    def sample(self, inputs: np.ndarray, noise: np.ndarray, seed: int) -> np.ndarray:
        """An own actor's continuous actions. The seed is for one that draws its own noise."""
        with seeded(seed):
            actions = self._module.sample(self._tensor(inputs), self._tensor(noise))
        if not isinstance(actions, Tensor) or actions.shape != noise.shape:
            raise InputError("The Actor's sample must return one tensor of actions, which has the shape of the noise.")
        return actions.cpu().numpy()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    @torch.inference_mode()
    def __call__(
        self, inputs: np.ndarray, memory: np.ndarray, population: np.ndarray, critic: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._count == 1:
            outputs, after = self._module(self._tensor(inputs), self._tensor(memory), critic)
            return outputs.cpu().numpy(), after.cpu().numpy()

        def call(weights: dict[str, Tensor], *arguments: Tensor) -> Any:
            return functional_call(self._module, weights, (*arguments, critic), tie_weights=False)

        # The rows are laid out as [population, place], with the first row again in the gaps.
        place = (population[:, None] == np.arange(self._count)).cumsum(0)[np.arange(len(inputs)), population] - 1
        rows = np.zeros((self._count, place.max() + 1), np.int64)
        rows[population, place] = np.arange(len(inputs))
        laid_out = self._tensor(inputs[rows]), self._tensor(memory[rows])
        if self._at_once:
            found = torch.vmap(call)(self._weights, *laid_out)
        else:
            each = ({name: stack[index] for name, stack in self._weights.items()} for index in range(self._count))
            found = map(torch.stack, zip(*map(call, each, *laid_out), strict=True))
        outputs, after = (part.cpu().numpy()[population, place] for part in found)
        return outputs, after
