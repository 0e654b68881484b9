"""A model's layers for large pictures in which a few things move over a still background. A state is a vector."""

import torch
from torch import Tensor, nn

from scrimmage.nets.design import Blueprint
from scrimmage.nets.planning.design import Shape
from scrimmage.nets.planning.towers import VectorTower, by_cell, cell_places, mlp, only_image

FILTERS = 16
PATCH = 4  # pixels in a side
FIRST_BATCHES = 16  # from which the background is taken


class _Spotter(nn.Module):
    """The moments of each filter's response to what differs from the background: its mass, centre and spread.

    No weight belongs to a place, so what is learned of a sprite in one corner holds in the others.
    """

    size = 8 * FILTERS
    background: Tensor
    batches: Tensor
    powers: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self._image = image = only_image(blueprint)
        planes = blueprint.actor_width // (image.height * image.width)
        self.filters = nn.Conv2d(planes, FILTERS, PATCH, PATCH, bias=False)
        self.norm = nn.BatchNorm1d(self.size, eps=1e-10, affine=False)  # a spread varies by thousandths
        # Each begins by finding what is lighter in one plane, or darker. Its weights are large, so it changes slowly.
        with torch.no_grad():
            for index, weight in enumerate(self.filters.weight):
                weight.uniform_(-0.4, 0.4).mul_(index >= 2 * planes)
                weight[-1 - index // 2 % planes] += (-1) ** index
        y, x = cell_places([image.height // PATCH, image.width // PATCH]).T
        self.register_buffer("powers", torch.stack([y**0, y, x, y * y, x * x, y * x], 1), persistent=False)
        self.register_buffer("background", torch.zeros(blueprint.actor_width))
        self.register_buffer("batches", torch.zeros(1))

    def forward(self, stacks: Tensor) -> Tensor:
        image = self._image
        if self.training and self.batches < FIRST_BATCHES:
            median = stacks.sort(0).values[len(stacks) // 2]  # a mean would hold the ghosts of sprites
            self.background.lerp_(median.float(), 1 / self.batches.add_(1))
        moved = by_cell(stacks - self.background, image).reshape(stacks.shape[0], image.height, image.width, -1)
        mass, *sums = (self.filters(moved.permute(0, 3, 1, 2)).relu_().flatten(2) @ self.powers).unbind(2)
        mass = mass + 1e-3
        y, x, yy, xx, yx = (own / mass for own in sums)
        apart = y - y.mean(1, keepdim=True), x - x.mean(1, keepdim=True)  # or a pixel's gap is lost in the whole range
        return self.norm(torch.cat([mass.sqrt(), y, x, *apart, yy - y * y, xx - x * x, yx - y * x], 1))


class SpriteTower(VectorTower):
    def __init__(self, shape: Shape, blueprint: Blueprint) -> None:
        super().__init__(shape, _Spotter.size)
        self.represent = nn.Sequential(_Spotter(blueprint), *self.represent)
        self.foresee = mlp([shape.latent, shape.width, _Spotter.size])

    def surprise(self, unrolled: Tensor, stacks: Tensor) -> Tensor:
        """The squared error of the foreseen moments. Were states compared, they would shed all that changes fast."""
        with torch.no_grad():
            came = self.represent[0](stacks)
        return (self.foresee(unrolled) - came).square().mean(1)
