"""The maze as a world: a fleet for each game, with PRIMAL2's rewards."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from scrimmage.core import typed
from scrimmage.core.blob import Arrays
from scrimmage.core.checks import check_range, require
from scrimmage.core.jobs import Carry
from scrimmage.core.spec import Role, Seat, Spec
from scrimmage.games.compiled import CompiledWorld
from scrimmage.games.maze import credit, maps, movingai
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import NONE, STAY
from scrimmage.games.maze.primal import Primal, TurningPrimal
from scrimmage.games.maze.routes import SHORTEST, Routes
from scrimmage.games.maze.settings import MazeSettings
from scrimmage.games.maze.shield import Shield
from scrimmage.games.maze.steering import Steering
from scrimmage.kernels.jit import kernel

STEP_REWARD = -0.3
GOAL_REWARD = 5.0
COLLISION_REWARD = -2.0
TALLIES = ("goals", "stops", "collisions")


class Controls(Protocol):
    """What agents see of a fleet, and how their actions move it."""

    role: Role

    def show(self, fleet: Fleet, observation: np.ndarray, mask: np.ndarray) -> None: ...

    def moves(self, fleet: Fleet, actions: np.ndarray) -> np.ndarray:
        """For `Fleet.advance`."""

    def actions(self, fleet: Fleet, moves: np.ndarray) -> np.ndarray:
        """Those that ask for a planner's moves."""

    def routes(self, fleet: Fleet) -> Routes:
        """The guide that they see."""


def _controls(settings: MazeSettings) -> Controls:
    if settings.turning:
        return Steering() if settings.shield else TurningPrimal()
    return Shield() if settings.shield else Primal(settings.diagonal, settings.conventions)


