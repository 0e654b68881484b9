"""The legal actions of a seat that is told events, with no engine behind it. The rules are Tenhou's."""

from typing import Any

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong.board import STANDS, barred_after, is_closed, pon_of
from scrimmage.games.mahjong.engine import riichienv, tile_id
from scrimmage.games.mahjong.shanten import TABLE, count_of, kinds_of, need_of
from scrimmage.games.mahjong.tiles import (
    ABORT,
    ACTIONS,
    CHI,
    HIDDEN,
    HONOURS,
    IS_ORPHAN,
    KAN,
    KIND,
    KINDS,
    PASS,
    PON,
    RIICHI,
    TILES,
    WIN,
)
from scrimmage.kernels.jit import helper, kernel

_MELD_NAMES = {
    moves.CHI: "Chi", moves.PON: "Pon", moves.OPEN_KAN: "Daiminkan", moves.ADDED_KAN: "Kakan", moves.CLOSED_KAN: "Ankan"
}  # fmt: skip


def legal(boards: np.ndarray) -> np.ndarray | None:
    """A mask for the first board, or None if it has nothing to do after its latest event."""
    mask = np.zeros(ACTIONS, bool)
    if not _by_shape(boards, TABLE, mask):
        return None
    mask[WIN] = mask[WIN] and _has_yaku(boards[0])
    return mask if mask[:PASS].any() else None


def _has_yaku(board: Any) -> bool:
    engine = riichienv()
    seat = board["seat"]
    drawn = board["last"] == moves.DRAW
    by_occasion = board["riichi"][seat] or board["last"] == moves.ADDED_KAN or (drawn and board["after_kan"])
    if by_occasion or not board["wall"]:
        return True
    hand = board["hand"].copy()
    melds = []
    hand[KIND[board["tile"]]] -= drawn
    for kind, tiles in zip(board["meld_types"][seat, : board["meld_count"][seat]], board["melds"][seat], strict=False):
        ids = sorted(tile_id(KIND[tile]) for tile in tiles if tile != HIDDEN)
        melds.append(engine.Meld(getattr(engine.MeldType, _MELD_NAMES[kind]), ids, bool(kind != moves.CLOSED_KAN)))
    held = [tile_id(kind) for kind in np.arange(KINDS).repeat(hand)]
    winds = {"player_wind": int(seat - board["dealer"]) % 4, "round_wind": int(board["wind"])}
    occasion = engine.Conditions(tsumo=bool(drawn), **winds)
    return bool(engine.HandEvaluator(held, melds).calc(tile_id(KIND[board["tile"]]), conditions=occasion).is_win)


@kernel
def _by_shape(boards: np.ndarray, table: np.ndarray, mask: np.ndarray) -> bool:
    """All that is legal, and wins that lack a yaku too. Returns whether there is anything."""
    board = boards[0]
    if board.actor != board.seat:
        if board.last == moves.DISCARD or board.last == moves.ADDED_KAN:
            _claims(board, table, mask)
    elif board.last == moves.DRAW:
        _after_draw(board, table, mask)
    elif board.last in (moves.CHI, moves.PON, moves.RIICHI):
        for tile in range(TILES):
            if board.tiles[tile] and not board.barred >> KIND[tile] & 1:
                mask[tile] = board.last != moves.RIICHI or count_of(_without(board, table, KIND[tile], 1, 0)) == 1
    return bool(mask.any())


@helper
def _without(board: Any, table: np.ndarray, kind: int, count: int, melds: int) -> int:
    board.hand[kind] -= count
    need = need_of(table, board.hand, min(board.meld_count[board.seat] + melds, 4))
    board.hand[kind] += count
    return need


@helper
def _after_draw(board: Any, table: np.ndarray, mask: np.ndarray) -> None:
    seat = board.seat
    drawn = KIND[board.tile]
    may_kan = board.wall > 0 and board.kans < 4
    lacks = count_of(_without(board, table, drawn, 0, 0))
    mask[WIN] = lacks == 0
    if board.riichi[seat] == STANDS:
        mask[board.tile] = True
        if may_kan and board.hand[drawn] == 4:  # and it leaves the waits as they are
            mask[KAN + drawn] = _without(board, table, drawn, 4, 1) == _without(board, table, drawn, 1, 0)
        return
    for tile in range(TILES):
        mask[tile] = board.tiles[tile] > 0
    orphans = 0
    for kind in range(KINDS):
        orphans += IS_ORPHAN[kind] and board.hand[kind] > 0
        mask[KAN + kind] = may_kan and (board.hand[kind] == 4 or (board.hand[kind] and pon_of(board, seat, kind) >= 0))
    mask[RIICHI] = lacks <= 1 and is_closed(board, seat) and board.scores[seat] >= 1000 and board.wall >= 4
    mask[ABORT] = orphans >= 9 and not board.turns[seat] and not board.meld_count.any()


@helper
def _has_four_kans(board: Any) -> bool:
    found = False
    for player in range(4):
        found |= board.meld_types[player].min() >= moves.OPEN_KAN
    return found


@helper
def _claims(board: Any, table: np.ndarray, mask: np.ndarray) -> None:
    seat = board.seat
    kind = KIND[board.tile]
    hand = board.hand
    need = _without(board, table, kind, 0, 0)
    waits = kinds_of(need) if count_of(need) == 1 else 0
    mask[WIN] = waits >> kind & 1 and not waits & (board.river[seat] | board.passed[seat])
    # Four kans end the hand after this discard, unless one player made them all.
    is_last = board.wall <= 0 or (board.kans == 4 and not _has_four_kans(board))
    if board.last == moves.DISCARD and not is_last and not board.riichi[seat]:
        mask[PON] = hand[kind] >= 2
        mask[KAN + kind] = hand[kind] == 3 and board.kans < 4
        for place in range(3 if kind < HONOURS and (board.actor + 1) % 4 == seat else 0):
            if 0 <= kind % 9 - place <= 6:
                lowest = kind - place
                held = 0
                free = 0
                barred = barred_after(kind, lowest, True)
                for other in range(KINDS):
                    is_used = lowest <= other <= lowest + 2 and other != kind
                    held += is_used and hand[other] > 0
                    free += 0 if barred >> other & 1 else hand[other] - is_used
                mask[CHI + place] = held == 2 and free > 0
    mask[PASS] = mask.any()
