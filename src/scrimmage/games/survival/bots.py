"""Scripted players of survival. They see only what any agent sees."""

import numpy as np

from scrimmage.core.protocols import Choice, Turn
from scrimmage.games.survival import senses
from scrimmage.games.survival.rules import DOWNS, MELEE, RIGHTS
from scrimmage.games.survival.senses import FEATURES, MOVES, ROWS, SIDE, SIGHT, TARGETS, TILES, WAYS
from scrimmage.games.survival.terrain import LAVA
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import uniform


class Scripted:
    """It walks at random, but not into lava. It may also forage, and also fight."""

    memory_size = 0
    populations = 1

    def __init__(self, forages: bool = False, fights: bool = False) -> None:
        self._forages = forages
        self._fights = fights

    def act(self, turn: Turn) -> Choice:
        actions = _choose(turn.observation, turn.mask, turn.key, self._forages, self._fights)
        return Choice(actions, np.zeros(len(actions), np.float32), turn.memory)


@kernel
def _choose(observation: np.ndarray, mask: np.ndarray, keys: np.ndarray, forages: bool, fights: bool) -> np.ndarray:
    actions = np.zeros((len(observation), 3), np.float32)
    centre = SIGHT * SIDE + SIGHT
    for agent, row in enumerate(observation):
        # Its best move is to whichever it has less of, the nearest forest or shore. Ties are random.
        ways = WAYS + MOVES * (row[senses.FOOD] > row[senses.DRINK])
        best = np.inf
        for move in range(MOVES):
            steps = (row[ways + move] if forages else 0) + uniform(keys[agent], move)
            if steps < best and row[TILES + centre + DOWNS[move] * SIDE + RIGHTS[move]] != LAVA:
                best = steps
                actions[agent, 0] = move

        # The weakest stranger in range, with the strongest style that reaches it.
        weakest = 256
        for index in range(1, ROWS if fights else 0):
            other = row[index * FEATURES :]
            if mask[agent, TARGETS + index] and not other[senses.KIN] and other[senses.HEALTH] < weakest:
                gap = max(abs(np.int64(other[senses.DOWN]) - SIGHT), abs(np.int64(other[senses.RIGHT]) - SIGHT))
                weakest = other[senses.HEALTH]
                actions[agent, 1] = max(int(gap) - 1, MELEE)
                actions[agent, 2] = index
    return actions
