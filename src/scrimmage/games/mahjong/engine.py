"""One game on riichienv: a seat at a time, walls that follow from the seed, and no move where there is no choice."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, SupportsInt

from scrimmage.core.errors import ScrimmageError, missing_extra
from scrimmage.core.seeds import stream
from scrimmage.games.mahjong.tiles import ABORT, ACTION_NAMES, CHI, KAN, PASS, WIN

_RED_IDS = {16: 34, 52: 35, 88: 36}
_OURS = (*range(WIN), None, None, None, WIN, ABORT, PASS)  # for each of the engine's action numbers

Listener = Callable[[int, list[str]], None]  # is told a seat, and the events that it has seen since the last time


@cache
def riichienv() -> Any:
    try:
        import riichienv
    except ImportError:
        raise missing_extra("Mahjong", "mahjong") from None
    return riichienv


def tile_id(kind: SupportsInt) -> int:
    """One of the engine's tiles of that kind, which is not red."""
    return 4 * int(kind) + 1


class IllegalMoveError(ScrimmageError):
    pass


class Game:
    """`seat` is to choose among `legal`, until the game is `over`. Its `record` is enough to play it again."""

    def __init__(self, seed: int, rounds: int, listener: Listener, keeps_log: bool = False) -> None:
        engine = riichienv()
        mode = "4p-red-east" if rounds == 4 else "4p-red-half"
        self._env = engine.RiichiEnv(game_mode=mode, seed=seed, rule=engine.GameRule.default_tenhou())
        self._listener = listener
        self._keeps_log = keeps_log
        self.record = [seed]
        self.over = False
        self.hands = 0
        self.log: list[dict[str, Any]] = []
        self._chosen: dict[int, Any] = {}
        self._env.reset()
        self._waiting = self._deal()
        self._ask()

    def _deal(self) -> dict[int, Any]:
        """The same hand of two games of one seed has the same wall, however they went before."""
        env = self._env
        self._hand = (env.oya, env.honba)
        self.hands += 1
        wall = stream(self.record[0], "wall", env.round_wind, *self._hand).permutation(136).tolist()
        table = {"oya": env.oya, "round_wind": env.round_wind, "honba": env.honba, "kyotaku": env.riichi_sticks}
        waiting: dict[int, Any] = env.reset(**table, scores=env.scores(), wall=wall)
        for seat, seen in env.get_observations([seat for seat in range(4) if seat not in waiting]).items():
            self._listener(seat, seen.new_events())
        return waiting

    def _ask(self) -> None:
        """Finds the next seat that has a choice. Seats that may claim a tile do not learn of each other's claims."""
        while self._waiting or self._advance():
            self.seat = min(self._waiting)
            seen = self._waiting.pop(self.seat)
            self._listener(self.seat, seen.new_events())
            self.legal: dict[Any, Any] = {}
            for action in seen.legal_actions():  # the drawn tile comes last, so a discard takes that if it can
                if (number := _OURS[action.encode()]) in (4, 13, 22):
                    number = _RED_IDS.get(action.tile, number)
                elif number in self.legal and CHI <= number < KAN and _RED_IDS.keys().isdisjoint(action.consume_tiles):
                    continue
                self.legal[number] = action
            if len(self.legal) > 1:
                return
            self._chosen[self.seat] = self.legal.popitem()[1]

    def _advance(self) -> bool:
        env = self._env
        self._waiting = env.step(self._chosen)
        self._chosen = {}
        self.over = env.done()
        if self.over or (env.oya, env.honba) != self._hand:
            self._end_hand()
        return not self.over

    def _end_hand(self) -> None:
        env = self._env
        # The engine does not refuse a move. It fines the seat, and ends the hand with a reason.
        witnesses = self._waiting or env.get_observations([0])
        if any("Illegal" in line for seen in witnesses.values() for line in seen.new_events()):
            raise IllegalMoveError(f"The engine refused a move that it had offered, in the game {self.record[0]}.")
        if self._keeps_log:
            log = env.mjai_log
            self.log += log[1 : None if self.over else 1 + [event["type"] for event in log].index("end_kyoku")]
        self._waiting = {} if self.over else self._deal()

    def play(self, action: int) -> None:
        if self.over or action not in self.legal:
            name = ACTION_NAMES[action] if 0 <= action < len(ACTION_NAMES) else action
            raise IllegalMoveError(f"Seat {self.seat} may not play {name} now.")
        self.record.append(action)
        self._chosen[self.seat] = self.legal[action]
        self._ask()

    def scores(self) -> list[int]:
        return list(self._env.scores())


def transcript(record: Sequence[int], rounds: int, names: Sequence[str]) -> bytes:
    """A game in mjai, with nothing hidden."""
    game = Game(record[0], rounds, lambda *_: None, keeps_log=True)
    for action in record[1:]:
        game.play(action)
    events = {"type": "start_game", "names": list(names)}, *game.log
    return "".join(json.dumps({"type": 0} | event, separators=(",", ":")) + "\n" for event in events).encode()
