"""PRIMAL2's encoder at its published size, and one that suits a CPU."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from scrimmage.games.maze.grid import MARGIN, STRAIGHT
from scrimmage.games.maze.primal import BLOCKING, CHANNELS, DELTA_COLUMN, DELTA_ROW, DISTANCE

NEAR = 3


class Published(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for index in range(6):
            layers += [nn.Conv2d(128 if index else CHANNELS, 128, 3, padding=1), nn.ReLU()]
            layers += [nn.MaxPool2d(2)] if index % 3 == 2 else []
        self.window = nn.Sequential(*layers, nn.Conv2d(128, 500, 2), nn.Flatten(), nn.ReLU())
        self.goal = nn.Sequential(nn.Linear(3, 12), nn.ReLU())
        self.dense = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 512))

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        joined = torch.cat([self.window(observation["window"].movedim(3, 1)), self.goal(observation["goal"])], 1)
        return torch.relu(joined + self.dense(joined))


class Small(nn.Module):
    """Two dense layers on the middle of the window. Each is shared by the four directions, as seen from each."""

    raw = True
    scored = range(1, STRAIGHT)

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        side = 2 * NEAR + 1
        self.first, self.second = nn.Linear(side * side * CHANNELS, width), nn.Linear(4 * width, width)
        self.score = nn.Linear(width, 1, bias=False)
        for layer in (self.first, self.second):
            nn.init.kaiming_uniform_(layer.weight)
        nn.init.zeros_(self.score.weight)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        near = observation["window"][:, MARGIN - NEAR : MARGIN + NEAR + 1, MARGIN - NEAR : MARGIN + NEAR + 1].clone()
        distance = near[..., DISTANCE]
        near[..., DISTANCE] = (distance[:, NEAR, NEAR, None, None] - distance).sign() * (distance >= 0)
        # A corridor's two deltas become what they are for: whether the agent that waits at this end goes first.
        near[..., DELTA_ROW] = (near[..., DELTA_ROW].sign() + 2 * near[..., DELTA_COLUMN].sign()).sign()
        near[..., DELTA_COLUMN] = near[..., BLOCKING].abs()
        first = torch.cat([self.first.weight.view(-1, *near.shape[1:]).rot90(k, (2, 1)) for k in range(4)]).flatten(1)
        hidden = linear(near.flatten(1), first, self.first.bias.repeat(4)).relu_()
        second = torch.cat([self.second.weight.roll(k * len(self.second.weight), 1) for k in range(4)])
        hidden = linear(hidden, second, self.second.bias.repeat(4)).relu_().unflatten(1, (4, -1))
        return torch.cat([hidden.mean(1), hidden.amax(1), observation["goal"], self.score(hidden)[..., 0]], 1)
