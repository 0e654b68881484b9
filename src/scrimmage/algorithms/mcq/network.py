"""One network as mcq trains it: Q is fitted to the returns that followed, once, while they are fresh.

An encoder may bring a `coach`, whose `review` restates the rewards and makes labels, and whose `loss` learns those.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from scrimmage.algorithms.mcq.settings import McqSettings
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State, ValueUnits
from scrimmage.core.seeds import stream
from scrimmage.core.shards import sharded, split
from scrimmage.kernels import returns
from scrimmage.nets.dueling import dueling
from scrimmage.nets.torch_trainee import SHARD_NUMBERS, TorchTrainee
from scrimmage.nets.trainee import Start

T = TypeVar("T")
STATISTICS = ("q", "conservative", "coach")


class Network(TorchTrainee):
    def __init__(self, settings: McqSettings, start: Start) -> None:
        super().__init__(start)
        self._settings, self._seed = settings, start.seed
        self._coach: Any = getattr(getattr(self.module.encoder, "module", None), "coach", None)
        self._decisions, self._squares = start.state.get("sums", (0.0, 0.0))
        self._features: Any = torch.compile(self.module.features) if settings.compile else self.module.features

    def state(self) -> State:
        return super().state() | {"sums": [self._decisions, self._squares]}

    @property
    def value_units(self) -> ValueUnits:
        return ValueUnits(math.sqrt(self._squares / self._decisions) if self._squares else 1.0, legal_mean=True)

    def learn(self, experience: Experience, steps: int) -> Metrics:
        settings, inputs, decided = self._settings, experience.inputs(self.blueprint), experience.decided
        if settings.normalize_observations:
            self.measure(inputs)
        reward, kind, labels = experience.reward, experience.kind, np.zeros((len(inputs), 0))
        if self._coach:
            reward, kind, labels = self._coach.review(inputs, reward, kind)
        self._decisions += float(decided.sum())
        self._squares += returns.sum_of_squared_returns(reward, kind, settings.gamma)
        scale = self.value_units.scale

        mask = self.blueprint.legal(experience.mask)[:, : sum(self._choices)] | self._played(experience)
        self._inputs, self._mask, everything = self.tensor(inputs), self.tensor(mask), np.arange(len(inputs))
        parts = split(len(inputs), -(-len(inputs) // (16 * settings.minibatch)))
        best = torch.cat([q for part in parts for q in self._shards(self._best, everything[part])]).cpu().numpy()
        target = best + returns.advantages(
            reward / np.float32(scale), best, kind, settings.gamma, settings.return_lambda
        )
        caution = experience.taught * np.float32(settings.caution(steps))
        self._columns = [self.tensor(own) for own in (experience.action.astype(np.int64), target, caution, labels)]

        rate, generator, statistics, norms = settings.rate(steps), stream(self._seed, "batches", self.updates), [], []
        for _ in range(settings.epochs):
            order = generator.permutation(np.flatnonzero(decided))
            for part in split(len(order), -(-len(order) // settings.minibatch)):
                shards = self._shards(self._summed, order[part])
                gradient, found = (sum(rest, first) / len(order[part]) for first, *rest in zip(*shards, strict=True))
                self.shrink(max(1 - rate * settings.weight_decay, 0))
                statistics.append(found)
                norms.append(self.step(gradient, rate, settings.max_grad_norm))
        report = self.report(STATISTICS, self.fetch(statistics), self.fetch(norms))
        return report | {"train/value": float(best[decided].mean()) * scale, "train/learning_rate": rate}

    def _played(self, experience: Experience) -> np.ndarray:
        """An expert may have chosen what `only_actions` leaves out."""
        actions, played = self.blueprint.role.actions, np.zeros((len(experience.kind), sum(self._choices)), bool)
        taught = np.flatnonzero(experience.taught)
        played[taught[:, None], actions.chosen(experience.action[taught])] = True
        return played

    def _shards(self, function: Callable[[Tensor], T], entries: np.ndarray) -> list[T]:
        if self._device.type != "cpu" or self._settings.compile:
            return [function(self.tensor(entries))]
        size = int(np.clip(SHARD_NUMBERS // self._inputs.shape[1], 128, 1024))
        return sharded(lambda part: function(self.tensor(entries[part])), len(entries), size)

    @torch.no_grad()
    def _best(self, rows: Tensor) -> Tensor:
        outputs = self.module(self._inputs.index_select(0, rows))[0]
        value, advantages = dueling(outputs, self._choices, self._mask.index_select(0, rows))
        return sum((own.amax(1) for own in advantages), value)

    def _summed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs, mask, action, target, caution, labels = (
            column.index_select(0, rows) for column in (self._inputs, self._mask, *self._columns)
        )
        with torch.enable_grad():
            features, temperature = self._features(inputs, None)[0], self._settings.temperature
            q, advantages = dueling(self.module.outputs(features), self._choices, mask)
            excess = torch.zeros_like(q)  # of the soft maximum of Q, over that of the action that was played
            for index, own in enumerate(advantages):
                played = own.gather(1, action[:, index, None])[:, 0]
                q, excess = q + played, excess + temperature * (own / temperature).logsumexp(1) - played
            coached = self._coach.loss(inputs, features, labels) if self._coach else q.new_zeros(())
            losses = torch.stack([((q - target) ** 2).sum() / 2, (caution * excess).sum(), coached])
            return self._adam.gradient(losses.sum()), losses.detach()
