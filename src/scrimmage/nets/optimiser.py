"""Adam for PyTorch modules, with the same arithmetic and the same flat state as the compiled kernel."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from scrimmage.kernels.adam import BETA_1, BETA_2, EPSILON


class Adam:
    """Nothing in a step waits for the device."""

    def __init__(self, parameters: Sequence[Tensor], moments: np.ndarray | None) -> None:
        self.parameters = list(parameters)
        sizes = [parameter.numel() for parameter in parameters]
        self.moments = torch.zeros(2, sum(sizes)) if moments is None else torch.tensor(moments)
        self.moments = self.moments.to(parameters[0].device)
        self._change = torch.empty_like(self.moments[0])
        parts = zip(self._change.split_with_sizes(sizes), parameters, strict=True)
        self._changes = [part.view(parameter.shape) for part, parameter in parts]

    def gradient(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self.parameters, allow_unused=True, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    @torch.no_grad()
    def step(self, gradient: Tensor, count: int, rate: float, max_norm: float) -> Tensor:
        """Returns the gradient's norm before clipping."""
        gradient, norm = _clipped(gradient, max_norm)
        mean, square = self.moments
        mean.lerp_(gradient, 1 - BETA_1)
        square.lerp_(gradient.square_(), 1 - BETA_2)
        torch.div(square, 1 - BETA_2**count, out=self._change)
        torch.div(mean, self._change.sqrt_().add_(EPSILON), out=self._change)
        self._descend(rate / (1 - BETA_1**count))
        return norm

    @torch.no_grad()
    def momentum_step(self, gradient: Tensor, momentum: float, rate: float, max_norm: float) -> Tensor:
        """Plain descent in place of Adam's. The first moment holds its velocity."""
        gradient, norm = _clipped(gradient, max_norm)
        self._change.copy_(self.moments[0].mul_(momentum).add_(gradient))
        self._descend(rate)
        return norm

    def _descend(self, rate: float) -> None:
        torch._foreach_sub_(self.parameters, self._changes, alpha=rate)
        torch.hardshrink(self.moments, 1e-30, out=self.moments)  # denormal numbers are very slow


def _clipped(gradient: Tensor, max_norm: float) -> tuple[Tensor, Tensor]:
    norm = torch.linalg.vector_norm(gradient)
    return gradient * (max_norm / (norm + 1e-6)).clamp(max=1.0), norm
