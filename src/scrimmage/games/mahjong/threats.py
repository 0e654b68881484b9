"""A model of an opponent's hand, from what it shows: whether it is ready, on what it waits, and how dear it is.

The weights were fitted to self-play by `tools/fit_waits.py`. Agents have learned with them, so they never change.
"""

from typing import Any

import numpy as np

from scrimmage.games.mahjong.board import AS_DRAWN, RIVER, barred_after, unseen_of
from scrimmage.games.mahjong.scoring import is_open, melded_dora, melded_kinds, melds_of, value_han, winds_of
from scrimmage.games.mahjong.tiles import (
    DRAGON_SET,
    EACH_SUIT,
    HONOUR_SET,
    HONOURS,
    KIND,
    KINDS,
    ORPHAN_SET,
    SUIT_SET,
    size_of,
)
from scrimmage.kernels.elementary import exp
from scrimmage.kernels.jit import helper, routine

SHAPES, TELLS, SIGNS = 5, 20, 14
TWO_SIDED, MIDDLE, EDGE, TWO_PAIRS, SINGLE = range(SHAPES)
EARLY = 6  # turns
_NUMBERS = SUIT_SET * EACH_SUIT
_LOW, _HIGH = 0b000011111 * EACH_SUIT, 0b111110000 * EACH_SUIT

# For a player without riichi and with it: each shape's weight, each tell's factor, and how many kinds it waits on.
SHAPE_WEIGHTS = np.array([[2.63, 0.42, 1.41, 4.12, 0.16], [1.86, 0.65, 1.14, 1.09, 0.67]])
TELL_FACTORS = np.array([
    [2.24, 1.24, .56, .87, .76, .79, 1.74, 1.55, 1.18, 1.05, 1.13, .99, .2, 5.49, 1.83, .59, .77, 1.06, 1.17, .57],
    [1.58, 1.16, .79, .79, .98, .95, 1.18, 1.01, 1.03, 1.11, 1, 1, 1, 1, 1.48, .92, .93, 1.03, 1.11, 1],
])  # fmt: skip
WAITED_KINDS = np.array([1.58, 1.5])
SIGN_WEIGHTS = np.array([-5.53, -3.32, -1.3, 0.08, -0.19, 0.45, 0.09, 0.13, 0.11, 0.51, 0.34, -0.1, -0.3, 0.12])


@helper
def _above(kinds: int, distance: int) -> int:
    return (kinds & (SUIT_SET >> distance) * EACH_SUIT) << distance


@helper
def _below(kinds: int, distance: int) -> int:
    return (kinds & _NUMBERS) >> distance & (SUIT_SET >> distance) * EACH_SUIT


@helper
def _beside(kinds: int, distance: int) -> int:
    return _above(kinds, distance) | _below(kinds, distance)


@helper
def _flush_of(melded: int, early: int) -> int:
    """The suit that a player seems to collect, with the honours. Or no kinds."""
    found = 0
    for first in range(0, HONOURS, 9):
        suit = SUIT_SET << first
        if melded and not melded & ~(suit | HONOUR_SET) and not early & suit and size_of(early & _NUMBERS) >= 2:
            found |= suit | HONOUR_SET
    return found


@helper
def _count_ways(board: Any, player: int, ways: np.ndarray) -> None:
    """In how many ways the unseen tiles make each shape of wait on each kind, without furiten."""
    safe = board.river[player] | board.passed[player]
    ways[:] = 0
    for kind in range(KINDS):
        if not safe >> kind & 1:
            unseen = unseen_of(board, kind)
            ways[kind, SINGLE] = unseen
            ways[kind, TWO_PAIRS] = unseen * (unseen - 1) // 2
            for lowest in range(kind - 2, kind + 1 if kind < HONOURS else -2):
                other_ends = barred_after(kind, max(lowest, 0), True) & ~(1 << kind)
                if lowest >= 0 and lowest // 9 == (lowest + 2) // 9 and not other_ends & safe:
                    pairs = 1
                    for other in range(lowest, lowest + 3):
                        pairs *= 1 if other == kind else unseen_of(board, other)
                    ways[kind, TWO_SIDED if other_ends else MIDDLE if kind == lowest + 1 else EDGE] += pairs


