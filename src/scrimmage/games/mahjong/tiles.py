"""Tiles and actions as numbers. A *kind* is 0 to 33; a *tile* is a kind, or one of the three red fives after them."""

from collections.abc import Iterable

import numpy as np

from scrimmage.kernels.jit import helper

KINDS, TILES, HONOURS, DRAGONS = 34, 37, 27, 31
NAMES = (*(f"{number}{suit}" for suit in "mps" for number in range(1, 10)), *"ESWNPFC", "5mr", "5pr", "5sr", "?")
HIDDEN = TILES
NUMBERS = {name: tile for tile, name in enumerate(NAMES)}
KIND = np.array([*range(KINDS), 4, 13, 22])
_ORDER = *range(KINDS), 3.5, 12.5, 21.5
RED = np.array([{4: 34, 13: 35, 22: 36}.get(kind, kind) for kind in range(KINDS)])  # or the kind, where there is none
IS_ORPHAN = np.array([kind >= HONOURS or kind % 9 in (0, 8) for kind in range(KINDS)])  # a terminal or an honour
DORA_AFTER = np.array([*(kind + 1 - 9 * (kind % 9 == 8) for kind in range(HONOURS)), 28, 29, 30, 27, 32, 33, 31])

# A set of kinds is the bits of an integer.
SUIT_SET, WIND_SET, DRAGON_SET = 0x1FF, 0b1111 << HONOURS, 0b111 << DRAGONS
HONOUR_SET = WIND_SET | DRAGON_SET
EACH_SUIT = 1 | 1 << 9 | 1 << 18  # times a set of the first suit's kinds
ORPHAN_SET = 0b100000001 * EACH_SUIT | HONOUR_SET
OUTER_RUN_SET = 0b1000001 * EACH_SUIT  # the lowest kinds of the runs that hold a terminal
STRAIGHT_SET = 0b1001001  # those of a straight's runs, in the first suit
GREEN_SET = 0b10101110 << 18 | 1 << DRAGONS + 1

# The actions below RIICHI discard that tile. CHI + i calls a run's i-th tile, and KAN + kind makes any kan of that
# kind. A call uses a red five where it can.
RIICHI, CHI, PON, KAN, WIN, ABORT, PASS, ACTIONS = 37, 38, 41, 42, 76, 77, 78, 79
ACTION_NAMES = (
    *(f"discard {name}" for name in NAMES[:TILES]),
    *("riichi", "chi (low)", "chi (middle)", "chi (high)", "pon"),
    *(f"kan {name}" for name in NAMES[:KINDS]),
    *("win", "abortive draw", "pass"),
)


def in_order(tiles: Iterable[int]) -> list[int]:
    return sorted(tiles, key=_ORDER.__getitem__)


@helper
def size_of(kinds: int) -> int:
    count = 0
    while kinds:
        kinds &= kinds - 1
        count += 1
    return count
