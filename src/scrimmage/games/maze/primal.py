"""PRIMAL2's view of the maze, and its conventions for corridors (Damani et al., 2021)."""

import math

import numpy as np

from scrimmage.core.spaces import Box, Group, discrete
from scrimmage.core.spec import Role
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import FORWARD, MARGIN, MOVES, NONE, STAY, STRAIGHT
from scrimmage.games.maze.routes import FAR, SHORTEST, Routes
from scrimmage.kernels.jit import helper, kernel

SIDE = 2 * MARGIN + 1
CHANNELS = 11
FORESIGHT = 3
AGENTS, OWN_GOAL, GOALS, WALLS, DISTANCE, BLOCKING, DELTA_ROW, DELTA_COLUMN, AHEAD = range(9)
FARTHEST = 60.0
_WINDOW = 3  # the column at which the window begins, after the goal's direction and distance
_SEEN = Group("Dict", ("goal", "window"), (Box((3,), "float32", (-1,), (1,)), Box((SIDE, SIDE, CHANNELS), "float32")))


class Primal:
    """An action is a move."""

    def __init__(self, diagonal: bool, conventions: bool) -> None:
        self.role = Role(_SEEN, discrete(len(MOVES) if diagonal else STRAIGHT))
        self._conventions = conventions

    def show(self, fleet: Fleet, observation: np.ndarray, mask: np.ndarray) -> None:
        grid = fleet.grid
        tables = self.routes(fleet).tables
        _draw(grid.to, grid.blocked, grid.stride, fleet.at, fleet.goal, fleet.occupant, tables, observation)
        agents = fleet.at, fleet.goal, fleet.before, fleet.came_from, fleet.occupant
        _mark_corridors(grid.to, grid.degree, grid.stride, *fleet.corridors, *agents, observation, mask)
        if not self._conventions:
            mask[:] = grid.to[fleet.at] != NONE
            mask[:, STAY] = True

    def moves(self, fleet: Fleet, actions: np.ndarray) -> np.ndarray:
        return actions[:, 0].astype(np.int64)

    def actions(self, fleet: Fleet, moves: np.ndarray) -> np.ndarray:
        return moves[:, None]

    def routes(self, fleet: Fleet) -> Routes:
        return Routes.of(fleet, SHORTEST)


class TurningPrimal(Primal):
    """A robot also sees which way it faces. It may do anything but go into a wall."""

    def __init__(self) -> None:
        super().__init__(diagonal=False, conventions=False)
        seen = Group("Dict", ("facing", *_SEEN.keys), (Box((4,), "float32", (0,), (1,)), *_SEEN.members))
        self.role = Role(seen, discrete(4))

    def show(self, fleet: Fleet, observation: np.ndarray, mask: np.ndarray) -> None:
        open_ways = np.empty((len(mask), STRAIGHT), bool)
        super().show(fleet, observation[:, 4:], open_ways)
        observation[:, :4] = np.eye(4)[fleet.facing]
        mask[:] = True
        mask[:, FORWARD] = open_ways[np.arange(len(mask)), 1 + fleet.facing]


@helper
def _column(y: int, x: int, channel: int) -> np.uint64:
    """Outside the window it is 0, which is written last: that spares a branch that cannot be foreseen."""
    is_inside = max(np.uint64(y), np.uint64(x)) < np.uint64(SIDE)  # unsigned, so a negative one is far outside
    return np.uint64((_WINDOW + CHANNELS * (y * SIDE + x) + channel) * is_inside)


