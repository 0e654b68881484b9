"""From scores to places, and to the rank points that a seat can expect before the game is over."""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np

from scrimmage.games.mahjong.mjai import StartHand
from scrimmage.kernels.elementary import exp_of

POINTS = (90, 45, 0, -135)
SPREAD = 3800  # of a score over one hand, as the scale of a Gumbel distribution
SCORE_UNIT = 400
# The columns of a standing: what a seat knows when a hand starts. Scores begin with its own.
NUMBER, ROUND, HONBA, STICKS, PLACE, SCORES, CHANCES, STANDING = 0, 1, 2, 3, 4, 5, 9, 13
_FROM_EACH_SEAT = (np.arange(4)[:, None] + np.arange(4)) % 4
_ORDERS = np.array(list(permutations(range(4))))
_PLACED = (_ORDERS[:, None] == np.arange(4)[:, None]).astype(float)  # [order, seat, place]


def places(scores: Sequence[int]) -> list[int]:
    """From 0. A tie goes to the lower seat."""
    order = sorted(range(4), key=lambda seat: -scores[seat])
    return [order.index(seat) for seat in range(4)]


def chances(scores: Sequence[int], hands_left: int) -> np.ndarray:
    """[seat, place], by Plackett and Luce's model: the places are drawn in turn, by strengths that grow with scores."""
    lead = (np.array(scores) - max(scores)) / (SPREAD * math.sqrt(hands_left))
    strengths = exp_of(lead.clip(-50))[_ORDERS]
    of_orders = (strengths / strengths[:, ::-1].cumsum(1)[:, ::-1]).prod(1)
    return (of_orders[:, None, None] * _PLACED).sum(0)


def standings(start: StartHand, number: int, rounds: int) -> np.ndarray:
    """Each seat's, for the `number`-th hand of a game of so many rounds."""
    assert start.scores and start.kyotaku is not None
    round = 4 * "ESWN".index(start.bakaze) + start.kyoku - 1
    rows = np.empty((4, STANDING), np.uint8)
    rows[:, :PLACE] = min(number, 255), round, start.honba, start.kyotaku
    rows[:, PLACE] = places(start.scores)
    rows[:, SCORES:CHANCES] = (np.array(start.scores) // SCORE_UNIT).clip(0, 255)[_FROM_EACH_SEAT]
    rows[:, CHANCES:] = np.rint(255 * chances(start.scores, max(rounds - round, 1)))
    return rows


def expected_points(rows: np.ndarray) -> np.ndarray:
    """Whole numbers, so that a game's rewards add up to its points exactly."""
    return np.rint(rows[..., CHANCES:].astype(np.int64) @ POINTS / 255)
