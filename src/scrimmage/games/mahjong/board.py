"""What one seat knows of a hand. It is only ever told what that seat can see."""

from typing import Any

import numpy as np

from scrimmage.games.mahjong import mjai
from scrimmage.games.mahjong.standings import STANDING
from scrimmage.games.mahjong.tiles import DORA_AFTER, HIDDEN, KIND, KINDS, NAMES, NUMBERS, TILES
from scrimmage.kernels.jit import helper, kernel, routine

NOTHING, DRAW, DISCARD, CHI, PON, OPEN_KAN, ADDED_KAN, CLOSED_KAN, DORA, RIICHI, ACCEPTED, END = range(12)
_TYPES: dict[type, int] = {
    mjai.Draw: DRAW, mjai.Discard: DISCARD, mjai.Chi: CHI, mjai.Pon: PON, mjai.OpenKan: OPEN_KAN,
    mjai.AddedKan: ADDED_KAN, mjai.ClosedKan: CLOSED_KAN, mjai.Dora: DORA, mjai.Riichi: RIICHI,
    mjai.RiichiAccepted: ACCEPTED, mjai.Win: END, mjai.NoWinner: END, mjai.EndHand: END, mjai.EndGame: END,
}  # fmt: skip
DECLARED, STANDS = 1, 2  # a riichi
AS_DRAWN, DECLARING, CALLED = 1, 2, 4  # the marks of a discard
HISTORY, WALL, RIVER = 16, 70, 32

# Arrays over players are indexed by seat.
BOARD = np.dtype(
    [
        *((name, "i8") for name in ("seat", "rounds", "dealer", "wind", "sticks", "wall", "kans", "marker_count")),
        *((name, "i8") for name in ("last", "actor", "tile")),  # the latest move
        ("after_kan", "i8"),
        ("barred", "i8"),  # the kinds that may not be discarded after a call
        ("hand", "i8", KINDS),
        ("tiles", "i8", TILES),  # the same, with the red fives apart
        ("seen", "i8", KINDS),
        ("dora", "i8", KINDS),
        ("markers", "i8", 5),
        ("scores", "i8", 4),
        ("riichi", "i8", 4),
        ("turns", "i8", 4),
        ("river", "i8", 4),
        ("from_hand", "i8", 4),  # the part of the river that was not discarded as it was drawn
        ("passed", "i8", 4),  # what went by since a player's hand could last change
        ("discarded_at", "u1", (4, KINDS)),
        ("discards", "u1", (4, RIVER)),  # tiles, in their order
        ("marks", "u1", (4, RIVER)),
        ("meld_count", "i8", 4),
        ("fed_by", "u1", (4, 4)),
        ("meld_types", "u1", (4, 4)),
        ("melds", "u1", (4, 4, 4)),  # tiles, and HIDDEN for the fourth of three
        ("history", "u1", (HISTORY, STANDING)),  # the latest hand is the last
    ],
    align=True,
)


def blank(count: int, rounds: int) -> np.ndarray:
    """The boards of so many seats, of one game after another."""
    boards = np.zeros(count, BOARD)
    boards["seat"] = np.arange(count) % 4
    boards["rounds"] = rounds
    return boards


def code(event: Any) -> int:
    """An event in the bytes of a number: its type, actor, whether it discards the draw, and up to four tiles."""
    if not (kind := _TYPES.get(type(event), NOTHING)):
        return NOTHING
    first = getattr(event, "pai", None) or getattr(event, "dora_marker", None)
    tiles = [NUMBERS[name] for name in (first, *getattr(event, "consumed", ())) if name]
    head = kind, getattr(event, "actor", 0) or 0, bool(getattr(event, "tsumogiri", False))
    return int.from_bytes(bytes([*head, *tiles, *[HIDDEN] * (4 - len(tiles))]), "little")


@helper
def packed(kind: int, actor: int, as_drawn: bool, tiles: int) -> int:
    """The same, from its parts."""
    return kind | actor << 8 | as_drawn << 16 | tiles << 24


