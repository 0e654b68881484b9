"""Mahjong as a world. A life is a whole game, and each hand's reward is the change in expected rank points."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

import numpy as np

from scrimmage.core import settings as typed
from scrimmage.core.blob import Blob
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import View
from scrimmage.core.settings import Typed, about
from scrimmage.core.spec import HIDES, Seat, Spec
from scrimmage.games.mahjong import board, features, mjai, standings
from scrimmage.games.mahjong.archive import MjaiArchive
from scrimmage.games.mahjong.engine import Game, IllegalMoveError, riichienv
from scrimmage.games.mahjong.shanten import TABLE
from scrimmage.games.mahjong.sketch import sketch
from scrimmage.games.mahjong.standings import POINTS
from scrimmage.games.mahjong.tiles import ACTIONS

MOST_STEPS = 20_000  # some twenty games' worth

PACKAGES = ("riichienv",)


class MahjongSettings(Typed):
    length: Annotated[Literal["hanchan", "east"], about("hanchan, or east for the east round alone.")] = "hanchan"

    @property
    def rounds(self) -> int:
        return 4 if self.length == "east" else 8


@lru_cache(2**16)
def _code(line: str) -> int:
    return board.code(mjai.decode(line))


class Mahjong:
    Arguments = MahjongSettings
    spec = Spec(
        (features.ROLE,),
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
        riichienv()
        self.view = View.blank(self.spec, games)
        self._rounds = settings.rounds
        self.archive = MjaiArchive(self._rounds)
        self._boards = board.blank(4 * games, self._rounds)
        self._games: dict[int, Game] = {}
        self._events: list[int] = []  # rows and codes that the boards have yet to follow
        self._standings = np.zeros((games, 4, standings.STANDING), np.uint8)

    @classmethod
    def portable(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return dict(arguments)

    @classmethod
    def maker(cls, arguments: Mapping[str, Any]) -> Callable[[int], "Mahjong"]:
        return partial(cls, settings=typed.parse(MahjongSettings, arguments, "env_args."))

    def _hear(self, game: int, seat: int, lines: list[str]) -> None:
        row = 4 * game + seat
        events = self._events
        for line in lines:
            if "tehais" not in line:
                events += row, _code(line)
                continue
            self._catch_up()
            start = mjai.decode(line)
            now = self._standings[game]
            if (number := self._boards["history"][row, -1, standings.NUMBER]) == now[0, standings.NUMBER]:
                before = standings.expected_points(now)  # this seat is the first to hear of the hand
                now[:] = standings.standings(start, int(number) + 1, self._rounds)
                self.view.reward[4 * game : 4 * game + 4] += standings.expected_points(now) - before
            board.start(self._boards, row, start, now[seat])

    def _catch_up(self) -> None:
        board.follow(self._boards, np.array(self._events, np.int64))
        self._events.clear()

    def _begin(self, game: int, seed: int) -> None:
        self._catch_up()
        self._boards["history"][4 * game : 4 * game + 4] = self._standings[game] = 0
        self._games[game] = Game(seed, self._rounds, partial(self._hear, game))
        self.view.over[game] = False

    def _show(self, games: list[int]) -> None:
        view = self.view
        rows = []
        flags = []
        for game in games:
            rows.append(row := 4 * game + self._games[game].seat)
            flags += [ACTIONS * row + action for action in self._games[game].legal]
        view.acting[rows] = True
        view.mask[rows] = False
        view.mask.put(flags, True)
        self._catch_up()
        features.observe(self._boards, TABLE, np.array(rows, np.int64), view.mask, view.observation)

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            self._begin(game, seed)
        self.view.acting.reshape(-1, 4)[games] = False
        self._show(games.tolist())

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        going_on = []
        rows = np.flatnonzero(view.acting)
        view.reward[:] = view.tally[:] = view.terminated[:] = view.truncated[:] = view.acting[:] = 0
        for game, action in zip((rows // 4).tolist(), actions[rows, 0].astype(int).tolist(), strict=True):
            self._games[game].play(action)
            if self._games[game].over:
                self._settle(game)
            else:
                going_on.append(game)
        self._show(going_on)

    def _settle(self, game: int) -> None:
        view = self.view
        rows = np.arange(4 * game, 4 * game + 4)
        places = standings.places(self._games[game].scores())
        view.reward[rows] += np.take(POINTS, places) - standings.expected_points(self._standings[game])
        view.tally[rows, places] = 1
        view.tally[rows, -1] = self._games[game].hands
        view.terminated[rows] = view.over[game] = True

    def record(self, game: int) -> list[int]:
        return list(self._games[game].record)

    def save(self) -> Carry:
        records = [[] if over else self._games[game].record for game, over in enumerate(self.view.over)]
        numbers = np.array([number for record in records for number in record], np.int64)
        return (Blob.of({"lengths": np.array([len(record) for record in records]), "records": numbers}),)

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        for saved in (blob.arrays() for blob in carry):
            try:
                for game, record in enumerate(np.split(saved["records"], saved["lengths"].cumsum()[:-1])):
                    if len(record):
                        self._begin(game, int(record[0]))
                        for action in record[1:].tolist():
                            self._games[game].play(action)
            except IllegalMoveError:
                break
            if not any(game.over for game in self._games.values()):
                self._show(list(self._games))
                return True
        self.view.over[:] = True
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
            return "Final scores: " + "  ".join(f"{score:,}" for score in self._games[game].scores())
        return sketch(self._boards[4 * game + self._games[game].seat], None)

    def text(self, game: int, seat: int) -> str:
        row = 4 * game + seat
        if self.view.over[game]:
            return self.picture(game)
        return sketch(self._boards[row], self.view.mask[row] if self.view.acting[row] else None)

    def close(self) -> None:
        self._games.clear()
