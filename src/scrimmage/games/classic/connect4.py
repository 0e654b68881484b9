"""Connect Four, with the spaces and seats of PettingZoo's, and an alpha-beta bot.

A player's discs are the bits of an integer: 7 to a column from the bottom up, the seventh always clear.
"""

from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.checks import check_range, require
from scrimmage.core.protocols import Choice, Turn
from scrimmage.core.sketch import sketch
from scrimmage.core.spaces import Box, Group, discrete
from scrimmage.core.spec import Rules, Seat, Spec
from scrimmage.games.functions.compiling import our_kernels
from scrimmage.games.functions.game import CompiledGame
from scrimmage.games.functions.world import FunctionWorld
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import uniform

ROWS, COLUMNS = 6, 7
MOST_DEPTH = 12
_FULL = sum(((1 << ROWS) - 1) << 7 * column for column in range(COLUMNS))
_CENTRE_FIRST = (3, 2, 4, 1, 5, 0, 6)
_BITS = 7 * np.arange(COLUMNS) + np.arange(ROWS)[::-1, None]  # of each cell of an observation
_WIN = 1000


def _lines_through_cells() -> np.ndarray:
    lines = np.zeros(7 * COLUMNS, np.int64)
    for start in range(7 * COLUMNS):
        for step in (1, 6, 7, 8):
            cells = [start + step * index for index in range(4)]
            if all(_FULL >> cell & 1 for cell in cells):
                lines[cells] += 1
    return lines


_LINES = _lines_through_cells()
_SEEN = Group(
    "Dict",
    ("action_mask", "observation"),
    (Box((COLUMNS,), "int8", (0,), (1,)), Box((ROWS, COLUMNS, 2), "int8", (0,), (1,))),
)


def reset(game: Any) -> None:
    _show(game)


def step(game: Any, column: int) -> None:
    seat = game.mover
    disc = _landing(game.discs[0] | game.discs[1], column)
    game.discs[seat] |= disc
    gain = 1.0 if _has_four(game.discs[seat]) else 0.0 if disc else -1.0  # a full column forfeits the game
    game.reward[seat] = gain
    game.reward[1 - seat] = -gain if gain > 0 else 0.0
    game.over = gain != 0 or game.discs[0] | game.discs[1] == _FULL
    game.mover = 1 - seat
    _show(game)


@helper
def _show(game: Any) -> None:
    """The observation is a Dict, and so one flat row: the mask, and then the planes."""
    own = game.discs[game.mover]
    other = game.discs[1 - game.mover]
    observation = game.observation
    for column in range(COLUMNS):
        observation[column] = game.mask[column] = _landing(own | other, column) != 0
        for row in range(ROWS):
            at = COLUMNS + 2 * (row * COLUMNS + column)
            observation[at] = own & _cell(row, column) != 0
            observation[at + 1] = other & _cell(row, column) != 0


_STATE = {"discs": np.zeros(2, np.int64)}
_GAME = CompiledGame(reset, step, state=_STATE, observation_space=_SEEN, action_space=discrete(COLUMNS), players=2)
_KERNELS = our_kernels(_GAME)


