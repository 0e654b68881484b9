"""Guides: what each edge costs, each agent's cost from every cell to its goal, and so what each move is worth."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.seeds import derive
from scrimmage.core.shards import sharded
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import BACK, MOVES, NONE, STAY, STRAIGHT, Grid, Poses
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import uniform

FAR = np.float32(np.inf)
DEAREST = np.float32(250)  # an edge, so that the queue's buckets can form a ring
BUCKETS = 512
FADING = 1 / 16  # of a cell's record of delays, in each step
SLACK = 16.0  # how far past its agent a passing table is worked out
MOST_TABLE_BYTES = 2**33
# Passing tables that would take more than this keep only a band of rows about each agent, and are found in haste.
BAND_BYTES = 2**30
BAND_MARGIN = 8  # rows that every band holds on each side of its agent
HASTY_SLACK = 4.0  # cells
BATCH = 256  # agents


class Tolls(NamedTuple):
    """An edge costs 1, plus these for what is true of it."""

    against_lane: float = 0.0  # even rows run east and odd ones west; even columns run south and odd ones north
    oncoming: float = 0.0  # for each other agent whose path takes it the other way
    oncoming_narrow: float = 0.0  # the same again, into a cell with at most two neighbours
    crowding: float = 0.0  # for each whose path enters the same cell
    delay: float = 0.0  # for the share of recent steps in which an agent was held up in that cell
    standing: float = 0.0  # for a step in which a robot turns or waits


class Guide(NamedTuple):
    tolls: Tolls = Tolls()  # at first, for every agent
    refresh: int = 0  # steps between new paths; 0 where costs never change
    noise: float = 1e-2  # added to the regret of moves, at most
    downhill_first: bool = False  # any move towards the goal beats waiting, and waiting beats the rest
    horizon: int = 2048  # the steps of a path that count as traffic
    faces: bool = False  # its tables are of poses with a facing


SHORTEST = Guide()
LANES = Guide(Tolls(against_lane=2.0))
FLOW = Guide(Tolls(oncoming=0.3), refresh=16, noise=0.3, downhill_first=True)


class Roads(NamedTuple):
    to: np.ndarray
    degree: np.ndarray
    against: np.ndarray  # [cell, move]: entering the cell from where that move leads is against a lane
    traffic: np.ndarray  # [cell, move]: the paths that leave by that move; for STAY, those that enter
    delay: np.ndarray


class _Held(NamedTuple):
    """Of each agent's latest route."""

    tables: np.ndarray
    goals: np.ndarray
    reach: np.ndarray  # up to which cost its table is worked out
    firsts: np.ndarray  # the cell at which it began
    paths: np.ndarray  # its moves from there, up to a STAY


