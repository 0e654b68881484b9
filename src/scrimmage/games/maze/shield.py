"""The maze behind a shield: an agent sets the tolls of its own route and adjusts its moves, and PIBT has the last word.

It sees five *slots*: waiting, then its route's four best moves. So nothing that it learns depends on which way
is north, on the size of the map, or on whether there are diagonals. Actions of zero are PIBT as it is.
"""

from typing import Any

import numpy as np

from scrimmage.core.shards import sharded
from scrimmage.core.spaces import Box
from scrimmage.core.spec import Role
from scrimmage.games.maze import pibt
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import BACK, NONE, STAY
from scrimmage.games.maze.routes import Guide, Routes, Tolls, to_go, usual_refresh
from scrimmage.kernels.elementary import log_of
from scrimmage.kernels.jit import helper, kernel

SLOTS, PER_SLOT, OWN, OF_FLEET = 5, 24, 8, 2  # the last of an agent's own numbers are about the whole fleet
FORESIGHT = 6  # steps along a path
SHARD = 1000  # agents
MOST_ACTION = 8.0  # as a bonus, it outweighs any ranking
LUCK, LUCKY_STEPS = 0.3, 64
# What an action of 1 stands for.
PRIORITY = 2.0
TOLLS = np.array(Tolls(against_lane=1.0, oncoming=2.0, oncoming_narrow=2.0, crowding=0.2, delay=4.0)[:5], np.float32)


class Shield:
    """An action is a bonus for each slot, one for the agent's priority, and then its tolls."""

    role = Role(Box((OWN + SLOTS * PER_SLOT,), "float32"), Box((SLOTS + 1 + len(TOLLS),), "float32"))

    def routes(self, fleet: Fleet) -> Routes:
        return Routes.of(fleet, Guide(refresh=usual_refresh(fleet.grid), noise=0.12, downhill_first=True, horizon=64))

    def show(self, fleet: Fleet, observation: np.ndarray, mask: np.ndarray) -> None:
        grid = fleet.grid
        routes = self.routes(fleet)
        standing = _standing(fleet)
        slots = _slots(routes.regret)
        fleet.plans |= {"slots": slots, "standing": standing}
        rehearsed = pibt.step(fleet, routes.tables, routes.regret, standing)
        agents = fleet.at, fleet.before, fleet.came_from, fleet.occupant, standing
        observation.fill(0)
        observation[:, OWN - OF_FLEET : OWN] = (
            4 * len(fleet.at) / len(grid.free),
            4 * routes.delay.sum() / len(fleet.at),
        )
        expected = _expect(grid.to, fleet.at, routes.tables, slots, rehearsed)
        seen = grid.to, grid.degree, *agents, routes.tables, routes.regret, routes.traffic, slots, rehearsed, *expected
        sharded(lambda part: _draw(*seen, part.start, part.stop, observation), len(slots), SHARD)

    def moves(self, fleet: Fleet, actions: np.ndarray) -> np.ndarray:
        routes = self.routes(fleet)
        actions = actions.clip(-MOST_ACTION, MOST_ACTION)
        routes.set_tolls(TOLLS * actions[:, SLOTS + 1 :].clip(0))
        regret = routes.regret.copy()
        regret[np.arange(len(regret))[:, None], fleet.plans["slots"]] -= actions[:, :SLOTS]
        return pibt.step(fleet, routes.tables, regret, fleet.plans["standing"] + PRIORITY * actions[:, SLOTS])

    def actions(self, fleet: Fleet, moves: np.ndarray) -> np.ndarray:
        return np.pad(4.0 * (fleet.plans["slots"] == moves[:, None]) - 2, ((0, 0), (0, 1 + len(TOLLS))))


