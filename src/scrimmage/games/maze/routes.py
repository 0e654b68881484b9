"""Guides: what each edge costs, each agent's cost from every cell to its goal, and so what each move is worth."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from scrimmage.core.seeds import derive
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import BACK, MOVES, NONE, STAY, Grid
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import uniform

FAR = np.float32(np.inf)
DEAREST = np.float32(250)  # an edge, so that the queue's buckets can form a ring
BUCKETS = 256
FADING = 1 / 16  # of a cell's record of delays, in each step
SLACK = 16.0  # how far past its agent a passing table is worked out


class Tolls(NamedTuple):
    """An edge costs 1, plus these for what is true of it."""

    against_lane: float = 0.0  # even rows run east and odd ones west; even columns run south and odd ones north
    oncoming: float = 0.0  # for each other agent whose path takes it the other way
    oncoming_narrow: float = 0.0  # the same again, into a cell with at most two neighbours
    crowding: float = 0.0  # for each whose path enters the same cell
    delay: float = 0.0  # for the share of recent steps in which an agent was held up in that cell


class Guide(NamedTuple):
    tolls: Tolls = Tolls()  # at first, for every agent
    refresh: int = 0  # steps between new paths; 0 where costs never change
    noise: float = 1e-2  # added to the regret of moves, at most
    downhill_first: bool = False  # any move towards the goal beats waiting, and waiting beats the rest
    horizon: int = 2048  # the steps of a path that count as traffic


SHORTEST = Guide()
LANES = Guide(Tolls(against_lane=2.0))
FLOW = Guide(Tolls(oncoming=0.3), refresh=16, noise=0.3, downhill_first=True)


class _Roads(NamedTuple):
    to: np.ndarray
    degree: np.ndarray
    against: np.ndarray  # [cell, move]: entering the cell from where that move leads is against a lane
    traffic: np.ndarray  # [cell, move]: the paths that leave by that move; for STAY, those that enter
    delay: np.ndarray


class Routes:
    def __init__(self, fleet: Fleet, guide: Guide) -> None:
        grid = fleet.grid
        agents = len(fleet.at)
        self._guide = guide
        self._key = derive(fleet.seed, "noise")
        self._age = NONE
        self.tolls = np.tile(np.array(guide.tolls, np.float32), (agents, 1))
        self._at = fleet.at
        self._has_own_tolls = False
        self.tables = np.empty((agents, len(grid.to)), np.float32)
        self.traffic = np.zeros(grid.to.shape, np.float32)
        self.delay = np.zeros(len(grid.to), np.float32)
        self._roads = _Roads(grid.to, grid.degree, _against_lanes(grid), self.traffic, self.delay)
        self._goals = np.full(agents, NONE, np.int32)
        self._reach = np.zeros(agents, np.float32)
        # A path is its first cell, then its moves up to a STAY.
        self._firsts = np.zeros(agents, np.int32)
        self._paths = np.zeros((agents, 1 + (min(len(grid.free), guide.horizon) if guide.refresh else 0)), np.int8)

    @classmethod
    def of(cls, fleet: Fleet, guide: Guide) -> "Routes":
        """Up to date."""
        routes: Routes = fleet.plans.get(guide) or fleet.plans.setdefault(guide, cls(fleet, guide))
        if routes._age != fleet.age:
            routes._update(fleet)
        return routes

    def set_tolls(self, tolls: np.ndarray) -> None:
        """Each agent's, for its next path. The first ones take effect at once."""
        if not self._has_own_tolls:
            self._goals[:] = NONE
            self._has_own_tolls = True
        self.tolls[:] = tolls

    def _update(self, fleet: Fleet) -> None:
        guide = self._guide
        roads = self._roads
        if guide.refresh and self._age == fleet.age - 1 != NONE:
            _note_delays(fleet.before, fleet.at, self.tables, self.delay)
        self._age = fleet.age
        held = (self.tables, self._goals, self._reach, self._firsts, self._paths)
        _replan(*roads, self.tolls, guide.refresh, fleet.age, fleet.at, fleet.goal, *held)
        vars(self).pop("regret", None)

    @cached_property
    def regret(self) -> np.ndarray:
        """[agent, move]: what it costs beyond the best way to the goal, which is infinite at a wall."""
        regret = np.empty((len(self._at), self._roads.to.shape[1]), np.float32)
        ranking = self._guide.noise, self._guide.downhill_first, self._key + self._age
        _regrets(*self._roads, self.tolls, *ranking, self._at, self.tables, regret)
        return regret


def _against_lanes(grid: Grid) -> np.ndarray:
    x, y = grid.xy(np.arange(len(grid.to))).T
    down, right = -MOVES[: grid.to.shape[1]].T
    return (((1 - 2 * (y[:, None] % 2)) * right < 0) | ((1 - 2 * (x[:, None] % 2)) * down < 0)).astype(np.float32)


@helper
def _cost(
    tolls: tuple[float, ...], degree: int, against: float, oncoming: float, crowd: float, delay: float
) -> np.float32:
    per_oncoming = tolls[1] + tolls[2] * np.float32(degree <= 2)
    return min(
        np.float32(1) + tolls[0] * against + per_oncoming * oncoming + tolls[3] * crowd + tolls[4] * delay, DEAREST
    )