class Routes:
    """Read `tables` with `to_go`. Those of a guide that is never refreshed are also plain [agent, pose] arrays."""

    def __init__(self, fleet: Fleet, guide: Guide) -> None:
        grid = fleet.grid
        agents = len(fleet.at)
        self._guide = guide
        self._key = derive(fleet.seed, "noise")
        self._age = NONE
        self.tolls = np.tile(np.array(guide.tolls, np.float32), (agents, 1))
        self._at = fleet.at
        self._has_own_tolls = any(guide.tolls)
        self.poses = grid.poses(guide.faces)
        width = len(self.poses.after)
        if guide.refresh:
            band = max(BAND_BYTES // (4 * agents), 4 * BAND_MARGIN * grid.stride << self.poses.shift)
            width = min(width, 1 + 2 ** band.bit_length())
        check_tables(agents, width)
        self._is_band = width < len(self.poses.after)
        self._haste = 1.0  # what routes have lately cost, for each cell that their ends lay apart
        self.tables = np.empty((agents, width), np.float32)
        self.traffic = np.zeros(grid.to.shape, np.float32)
        self.delay = np.zeros(len(grid.to), np.float32)
        self.roads = Roads(grid.to, grid.degree, _against_lanes(grid), self.traffic, self.delay)
        paths = np.zeros((agents, 1 + (min(len(grid.free), guide.horizon) if guide.refresh else 0)), np.int8)
        goals = np.full(agents, NONE, np.int32)
        self._held = _Held(self.tables, goals, np.zeros(agents, np.float32), np.zeros_like(goals), paths)

    @classmethod
    def of(cls, fleet: Fleet, guide: Guide) -> "Routes":
        """Up to date."""
        routes: Routes = fleet.plans.get(guide) or fleet.plans.setdefault(guide, cls(fleet, guide))
        if routes._age != fleet.age:
            routes._update(fleet)
        return routes

    def set_tolls(self, tolls: np.ndarray) -> None:
        """Each agent's, for its next path. The first ones take effect at once, unless the guide had its own."""
        if not self._has_own_tolls:
            self._held.goals[:] = NONE
            self._has_own_tolls = True
        self.tolls[:, : tolls.shape[1]] = tolls

    def _update(self, fleet: Fleet) -> None:
        guide = self._guide
        shift = self.poses.shift
        if guide.refresh and self._age == fleet.age - 1 != NONE:
            _note_delays(fleet.before, fleet.at, fleet.facing, shift, self.tables, self.delay)
        self._age = fleet.age
        poses = fleet.poses if shift else fleet.at
        roaming = (self.tables.shape[1] >> shift) // 2 - BAND_MARGIN * fleet.grid.stride if self._is_band else 2**31
        due = _due(guide.refresh, fleet.age, roaming, shift, poses, fleet.goal, self._held)
        replan = partial(_replan, self.roads, self.poses, fleet.grid.stride, guide.refresh, poses, fleet.goal)
        if self._is_band:
            for first in range(0, len(due), BATCH):
                self._replan_hastily(partial(replan, self.tolls, self._held, self._haste), due[first : first + BATCH])
        else:
            replan(self.tolls, self._held, 0.0, due)
        vars(self).pop("regret", None)

    def _replan_hastily(self, replan: Callable[[np.ndarray], tuple[float, float]], agents: np.ndarray) -> None:
        """Threads share these agents, who see each other's old paths."""
        held = self._held
        old = held.firsts[agents], held.paths[agents]
        cost, cells = np.sum(sharded(lambda part: replan(agents[part]), len(agents), BATCH // 16), 0)
        _recount(self.roads.to, *old, held.firsts[agents], held.paths[agents], self.traffic)
        self._haste += len(agents) / BATCH * (max(cost / max(cells, 1), 1.0) - self._haste)

    def costs_to_go(self, poses: np.ndarray) -> np.ndarray:
        """Each agent's, as float64. It is 0 for one that has left."""
        return np.where(
            poses == NONE, 0.0, self.tables[np.arange(len(poses)), poses % (self.tables.shape[1] - 1)]
        ).astype(float)

    @cached_property
    def regret(self) -> np.ndarray:
        """[agent, move]: what it costs beyond the best way to the goal, which is infinite at a wall."""
        regret = np.empty((len(self._at), self.roads.to.shape[1]), np.float32)
        ranking = self._guide.noise, self._guide.downhill_first, self._key + self._age
        _regrets(self.roads, self.tolls, *ranking, self._at, self.tables, regret)
        return regret


def _against_lanes(grid: Grid) -> np.ndarray:
    x, y = grid.xy(np.arange(len(grid.to))).T
    down, right = -MOVES[: grid.to.shape[1]].T
    return (((1 - 2 * (y[:, None] % 2)) * right < 0) | ((1 - 2 * (x[:, None] % 2)) * down < 0)).astype(np.float32)


def usual_refresh(grid: Grid) -> int:
    """On a large map, a path is dear and lasts."""
    return min(max(math.isqrt(len(grid.free)) // 4, 16), 64)


def check_tables(agents: int, poses: int) -> None:
    if (size := 4 * agents * poses) > MOST_TABLE_BYTES:
        raise InputError(
            f"{agents:,} agents on this map would need {size / 2**30:,.1f} GiB for their distances; "
            f"the limit is {MOST_TABLE_BYTES // 2**30}."
        )


@helper
def to_go(tables: np.ndarray, agent: int, pose: Any) -> Any:
    """The cost from a pose near the agent. A band wraps round. The last column, which NONE reads, is infinite."""
    width = tables.shape[1] - 1
    return tables[agent, pose if pose < width else pose & (width - 1)]


@helper
def tolls_of(tolls: np.ndarray, agent: int) -> tuple[float, ...]:
    return tolls[agent, 0], tolls[agent, 1], tolls[agent, 2], tolls[agent, 3], tolls[agent, 4], tolls[agent, 5]


@helper
def step_cost(roads: Roads, tolls: tuple[float, ...], cell: Any, back: int) -> Any:
    """Of entering a cell from where the move `back` leads, or with STAY, of standing in it."""
    if back == STAY:
        return np.float32(1) + tolls[5]
    traffic = roads.traffic
    met = roads.degree[cell], roads.against[cell, back], traffic[cell, back], traffic[cell, STAY], roads.delay[cell]
    return _cost(tolls, *met)


@helper
def _cost(tolls: tuple[float, ...], degree: int, against: float, oncoming: float, crowd: float, delay: float) -> Any:
    per_oncoming = tolls[1] + tolls[2] * np.float32(degree <= 2)
    cost = np.float32(1) + tolls[0] * against + per_oncoming * oncoming + tolls[3] * crowd + tolls[4] * delay
    return min(cost, DEAREST)


@kernel
def _note_delays(
    before: np.ndarray, at: np.ndarray, facing: np.ndarray, shift: int, tables: np.ndarray, delay: np.ndarray
) -> None:
    for cell in range(len(delay)):
        delay[cell] = delay[cell] * (1 - FADING) if delay[cell] > 1e-6 else 0.0
    for agent, cell in enumerate(at):
        if cell != NONE:
            faces = facing[agent] if shift else 0
            was = to_go(tables, agent, (before[agent] << shift) + faces)
            if 0 < was <= to_go(tables, agent, (cell << shift) + faces):
                delay[before[agent]] += FADING


@kernel
def _due(refresh: int, age: int, roaming: int, shift: int, at: np.ndarray, goal: np.ndarray, held: _Held) -> np.ndarray:
    """The agents whose route is old, or to another goal, or whose table does not reach where they are."""
    due = np.empty(len(at), np.int64)
    count = 0
    for agent, here in enumerate(at):
        is_old = (refresh > 0 and (age + agent) % refresh == 0) or abs((here >> shift) - held.firsts[agent]) > roaming
        is_left = here == NONE or held.goals[agent] != goal[agent]
        due[count] = agent
        count += is_old or is_left or to_go(held.tables, agent, here) >= held.reach[agent]
    return due[:count]


@kernel
def _replan(
    roads: Roads,
    poses: Poses,
    stride: int,
    refresh: int,
    at: np.ndarray,
    goal: np.ndarray,
    tolls: np.ndarray,
    held: _Held,
    haste: float,
    agents: np.ndarray,
) -> tuple[float, float]:
    """A search back from each agent's goal: Dijkstra's, or with `haste`, A* that expects each cell to cost that much.

    No edge costs under 1, so for Dijkstra the order within a bucket of 1 is free. With haste it leaves the traffic
    as it is. Returns the sums of the routes' costs, and of how far apart their ends are.
    """
    tables, goals, reach, firsts, paths = held
    to, degree, against, traffic, delay = roads
    _, before, backward, shift = poses
    count, sources = before.shape
    width = tables.shape[1] - 1
    cost = cells = 0.0
    heads = np.empty(BUCKETS, np.int32)
    queue = np.empty((before.size + 4, 2), np.int32)  # a pose, and the next entry
    table = np.empty(count, np.float32)
    closed = np.empty(count, np.bool_)
    toward = np.empty(count, np.int32)
    for agent in agents:
        here = at[agent]
        if not haste:
            _count(to, firsts[agent], paths[agent], -1.0, traffic)
        paths[agent, 0] = STAY
        if here == NONE:
            continue

        own = tolls_of(tolls, agent)
        apart = _apart(goal[agent], here >> shift, stride, to.shape[1])
        table[:] = FAR
        closed[:] = False
        heads[:] = NONE
        goals[agent] = goal[agent]
        reach[agent] = FAR
        bucket = int(haste * apart)
        used = waiting = 1 << shift
        for facing in range(used):
            table[(goal[agent] << shift) + facing] = 0
            queue[facing, 0] = (goal[agent] << shift) + facing
            queue[facing, 1] = facing - 1
        heads[bucket & (BUCKETS - 1)] = used - 1
        while waiting:
            entry = heads[bucket & (BUCKETS - 1)]
            if entry == NONE:
                bucket += 1
                if refresh and bucket > table[here] + (HASTY_SLACK * haste if haste else SLACK):
                    reach[agent] = FAR if haste else bucket
                    break
                continue
            near = np.uint32(queue[entry, 0])
            heads[bucket & (BUCKETS - 1)] = queue[entry, 1]
            waiting -= 1
            if closed[near]:
                continue
            closed[near] = True
            cell = np.uint32(near >> shift)
            so_far = table[near]
            for index in range(1, sources):
                far = np.uint32(near if before[near, index] == NONE else before[near, index])
                back = np.uint32(backward[np.uint32(near - (cell << shift)), index])
                met = degree[cell], against[cell, back], traffic[cell, back], traffic[cell, STAY], delay[cell]
                total = so_far + (_cost(own, *met) if back else np.float32(1) + own[5])
                if total < table[far] and not closed[far]:
                    estimate = haste * _apart(far >> shift, here >> shift, stride, to.shape[1]) if haste else 0.0
                    slot = int(total + estimate)
                    if table[far] + estimate >= slot + 1:
                        queue[used, 0] = far
                        queue[used, 1] = heads[slot & (BUCKETS - 1)]
                        heads[slot & (BUCKETS - 1)] = used
                        bucket = min(bucket, slot)
                        used += 1
                        waiting += 1
                    table[far] = total
                    toward[far] = near * 16 + BACK[back]

        first = min(max(here - width // 2, 0), count - 1 - width)
        cut = width - first % width
        for column in range(cut):
            tables[agent, np.uint32(width - cut + column)] = table[np.uint32(first + column)]
        for column in range(width - cut):
            tables[agent, np.uint32(column)] = table[np.uint32(first + cut + column)]
        tables[agent, width] = FAR
        if table[here] < FAR:
            cost += table[here]
            cells += apart

        firsts[agent] = here >> shift
        pose = np.int64(here)
        step = 0
        while step < paths.shape[1] - 1 and 0 < table[pose] < FAR:
            pose, paths[agent, step] = divmod(toward[pose], 16)
            step += paths[agent, step] != STAY
        paths[agent, step] = STAY
        if not haste:
            _count(to, firsts[agent], paths[agent], 1.0, traffic)
    return cost, cells


@kernel
def _recount(
    to: np.ndarray, olds: np.ndarray, old_paths: np.ndarray, news: np.ndarray, paths: np.ndarray, traffic: np.ndarray
) -> None:
    for index in range(len(paths)):
        _count(to, olds[index], old_paths[index], -1.0, traffic)
        _count(to, news[index], paths[index], 1.0, traffic)


@helper
def _apart(cell: Any, other: int, stride: int, moves: int) -> int:
    """In steps, if there were no walls."""
    y, x = divmod(np.uint32(cell), np.uint32(stride))
    v, u = divmod(np.uint32(other), np.uint32(stride))
    down = abs(np.int64(y) - np.int64(v))
    across = abs(np.int64(x) - np.int64(u))
    return int(down + across if moves == STRAIGHT else max(down, across))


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
    roads: Roads,
    tolls: np.ndarray,
    noise: float,
    downhill_first: bool,
    key: int,
    at: np.ndarray,
    tables: np.ndarray,
    regret: np.ndarray,
) -> None:
    to = roads.to
    moves = to.shape[1]
    for agent, here in enumerate(at):
        least = FAR
        own = tolls_of(tolls, agent)
        for move in range(1, moves):
            cell = NONE if here == NONE else to[here, move]
            regret[agent, move] = FAR
            if cell != NONE:
                cost = step_cost(roads, own, cell, BACK[move])
                regret[agent, move] = cost + min(to_go(tables, agent, cell) - to_go(tables, agent, here), DEAREST)
                least = min(least, regret[agent, move])
        arrived = here == NONE or to_go(tables, agent, here) == 0
        for move in range(moves):
            jitter = noise * uniform(key, agent * moves + move)
            if move == STAY:
                regret[agent, move] = jitter + (0.0 if arrived else 1.0)
            elif regret[agent, move] < FAR:
                extra = regret[agent, move] + jitter - (0.0 if arrived else least)
                if downhill_first:  # a fixed order of the moves uphill would let agents circle for ever
                    is_uphill = to_go(tables, agent, to[here, move]) >= to_go(tables, agent, here)
                    extra = 2.0 + jitter if is_uphill else 0.6 * extra / (1.0 + extra)
                regret[agent, move] = extra
