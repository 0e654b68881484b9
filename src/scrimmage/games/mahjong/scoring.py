"""What a complete hand is worth by its shape: its han without dora, its fu, and the points that those make."""

from typing import Any, NamedTuple

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong.tiles import (
    DRAGON_SET,
    DRAGONS,
    GREEN_SET,
    HIDDEN,
    HONOUR_SET,
    HONOURS,
    KIND,
    KINDS,
    ORPHAN_SET,
    OUTER_RUN_SET,
    STRAIGHT_SET,
    SUIT_SET,
    WIND_SET,
    size_of,
)
from scrimmage.kernels.jit import helper, routine

YAKUMAN = 100  # counted among the han, of which no hand has so many otherwise
MANGAN = 2000  # in base points
_HAN = 256  # readings are compared as _HAN * han + fu
_ON_PAIR, _ON_TRIPLET, _ON_RUN = range(3)  # what the last tile completes. _ON_RUN + i is a run's i-th tile


class Melds(NamedTuple):
    """Sets of kinds. A run is known by its lowest kind, and the triplets include the kans."""

    laid: int  # how many
    runs: int
    triplets: int
    kans: int
    closed_kans: int


class Winds(NamedTuple):
    """As kinds."""

    own: int
    round: int


@helper
def with_meld(melds: Melds, move: int, lowest: int) -> Melds:
    laid, runs, triplets, kans, closed = melds
    bit = 1 << lowest
    if move == moves.CHI:
        return Melds(laid + 1, runs | bit, triplets, kans, closed)
    laid += not triplets & bit
    kans |= bit * (move != moves.PON)
    return Melds(laid, runs, triplets | bit, kans, closed | bit * (move == moves.CLOSED_KAN))


@routine
def melds_of(board: Any, player: int) -> Melds:
    melds = Melds(0, 0, 0, 0, 0)
    for index in range(board.meld_count[player]):
        tiles = board.melds[player, index]
        lowest = min(KIND[tiles[0]], KIND[tiles[1]], KIND[tiles[2]])
        melds = with_meld(melds, board.meld_types[player, index], lowest)
    return melds


@helper
def melded_kinds(melds: Melds) -> int:
    return melds.runs | melds.runs << 1 | melds.runs << 2 | melds.triplets


@helper
def melded_dora(board: Any, player: int, dora: np.ndarray) -> int:
    """With the red fives. `dora` is what each kind counts."""
    count = 0
    for index in range(board.meld_count[player]):
        for tile in board.melds[player, index]:
            if tile != HIDDEN:
                count = count + dora[KIND[tile]] + (tile >= KINDS)
    return count


@helper
def is_open(melds: Melds) -> bool:
    return melds.runs | melds.triplets & ~melds.closed_kans != 0


@helper
def winds_of(board: Any, player: int) -> Winds:
    return Winds(HONOURS + (player - board.dealer) % 4, HONOURS + board.wind)


@helper
def value_han(kinds: int, winds: Winds) -> int:
    """Of triplets of these kinds."""
    return size_of(kinds & DRAGON_SET) + (kinds >> winds.own & 1) + (kinds >> winds.round & 1)


