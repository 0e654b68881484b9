"""Connect Four, with the spaces and seats of PettingZoo's, and an alpha-beta bot.

A player's discs are the bits of an integer: 7 to a column from the bottom up, the seventh always clear.
"""

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.checks import check_range, require
from scrimmage.core.protocols import Choice, Reached, Turn
from scrimmage.core.sketch import sketch
from scrimmage.core.spaces import Box, Group, discrete
from scrimmage.core.spec import Role, Rules, Seat, Spec
from scrimmage.games.compiled import CompiledWorld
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


class ConnectFour(CompiledWorld):
    spec = Spec(
        (Role(_SEEN, discrete(COLUMNS)),),
        (Seat("player_0", "player", 0), Seat("player_1", "player", 0)),
        turn_based=True,
        competitive=True,
        time_limit=ROWS * COLUMNS,
        rules=Rules(length=21.0, effort=0.03, win=1.0, zero_sum=True),
    )
    frames_per_second = 2

    def __init__(self, games: int) -> None:
        self._discs = np.zeros((games, 2), np.int64)
        super().__init__(games, discs=self._discs)

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        _reset(self._discs, games, self.view.observation, self.view.mask, self.view.acting, self.view.over)

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        _step(self._discs, actions, view.observation, view.mask, view.acting, view.reward, view.terminated, view.over)

    def positions(self, games: np.ndarray, slots: int) -> "Boards":
        return Boards(self._discs[games], self.view.acting[2 * games + 1], slots)

    @classmethod
    def showing(cls, observations: np.ndarray, seat: int) -> "ConnectFour":
        """A world in whose games the seat is to move, and sees these rows."""
        world = cls(len(observations))
        planes = observations[:, COLUMNS:].reshape(-1, ROWS, COLUMNS, 2) != 0
        world._discs[:, [seat, 1 - seat]] = (planes << _BITS[..., None]).sum((1, 2))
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


class Boards:
    """Positions, each as the discs of both seats and the seat to move."""

    def __init__(self, discs: np.ndarray, movers: np.ndarray, slots: int) -> None:
        self._boards = np.empty((slots, 3), np.int64)
        self._boards[: len(discs)] = np.column_stack([discs, movers])

    def play(self, sources: np.ndarray, moves: np.ndarray, targets: np.ndarray, keys: np.ndarray) -> Reached:
        return Reached(*_play(self._boards, sources, moves, targets))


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
def _show(own: int, other: int, seat_row: int, observation: np.ndarray, mask: np.ndarray) -> None:
    for column in range(COLUMNS):
        observation[seat_row, column] = mask[seat_row, column] = _landing(own | other, column) != 0
        for row in range(ROWS):
            at = COLUMNS + 2 * (row * COLUMNS + column)
            observation[seat_row, at] = own & _cell(row, column) != 0
            observation[seat_row, at + 1] = other & _cell(row, column) != 0


@kernel
def _reset(
    discs: np.ndarray,
    games: np.ndarray,
    observation: np.ndarray,
    mask: np.ndarray,
    acting: np.ndarray,
    over: np.ndarray,
) -> None:
    for game in games:
        discs[game, 0] = discs[game, 1] = 0
        over[game] = acting[2 * game + 1] = False
        observation[2 * game + 1] = 0
        acting[2 * game] = True
        _show(discs[game, 0], discs[game, 1], 2 * game, observation, mask)


@kernel
def _step(
    discs: np.ndarray,
    actions: np.ndarray,
    observation: np.ndarray,
    mask: np.ndarray,
    acting: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    over: np.ndarray,
) -> None:
    reward[:] = 0.0
    terminated[:] = False
    for game in range(len(discs)):
        if over[game]:
            continue
        seat = 0 if acting[2 * game] else 1
        mover = 2 * game + seat
        waiter = 2 * game + 1 - seat
        disc = _landing(discs[game, 0] | discs[game, 1], int(actions[mover, 0]))
        discs[game, seat] |= disc
        own = discs[game, seat]
        other = discs[game, 1 - seat]
        acting[mover] = False
        if _has_four(own):
            reward[mover] = 1.0
            reward[waiter] = -1.0
        elif not disc:
            reward[mover] = -1.0  # a full column forfeits the game
        elif own | other != _FULL:
            acting[waiter] = True
            _show(other, own, waiter, observation, mask)
            continue
        terminated[mover] = terminated[waiter] = over[game] = True


@kernel
def _play(boards: np.ndarray, sources: np.ndarray, moves: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    count = len(moves)
    mover = np.empty(count, np.int64)
    observation = np.empty((count, COLUMNS + 2 * ROWS * COLUMNS), np.float32)
    mask = np.empty((count, COLUMNS), np.bool_)
    reward = np.zeros((count, 2))
    for row in range(count):
        seat = boards[sources[row], 2]
        own = boards[sources[row], seat]
        other = boards[sources[row], 1 - seat]
        disc = _landing(own | other, moves[row])
        own |= disc
        boards[targets[row], seat] = own
        boards[targets[row], 1 - seat] = other
        boards[targets[row], 2] = 1 - seat
        gain = 1.0 if _has_four(own) else 0.0 if disc else -1.0
        reward[row, seat] = gain
        reward[row, 1 - seat] = -gain
        mover[row] = -1 if gain or own | other == _FULL else 1 - seat
        _show(other, own, row, observation, mask)
    return mover, observation, mask, reward, np.zeros(count, np.bool_)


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