@kernel
def _draw(
    to: np.ndarray,
    blocked: np.ndarray,
    stride: int,
    at: np.ndarray,
    goal: np.ndarray,
    occupant: np.ndarray,
    tables: np.ndarray,
    observation: np.ndarray,
) -> None:
    """All but the corridors' channels, which are left at 0."""
    places = np.empty((len(at), 2 + FORESIGHT, 2), np.int64)  # the rows and columns of its goal, its cell and its path
    for agent in range(len(at)):
        cell = np.int64(at[agent])
        places[agent, 0, 0], places[agent, 0, 1] = divmod(np.uint32(goal[agent]), np.uint32(stride))
        places[agent, 1, 0], places[agent, 1, 1] = divmod(np.uint32(cell), np.uint32(stride))
        for step in range(2, 2 + FORESIGHT if cell != NONE else 0):
            best = STAY
            for move in range(to.shape[1] - 1, 0, -1):  # a wall leads to the last cell, which is infinitely far
                best = move if tables[agent, to[cell, move]] < tables[agent, cell] else best
            cell = to[cell, best]
            for axis in range(2):
                places[agent, step, axis] = places[agent, step - 1, axis] + MOVES[best, axis]

    # A distance's slot is 1 more than its lead over the window's least, and 0 at a wall.
    slots = np.empty(SIDE * SIDE, np.uint32)
    present = np.zeros(len(to) + 2, np.uint8)
    ranks = np.empty(len(to) + 2, np.float32)
    seen = np.empty(SIDE * SIDE, np.uint32)
    for agent in range(len(at)):
        row = observation[agent]
        table = tables[agent]
        corner = at[agent] - MARGIN * stride - MARGIN
        for column in range(len(row)):  # row by row, so that it is still in the cache when it is drawn
            row[np.uint64(column)] = 0.0
        if at[agent] == NONE:
            continue
        least = np.uint32(len(to))
        most = np.uint32(0)
        others = 0
        for y in range(SIDE):
            for x in range(SIDE):
                near = np.uint64(corner + y * stride + x)
                index = np.uint64(y * SIDE + x)
                slot = np.uint32(1 + table[near] if table[near] < FAR else 0)
                slots[index] = slot
                present[slot] = 1
                most = max(most, slot)
                least = min(least, np.uint32(slot - 1))
                row[np.uint64(_WINDOW + WALLS) + np.uint64(CHANNELS) * index] = blocked[near]
                seen[np.uint64(others)] = occupant[near]
                others += occupant[near] != NONE
        count = 0
        for value in range(least + 1, most + 1):
            count += present[value]
            ranks[value] = count
            present[value] = 0
        for value in range(least + 1, most + 1):
            ranks[np.uint64(value)] /= np.float32(count)
        ranks[0] = -1.0
        ranks[1] = 0.0
        for spot in range(SIDE * SIDE):
            row[np.uint64(_WINDOW + DISTANCE + CHANNELS * spot)] = ranks[slots[np.uint64(spot)]]

        top = places[agent, 1, 0] - MARGIN
        left = places[agent, 1, 1] - MARGIN
        row[_column(places[agent, 0, 0] - top, places[agent, 0, 1] - left, OWN_GOAL)] = 1.0
        for other in seen[:others]:
            row[_column(places[other, 1, 0] - top, places[other, 1, 1] - left, AGENTS)] = 1.0
            if other != agent:
                y = places[other, 0, 0] - top
                x = places[other, 0, 1] - left
                row[_column(min(max(y, 0), SIDE - 1), min(max(x, 0), SIDE - 1), GOALS)] = 1.0
                for step in range(FORESIGHT):
                    y = places[other, 2 + step, 0] - top
                    x = places[other, 2 + step, 1] - left
                    row[_column(y, x, AHEAD + step)] = 1.0
        down = places[agent, 0, 0] - places[agent, 1, 0]
        right = places[agent, 0, 1] - places[agent, 1, 1]
        distance = math.sqrt(down * down + right * right)
        row[0] = down / max(distance, 1)
        row[1] = right / max(distance, 1)
        row[2] = min(distance / FARTHEST, 1)


@kernel
def _mark_corridors(
    to: np.ndarray,
    degree: np.ndarray,
    stride: int,
    number: np.ndarray,
    place: np.ndarray,
    mouths: np.ndarray,
    endpoints: np.ndarray,
    at: np.ndarray,
    goal: np.ndarray,
    before: np.ndarray,
    came_from: np.ndarray,
    occupant: np.ndarray,
    observation: np.ndarray,
    mask: np.ndarray,
) -> None:
    """The corridors' channels, and the moves that are valid."""
    moves = to.shape[1]
    barred = np.zeros(mouths.shape, np.bool_)
    heading = np.empty(len(at), np.int64)  # the end that it moves towards
    for agent, here in enumerate(at):
        own = number[here]
        last = came_from[agent]
        heading[agent] = NONE
        if own != NONE:
            if last != NONE:
                heading[agent] = place[here] > place[last] if number[last] == own else place[here] == 0
            for end in range(2):
                is_dead_end = endpoints[own, 1 - end] == NONE
                barred[own, end] |= heading[agent] != 1 - end or here == mouths[own, end] or is_dead_end

    for agent, here in enumerate(at):
        own = number[here]
        last = came_from[agent]
        mask[agent, STAY] = True
        for move in range(1, moves):
            mask[agent, move] = to[here, move] != NONE
        for first in range(1, moves if here != NONE else 0):
            for second in range(moves if to[here, first] != NONE else 0):
                cell = to[to[here, first], second]
                other = number[cell]
                end = int(place[cell] > 0)
                if not NONE < other != own or mouths[other, end] != cell or endpoints[other, end] == NONE:
                    continue
                near = endpoints[other, end]
                far = endpoints[other, 1 - end]
                blocking = 1 if barred[other, end] else -1 if NONE < occupant[far] != agent else 0
                down, right = (0, 0) if far == NONE else (near // stride - far // stride, near % stride - far % stride)
                y = MARGIN + MOVES[first, 0] + MOVES[second, 0]
                x = MARGIN + MOVES[first, 1] + MOVES[second, 1]
                column = _WINDOW + CHANNELS * (y * SIDE + x)
                observation[agent, column + BLOCKING] = blocking
                observation[agent, column + DELTA_ROW] = down
                observation[agent, column + DELTA_COLUMN] = right
                goes_first = right > 0 or (right == 0 and down > 0)
                if second == STAY and (blocking == 1 or (blocking == -1 and not goes_first)):
                    mask[agent, first] = False

        may_stay = own == NONE or here == goal[agent] or last == NONE
        may_reverse = True
        if own != NONE and last != NONE and degree[here] > 1:
            for move in range(1, moves):
                ahead = to[here, move]
                if NONE < ahead != last:
                    blocker = occupant[ahead]
                    may_stay |= blocker != NONE or number[ahead] != own
                    # Only agents that broke the conventions, as an expert may, can meet head on.
                    head_on = blocker != NONE and number[ahead] == own and heading[blocker] != heading[agent]
                    may_reverse = number[last] != own or head_on
        can_move = False
        for move in range(1, moves):
            barred_cell = before[agent] if own == NONE else NONE if may_reverse else last
            mask[agent, move] &= to[here, move] != barred_cell and occupant[to[here, move]] == NONE
            can_move |= mask[agent, move]
        mask[agent, STAY] = may_stay or not can_move
