"""What each action leads to: the chance and the worth of winning, and the chance and the cost of dealing in.

Gains and risks are in rank points. All of it is rough, and a network learns how far to trust it.
"""

import math
from typing import Any

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong import completions as plans
from scrimmage.games.mahjong import stakes
from scrimmage.games.mahjong.board import barred_after, unseen_of
from scrimmage.games.mahjong.completions import AS_IT_IS, PLANS, weigh
from scrimmage.games.mahjong.scoring import (
    Melds,
    base_points,
    han_and_fu,
    is_open,
    melded_dora,
    melds_of,
    value_han,
    winds_of,
    with_meld,
)
from scrimmage.games.mahjong.shanten import count_of, kinds_of, need_of
from scrimmage.games.mahjong.threats import assess
from scrimmage.games.mahjong.tiles import CHI, KAN, KIND, KINDS, PASS, PON, RIICHI, TILES, WIN
from scrimmage.kernels.elementary import exp, log
from scrimmage.kernels.jit import helper, kernel, routine

# Each column is stored as a byte, from its least to its most. A ROOTED one is stored as its square root, so that
# small values stay apart.
PLAIN, ROOTED = 0, 1
_YAKU = (0, 2, ROOTED)  # the share of the complete hands that have it
WORTH_RANGES = np.array([
    (0, 1, PLAIN), (0, 24_000, PLAIN), (-4, 60, PLAIN), (-18, 2, PLAIN), (-18, 2, PLAIN),
    (0, 1, PLAIN), (0, 10, PLAIN), (0, 1, PLAIN), (0, 10, PLAIN), (0, 6, PLAIN),
    (0, 16, PLAIN), (0, 16, PLAIN), (0, 16_000, PLAIN),
    (0, 0.4, ROOTED), (0, 16, ROOTED), (0, 16, PLAIN), (0, 16, ROOTED), (0, 12, ROOTED),
    (0, 0.3, PLAIN), (0, 0.1, ROOTED),
    (0, 3, ROOTED), (0, 4, ROOTED), (0, 12, ROOTED), (0, 12, ROOTED), (0, 12, ROOTED),
    *[_YAKU] * (PLANS - 3),
])  # fmt: skip
(
    CHANCE, WORTH, GAIN, SPEED, OPEN_SPEED,  # a speed is the logarithm of a plan's weight
    CLOSED_CHANCE, CLOSED_HAN, OPEN_CHANCE, OPEN_HAN, DORA,
    DRAWN_WAITS, CLAIMED_WAITS, QUIET_WORTH,  # of a ready hand: unseen tiles, and points without riichi
    DEAL_IN, RISK, PLAIN_RISK, NEXT_RISK, KEPT_RISK, EXPOSURE, LEAST_KEPT_EXPOSURE,  # exposure: if all were ready
    SLOWER, OPEN_SLOWER, POORER, RISKIER, WORSE,  # than the best option
    YAKU,
) = range(26)  # fmt: skip
_WIN_SIZES = 1000.0, 2000.0, 4000.0, 8000.0, 12000.0
TABLE_RANGES = np.array([
    *[(0, 1, ROOTED), (0, 8, PLAIN), (0, 160, ROOTED)] * 3,  # each opponent: ready, han, and the loss to it
    *[(-32, 128, PLAIN)] * len(_WIN_SIZES),
    (-32, 96, PLAIN), (-96, 32, PLAIN), (-135, 90, PLAIN), (0, 18, PLAIN), (0, 3, PLAIN),
    WORTH_RANGES[GAIN], WORTH_RANGES[CHANCE], WORTH_RANGES[RISK],
])  # fmt: skip
GAINS, READY_GAIN, UNREADY_GAIN, STANDING, DRAWS, THREAT, MOST_GAIN, MOST_CHANCE, LEAST_RISK = 9, *range(14, 22)
WORTH_COLUMNS, TABLE_COLUMNS = len(WORTH_RANGES), len(TABLE_RANGES)

_HAN = np.array([0, 0, 1, 0.7, 1, 2, 2, 2, 0, 1, 1, 1, 1, 1, 2, 2])  # of each plan's yaku
_RIICHI_HAN = 1.7  # with what a self-draw, ippatsu and ura dora add
_ENDS = 0.11  # the chance that another player ends the hand in a turn
_QUIET_FEEDS, _RIICHI_FEEDS = 1.6, 0.9  # winning tiles that the others discard, for each that is drawn
_TINY = 1e-12
_DEAL_IN, _RISK, _EXPOSURE = range(3)