def _standing(fleet: Fleet) -> np.ndarray:
    """Priorities before the bonus. Luck that lasts a while keeps two equals from giving way in turn for ever."""
    luck = fleet.fractions.take(np.arange(len(fleet.at)) + fleet.age // LUCKY_STEPS, mode="wrap")
    return log_of(1.0 + fleet.elapsed) + LUCK * luck


@kernel
def _slots(regret: np.ndarray) -> np.ndarray:
    ranked = np.zeros(regret.shape, np.int64)
    for agent in range(len(regret)):
        for move in range(1, regret.shape[1]):
            slot = move
            while slot > 1 and regret[agent, ranked[agent, slot - 1]] > regret[agent, move]:
                ranked[agent, slot] = ranked[agent, slot - 1]
                slot = slot - 1
            ranked[agent, slot] = move
    return ranked[:, :SLOTS]


@helper
def _downhill(to: np.ndarray, tables: np.ndarray, agent: int, cell: Any) -> Any:
    """The next cell."""
    best = cell
    least = to_go(tables, agent, cell)
    for move in range(1, to.shape[1]):
        left = to_go(tables, agent, to[cell, move])
        best = to[cell, move] if left < least else best
        least = min(left, least)
    return best


@kernel
def _expect(
    to: np.ndarray, at: np.ndarray, tables: np.ndarray, slots: np.ndarray, rehearsed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where everyone would be in the next steps if nobody were in the way, and who would come in the rehearsal."""
    paths = np.empty((len(at), FORESIGHT), np.int64)
    claims = np.zeros((len(to), FORESIGHT), np.uint8)
    comers = np.zeros(len(to), np.int32)
    for agent, here in enumerate(at):
        if here != NONE:
            cell = to[here, slots[agent, 1] if to_go(tables, agent, here) else STAY]
            comers[to[here, rehearsed[agent]]] = agent + 1
            for step in range(FORESIGHT):
                paths[agent, step] = cell
                claims[cell, step] += 1
                cell = _downhill(to, tables, agent, cell)
    return paths, claims, comers


@kernel
def _draw(
    to: np.ndarray,
    degree: np.ndarray,
    at: np.ndarray,
    before: np.ndarray,
    came_from: np.ndarray,
    occupant: np.ndarray,
    priorities: np.ndarray,
    tables: np.ndarray,
    regret: np.ndarray,
    traffic: np.ndarray,
    slots: np.ndarray,
    rehearsed: np.ndarray,
    paths: np.ndarray,
    claims: np.ndarray,
    comers: np.ndarray,
    first: int,
    stop: int,
    observation: np.ndarray,
) -> None:
    """`rehearsed` holds the moves that PIBT would make if nobody adjusted anything."""
    moves = to.shape[1]

    def squash(amount: float) -> float:
        return amount / (abs(amount) + 2.0)

    for agent in range(first, stop):
        here = at[agent]
        if here == NONE:
            continue
        row = observation[agent]
        row[0] = squash(to_go(tables, agent, here) / 4)
        row[1] = priorities[agent] / 4
        row[2] = before[agent] == here
        row[3] = to_go(tables, agent, here) == 0
        for move in range(1, moves):
            other = occupant[to[here, move]]
            if other != NONE and paths[other, 0] == here:
                row[4 if priorities[other] > priorities[agent] else 5] += 1
        for slot in range(SLOTS):
            move = slots[agent, slot]
            cell = np.int64(to[here, move])
            column = OWN + slot * PER_SLOT
            if cell == NONE:
                continue
            row[column] = 1.0
            row[column + 1] = regret[agent, move] / 2
            row[column + 2] = squash(to_go(tables, agent, cell) - to_go(tables, agent, here))
            row[column + 3] = squash(traffic[here, move] / 2)
            row[column + 4] = squash(traffic[cell, BACK[move]] / 2)
            row[column + 5] = min(degree[cell], 4) / 2 - 1
            row[column + 6] = cell == came_from[agent]
            row[column + 7] = move == rehearsed[agent]
            if 0 < comers[cell] != agent + 1:
                row[column + 8] = 1.0 if priorities[comers[cell] - 1] > priorities[agent] else -1.0
            other = occupant[cell]
            if NONE < other != agent:
                row[column + 9] = 1.0
                row[column + 10] = squash(4 * (priorities[other] - priorities[agent]))
                row[column + 11] = paths[other, 0] == here
                row[column + 12] = min(regret[other, slots[other, 2]], 3.0) / 2
                row[column + 13] = regret[other, rehearsed[other]] / 2
                row[column + 14] = before[other] == cell
            for step in range(3):
                row[column + 15 + step] = claims[cell, step] - (paths[agent, step] == cell)
            for side in range(moves):
                neighbour = occupant[to[here, side]]  # would this move keep the agent in its way?
                if NONE < neighbour != agent and neighbour != other and paths[neighbour, 0] == here:
                    row[column + 18] += to_go(tables, neighbour, cell) < to_go(tables, neighbour, here)
                row[column + 19] += (to_go(tables, agent, to[cell, side]) < to_go(tables, agent, cell)) / 2
            weight = 0.5
            for step in range(1, FORESIGHT):
                onward = _downhill(to, tables, agent, cell)
                other = occupant[onward]
                if NONE < other != agent:
                    row[column + 20] += weight
                    if to_go(tables, other, cell) < to_go(tables, other, onward):
                        row[column + 21] += weight
                row[column + 22] += weight * (claims[onward, step] - (paths[agent, step] == onward))
                row[column + 23] += weight * (degree[onward] <= 2)
                cell = onward
                weight = 0.8 * weight
