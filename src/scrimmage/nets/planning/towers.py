"""The layers that make and advance a model's state, for vectors and for images. A state is always a flat row."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from scrimmage.core.observations import Image
from scrimmage.nets.design import Blueprint
from scrimmage.nets.planning.design import Shape

HEAD_CHANNELS = 16


def normalised(width: int) -> list[nn.Module]:
    """By the batch, which takes away what all states have in common. Without that, they tend to become one."""
    return [nn.BatchNorm1d(width), nn.ReLU()]


def mlp(sizes: list[int]) -> nn.Sequential:
    layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), *normalised(b))]
    return nn.Sequential(*layers[:-2])


class _Block(nn.Sequential):
    def __init__(self, latent: int, width: int) -> None:
        super().__init__(nn.LayerNorm(latent), nn.Linear(latent, width), nn.ReLU(), nn.Linear(width, latent))

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)  # type: ignore[no-untyped-call]


class VectorTower(nn.Module):
    def __init__(self, shape: Shape, features: int) -> None:
        super().__init__()
        latent = shape.latent
        width = shape.width
        blocks = shape.blocks
        self._shape = shape
        self.size = latent
        self.action_size = max(latent // 2, 2)
        first = nn.Linear(features, latent), nn.LayerNorm(latent), nn.Tanh()
        self.represent = nn.Sequential(*first, *(_Block(latent, width) for _ in range(max(blocks, 1))))
        joined = latent + self.action_size
        self.change = nn.Sequential(nn.LayerNorm(joined), nn.Linear(joined, width), nn.ReLU(), nn.Linear(width, latent))
        for parameter in self.change[-1].parameters():  # or a search would follow the noise of untrained actions
            nn.init.zeros_(parameter)
        self.settle = nn.Sequential(*(_Block(latent, width) for _ in range(blocks)))
        self.trunk = nn.Identity()

    def advance(self, state: Tensor, action: Tensor) -> Tensor:
        return self.settle(state + self.change(torch.cat([state, action], 1)))

    def neck(self) -> tuple[nn.Module, int]:
        """What one head begins with, and its width."""
        blocks = [_Block(self.size, self.size)] if self._shape.blocks else []
        return nn.Sequential(*blocks, nn.LayerNorm(self.size)), self.size

    reward_neck = neck


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        first = _convolution(inputs, outputs, 3, stride)
        second = _convolution(outputs, outputs)
        self.body = nn.Sequential(first, nn.ReLU(), second)
        self.skip = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False) if stride > 1 else nn.Identity()

    def forward(self, planes: Tensor) -> Tensor:
        return (self.skip(planes) + self.body(planes)).relu()


class Planes(nn.Sequential):
    """Layers for planes, between flat rows. Channels come last, which is fastest."""

    def __init__(self, sides: list[int], *layers: nn.Module) -> None:
        super().__init__(*layers)
        self._sides = sides

    def forward(self, input: Tensor) -> Tensor:
        planes = input.reshape(input.shape[0], *self._sides, -1).permute(0, 3, 1, 2)
        return super().forward(planes).permute(0, 2, 3, 1).flatten(1)  # type: ignore[no-untyped-call]


def only_image(blueprint: Blueprint) -> Image:
    return next(field.image for field in blueprint.role.observations.fields if field.image)


def by_cell(stacks: Tensor, image: Image) -> Tensor:
    """[rows, cells, the planes of every frame]."""
    channels = image.channels if image.channels_last else 1
    return stacks.reshape(stacks.shape[0], -1, image.height * image.width, channels).transpose(1, 2).flatten(2)


def cell_places(sides: list[int]) -> Tensor:
    """[cells, 2]: the row and the column, from -1 to 1."""
    return torch.cartesian_prod(*(torch.linspace(-1, 1, side) for side in sides))


class ImageTower(nn.Module):
    """It halves the picture until the state is small: twice by convolutions, then by pooling."""

    def __init__(self, shape: Shape, blueprint: Blueprint) -> None:
        super().__init__()
        self._shape = shape
        self._image = image = only_image(blueprint)
        self.action_size = HEAD_CHANNELS
        channels = shape.latent
        picture = [image.height, image.width]
        halvings = max(math.ceil(math.log2(max(picture) / shape.side)), 0)
        self._sides = sides = [-(-side // 2**halvings) for side in picture]
        self.size = math.prod(sides) * channels

        def blocks(width: int = channels, least: int = 0) -> list[nn.Module]:
            return [_Residual(width, width) for _ in range(max(shape.blocks, least))]

        inputs = blueprint.actor_width // math.prod(picture)
        first = channels // 2 if halvings > 1 else channels
        layers = [_convolution(inputs, first, 3, 1 + (halvings > 0)), nn.ReLU(), *blocks(first, 1)]
        for halving in range(1, halvings):
            layers += [_Residual(first, channels, 2) if halving == 1 else nn.AvgPool2d(3, 2, 1), *blocks()]
        self.shrink = Planes(picture, *layers)
        self.trunk = Planes(sides, *blocks())
        self.change = Planes(sides, _convolution(channels + self.action_size, channels))
        self.settle = Planes(sides, *blocks())

    def represent(self, stacks: Tensor) -> Tensor:
        return self.shrink(by_cell(stacks, self._image))

    def advance(self, state: Tensor, action: Tensor) -> Tensor:
        cells = torch.unflatten(state, 1, (-1, self._shape.latent))
        joined = torch.cat([cells, action[:, None].expand(-1, cells.shape[1], -1)], 2)
        return self.settle((state + self.change(joined)).relu())

    def neck(self) -> tuple[nn.Module, int]:
        channels = min(HEAD_CHANNELS, self._shape.latent)
        layers = _convolution(self._shape.latent, channels, 1), nn.ReLU()
        return Planes(self._sides, *layers), math.prod(self._sides) * channels

    reward_neck = neck
