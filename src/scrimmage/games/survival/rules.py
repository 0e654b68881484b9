"""A tick, for all agents at once. Chance is keyed by an agent's number at birth, never by its seat."""

import numpy as np

from scrimmage.games.survival.terrain import FOREST, LAVA, RING, SCRUB, STONE, WATER
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import mixed, uniform

NONE = -1
# The columns of an agent, and of a game's clock.
CELL, NUMBER, AGE, HEALTH, FOOD, DRINK, FREEZE, DAMAGE = range(8)
FIELDS = 8
SEED, TICK, BIRTHS, CAP = range(4)
TALLIES = ("ticks", "tiles", "attacks", "kills", "lava", "starvation", "combat")
_TICKS, _TILES, _ATTACKS, KILLS, _LAVA, _STARVATION, _COMBAT = range(len(TALLIES))
MOST_HEALTH, FULL, MEAL, REGROWTH, IMMUNE, FROZEN = 10, 32, 5, 0.025, 15, 3
MELEE, RANGE, MAGE = range(3)
REACHES = (1, 2, 3)
DAMAGES = (10, 2, 1)
DOWNS = (0, 0, 1, 0, -1)
RIGHTS = (0, 1, 0, -1, 0)  # stay, east, south, west, north


@helper
def distance(one: int, other: int, side: int) -> int:
    return max(abs(one // side - other // side), abs(one % side - other % side))


@kernel
def act(
    tiles: np.ndarray,
    side: int,
    agents: np.ndarray,
    kin: np.ndarray,
    seen: np.ndarray,
    actions: np.ndarray,
    combat: bool,
    tally: np.ndarray,
) -> None:
    """Attacks land together, on agents as they were seen. Then everyone moves, unless frozen before this tick."""
    count = len(agents)
    lost = np.zeros(count, np.int64)
    gained = np.zeros(count, np.int64)
    chilled = np.zeros(count, np.bool_)
    victim = np.empty(count, np.int64)  # the stranger that each one hit
    victim[:] = NONE
    for agent in range(count if combat else 0):
        style = int(actions[agent, 1])
        target = NONE if agents[agent, CELL] == NONE else seen[agent, int(actions[agent, 2])]
        if NONE < target != agent and distance(agents[agent, CELL], agents[target, CELL], side) <= REACHES[style]:
            lost[target] += DAMAGES[style]
            gained[agent] += DAMAGES[style]
            chilled[target] |= style == MAGE
            tally[agent, _ATTACKS] = 1
            victim[agent] = NONE if kin[target] == kin[agent] else target
    for agent, target in enumerate(victim):
        if target != NONE and agents[target, AGE] >= IMMUNE:
            tally[agent, KILLS] = lost[target] >= agents[target, HEALTH]
    for agent in range(count):
        own = agents[agent]
        if own[CELL] == NONE:
            continue
        tally[agent, _TICKS] = 1
        move = 0 if own[FREEZE] else int(actions[agent, 0])
        cell = own[CELL] + DOWNS[move] * side + RIGHTS[move]
        own[CELL] = own[CELL] if tiles[cell] == WATER or tiles[cell] == STONE else cell
        own[DAMAGE] = min(lost[agent], MOST_HEALTH)
        own[HEALTH] -= own[DAMAGE] if own[AGE] >= IMMUNE else 0
        own[FREEZE] = FROZEN if chilled[agent] else own[FREEZE]
        for store in (FOOD, DRINK):
            own[store] = min(max(own[store] - lost[agent], 0) + gained[agent], FULL)


@kernel
def live(
    tiles: np.ndarray,
    side: int,
    agents: np.ndarray,
    clock: np.ndarray,
    visited: np.ndarray,
    spawns: int,
    tally: np.ndarray,
    died: np.ndarray,
) -> None:
    """Births, regrowth, meals, hunger and deaths. A seat that is freed here stays empty until the next tick."""
    key = mixed(clock[SEED], clock[TICK])
    free = np.empty(len(agents), np.int64)
    room = 0
    clock[TICK] += 1
    for agent in range(clock[CAP]):
        if agents[agent, CELL] == NONE:
            free[room] = agent
            room += 1
    edge = side - 2 * RING - 1
    for birth in range(min(spawns, room)):
        index = int(uniform(mixed(key, 0), birth) * room)
        agent = free[index]
        room = room - 1
        free[index] = free[room]
        quarter, along = divmod(int(uniform(mixed(key, 1), birth) * 4 * edge), edge)
        row, column = ((0, along), (along, edge), (edge, edge - along), (edge - along, 0))[quarter]
        agents[agent, :] = 0
        visited[agent, :] = 0
        agents[agent, CELL] = (RING + row) * side + RING + column
        agents[agent, NUMBER] = clock[BIRTHS]
        agents[agent, HEALTH] = MOST_HEALTH
        agents[agent, FOOD] = FULL
        agents[agent, DRINK] = FULL
        clock[BIRTHS] += 1

    growth = mixed(key, 2)
    for cell in range(RING * side, len(tiles) - RING * side):
        if tiles[cell] == SCRUB and uniform(growth, cell) < REGROWTH:
            tiles[cell] = FOREST

    # Of those who share a forest, the luckiest eats.
    luck = np.zeros(len(agents))
    best = np.zeros(len(tiles), np.float32)
    for agent in range(len(agents)):
        cell = agents[agent, CELL]
        if cell != NONE and agents[agent, HEALTH] > 0:
            luck[agent] = np.float32(1 + uniform(mixed(key, 3), agents[agent, NUMBER]))
            best[cell] = max(best[cell], luck[agent])
    for agent in range(len(agents)):
        own = agents[agent]
        cell = own[CELL]
        cause = NONE
        if cell == NONE:
            continue
        if own[HEALTH] <= 0 or tiles[cell] == LAVA:
            cause = _COMBAT if own[HEALTH] <= 0 else _LAVA
        else:
            tally[agent, _TILES] += not visited[agent, cell >> 3] >> (cell & 7) & 1 and own[AGE] > 0
            visited[agent, cell >> 3] |= 1 << (cell & 7)
            if tiles[cell] == FOREST and luck[agent] == best[cell]:
                own[FOOD] = min(own[FOOD] + MEAL, FULL)
                tiles[cell] = SCRUB
            if WATER in (tiles[cell - 1], tiles[cell + 1], tiles[cell - side], tiles[cell + side]):
                own[DRINK] = min(own[DRINK] + MEAL, FULL)
            if min(own[FOOD], own[DRINK]) > FULL // 2:
                own[HEALTH] = min(own[HEALTH] + 1, MOST_HEALTH)
            for store in (FOOD, DRINK):
                own[store] = max(own[store] - 1, 0)
                own[HEALTH] -= own[store] == 0
            own[AGE] += 1
            own[FREEZE] = max(own[FREEZE] - 1, 0)
            cause = _STARVATION if own[HEALTH] <= 0 else NONE
        if cause != NONE:
            own[CELL] = NONE
            died[agent] = True
            tally[agent, cause] = 1