class ConnectFour(FunctionWorld):
    spec = Spec(
        (_GAME.role,),
        (Seat("player_0", "player", 0), Seat("player_1", "player", 0)),
        turn_based=True,
        competitive=True,
        time_limit=ROWS * COLUMNS,
        rules=Rules(length=21.0, effort=0.03, win=1.0, zero_sum=True),
    )
    frames_per_second = 2

    def __init__(self, games: int) -> None:
        super().__init__(lambda _: _GAME, _KERNELS, self.spec, games)
        self._discs = self.records.all["discs"]

    @classmethod
    def showing(cls, observations: np.ndarray, seat: int) -> "ConnectFour":
        """A world in whose games the seat is to move, and sees these rows."""
        world = cls(len(observations))
        planes = observations[:, COLUMNS:].reshape(-1, ROWS, COLUMNS, 2) != 0
        world._discs[:, [seat, 1 - seat]] = (planes << _BITS[..., None]).sum((1, 2))
        world.records.mover[:] = seat
        world.view.acting[seat::2] = True
        return world

    def _planes(self, game: int) -> np.ndarray:
        return self._discs[game] >> _BITS[..., None] & 1

    def picture(self, game: int) -> np.ndarray:
        from scrimmage.games.canvas import BLUE, PAPER, RED, YELLOW, Canvas

        canvas = Canvas(40 * COLUMNS + 8, 40 * ROWS + 8, BLUE)
        colours = self._planes(game) @ [1, 2]
        for (row, column), colour in np.ndenumerate(colours):
            canvas.disc(40 * column + 24, 40 * row + 24, 16, (PAPER, RED, YELLOW)[colour])
        return canvas.pixels()

    def text(self, game: int, seat: int) -> str:
        return sketch(self._planes(game)[..., [seat, 1 - seat]], COLUMNS)

    def _check_state(self, saved: Arrays) -> None:
        first, second = saved["discs"].T
        require(not (first & second).any() and not ((first | second) & ~_FULL).any(), "a disc is off the board")
        taken = first | second
        require(not (taken >> 1 & _FULL & ~taken).any(), "a disc floats")
        check_range("an observation", saved["observation"], 0, 1)


class AlphaBeta:
    """Looks `depth` moves ahead, and picks at random among the moves that do best.

    A position that is not decided by then is worth the lines of four through each own disc, less the other's.
    """

    memory_size = 0
    populations = 1

    def __init__(self, depth: int) -> None:
        self._depth = depth

    def act(self, turn: Turn) -> Choice:
        actions = _best_moves(turn.observation, self._depth, turn.key)
        return Choice(actions, np.zeros(len(actions), np.float32), turn.memory)


@helper
def _cell(row: int, column: int) -> int:
    """The bit of a cell, with row 0 at the top as in an observation."""
    return 1 << (7 * column + ROWS - 1 - row)


@helper
def _landing(taken: int, column: int) -> int:
    """The bit that a disc dropped in the column takes, or 0 if it is full."""
    return (taken + (1 << 7 * column)) & (((1 << ROWS) - 1) << 7 * column)


@helper
def _has_four(discs: int) -> bool:
    for step in (1, 6, 7, 8):
        pairs = discs & (discs >> step)
        if pairs & (pairs >> 2 * step):
            return True
    return False


@helper
def _worth(own: int, other: int, column: int, depth: int, floor: int, ceiling: int) -> int:
    """Negamax: the worth of a move to its player, exact between the bounds. Sooner wins are worth more."""
    own |= _landing(own | other, column)
    if _has_four(own):
        return _WIN + depth
    if own | other == _FULL:
        return 0
    if depth == 1:
        lead = 0
        for cell in range(len(_LINES)):
            lead += _LINES[cell] * ((own >> cell & 1) - (other >> cell & 1))
        return lead
    for reply in _CENTRE_FIRST:
        if _landing(own | other, reply):
            ceiling = min(ceiling, -_worth(other, own, reply, depth - 1, -ceiling, -floor))
            if ceiling <= floor:
                break
    return ceiling


@kernel
def _best_moves(observation: np.ndarray, depth: int, keys: np.ndarray) -> np.ndarray:
    actions = np.empty((len(observation), 1), np.float32)
    for index in range(len(observation)):
        own = other = 0
        for row in range(ROWS):
            for column in range(COLUMNS):
                at = COLUMNS + 2 * (row * COLUMNS + column)
                own |= _cell(row, column) * int(observation[index, at])
                other |= _cell(row, column) * int(observation[index, at + 1])
        best = -np.inf
        limit = 2 * _WIN
        for column in range(COLUMNS):
            if _landing(own | other, column):
                worth = _worth(own, other, column, depth, -limit, limit) + 0.5 * uniform(keys[index], column)
                if worth > best:
                    best = worth
                    actions[index, 0] = column
    return actions
