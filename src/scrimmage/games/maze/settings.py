"""The maze's arguments, and the map that each episode is played on."""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta

from scrimmage.core.errors import InputError
from scrimmage.core.seeds import stream
from scrimmage.core.settings import Typed, about
from scrimmage.games.maze import maps
from scrimmage.games.maze.fleet import Goals, Mode
from scrimmage.games.maze.grid import MARGIN, Grid

MOST_AGENTS = 100_000
MOST_STEPS = 10**6
MOST_TABLE_BYTES = 2**33  # each agent has a float for each cell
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
    shield: Annotated[bool, about("Agents adjust a guide's ranking of their moves, and PIBT picks among them.")] = False
    conventions: Annotated[bool, about("Masks hold PRIMAL2's valid moves; else they bar only walls.")] = True
    credit: (
        Annotated[float, about("Share rewards out by progress, with neighbours' at this weight.", ge=0, le=1)] | None
    ) = None
    goal_ends_life: Annotated[bool, about("So that no return looks past a goal.")] = False

    @cached_property
    def own_grid(self) -> Grid | None:
        return None if self.map is None else Grid(maps.unpack(self.map), self.diagonal)

    def check(self) -> None:
        if grid := self.own_grid:
            room = len(grid.roomy)
            cells = len(grid.to)
        else:
            room = maps.inner_side(min(self.size)) ** 2
            cells = (max(self.size) + 3 + 2 * MARGIN) ** 2
        if self.agents > room:
            raise InputError(f"There are {self.agents:,} agents, but the map has room for only {room:,}.")
        check_tables(self.agents, cells)

    def refuse_unused_arguments(self) -> None:
        if self.map:
            self.refuse_unused("a map is given", "kinds", "size", "density", "length")
        if self.shield:
            self.refuse_unused("the shield needs no masks", "conventions")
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


def check_tables(agents: int, cells: int) -> None:
    if (size := 4 * agents * cells) > MOST_TABLE_BYTES:
        raise InputError(
            f"{agents:,} agents on this map would need {size / 2**30:,.1f} GiB for their distances; "
            f"the limit is {MOST_TABLE_BYTES // 2**30}."
        )
