"""One network as PPO trains it: its learner, and the running sums that scale its rewards."""

import math
from typing import NamedTuple

import numpy as np

from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.on_lanes import Holder
from scrimmage.algorithms.ppo.batch import PLAYED, STATISTICS, Batch, Learner, Loss, batch_of
from scrimmage.algorithms.ppo.compiled import CompiledLearner
from scrimmage.algorithms.ppo.settings import PpoSettings
from scrimmage.core.blob import Arrays
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import State, ValueUnits
from scrimmage.core.seeds import stream
from scrimmage.core.shards import split
from scrimmage.kernels import returns
from scrimmage.kernels.moments import column_moments
from scrimmage.nets.trainee import Start


class Sums(NamedTuple):
    decisions: float = 0.0
    squared_returns: float = 0.0
    rewards: float = 0.0
    taken: float = 0.0  # the share of a value that each decision loses, to discount or to an ending

    @classmethod
    def of(cls, experience: Experience, gamma: float) -> "Sums":
        decisions, going_on = int(experience.decided.sum()), int((experience.kind == returns.CONTINUES).sum())
        squares = returns.sum_of_squared_returns(experience.reward, experience.kind, gamma)
        return cls(float(decisions), squares, float(experience.reward.sum(dtype=float)), decisions - gamma * going_on)


class Network(Holder):
    """`left` is the share of the learning rate and of the entropy bonus that annealing has left."""

    learner: Learner

    def __init__(self, settings: PpoSettings, start: Start) -> None:
        self._settings, self._blueprint, self._seed = settings, start.blueprint, start.seed
        self.sums, start = Sums(*start.state.get("sums", ())), start._replace(log_std=settings.log_std)
        if start.is_compiled and not settings.valid_weight:
            self.learner = CompiledLearner(start)
        else:
            from scrimmage.algorithms.ppo.autograd import AutogradLearner  # which imports PyTorch

            self.learner = AutogradLearner(start)

    def state(self) -> State:
        return self.learner.state() | {"sums": list(self.sums)}

    @property
    def value_units(self) -> ValueUnits:
        count, squares, rewards, taken = self.sums
        # The critic adds to the best constant value. Left to find that level by bootstrapping, it gets there
        # last for the rarest states, and a policy whose rewards are negative runs off to those.
        level = rewards / taken if taken and self._settings.gamma < 1 else 0.0
        return ValueUnits(math.sqrt(squares / count) if squares else 1.0, level)

    def learn(self, experience: Experience, left: float) -> Metrics:
        settings, learner = self._settings, self.learner
        batch = batch_of(experience, self._blueprint, settings.bptt)
        if settings.normalize_observations:
            learner.measure(batch.inputs)
        self._add(Sums.of(experience, settings.gamma))
        critic = self._aim(experience, batch, settings.clip, left)

        units, generator = batch.units(), stream(self._seed, "minibatches", learner.updates)
        parts = split(len(units), min(-(-int(batch.decided.sum()) // settings.minibatch), len(units)))
        statistics, norms = [], []
        for _ in range(settings.epochs):
            order = generator.permutation(units)
            for part in parts:
                gradient, found = learner.gradient(order[part])
                statistics.append(found)
                norms.append(learner.step(gradient, settings.learning_rate * left, settings.max_grad_norm))
        return self._metrics(learner.fetch(statistics), learner.fetch(norms), critic)

    def gradient(self, experience: Experience, left: float) -> Arrays:
        """On a worker: the gradient of the same loss, in one pass, and what `apply` needs."""
        settings, learner = self._settings, self.learner
        batch = batch_of(experience, self._blueprint, settings.bptt)
        self._add(sums := Sums.of(experience, settings.gamma))
        # Only the early steps of whole lives were played by other weights.
        critic = self._aim(experience, batch, settings.clip if settings.whole_lives else math.inf, left)
        gradient, statistics = learner.gradient(batch.units())
        return {
            "gradient": learner.fetch([gradient])[0].astype(np.float32),
            "statistics": np.append(learner.fetch([statistics]), critic).astype(np.float64),
            "inputs": column_moments(batch.inputs),
            "entries": np.array(len(batch.inputs)),
            "sums": np.array(sums),
        }

    def apply(self, parts: list[Arrays], left: float) -> Metrics:
        """One update, from the mean of workers' gradients over all their decisions."""
        settings, sums = self._settings, [Sums(*part["sums"].tolist()) for part in parts]
        shares = [own.decisions / sum(other.decisions for other in sums) for own in sums]
        gradient, statistics = (
            np.sum([part[name] * share for part, share in zip(parts, shares, strict=True)], 0)
            for name in ("gradient", "statistics")
        )
        norm = self.learner.step(gradient, settings.learning_rate * left, settings.max_grad_norm)
        for part, own in zip(parts, sums, strict=True):
            if settings.normalize_observations:
                self.learner.see_inputs(part["inputs"], int(part["entries"]))
            self._add(own)
        return self._metrics(statistics[None, :-2], self.learner.fetch([norm]), statistics[-2:].tolist())

    def _add(self, sums: Sums) -> None:
        if self._settings.normalize_returns:
            self.sums = Sums(*(old + new for old, new in zip(self.sums, sums, strict=True)))

    def _aim(self, experience: Experience, batch: Batch, clip: float, left: float) -> list[float]:
        """Gives the learner its batch and targets. Returns the critic's mean, and the variance that it explained."""
        settings, played = self._settings, batch.decided & ~batch.taught
        scale, offset, _ = self.value_units
        level = offset / scale
        residue = self.learner.take(batch)
        reward, value = experience.reward / scale, residue + level
        advantage = returns.advantages(reward, value, experience.kind, settings.gamma, settings.gae_lambda)
        target, own = advantage + residue, advantage[played]
        wanted = (
            settings.compute == "experience" if settings.normalize_advantages is None else settings.normalize_advantages
        )
        if wanted and len(own) > 1:
            # Where returns are known to be of size 1, the critic's own jitter need not pass for a signal.
            floor = np.float32(3e-3 if self.sums.squared_returns else 1e-8)
            advantage = (advantage - own.mean()) / (own.std() + floor)
        weights = settings.entropy * left, settings.value_weight, settings.imitation_weight, settings.valid_weight
        self.learner.aim(advantage * np.float32(settings.policy_weight), target, Loss(clip, *weights))
        explained = 1 - float(own.var()) / (float(target[played].var()) or 1.0) if len(own) else 0.0
        return [float(value[batch.decided].mean()) * scale, explained]

    def _metrics(self, statistics: np.ndarray, norms: np.ndarray, critic: list[float]) -> Metrics:
        means = self.learner.report(STATISTICS, statistics, norms)
        taught, imitation = means.pop("loss/taught"), means.pop("loss/imitation")
        of_play = {name: means.pop(name) for name in list(means)[:PLAYED]}
        if not self._settings.valid_weight:
            del of_play["loss/valid"], of_play["loss/invalid_moves"]
        if taught < 1 - 1e-6:
            means |= {name: mean / (1 - taught) for name, mean in of_play.items()}
            means["loss/explained_variance"] = critic[1]
        return means | {"train/value": critic[0]} | ({"loss/imitation": imitation / taught} if taught else {})
