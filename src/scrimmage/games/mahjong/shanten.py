"""How many tiles a hand lacks, and which. A hand that lacks one is ready: its shanten is that count less one.

Each suit's share is worked out once, when it is first met, and kept in a table.
"""

import numpy as np

from scrimmage.games.mahjong.tiles import HONOURS, IS_ORPHAN, KINDS
from scrimmage.kernels.jit import helper, kernel, routine

# A *need* is a count of tiles in its low bits, and above them a bit for each kind that would lower that count.
_BITS, _COUNT, _FAR = 6, 63, 31
_GOALS = 10  # 0 to 4 sets, without a pair and with one: goal = 2 * sets + pairs
TABLE = np.zeros((5**9 + 5**7, _GOALS), np.uint16)  # only the pages that are met take memory


@helper
def count_of(need: int) -> int:
    return need & _COUNT


@helper
def kinds_of(need: int) -> int:
    return need >> _BITS


@helper
def _nearer(one: int, other: int) -> int:
    if count_of(one) == count_of(other):
        return one | other
    return one if count_of(one) < count_of(other) else other


@helper
def _both(one: int, other: int) -> int:
    return (one | other) & ~_COUNT | min(count_of(one) + count_of(other), _FAR)


@routine
def _solve(counts: np.ndarray, needs: np.ndarray) -> None:
    """Goes through a suit's kinds, knowing how many runs began at the last one and at the one before."""
    best = np.full((3, 3, _GOALS), _FAR, np.int64)
    best[0, 0, 0] = 0
    for kind in range(len(counts)):
        after = np.full((3, 3, _GOALS), _FAR, np.int64)
        for last, before, goal in np.ndindex(3, 3, _GOALS):
            so_far = int(best[last, before, goal])
            if count_of(so_far) < _FAR:
                for runs, triplet, pair in np.ndindex(3 if len(counts) == 9 and kind < 7 else 1, 2, 2 - goal % 2):
                    wanted = last + before + runs + 3 * triplet + 2 * pair
                    reached = goal + 2 * (runs + triplet) + pair
                    if wanted <= 4 and reached < _GOALS:
                        lacks = max(wanted - counts[kind], 0)
                        need = _both(so_far, lacks | (lacks > 0) << _BITS + kind)
                        after[runs, last, reached] = _nearer(after[runs, last, reached], need)
        best = after
    for goal in range(1, _GOALS):
        needs[goal] = best[0, 0, goal]
    needs[0] = 1  # the empty goal needs nothing, so its place says that the row is filled


@helper
def _row(table: np.ndarray, hand: np.ndarray, first: int) -> int:
    stop = min(first + 9, KINDS)
    row = 0
    for kind in range(first, stop):
        row = 5 * row + hand[kind]
    row += 5**9 * (first == HONOURS)
    if not table[row, 0]:
        _solve(hand[first:stop], table[row])
    return row


@helper
def _need(table: np.ndarray, row: int, goal: int, first: int) -> int:
    need = int(table[row, goal]) if goal else 0
    return kinds_of(need) << _BITS + first | count_of(need)


@helper
def _two_suits(table: np.ndarray, one: int, other: int, first: int, goal: int) -> int:
    best = _FAR
    for own in range(0, goal + 1, 2 - goal % 2):
        best = _nearer(best, _both(_need(table, one, own, first), _need(table, other, goal - own, first + 9)))
    return best


@helper
def seven_pairs(hand: np.ndarray) -> int:
    pairs = held = singles = absent = 0
    for kind in range(KINDS):
        pairs = pairs + (hand[kind] >= 2)
        held = held + (hand[kind] >= 1)
        singles = singles | (hand[kind] == 1) << kind
        absent = absent | (hand[kind] == 0) << kind
    return (singles | absent * (held < 7)) << _BITS | 7 - pairs + max(7 - held, 0)


@helper
def _thirteen_orphans(hand: np.ndarray) -> int:
    held = paired = absent = all_of_them = 0
    for kind in range(KINDS):
        if IS_ORPHAN[kind]:
            held = held + (hand[kind] >= 1)
            paired = paired | (hand[kind] >= 2)
            absent = absent | (hand[kind] == 0) << kind
            all_of_them = all_of_them | 1 << kind
    return (absent if paired else all_of_them) << _BITS | 14 - held - paired


@routine
def need_of(table: np.ndarray, hand: np.ndarray, melds: int) -> int:
    """`hand` counts each kind, from 0 to 4."""
    rows = _row(table, hand, 0), _row(table, hand, 9), _row(table, hand, 18), _row(table, hand, HONOURS)
    best = _FAR
    goal = 2 * (4 - melds) + 1
    for own in range(goal + 1):
        halves = _two_suits(table, rows[0], rows[1], 0, own), _two_suits(table, rows[2], rows[3], 18, goal - own)
        best = _nearer(best, _both(*halves))
    return best if melds else _nearer(best, _nearer(seven_pairs(hand), _thirteen_orphans(hand)))


@kernel
def lacking(table: np.ndarray, hand: np.ndarray, melds: int) -> tuple[int, int]:
    """For Python: a need's count, and its kinds."""
    need = need_of(table, hand, melds)
    return count_of(need), kinds_of(need)
