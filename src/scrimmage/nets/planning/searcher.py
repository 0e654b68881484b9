"""Choosing actions by a search in the learned model. Continuous actions are sampled, then searched as discrete."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from scrimmage.core import pulse
from scrimmage.core.blob import Arrays
from scrimmage.core.errors import ScrimmageError
from scrimmage.kernels.noise import draws, following
from scrimmage.kernels.search import Found, Rules, search
from scrimmage.nets.design import Blueprint
from scrimmage.nets.devices import find_device
from scrimmage.nets.planning.model import MOST_ACTION, WorldModel, gaussian
from scrimmage.nets.spares import lend

SAMPLES_BELOW_ROOT = 2
WIDER = 3.0  # in training, half of a root's samples are spread so much wider
CHUNK_NUMBERS = 2**18  # in the widest array of the roots that are searched together


class SearchResult(NamedTuple):
    action: np.ndarray
    note: np.ndarray  # see Blueprint.note_size
    value: np.ndarray  # the network's own


class Searcher:
    def __init__(
        self, blueprint: Blueprint, weights: Arrays, greedy: bool, find_encoder: Callable[[str], Any], device: str
    ) -> None:
        assert blueprint.search and blueprint.model
        self._device = find_device(device)
        self.model = lend(self, WorldModel, blueprint, weights, find_encoder, self._device)
        how = blueprint.search
        self._greedy = greedy
        self._axes = blueprint.role.actions.continuous
        self._gamma = how.gamma
        self._improved_value = how.improved_value
        self._temperature = how.temperature if self._axes and not greedy else None
        self._limits = self.model.limits.tolist()
        scaling = how.c_visit, how.c_scale, how.tree_wide
        self._rules = Rules(how.simulations, how.considered, *scaling, blueprint.model.summed_steps)
        widest = max(self.model.tower.size, blueprint.actor_width // 16, blueprint.note_size, blueprint.model.bins, 256)
        self.chunk = max(CHUNK_NUMBERS // widest // max(how.simulations // 64, 1), 1)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    @torch.inference_mode()
    def values(self, inputs: np.ndarray) -> np.ndarray:
        return self.model.number(self.model.predict(self.model.represent(self._tensor(inputs)))[0], self._limits[1])

    def search(self, inputs: np.ndarray, legal: np.ndarray, keys: np.ndarray) -> SearchResult:
        parts = (slice(start, start + self.chunk) for start in range(0, len(keys), self.chunk))
        results = [self._search_chunk(inputs[rows], legal[rows], keys[rows]) for rows in parts]
        result = SearchResult(*(np.concatenate(field, dtype=np.float32) for field in zip(*results, strict=True)))
        if not np.isfinite(result.note).all():
            raise ScrimmageError("The search found NaN or an infinite value: the agent's weights are broken.")
        return result

    @torch.inference_mode()
    def _search_chunk(self, inputs: np.ndarray, legal: np.ndarray, keys: np.ndarray) -> SearchResult:
        model = self.model
        rules = self._rules
        axes = self._axes
        reward_limit, value_limit = self._limits
        count = len(keys)
        size = rules.simulations + 1
        roots = np.arange(len(keys))
        state = model.represent(self._tensor(inputs))
        value_logits, outputs = model.predict(state)
        value = model.number(value_logits, value_limit)
        discount = np.full(count, self._gamma)
        states, memories = (state.new_empty(size * count, n) for n in (state.shape[1], 2 * model.shape.value_prefix))
        states[:count] = state
        memories[:count] = 0
        depths = np.zeros((size, count), np.int64)
        if axes:
            candidates = self._normals(keys)
            self._sample_root(outputs, candidates[:, : rules.considered])
            logits, noise = np.zeros((2, count, rules.considered))
            legal = noise == 0
        else:
            logits = outputs.cpu().numpy()
            legal = legal[:, : logits.shape[1]]
            noise = np.zeros(logits.shape) if self._greedy else draws(keys, logits.shape[1], True)

        def first_candidate(node: Any) -> Any:
            return (node > 0) * (rules.considered + SAMPLES_BELOW_ROOT * (node - 1))

        def expand(node: int, parents: np.ndarray, actions: np.ndarray) -> Any:
            before = self._tensor(parents * count + roots)
            new = slice(node * count, (node + 1) * count)
            action = candidates[roots, first_candidate(parents) + actions] if axes else actions[:, None]
            states[new] = after = model.advance(states.index_select(0, before), self._tensor(action))
            if model.shape.value_prefix:
                depths[node] = depths[parents, roots] + 1
                reward_logits, memory = model.rewards(after, memories.index_select(0, before))
                memories[new] = memory * self._tensor(depths[node, :, None] % rules.prefix_steps > 0)
            else:
                reward_logits, _ = model.rewards(after, memories)
            value_logits, outputs = model.predict(after)
            if axes:
                _sample(outputs, candidates[:, first_candidate(node) : first_candidate(node + 1)])
            pulse.beat()
            priors = np.zeros((count, SAMPLES_BELOW_ROOT), np.float32) if axes else outputs.cpu().numpy()
            return model.number(reward_logits, reward_limit), discount, model.number(value_logits, value_limit), priors

        found = search(expand, value, logits, legal, noise, rules)
        if self._temperature and rules.simulations:
            found = softened(found, self._temperature, draws(following(keys), rules.considered, True))
        if self._improved_value and rules.simulations:
            found = found._replace(value=improved_value(found))
        if not axes:
            return SearchResult(found.action[:, None], np.column_stack([found.value, found.policy]), value)
        # With several axes, so few samples say little more than which is best.
        is_soft = axes == 1 or self._temperature
        policy = found.policy if is_soft else found.action[:, None] == np.arange(rules.considered)
        note = np.column_stack([found.value, policy, candidates[:, : rules.considered].reshape(count, -1)])
        return SearchResult(candidates[roots, found.action], note, value)

    def _normals(self, keys: np.ndarray) -> np.ndarray:
        """[root, candidate, axis]: for the root's candidates, then for those of each other node."""
        considered = self._rules.considered
        candidates = considered + SAMPLES_BELOW_ROOT * self._rules.simulations
        return draws(keys, candidates * self._axes, False).reshape(len(keys), -1, self._axes).astype(np.float32)

    def _sample_root(self, outputs: Tensor, normals: np.ndarray) -> None:
        """In training a quarter ignore the policy. One that is sure of a bound would else never try anything again."""
        if self._greedy:
            normals[:, 0] = 0  # the policy's own best, which is what no search at all would choose
            _sample(outputs, normals)
            return
        quarter = self._rules.considered // 4
        guided, blind = np.split(normals, [self._rules.considered - quarter], 1)
        guided[:, max(quarter, 1) :] *= WIDER
        _sample(outputs, guided)
        np.tanh(blind, out=blind)


def softened(found: Found, temperature: float, gumbels: np.ndarray) -> Found:
    """Where actions are all worth about the same, the best of them is the model's noise, and always the same one."""
    logits = np.where(found.visits > 0, found.q / temperature, -np.inf)
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return found._replace(action=(logits + gumbels).argmax(1), policy=weights / weights.sum(1, keepdims=True))


def improved_value(found: Found) -> np.ndarray:
    """A root's mean counts the bad actions that were tried, and so with few simulations is near a random policy's."""
    weights = np.where(found.visits > 0, found.policy + 1e-30, 0)
    return np.average(found.q, 1, weights)


def _sample(outputs: Tensor, normals: np.ndarray) -> None:
    """Turns the normals into actions, in place."""
    mean, deviation = (part.cpu().numpy()[:, None] for part in gaussian(outputs))
    normals[...] = np.tanh(mean + deviation * normals).clip(-MOST_ACTION, MOST_ACTION)