@helper
def _assess_table(board: Any, figures: np.ndarray, dangers: np.ndarray) -> None:
    """`dangers` is [3, KINDS]."""
    figures[:] = dangers[:] = 0
    now = stakes.as_it_stands(board)
    figures[STANDING] = now
    waits = np.empty(KINDS)
    for index in range(3):
        player = (board.seat + 1 + index) % 4
        ready, han = assess(board, player, waits)
        loss = max(now - stakes.after_deal_in(board, player, stakes.points_of(han, player == board.dealer)), 0.0)
        dearer = max(now - stakes.after_deal_in(board, player, stakes.points_of(han + 1, player == board.dealer)), 0.0)
        figures[3 * index] = ready
        figures[3 * index + 1] = han
        figures[3 * index + 2] = loss
        figures[THREAT] += ready
        for kind in range(KINDS):
            dangers[_DEAL_IN, kind] += ready * waits[kind]
            dangers[_RISK, kind] += ready * waits[kind] * (dearer if board.dora[kind] else loss)
            dangers[_EXPOSURE, kind] += waits[kind]
    for index, points in enumerate(_WIN_SIZES):
        figures[GAINS + index] = stakes.after_win(board, points) - now
    figures[READY_GAIN] = stakes.after_draw(board, True) - now
    figures[UNREADY_GAIN] = stakes.after_draw(board, False) - now
    figures[DRAWS] = max(board.wall, 0) / 4


@helper
def _chance_by(speed: float, draws: float) -> float:
    """Of winning, for a hand of this speed. The fewer draws are left, the more its speed decides."""
    return min(exp(speed * (0.17 + 2 / (draws + 0.5))), 1.0) * 0.85 * (1 - exp(-0.3 * draws))


@helper
def _appraise_plans(
    board: Any, weights: np.ndarray, melds: Melds, laid_dora: int, figures: np.ndarray, row: np.ndarray
) -> None:
    closed = max(weights[plans.ANY], _TINY)
    opened = max(weights[plans.OPEN_ANY], _TINY)
    laid_value = value_han(melds.triplets, winds_of(board, board.seat))
    closed_han = open_han = with_yaku = 0.0
    column = YAKU
    for plan in range(plans.SIMPLES, PLANS):
        if plan != plans.OPEN_ANY:
            share = weights[plan] / (closed if plan < plans.OPEN_ANY else opened)
            if plan == plans.VALUE or plan == plans.OPEN_VALUE:
                share = max(share - 1, 0.0) + laid_value
            closed_han += share * _HAN[plan] * (plan < plans.OPEN_ANY)
            open_han += share * _HAN[plan] * (plan > plans.OPEN_ANY)
            with_yaku += share * (plan > plans.OPEN_ANY)
            row[column] = share
            column += 1
    with_yaku = min(max(with_yaku, 1e-5), 1.0)
    row[DORA] = laid_dora + log(max(weights[plans.DORA] / closed, 1.0)) / log(2.0)
    row[SPEED] = log(closed)
    row[OPEN_SPEED] = log(0.5 * opened * with_yaku)  # its last tile was counted as if only a call could take it
    row[CLOSED_HAN] = _RIICHI_HAN + closed_han + row[DORA]
    row[OPEN_HAN] = max(open_han / with_yaku, 1.0) + row[DORA]
    row[CLOSED_CHANCE] = 0.0 if is_open(melds) else _chance_by(row[SPEED], figures[DRAWS])
    row[OPEN_CHANCE] = _chance_by(row[OPEN_SPEED], figures[DRAWS])
    row[GAIN] = -math.inf
    for chance, han in ((row[OPEN_CHANCE], row[OPEN_HAN]), (row[CLOSED_CHANCE], row[CLOSED_HAN])):
        worth = stakes.points_of(han, board.seat == board.dealer)
        gain = chance * (stakes.after_win(board, worth) - figures[STANDING])
        if gain > row[GAIN]:
            row[CHANCE] = chance
            row[WORTH] = worth
            row[GAIN] = gain


@helper
def _points(board: Any, han: int, fu: int) -> float:
    return float(base_points(han, fu) * (6 if board.seat == board.dealer else 4))


