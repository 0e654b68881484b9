"""What an agent sees: a crop of the map, and a row for itself and for each of its nearest neighbours.

Its ways to food and water follow from the crop. They are worked out here because networks are slow at that.
"""

import numpy as np

from scrimmage.core.spaces import Box, Choices, Group
from scrimmage.core.spec import Role
from scrimmage.games.survival import rules
from scrimmage.games.survival.rules import CELL, DOWNS, NONE, NUMBER, REACHES, RIGHTS
from scrimmage.games.survival.terrain import FOREST, LAVA, STONE, WATER
from scrimmage.kernels.jit import helper, kernel

SIGHT, NEIGHBOURS = 7, 16
SIDE = 2 * SIGHT + 1
ROWS = 1 + NEIGHBOURS
# The columns of a row. Places are scaled to a byte, and offsets are counted from the crop's corner.
PRESENT, AGE, HEALTH, FOOD, DRINK, FREEZE, DAMAGE, ROW, COLUMN, DOWN, RIGHT, KIN = range(12)
FEATURES = 12
COUNTS = ROWS * FEATURES
TILES = ROWS * FEATURES + SIDE * SIDE  # where each crop begins in an observation
WAYS = TILES + SIDE * SIDE
NO_WAY = 255
MOVES, STYLES = 5, 3
TARGETS = MOVES + STYLES  # where they begin in a mask

_SHAPES = {"agents": (ROWS, FEATURES), "counts": (SIDE, SIDE), "tiles": (SIDE, SIDE), "ways": (2, MOVES)}
_SEEN = tuple(Box(shape, "uint8", (0,), (STONE if key == "tiles" else 255,)) for key, shape in _SHAPES.items())
ROLE = Role(
    Group("Dict", tuple(_SHAPES), _SEEN), Choices("MultiDiscrete", (3,), "int64", (MOVES, STYLES, ROWS), (0, 0, 0))
)
_NEAREST_FIRST = np.array(sorted(np.ndindex(SIDE, SIDE), key=lambda at: sorted(np.abs(np.subtract(at, SIGHT)))[::-1]))


@helper
def _find_ways(row: np.ndarray, lines: np.ndarray) -> None:
    """For each move, the steps from there to a forest and to a shore, unless it leads farther than staying does.

    A line of the crop is the bits of a number, so that a flood spreads along all of it at once.
    """
    walkable = lines[0]
    water = lines[1]
    flooded = lines[2]
    spread = lines[3]
    for y in range(SIDE):
        passable = wet = wooded = 0
        for x in range(SIDE):
            tile = row[np.uint64(TILES + y * SIDE + x)]
            passable |= ((tile != LAVA) & (tile != WATER) & (tile != STONE)) << x
            wet |= (tile == WATER) << x
            wooded |= (tile == FOREST) << x
        walkable[y + 1] = passable
        water[y + 1] = wet
        flooded[y + 1] = wooded
    for need in range(2):
        ways = WAYS + need * MOVES
        source = water if need else flooded
        row[ways : ways + MOVES] = NO_WAY
        for steps in range(-need, NO_WAY):  # water has to spread once to reach its shore
            for move in range(MOVES if steps >= 0 else 0):
                if flooded[SIGHT + 1 + DOWNS[move]] >> (SIGHT + RIGHTS[move]) & 1:
                    row[ways + move] = min(row[ways + move], steps)
            if row[ways] != NO_WAY:
                break
            grown = 0
            for y in range(1, SIDE + 1):
                spread[y] = (source[y] | source[y] << 1 | source[y] >> 1 | source[y - 1] | source[y + 1]) & walkable[y]
            for y in range(1, SIDE + 1):
                grown = grown | (spread[y] ^ source[y])
                flooded[y] = spread[y]
            if not grown:
                break
            source = flooded


@kernel
def observe(
    tiles: np.ndarray,
    side: int,
    agents: np.ndarray,
    kin: np.ndarray,
    combat: bool,
    seen: np.ndarray,
    observation: np.ndarray,
    mask: np.ndarray,
) -> None:
    """`seen` is given the seat that each row stands for."""
    counts = np.zeros(len(tiles), np.uint8)
    first = np.empty(len(tiles), np.int32)
    following = np.empty(len(agents), np.int32)
    stats = np.empty((len(agents), DOWN), np.uint8)
    for agent in range(len(agents)):
        cell = agents[agent, CELL]
        if cell == NONE:
            continue
        # Each cell has a list of its agents, oldest first.
        earlier = NONE
        later = first[cell] if counts[cell] else NONE
        while later != NONE and agents[later, NUMBER] < agents[agent, NUMBER]:
            earlier = later
            later = following[later]
        following[agent] = later
        counts[cell] = min(counts[cell] + 1, 255)
        if earlier == NONE:
            first[cell] = agent
        else:
            following[earlier] = agent
        stats[agent, PRESENT] = 1
        stats[agent, ROW] = cell // side * 256 // side
        stats[agent, COLUMN] = cell % side * 256 // side
        for column in range(AGE, ROW):
            stats[agent, column] = min(agents[agent, rules.AGE + column - AGE], 255)

    lines = np.zeros((4, SIDE + 2), np.int32)
    steps = _NEAREST_FIRST[:, 0] * side + _NEAREST_FIRST[:, 1]
    for agent in range(len(agents)):
        row = observation[agent]
        corner = agents[agent, CELL] - SIGHT * side - SIGHT
        row[:] = 0
        seen[agent, :] = NONE
        mask[agent, :] = False
        mask[agent, : TARGETS + 1 if combat else MOVES + 1] = True
        mask[agent, TARGETS] = True
        if agents[agent, CELL] == NONE:
            continue
        in_sight = 0
        for y in range(SIDE):
            for x in range(SIDE):
                cell = np.uint64(corner + y * side + x)
                index = np.uint64(y * SIDE + x)
                row[np.uint64(COUNTS) + index] = counts[cell]
                row[np.uint64(TILES) + index] = tiles[cell]
                in_sight += counts[cell]
        _find_ways(row, lines)
        filled = 0
        place = -1
        other = agent
        while filled < min(in_sight, ROWS):
            if filled:
                other = following[other] if place >= 0 else NONE
                while other == NONE:
                    place += 1
                    cell = np.uint64(corner + steps[place])
                    other = first[cell] if counts[cell] else NONE
                if other == agent:
                    continue
            start = filled * FEATURES
            y = _NEAREST_FIRST[max(place, 0), 0]
            x = _NEAREST_FIRST[max(place, 0), 1]
            for column in range(DOWN):
                row[start + column] = stats[other, column]
            row[start + DOWN] = y
            row[start + RIGHT] = x
            row[start + KIN] = kin[other] == kin[agent]
            mask[agent, TARGETS + filled] |= combat and max(abs(y - SIGHT), abs(x - SIGHT)) <= REACHES[-1]
            seen[agent, filled] = other
            filled += 1
