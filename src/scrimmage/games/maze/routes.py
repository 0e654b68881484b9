"""Guides: what each edge costs, each agent's cost from every cell to its goal, and so what each move is worth."""

from typing import NamedTuple

import numpy as np

from scrimmage.core.seeds import derive
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import BACK, MOVES, NONE, STAY, Grid
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import uniform

FAR = np.float32(np.inf)
DEAREST = 250.0  # an edge, so that the queue's buckets can form a ring
BUCKETS = 256
SLACK = 16.0  # how far past its agent a passing table is worked out


class Guide(NamedTuple):
    """An edge costs 1, plus these for each thing that is true of it."""

    against_lane: float = 0.0  # even rows run east and odd ones west; even columns run south and odd ones north
    oncoming: float = 0.0  # for each other agent whose path takes it the other way
    crowding: float = 0.0  # for each whose path enters the same cell
    refresh: int = 0  # steps between new paths; 0 where costs never change
    noise: float = 1e-2  # added to the worth of moves, at most
    downhill_first: bool = False  # any move towards the goal beats waiting, and waiting beats the rest
    horizon: int = 2048  # the steps of a path that count as traffic


SHORTEST = Guide()
LANES = Guide(against_lane=2.0)
FLOW = Guide(oncoming=0.3, refresh=16, noise=0.3, downhill_first=True)


def traffic_guide(grid: Grid) -> Guide:
    """Behind the shield. Its numbers come from a search on generated maps; on large maps, paths last longer."""
    refresh = int(np.clip(len(grid.free) ** 0.5 / 4, 16, 64))
    return Guide(against_lane=0.15, oncoming=1.0, crowding=0.04, refresh=refresh, noise=0.12, downhill_first=True, horizon=64)


class Routes:
    """`regret[agent, move]` is what a move costs beyond the best way to the goal, and infinite at a wall."""

    def __init__(self, fleet: Fleet, guide: Guide) -> None:
        grid, agents = fleet.grid, len(fleet.at)
        self._guide, self._key, self._age = guide, derive(fleet.seed, "noise"), NONE
        self._entering = _lane_costs(grid, guide.against_lane)
        self.tables = np.empty((agents, len(grid.to)), np.float32)
        self.regret = np.empty((agents, grid.to.shape[1]), np.float32)
        self.traffic = np.zeros(grid.to.shape, np.float32)  # paths that leave by each move; in column 0, that enter
        self._goals, self._reach = np.full(agents, NONE, np.int32), np.zeros(agents, np.float32)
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

    def _update(self, fleet: Fleet) -> None:
        guide, to, self._age = self._guide, fleet.grid.to, fleet.age
        costs = to, self._entering, self.traffic, np.float32(guide.oncoming), np.float32(guide.crowding)
        held = self.tables, self._goals, self._reach, self._firsts, self._paths
        _replan(*costs, guide.refresh, fleet.age, fleet.at, fleet.goal, *held)
        ranking = guide.noise, guide.downhill_first, self._key + fleet.age
        _regrets(*costs, *ranking, fleet.at, self.tables, self.regret)


def _lane_costs(grid: Grid, against: float) -> np.ndarray:
    """[cell, move]: the cost of entering the cell from where that move leads."""
    x, y = grid.xy(np.arange(len(grid.to))).T
    down, right = -MOVES[: grid.to.shape[1]].T
    wrong = ((1 - 2 * (y[:, None] % 2)) * right < 0) | ((1 - 2 * (x[:, None] % 2)) * down < 0)
    return (1 + against * wrong).astype(np.float32)


@kernel
def _replan(
    to: np.ndarray,
    entering: np.ndarray,
    traffic: np.ndarray,
    oncoming: float,
    crowding: float,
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
    heads, moves = np.empty(BUCKETS, np.int32), to.shape[1]
    queue, toward = np.empty((to.size, 2), np.int32), np.empty(len(to), np.int8)  # a cell, and the next entry
    for agent in range(len(at)):
        table, here = tables[agent], at[agent]
        is_due = refresh > 0 and (age + agent) % refresh == 0
        if here == NONE or (goals[agent] == goal[agent] and table[here] < reach[agent] and not is_due):
            continue
        _count(to, firsts[agent], paths[agent], -1.0, traffic)

        table[:], heads[:], goals[agent], reach[agent] = FAR, NONE, goal[agent], FAR
        table[goal[agent]], toward[goal[agent]], queue[0, 0], queue[0, 1], heads[0] = 0, STAY, goal[agent], NONE, 0
        used, waiting, bucket = 1, 1, 0
        while waiting:
            if refresh and bucket > table[here] + SLACK:
                reach[agent] = bucket
                break
            entry, heads[bucket % BUCKETS] = heads[bucket % BUCKETS], NONE
            while entry != NONE:
                near, entry, waiting = np.uint32(queue[entry, 0]), queue[entry, 1], waiting - 1
                if table[near] < bucket:
                    continue
                crowd = crowding * traffic[near, 0]
                for move in range(1, moves):
                    if to[near, move] == NONE:
                        continue
                    far, cost = np.uint32(to[near, move]), entering[near, move] + oncoming * traffic[near, move] + crowd
                    total = table[near] + min(cost, np.float32(DEAREST))
                    if total < table[far]:
                        if table[far] >= int(total) + 1:
                            slot = int(total) & (BUCKETS - 1)
                            queue[used, 0], queue[used, 1], heads[slot] = far, heads[slot], used
                            used, waiting = used + 1, waiting + 1
                        table[far], toward[far] = total, BACK[move]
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
        traffic[cell, 0] += weight


@kernel
def _regrets(
    to: np.ndarray,
    entering: np.ndarray,
    traffic: np.ndarray,
    oncoming: float,
    crowding: float,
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
        for move in range(1, moves):
            regret[agent, move] = FAR
            cell = NONE if here == NONE else to[here, move]
            if cell != NONE:
                back = BACK[move]
                cost = min(entering[cell, back] + oncoming * traffic[cell, back] + crowding * traffic[cell, 0], DEAREST)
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