@routine
def _appraise_waits(
    board: Any, hand: np.ndarray, melds: Melds, dora: int, waits: int, is_furiten: bool, in_riichi: bool,
    figures: np.ndarray, row: np.ndarray,
) -> None:  # fmt: skip
    """A ready hand is scored as it would be on each of its waits."""
    feeds = 0.0 if is_furiten else _RIICHI_FEEDS if in_riichi else _QUIET_FEEDS
    winds = winds_of(board, board.seat)
    hits = worth = gain = quiet = 0.0
    for kind in range(KINDS):
        unseen = unseen_of(board, kind)
        if waits >> kind & 1 and unseen:
            hand[kind] += 1
            for is_drawn in (False, True):
                han, fu = han_and_fu(hand, melds, kind, is_drawn, winds)
                if han or in_riichi:
                    counted = han + dora + board.dora[kind]
                    points = _points(board, counted, fu)
                    quiet += unseen * points * (han > 0 and not is_drawn)
                    if in_riichi:  # about two times in five, ippatsu or ura dora add a han
                        points = 0.6 * _points(board, counted + 1, fu) + 0.4 * _points(board, counted + 2, fu)
                    weight = unseen * (1.0 if is_drawn else feeds)
                    row[DRAWN_WAITS if is_drawn else CLAIMED_WAITS] += unseen * (weight > 0)
                    hits += weight
                    worth += weight * points
                    gain += weight * (stakes.after_win(board, points) - figures[STANDING])
            hand[kind] -= 1
    rate = hits / (max(board.wall, 0) + 50)  # the unseen tiles: those of the wall, the dead wall and the others' hands
    row[CHANCE] = rate / (rate + _ENDS) * (1 - exp(-(rate + _ENDS) * figures[DRAWS]))
    row[WORTH] = worth / max(hits, 1.0)
    row[GAIN] = row[CHANCE] * gain / max(hits, 1.0)
    row[QUIET_WORTH] = quiet / max(row[DRAWN_WAITS], 1.0)


@helper
def _appraise_risk(hand: np.ndarray, discard: int, dangers: np.ndarray, row: np.ndarray) -> None:
    if discard != AS_IT_IS:
        row[DEAL_IN] = dangers[_DEAL_IN, KIND[discard]]
        row[RISK] = row[PLAIN_RISK] = dangers[_RISK, KIND[discard]]
        row[EXPOSURE] = dangers[_EXPOSURE, KIND[discard]]
    row[NEXT_RISK] = row[LEAST_KEPT_EXPOSURE] = 100.0
    count = hand.sum()
    for kind in range(KINDS):
        if hand[kind]:
            row[NEXT_RISK] = min(row[NEXT_RISK], dangers[_RISK, kind])
            row[KEPT_RISK] += hand[kind] * dangers[_RISK, kind] / count
            row[LEAST_KEPT_EXPOSURE] = min(row[LEAST_KEPT_EXPOSURE], dangers[_EXPOSURE, kind])


@routine
def _appraise(
    board: Any, table: np.ndarray, hand: np.ndarray, reds: int, melds: Melds, laid_dora: int, discard: int,
    in_riichi: bool, weights: np.ndarray, figures: np.ndarray, dangers: np.ndarray, row: np.ndarray,
) -> bool:  # fmt: skip
    """The hand after a discard, or AS_IT_IS. Returns whether it is ready."""
    row[:] = 0
    river = board.river[board.seat]
    if discard != AS_IT_IS:
        hand[KIND[discard]] -= 1
        river |= 1 << KIND[discard]
    _appraise_plans(board, weights[discard], melds, laid_dora, figures, row)
    _appraise_risk(hand, discard, dangers, row)
    need = need_of(table, hand, min(melds.laid, 4))
    if count_of(need) == 1:
        dora = laid_dora - (KINDS <= discard < TILES)
        for kind in range(KINDS):
            dora += hand[kind] * board.dora[kind] + (reds >> kind & 1)
        _appraise_waits(board, hand, melds, dora, kinds_of(need), kinds_of(need) & river != 0, in_riichi, figures, row)
    if discard != AS_IT_IS:
        hand[KIND[discard]] += 1
    return count_of(need) == 1


@helper
def _lay(board: Any, action: int, hand: np.ndarray, reds: int, melds: Melds) -> tuple[int, Melds, int, int]:
    """Takes a meld's tiles from `hand`. Returns the red fives that stay, the melds, the new dora, and barred kinds."""
    is_called = board.actor != board.seat
    kind = KIND[board.tile] if action < KAN else action - KAN
    lowest = kind - (action - CHI) if action < PON else kind
    dora = is_called * (board.dora[kind] + (board.tile >= KINDS))
    for other in range(lowest, lowest + 3 if action < PON else lowest + 1):
        count = np.int64(other != kind) if action < PON else 2 if action == PON else hand[kind]
        if count:
            hand[other] -= count
            dora += count * board.dora[other] + (reds >> other & 1)
            reds &= ~(1 << other)
    kan = moves.CLOSED_KAN if board.hand[kind] == 4 else moves.OPEN_KAN
    move = moves.CHI if action < PON else moves.PON if action == PON else kan
    return reds, with_meld(melds, move, lowest), dora, barred_after(kind, lowest, action < PON)


