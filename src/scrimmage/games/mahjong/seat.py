"""A seat that follows mjai events, and turns actions into events and back."""

from typing import NamedTuple

import numpy as np

from scrimmage.games.mahjong import board, mjai, rules
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.shanten import TABLE, lacking
from scrimmage.games.mahjong.standings import NUMBER, standings
from scrimmage.games.mahjong.tiles import (
    ABORT,
    CHI,
    HIDDEN,
    KAN,
    KIND,
    KINDS,
    NAMES,
    NUMBERS,
    PASS,
    PON,
    RED,
    RIICHI,
    TILES,
    WIN,
)

_FIRST_ROW = np.zeros(1, np.int64)
_ASIDES = mjai.Dora, mjai.RiichiAccepted, mjai.Nothing, mjai.Hello  # which come between a chance and its answer


class Prompt(NamedTuple):
    observation: np.ndarray
    mask: np.ndarray
    boards: np.ndarray  # the seat's, as it was then


class Seat:
    """Of one game. Its events have been through a `Ledger`. Those that do not fit its tiles raise ValueError."""

    def __init__(self, seat: int, settings: MahjongSettings) -> None:
        self.seat = seat
        self._settings = settings
        self._boards = board.blank(1, settings.rounds)
        self._boards["seat"] = seat
        self._is_dealt = False

    def follow(self, event: mjai.Event) -> Prompt | None:
        """Returns what the seat may do in answer to this event."""
        boards = self._boards
        if isinstance(event, mjai.StartHand):
            standing = standings(event, int(boards["history"][0, -1, NUMBER]) + 1, self._settings.rounds)[self.seat]
            self._is_dealt = board.start(boards, 0, event, standing)
            if not self._is_dealt:
                raise ValueError(f"the tiles of seat {self.seat} are hidden, or it has five of a kind")
            return None
        if isinstance(event, mjai.Move) and not self._is_dealt:
            raise ValueError("no hand has been started")
        if not board.follow(boards, board.code(event)):
            raise ValueError(f"this event does not fit the tiles that seat {self.seat} has seen")
        return _prompt(boards, self._settings) if isinstance(event, mjai.Move) and not is_aside(event) else None


def _prompt(boards: np.ndarray, settings: MahjongSettings) -> Prompt | None:
    if (mask := rules.legal(boards)) is None:
        return None
    observation = np.empty((1, settings.role.observations.width), np.uint8)
    settings.observe(boards, _FIRST_ROW, mask[None], observation)
    return Prompt(observation[0], mask, boards.copy())


def _after(prompt: Prompt, action: int) -> np.ndarray:
    boards = prompt.boards.copy()
    board.follow(boards, board.code(event_of(prompt, action)))
    return boards


def supposing(prompt: Prompt, action: int, settings: MahjongSettings) -> Prompt:
    """The choice of a discard that would follow riichi, chi or pon."""
    found = _prompt(_after(prompt, action), settings)
    assert found
    return found


def useful_tiles(prompt: Prompt, action: int) -> tuple[int, dict[str, int]]:
    """After a discard, a kan or a pass: the shanten, and how many are unseen of each kind that would lower it."""
    (own,) = _after(prompt, action)
    lacks, kinds = lacking(TABLE, own["hand"], own["meld_count"][own["seat"]])
    return lacks - 1, {NAMES[kind]: max(4 - int(own["seen"][kind]), 0) for kind in range(KINDS) if kinds >> kind & 1}


def is_aside(event: mjai.Event) -> bool:
    return isinstance(event, _ASIDES)


def action_of(event: mjai.Event) -> int | None:
    """The action that an event shows its actor to have chosen."""
    if isinstance(event, mjai.Discard):
        return NUMBERS[event.pai]
    if isinstance(event, mjai.Chi):
        return CHI + sum(int(KIND[NUMBERS[name]] < KIND[NUMBERS[event.pai]]) for name in event.consumed)
    if isinstance(event, mjai.OpenKan | mjai.AddedKan | mjai.ClosedKan):
        return KAN + int(KIND[NUMBERS[event.consumed[0]]])
    return {mjai.Riichi: RIICHI, mjai.Pon: PON, mjai.Win: WIN}.get(type(event))


def event_of(prompt: Prompt, action: int) -> mjai.Event:
    own = prompt.boards[0]
    seat = int(own["seat"])
    other = int(own["actor"])
    tile = int(own["tile"])

    def held(kind: int) -> list[str]:
        red = RED[kind]
        return [NAMES[red]] * (own["tiles"][red] * (red != kind)) + [NAMES[kind]] * own["tiles"][kind]

    if action < TILES:
        return mjai.Discard(seat, NAMES[action], action == tile and int(own["last"]) in (board.DRAW, board.RIICHI))
    if CHI <= action < PON:
        lowest = KIND[tile] - (action - CHI)
        first, second = (held(kind)[0] for kind in range(lowest, lowest + 3) if kind != KIND[tile])
        return mjai.Chi(seat, other, NAMES[tile], (first, second))
    if action == PON:
        first, second, *_ = held(KIND[tile])
        return mjai.Pon(seat, other, NAMES[tile], (first, second))
    if KAN <= action < WIN:
        match held(action - KAN):
            case [first, second, third, fourth]:
                return mjai.ClosedKan(seat, (first, second, third, fourth))
            case [first, second, third]:
                return mjai.OpenKan(seat, other, NAMES[tile], (first, second, third))
            case added:
                melds = own["melds"][seat][own["meld_types"][seat] == board.PON]
                pon = next(meld for meld in melds if KIND[meld[0]] == action - KAN)
                first, second, third = (NAMES[tile] for tile in pon if tile != HIDDEN)
                return mjai.AddedKan(seat, added[0], (first, second, third))
    replies = {RIICHI: mjai.Riichi(seat), ABORT: mjai.NoWinner(seat, "kyushukyuhai"), PASS: mjai.Nothing()}
    return mjai.Win(seat, other, NAMES[tile]) if action == WIN else replies[action]
