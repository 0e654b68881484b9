"""The maze's arguments, and the map that each episode is played on."""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta

from scrimmage.core.errors import InputError
from scrimmage.core.seeds import stream
from scrimmage.core.typed import Typed, about
from scrimmage.games.maze import maps, movingai
from scrimmage.games.maze.fleet import Goals, Mode, Rules
from scrimmage.games.maze.grid import MARGIN, Grid
from scrimmage.games.maze.routes import check_tables

MOST_AGENTS = 100_000
MOST_STEPS = 10**6
_SPAN = {"min_length": 1, "max_length": 2}


class MazeSettings(Typed):
    agents: Annotated[int, about("In each game.", ge=1, le=MOST_AGENTS)] = 64
    steps: Annotated[int, about("In an episode, at most.", ge=1, le=MOST_STEPS)] = 256
    map: Annotated[str, about("A MovingAI file. Without one, each episode has a new map.")] | None = None
    kinds: Annotated[
        tuple[Literal["maze", "scatter", "rooms"], ...], about("Of new maps.", min_length=1, max_length=16)
    ] = ("maze",)
    size: Annotated[
        tuple[Annotated[int, Meta(ge=2, le=1024)], ...], about("Their side, or [least, most].", **_SPAN)
    ] = (40,)
    density: Annotated[tuple[Annotated[float, Meta(ge=0, le=1)], ...], about("Of their walls.", **_SPAN)] = (0.3,)
    length: Annotated[tuple[Annotated[int, Meta(ge=1, le=1000)], ...], about("Of a maze's walls.", **_SPAN)] = (10,)
    mode: Annotated[Mode, about("An agent at its goal gets another, leaves, or stays until all are at theirs.")] = (
        "lifelong"
    )
    goals: Annotated[Goals, about("apart: over 2 cells away and nobody else's. uniform: any other cell.")] = "apart"
    diagonal: Annotated[bool, about("Nine moves in place of five.")] = False
    turning: Annotated[bool, about("Agents face a way. They wait, go forward, or turn either way.")] = False
    delay: Annotated[float, about("The chance that an agent does nothing in a step.", ge=0, lt=1)] = 0.0
    errands: (
        Annotated[
            tuple[Annotated[tuple[int, ...], Meta(min_length=2, max_length=2)], ...],
            about(
                "A list of [x, y], or a file of them, which is dealt round as goals.", min_length=1, max_length=10**5
            ),
        ]
        | None
    ) = None
    shield: Annotated[bool, about("Agents adjust a guide's ranking of their moves, and PIBT picks among them.")] = False
    conventions: Annotated[bool, about("Masks hold PRIMAL2's valid moves; else they bar only walls.")] = True
    credit: (
        Annotated[float, about("Share rewards out by progress, with neighbours' at this weight.", ge=0, le=1)] | None
    ) = None
    goal_ends_life: Annotated[bool, about("So that no return looks past a goal.")] = False

    @cached_property
    def own_grid(self) -> Grid | None:
        return None if self.map is None else Grid(maps.unpack(self.map), self.diagonal)

    @cached_property
    def rules(self) -> Rules:
        errands = None
        if self.errands:
            if not self.own_grid or self.mode != "lifelong":
                raise InputError("Errands need a map of your own, and the mode lifelong.")
            errands = movingai.connected_cells(self.own_grid, self.numbered_errands())
        return Rules(self.mode, self.goals, self.turning, self.delay, errands)

    def numbered_errands(self) -> list[tuple[str, int, int]]:
        return [(f"errand {number}", x, y) for number, (x, y) in enumerate(self.errands or (), 1)]

    def check(self) -> None:
        if self.turning and self.diagonal:
            raise InputError("Robots that turn have no diagonal moves.")
        rules = self.rules
        if grid := self.own_grid:
            room = len(rules.starts(grid))
            cells = len(grid.to)
        else:
            room = maps.inner_side(min(self.size)) ** 2
            cells = (max(self.size) + 3 + 2 * MARGIN) ** 2
        if self.agents > room:
            raise InputError(f"There are {self.agents:,} agents, but the map has room for only {room:,}.")
        if not self.shield:
            check_tables(self.agents, cells)

    def refuse_unused_arguments(self) -> None:
        if self.map:
            self.refuse_unused("a map is given", "kinds", "size", "density", "length")
        if self.shield:
            self.refuse_unused("the shield needs no masks", "conventions")
        if self.turning:
            self.refuse_unused("they are for agents that need not turn", "conventions", "credit")
        if self.errands:
            self.refuse_unused("errands are given", "goals")
        if self.mode != "lifelong":
            self.refuse_unused("the mode is not lifelong", "goal_ends_life")

    def grid(self, seed: int) -> Grid:
        if self.own_grid:
            return self.own_grid
        generator = stream(seed, "map")
        make = maps.KINDS[self.kinds[generator.integers(len(self.kinds))]]
        size, length = (int(generator.integers(min(span), max(span) + 1)) for span in (self.size, self.length))
        density = generator.uniform(min(self.density), max(self.density))
        while len((grid := Grid(make(generator, size, density, length), self.diagonal)).roomy) < self.agents:
            # Too many walls for this crowd. A maze without any always has room.
            make, density = (make, density - 0.05) if density > 0.05 else (maps.maze, 0.0)
        return grid
