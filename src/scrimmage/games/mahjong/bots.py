"""Scripted players of mahjong. They see only what any agent sees, and leave nothing to chance."""

import numpy as np

from scrimmage.core.protocols import Choice, Turn
from scrimmage.games.mahjong import features
from scrimmage.games.mahjong.features import MOST_OPTIONS, OPTION_SIZES, OPTIONS_AT, STATE_AT
from scrimmage.games.mahjong.tiles import CHI, KAN, PASS, RIICHI, WIN
from scrimmage.kernels.jit import helper, kernel

_OPTION = len(OPTION_SIZES)
_NEVER = -(10**9)


class Scripted:
    """It wins and declares riichi when it can, and else discards for the lowest shanten, then the most ukeire.

    A cautious one also folds against a riichi unless it is ready, and calls for a hand that has a yaku.
    """

    memory_size = 0
    populations = 1

    def __init__(self, cautious: bool) -> None:
        self._cautious = cautious

    def act(self, turn: Turn) -> Choice:
        actions = _choose(turn.observation, self._cautious)
        return Choice(actions, np.zeros(len(actions), np.float32), turn.memory)


@helper
def _worth(option: np.ndarray, state: np.ndarray, cautious: bool) -> int | np.int64:
    action = np.int64(option[features.ACTION]) - 1
    speed = -np.int64(option[features.SHANTEN])
    folds = cautious and state[features.THREATS] > 0 and state[features.LEAST_SHANTEN] > 0
    if action in (WIN, RIICHI):
        return 10**7 * action
    if action < RIICHI:
        danger = np.int64(option[features.RIICHI_DANGER]) * folds
        return 10 * (1000 * (speed - 10 * danger) + np.int64(option[features.UKEIRE])) - np.int64(option[features.DORA])
    if action == PASS:
        return 1000 * speed + 999
    if cautious and CHI <= action < KAN and option[features.YAKU] and not folds:
        return 1000 * speed + np.int64(option[features.UKEIRE])
    return _NEVER


@kernel
def _choose(observation: np.ndarray, cautious: bool) -> np.ndarray:
    actions = np.zeros((len(observation), 1), np.float32)
    for row, seen in enumerate(observation):
        best: int | np.int64 = _NEVER
        for index in range(MOST_OPTIONS):
            option = seen[OPTIONS_AT + index * _OPTION :]
            worth = _worth(option, seen[STATE_AT:], cautious) if option[features.ACTION] else _NEVER
            if worth > best:
                best = worth
                actions[row, 0] = option[features.ACTION] - 1
    return actions
