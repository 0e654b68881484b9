"""A map as a graph. Cells are numbered row by row, with a margin of wall so that a view never leaves the array."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from scrimmage.kernels.jit import helper, kernel

MARGIN = 5
NONE = -1  # no cell, agent or move
STAY = 0
# (down, right) of each move: stay, east, south, west, north, then the diagonals from south-east, clockwise.
MOVES = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)])
STRAIGHT = 5  # the moves that are not diagonal
BACK = (0, 3, 4, 1, 2, 7, 8, 5, 6)
_SIDES = ((1, 2), (2, 3), (3, 4), (4, 1))  # the straight moves that each diagonal lies between
# A robot that turns faces east, south, west or north, as the moves 1 to 4 go. It waits with STAY, and has these:
FORWARD, CLOCKWISE, ANTICLOCKWISE = 1, 2, 3
FACINGS = "ESWN"


class Poses(NamedTuple):
    """Where an agent can be. A pose is a cell, or for a robot that turns, 4 times its cell plus its facing."""

    after: np.ndarray  # [pose, action]: where that leads
    before: np.ndarray  # [pose, index]: where one can come from
    backward: np.ndarray  # [facing, index]: the move that leads back there, which is STAY for a turn
    shift: int  # the bits of a pose that hold its facing


class Grid:
    """`to[cell, move]` is where a move leads. A diagonal cuts no wall's corner."""

    def __init__(self, walls: np.ndarray, diagonal: bool = False) -> None:
        self.walls = walls
        self.diagonal = diagonal
        self.stride = walls.shape[1] + 2 * MARGIN
        self.blocked = np.pad(walls, MARGIN, constant_values=True).ravel()
        self.free = np.flatnonzero(~self.blocked).astype(np.int32)
        targets = self.free[:, None] + MOVES[: len(MOVES) if diagonal else STRAIGHT] @ [self.stride, 1]
        passable = ~self.blocked[targets]
        if diagonal:
            passable[:, STRAIGHT:] &= passable[:, _SIDES].all(2)
        self.to = np.full((len(self.blocked), targets.shape[1]), NONE, np.int32)
        self.to[self.free] = np.where(passable, targets, NONE)
        self.degree = (self.to[:, 1:] != NONE).sum(1, dtype=np.int8)
        # Region r is members[bounds[r] : bounds[r + 1]].
        self.region, self.members, self.bounds = _regions(self.to, self.free)

    def poses(self, turning: bool) -> Poses:
        return self._facing_poses if turning else Poses(self.to, self.to, np.arange(self.to.shape[1])[None], 0)

    @cached_property
    def _facing_poses(self) -> Poses:
        cell, facing = np.divmod(np.arange(4 * len(self.to)), 4)
        behind = 1 + (facing + 2) % 4

        def along(moves: np.ndarray) -> np.ndarray:
            targets = self.to[cell, moves]
            poses = [4 * cell + facing, np.where(targets == NONE, NONE, 4 * targets + facing)]
            poses += [4 * cell + (facing + turn) % 4 for turn in (1, -1)]
            return np.stack(poses, 1).astype(np.int32)

        backward = np.zeros((4, 4), np.int64)
        backward[:, FORWARD] = behind[:4]
        return Poses(along(1 + facing), along(behind), backward, 2)

    def cells(self, xy: np.ndarray) -> np.ndarray:
        return ((xy + MARGIN) @ [1, self.stride]).astype(np.int32)

    def xy(self, cells: np.ndarray) -> np.ndarray:
        return np.stack([cells % self.stride, cells // self.stride], -1) - MARGIN

    @property
    def roomy(self) -> np.ndarray:
        """The free cells from which there is somewhere to go."""
        return self.free[self.degree[self.free] > 0]


@kernel
def _regions(to: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    region = np.empty(len(to), np.int32)
    members = np.empty(len(free), np.int32)
    region[:] = NONE
    bounds = np.zeros(len(free) + 1, np.int32)
    regions = 0
    found = 0
    visited = 0
    for first in free:
        if region[first] != NONE:
            continue
        region[first] = regions
        members[found] = first
        found += 1
        while visited < found:
            for cell in to[members[visited]]:
                if cell != NONE and region[cell] == NONE:
                    region[cell] = regions
                    members[found] = cell
                    found += 1
            visited += 1
        regions += 1
        bounds[regions] = found
    return region, members, bounds[: regions + 1]


@helper
def crosser(to: np.ndarray, occupant: np.ndarray, target: np.ndarray, cell: int, move: int) -> int:
    """The agent whose way to its target would cross this diagonal move."""
    one = to[cell, _SIDES[move - STRAIGHT][0]]
    other = to[cell, _SIDES[move - STRAIGHT][1]]
    if occupant[one] != NONE and target[occupant[one]] == other:
        return int(occupant[one])
    if occupant[other] != NONE and target[occupant[other]] == one:
        return int(occupant[other])
    return NONE
