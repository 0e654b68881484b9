"""One network as EfficientZero trains it: its learner, its replay, and the updates that it owes."""

import math

import numpy as np

from scrimmage.algorithms.efficientzero.augment import augment
from scrimmage.algorithms.efficientzero.settings import EfficientZeroSettings
from scrimmage.algorithms.efficientzero.unrolls import Targets, Unrolls, gather, targets
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.memories import Memories
from scrimmage.core.blob import Arrays
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State
from scrimmage.core.seeds import derive, stream
from scrimmage.nets.trainee import Start

WARM_UP = 0.01
LEAST_WEIGHT = 0.1


class Network:
    def __init__(self, settings: EfficientZeroSettings, start: Start, rows: int, longest_life: int) -> None:
        from scrimmage.algorithms.efficientzero.learner import Learner  # which imports PyTorch

        self._settings, self._seed, self._blueprint = settings, start.seed, (blueprint := start.blueprint)
        self.learner = Learner(start, settings, longest_life)
        self._memories = Memories(
            settings.memory(), blueprint.role, blueprint.frames, rows, start.state, start.find_code, blueprint.note_size
        )
        self._replay = self._memories.all[0]
        progress = start.state.get("progress") or {"decisions": min(len(self._replay) - settings.learning_starts, 0)}
        self._decisions: int = progress["decisions"]  # since learning started
        self.planned: int = progress.get("planned", 0)  # updates whose batches have been drawn
        self._extra: int = progress.get("extra", 0)  # the offline ones among them, of a run that was then lengthened

    @property
    def updates(self) -> int:
        return self.learner.updates

    def weights(self) -> Arrays:
        return self.learner.weights()

    def state(self) -> State:
        learner, memories = self.learner.state(), self._memories.state()
        own = {"decisions": self._decisions, "planned": self.planned, "extra": self._extra}
        return learner | memories | {"progress": learner["progress"] | memories["progress"] | own}

    def remember(self, experience: Experience, rows: slice) -> None:
        self._memories.add(experience, rows)
        self._extra += max(self.planned - self._online_updates, 0)
        self._decisions += (decisions := int(experience.decided.sum()))
        if decisions and self._settings.normalize_observations:
            self.learner.measure(experience.inputs(self._blueprint), decisions)

    def forget_lives(self, rows: slice) -> None:
        self._memories.forget_lives(rows)

    @property
    def _online_updates(self) -> int:
        return max(math.floor(self._decisions * self._settings.updates_per_step + 1e-6), 0) + self._extra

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
        weight = np.stack([self._memories.weights(replay, own, progress) for own in slots]).clip(LEAST_WEIGHT)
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
            self._replay.prioritise(slots, self._memories.priorities(np.concatenate(errors)[kept]))
        return learner.report(STATISTICS, learner.fetch(statistics), learner.fetch(norms)) | {
            "train/value": float(wanted.value[0].mean()),
            "train/values_clipped": float((np.abs(wanted.value[0]) > learner.limits[1]).mean()),
            "train/by_search": float(unrolls.by_search.mean()),
            "train/learning_rate": rate,
            "replay/size": len(self._replay),
        }

    def _inputs(self, unrolls: Unrolls, batch: Targets, generator: np.random.Generator) -> np.ndarray:
        settings, layout = self._settings, self._blueprint.role.observations
        stacks = unrolls.stacks(batch.position.ravel() if settings.consistency else batch.position[0])
        if self._blueprint.encoder == "mlp":
            return self._blueprint.read(stacks)
        return augment(stacks, layout, settings.shift, settings.intensity, generator)

    def _rate(self) -> float:
        settings, updates = self._settings, self.updates
        progress = (updates + 1) / (settings.steps * settings.updates_per_step)
        lowered = min(progress, 1) * settings.anneal if updates < self._online_updates else 1
        return settings.learning_rate * min(progress / WARM_UP, 1) * (1 - lowered * (1 - settings.offline_rate))
