"""Trains one model: draws stretches of replay for the updates that it owes, and learns from them once reanalysed."""

from typing import TYPE_CHECKING

import numpy as np

from scrimmage.algorithms.efficientzero.augment import augment
from scrimmage.algorithms.efficientzero.settings import EfficientZeroSettings
from scrimmage.algorithms.efficientzero.unrolls import Targets, Unrolls, gather, targets
from scrimmage.algorithms.on_lanes import Learner
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State
from scrimmage.core.seeds import derive, stream
from scrimmage.core.state import Stored
from scrimmage.data.experience import Experience
from scrimmage.data.replay import ReplayBuffer
from scrimmage.nets.network import Start

if TYPE_CHECKING:
    from scrimmage.algorithms.efficientzero.loss import ModelNetwork

WARM_UP = 0.01
LEAST_WEIGHT = 0.1


class EfficientZeroProgress(Stored):
    updates: int = 0
    planned: int = 0  # updates whose batches have been drawn
    extra: int = 0  # the offline ones among them, of a run that was then lengthened


class EfficientZeroLearner(Learner):
    network: "ModelNetwork"

    def __init__(self, settings: EfficientZeroSettings, start: Start, replay: ReplayBuffer, longest_life: int) -> None:
        from scrimmage.algorithms.efficientzero.loss import ModelNetwork  # which imports PyTorch

        self.network = ModelNetwork(start, settings, longest_life)
        self._settings = settings
        self._blueprint = start.blueprint
        self._seed = start.seed
        self._replay = replay
        self._ring = replay.all[0]
        progress = EfficientZeroProgress.load(start.state.get("progress"))
        self.planned = progress.planned
        self._extra = progress.extra

    def state(self) -> State:
        return self.network.state() | {
            "progress": EfficientZeroProgress(self.updates, self.planned, self._extra).save()
        }

    def go_online(self) -> None:
        """Before new play is remembered: offline updates that were planned do not count against what that earns."""
        self._extra += max(self.planned - self._online_updates, 0)

    def measure(self, experience: Experience) -> None:
        if self._settings.normalize_observations and (decisions := int(experience.decided.sum())):
            self.network.measure(experience.inputs(self._blueprint), decisions)

    @property
    def _online_updates(self) -> int:
        return self._replay.earned + self._extra

    def owed(self, played_out: bool) -> int:
        """The updates that have been earned, and not yet planned."""
        earned = self._online_updates + played_out * self._settings.offline_updates
        return max(earned - self.planned, 0) if len(self._ring) else 0

    def draw(self, updates: int, progress: float) -> Unrolls:
        """`progress` through the run is from 0 to 1."""
        settings = self._settings
        replay = self._ring
        first = self.planned
        self.planned += updates
        keys = (derive(self._seed, "batch", update) >> 1 for update in range(first, self.planned))
        slots = np.stack([replay.draw(settings.minibatch, key) for key in keys])
        weight = np.stack([self._replay.weights(replay, own, progress) for own in slots]).clip(LEAST_WEIGHT)
        return gather(replay, self._blueprint.role.actions, slots, weight, settings, first)

    def update(self, unrolls: Unrolls, values: np.ndarray, notes: np.ndarray) -> Metrics:
        from scrimmage.algorithms.efficientzero.loss import STATISTICS

        settings = self._settings
        network = self.network
        generator = stream(self._seed, "updates", self.updates)
        wanted = targets(unrolls, values, notes, self._blueprint.role.actions, settings, generator)
        network.make_room(float(np.abs(unrolls.reward).max()))
        statistics = []
        norms = []
        errors = []
        for start in range(0, len(unrolls.number), settings.minibatch):
            batch = Targets(*(field[:, start : start + settings.minibatch] for field in wanted))
            gradient, found, value_logits = network.loss_gradient(
                self._inputs(unrolls, batch, generator), batch, generator
            )
            statistics.append(found)
            norms.append(network.step(gradient, rate := self._rate(), settings.max_grad_norm))
            if settings.priority:
                errors.append(network.module.number(value_logits, network.limits[1]) - batch.value[0])
        if errors:
            kept, slots = self._ring.drawable(unrolls.number)
            self._ring.prioritise(slots, self._replay.priorities(np.concatenate(errors)[kept]))
        return network.report(STATISTICS, statistics, norms) | {
            "train/value": float(wanted.value[0].mean()),
            "train/values_clipped": float((np.abs(wanted.value[0]) > network.limits[1]).mean()),
            "train/by_search": float(unrolls.by_search.mean()),
            "train/learning_rate": rate,
            "replay/size": len(self._ring),
        }

    def _inputs(self, unrolls: Unrolls, batch: Targets, generator: np.random.Generator) -> np.ndarray:
        settings = self._settings
        stacks = unrolls.stacks(batch.position.ravel() if settings.consistency else batch.position[0])
        if self._blueprint.encoder == "mlp":
            return self._blueprint.read(stacks)
        return augment(stacks, self._blueprint, settings.shift, settings.intensity, generator)

    def _rate(self) -> float:
        settings = self._settings
        updates = self.updates
        progress = (updates + 1) / (settings.steps * settings.updates_per_step)
        lowered = min(progress, 1) * settings.anneal if updates < self._online_updates else 1
        return settings.learning_rate * min(progress / WARM_UP, 1) * (1 - lowered * (1 - settings.offline_rate))
