"""The network for survival: the crop of tiles, the set of visible agents, and a score for each as a target."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from scrimmage.games.four_ways import FourWays
from scrimmage.games.survival.rules import FULL, IMMUNE, MOST_HEALTH, REACHES
from scrimmage.games.survival.senses import (
    AGE,
    DOWN,
    DRINK,
    FEATURES,
    FOOD,
    KIN,
    NEIGHBOURS,
    PRESENT,
    RIGHT,
    ROWS,
    SIGHT,
    STYLES,
    TARGETS,
)

_SCALES = (1, 100, MOST_HEALTH, FULL, FULL, 2, 5, 255, 255, 2 * SIGHT, 2 * SIGHT, 1)
# Of lava, water, grass, scrub, forest and stone: blocked, wet, food, then planes for agents and for strangers.
_LOOKS = ((-2, 0, 0, 0, 0), (1, 1, 0, 0, 0), (0, 0, 0, 0, 0), (0, 0, 0.2, 0, 0), (0, 0, 1, 0, 0), (1, 0, 0, 0, 0))
_PLANES, _WIDTH = 5, 16
_SHUNNED = 1e4  # robbing kin pays each agent and ruins all, and training overcomes a bar of 30


class Survivor(nn.Module):
    """It reads the tiles within `sight`, and so many of the nearest `neighbours`. `spares_kin` bars kin as targets."""

    raw = True
    looks: Tensor
    scales: Tensor
    limits: Tensor

    def __init__(self, sight: int = 4, neighbours: int = NEIGHBOURS, spares_kin: bool = False) -> None:
        super().__init__()
        self._sight = sight
        self._neighbours = neighbours
        self._spares_kin = spares_kin
        self.scored = range(1, TARGETS + ROWS)  # all but standing still
        self.register_buffer("looks", torch.tensor(_LOOKS), persistent=False)
        self.register_buffer("scales", 1 / torch.tensor(_SCALES), persistent=False)
        self.register_buffer("limits", torch.tensor(REACHES), persistent=False)
        self.crop = FourWays(2 * sight + 1, _PLANES, _WIDTH)
        self.own = nn.Linear(FEATURES + 3, _WIDTH)
        self.other = nn.Linear(FEATURES + len(REACHES) + 1, _WIDTH)
        self.target = nn.Linear(_WIDTH, 1)
        self.style = nn.Linear(_WIDTH, STYLES)
        self.way = nn.Linear(4, _WIDTH, bias=False)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        rows = observation["agents"][:, : 1 + self._neighbours].float()
        own = 4 * rows[:, 0] * self.scales - 2
        rows = rows[:, 1:]
        offsets = rows[..., DOWN : RIGHT + 1] - SIGHT
        gap = torch.maximum(offsets[..., :1].abs(), offsets[..., 1:].abs())

        marks = (gap <= self.limits).float(), (rows[..., AGE, None] < IMMUNE).float()
        others = self.other(torch.cat([rows * self.scales, *marks], 2)).relu() * rows[..., PRESENT, None]
        crowd = others.amax(1)
        targets = pad(self.target(others)[..., 0], (1, NEIGHBOURS - self._neighbours))
        if self._spares_kin:
            targets = targets - _SHUNNED * pad(observation["agents"][:, 1:, KIN].float(), (1, 0))

        strangers = 2 * (rows[..., PRESENT] - rows[..., KIN]) * (gap[..., 0] <= self._sight)
        planes = self._planes(observation, offsets, strangers)
        # For each move: whether it leads nearer to food and to water, and that again by which is needed more.
        ways = observation["ways"].float()
        need = (own[:, FOOD, None] - own[:, DRINK, None]).mul(4).tanh()
        nearer = (ways[..., 1:] < ways[..., :1]).float().transpose(1, 2) - (ways[:, None, :, 0] == 0).float()
        own = torch.cat([own, need, 3 / (1 + ways[..., 0])], 1)
        by_move = self.way(torch.cat([nearer, nearer * need[:, None]], 2))
        land, moves = self.crop(planes, self.own(own)[:, None].expand(-1, 4, -1) + by_move)

        aimed_at = (targets[:, 1 : 1 + self._neighbours, None].softmax(1) * others).sum(1)  # the style has to suit it
        return torch.cat([land, own, crowd, moves, self.style(aimed_at), targets], 1)

    def _planes(self, observation: dict[str, Tensor], offsets: Tensor, strangers: Tensor) -> Tensor:
        near = slice(SIGHT - self._sight, SIGHT + self._sight + 1)
        side = 2 * self._sight + 1
        planes = embedding(observation["tiles"][:, near, near].long(), self.looks)
        planes[..., -2] = observation["counts"][:, near, near].clamp(max=2)
        places = (offsets + self._sight).clamp(0, side - 1).long()
        return planes.flatten(1).scatter_add_(1, (places[..., 0] * side + places[..., 1] + 1) * _PLANES - 1, strangers)


def near_sighted() -> Survivor:
    """Half the arithmetic."""
    return Survivor(sight=3, neighbours=5, spares_kin=True)
