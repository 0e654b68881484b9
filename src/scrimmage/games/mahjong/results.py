"""The end of a hand: who pays what, who deals next, and whether the game is over."""

from typing import Any

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong.mjai import STICK
from scrimmage.games.mahjong.scoring import (
    MANGAN,
    YAKUMAN,
    base_points,
    han_and_fu,
    melded_dora,
    melds_of,
    payment,
    winds_of,
)
from scrimmage.games.mahjong.shanten import count_of, need_of
from scrimmage.games.mahjong.tiles import DORA_AFTER, DRAGON_SET, KIND, KINDS, ORPHAN_SET, WIND_SET, size_of
from scrimmage.kernels.jit import helper, routine

ENDINGS = (
    "", "win", "exhaustive_draw", "nagashimangan",
    "kyushu_kyuhai", "sufuurenta", "suucha_riichi", "suukansansen", "sanchaho",
)  # fmt: skip
WON, EXHAUSTED, NAGASHI, NINE_ORPHANS, FOUR_WINDS, FOUR_RIICHI, FOUR_KANS, THREE_WINS = range(1, len(ENDINGS))
FIRST_MARKER = 131  # its place in the wall. The next is two before it, and each one's ura marker one before
HONBA, READY_PAYMENT, WINNING_SCORE = 100, 3000, 30_000


@helper
def _dora(game: Any, board: Any, hand: np.ndarray, is_drawn: bool) -> int:
    dora = board.dora + 0
    for marker in range(board.marker_count if board.riichi[board.seat] else 0):
        dora[DORA_AFTER[KIND[game.wall[FIRST_MARKER - 1 - 2 * marker]]]] += 1
    reds = board.tiles[KINDS:].sum() + (not is_drawn and board.tile >= KINDS)
    return reds + (hand * dora).sum() + melded_dora(board, board.seat, dora)


@helper
def _base_of_win(game: Any, board: Any) -> int:
    seat = board.seat
    is_drawn = board.actor == seat
    hand = board.hand.copy()
    hand[KIND[board.tile]] += not is_drawn
    han, fu = han_and_fu(hand, melds_of(board, seat), KIND[board.tile], is_drawn, winds_of(board, seat))
    han += (board.riichi[seat] > 0) * (1 + game.double[seat] + game.one_shot[seat])
    han += board.after_kan or not board.wall  # on a kan's draw, by robbing a kan, or on the last tile
    han += YAKUMAN * (is_drawn and moves.is_first_turn(board, seat))
    return base_points(han + _dora(game, board, hand, is_drawn), fu)


@helper
def _liable(board: Any, seat: int) -> int:
    """Who fed the last set of the three dragons or the four winds, when the others were on the table. Or -1."""
    kinds = 0
    for index in range(board.meld_count[seat]):
        kinds |= 1 << KIND[board.melds[seat, index, 0]]
        if kinds & DRAGON_SET == DRAGON_SET or kinds & WIND_SET == WIND_SET:
            return -1 if board.fed_by[seat, index] == seat else board.fed_by[seat, index]
    return -1


@helper
def _pay(deltas: np.ndarray, payer: int, payee: int, points: int) -> None:
    deltas[payer] -= points
    deltas[payee] += points


@helper
def _pay_drawn(deltas: np.ndarray, winner: int, dealer: int, base: int, honba: int) -> None:
    for payer in range(4):
        _pay(deltas, payer, winner, payment(base, 2 if dealer in (payer, winner) else 1) + HONBA * honba)


@routine
def settle_wins(game: Any, boards: np.ndarray, winners: int) -> None:
    """The sticks and the counters go to the first winner after the discarder."""
    loser = boards[0].actor
    dealer = boards[0].dealer
    count = 0
    for offset in range(4):
        seat = (loser + offset) % 4
        if winners >> seat & 1:
            deltas = game.deltas[count]
            base = _base_of_win(game, boards[seat])
            whole = payment(base, 6 if seat == dealer else 4)
            honba = 0 if count else game.honba
            liable = _liable(boards[seat], seat)
            if liable >= 0:
                _pay(deltas, loser, seat, whole // 2)
                _pay(deltas, liable, seat, (whole if seat == loser else whole // 2) + 3 * HONBA * honba)
            elif seat == loser:
                _pay_drawn(deltas, seat, dealer, base, honba)
            else:
                _pay(deltas, loser, seat, whole + 3 * HONBA * honba)
            deltas[seat] += 0 if count else STICK * boards[0].sticks
            game.winners[count] = seat
            count += 1
    _close(game, boards[0], WON, winners >> dealer & 1 == 1)


@routine
def settle_draw(game: Any, boards: np.ndarray, table: np.ndarray) -> None:
    board = boards[0]
    ending = EXHAUSTED
    ready = 0
    for seat in range(4):
        ready |= (count_of(need_of(table, boards[seat].hand, board.meld_count[seat])) == 1) << seat
        if not board.river[seat] & ~ORPHAN_SET and not (board.marks[seat] & moves.CALLED).any():
            _pay_drawn(game.deltas[0], seat, board.dealer, MANGAN, 0)
            ending = NAGASHI
    count = size_of(ready)
    for seat in range(4 if ending == EXHAUSTED and 0 < count < 4 else 0):
        game.deltas[0, seat] = READY_PAYMENT // count if ready >> seat & 1 else -READY_PAYMENT // (4 - count)
    _close(game, board, ending, ready >> board.dealer & 1 == 1)


@helper
def abort(game: Any, boards: np.ndarray, ending: int) -> None:
    _close(game, boards[0], ending, True)


@routine
def _close(game: Any, board: Any, ending: int, repeats: bool) -> None:
    """Past the last round, play goes on for up to four more until somebody has the winning score."""
    for seat in range(4):
        game.scores[seat] = board.scores[seat] + game.deltas[0, seat] + game.deltas[1, seat]
    leader = game.scores.argmax()
    may_end = game.round >= board.rounds - 1 and game.scores[leader] >= WINNING_SCORE
    if repeats:
        game.is_over = may_end and leader == board.dealer and ending < NINE_ORPHANS
    else:
        game.is_over = may_end or game.round == board.rounds + 3
    game.is_over |= game.scores.min() < 0
    game.ending = ending
    game.sticks = 0 if ending == WON else board.sticks
    game.honba = game.honba + 1 if repeats or ending != WON else 0
    game.round += not repeats
    game.scores[leader] += STICK * game.sticks * game.is_over