class Maze(CompiledWorld):
    Arguments = MazeSettings
    frames_per_second = 8
    tasks: tuple[np.ndarray, ...] = ()  # the starts and first goals of every game, in place of random ones

    def __init__(self, games: int, settings: MazeSettings) -> None:
        self.settings = settings
        self.reborn = settings.goal_ends_life
        count = settings.agents
        self.rules = settings.rules  # which a planner may replace, before the first game
        self.controls = _controls(settings)
        seats = tuple(Seat(f"agent_{index}", "agent", 0) for index in range(count))
        self.spec = Spec(
            (self.controls.role,), seats, masked=not settings.shield, time_limit=settings.steps, tallies=TALLIES
        )
        self._agents = np.zeros((games, self.rules.fields, count), np.int32)
        self._clocks = np.zeros((games, 2), np.int64)
        self.fleets: dict[int, Fleet] = {}
        super().__init__(games, agents=self._agents, clocks=self._clocks)
        del self._saved["observation"], self._saved["mask"]  # they follow from the rest

    @classmethod
    def portable(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        found = dict(arguments)
        files = {key: os.fspath(own) for key, own in found.items() if isinstance(own, str | os.PathLike)}
        files = {key: name for key, name in files.items() if name.lower() not in ("auto", "none")}
        if "map" in files and (not maps.is_packed(name := files["map"]) or os.path.exists(name)):
            found["map"] = maps.pack(movingai.read_map(name), Path(name).stem)
        if "errands" in files:
            found["errands"] = [[x, y] for _, x, y in movingai.read_errands(files["errands"])]
        return found

    @classmethod
    def maker(cls, arguments: Mapping[str, Any]) -> Callable[[int], CompiledWorld]:
        settings = typed.parse(MazeSettings, arguments, "env_args.").strict(frozenset(arguments))
        settings.check()
        return partial(cls, settings=settings)

    def rows(self, game: int) -> slice:
        return slice(game * self.settings.agents, (game + 1) * self.settings.agents)

    def _fleet(self, state: np.ndarray, seed: int, age: int) -> Fleet:
        return Fleet(self.settings.grid(seed), self.rules, seed, state, age)

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            self.fleets[game] = self._fleet(self._agents[game], seed, 0)
            self.fleets[game].place(*self.tasks)
            self._clocks[game] = (seed, 0)
            self.view.acting[self.rows(game)] = True
            self.view.over[game] = False
            self._show(game)

    def _show(self, game: int) -> None:
        rows = self.rows(game)
        self.controls.show(self.fleets[game], self.view.observation[rows], self.view.mask[rows])

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        settings = self.settings
        for array in (view.reward, view.tally, view.terminated, view.truncated):
            array.fill(0)
        for game in (~view.over).nonzero()[0].tolist():
            fleet = self.fleets[game]
            rows = self.rows(game)
            acted = view.acting[rows]
            moves = self.controls.moves(fleet, actions[rows])
            tables = self.controls.routes(fleet).tables
            failed, arrived = fleet.advance(moves)
            _pay(acted, moves, failed, arrived, view.reward[rows], view.tally[rows])
            if settings.credit is not None and not settings.turning:
                credit.share(fleet, tables, moves * (fleet.at != fleet.before), view.reward[rows], settings.credit)
            self._clocks[game, 1] = fleet.age
            finished = fleet.finished
            if finished or settings.mode == "one-shot" or settings.goal_ends_life:
                view.terminated[rows] = acted if finished else arrived
            if finished or fleet.age >= settings.steps:
                view.truncated[rows] = acted & ~view.terminated[rows]
                view.over[game] = True
                acted[:] = False
            elif settings.mode == "one-shot":
                acted &= ~arrived
            self._show(game)

    def save(self) -> Carry:
        """Planners start afresh, here as in a restored copy. Only distances do not depend on the past."""
        for game, fleet in self.fleets.items():
            fleet.plans = {guide: routes for guide, routes in fleet.plans.items() if guide == SHORTEST}
            self._show(game)
        return super().save()

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        super().restore(carry)
        for game in range(len(self._agents) if carry else 0):
            self.fleets[game] = self._fleet(self._agents[game], *self._clocks[game].tolist())
            self.fleets[game].seat()
            self._show(game)
        return True

    def _check_state(self, saved: Arrays) -> None:
        check_range("an age", saved["clocks"][:, 1], 0, self.settings.steps - 1)
        check_range("a count", saved["agents"][:, 4:6], 0, self.settings.steps)
        check_range("a facing", saved["agents"][:, 6:], 0, 3)
        for game, (state, clock) in enumerate(zip(saved["agents"], saved["clocks"].tolist(), strict=True)):
            fleet = self._fleet(state, *clock)
            grid = fleet.grid
            present = fleet.at != NONE
            require(np.isin(state[:4], np.append(grid.roomy, NONE)).all(), "a cell is not free")
            require((saved["acting"][self.rows(game)] == present).all(), "an agent acts that is not there")
            require(present.all() or fleet.mode == "one-shot", "an agent is missing")
            require(len(np.unique(fleet.at[present])) == present.sum(), "two agents share a cell")
            require((grid.region[fleet.at] == grid.region[fleet.goal])[present].all(), "a goal is unreachable")

    def picture(self, game: int) -> np.ndarray:
        from scrimmage.games.maze.pictures import picture

        fleet = self.fleets[game]
        return picture(fleet.grid, fleet.at, fleet.goal, fleet.facing if self.rules.turning else None)


@kernel
def _pay(
    acted: np.ndarray, moves: np.ndarray, failed: np.ndarray, arrived: np.ndarray, reward: np.ndarray, tally: np.ndarray
) -> None:
    for agent in range(len(acted)):
        cost = COLLISION_REWARD if failed[agent] else STEP_REWARD * acted[agent]
        reward[agent] = GOAL_REWARD if arrived[agent] else cost
        tally[agent, 0] = arrived[agent]
        tally[agent, 2] = failed[agent]
        tally[agent, 1] = acted[agent] and moves[agent] == STAY
