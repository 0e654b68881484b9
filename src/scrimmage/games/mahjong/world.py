"""Mahjong as a world. A life is a whole game, and each hand's reward is the change in expected rank points."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from scrimmage.core import typed
from scrimmage.core.blob import Blob
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import View
from scrimmage.core.spec import HIDES, Seat, Spec
from scrimmage.games.mahjong import standings
from scrimmage.games.mahjong.archive import MjaiArchive
from scrimmage.games.mahjong.engine import Games, IllegalMoveError
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.sketch import menu, table_of
from scrimmage.games.mahjong.standings import POINTS

MOST_STEPS = 20_000  # some twenty games' worth


class Mahjong:
    Arguments = MahjongSettings
    views = ("outlook",)
    spec = Spec(
        (MahjongSettings().role,),
        tuple(Seat(f"player_{seat}", "player", 0) for seat in range(4)),
        turn_based=True,
        competitive=True,
        masked=True,
        time_limit=MOST_STEPS,
        tallies=("first", "second", "third", "fourth", "hands"),
        places=POINTS,
        usual_games=128,
        dealt=True,
        hidden=True,
        unsearchable=HIDES,
        game_tallies=("hands",),
    )
    frames_per_second = 4

    def __init__(self, games: int, settings: MahjongSettings) -> None:
        self._settings = settings
        self.spec = replace(self.spec, roles=(settings.role,))
        self.view = View.blank(self.spec, games)
        self.archive = MjaiArchive(settings)
        self._games = Games(games, settings.rounds)
        self._paid = np.zeros((games, 4))  # the rank points that the rewards so far add up to

    @classmethod
    def portable(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return dict(arguments)

    @classmethod
    def maker(cls, arguments: Mapping[str, Any]) -> Callable[[int], "Mahjong"]:
        return partial(cls, settings=typed.parse(MahjongSettings, arguments, "env_args."))

    def _show(self, games: np.ndarray) -> None:
        view = self.view
        seats = self._games.seats[games]
        rows = 4 * games + seats
        view.acting[rows] = True
        view.mask[rows] = self._games.masks[games, seats]
        self._settings.observe(self._games.boards, rows, view.mask, view.observation)

    def _begin(self, records: dict[int, Sequence[int]]) -> None:
        games = np.array(list(records), np.int64)
        self._games.replay(records)
        self._paid[games] = standings.expected_points(self._games.standings[games])
        self.view.over[games] = self._games.is_over[games]
        self.view.acting.reshape(-1, 4)[games] = False
        self._show(games[~self.view.over[games]])

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        self._begin({game: [seed] for game, seed in zip(games.tolist(), seeds.tolist(), strict=True)})

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        rows = np.flatnonzero(view.acting)
        games = rows // 4
        self._games.play(games, actions[rows, 0].astype(np.int64))
        view.reward[:] = view.tally[:] = view.terminated[:] = view.truncated[:] = view.acting[:] = 0
        points = standings.expected_points(self._games.standings[games])
        is_over = self._games.is_over[games] > 0
        for index in np.flatnonzero(is_over):
            points[index] = self._settle(games[index])
        view.reward.reshape(-1, 4)[games] = points - self._paid[games]
        self._paid[games] = points
        self._show(games[~is_over])

    def _settle(self, game: int) -> np.ndarray:
        view = self.view
        rows = np.arange(4 * game, 4 * game + 4)
        places = standings.places(self._games.scores[game].tolist())
        view.tally[rows, places] = 1
        view.tally[rows, -1] = self._games.hands[game]
        view.terminated[rows] = view.over[game] = True
        return np.take(POINTS, places)

    def record(self, game: int) -> list[int]:
        return list(self._games.records[game])

    def save(self) -> Carry:
        records = [[] if over else record for record, over in zip(self._games.records, self.view.over, strict=True)]
        numbers = np.array([number for record in records for number in record], np.int64)
        return (Blob.of({"lengths": np.array([len(record) for record in records]), "records": numbers}),)

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        for saved in (blob.arrays() for blob in carry):
            parts = np.split(saved["records"], saved["lengths"].cumsum()[:-1])
            records = {game: record.tolist() for game, record in enumerate(parts) if len(record)}
            with contextlib.suppress(IllegalMoveError):
                self._begin(records)
                if not self.view.over[list(records)].any():
                    return True
        self.view.over[:] = True
        self.view.acting[:] = False
        return not carry

    def check(self, carry: Carry) -> None:
        """Restoring finds out whether the moves are legal."""
        require(len(carry) == 1, "the world's carry is one blob")
        saved = carry[0].arrays()
        check_range("a game's length", saved["lengths"], 1, MOST_STEPS)
        shapes = {"lengths": self.view.over.shape, "records": (int(saved["lengths"].sum()),)}
        check_arrays(saved, {name: ("int64", shape) for name, shape in shapes.items()})
        check_range("a seed or a move", saved["records"], 0, 2**31)

    def picture(self, game: int) -> str:
        if self.view.over[game]:
            return "Final scores: " + "  ".join(f"{score:,}" for score in self._games.scores[game])
        return str(table_of(self._games.boards[4 * game + self._games.seats[game]]))

    def text(self, game: int, seat: int) -> str:
        row = 4 * game + seat
        if self.view.over[game]:
            return self.picture(game)
        table = str(table_of(self._games.boards[row]))
        return f"{table}\n{menu(self.view.mask[row])}" if self.view.acting[row] else table

    def close(self) -> None:
        pass
