"""The legal actions of a seat, by what its board holds. The rules are Tenhou's."""

from typing import Any

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong.board import STANDS, barred_after, is_closed, pon_of
from scrimmage.games.mahjong.scoring import han_and_fu, melds_of, winds_of
from scrimmage.games.mahjong.shanten import TABLE, count_of, kinds_of, need_of
from scrimmage.games.mahjong.tiles import (
    ABORT,
    ACTIONS,
    CHI,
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
from scrimmage.kernels.jit import helper, kernel, routine


def legal(boards: np.ndarray) -> np.ndarray | None:
    """A mask for the first board, or None if it has nothing to do after its latest event."""
    mask = np.zeros(ACTIONS, np.uint8)
    return mask.view(bool) if _fill_first(boards, TABLE, mask) else None


@kernel
def _fill_first(boards: np.ndarray, table: np.ndarray, mask: np.ndarray) -> int:
    return fill_mask(boards[0], table, mask)


@routine
def fill_mask(board: Any, table: np.ndarray, mask: np.ndarray) -> int:
    """Returns how many actions are legal."""
    mask[:] = False
    if board.actor != board.seat:
        if board.last == moves.DISCARD or board.last == moves.ADDED_KAN:
            _claims(board, table, mask)
    elif board.last == moves.DRAW:
        _after_draw(board, table, mask)
    elif board.last in (moves.CHI, moves.PON, moves.RIICHI):
        for tile in range(TILES):
            if board.tiles[tile] and not board.barred >> KIND[tile] & 1:
                mask[tile] = board.last != moves.RIICHI or count_of(_without(board, table, KIND[tile], 1, 0)) == 1
    return int(np.count_nonzero(mask))


@helper
def _has_yaku(board: Any) -> bool:
    """For a hand that the latest tile completes."""
    seat = board.seat
    if board.riichi[seat] or board.after_kan or not board.wall:
        return True
    hand = board.hand.copy()
    hand[KIND[board.tile]] += board.actor != seat
    return han_and_fu(hand, melds_of(board, seat), KIND[board.tile], board.actor == seat, winds_of(board, seat))[0] > 0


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
    mask[WIN] = lacks == 0 and _has_yaku(board)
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
        mask[KAN + kind] = may_kan and (
            board.hand[kind] == 4 or (board.hand[kind] > 0 and pon_of(board, seat, kind) >= 0)
        )
    mask[RIICHI] = lacks <= 1 and is_closed(board, seat) and board.scores[seat] >= 1000 and board.wall >= 4
    mask[ABORT] = orphans >= 9 and moves.is_first_turn(board, seat)


@helper
def has_ended_by_kans(board: Any) -> bool:
    """Four kans end the hand after the next discard, unless one player made them all."""
    has_ended = board.kans == 4
    for player in range(4):
        has_ended = has_ended and board.meld_types[player].min() < moves.OPEN_KAN
    return has_ended


@helper
def _claims(board: Any, table: np.ndarray, mask: np.ndarray) -> None:
    seat = board.seat
    kind = KIND[board.tile]
    hand = board.hand
    need = _without(board, table, kind, 0, 0)
    waits = kinds_of(need) if count_of(need) == 1 else 0
    mask[WIN] = waits >> kind & 1 > 0 and not waits & (board.river[seat] | board.passed[seat]) and _has_yaku(board)
    is_last = board.wall <= 0 or has_ended_by_kans(board)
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
