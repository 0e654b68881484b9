"""Sharing a team's reward out by who got on well. Goals alone are too rare, and too far off, to learn quickly from."""

import numpy as np

from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import NONE
from scrimmage.games.maze.routes import to_go
from scrimmage.kernels.jit import kernel

REACH = 2  # agents within this many rows and columns answer for each other's delays
MOST_GAIN = 1.0


def share(fleet: Fleet, tables: np.ndarray, moves: np.ndarray, reward: np.ndarray, others: float) -> None:
    """After a step, with the costs to go from before it. The team's total stays as it is."""
    _share(fleet.grid.to, fleet.grid.stride, fleet.before, moves, tables, others, reward)


@kernel
def _share(
    to: np.ndarray,
    stride: int,
    was: np.ndarray,
    moves: np.ndarray,
    tables: np.ndarray,
    others: float,
    reward: np.ndarray,
) -> None:
    gains = np.zeros(len(was))
    usual = 0.0
    count = 0
    for agent, cell in enumerate(was):
        if cell != NONE:
            gains[agent] = min(
                max(to_go(tables, agent, cell) - tables[agent, to[cell, moves[agent]]], -MOST_GAIN), MOST_GAIN
            )
            usual = usual + gains[agent]
            count += 1
    credit = np.zeros(len(to))
    left = 0.0
    for agent, cell in enumerate(was):
        for y in range(-REACH, REACH + 1 if cell != NONE else -REACH):
            for x in range(-REACH, REACH + 1):
                credit[cell + y * stride + x] += (gains[agent] - usual / count) / 2 * (others if x or y else 1.0)
    for agent, cell in enumerate(was):
        left += reward[agent] - credit[cell] if cell != NONE else 0.0
    for agent, cell in enumerate(was):
        reward[agent] = credit[cell] + left / count if cell != NONE else 0.0
