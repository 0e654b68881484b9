"""LaCAM (Okumura, 2023): a complete search for a way to have every agent at its goal at once."""

from collections import deque
from typing import NamedTuple

import numpy as np

from scrimmage.core.seeds import stream
from scrimmage.games.maze import pibt
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import NONE
from scrimmage.games.maze.routes import SHORTEST, Routes


class Found(NamedTuple):
    cells: np.ndarray | None  # [step, agent], from where they stand
    exhausted: bool = False  # there is no plan, however long one searches


class _Node(NamedTuple):
    at: np.ndarray
    elapsed: np.ndarray
    parent: "_Node | None"
    constraints: deque[tuple[int, ...]]  # each holds the moves of the first agents by priority


def search(fleet: Fleet, tries: int, distances: np.ndarray | None = None) -> Found:
    """Depth first over joint positions. Each try has PIBT make one successor."""
    grid = fleet.grid
    generator = stream(fleet.seed, "lacam", fleet.age)
    present = fleet.at != NONE
    tables = Routes.of(fleet, SHORTEST).tables if distances is None else distances
    tables = tables if present.all() else tables[present]
    goal = fleet.goal[present]
    agents = np.arange(present.sum())
    first = _Node(fleet.at[present], np.zeros(len(agents), np.int32), None, deque([()]))
    ties = tables[agents, first.at] / np.float64(len(grid.to))  # the farthest goes first
    stack = [first]
    seen = {first.at.tobytes(): first}
    occupant = np.full(len(grid.to), NONE, np.int32)
    while stack and tries:
        node = stack[-1]
        if (node.at == goal).all():
            return Found(_trace(node, present))
        if not node.constraints:
            stack.pop()
            continue
        fixed = node.constraints.popleft()
        tries = tries - 1
        order = np.argsort(-(node.elapsed + ties), kind="stable")
        cells = grid.to[node.at]
        if len(fixed) < len(agents):
            options = generator.permutation(np.flatnonzero(cells[order[len(fixed)]] != NONE))
            node.constraints.extend((*fixed, move) for move in options.tolist())
        moves = np.full(len(agents), NONE, np.int64)
        moves[order[: len(fixed)]] = fixed
        occupant[node.at] = agents
        regret = tables[agents[:, None], cells] + generator.random(cells.shape, np.float32) / 2
        works = pibt.plan(grid.to, grid.degree, node.at, goal, occupant, tables, regret, order, moves)
        occupant[node.at] = NONE
        if works:
            at = cells[agents, moves]
            stack.append(seen.setdefault(at.tobytes(), _Node(at, (node.elapsed + 1) * (at != goal), node, deque([()]))))
    return Found(None, not stack)


def _trace(last: _Node, present: np.ndarray) -> np.ndarray:
    nodes = [last]
    while parent := nodes[-1].parent:
        nodes.append(parent)
    cells = np.full((len(nodes), len(present)), NONE, np.int32)
    cells[:, present] = [node.at for node in reversed(nodes)]
    return cells
