"""The maze's planners, which see the whole game."""

from abc import abstractmethod

import numpy as np

from scrimmage.core.protocols import Choice, Planner, Turn, World
from scrimmage.games.maze import lacam, manoeuvres, pibt
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import ANTICLOCKWISE, CLOCKWISE, FORWARD, NONE, STAY
from scrimmage.games.maze.routes import SHORTEST, Guide, Routes
from scrimmage.games.maze.world import Maze

TRIES = 2000  # of each search, as an expert that replans at every arrival


class Bot(Planner):
    @abstractmethod
    def moves(self, fleet: Fleet) -> np.ndarray: ...

    def plan(self, world: World, rows: np.ndarray, turn: Turn) -> Choice:
        assert isinstance(world, Maze)
        actions = np.zeros((len(world.view.acting), world.spec.action_width), np.float32)
        for game in np.flatnonzero(~world.view.over).tolist():
            actions[world.rows(game)] = world.controls.actions(world.fleets[game], self.moves(world.fleets[game]))
        return Choice(actions[rows], np.zeros(len(rows), np.float32), turn.memory)


class Pibt(Bot):
    def __init__(self, guide: Guide) -> None:
        self._guide = guide

    def moves(self, fleet: Fleet) -> np.ndarray:
        if fleet.rules.turning:
            return manoeuvres.step(fleet, Routes.of(fleet, self._guide._replace(faces=True)))
        routes = Routes.of(fleet, self._guide)
        return pibt.step(fleet, routes.tables, routes.regret, fleet.priorities)


class Lacam(Bot):
    """It follows its plan for as long as that holds. Until the goals change, PIBT stands in for one that failed."""

    def moves(self, fleet: Fleet) -> np.ndarray:
        goals, cells = fleet.plans.get("lacam", (None, None))
        if not np.array_equal(goals, fleet.goal) or (cells is not None and not np.array_equal(cells[0], fleet.at)):
            wanted = fleet.goal[fleet.at != NONE]
            cells = lacam.search(fleet, TRIES).cells if len(np.unique(wanted)) == len(wanted) else None
        if cells is None or len(cells) == 1:
            fleet.plans["lacam"] = fleet.goal.copy(), None
            return Pibt(SHORTEST).moves(fleet)
        moves = toward(fleet, cells[1])
        fleet.plans["lacam"] = fleet.goal.copy(), cells[1:] if fleet.moves_of(moves).any() else cells
        return moves


def toward(fleet: Fleet, cells: np.ndarray) -> np.ndarray:
    """The moves to these next cells. Robots that turn all go at once, when each faces its way."""
    moves = (fleet.grid.to[fleet.at] == cells[:, None]).argmax(1)
    if not fleet.rules.turning:
        return np.asarray(moves)
    turns = np.array([STAY, CLOCKWISE, CLOCKWISE, ANTICLOCKWISE])[(moves - 1 - fleet.facing) % 4 * (moves != STAY)]
    return np.asarray(turns if turns.any() else FORWARD * (moves != STAY))
