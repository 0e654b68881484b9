"""Layers for games on a grid, where what holds for one direction holds for the others."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class FourWays(nn.Module):
    """Two dense layers on a square window, applied as seen facing east, south, west and north."""

    def __init__(self, side: int, planes: int, width: int) -> None:
        super().__init__()
        self._window = side, side, planes
        self.first = nn.Linear(side * side * planes, width)
        self.second = nn.Linear(4 * width, width)
        self.score = nn.Linear(width, 1, bias=False)
        for layer in (self.first, self.second):
            nn.init.kaiming_uniform_(layer.weight)
        nn.init.zeros_(self.score.weight)

    def forward(self, window: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Features that no turn of the window changes, and a score for each direction.

        The planes are the window's last axis. `context`, [batch, 4, width], is added to the first layer's outputs.
        """
        width = len(self.first.weight)
        filters = self.first.weight.view(-1, *self._window)
        first = torch.cat([filters.rot90(turns, (2, 1)) for turns in range(4)]).flatten(1)
        hidden = linear(window.flatten(1), first, self.first.bias.repeat(4))
        hidden = hidden if context is None else hidden + context.flatten(1)
        second = torch.cat([self.second.weight.roll(turns * width, 1) for turns in range(4)])
        hidden = torch.unflatten(linear(hidden.relu(), second, self.second.bias.repeat(4)).relu(), 1, (4, width))
        return torch.cat([hidden.mean(1), hidden.amax(1)], 1), self.score(hidden)[..., 0]