@helper
def _appraise_options(
    board: Any, table: np.ndarray, mask: np.ndarray, figures: np.ndarray, dangers: np.ndarray, rows: np.ndarray
) -> int:
    """Fills a row for each legal action, and returns how many. Riichi and calls are followed by their best discard."""
    seat = board.seat
    own_melds = melds_of(board, seat)
    winds = winds_of(board, seat)
    own_reds = count = 0
    for tile in range(KINDS, TILES):
        own_reds |= (board.tiles[tile] > 0) << KIND[tile]
    own_dora = melded_dora(board, seat, board.dora)
    weights = np.empty((2, TILES + 1, PLANS), np.float32)  # as the hand is, and after a meld
    trial = np.empty(WORTH_COLUMNS)
    hand = board.hand.copy()
    weigh(board, hand, own_reds, own_melds, winds, weights[0])
    for action in range(PASS + 1):
        if mask[action] and count < len(rows):
            row = rows[count]
            count += 1
            row[:] = 0
            reds, melds, dora, barred = own_reds, own_melds, 0, 0
            lays = CHI <= action < WIN
            if lays:
                reds, melds, dora, barred = _lay(board, action, hand, reds, melds)
                weigh(board, hand, reds, melds, winds, weights[1])
            in_riichi = action == RIICHI or board.riichi[seat] > 0
            first = action if action < TILES else 0 if action < KAN else AS_IT_IS
            best = -math.inf
            for tile in range(first, TILES if RIICHI <= action < KAN else first + 1):
                if tile != AS_IT_IS:
                    red = reds >> KIND[tile] & 1
                    held = red if tile >= KINDS else hand[tile] - red
                    if not held or barred >> KIND[tile] & 1:
                        continue
                found = weights[np.int64(lays)]
                is_ready = _appraise(
                    board, table, hand, reds, melds, own_dora + dora, tile, in_riichi, found, figures, dangers, trial
                )
                if (is_ready or action != RIICHI) and trial[GAIN] - trial[RISK] + trial[CHANCE] > best:
                    best = trial[GAIN] - trial[RISK] + trial[CHANCE]
                    row[:] = trial
            if action == WIN:
                row[CHANCE] = 1
                row[GAIN] = stakes.after_win(board, row[WORTH]) - figures[STANDING]
            hand[:] = board.hand
    return count


@helper
def _compare(rows: np.ndarray, figures: np.ndarray) -> None:
    most = -math.inf
    for row in rows:
        most = max(most, row[GAIN] - row[RISK])
    fastest = rows[:, SPEED].max()
    open_fastest = rows[:, OPEN_SPEED].max()
    figures[MOST_GAIN] = rows[:, GAIN].max()
    figures[MOST_CHANCE] = rows[:, CHANCE].max()
    figures[LEAST_RISK] = rows[:, RISK].min()
    for row in rows:
        row[SLOWER] = fastest - row[SPEED]
        row[OPEN_SLOWER] = open_fastest - row[OPEN_SPEED]
        row[POORER] = figures[MOST_GAIN] - row[GAIN]
        row[RISKIER] = row[RISK] - figures[LEAST_RISK]
        row[WORSE] = most - (row[GAIN] - row[RISK])


@helper
def _store(values: np.ndarray, ranges: np.ndarray, stored: np.ndarray) -> None:
    for column in range(len(values)):
        share = min(max((values[column] - ranges[column, 0]) / (ranges[column, 1] - ranges[column, 0]), 0.0), 1.0)
        stored[column] = int(255 * (math.sqrt(share) if ranges[column, 2] == ROOTED else share) + 0.5)


def worths_in(stored: np.ndarray) -> np.ndarray:
    """From an observation's rows of bytes."""
    least, most, rooted = WORTH_RANGES.T
    return least + (most - least) * (stored / 255) ** (1 + rooted)


@kernel
def observe(boards: np.ndarray, table: np.ndarray, rows: np.ndarray, mask: np.ndarray, seen: np.ndarray) -> None:
    """`seen` has the columns of the table's figures, and then those of each option."""
    figures = np.empty(TABLE_COLUMNS)
    dangers = np.empty((3, KINDS))
    worths = np.empty(((seen.shape[1] - TABLE_COLUMNS) // WORTH_COLUMNS, WORTH_COLUMNS))
    for row in rows:
        _assess_table(boards[row], figures, dangers)
        count = _appraise_options(boards[row], table, mask[row], figures, dangers, worths)
        _compare(worths[:count], figures)
        _store(figures, TABLE_RANGES, seen[row])
        for index in range(count):
            _store(worths[index], WORTH_RANGES, seen[row, TABLE_COLUMNS + index * WORTH_COLUMNS :])
