"""How near a hand is to each kind of complete hand, after each discard.

A complete hand weighs as much as the chance to get the tiles that it lacks, if each unseen tile came with a small
chance of its own. A *plan's* weight is the sum over the complete hands that suit it. Unlike shanten and ukeire, that
sees past the next useful tile, and counts good shapes that are a step further away.

One pass through the kinds, and one back, give the sums for all discards at once. The plans are a vector's lanes.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from scrimmage.games.mahjong.board import unseen_of
from scrimmage.games.mahjong.scoring import Melds, Winds, melded_kinds, value_han
from scrimmage.games.mahjong.tiles import (
    EACH_SUIT,
    HONOUR_SET,
    HONOURS,
    IS_ORPHAN,
    KINDS,
    ORPHAN_SET,
    OUTER_RUN_SET,
    RED,
    STRAIGHT_SET,
    SUIT_SET,
    TILES,
    size_of,
)
from scrimmage.kernels.jit import helper, routine
from scrimmage.kernels.simd import WIDTH, Pointer, add, address, fill, load, multiply, multiply_add, store

# With tiles that are drawn, and then with calls too. DORA doubles a hand's weight for each dora, and VALUE for each
# han of its triplets. THREE_COLOURS, STRAIGHT and FLUSH are for the runs or the suit that the hand has most of.
PLANS = 16
(
    ANY, DORA, SIMPLES, ALL_RUNS, VALUE, THREE_COLOURS, STRAIGHT, SEVEN_PAIRS,
    OPEN_ANY, OUTSIDE, OPEN_SIMPLES, OPEN_VALUE, OPEN_THREE_COLOURS, OPEN_STRAIGHT, FLUSH, TRIPLETS,
) = range(PLANS)  # fmt: skip
RATE, CHI_RATE, PON_RATE = 0.02, 0.03, 0.08  # for an unseen tile
MOST_LACKED = 2  # of one kind
AS_IT_IS = TILES  # the row of the result without a discard

# A *move* is how a complete hand uses one kind: in the runs that are under way, in new runs, and in a group.
_NO_GROUP, _TRIPLET, _PAIR, _ONE_OF_SEVEN = range(4)
_IN_GROUP = 0, 3, 2, 2
_MOVE_LIST = [own for own in product(range(5), range(3), range(3)) if own[0] + own[1] + _IN_GROUP[own[2]] <= 4]
_MOVE_LIST.append((0, 0, _ONE_OF_SEVEN))
_MOVES = np.array([(under_way + runs + _IN_GROUP[group], runs, group) for under_way, runs, group in _MOVE_LIST])
# A *state* is the sets and pairs so far, and the runs that began one kind and two kinds ago. Seven pairs are apart.
_STATE_LIST = [own for own in product(range(5), range(2), range(3), range(3)) if own[2] + own[3] <= own[0]]
_NUMBERS = {state: number for number, state in enumerate(_STATE_LIST)}
_WITH_SETS = np.array([_NUMBERS[sets, 0, 0, 0] for sets in range(5)])
_COMPLETE = _NUMBERS[4, 1, 0, 0]
_NO_PAIRS = len(_STATE_LIST)
_STATES = _NO_PAIRS + 8
_WAYS = np.array([[math.comb(unseen, lacked) for lacked in range(5)] for unseen in range(5)], np.float32)


def _list_edges() -> tuple[np.ndarray, np.ndarray]:
    """For each place in a suit, and the honours, and each move: the states before and after it, and how many."""
    edges = np.zeros((10, len(_MOVES), 32, 2), np.int32)
    counts = np.zeros(edges.shape[:2], np.int64)
    for move, (under_way, runs, group) in enumerate(_MOVE_LIST):
        found = [
            (
                number,
                _NUMBERS.get((sets + runs + (group == _TRIPLET), pairs + (group == _PAIR), runs, last)),
                last,
                before,
            )
            for (sets, pairs, last, before), number in _NUMBERS.items()
            if last + before == under_way and group != _ONE_OF_SEVEN
        ]
        if not move or group == _ONE_OF_SEVEN:
            found += [(number, number + bool(move), 0, 0) for number in range(_NO_PAIRS, _STATES - bool(move))]
        for place in range(7 if runs else 10):
            most_last, most_before = 2 * (1 <= place <= 7), 2 * (2 <= place <= 8)
            own = [
                edge[:2] for edge in found if edge[1] is not None and edge[2] <= most_last and edge[3] <= most_before
            ]
            counts[place, move] = len(own)
            edges[place, move, : len(own)] = np.array(own).reshape(-1, 2) * WIDTH
    return edges, counts


_EDGES, _EDGE_COUNTS = _list_edges()

# What multiplies a move's weight, for each kind and plan. The first four are for its group.
_USED, _WITH_RUN, _WITHOUT_RUN, _DRAWN, _FOR_PON, _EACH_DORA, _FACTORS = range(4, 11)


def _usual_factors() -> np.ndarray:
    factors = np.ones((KINDS, _FACTORS, PLANS), np.float32)
    factors[:, _DRAWN] = RATE
    factors[:HONOURS, _DRAWN, OPEN_ANY:] = CHI_RATE
    factors[:, _FOR_PON, OPEN_ANY:] = PON_RATE / factors[:, _DRAWN, OPEN_ANY:]
    factors[:, _EACH_DORA, DORA] = 2
    factors[IS_ORPHAN, _USED, SIMPLES] = factors[IS_ORPHAN, _USED, OPEN_SIMPLES] = 0
    factors[:, _TRIPLET, ALL_RUNS] = factors[:, _WITH_RUN, TRIPLETS] = 0
    factors[~IS_ORPHAN, _TRIPLET : _PAIR + 1, OUTSIDE] = 0
    factors[:, _WITH_RUN, OUTSIDE] = OUTER_RUN_SET >> np.arange(KINDS) & 1
    return factors


_USUAL_FACTORS = _usual_factors()


@helper
def nearest_runs(held: int, melds: Melds, runs: int, step: int, count: int) -> int:
    """Of `count` shifts of a set of runs: those that are not melded, in the shift of which the hand has the most."""
    best = most = -1
    for shift in range(0, step * count, step):
        needed = runs << shift & ~melds.runs
        near = size_of(held & (needed | needed << 1 | needed << 2)) + 4 * size_of(runs << shift & melds.runs)
        if near > most:
            best = needed
            most = near
    return best


@helper
def nearest_flush(hand: np.ndarray, melds: Melds) -> int:
    best = most = -1
    for first in range(0, HONOURS, 9):
        near = hand[first : first + 9].sum() + 14 * (melded_kinds(melds) >> first & SUIT_SET != 0)
        if near > most:
            best = SUIT_SET << first | HONOUR_SET
            most = near
    return best


@helper
def _factors(hand: np.ndarray, melds: Melds, winds: Winds) -> tuple[np.ndarray, np.ndarray]:
    """Also the weights that each plan starts with: for four sets and a pair, and for seven pairs."""
    factors = _USUAL_FACTORS.copy()
    held = 0
    for kind in range(KINDS):
        held |= (hand[kind] > 0) << kind
    colours = nearest_runs(held, melds, EACH_SUIT, 1, 7)
    straight = nearest_runs(held, melds, STRAIGHT_SET, 9, 3)
    flush = nearest_flush(hand, melds)
    for kind in range(KINDS):
        own = factors[kind]
        value = value_han(1 << kind, winds)
        own[_TRIPLET, VALUE] = own[_TRIPLET, OPEN_VALUE] = 1 << value
        own[_PAIR, ALL_RUNS] = not value
        own[_WITHOUT_RUN, THREE_COLOURS] = own[_WITHOUT_RUN, OPEN_THREE_COLOURS] = not colours >> kind & 1
        own[_WITHOUT_RUN, STRAIGHT] = own[_WITHOUT_RUN, OPEN_STRAIGHT] = not straight >> kind & 1
        own[_USED, FLUSH] = flush >> kind & 1
    melded = melded_kinds(melds)
    starts = np.zeros((2, PLANS), np.float32)
    starts[0] = 1
    starts[0, SIMPLES] = starts[0, OPEN_SIMPLES] = not melded & ORPHAN_SET
    starts[0, ALL_RUNS] = not melds.laid
    starts[0, SEVEN_PAIRS] = 0
    starts[0, OUTSIDE] = not melds.runs & ~OUTER_RUN_SET and not melds.triplets & ~ORPHAN_SET
    starts[0, FLUSH] = not melded & ~flush
    starts[0, TRIPLETS] = not melds.runs
    for plan in (ANY, DORA, SIMPLES, VALUE, SEVEN_PAIRS):
        starts[1, plan] = not melds.laid
    return factors, starts


@helper
def _weight(factors: Pointer, move: int, held: int, unseen: int, dora: int, reds: int) -> Any:
    wanted = _MOVES[move, 0]
    group = _MOVES[move, 2]
    lacked = max(wanted - held, 0)
    weight = fill(_WAYS[unseen, lacked] if lacked <= MOST_LACKED else np.float32(0))
    weight = multiply(weight, load(factors, PLANS * (_WITH_RUN if _MOVES[move, 1] else _WITHOUT_RUN)))
    if wanted:
        weight = multiply(weight, multiply(load(factors, PLANS * _USED), load(factors, PLANS * group)))
        for _ in range(lacked):
            weight = multiply(weight, load(factors, PLANS * _DRAWN))
        if lacked and group == _TRIPLET:
            weight = multiply(weight, load(factors, PLANS * _FOR_PON))
        for _ in range(wanted * dora + reds):
            weight = multiply(weight, load(factors, PLANS * _EACH_DORA))
    return weight


@routine
def weigh(board: Any, hand: np.ndarray, reds: int, melds: Melds, winds: Winds, found: np.ndarray) -> None:
    """Fills [TILES + 1, PLANS]: the rows of the tiles that are held, and AS_IT_IS. `reds` is a set of kinds."""
    factors, starts = _factors(hand, melds, winds)
    room = np.empty(((KINDS + 3) * _STATES + KINDS * len(_MOVES), WIDTH), np.float32)
    weights = address(room, (KINDS + 3) * _STATES * WIDTH)
    nothing = fill(np.float32(0))
    layer = _STATES * WIDTH
    for lane in range(0, PLANS, WIDTH):
        room[: (KINDS + 3) * _STATES] = 0
        store(address(room, 0), _WITH_SETS[min(melds.laid, 4)] * WIDTH, load(address(starts, 0), lane))
        store(address(room, 0), _NO_PAIRS * WIDTH, load(address(starts, PLANS), lane))

        # Forward: the weight of the ways to reach each state before each kind.
        for kind in range(KINDS):
            own = address(factors, kind * _FACTORS * PLANS + lane)
            place = kind % 9 if kind < HONOURS else 9
            unseen = unseen_of(board, kind)
            before = address(room, kind * layer)
            after = address(before, layer)
            for move in range(len(_MOVES)):
                if _EDGE_COUNTS[place, move] and _MOVES[move, 0] - hand[kind] <= min(unseen, MOST_LACKED):
                    weight = _weight(own, move, hand[kind], unseen, board.dora[kind], reds >> kind & 1)
                    store(weights, (kind * len(_MOVES) + move) * WIDTH, weight)
                    for edge in range(_EDGE_COUNTS[place, move]):
                        source, target = _EDGES[place, move, edge, 0], _EDGES[place, move, edge, 1]
                        store(after, target, multiply_add(load(before, source), weight, load(after, target)))
        last = address(room, KINDS * layer)
        whole = add(load(last, _COMPLETE * WIDTH), load(last, (_STATES - 1) * WIDTH))
        store(address(found, AS_IT_IS * PLANS), lane, whole)

        # Backward: that of the ways on from there. A discard changes only the weights of its own kind's moves.
        later = address(room, (KINDS + 1) * layer)
        earlier = address(later, layer)
        store(later, _COMPLETE * WIDTH, fill(np.float32(1)))
        store(later, (_STATES - 1) * WIDTH, fill(np.float32(1)))
        for kind in range(KINDS - 1, -1, -1):
            own = address(factors, kind * _FACTORS * PLANS + lane)
            place = kind % 9 if kind < HONOURS else 9
            unseen = unseen_of(board, kind)
            before = address(room, kind * layer)
            red = reds >> kind & 1
            without_plain = without_red = nothing
            for state in range(_STATES):
                store(earlier, state * WIDTH, nothing)
            for move in range(len(_MOVES)):
                if _EDGE_COUNTS[place, move] and _MOVES[move, 0] - hand[kind] <= min(unseen, MOST_LACKED):
                    weight = load(weights, (kind * len(_MOVES) + move) * WIDTH)
                    through = nothing
                    for edge in range(_EDGE_COUNTS[place, move]):
                        source, target = _EDGES[place, move, edge, 0], _EDGES[place, move, edge, 1]
                        store(earlier, source, multiply_add(load(later, target), weight, load(earlier, source)))
                        through = multiply_add(load(before, source), load(later, target), through)
                    if hand[kind] > red:
                        weight = _weight(own, move, hand[kind] - 1, unseen, board.dora[kind], red)
                        without_plain = multiply_add(through, weight, without_plain)
                    if red:
                        weight = _weight(own, move, hand[kind] - 1, unseen, board.dora[kind], 0)
                        without_red = multiply_add(through, weight, without_red)
            store(address(found, RED[kind] * PLANS), lane, without_red)
            store(address(found, kind * PLANS), lane, without_plain)
            later, earlier = earlier, later
