"""One network as DQN trains it: its learner, its target and its memories."""

import math

import numpy as np

from scrimmage.algorithms.dqn.compiled import CompiledLearner
from scrimmage.algorithms.dqn.learner import STATISTICS, Learner, Loss
from scrimmage.algorithms.dqn.settings import DqnSettings
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.memories import Memories
from scrimmage.algorithms.parts.replay import Returns
from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State
from scrimmage.core.seeds import derive
from scrimmage.nets.trainee import Start


class Network:
    def __init__(self, settings: DqnSettings, start: Start, rows: int) -> None:
        self._settings, self._seed, blueprint, state = settings, start.seed, start.blueprint, start.state
        self.learner: Learner
        if start.is_compiled:
            self.learner = CompiledLearner(start)
        else:
            from scrimmage.algorithms.dqn.autograd import AutogradLearner  # which imports PyTorch

            self.learner = AutogradLearner(start)
        self._memories = Memories(settings, blueprint.role, blueprint.frames, rows, state, start.find_code)
        inherited = len(self._memories.all[0])
        progress = state.get("progress") or {"decisions": min(inherited - settings.learning_starts, 0)}
        self._decisions: int = progress["decisions"]  # since learning started
        self._unmeasured: int = progress.get("unmeasured", 0 if "inputs" in state else inherited)
        self._target: Blob | None = progress.get("target")
        if self._target:
            self.learner.aim_at(self._target.arrays())

    @property
    def updates(self) -> int:
        return self.learner.updates

    def weights(self) -> Arrays:
        return self.learner.weights()

    def state(self) -> State:
        learner, memories = self.learner.state(), self._memories.state()
        own = {"decisions": self._decisions, "unmeasured": self._unmeasured, "target": self._target}
        return learner | memories | {"progress": learner["progress"] | memories["progress"] | own}

    def remember(self, experience: Experience, rows: slice) -> None:
        self._memories.add(experience, rows)
        self._decisions += (decisions := int(experience.decided.sum()))
        self._unmeasured += decisions

    def learn(self, progress: float) -> Metrics:
        """Makes the updates that the decisions so far have earned. `progress` through the run is from 0 to 1."""
        settings, learner, memories = self._settings, self.learner, self._memories
        metrics = {f"replay/{name}": len(own) for name, own in zip(("size", "successes"), memories.all, strict=False)}
        due = math.floor(self._decisions * settings.updates_per_step + 1e-6) - learner.updates
        if due <= 0 or not len(memories.all[0]):
            return metrics
        self._measure_inputs()
        returns = Returns(settings.n_step, settings.gamma, settings.clip_rewards, settings.reward_ends_return)
        loss = Loss(settings.double, settings.huber or math.inf)
        rate = settings.learning_rate * (1 - progress if settings.anneal else 1)
        statistics, norms = [], []
        for _ in range(due):
            if settings.target_every and learner.updates % settings.target_every == 0:
                self._target = Blob.of(learner.weights())
                learner.aim_at(self._target.arrays())
            batch = memories.draw(
                settings.minibatch, derive(self._seed, "batch", learner.updates) >> 1, returns, progress
            )
            gradient, found, errors = learner.gradient(batch, loss)
            statistics.append(found)
            if settings.weight_decay:
                learner.shrink(max(1 - rate * settings.weight_decay, 0))
            norms.append(learner.step(gradient, rate, settings.max_grad_norm))
            if settings.priority:
                memories.prioritise(batch, learner.fetch([errors])[0])
        report = learner.report(STATISTICS, learner.fetch(statistics), learner.fetch(norms))
        return metrics | report | {"train/learning_rate": rate}

    def _measure_inputs(self) -> None:
        """From a sample of the memory, which counts for as much as the decisions since the last one."""
        if self._settings.normalize_observations and self._unmeasured:
            normal, key = self._memories.all[0], derive(self._seed, "inputs", self.learner.updates)
            stacks = normal.stacks(normal.draw(int(np.clip(self._unmeasured, 256, 2048)), key))
            self.learner.measure(self.learner.blueprint.read(stacks), self._unmeasured)
        self._unmeasured = 0