@kernel
def _note_delays(before: np.ndarray, at: np.ndarray, tables: np.ndarray, delay: np.ndarray) -> None:
    for cell in range(len(delay)):
        delay[cell] = delay[cell] * (1 - FADING) if delay[cell] > 1e-6 else 0.0
    for agent, cell in enumerate(at):
        if cell != NONE and 0 < tables[agent, before[agent]] <= tables[agent, cell]:
            delay[before[agent]] += FADING


@kernel
def _replan(
    to: np.ndarray,
    degree: np.ndarray,
    against: np.ndarray,
    traffic: np.ndarray,
    delay: np.ndarray,
    tolls: np.ndarray,
    refresh: int,
    age: int,
    at: np.ndarray,
    goal: np.ndarray,
    tables: np.ndarray,
    goals: np.ndarray,
    reach: np.ndarray,
    firsts: np.ndarray,
    paths: np.ndarray,
) -> None:
    """Dijkstra from each goal that is due. No edge costs under 1, so the order within a bucket of 1 is free."""
    heads = np.empty(BUCKETS, np.int32)
    moves = to.shape[1]
    queue = np.empty((to.size, 2), np.int32)  # a cell, and the next entry
    toward = np.empty(len(to), np.int8)
    for agent in range(len(at)):
        here = at[agent]
        is_due = refresh > 0 and (age + agent) % refresh == 0
        if here != NONE and goals[agent] == goal[agent] and tables[agent, here] < reach[agent] and not is_due:
            continue
        _count(to, firsts[agent], paths[agent], -1.0, traffic)
        paths[agent, 0] = STAY
        if here == NONE:
            continue

        table = tables[agent]
        own = (tolls[agent, 0], tolls[agent, 1], tolls[agent, 2], tolls[agent, 3], tolls[agent, 4])
        table[:] = FAR
        heads[:] = NONE
        goals[agent] = goal[agent]
        reach[agent] = FAR
        table[goal[agent]] = 0
        toward[goal[agent]] = STAY
        queue[0, 0] = goal[agent]
        queue[0, 1] = NONE
        heads[0] = 0
        used = 1
        waiting = 1
        bucket = 0
        while waiting:
            if refresh and bucket > table[here] + SLACK:
                reach[agent] = bucket
                break
            entry = heads[bucket % BUCKETS]
            heads[bucket % BUCKETS] = NONE
            while entry != NONE:
                near = np.uint32(queue[entry, 0])
                entry = queue[entry, 1]
                waiting = waiting - 1
                so_far = table[near]
                narrowness = degree[near]
                crowd = traffic[near, STAY]
                held_up = delay[near]
                for move in range(1, moves if so_far >= bucket else 0):
                    far = np.uint32(near if to[near, move] == NONE else to[near, move])
                    total = so_far + _cost(own, narrowness, against[near, move], traffic[near, move], crowd, held_up)
                    if total < table[far]:
                        if table[far] >= int(total) + 1:
                            slot = int(total) & (BUCKETS - 1)
                            queue[used, 0] = far
                            queue[used, 1] = heads[slot]
                            heads[slot] = used
                            used += 1
                            waiting += 1
                        table[far] = total
                        toward[far] = BACK[move]
            bucket += 1

        cell = firsts[agent] = here
        for step in range(paths.shape[1] - 1):
            paths[agent, step] = toward[cell] if table[cell] < FAR else STAY
            if paths[agent, step] == STAY:
                break
            cell = to[cell, paths[agent, step]]
        _count(to, here, paths[agent], 1.0, traffic)


@helper
def _count(to: np.ndarray, cell: int, path: np.ndarray, weight: float, traffic: np.ndarray) -> None:
    for move in path:
        if move == STAY:
            break
        traffic[cell, move] += weight
        cell = to[cell, move]
        traffic[cell, STAY] += weight


@kernel
def _regrets(
    to: np.ndarray,
    degree: np.ndarray,
    against: np.ndarray,
    traffic: np.ndarray,
    delay: np.ndarray,
    tolls: np.ndarray,
    noise: float,
    downhill_first: bool,
    key: int,
    at: np.ndarray,
    tables: np.ndarray,
    regret: np.ndarray,
) -> None:
    moves = to.shape[1]
    for agent, here in enumerate(at):
        least = FAR
        own = (tolls[agent, 0], tolls[agent, 1], tolls[agent, 2], tolls[agent, 3], tolls[agent, 4])
        for move in range(1, moves):
            cell = NONE if here == NONE else to[here, move]
            back = BACK[move]
            regret[agent, move] = FAR
            if cell != NONE:
                cost = _cost(
                    own, degree[cell], against[cell, back], traffic[cell, back], traffic[cell, STAY], delay[cell]
                )
                regret[agent, move] = cost + min(tables[agent, cell] - tables[agent, here], DEAREST)
                least = min(least, regret[agent, move])
        arrived = here == NONE or tables[agent, here] == 0
        for move in range(moves):
            jitter = noise * uniform(key, agent * moves + move)
            if move == STAY:
                regret[agent, move] = jitter + (0.0 if arrived else 1.0)
            elif regret[agent, move] < FAR:
                extra = regret[agent, move] + jitter - (0.0 if arrived else least)
                if downhill_first:  # a fixed order of the moves uphill would let agents circle for ever
                    is_uphill = tables[agent, to[here, move]] >= tables[agent, here]
                    extra = 2.0 + jitter if is_uphill else 0.6 * extra / (1.0 + extra)
                regret[agent, move] = extra
