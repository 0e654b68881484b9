"""The table as one seat sees it, and that as text."""

from typing import Any

import msgspec
import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong.standings import HONBA, ROUND
from scrimmage.games.mahjong.tiles import ACTION_NAMES, DORA_AFTER, HIDDEN, KIND, NAMES, TILES, in_order

_VERBS = {moves.DRAW: "drew", moves.DISCARD: "discarded", moves.ADDED_KAN: "added"}


class Discarded(msgspec.Struct, frozen=True, omit_defaults=True):
    tile: str
    as_drawn: bool = False
    riichi: bool = False
    called: bool = False

    def __str__(self) -> str:
        text = self.tile + "'" * self.as_drawn
        text = f"<{text}>" if self.riichi else text
        return f"({text})" if self.called else text


class Meld(msgspec.Struct, frozen=True):
    tiles: list[str]  # one that was called comes first
    source: int  # the seat that it came from, or for a closed kan the player's own


class Place(msgspec.Struct, frozen=True):
    wind: str
    score: int
    riichi: bool
    river: list[Discarded]
    melds: list[Meld]


class Table(msgspec.Struct, frozen=True):
    seat: int  # whose view it is
    hand: str  # such as E2-1: the round and its counters
    wall: int  # tiles that are left to draw
    sticks: int
    dora: list[str]  # the tiles that count, and not their markers
    places: list[Place]  # by seat
    tiles: list[str]  # the seat's own, with any that it has just drawn
    actor: int  # of the latest move
    verb: str  # drew, discarded or added; or empty
    latest: str  # the tile of that move

    KEY = "<5m> declared riichi   (5m) was called   5m' was discarded as drawn"

    def __str__(self) -> str:
        lines = [f"{self.hand}   {self.wall} tiles left   sticks {self.sticks}   dora {' '.join(self.dora)}", ""]
        for seat, place in enumerate(self.places):
            head = f"{'>' if seat == self.seat else ' '} {seat} {place.wind} {place.score:>7,}"
            melds = (f"[{' '.join(own.tiles)}]" for own in place.melds)
            lines.append(" ".join([head, *["riichi"] * place.riichi, *melds]))
            lines.append(" ".join(["     ", *map(str, place.river)]).rstrip())
        latest = f"Seat {self.actor} {self.verb} {self.latest.replace('?', 'a tile')}." if self.verb else ""
        return "\n".join([*lines, "", " ".join(self.tiles), latest]).rstrip()


def _place(board: Any, seat: int) -> Place:
    discards = zip(
        board["discards"][seat].tolist(), board["marks"][seat, : board["turns"][seat]].tolist(), strict=False
    )
    river = [
        Discarded(NAMES[tile], *(bool(marks & own) for own in (moves.AS_DRAWN, moves.DECLARING, moves.CALLED)))
        for tile, marks in discards
    ]
    melds = []
    for index in range(board["meld_count"][seat]):
        first, *others = (tile for tile in board["melds"][seat, index].tolist() if tile != HIDDEN)
        source = int(board["fed_by"][seat, index])
        tiles = in_order([first, *others]) if source == seat else [first, *in_order(others)]
        melds.append(Meld([NAMES[tile] for tile in tiles], source))
    wind = "ESWN"[(seat - board["dealer"]) % 4]
    return Place(wind, int(board["scores"][seat]), bool(board["riichi"][seat]), river, melds)


def table_of(board: Any) -> Table:
    round, honba = board["history"][-1, [ROUND, HONBA]].tolist()
    return Table(
        seat=int(board["seat"]),
        hand=f"{'ESWN'[round // 4]}{round % 4 + 1}-{honba}",
        wall=int(board["wall"]),
        sticks=int(board["sticks"]),
        dora=[NAMES[DORA_AFTER[KIND[marker]]] for marker in board["markers"][: board["marker_count"]]],
        places=[_place(board, seat) for seat in range(4)],
        tiles=[NAMES[tile] for tile in in_order(np.arange(TILES).repeat(board["tiles"]).tolist())],
        actor=int(board["actor"]),
        verb=_VERBS.get(board["last"], ""),
        latest=NAMES[board["tile"]],
    )


def menu(mask: np.ndarray) -> str:
    return "\n".join([Table.KEY, *(f"{action:>3}  {ACTION_NAMES[action]}" for action in np.flatnonzero(mask))])
