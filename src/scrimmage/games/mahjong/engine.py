"""Whole games: hands from walls that follow from the seed, and their record in mjai."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.seeds import stream
from scrimmage.games.mahjong import board, mjai, referee, results
from scrimmage.games.mahjong.results import FIRST_MARKER
from scrimmage.games.mahjong.shanten import TABLE
from scrimmage.games.mahjong.standings import STANDING, standings
from scrimmage.games.mahjong.tiles import ACTION_NAMES, NAMES, RED, in_order

_SET = np.array([RED[tile // 4] if tile % 4 == 0 else tile // 4 for tile in range(referee.WALL_TILES)])
# The places in the wall of the tiles that are dealt, from the dealer on: four at a time, and then one.
_DEAL = np.column_stack([np.arange(48).reshape(3, 4, 4).transpose(1, 0, 2).reshape(4, 12), np.arange(48, 52)])


class IllegalMoveError(ScrimmageError):
    pass


class Games:
    """In each, `seats` is to choose among its `masks`, until it is over. Its record is enough to play it again.

    `on_hand` is told of each hand that has ended, with its game and its start, before the next is dealt.
    """

    def __init__(self, count: int, rounds: int, on_hand: Callable[[int, mjai.StartHand], None] | None = None) -> None:
        self._rounds = rounds
        self._on_hand = on_hand
        self._starts: dict[int, mjai.StartHand] = {}
        self.states = np.zeros(count, referee.GAME)
        self.boards = board.blank(4 * count, rounds)
        self.standings = np.zeros((count, 4, STANDING), np.uint8)  # at the start of the latest hand
        self.hands = np.zeros(count, np.int64)
        self.records: list[list[int]] = [[] for _ in range(count)]
        self.seats = self.states["seat"]
        self.masks = self.states["masks"]
        self.scores = self.states["scores"]
        self.is_over = self.states["is_over"]

    def begin(self, game: int, seed: int) -> None:
        self.states[game] = 0
        self.scores[game] = mjai.FIRST_SCORE
        self.boards["history"][4 * game : 4 * game + 4] = self.hands[game] = 0
        self.records[game] = [seed]
        self._deal(game)

    def _deal(self, game: int) -> None:
        """The same hand of two games of one seed has the same wall, however they went before."""
        state = self.states[game]
        wind, dealer = divmod(int(state["round"]), 4)
        honba = int(state["honba"])
        state["wall"] = wall = _SET[stream(self.records[game][0], "wall", wind, dealer, honba).permutation(len(_SET))]
        hands: Any = [[NAMES[tile] for tile in in_order(own)] for own in wall[np.roll(_DEAL, dealer, 0)].tolist()]
        table = "ESWN"[wind], dealer + 1, honba, dealer, NAMES[wall[FIRST_MARKER]], hands, int(state["sticks"])
        self._starts[game] = start = mjai.StartHand(*table, state["scores"].tolist())  # type: ignore[arg-type]
        self.hands[game] += 1
        self.standings[game] = standings(start, int(self.hands[game]), self._rounds)
        for seat in range(4):
            board.start(self.boards, 4 * game + seat, start, self.standings[game, seat])
        referee.play(self.states, self.boards, TABLE, np.array([game]), np.zeros(0, np.int64))

    def play(self, games: np.ndarray, actions: np.ndarray) -> None:
        if (place := referee.play(self.states, self.boards, TABLE, games, actions)) >= 0:
            name = ACTION_NAMES[action] if 0 <= (action := actions[place]) < len(ACTION_NAMES) else action
            raise IllegalMoveError(f"Seat {self.seats[games[place]]} may not play {name} now.")
        for game, action in zip(games.tolist(), actions.tolist(), strict=True):
            self.records[game].append(action)
        for game in games[self.states["ending"][games] > 0].tolist():
            if self._on_hand:
                self._on_hand(game, self._starts[game])
            if not self.is_over[game]:
                self._deal(game)

    def replay(self, records: dict[int, Sequence[int]]) -> None:
        for game, record in records.items():
            self.begin(game, record[0])
        for step in range(1, max(map(len, records.values()), default=0)):
            going_on = [game for game, record in records.items() if step < len(record)]
            self.play(np.array(going_on), np.array([records[game][step] for game in going_on]))


def _events_of_hand(state: Any, boards: np.ndarray) -> Iterator[dict[str, Any]]:
    target = 0
    for code in state["events"][: state["told"]].tolist():
        event = board.event_of(code, target)
        target = event.actor if isinstance(event, mjai.Discard | mjai.Draw | mjai.AddedKan) else target
        yield msgspec.to_builtins(event)
    deltas = state["deltas"].tolist()
    if state["ending"] != results.WON:
        yield {"type": "ryukyoku", "deltas": deltas[0], "reason": results.ENDINGS[state["ending"]]}
    for own, seat in zip(deltas, state["winners"].tolist(), strict=True):
        if seat >= 0:
            count = boards["marker_count"][0] if boards["riichi"][0, seat] else 0
            ura = [NAMES[tile] for tile in state["wall"][FIRST_MARKER - 1 :: -2][:count]]
            drawn = {"tsumo": True} if seat == target else {}
            yield {"type": "hora", "actor": seat, "target": target, "deltas": own, "ura_markers": ura} | drawn
    yield {"type": "end_kyoku"}


def transcript(record: Sequence[int], rounds: int, names: Sequence[str]) -> bytes:
    """A game in mjai, with nothing hidden."""
    events: list[dict[str, Any]] = [{"type": "start_game", "names": list(names)}]

    def note(_: int, start: mjai.StartHand) -> None:
        events.extend([msgspec.to_builtins(start), *_events_of_hand(games.states[0], games.boards)])

    games = Games(1, rounds, note)
    games.replay({0: record})
    events += [{"type": "end_game"}] * bool(games.is_over[0])
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events).encode()
