"""The maze's encoders: PRIMAL2's at its published size and at one that suits a CPU, and the shield's."""

import torch
from torch import Tensor, nn

from scrimmage.games.four_ways import FourWays
from scrimmage.games.maze.grid import MARGIN, STRAIGHT
from scrimmage.games.maze.primal import BLOCKING, CHANNELS, DELTA_COLUMN, DELTA_ROW, DISTANCE
from scrimmage.games.maze.shield import OF_FLEET, OWN, PER_SLOT, SLOTS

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


class Slots(nn.Module):
    """For the shield: one linear score that all moves share, one for waiting, and one for the priority.

    It is this small because evolution strategies need the more episodes the more weights they try.
    """

    raw = True
    scored = range(SLOTS + 1)

    def __init__(self) -> None:
        super().__init__()
        widths = PER_SLOT, OWN + PER_SLOT, OWN + 2 * PER_SLOT
        self.move, self.wait, self.priority = (nn.Parameter(torch.zeros(width)) for width in widths)

    def forward(self, observation: Tensor) -> Tensor:
        moves = torch.unflatten(observation[:, OWN + PER_SLOT :], 1, (SLOTS - 1, PER_SLOT)) @ self.move
        wait, priority = (observation[:, : len(weights)] @ weights[:, None] for weights in (self.wait, self.priority))
        return torch.cat([observation[:, OWN - OF_FLEET : OWN], wait, 2 * moves, 2 * priority], 1)


class Small(nn.Module):
    """It reads the middle of the window, with each distance as nearer or farther than the agent's own."""

    raw = True
    scored = range(1, STRAIGHT)

    def __init__(self) -> None:
        super().__init__()
        self.layers = FourWays(2 * NEAR + 1, CHANNELS, 32)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        near = observation["window"][:, MARGIN - NEAR : MARGIN + NEAR + 1, MARGIN - NEAR : MARGIN + NEAR + 1].clone()
        distance = near[..., DISTANCE]
        near[..., DISTANCE] = (distance[:, NEAR, NEAR, None, None] - distance).sign() * (distance >= 0)
        # A corridor's two deltas become what they are for: whether the agent that waits at this end goes first.
        near[..., DELTA_ROW] = (near[..., DELTA_ROW].sign() + 2 * near[..., DELTA_COLUMN].sign()).sign()
        near[..., DELTA_COLUMN] = near[..., BLOCKING].abs()
        features, scores = self.layers(near)
        return torch.cat([features, observation["goal"], scores], 1)
