"""The policy of a stored agent: each seat's network, its stacked frames, and the drawing of actions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays, Blob, under
from scrimmage.core.protocols import Choice, Turn
from scrimmage.kernels.sampling import sample
from scrimmage.nets.design import Blueprint, design_of
from scrimmage.nets.mlp import MlpActor


class _Member:
    def __init__(
        self, blueprint: Blueprint, weights: Arrays, greedy: bool, find_encoder: Callable[[str], Any], device: str
    ) -> None:
        self._actor: Any
        if blueprint.is_mlp:
            self._actor = MlpActor(blueprint, weights)
        else:
            from scrimmage.nets.module import ModuleActor  # PyTorch takes longer to import than many runs take

            self._actor = ModuleActor(blueprint, weights, find_encoder, device)
        self._blueprint, actions = blueprint, blueprint.role.actions
        self._choices, self._greedy = actions.choices, greedy or blueprint.head != "policy"
        self._log_std = weights["log_std"].reshape(actions.continuous)
        self._width, self._frames = blueprint.role.observations.width, blueprint.frames
        self._frame_memory, self.memory_size = blueprint.frame_memory, blueprint.memory_size
        self._has_critic = "critic.0.weight" in weights and not blueprint.overview

    def _stacked(self, turn: Turn) -> np.ndarray:
        latest = turn.observation[:, : self._width]
        if self._frames == 1:
            return latest
        begun, earlier = turn.memory[:, :1], turn.memory[:, 1 : self._frame_memory]
        return np.hstack([np.where(begun, earlier, np.tile(latest, self._frames - 1)), latest])

    def act(self, turn: Turn) -> Choice:
        inputs = self._stacked(turn)
        outputs, memory = self._actor(
            self._blueprint.read(inputs), turn.memory[:, self._frame_memory : self.memory_size]
        )
        if self._frames > 1:
            memory = np.hstack([np.ones_like(turn.memory[:, :1]), inputs[:, self._width :], memory])
        mask = self._blueprint.legal(turn.mask)
        return Choice(*sample(outputs, mask, self._choices, self._log_std, turn.key, self._greedy), memory)

    def values(self, turn: Turn) -> np.ndarray | float:
        inputs, memory = (
            self._blueprint.read(self._stacked(turn)),
            turn.memory[:, self._frame_memory : self.memory_size],
        )
        return self._actor.values(inputs, memory) if self._has_critic else np.nan


class NetworkPolicy:
    def __init__(
        self, agent: Blob, seating: list[int], greedy: bool, find_encoder: Callable[[str], Any], device: str = "cpu"
    ) -> None:
        networks, weights = design_of(agent).networks, agent.arrays()
        self._members = [
            _Member(blueprint, under(str(index), weights), greedy, find_encoder, device)
            for index, blueprint in enumerate(networks)
        ]
        self._seating, self.populations = np.array(seating), design_of(agent).populations
        self._action_width = max(networks[index].role.actions.width for index in set(seating))
        self.memory_size = max(member.memory_size for member in self._members)

    def _shares(self, turn: Turn) -> Iterator[tuple[_Member, np.ndarray, Turn]]:
        networks = self._seating[turn.seat] + turn.population % self.populations
        for index in np.unique(networks):
            rows = np.flatnonzero(networks == index)
            yield self._members[index], rows, Turn(*(part[rows] for part in turn))

    def act(self, turn: Turn) -> Choice:
        if len(self._members) == 1:
            return self._members[0].act(turn)
        count = len(turn.seat)
        choice = Choice(
            *(np.zeros(shape, np.float32) for shape in ((count, self._action_width), count, (count, self.memory_size)))
        )
        for member, rows, own in self._shares(turn):
            action, choice.log_prob[rows], memory = member.act(own)
            choice.action[rows, : action.shape[1]], choice.memory[rows, : memory.shape[1]] = action, memory
        return choice

    def values(self, turn: Turn) -> np.ndarray:
        """The critic's outputs. They are NaN without a critic, or for one that needs to see every seat."""
        values = np.empty(len(turn.seat))
        for member, rows, own in self._shares(turn):
            values[rows] = member.values(own)
        return values
