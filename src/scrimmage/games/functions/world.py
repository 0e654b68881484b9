"""Many games of a `CompiledGame`, each a record in one array."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.checks import check_range
from scrimmage.core.curriculum import Level
from scrimmage.core.errors import ContractError
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import Reached
from scrimmage.core.spec import Spec
from scrimmage.games.compiled import CompiledWorld
from scrimmage.games.functions.compiling import Kernels, explain
from scrimmage.games.functions.game import CompiledGame
from scrimmage.kernels.jit import kernel

FAULTS = (
    "game.mover is not one of its players, counted from 0",
    "game.mask is empty, though the game is not over. End it there, or add an action that passes",
    "its reward or observation holds NaN or an infinite value",
)


class Records:
    """Games that can be reset and stepped, and whose fields can be read as columns."""

    def __init__(self, game: CompiledGame, kernels: Kernels, count: int) -> None:
        self._game = game
        self._kernels = kernels
        self.all = np.zeros(count, game.blank.dtype)
        self._latest = game.blank.copy()
        self._at = np.zeros(1, np.int64)
        self.observation, self.mask, self.reward = (
            self.all[name].reshape(count, -1) for name in ("observation", "mask", "reward")
        )
        self.mover, self.over, self.ages, self.dice = (self.all[name] for name in ("mover", "over", "ages", "dice"))

    def reset(self, blank: np.ndarray, chosen: np.ndarray, seeds: np.ndarray) -> None:
        try:
            self._kernels.reset(self.all, blank, chosen, seeds, self._latest)
        except Exception as error:
            raise explain(error, self._game.reset, self._latest) from None

    def step(self, chosen: np.ndarray, actions: np.ndarray) -> None:
        self.reward[chosen] = 0
        try:
            self._kernels.step(self.all, chosen, actions, self._latest, self._at)
        except Exception as error:
            raise explain(error, self._game.step, self._latest, *actions[self._at[: len(actions)]]) from None


class FunctionWorld(CompiledWorld):
    frames_per_second = 4.0
    level: Level = ()  # of a curriculum, for the next episodes

    def __init__(self, game_at: Callable[[Level], CompiledGame], kernels: Kernels, spec: Spec, games: int) -> None:
        self._game_at = game_at
        self._game = game = game_at(())
        self._kernels = kernels
        self.spec = spec
        self.records = own = Records(game, kernels, games)
        kept = [*game.state, *["ages"] * bool(game.time_limit), *["dice"] * kernels.draws]
        super().__init__(games, **{name: own.all[name] for name in kept})
        view = self.view
        fields = own.observation, own.mask, own.reward, own.mover, own.over, own.ages, game.time_limit or 2**62
        shown = view.observation, view.mask, view.reward, view.acting, view.terminated, view.truncated, view.over
        self._show = partial(_show, *fields, *shown)
        self._firsts = np.arange(games) * game.players

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        self.records.reset(self._game_at(self.level).blank, games, seeds)
        _refuse(self._show(games, True))

    def step(self, actions: np.ndarray) -> None:
        rows = self.view.acting.nonzero()[0]
        games = rows // self._game.players
        self.records.step(games, self._game.role.actions.decode_batch(actions[rows]))
        _refuse(self._show(games, False))

    def positions(self, games: np.ndarray, slots: int) -> "_Copies":
        return _Copies(self._game, self._kernels, self.records.all[games], slots)

    def picture(self, game: int) -> Any:
        render = self._game.render
        return render and render(self.records.all[[game]].view(np.recarray)[0])

    def text(self, game: int, seat: int) -> str:
        drawn = None if self.spec.hidden else self.picture(game)
        return drawn if isinstance(drawn, str) else super().text(game, seat)

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        super().restore(carry)
        own = self.records
        own.mover[:] = self.view.acting.reshape(len(own.all), -1).argmax(1)
        own.observation[:] = self.view.observation[self._firsts + own.mover]
        own.mask[:, : self.spec.mask_width] = self.view.mask[self._firsts + own.mover]
        return True

    def _check_state(self, saved: Arrays) -> None:
        """A user's game checks its indices as it goes."""
        if limit := self._game.time_limit:
            check_range("ages", saved["ages"], 0, limit - 1)


class _Copies:
    def __init__(self, game: CompiledGame, kernels: Kernels, roots: np.ndarray, slots: int) -> None:
        self._game = game
        self._records = Records(game, kernels, slots)
        self._records.all[: len(roots)] = roots
        self._bytes = self._records.all.view(np.uint8).reshape(slots, -1)

    def play(self, sources: np.ndarray, moves: np.ndarray, targets: np.ndarray, keys: np.ndarray) -> Reached:
        own = self._records
        self._bytes[targets] = self._bytes[sources]
        own.dice[targets, 0] = keys
        own.dice[targets, 1] = 0
        own.step(targets.astype(np.int64), moves + self._game.role.actions.starts[0])
        is_over = own.over[targets] | (own.ages[targets] >= (self._game.time_limit or 2**62))
        movers = np.where(is_over, -1, own.mover[targets])
        mask = own.mask[targets] != 0
        _refuse(0 if (movers[~is_over] // self._game.players).any() else -1 if (mask.any(1) | is_over).all() else 1)
        shown = own.observation[targets].astype(np.float32, copy=False), mask
        return Reached(movers, *shown, own.reward[targets].astype(float), own.dice[targets, 1] > 0)


def _refuse(fault: int) -> None:
    if fault >= 0:
        raise ContractError(f"The game has left a position in which {FAULTS[fault]}.")


@kernel
def _show(
    observations: np.ndarray,
    masks: np.ndarray,
    rewards: np.ndarray,
    movers: np.ndarray,
    overs: np.ndarray,
    ages: np.ndarray,
    limit: int,
    observation: np.ndarray,
    mask: np.ndarray,
    reward: np.ndarray,
    acting: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    over: np.ndarray,
    games: np.ndarray,
    is_reset: bool,
) -> int:
    """Copies these games' fields into their rows of the view. Returns the number of one of the FAULTS, or -1."""
    players = rewards.shape[1]
    for row in range(0 if is_reset else len(reward)):
        reward[row] = 0
        terminated[row] = truncated[row] = False
    for game in games:
        is_won = overs[game] and not is_reset
        over[game] = is_won or ages[game] >= limit
        total = 0.0
        for player in range(players):
            row = game * players + player
            acting[row] = False
            if is_reset:
                for column in range(observation.shape[1]):
                    observation[row, column] = 0
            else:
                total += rewards[game, player]
                reward[row] = rewards[game, player]
                terminated[row] = is_won
                truncated[row] = over[game] and not is_won
        if not 0 <= movers[game] < players:
            return 0
        row = game * players + movers[game]
        acting[row] = not over[game]
        for column in range(0 if is_won and players > 1 else observation.shape[1]):
            observation[row, column] = observations[game, column]
            total += observations[game, column]
        has_move = not mask.shape[1]
        for column in range(0 if over[game] else mask.shape[1]):
            mask[row, column] = masks[game, column] != 0
            has_move |= mask[row, column]
        if not (has_move or over[game]):
            return 1
        if not np.isfinite(total):
            return 2
    return -1