def event_of(code: int, target: int) -> mjai.Event:
    """The reverse of `code`, for a move or a new dora."""
    kind, actor, as_drawn, *tiles = code.to_bytes(7, "little")
    first, *others = names = [NAMES[tile] for tile in tiles if tile != HIDDEN] or [""]
    consumed = names if kind == CLOSED_KAN else others
    parts = {"actor": actor, "target": target, "pai": first, "dora_marker": first, "consumed": consumed}
    parts["tsumogiri"] = bool(as_drawn)
    event: Any = next(event for event, own in _TYPES.items() if own == kind)
    return event(**{name: part for name, part in parts.items() if name in event.__struct_fields__})


def start(boards: np.ndarray, row: int, event: mjai.StartHand, standing: np.ndarray) -> bool:
    """Returns False if the seat's tiles are hidden or impossible."""
    seat = boards["seat"][row]
    tiles = np.array([NUMBERS[name] for name in (event.dora_marker, *event.tehais[seat])])
    setting = event.oya, "ESWN".index(event.bakaze), event.kyotaku or 0
    return _start(boards, row, tiles, np.array(event.scores), standing, *setting)


@kernel
def _start(
    boards: np.ndarray,
    row: int,
    tiles: np.ndarray,
    scores: np.ndarray,
    standing: np.ndarray,
    dealer: int,
    wind: int,
    sticks: int,
) -> bool:
    board = boards[row]
    board.dealer = dealer
    board.wind = wind
    board.sticks = sticks
    board.wall = WALL
    board.last = NOTHING
    board.kans = board.marker_count = board.after_kan = board.barred = 0
    board.hand[:] = board.tiles[:] = board.seen[:] = board.dora[:] = board.riichi[:] = board.turns[:] = 0
    board.river[:] = board.from_hand[:] = board.passed[:] = board.meld_count[:] = 0
    board.discarded_at[:] = board.marks[:] = board.meld_types[:] = 0
    for seat in range(4):
        board.scores[seat] = scores[seat]
    for hand, column in np.ndindex(HISTORY, STANDING):
        board.history[hand, column] = board.history[hand + 1, column] if hand + 1 < HISTORY else standing[column]
    sound = _reveal(board, tiles[0])
    for tile in tiles[1:]:
        sound = sound and _take(board, tile)
    return sound


@helper
def _reveal(board: Any, marker: int) -> bool:
    if board.marker_count == len(board.markers):
        return False
    board.markers[board.marker_count] = marker
    board.marker_count += 1
    board.seen[KIND[marker]] += 1
    board.dora[DORA_AFTER[KIND[marker]]] += 1
    return True


@helper
def _take(board: Any, tile: int) -> bool:
    if tile == HIDDEN or board.hand[KIND[tile]] == 4 or board.hand.sum() + 3 * board.meld_count[board.seat] >= 14:
        return False
    board.tiles[tile] += 1
    board.hand[KIND[tile]] += 1
    board.seen[KIND[tile]] += 1
    return True


@helper
def _show(board: Any, actor: int, tile: int) -> bool:
    """A tile leaves a player's hand."""
    if actor != board.seat:
        board.seen[KIND[tile]] += 1
    elif board.tiles[tile]:
        board.tiles[tile] -= 1
        board.hand[KIND[tile]] -= 1
    else:
        return False
    return True


@helper
def barred_after(called: int, lowest: int, is_run: bool) -> int:
    """A call may not be followed by the discard of a kind that would have completed the same two tiles."""
    barred = 1 << called
    if is_run and called == lowest and called % 9 < 6:
        barred |= 1 << called + 3
    if is_run and called == lowest + 2 and called % 9 > 2:
        barred |= 1 << called - 3
    return barred


