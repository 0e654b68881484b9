"""Local guidance (Arita and Okumura, 2025): each agent plans its next steps, and pays a fine for each collision.

PIBT then tries the first of those steps first. So agents wait or go round before they meet, not after.
"""

from typing import NamedTuple

import numpy as np

from scrimmage.games.maze import pibt
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import BACK, NONE, STAY
from scrimmage.games.maze.routes import FAR, Guide, Roads, Routes, step_cost, to_go, tolls_of
from scrimmage.kernels.jit import helper, kernel

BUCKETS, FINENESS = 1024, 4  # in the queue, and in a cost of 1
MOST_NODES = 2**13  # of one search


class Outlook(NamedTuple):
    guide: Guide
    steps: int
    fine: float


class Foresight:
    def __init__(self, fleet: Fleet, outlook: Outlook) -> None:
        self._fleet = fleet
        self._outlook = outlook
        self._intents = np.zeros((len(fleet.at), outlook.steps), np.int8)
        self._ties = fleet.fractions
        self.work = 0  # the nodes of its latest step's searches

    def moves(self) -> np.ndarray:
        fleet = self._fleet
        outlook = self._outlook
        routes = Routes.of(fleet, outlook.guide)
        if not fleet.age:  # the farthest goes first
            self._ties = routes.costs_to_go(fleet.at) / (1 + routes.costs_to_go(fleet.at).max())
        order = np.argsort(fleet.fractions.take(np.arange(len(fleet.at)) + fleet.age, mode="wrap"))
        order = np.tile(order, 1 if fleet.age else 2)  # at first, nobody knows what the others intend
        intents = self._intents
        self.work = _intend(routes.roads, routes.tolls, routes.tables, outlook.fine, fleet.at, order, intents)
        regret = routes.regret.copy()
        regret[np.arange(len(regret)), intents[:, 0]] = -1
        moves = pibt.step(fleet, routes.tables, regret, fleet.elapsed + self._ties)
        intents[moves != intents[:, 0]] = NONE
        intents[:, :-1] = intents[:, 1:]
        intents[:, -1] = NONE
        return moves


@helper
def _claim(to: np.ndarray, cell: int, intent: np.ndarray, claims: np.ndarray, count: int) -> None:
    """claims[cell, step, move] counts those that leave by that move, and for STAY, those that are there after it."""
    for step, move in enumerate(intent):
        if move == NONE:
            break
        claims[cell, step, move] += count * (move != STAY)
        cell = to[cell, move]
        claims[cell, step, STAY] += count


@kernel
def _intend(
    roads: Roads,
    tolls: np.ndarray,
    tables: np.ndarray,
    fine: float,
    at: np.ndarray,
    order: np.ndarray,
    intents: np.ndarray,
) -> int:
    """A* through cells and steps, for each agent in this order. Returns the number of nodes."""
    to = roads.to
    steps = intents.shape[1]
    claims = np.zeros((len(to), steps, to.shape[1]), np.int8)
    for agent in range(len(at)):
        _claim(to, at[agent], intents[agent], claims, 1)
    latest = np.zeros((len(to), steps + 1), np.int32)  # the node of each cell and step, counted over all searches
    nodes = np.empty((MOST_NODES, 5), np.int32)  # its cell, step, parent and move, and the next in its bucket
    spent = np.empty(MOST_NODES, np.float32)
    heads = np.empty(BUCKETS, np.int32)
    before = 1
    for agent in order:
        _claim(to, at[agent], intents[agent], claims, -1)
        own = tolls_of(tolls, agent)
        floor = to_go(tables, agent, at[agent])
        heads[:] = NONE
        heads[0] = spent[0] = nodes[0, 1] = 0
        nodes[0, 0] = at[agent]
        nodes[0, 4] = NONE
        latest[at[agent], 0] = before
        used = 1
        bucket = deepest = 0
        while bucket < BUCKETS and nodes[deepest, 1] < steps and used + to.shape[1] <= MOST_NODES:
            node = heads[bucket]
            if node == NONE:
                bucket += 1
                continue
            heads[bucket] = nodes[node, 4]
            cell = nodes[node, 0]
            step = nodes[node, 1]
            if latest[cell, step] != before + node:
                continue
            deepest = node if step > nodes[deepest, 1] else deepest
            for move in range(to.shape[1] if step < steps else 0):
                onward = to[cell, move]
                left = to_go(tables, agent, onward)
                if left == FAR:
                    continue
                met = claims[onward, step, STAY] + (claims[onward, step, BACK[move]] if move != STAY else 0)
                cost = spent[node] + (step_cost(roads, own, onward, BACK[move]) if move != STAY or left else 0)
                cost += fine + 0.25 * met if met else 0.0
                known = latest[onward, step + 1] - before
                if known < 0 or cost < spent[known] - 1 / FINENESS:
                    slot = min(max(int((cost + left - floor) * FINENESS), bucket), BUCKETS - 1)
                    nodes[used, 0] = onward
                    nodes[used, 1] = step + 1
                    nodes[used, 2] = node
                    nodes[used, 3] = move
                    nodes[used, 4] = heads[slot]
                    spent[used] = cost
                    heads[slot] = used
                    latest[onward, step + 1] = before + used
                    used += 1
        intents[agent] = NONE
        intents[agent, 0] = STAY
        while deepest:
            intents[agent, nodes[deepest, 1] - 1] = nodes[deepest, 3]
            deepest = nodes[deepest, 2]
        _claim(to, at[agent], intents[agent], claims, 1)
        before += used
    return before
