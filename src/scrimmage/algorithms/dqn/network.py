"""One network as DQN trains it: its learner, its target and its memories."""

import math

import numpy as np

from scrimmage.algorithms.dqn.compiled import CompiledLearner
from scrimmage.algorithms.dqn.learner import STATISTICS, Learner, Loss
from scrimmage.algorithms.dqn.settings import DqnSettings
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.on_replay import ReplayNetwork
from scrimmage.algorithms.parts.replay import Returns
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State
from scrimmage.core.seeds import derive
from scrimmage.nets.trainee import Start


class Network(ReplayNetwork):
    learner: Learner

    def __init__(self, settings: DqnSettings, start: Start, rows: int) -> None:
        super().__init__(settings, start, rows)
        if start.is_compiled:
            self.learner = CompiledLearner(start)
        else:
            from scrimmage.algorithms.dqn.autograd import AutogradLearner  # which imports PyTorch

            self.learner = AutogradLearner(start)
        self._settings, progress = settings, start.state.get("progress", {})
        self._unmeasured: int = progress.get("unmeasured", 0 if "inputs" in start.state else len(self._replay))
        self._target: Blob | None = progress.get("target")
        if self._target:
            self.learner.aim_at(self._target.arrays())

    def state(self) -> State:
        return self._state_with(unmeasured=self._unmeasured, target=self._target)

    def remember(self, experience: Experience, rows: slice) -> None:
        super().remember(experience, rows)
        self._unmeasured += int(experience.decided.sum())

    def learn(self, progress: float) -> Metrics:
        """Makes the updates that the decisions so far have earned. `progress` through the run is from 0 to 1."""
        settings, learner, memories = self._settings, self.learner, self.memories
        metrics = {f"replay/{name}": len(own) for name, own in zip(("size", "successes"), memories.all, strict=False)}
        due = self._earned - learner.updates
        if due <= 0 or not len(self._replay):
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
            key = derive(self._seed, "batch", learner.updates) >> 1
            batch = memories.draw(settings.minibatch, key, returns, progress)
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
            normal, key = self._replay, derive(self._seed, "inputs", self.learner.updates)
            stacks = normal.stacks(normal.draw(int(np.clip(self._unmeasured, 256, 2048)), key))
            self.learner.measure(self.learner.blueprint.read(stacks), self._unmeasured)
        self._unmeasured = 0
