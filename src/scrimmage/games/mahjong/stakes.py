"""What a win or a deal-in would do to the rank points that a seat can expect."""

import math
from typing import Any

import numpy as np

from scrimmage.games.mahjong.mjai import STICK
from scrimmage.games.mahjong.standings import HONBA, POINTS, ROUND, SPREAD
from scrimmage.kernels.elementary import exp
from scrimmage.kernels.jit import helper, routine

_BY_HAN = np.array([0.0, 1100, 2200, 4400, 7400, 8600, 11500, 12500, 15500, 16000])  # smoothed, for a non-dealer
LAST_DOUBT = 0.1  # of a hand's variance, so that an estimated win is worth something even if it may fall short


@helper
def points_of(han: float, is_dealer: bool) -> float:
    """For a mean count of han."""
    whole = min(int(han), len(_BY_HAN) - 2)
    return (_BY_HAN[whole] + (_BY_HAN[whole + 1] - _BY_HAN[whole]) * min(han - whole, 1.0)) * (1.5 if is_dealer else 1)


@routine
def _expected(leads: tuple[float, float, float], hands_left: float) -> float:
    """As `standings.chances` does it, from the others' leads over the seat."""
    scale = 1 / (SPREAD * math.sqrt(hands_left))
    a = exp(min(max(leads[0] * scale, -50.0), 50.0))
    b = exp(min(max(leads[1] * scale, -50.0), 50.0))
    c = exp(min(max(leads[2] * scale, -50.0), 50.0))
    first = 1 / (1 + a + b + c)
    second = third = 0.0
    for leader, one, other in ((a, b, c), (b, a, c), (c, a, b)):
        chance = leader * first / (1 + one + other)
        second += chance
        third += chance * (one / (1 + other) + other / (1 + one))
    return first * POINTS[0] + second * POINTS[1] + third * POINTS[2] + (1 - first - second - third) * POINTS[3]


@helper
def _hands_left(board: Any) -> float:
    return float(max(board.rounds - board.history[-1, ROUND], 1))


@helper
def _after(board: Any, own: float, player: int, theirs: float, rest: float, hands_left: float) -> float:
    """With changes to the seat's score, to one player's, and to each other's."""
    leads = (0.0, 0.0, 0.0)
    for offset in range(1, 4):
        other = (board.seat + offset) % 4
        lead = board.scores[other] + (theirs if other == player else rest) - board.scores[board.seat] - own
        leads = leads[1], leads[2], lead
    return _expected(leads, hands_left)


@helper
def as_it_stands(board: Any) -> float:
    return _after(board, 0.0, -1, 0.0, 0.0, _hands_left(board))


@helper
def after_win(board: Any, points: float) -> float:
    """The others share the payment, since it is not known who will make it."""
    paid = points + 300 * board.history[-1, HONBA]
    hands_left = _hands_left(board) - (board.seat != board.dealer) + LAST_DOUBT
    return _after(board, paid + STICK * board.sticks, -1, 0.0, -paid / 3, hands_left)


@helper
def after_deal_in(board: Any, player: int, points: float) -> float:
    paid = points + 300 * board.history[-1, HONBA]
    hands_left = _hands_left(board) - (player != board.dealer) + 3 * LAST_DOUBT
    return _after(board, -paid, player, paid + STICK * board.sticks, 0.0, hands_left)


@helper
def after_draw(board: Any, is_ready: bool) -> float:
    hands_left = _hands_left(board) - (board.seat != board.dealer or not is_ready) + LAST_DOUBT
    change = 1500.0 if is_ready else -1500.0
    return _after(board, change, -1, 0.0, -change / 3, hands_left)