@helper
def base_points(han: int, fu: int) -> int:
    if han >= YAKUMAN:
        return 4 * MANGAN * (han // YAKUMAN)
    if han <= 5:
        return min(fu << 2 + han, MANGAN)
    return MANGAN * (3 if han < 8 else 4 if han < 11 else 6 if han < 13 else 8) // 2


@helper
def payment(base: int, shares: int) -> int:
    return -(-base * shares // 100) * 100


@helper
def _han_by_kinds(kinds: int, is_closed: bool) -> int:
    """For the yaku that hold however the tiles are grouped."""
    numbers = kinds & ~HONOUR_SET
    han = YAKUMAN * (not numbers) + YAKUMAN * (not kinds & ~GREEN_SET) + (not kinds & ORPHAN_SET)
    if not kinds & ~ORPHAN_SET:
        han += 2 if kinds & HONOUR_SET else YAKUMAN
    for first in range(0, HONOURS, 9):
        if numbers and not numbers & ~(SUIT_SET << first):
            han += (2 if kinds & HONOUR_SET else 5) + is_closed
    return han


@helper
def _han_by_sets(runs: int, triplets: int, pair: int, is_closed: bool) -> int:
    han = 0 if runs else 2
    for first in range(0, HONOURS, 9):
        han += (1 + is_closed) * (runs >> first & STRAIGHT_SET == STRAIGHT_SET)
    han += (1 + is_closed) * (runs & runs >> 9 & runs >> 18 & SUIT_SET != 0)
    han += 2 * (triplets & triplets >> 9 & triplets >> 18 & SUIT_SET != 0)
    alike = triplets | 1 << pair
    if runs and not runs & ~OUTER_RUN_SET and not alike & ~ORPHAN_SET:
        han += (1 if alike & HONOUR_SET else 2) + is_closed
    if alike & DRAGON_SET == DRAGON_SET:
        han += 2 if pair >= DRAGONS else YAKUMAN
    return han + YAKUMAN * (alike & WIND_SET == WIND_SET)


@helper
def _triplets_fu(triplets: int, hidden: int, kans: int) -> int:
    fu = 0
    for kind in range(KINDS if triplets else 0):
        if triplets >> kind & 1:
            fu += 2 << (ORPHAN_SET >> kind & 1) + (hidden >> kind & 1) + 2 * (kans >> kind & 1)
    return fu


@helper
def _grouped(hand: np.ndarray, pair: int, as_runs: int) -> tuple[int, int, int, int]:
    """The runs, the triplets, the pairs of equal runs, and how often three of a kind could have begun three runs.

    It takes that chance the `as_runs`-th time. The runs are -1 if the tiles make no sets.
    """
    runs = triplets = doubled = chances = last = before = 0
    for kind in range(KINDS):
        left = hand[kind] - 2 * (kind == pair) - last - before
        may_run = kind < HONOURS and kind % 9 < 7
        if left >= 3:
            is_chance = may_run and hand[kind + 1] >= 3 and hand[kind + 2] >= 3
            chances += is_chance
            if not (is_chance and chances == as_runs):
                triplets |= 1 << kind
                left -= 3
        if left < 0 or (left and not may_run):
            return -1, 0, 0, chances
        runs |= (left > 0) << kind
        doubled += left // 2
        before = last
        last = left
    return runs, triplets, doubled, chances


@helper
def _best_wait(runs: int, triplets: int, pair: int, melds: Melds, last: int, is_drawn: bool, winds: Winds) -> int:
    """The han and the fu that depend on which group the last tile completed."""
    best = 0
    is_closed = not is_open(melds)
    for way in range(_ON_RUN + 3):
        lowest = last - (way - _ON_RUN)
        is_two_sided = (way == _ON_RUN and lowest % 9 < 6) or (way == _ON_RUN + 2 and lowest % 9 > 0)
        fits = pair == last if way == _ON_PAIR else triplets >> last & 1 == 1
        if fits if way < _ON_RUN else lowest >= 0 and runs >> lowest & 1 == 1:
            hidden = melds.closed_kans | triplets & ~((way == _ON_TRIPLET and not is_drawn) << last)
            fu = _triplets_fu(triplets | melds.triplets, hidden, melds.kans) + 2 * value_han(1 << pair, winds)
            fu += 2 * (way != _ON_TRIPLET and not is_two_sided)
            is_pinfu = is_closed and not fu
            fu += 2 if is_drawn and not is_pinfu else 10 * (is_closed and not is_drawn)
            han = is_pinfu + (0, 0, 0, 2, YAKUMAN)[size_of(hidden)]
            best = max(best, _HAN * han + 20 + max(-(-fu // 10), not is_closed) * 10)
    return best


@routine
def han_and_fu(hand: np.ndarray, melds: Melds, last: int, is_drawn: bool, winds: Winds) -> tuple[int, int]:
    """Of the best way to read a complete hand, whose counts include the `last` kind. No han means no yaku."""
    held = paired = 0
    for kind in range(KINDS):
        held |= (hand[kind] > 0) << kind
        paired |= (hand[kind] > 1) << kind
    if held == ORPHAN_SET:
        return YAKUMAN, 30
    is_closed = not is_open(melds)
    shared = _han_by_kinds(held | melded_kinds(melds), is_closed) + (is_closed and is_drawn)
    shared += (0, 0, 0, 2, YAKUMAN)[size_of(melds.kans)]
    for first in range(0, HONOURS, 9):
        shared += YAKUMAN * (held == SUIT_SET << first and not melds.laid and min(hand[first], hand[first + 8]) >= 3)
    best = _HAN * 2 + 25 if size_of(paired) == 7 else 0
    for pair in range(KINDS):
        as_runs = chances = 0
        while paired >> pair & 1 and as_runs <= chances:
            runs, triplets, doubled, found = _grouped(hand, pair, as_runs)
            chances = max(chances, found)
            as_runs += 1
            if runs >= 0:
                by_wait = _best_wait(runs, triplets, pair, melds, last, is_drawn, winds)
                triplets |= melds.triplets
                han = _han_by_sets(runs | melds.runs, triplets, pair, is_closed) + value_han(triplets, winds)
                best = max(best, by_wait + _HAN * (han + (0, 1, 3)[doubled] * is_closed))
    return shared + best // _HAN, best % _HAN
