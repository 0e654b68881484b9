"""The rules: agents that move at once on a grid, and the goals that they are given."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from scrimmage.core.seeds import stream
from scrimmage.games.maze import corridors
from scrimmage.games.maze.grid import ANTICLOCKWISE, CLOCKWISE, FORWARD, NONE, STAY, STRAIGHT, Grid, crosser
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import mixed, uniform

Mode = Literal["lifelong", "one-shot", "stay"]
Goals = Literal["apart", "uniform"]
TRIES = 64  # for a goal that is apart, before any will do


class Rules(NamedTuple):
    mode: Mode
    goals: Goals
    turning: bool = False
    delay: float = 0.0  # the chance that an agent does nothing in a step
    errands: np.ndarray | None = None  # cells that are dealt round as goals, in place of random ones
    tours: bool = True  # where that would give each agent the same one for ever, each gets all in turn

    @property
    def fields(self) -> int:
        """Of an agent's state."""
        return 6 + self.turning

    def starts(self, grid: Grid) -> np.ndarray:
        """The cells at which an agent can begin."""
        cells = grid.roomy
        return cells if self.errands is None else cells[grid.region[cells] == grid.region[self.errands[0]]]


class Fleet:
    """One game. All of its state is its `seed`, its `age` and the [fields, agents] array."""

    def __init__(self, grid: Grid, rules: Rules, seed: int, state: np.ndarray, age: int = 0) -> None:
        self.grid = grid
        self.rules = rules
        self.mode = rules.mode
        self.seed = seed
        self.age = age
        self._state = state
        self.at, self.goal = state[:2]  # an agent that has left is at no cell
        self.before, self.came_from = state[2:4]  # its cell a step ago, and before it last moved
        self.elapsed, self.reached = state[4:6]  # the steps since its last goal, and its goals so far
        self.facing = state[6] if rules.turning else np.zeros_like(self.at)
        self.occupant = np.full(len(grid.to), NONE, np.int32)
        self.fractions = stream(seed, "priorities").random(len(self.at))
        self.effort = 1  # times the usual search, for planners that can use more
        self.plans: dict[Any, Any] = {}  # what planners keep between steps, which is never saved

    @cached_property
    def corridors(self) -> corridors.Corridors:
        return corridors.find(self.grid)

    def place(self, starts: np.ndarray | None = None, goals: np.ndarray | None = None) -> None:
        """Begins the game, at random unless it is given cells."""
        self._state[:4] = NONE
        self._state[4:] = 0
        self.at[:] = self._starts() if starts is None else starts
        self.seat()
        if goals is not None:
            self.goal[:] = goals
        elif self.mode == "stay":
            self._deal_distinct_goals()
        else:
            self._new_goals(np.arange(len(self.at)))

    def copy(self, seed: int, **changes: Any) -> "Fleet":
        """With these changes to its rules."""
        rules = self.rules._replace(**changes)
        twin = Fleet(self.grid, rules, seed, self._state[: rules.fields].copy(), self.age)
        twin.seat()
        return twin

    def seat(self) -> None:
        present = np.flatnonzero(self.at != NONE)
        self.occupant[self.at[present]] = present

    def _starts(self) -> np.ndarray:
        cells = stream(self.seed, "starts").permutation(self.rules.starts(self.grid))
        if self.rules.goals == "apart":  # a corridor's second start comes after every other cell
            number = self.corridors.number[cells]
            second = number != NONE
            second[np.unique(number, return_index=True)[1]] = False
            cells = cells[np.argsort(second, kind="stable")]
        return cells[: len(self.at)]

    def _deal_distinct_goals(self) -> None:
        grid = self.grid
        generator = stream(self.seed, "goals")
        regions = self.grid.region[self.at]
        for region in np.unique(regions):
            agents = regions == region
            cells = grid.members[grid.bounds[region] : grid.bounds[region + 1]]
            self.goal[agents] = generator.choice(cells, agents.sum(), replace=False)

    def _new_goals(self, agents: np.ndarray) -> None:
        grid = self.grid
        if (errands := self.rules.errands) is None:
            where = grid.region, grid.members, grid.bounds, grid.stride
            _draw_goals(*where, self.rules.goals == "apart", self.seed, agents, self.at, self.reached, self.goal)
        else:
            stride = len(self.at) + (self.rules.tours and len(self.at) % len(errands) == 0)
            self.goal[agents] = errands[(self.reached[agents].astype(int) * stride + agents) % len(errands)]

    @property
    def poses(self) -> np.ndarray:
        return np.where(self.at == NONE, NONE, 4 * self.at + self.facing) if self.rules.turning else self.at

    def moves_of(self, actions: np.ndarray) -> np.ndarray:
        return (actions == FORWARD) * (1 + self.facing.astype(int)) if self.rules.turning else actions

    @property
    def priorities(self) -> np.ndarray:
        return self.elapsed + self.fractions

    @property
    def finished(self) -> bool:
        return self.mode != "lifelong" and bool(((self.at == self.goal) | (self.at == NONE)).all())

    def advance(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns whose move failed, and who arrived. To be delayed, or to wait behind one who is, is no failure."""
        self.before[:] = self.at
        moves = self.moves_of(actions)
        moved = self.at, self.came_from, self.occupant
        if self.rules.delay:
            failed = _move(self.grid.to, moves, *map(np.copy, moved))
            actions = actions * (stream(self.seed, "delay", self.age).random(len(moves)) >= self.rules.delay)
            _move(self.grid.to, self.moves_of(actions) * ~failed, *moved)
        else:
            failed = _move(self.grid.to, moves, *moved)
        if self.rules.turning:
            self.facing[:] = (self.facing + (actions == CLOCKWISE) - (actions == ANTICLOCKWISE)) % 4
        arrived = _arrive(self.at, self.goal, self.elapsed, self.reached, self.mode == "stay")
        self.age += 1
        if len(agents := arrived.nonzero()[0]):
            if self.mode == "lifelong":
                self._new_goals(agents)
            elif self.mode == "one-shot":
                self.occupant[self.at[agents]] = NONE
                self.at[agents] = NONE
        return failed, arrived


@kernel
def _move(to: np.ndarray, moves: np.ndarray, at: np.ndarray, came_from: np.ndarray, occupant: np.ndarray) -> np.ndarray:
    count = len(at)
    wanted = np.empty(count, np.int32)
    failed = np.zeros(count, np.bool_)
    for agent in range(count):
        wanted[agent] = NONE if at[agent] == NONE else to[at[agent], moves[agent]]
    for agent in range(count):
        if at[agent] != NONE and moves[agent] != STAY:
            failed[agent] = (
                wanted[agent] == NONE
                or (occupant[wanted[agent]] != NONE and wanted[occupant[wanted[agent]]] == at[agent])
                or (moves[agent] >= STRAIGHT and crosser(to, occupant, wanted, at[agent], moves[agent]) != NONE)
            )
    # From here on, `occupant` holds the lowest agent that would enter each cell.
    for cell in at:
        if cell != NONE:
            occupant[cell] = NONE
    for agent in range(count):
        if at[agent] != NONE and moves[agent] != STAY and not failed[agent]:
            failed[agent] = occupant[wanted[agent]] != NONE
            if not failed[agent]:
                occupant[wanted[agent]] = agent
    for agent in range(count):
        stayer = agent if at[agent] != NONE and (moves[agent] == STAY or failed[agent]) else NONE
        while stayer != NONE and occupant[at[stayer]] != stayer:  # the whole queue behind it fails
            follower = occupant[at[stayer]]
            occupant[at[stayer]] = stayer
            failed[stayer] |= stayer != agent
            stayer = follower
    for agent in range(count):
        if at[agent] != NONE and moves[agent] != STAY and not failed[agent]:
            came_from[agent] = at[agent]
            at[agent] = wanted[agent]
    return failed


@kernel
def _arrive(at: np.ndarray, goal: np.ndarray, elapsed: np.ndarray, reached: np.ndarray, stay: bool) -> np.ndarray:
    """Where agents stay, only the first arrival counts, or stepping off and on would pay."""
    arrived = np.empty(len(at), np.bool_)
    for agent in range(len(at)):
        elapsed[agent] = 0 if at[agent] == goal[agent] else elapsed[agent] + 1
        arrived[agent] = at[agent] == goal[agent] and not (stay and reached[agent])
        reached[agent] += arrived[agent]
    return arrived


@kernel
def _draw_goals(
    region: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    stride: int,
    apart: bool,
    seed: int,
    agents: np.ndarray,
    at: np.ndarray,
    reached: np.ndarray,
    goal: np.ndarray,
) -> None:
    """Keyed by the agent and its count of goals, so that all players of a seed are sent to the same places."""
    for agent in agents:
        here = at[agent]
        key = mixed(mixed(seed, agent), reached[agent])
        cells = members[bounds[region[here]] : bounds[region[here] + 1]]
        for attempt in range(TRIES):
            cell = cells[int(uniform(key, attempt) * (len(cells) - 1))]
            cell = cells[-1] if cell == here else cell
            good = not apart or max(abs(cell // stride - here // stride), abs(cell % stride - here % stride)) > 2
            for other in range(len(goal) if apart else 0):
                good &= goal[other] != cell
            if good:
                break
        goal[agent] = cell
