"""What a policy sees, in bytes: a row for each legal action, planes over the kinds, the table, and earlier hands."""

import itertools
import math
from typing import Any

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong.board import HISTORY, barred_after, is_closed, unseen_of
from scrimmage.games.mahjong.scoring import melded_dora, value_han, winds_of
from scrimmage.games.mahjong.shanten import count_of, kinds_of, need_of, seven_pairs
from scrimmage.games.mahjong.standings import ROUND, SCORE_UNIT, STANDING
from scrimmage.games.mahjong.tiles import (
    CHI,
    HIDDEN,
    HONOURS,
    IS_ORPHAN,
    KAN,
    KIND,
    KINDS,
    PASS,
    PON,
    RED,
    RIICHI,
    TILES,
    WIN,
)
from scrimmage.kernels.jit import helper, kernel

# The columns of an option, each with its usual size. Most describe the hand after it and, if one follows, its best
# discard. ACTION is the action's number plus one, or 0 in a spare row, and TILE the kind that it is about.
OPTION_SIZES = (1, 1, 3, 1, 24, 8, 8, 1, 1, 4, 1, 1, 3, 2, 8, 2, 1, 1, 4, 8, 4, 3, 1, 1, 30, 30, 30, 3, 1, 4)
(
    ACTION, TILE, SHANTEN, SLOWER, UKEIRE, FEWER, USEFUL_KINDS, BEST, READY, PAIRS_SHANTEN,
    FURITEN, DORA, DORA_KEPT, NEAR_DORA, NEIGHBOURS, HELD, VALUE, VALUE_PAIRS, ORPHANS, OFF_SUIT,
    PAIRS, UNSEEN, OPEN, YAKU, RIICHI_DANGER, OPEN_DANGER, DANGER, SAFE_FROM, SAFE, SAFE_KEPT,
) = range(len(OPTION_SIZES))  # fmt: skip
# The table's columns, then those of each player, from the seat's own on.
WALL, HANDS_LEFT, WIND, STICKS, THREATS, LEAST_SHANTEN, MOST_UKEIRE, CLAIMING, PLAYERS = range(9)
SCORE, IN_RIICHI, MELDS, MELD_DORA, DEALS, TURNS, PLAYER = range(7)
STATE_SIZES = (40, 4, 1, 2, 1, 3, 24, 1, *(60, 1, 2, 2, 1, 10) * 4)
# Planes: the hand, red fives, dora, unseen tiles, the latest tile, tiles of value; then four for each player.
PLANE_SIZES = (2, 1, 1, 4, 1, 1, *(10, 1, 1, 3) * 4)
_HAND, _REDS, _DORA, _UNSEEN, _LATEST, _VALUE, _RIVERS = range(7)

MOST_OPTIONS = 16
SHAPES: dict[str, tuple[int, ...]] = {
    "history": (HISTORY, STANDING),
    "options": (MOST_OPTIONS, len(OPTION_SIZES)),
    "planes": (len(PLANE_SIZES), KINDS),
    "state": (len(STATE_SIZES),),
}
OPTIONS_AT, _PLANES_AT, STATE_AT, WIDTH = itertools.accumulate(map(math.prod, SHAPES.values()))
_OPTION = len(OPTION_SIZES)
_PLANES = len(PLANE_SIZES)


@helper
def _value(board: Any, kind: int) -> int:
    """The han of a triplet."""
    return value_han(1 << kind, winds_of(board, board.seat))


@helper
def _danger(board: Any, player: int, kind: int) -> int:
    """A weighted count of the ways in which a player could be waiting for a kind."""
    safe = board.river[player] | board.passed[player]
    if safe >> kind & 1:
        return 0
    unseen = unseen_of(board, kind)
    ways = 2 * unseen + 3 * unseen * (unseen - 1) // 2
    for lowest in range(kind - 2, kind + 1 if kind < HONOURS else -2):
        if lowest >= 0 and lowest // 9 == (lowest + 2) // 9:
            pairs = 1
            for other in range(lowest, lowest + 3):
                pairs *= 1 if other == kind else unseen_of(board, other)
            other_ends = barred_after(kind, lowest, True) & ~(1 << kind)
            ways += 0 if other_ends & safe else pairs * (3 if other_ends else 1) // 2
    return ways


@helper
def _ukeire(board: Any, need: int) -> tuple[int, int]:
    """The unseen tiles that would help, and their kinds."""
    tiles = kinds = 0
    for kind in range(KINDS):
        helping = (kinds_of(need) >> kind & 1) * unseen_of(board, kind)
        tiles = tiles + helping
        kinds = kinds + (helping > 0)
    return tiles, kinds


