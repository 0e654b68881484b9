"""A seat's view of a hand, as text."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong.standings import HONBA, ROUND
from scrimmage.games.mahjong.tiles import ACTION_NAMES, HIDDEN, KIND, NAMES, TILES


def spelled(tiles: Iterable[int]) -> str:
    return " ".join(NAMES[tile] for tile in sorted((tile for tile in tiles if tile != HIDDEN), key=KIND.__getitem__))


def hand_of(board: Any) -> str:
    return spelled(np.arange(TILES).repeat(board["tiles"]))


def round_of(board: Any) -> str:
    round, honba = board["history"][-1, [ROUND, HONBA]].tolist()
    return f"{'ESWN'[round // 4]}{round % 4 + 1}-{honba}"


def sketch(board: Any, mask: np.ndarray | None) -> str:
    markers = spelled(board["markers"][: board["marker_count"]])
    lines = [f"{round_of(board)}   {board['wall']} tiles left   {board['sticks']} sticks   dora markers {markers}", ""]
    for seat in range(4):
        melds = (f"[{spelled(meld)}]" for meld in board["melds"][seat, : board["meld_count"][seat]])
        marks = ["riichi"] * bool(board["riichi"][seat])
        head = f"{'>' if seat == board['seat'] else ' '} {seat} {'ESWN'[(seat - board['dealer']) % 4]}"
        turns = board["discarded_at"][seat]
        lines.append(" ".join([head, f"{board['scores'][seat]:>7,}", *marks, *melds]))
        lines.append("      " + " ".join(NAMES[kind] for kind in turns.argsort() if turns[kind]))
    verb = {moves.DRAW: "drew", moves.DISCARD: "discarded", moves.ADDED_KAN: "added"}.get(board["last"])
    lines += ["", hand_of(board), f"Seat {board['actor']} {verb} {NAMES[board['tile']]}." if verb else ""]
    legal = () if mask is None else np.flatnonzero(mask)
    return "\n".join([*lines, *(f"{action:>3}  {ACTION_NAMES[action]}" for action in legal)])
