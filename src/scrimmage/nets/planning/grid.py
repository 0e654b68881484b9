"""A model's layers for small pictures of cells. A state is the picture itself, with a few spare planes.

Every layer treats all cells alike, so what is learned in one place holds in all.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, max_pool2d, pad

from scrimmage.nets.design import Blueprint
from scrimmage.nets.planning.design import Shape
from scrimmage.nets.planning.towers import Planes, by_cell, cell_places, only_image

SURE = 4.0  # the logit with which a cell is at first expected to stay as it is
ACTION_GAIN = 0.3  # an action is added to every cell, and would drown the few that are set


class _Pool(nn.Module):
    """Each feature's greatest and mean value over the cells. A feature can also read its cell's row and column."""

    places: Tensor

    def __init__(self, sides: list[int], features: int) -> None:
        super().__init__()
        self.of_place = nn.Linear(2, features, bias=False)
        self.norm = nn.BatchNorm1d(2 * features)
        self.register_buffer("places", cell_places(sides), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        cells = (rows.reshape(rows.shape[0], len(self.places), -1) + self.of_place(self.places)).relu_()
        greatest = max_pool2d(cells[:, None].permute(0, 3, 1, 2), (1, len(self.places)))  # far faster than amax
        return self.norm(torch.cat([greatest.flatten(1), cells.mean(1)], 1))


class GridTower(nn.Module):
    """Each number of a state is the chance that its cell is set."""

    def __init__(self, shape: Shape, blueprint: Blueprint) -> None:
        super().__init__()
        self._image = image = only_image(blueprint)
        self._sides = sides = [image.height, image.width]
        self._cells = image.height * image.width
        self._seen = blueprint.actor_width // self._cells
        self._planes = planes = self._seen + shape.latent
        self._features = features = -(-shape.width // 2)
        self.size = self._cells * planes
        self.action_size = shape.width
        self.around = Planes(sides, nn.Conv2d(planes, shape.width, 3, padding=1))
        self.change = nn.Linear(shape.width, planes)
        near = nn.Conv2d(planes, features, 3, padding=1, bias=False), nn.BatchNorm2d(features), nn.ReLU(inplace=True)
        far = nn.Conv2d(features, features, 3, padding=2, dilation=2)
        self.trunk = nn.Sequential(Planes(sides, *near, far), _Pool(sides, features))

    def represent(self, stacks: Tensor) -> Tensor:
        return pad(by_cell(stacks, self._image).float().clamp(0, 1), (0, self._planes - self._seen)).flatten(1)

    def advance(self, state: Tensor, action: Tensor) -> Tensor:
        hidden = self._by_cell(self.around(state)) + ACTION_GAIN * action[:, None]
        change = self.change(hidden.relu_()).flatten(1)
        return (SURE * (change + 2 * state - 1)).sigmoid_()

    def surprise(self, unrolled: Tensor, stacks: Tensor) -> Tensor:
        """The cross-entropy of the whole picture. The spare planes are free to tell of rewards and endings."""
        foreseen, came = (self._by_cell(own)[..., : self._seen] for own in (unrolled, self.represent(stacks)))
        return binary_cross_entropy(foreseen, came, reduction="none").sum((1, 2))

    def neck(self) -> tuple[nn.Module, int]:
        return nn.Identity(), 2 * self._features

    def reward_neck(self) -> tuple[nn.Module, int]:
        of_cell = nn.Unflatten(1, (self._cells, -1)), nn.Linear(self._planes, self._features)
        return nn.Sequential(*of_cell, _Pool(self._sides, self._features)), 2 * self._features

    def _by_cell(self, rows: Tensor) -> Tensor:
        return rows.reshape(rows.shape[0], self._cells, -1)