@helper
def _best_discard(board: Any, table: np.ndarray, hand: np.ndarray, melds: int, barred: int) -> int:
    best = -1
    best_worth = -(10**6)
    for kind in range(KINDS):
        if hand[kind] and not barred >> kind & 1:
            hand[kind] -= 1
            need = need_of(table, hand, melds)
            hand[kind] += 1
            worth = _ukeire(board, need)[0] - 1000 * count_of(need)
            if worth > best_worth:
                best = kind
                best_worth = worth
    return best


@helper
def _describe_tile(board: Any, option: np.ndarray, tile: int) -> None:
    kind = KIND[tile]
    option[TILE] = kind
    option[DORA] = board.dora[kind] + (tile >= KINDS)
    option[HELD] = board.hand[kind]
    option[VALUE] = _value(board, kind)
    option[UNSEEN] = unseen_of(board, kind)
    for other in range(max(kind - 2, kind // 9 * 9), min(kind + 3, kind // 9 * 9 + 9) if kind < HONOURS else 0):
        if other != kind:
            option[NEAR_DORA] += board.dora[other] * (3 - abs(other - kind))
            option[NEIGHBOURS] += board.hand[other] * (3 - abs(other - kind))


@helper
def _describe_risk(board: Any, option: np.ndarray, kind: int) -> None:
    of_riichi = of_open = of_all = 0
    for player in range(4):
        if player != board.seat:
            danger = _danger(board, player, kind) * (3 if player == board.dealer else 2) // 2
            of_riichi += danger * (board.riichi[player] > 0)
            of_open = of_open + danger * max(board.meld_count[player] - 1, 0)
            of_all = of_all + danger
            option[SAFE_FROM] += not danger
    option[RIICHI_DANGER] = min(of_riichi, 255)
    option[OPEN_DANGER] = min(of_open, 255)
    option[DANGER] = of_all // 3
    option[SAFE] = not of_riichi


@helper
def _describe_hand(board: Any, option: np.ndarray, hand: np.ndarray, melded: np.ndarray, safe: int) -> None:
    """The makings of the common yaku. A tile in a meld cannot be discarded, so it rules out what it does not suit."""
    orphans = pairs = value_pairs = value_sets = dora = safe_kept = has_run = 0
    off_suit = 255
    for first in range(0, HONOURS, 9):
        others = 0
        for kind in range(HONOURS):
            others += 0 if first <= kind < first + 9 else hand[kind] + 14 * melded[kind]
        off_suit = min(off_suit, others)
    for kind in range(KINDS):
        count = hand[kind] + melded[kind]
        if count:
            orphans += IS_ORPHAN[kind] * (hand[kind] + 8 * melded[kind])
            pairs += count >= 2
            dora += count * board.dora[kind]
            has_run |= 0 < melded[kind] < 3
            value_pairs += _value(board, kind) * (count == 2 and unseen_of(board, kind) > 0)
            value_sets += _value(board, kind) * (count >= 3)
            safe_kept += hand[kind] * (safe >> kind & 1)
    option[ORPHANS] = min(orphans, 8)
    option[OFF_SUIT] = min(off_suit, 12)
    option[PAIRS] = 0 if has_run else pairs
    option[VALUE_PAIRS] = value_pairs
    option[SAFE_KEPT] = safe_kept
    option[DORA_KEPT] += dora
    option[YAKU] = value_sets + (orphans == 0) + 2 * (off_suit == 0) + 2 * (option[PAIRS] >= 5 and option[OPEN] > 0)


@helper
def _describe(
    board: Any, table: np.ndarray, action: int, option: np.ndarray, hand: np.ndarray, melded: np.ndarray, safe: int
) -> None:
    """Plays an action on `hand` and `melded`, which are copies."""
    melds = board.meld_count[board.seat]
    discard = -1
    barred = 0
    called = KAN <= action < WIN and board.actor != board.seat
    option[ACTION] = action + 1
    option[OPEN] = not is_closed(board, board.seat) or CHI <= action < KAN or called
    if action < TILES:
        discard = KIND[action]
    elif CHI <= action < KAN:
        kind = KIND[board.tile]
        lowest = kind - (action - CHI)
        barred = barred_after(kind, lowest, action < PON)
        melds += 1
        hand[kind] += 1
        for place in range(3):
            hand[kind if action == PON else lowest + place] -= 1
            melded[kind if action == PON else lowest + place] += 1
    elif KAN <= action < WIN:
        melds += hand[action - KAN] > 1
        melded[action - KAN] = 4
        hand[action - KAN] = 0
    melds = min(melds, 4)
    if RIICHI <= action < KAN:
        discard = _best_discard(board, table, hand, melds, barred)
    if discard >= 0:
        hand[discard] -= 1
        _describe_risk(board, option, discard)
    about = action if action < TILES else discard if action == RIICHI else board.tile
    _describe_tile(board, option, action - KAN if KAN <= action < WIN else max(about, 0))

    need = need_of(table, hand, melds)
    option[SHANTEN] = max(count_of(need) - 1, 0)
    option[READY] = count_of(need) <= 1
    option[UKEIRE], option[USEFUL_KINDS] = _ukeire(board, need)
    option[PAIRS_SHANTEN] = 6 if melds else max(count_of(seven_pairs(hand)) - 1, 0)
    option[FURITEN] = kinds_of(need) & (board.river[board.seat] | (1 << discard if discard >= 0 else 0)) != 0
    option[DORA_KEPT] = board.tiles[KINDS:].sum() + _red_in_melds(board, board.seat) - (KINDS <= action < TILES)
    option[DORA_KEPT] += board.tile >= KINDS and (CHI <= action < KAN or called)
    _describe_hand(board, option, hand, melded, safe)


@helper
def _red_in_melds(board: Any, player: int) -> int:
    count = 0
    for index, place in np.ndindex(board.meld_count[player], 4):
        count += KINDS <= board.melds[player, index, place] < HIDDEN
    return count


@helper
def _table(board: Any, planes: np.ndarray, state: np.ndarray) -> None:
    for kind in range(KINDS):
        planes[_HAND, kind] = board.hand[kind]
        planes[_REDS, kind] = RED[kind] != kind and board.tiles[RED[kind]] > 0
        planes[_DORA, kind] = board.dora[kind]
        planes[_UNSEEN, kind] = unseen_of(board, kind)
        planes[_LATEST, kind] = kind == KIND[board.tile]
        planes[_VALUE, kind] = _value(board, kind)
    for offset in range(4):
        player = (board.seat + offset) % 4
        own = planes[_RIVERS + 4 * offset :]
        columns = state[PLAYERS + PLAYER * offset :]
        for kind in range(KINDS):
            own[0, kind] = board.discarded_at[player, kind]
            own[1, kind] = board.from_hand[player] >> kind & 1
            own[2, kind] = (board.river[player] | board.passed[player]) >> kind & 1
        columns[MELD_DORA] = melded_dora(board, player, board.dora)
        for index, place in np.ndindex(board.meld_count[player], 4):
            tile = board.melds[player, index, place]
            if tile != HIDDEN:
                own[3, KIND[tile]] += 1
        columns[SCORE] = min(max(board.scores[player] // SCORE_UNIT, 0), 255)
        columns[IN_RIICHI] = board.riichi[player] > 0
        columns[MELDS] = board.meld_count[player]
        columns[DEALS] = player == board.dealer
        columns[TURNS] = board.turns[player]
        state[THREATS] += offset > 0 and board.riichi[player] > 0
    state[WALL] = max(board.wall, 0)
    state[HANDS_LEFT] = max(board.rounds - board.history[-1, ROUND], 1)
    state[WIND] = board.wind
    state[STICKS] = min(board.sticks, 255)
    state[CLAIMING] = board.last != moves.DRAW and board.actor != board.seat


@helper
def _compare(options: np.ndarray, state: np.ndarray) -> None:
    least = 255
    most = 0
    for option in options:
        least = min(least, option[SHANTEN])
    for option in options:
        most = max(most, option[UKEIRE] if option[SHANTEN] == least else 0)
    for option in options:
        option[SLOWER] = option[SHANTEN] - least
        option[FEWER] = 0 if option[SLOWER] else most - option[UKEIRE]
        option[BEST] = not option[SLOWER] and not option[FEWER]
    state[LEAST_SHANTEN] = least
    state[MOST_UKEIRE] = most


@kernel
def observe(boards: np.ndarray, table: np.ndarray, rows: np.ndarray, mask: np.ndarray, observation: np.ndarray) -> None:
    hand = np.empty(KINDS, np.int64)
    melded = np.empty(KINDS, np.int64)
    for row in rows:
        board = boards[row]
        seen = observation[row]
        count = 0
        safe = -1
        seen[:] = 0
        for index, column in np.ndindex(HISTORY, STANDING):
            seen[index * STANDING + column] = board.history[index, column]
        options = seen[OPTIONS_AT:_PLANES_AT].reshape(MOST_OPTIONS, _OPTION)
        planes = seen[_PLANES_AT:STATE_AT].reshape(_PLANES, KINDS)
        state = seen[STATE_AT:]
        _table(board, planes, state)
        for player in range(4):
            if player != board.seat and board.riichi[player]:
                safe &= board.river[player] | board.passed[player]
        for action in range(PASS + 1):
            if mask[row, action] and count < MOST_OPTIONS:
                for kind in range(KINDS):
                    hand[kind] = board.hand[kind]
                    melded[kind] = planes[_RIVERS + 3, kind]
                _describe(board, table, action, options[count], hand, melded, safe * (state[THREATS] > 0))
                count += 1
        _compare(options[:count], state)
