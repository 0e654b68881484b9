"""One network as EfficientZero trains it: its learner, its replay, and the updates that it owes."""

from typing import TYPE_CHECKING

import numpy as np

from scrimmage.algorithms.efficientzero.augment import augment
from scrimmage.algorithms.efficientzero.settings import EfficientZeroSettings
from scrimmage.algorithms.efficientzero.unrolls import Targets, Unrolls, gather, targets
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.on_replay import ReplayNetwork
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State
from scrimmage.core.seeds import derive, stream
from scrimmage.nets.trainee import Start

if TYPE_CHECKING:
    from scrimmage.algorithms.efficientzero.learner import Learner

WARM_UP = 0.01
LEAST_WEIGHT = 0.1


class Network(ReplayNetwork):
    learner: "Learner"

    def __init__(self, settings: EfficientZeroSettings, start: Start, rows: int, longest_life: int) -> None:
        from scrimmage.algorithms.efficientzero.learner import Learner  # which imports PyTorch

        super().__init__(settings, start, rows)
        self._settings, self._blueprint, progress = settings, start.blueprint, start.state.get("progress", {})
        self.learner = Learner(start, settings, longest_life)
        self.planned: int = progress.get("planned", 0)  # updates whose batches have been drawn
        self._extra: int = progress.get("extra", 0)  # the offline ones among them, of a run that was then lengthened

    def state(self) -> State:
        return self._state_with(planned=self.planned, extra=self._extra)

    def remember(self, experience: Experience, rows: slice) -> None:
        self._extra += max(self.planned - self._online_updates, 0)
        super().remember(experience, rows)
        if self._settings.normalize_observations and (decisions := int(experience.decided.sum())):
            self.learner.measure(experience.inputs(self._blueprint), decisions)

    @property
    def _online_updates(self) -> int:
        return self._earned + self._extra

    def owed(self, played_out: bool) -> int:
        """The updates that have been earned, and not yet planned."""
        earned = self._online_updates + played_out * self._settings.offline_updates
        return max(earned - self.planned, 0) if len(self._replay) else 0

    def draw(self, updates: int, progress: float) -> Unrolls:
        """`progress` through the run is from 0 to 1."""
        settings, replay, first = self._settings, self._replay, self.planned
        self.planned += updates
        keys = (derive(self._seed, "batch", update) >> 1 for update in range(first, self.planned))
        slots = np.stack([replay.draw(settings.minibatch, key) for key in keys])
        weight = np.stack([self.memories.weights(replay, own, progress) for own in slots]).clip(LEAST_WEIGHT)
        return gather(replay, self._blueprint.role.actions, slots, weight, settings, first)

    def learn(self, unrolls: Unrolls, values: np.ndarray, notes: np.ndarray) -> Metrics:
        from scrimmage.algorithms.efficientzero.learner import STATISTICS

        settings, learner, generator = self._settings, self.learner, stream(self._seed, "updates", self.updates)
        wanted = targets(unrolls, values, notes, self._blueprint.role.actions, settings, generator)
        learner.make_room(float(np.abs(unrolls.reward).max()))
        statistics, norms, errors = [], [], []
        for start in range(0, len(unrolls.number), settings.minibatch):
            batch = Targets(*(field[:, start : start + settings.minibatch] for field in wanted))
            gradient, found, value_logits = learner.gradient(self._inputs(unrolls, batch, generator), batch, generator)
            statistics.append(found)
            norms.append(learner.step(gradient, rate := self._rate(), settings.max_grad_norm))
            if settings.priority:
                errors.append(learner.module.number(value_logits, learner.limits[1]) - batch.value[0])
        if errors:
            kept, slots = self._replay.drawable(unrolls.number)
            self._replay.prioritise(slots, self.memories.priorities(np.concatenate(errors)[kept]))
        return learner.report(STATISTICS, learner.fetch(statistics), learner.fetch(norms)) | {
            "train/value": float(wanted.value[0].mean()),
            "train/values_clipped": float((np.abs(wanted.value[0]) > learner.limits[1]).mean()),
            "train/by_search": float(unrolls.by_search.mean()),
            "train/learning_rate": rate,
            "replay/size": len(self._replay),
        }

    def _inputs(self, unrolls: Unrolls, batch: Targets, generator: np.random.Generator) -> np.ndarray:
        settings = self._settings
        stacks = unrolls.stacks(batch.position.ravel() if settings.consistency else batch.position[0])
        if self._blueprint.encoder == "mlp":
            return self._blueprint.read(stacks)
        return augment(stacks, self._blueprint, settings.shift, settings.intensity, generator)

    def _rate(self) -> float:
        settings, updates = self._settings, self.updates
        progress = (updates + 1) / (settings.steps * settings.updates_per_step)
        lowered = min(progress, 1) * settings.anneal if updates < self._online_updates else 1
        return settings.learning_rate * min(progress / WARM_UP, 1) * (1 - lowered * (1 - settings.offline_rate))
