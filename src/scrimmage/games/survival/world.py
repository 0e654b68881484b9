"""Survival as a world: each seat holds one life after another, and nothing ever ends a game."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

import numpy as np

from scrimmage.core import typed
from scrimmage.core.blob import Arrays
from scrimmage.core.checks import check_range, require
from scrimmage.core.jobs import Carry
from scrimmage.core.seeds import is_for_training, stream
from scrimmage.core.spec import Seat, Spec
from scrimmage.core.typed import Typed, about
from scrimmage.games.compiled import CompiledWorld
from scrimmage.games.survival import rules, senses, terrain
from scrimmage.games.survival.rules import CAP, CELL, NONE, TALLIES

EVALUATION_TICKS = 2000
USUAL_CAP = 128


class SurvivalSettings(Typed):
    cap: Annotated[int, about("The most agents alive at once.", ge=1, le=16384)] = USUAL_CAP
    draw_cap: Annotated[bool, about("In training, each world draws a cap of its own, up to that.")] = False
    side: Annotated[int, about("Of the terrain.", ge=4, le=512)] = 60
    terrain: (
        Annotated[int, about("The seed of one map for all worlds. auto: each has its own.", ge=0, le=2**31)] | None
    ) = None
    spawns: Annotated[int, about("Births in a tick. auto: one for each 128 of the cap.", ge=1, le=16384)] | None = None
    combat: Annotated[bool, about("False leaves only foraging.")] = True
    bounty: Annotated[float, about("Reward for having a hand in a stranger's death.", ge=-1, le=1)] = 0.0


class Survival(CompiledWorld):
    Arguments = SurvivalSettings
    frames_per_second = 10
    reborn = True

    def __init__(self, games: int, settings: SurvivalSettings) -> None:
        self.settings = settings
        cap = settings.cap
        seats = tuple(Seat(f"agent_{index}", ("even", "odd")[index % 2], 0) for index in range(cap))
        self.spec = Spec(
            (senses.ROLE,), seats, masked=True, time_limit=EVALUATION_TICKS, tallies=TALLIES, deaths=TALLIES[-3:]
        )
        self.side = settings.side + 2 * terrain.RING + 2
        self._spawns = settings.spawns or -(-cap // USUAL_CAP)
        self.tiles = np.zeros((games, self.side**2), np.uint8)
        self.agents = np.zeros((games, cap, rules.FIELDS), np.int64)
        self._clocks = np.zeros((games, 4), np.int64)
        self._seen = np.zeros((games, cap, senses.ROWS), np.int64)
        self._visited = np.zeros((games, cap, self.side**2 // 8 + 1), np.uint8)  # a bit for each tile
        super().__init__(games, tiles=self.tiles, agents=self.agents, clocks=self._clocks, visited=self._visited)
        del self._saved["observation"], self._saved["mask"]  # they follow from the rest
        self.kin = self._saved["kin"] = np.zeros(games * cap, np.int64)

    def seat_players(self, players: np.ndarray) -> None:
        self.kin[:] = players

    @classmethod
    def maker(cls, arguments: Mapping[str, Any]) -> Callable[[int], CompiledWorld]:
        return partial(cls, settings=typed.parse(SurvivalSettings, arguments, "env_args."))

    def rows(self, game: int) -> slice:
        return slice(game * self.settings.cap, (game + 1) * self.settings.cap)

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            cap = self.settings.cap
            if self.settings.draw_cap and is_for_training(seed):  # the same quota for each population
                groups = len(np.unique(self.kin[self.rows(game)]))
                cap = groups * int(stream(seed, "cap").integers(1, cap // groups, endpoint=True))
            map_seed = seed if self.settings.terrain is None else self.settings.terrain
            self.tiles[game] = terrain.generate(map_seed, self.settings.side).ravel()
            self._clocks[game] = (seed, 0, 0, cap)
            self.agents[game] = NONE
            self._visited[game] = 0
            self.view.over[game] = False
            self._live(game)

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        view.tally[:] = view.terminated[:] = view.truncated[:] = 0
        for game in np.flatnonzero(~view.over).tolist():
            rows = self.rows(game)
            where = (self.tiles[game], self.side, self.agents[game])
            rules.act(*where, self.kin[rows], self._seen[game], actions[rows], self.settings.combat, view.tally[rows])
            self._live(game)
        view.reward[:] = self.settings.bounty * view.tally[:, rules.KILLS] - view.terminated

    def _live(self, game: int) -> None:
        view = self.view
        rows = self.rows(game)
        where = (self.tiles[game], self.side, self.agents[game])
        rules.live(
            *where, self._clocks[game], self._visited[game], self._spawns, view.tally[rows], view.terminated[rows]
        )
        self.show(game)

    def show(self, game: int) -> None:
        view = self.view
        rows = self.rows(game)
        where = (self.tiles[game], self.side, self.agents[game])
        senses.observe(
            *where, self.kin[rows], self.settings.combat, self._seen[game], view.observation[rows], view.mask[rows]
        )
        view.acting[rows] = self.agents[game, :, CELL] != NONE

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        super().restore(carry)
        for game in range(len(self.tiles) if carry else 0):
            self.show(game)
        return True

    def _check_state(self, saved: Arrays) -> None:
        tiles = saved["tiles"].reshape(-1, self.side, self.side)
        cells = saved["agents"][..., CELL].ravel()
        inside = np.pad(np.ones((self.settings.side + 2,) * 2, bool), terrain.RING)
        require(((tiles != terrain.LAVA) == inside).all() and tiles.max() <= terrain.STONE, "a tile is out of place")
        require(np.isin(cells, np.append(np.flatnonzero(inside), NONE)).all(), "an agent is off the land")
        require((saved["acting"] == (cells != NONE)).all(), "an agent acts that is not there")
        alive = saved["agents"][saved["agents"][..., CELL] != NONE]
        check_range("an agent's stats", alive[:, rules.HEALTH :], 0, rules.FULL)
        check_range("a count", np.append(alive[:, rules.NUMBER : rules.HEALTH], saved["clocks"]), 0, 2**60)
        check_range("a cap", saved["clocks"][:, CAP], 1, self.settings.cap)

    def land(self, game: int) -> np.ndarray:
        """The tiles, with one of lava all round."""
        return self.tiles[game].reshape(self.side, -1)[
            terrain.RING - 1 : 1 - terrain.RING, terrain.RING - 1 : 1 - terrain.RING
        ]

    def places(self, game: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The seats of the living, and their rows and columns in `land`."""
        seats = np.flatnonzero(self.agents[game, :, CELL] != NONE)
        rows, columns = np.array(np.divmod(self.agents[game, seats, CELL], self.side)) - (terrain.RING - 1)
        return seats, rows, columns

    def picture(self, game: int) -> np.ndarray:
        from scrimmage.games.survival.pictures import scene

        seats, rows, columns = self.places(game)
        groups = np.unique(self.kin[self.rows(game)], return_inverse=True)[1]
        return scene(self.land(game), rows, columns, groups[seats])