@helper
def _meld(board: Any, kind: int, actor: int, tiles: int) -> bool:
    index = board.meld_count[actor]
    lowest = KINDS
    sound = True
    if index == 4:
        return False
    for place in range(4):
        board.melds[actor, index, place] = tile = tiles >> 8 * place & 255
        if tile != HIDDEN:
            lowest = min(lowest, KIND[tile])
            if place or kind == CLOSED_KAN:
                sound = sound and _show(board, actor, tile)
    board.meld_types[actor, index] = kind
    board.fed_by[actor, index] = actor if kind == CLOSED_KAN else board.actor
    if kind != CLOSED_KAN:
        board.marks[board.actor, max(min(board.turns[board.actor], RIVER) - 1, 0)] |= CALLED
    board.meld_count[actor] += 1
    board.barred = barred_after(KIND[tiles & 255], lowest, kind == CHI) if kind <= PON else 0
    return sound


@helper
def pon_of(board: Any, actor: int, kind: int) -> int:
    """Which of a player's melds is a pon of this kind, or -1."""
    for index in range(board.meld_count[actor]):
        if board.meld_types[actor, index] == PON and KIND[board.melds[actor, index, 0]] == kind:
            return index
    return -1


@helper
def is_closed(board: Any, player: int) -> bool:
    closed = True
    for index in range(board.meld_count[player]):
        closed &= board.meld_types[player, index] == CLOSED_KAN
    return closed


@helper
def unseen_of(board: Any, kind: int) -> int:
    return max(4 - board.seen[kind], 0)


@helper
def is_first_turn(board: Any, player: int) -> bool:
    return not board.turns[player] and not board.meld_count.any()


@helper
def _discard(board: Any, actor: int, tile: int, as_drawn: int) -> bool:
    kind = KIND[tile]
    place = min(board.turns[actor], RIVER - 1)
    board.discards[actor, place] = tile
    board.marks[actor, place] = AS_DRAWN * as_drawn | DECLARING * (board.riichi[actor] == DECLARED)
    board.turns[actor] += 1
    board.discarded_at[actor, kind] = min(board.turns[actor], 255)
    board.river[actor] |= 1 << kind
    board.from_hand[actor] |= (not as_drawn) << kind
    board.passed[actor] *= board.riichi[actor] == STANDS
    board.barred = board.after_kan = 0
    return _show(board, actor, tile)


@routine
def follow_one(board: Any, event: int) -> bool:
    kind = event & 255
    actor = event >> 8 & 255
    tile = event >> 24 & 255
    sound = True
    if kind == NOTHING:
        return True
    if kind == DORA:
        return _reveal(board, tile)
    if kind == ACCEPTED:
        board.riichi[actor] = STANDS
        board.scores[actor] -= 1000
        board.sticks += 1
        return True
    if board.last == DISCARD or board.last == ADDED_KAN:
        for player in range(4):
            board.passed[player] |= (player != board.actor) << KIND[board.tile]
    if kind == DRAW:
        board.wall -= 1
        sound = actor != board.seat or _take(board, tile)
    elif kind == DISCARD:
        sound = _discard(board, actor, tile, event >> 16 & 1)
    elif kind == RIICHI:
        board.riichi[actor] = DECLARED
    elif kind == ADDED_KAN:
        index = pon_of(board, actor, KIND[tile])
        sound = index >= 0 and _show(board, actor, tile)
        if sound:
            board.meld_types[actor, index] = ADDED_KAN
            board.melds[actor, index, 3] = tile
    elif kind != END:
        sound = _meld(board, kind, actor, event >> 24)
    if OPEN_KAN <= kind <= CLOSED_KAN:
        board.kans = board.kans + 1
        board.after_kan = 1
    board.last = kind
    board.actor = actor
    board.tile = board.tile if kind == RIICHI else tile
    return sound


@kernel
def follow(boards: np.ndarray, event: int) -> bool:
    """Tells the first board. Returns False if the event does not fit what that holds."""
    return follow_one(boards[0], event)