@routine
def evidence(board: Any, player: int, ways: np.ndarray, tells: np.ndarray, signs: np.ndarray) -> float:
    """Fills [KINDS, SHAPES], the kinds that each tell is about, and the signs of being ready. Returns its han."""
    early = latest = idle = dora = 0
    turns = min(board.turns[player], RIVER)
    for turn in range(turns):
        kind = 1 << KIND[board.discards[player, turn]]
        early |= kind * (turn < EARLY)
        idle = idle + 1 if board.marks[player, turn] & AS_DRAWN else 0
        latest = latest if idle else kind
    for kind in range(KINDS):
        dora |= (board.dora[kind] > 0) << kind
    river = board.river[player]
    melds = melds_of(board, player)
    winds = winds_of(board, player)
    melded = melded_kinds(melds) * is_open(melds)
    value = value_han(melds.triplets, winds)
    flush = _flush_of(melded, early)
    is_simple = melded != 0 and not melded & ORPHAN_SET
    untouched = 0
    for first in range(0, HONOURS, 9):
        untouched |= (SUIT_SET << first) * (not river >> first & SUIT_SET)

    _count_ways(board, player, ways)
    outside = _below(early & _LOW, 1) | _below(early & _LOW, 2) | _above(early & _HIGH, 1) | _above(early & _HIGH, 2)
    valued = DRAGON_SET | 1 << winds.own | 1 << winds.round
    found = (
        dora, _beside(dora, 1), outside, _beside(early, 1), _beside(river, 1), _beside(river, 2),
        _beside(latest, 1), _beside(latest, 2), _beside(latest, 3), untouched,
        flush & _NUMBERS, flush & HONOUR_SET, ORPHAN_SET * is_simple, valued * (melded != 0 and not value), valued,
        np.int64(HONOUR_SET), ORPHAN_SET & _NUMBERS, 0b010000010 * EACH_SUIT, 0b001000100 * EACH_SUIT,
        _beside(melded, 1),
    )  # fmt: skip
    for index in range(TELLS):
        tells[index] = found[index]

    signs[:] = 0
    signs[min(melds.laid, 3)] = 1
    signs[4 + min(melds.laid, 3)] = np.sqrt(turns)
    signs[8] = melds.laid == 4
    signs[9] = min(idle, 3)
    signs[10] = size_of(board.from_hand[player] & 0b001111100 * EACH_SUIT)
    signs[11] = value > 0
    signs[12] = board.riichi.sum() > 0
    signs[13] = flush != 0 and latest & flush & _NUMBERS != 0

    han = 1.7 + max(value - 1, 0) + (flush != 0) if melded else 2.5
    if board.riichi[player]:
        han = 3.0 + 0.4 * board.kans
    return han + melded_dora(board, player, board.dora)


@routine
def assess(board: Any, player: int, waits: np.ndarray) -> tuple[float, float]:
    """The chance that it is ready, and its likely han. Fills the chance that it then wins on each kind."""
    ways = np.empty((KINDS, SHAPES))
    tells = np.empty(TELLS, np.int64)
    signs = np.empty(SIGNS)
    han = evidence(board, player, ways, tells, signs)
    style = np.int64(board.riichi[player] > 0)
    total = 1e-9
    for kind in range(KINDS):
        weight = 0.0
        for shape in range(SHAPES):
            weight += ways[kind, shape] * SHAPE_WEIGHTS[style, shape]
        for tell in range(TELLS):
            weight *= TELL_FACTORS[style, tell] if tells[tell] >> kind & 1 else 1.0
        waits[kind] = weight
        total += weight
    for kind in range(KINDS):
        waits[kind] = min(waits[kind] * WAITED_KINDS[style] / total, 1.0)
    logit = 0.0
    for sign in range(SIGNS):
        logit += signs[sign] * SIGN_WEIGHTS[sign]
    return 1.0 if style else 1 / (1 + exp(-logit)), han
