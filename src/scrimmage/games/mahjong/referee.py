"""The play of a hand: it draws from the wall, tells each seat's board what that may see, and weighs the claims."""

from typing import Any

import numpy as np

from scrimmage.games.mahjong import board as moves
from scrimmage.games.mahjong import results
from scrimmage.games.mahjong.board import DECLARED, STANDS, packed
from scrimmage.games.mahjong.results import FIRST_MARKER
from scrimmage.games.mahjong.rules import fill_mask, has_ended_by_kans
from scrimmage.games.mahjong.tiles import (
    ABORT,
    ACTIONS,
    CHI,
    HIDDEN,
    KAN,
    KIND,
    PASS,
    PON,
    RED,
    RIICHI,
    WIN,
    WIND_SET,
)
from scrimmage.kernels.jit import helper, kernel, routine

WALL_TILES, DEALT = 136, 52
_UNDECIDED = -1
_NO_TILES = HIDDEN * 0x01010101

# What no seat knows of a game, and what is left to do in it.
GAME = np.dtype(
    [
        *((name, "i8") for name in ("round", "honba", "sticks", "is_over")),  # with `scores`: as the next hand begins
        ("scores", "i8", 4),
        ("wall", "u1", WALL_TILES),
        ("seat", "i8"),  # that has to choose
        ("masks", "u1", (4, ACTIONS)),
        ("chosen", "i8", 4),
        ("owed", "i8"),  # the marker of an open kan is turned only with the next discard or kan
        ("one_shot", "i8", 4),  # ippatsu
        ("double", "i8", 4),  # a riichi on the first turn
        ("ending", "i8"),  # 0 while the hand goes on
        ("winners", "i8", 2),  # or -1
        ("deltas", "i8", (2, 4)),  # of each win, or of the draw
        ("told", "i8"),
        ("events", "i8", 256),
    ],
    align=True,
)


@routine
def _tell(game: Any, boards: np.ndarray, kind: int, actor: int, tiles: int, as_drawn: bool) -> None:
    game.events[game.told] = event = packed(kind, actor, as_drawn, tiles)
    game.told += 1
    for seat in range(4):
        is_hidden = kind == moves.DRAW and seat != actor
        moves.follow_one(boards[seat], packed(kind, actor, False, _NO_TILES) if is_hidden else event)


@helper
def _say(game: Any, boards: np.ndarray, kind: int, actor: int, tiles: int) -> None:
    _tell(game, boards, kind, actor, tiles, False)


@helper
def _before(tile: int, tiles: int) -> int:
    return (tiles << 8 | tile) & 0xFFFFFFFF


@routine
def _with_held(board: Any, kind: int, count: int, tiles: int) -> int:
    """Puts so many of a seat's tiles of a kind before others. A meld takes a red five where it can."""
    for index in range(count):
        tiles = _before(RED[kind] if index == count - 1 and board.tiles[RED[kind]] else kind, tiles)
    return tiles


@routine
def _turn_markers(game: Any, boards: np.ndarray) -> None:
    for _ in range(game.owed):
        _say(game, boards, moves.DORA, 0, _before(game.wall[FIRST_MARKER - 2 * boards[0].marker_count], _NO_TILES))
    game.owed = 0


@routine
def _draw(game: Any, boards: np.ndarray, seat: int) -> None:
    board = boards[0]
    at = WALL_TILES - board.kans if board.after_kan else DEALT + moves.WALL - board.wall - board.kans
    _say(game, boards, moves.DRAW, seat, _before(game.wall[at], _NO_TILES))


@helper
def _take_turn(game: Any, boards: np.ndarray, seat: int, action: int) -> None:
    board = boards[seat]
    if action == WIN:
        results.settle_wins(game, boards, 1 << seat)
    elif action == ABORT:
        results.abort(game, boards, results.NINE_ORPHANS)
    elif action == RIICHI:
        game.double[seat] = moves.is_first_turn(board, seat)
        _say(game, boards, moves.RIICHI, seat, _NO_TILES)
    elif action < RIICHI:
        as_drawn = action == board.tile and board.last in (moves.DRAW, moves.RIICHI)
        game.one_shot[seat] = board.riichi[seat] == DECLARED
        _turn_markers(game, boards)
        _tell(game, boards, moves.DISCARD, seat, _before(action, _NO_TILES), as_drawn)
    elif board.hand[action - KAN] == 4:
        _say(game, boards, moves.CLOSED_KAN, seat, _with_held(board, action - KAN, 4, _NO_TILES))
        game.one_shot[:] = 0
        game.owed += 1
        _turn_markers(game, boards)
        _draw(game, boards, seat)
    else:
        pon = board.melds[seat, moves.pon_of(board, seat, action - KAN)]
        tiles = _before(pon[0], _before(pon[1], _before(pon[2], _NO_TILES)))
        _say(game, boards, moves.ADDED_KAN, seat, _with_held(board, action - KAN, 1, tiles))


