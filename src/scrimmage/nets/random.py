"""A policy that picks uniformly among the legal actions."""

import numpy as np

from scrimmage.core.protocols import Choice, Turn
from scrimmage.core.spec import Spec
from scrimmage.kernels.sampling import sample_uniformly


class RandomPolicy:
    memory_size = 0
    populations = 1

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def act(self, turn: Turn) -> Choice:
        actions = np.zeros((len(turn.seat), self._spec.action_width), np.float32)
        for index, role in enumerate(self._spec.roles):
            rows = np.flatnonzero(self._spec.seat_roles[turn.seat] == index)
            layout = role.actions
            drawn = sample_uniformly(turn.mask[rows], layout.choices, layout.continuous, turn.key[rows])
            actions[rows, : layout.width] = drawn
        return Choice(actions, np.zeros(len(actions), np.float32), turn.memory)
