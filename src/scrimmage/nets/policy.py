"""The policy of a stored agent: each seat's network, its stacked frames, and the drawing of actions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays, Blob, under
from scrimmage.core.protocols import Choice, Turn, ValueUnits
from scrimmage.kernels.elementary import exp_of
from scrimmage.kernels.noise import draws
from scrimmage.kernels.sampling import sample
from scrimmage.nets.design import Blueprint, design_of
from scrimmage.nets.distributions import SquashedGaussian
from scrimmage.nets.mlp import MlpActor, has_own_critic

# From a network's outputs, the mask, each choice's count of options and the keys: the logits and the mask to draw by.
Adjust = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
# From the keys and a count: so many standard normal numbers for each, as a squashed policy's noise.
Draw = Callable[[np.ndarray, int], np.ndarray]


class NetworkActor:
    """A network, with the weights of each of its populations."""

    def __init__(
        self,
        blueprint: Blueprint,
        populations: list[Arrays],
        greedy: bool,
        find_encoder: Callable[[str], Any],
        device: str,
    ) -> None:
        self._actor: Any
        if blueprint.model:
            from scrimmage.nets.planning.searcher import Searcher

            self._actor = Searcher(blueprint, populations[0], greedy, find_encoder, device)
        elif blueprint.is_mlp:
            self._actor = MlpActor(blueprint, populations)
        else:
            from scrimmage.nets.torch_actor import ModuleActor  # PyTorch takes longer to import than many runs take

            self._actor = ModuleActor(blueprint, populations, find_encoder, device)
        self._blueprint = blueprint
        actions = blueprint.role.actions
        self._choices = actions.choices
        self._greedy = greedy or blueprint.learns_values
        self._log_stds = [own["log_std"].reshape(actions.continuous) for own in populations]
        self._width = blueprint.role.observations.width
        self._frames = blueprint.frames
        self._frame_memory = blueprint.frame_memory
        self.memory_size = blueprint.memory_size
        self._has_critic = has_own_critic(blueprint, populations[0])

    def _stacked(self, turn: Turn) -> np.ndarray:
        latest = turn.observation[:, : self._width]
        if self._frames == 1:
            return latest
        begun = turn.memory[:, :1]
        earlier = turn.memory[:, 1 : self._frame_memory]
        return np.hstack([np.where(begun, earlier, np.tile(latest, self._frames - 1)), latest])

    def _ask(self, stacks: np.ndarray, turn: Turn, critic: bool) -> tuple[np.ndarray, np.ndarray]:
        memory = turn.memory[:, self._frame_memory : self.memory_size]
        count = len(self._log_stds)
        return self._actor(self._blueprint.read(stacks), memory, turn.population % count if count > 1 else None, critic)

    def act(self, turn: Turn, adjust: Adjust | None, draw: Draw | None) -> Choice:
        stacks = self._stacked(turn)
        mask = self._blueprint.legal(turn.mask)
        if self._blueprint.model:
            choice = self._plan(stacks, mask, turn)
        else:
            choice = self._sample(stacks, mask, turn, adjust, draw)
        if self._frames == 1:
            return choice
        memory = np.hstack([np.ones_like(turn.memory[:, :1]), stacks[:, self._width :], choice.memory])
        return choice._replace(memory=memory)

    def _plan(self, stacks: np.ndarray, mask: np.ndarray, turn: Turn) -> Choice:
        action, note, _ = self._actor.search(self._blueprint.read(stacks), mask, turn.key)
        return Choice(action, np.zeros(len(action), np.float32), turn.memory[:, :0], note)

    def _sample(
        self, stacks: np.ndarray, mask: np.ndarray, turn: Turn, adjust: Adjust | None, draw: Draw | None
    ) -> Choice:
        outputs, memory = self._ask(stacks, turn, False)
        first, *others = self._log_stds
        if axes := self._blueprint.acted:
            noise = draw(turn.key, axes) if draw else draws(turn.key, axes, False) * (not self._greedy)
            drawn = SquashedGaussian(outputs, noise)
            return Choice(drawn.action, drawn.log_prob, memory)
        if adjust:
            outputs, mask = adjust(outputs, mask, self._choices, turn.key)
        action, log_prob = sample(outputs, mask, self._choices, first, turn.key, self._greedy and not adjust)
        if self._blueprint.own_actor and self._actor.samples_itself and len(first) and not self._greedy:
            noise, _ = sample(np.zeros_like(outputs), mask, self._choices, np.zeros_like(first), turn.key, False)
            continuous = slice(len(self._choices), None)
            action[:, continuous] = self._actor.sample(
                self._blueprint.read(stacks), noise[:, continuous], int(turn.key[0])
            )
            log_prob[:] = 0  # which only the actor could tell
        for index, log_std in enumerate(others if len(first) else (), 1):  # continuous actions have their own spreads
            rows = turn.population == index
            action[rows], log_prob[rows] = sample(
                outputs[rows], mask[rows], self._choices, log_std, turn.key[rows], self._greedy
            )
        return Choice(action, log_prob, memory)

    def probabilities(self, turn: Turn) -> np.ndarray:
        """[rows, options]: within each choice they add up to 1. A network of values gives that to its best option."""
        blueprint = self._blueprint
        stacks = self._stacked(turn)
        mask = blueprint.legal(turn.mask)
        options = blueprint.role.actions.options
        if blueprint.model:
            return self._actor.search(blueprint.read(stacks), mask, turn.key).note[:, 1 : 1 + options]
        found = []
        for scores in self._by_choice(
            np.where(mask[:, :options], self._ask(stacks, turn, False)[0][:, :options], -np.inf)
        ):
            if not blueprint.learns_values:
                weights = exp_of(scores - scores.max(1, keepdims=True))
            else:
                weights = np.arange(scores.shape[1]) == scores.argmax(1)[:, None]
            found.append(weights / weights.sum(1, keepdims=True))
        return np.hstack(found, dtype=np.float32)

    def _by_choice(self, columns: np.ndarray) -> list[np.ndarray]:
        return np.split(columns, self._choices.cumsum()[:-1], 1)

    def returns(self, turn: Turn, units: ValueUnits) -> np.ndarray:
        """The discounted return that it expects: the critic's, or else the value of the best legal action."""
        blueprint = self._blueprint
        options = self._blueprint.role.actions.options
        if not blueprint.learns_values:
            return np.asarray(self.values(turn)) * units.scale + units.offset
        outputs = self._ask(self._stacked(turn), turn, False)[0]
        mask = blueprint.legal(turn.mask)[:, :options]
        value = outputs[:, options:].sum(1)
        for scores, legal in zip(self._by_choice(outputs[:, :options]), self._by_choice(mask), strict=True):
            value += scores.max(1, where=legal, initial=-np.inf)
            if blueprint.head == "dueling":
                value -= scores.mean(1, where=legal if units.legal_mean else True)
        return value * units.scale + units.offset

    def judge(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a search: the logits, and the returns that it expects for the mover and perhaps for the next seats."""
        blueprint = self._blueprint
        assert blueprint.lookahead
        inputs = blueprint.read(observations[:, : self._width])
        nothing = np.zeros((len(inputs), 0), np.float32)
        population = np.zeros(len(inputs), np.int64)
        outputs = self._actor(inputs, nothing, population, False)[0]
        values = self._joint_values(outputs) if blueprint.values else self._actor(inputs, nothing, population, True)[0]
        logits = outputs[:, : blueprint.role.actions.options]
        return logits, values.astype(np.float64) * blueprint.lookahead.scale + blueprint.lookahead.offset

    def _joint_values(self, outputs: np.ndarray) -> np.ndarray:
        values = outputs[:, -self._blueprint.values :]
        return 1 - 2 / (1 + exp_of(2 * values)) if self._blueprint.bounded else values

    def values(self, turn: Turn) -> np.ndarray | float:
        if self._blueprint.values:
            return self._joint_values(self._ask(self._stacked(turn), turn, False)[0])[:, 0]
        if self._blueprint.model:
            return self._actor.values(self._blueprint.read(self._stacked(turn)))
        return self._ask(self._stacked(turn), turn, True)[0][:, 0] if self._has_critic else np.nan


class NetworkPolicy:
    def __init__(
        self, agent: Blob, seating: list[int], greedy: bool, find_encoder: Callable[[str], Any], device: str = "cpu"
    ) -> None:
        design = design_of(agent)
        weights = agent.arrays()
        networks = design.networks
        self.populations = design.populations
        self.values_every_seat = networks[0].head == "joint"
        self._members = [
            NetworkActor(
                networks[first],
                [under(str(first + own), weights) for own in range(self.populations)],
                greedy,
                find_encoder,
                device,
            )
            for first in range(0, len(networks), self.populations)
        ]
        self._seating = np.array(seating) // self.populations
        self._action_width = max(networks[index].role.actions.width for index in set(seating))
        self._note_size = max(blueprint.note_size for blueprint in networks)
        self.memory_size = max(member.memory_size for member in self._members)

    def member(self, seat: int) -> NetworkActor:
        return self._members[self._seating[seat]]

    def _shares(self, turn: Turn) -> Iterator[tuple[NetworkActor, np.ndarray, Turn]]:
        networks = self._seating[turn.seat]
        for index in np.unique(networks):
            rows = np.flatnonzero(networks == index)
            yield self._members[index], rows, Turn(*(part[rows] for part in turn))

    def act(self, turn: Turn, adjust: Adjust | None = None, draw: Draw | None = None) -> Choice:
        if len(self._members) == 1:
            return self._members[0].act(turn, adjust, draw)
        count = len(turn.seat)
        actions, memories, notes = (
            np.zeros((count, width), np.float32) for width in (self._action_width, self.memory_size, self._note_size)
        )
        log_prob = np.zeros(count, np.float32)
        for member, rows, own in self._shares(turn):
            action, log_prob[rows], memory, note = member.act(own, adjust, draw)
            actions[rows, : action.shape[1]] = action
            memories[rows, : memory.shape[1]] = memory
            if note is not None:
                notes[rows, : note.shape[1]] = note
        return Choice(actions, log_prob, memories, notes)

    def judge(self, observations: np.ndarray, seats: np.ndarray, options: int) -> tuple[np.ndarray, np.ndarray]:
        """See `NetworkActor.judge`. The logits have so many `options`."""
        logits = np.zeros((len(seats), options), np.float32)
        if len(self._members) == 1:
            logits[...], values = self._members[0].judge(observations)
            return logits, values
        networks = self._seating[seats]
        parts = [(rows := networks == own, *self._members[own].judge(observations[rows])) for own in set(networks)]
        values = np.empty((len(seats), parts[0][2].shape[1]))
        for rows, own_logits, own_values in parts:
            logits[rows, : own_logits.shape[1]] = own_logits
            values[rows] = own_values
        return logits, values

    def values(self, turn: Turn) -> np.ndarray:
        """The critic's outputs. They are NaN without a critic, or for one that needs to see every seat."""
        values = np.empty(len(turn.seat))
        for member, rows, own in self._shares(turn):
            values[rows] = member.values(own)
        return values