@helper
def _call(game: Any, boards: np.ndarray, seat: int, action: int) -> None:
    board = boards[seat]
    kind = KIND[board.tile]
    tiles = _NO_TILES
    if action < PON:
        for other in range(kind - (action - CHI) + 2, kind - (action - CHI) - 1, -1):
            tiles = _with_held(board, other, int(other != kind), tiles)
    else:
        tiles = _with_held(board, kind, 2 if action == PON else 3, tiles)
    move = moves.CHI if action < PON else moves.PON if action == PON else moves.OPEN_KAN
    _say(game, boards, move, seat, _before(board.tile, tiles))
    game.one_shot[:] = 0
    if move == moves.OPEN_KAN:
        game.owed = 1
        _draw(game, boards, seat)


@helper
def _abortive_draw(board: Any) -> int:
    """After a discard that nobody has won on."""
    is_alike = board.river[0] & WIND_SET != 0
    for player in range(4):
        is_alike &= board.turns[player] == 1 and board.river[player] == board.river[0] and not board.meld_count[player]
    if is_alike:
        return results.FOUR_WINDS
    return results.FOUR_RIICHI if board.riichi.min() == STANDS else results.FOUR_KANS * has_ended_by_kans(board)


@helper
def _weigh_claims(game: Any, boards: np.ndarray, table: np.ndarray) -> None:
    board = boards[0]
    actor = board.actor
    winners = 0
    caller = -1
    for seat in range(4):
        winners |= (game.chosen[seat] == WIN) << seat
        if game.chosen[seat] < WIN and (caller < 0 or game.chosen[seat] >= PON):
            caller = seat
    if winners | 1 << actor == 15:
        results.abort(game, boards, results.THREE_WINS)
    elif winners:
        results.settle_wins(game, boards, winners)
    elif board.last == moves.ADDED_KAN:
        game.one_shot[:] = 0
        _turn_markers(game, boards)
        game.owed = 1
        _draw(game, boards, actor)
    else:
        if board.riichi[actor] == DECLARED:
            _say(game, boards, moves.ACCEPTED, actor, _NO_TILES)
        ending = _abortive_draw(board)
        if ending:
            results.abort(game, boards, ending)
        elif caller >= 0:
            _call(game, boards, caller, game.chosen[caller])
        elif board.wall:
            _draw(game, boards, (actor + 1) % 4)
        else:
            results.settle_draw(game, boards, table)


@helper
def _ask(game: Any, boards: np.ndarray, table: np.ndarray) -> None:
    """A seat with one legal action plays it unasked."""
    for seat in range(4):
        mask = game.masks[seat]
        count = fill_mask(boards[seat], table, mask)
        game.chosen[seat] = _UNDECIDED if count > 1 else mask.argmax() if count else PASS


@routine
def _go_on(game: Any, boards: np.ndarray, table: np.ndarray) -> None:
    """Until a seat has a choice, or the hand has ended. No seat learns what another claims."""
    while not game.ending:
        game.seat = game.chosen.argmin()
        board = boards[0]
        if game.chosen[game.seat] == _UNDECIDED:
            return
        if not game.told:
            _draw(game, boards, board.dealer)
        elif board.last in (moves.DISCARD, moves.ADDED_KAN):
            _weigh_claims(game, boards, table)
        else:
            _take_turn(game, boards, board.actor, game.chosen[board.actor])
        _ask(game, boards, table)


@kernel
def play(games: np.ndarray, boards: np.ndarray, table: np.ndarray, indices: np.ndarray, actions: np.ndarray) -> int:
    """Plays an action in each of some games. If one is illegal, it plays none, and returns its place. Otherwise -1.

    Without actions it begins their hands, whose walls are set and whose boards have been dealt to.
    """
    for place, action in enumerate(actions):
        game = games[indices[place]]
        if game.ending or not 0 <= action < ACTIONS or not game.masks[game.seat, action]:
            return place
    for place, index in enumerate(indices):
        game = games[index]
        if len(actions):
            game.chosen[game.seat] = actions[place]
        else:
            game.ending = game.told = game.owed = 0
            game.one_shot[:] = game.double[:] = game.chosen[:] = game.deltas[:] = 0
            game.winners[:] = -1
        _go_on(game, boards[4 * index : 4 * index + 4], table)
    return -1
