"""One network as PPO trains it: its learner, and the running statistics that scale its inputs and rewards."""

import math

import numpy as np

from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.ppo.batch import STATISTICS, Batch, Learner, Loss, batch_of
from scrimmage.algorithms.ppo.compiled import CompiledLearner
from scrimmage.algorithms.ppo.settings import PpoSettings
from scrimmage.core.blob import Arrays
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import Stage, State
from scrimmage.core.seeds import stream
from scrimmage.core.shards import split
from scrimmage.kernels import returns
from scrimmage.kernels.moments import column_moments
from scrimmage.nets.design import Blueprint
from scrimmage.nets.mlp import initial_heads
from scrimmage.nets.normaliser import Normaliser


class Network:
    """`left` is the share of the learning rate and of the entropy bonus that annealing has left."""

    def __init__(
        self, settings: PpoSettings, stage: Stage, blueprint: Blueprint, seed: int, device: str, state: State
    ) -> None:
        self._settings, self._blueprint, self._seed = settings, blueprint, seed
        self._normaliser = Normaliser(blueprint, state.get("inputs"))
        self.returns: list[float] = state.get("returns", [0.0] * 4)  # the sums of `_return_sums` so far
        self.updates: int = state.get("updates", 0)

        def weights(features: int) -> Arrays:
            if "weights" in state:
                return dict(state["weights"])
            heads = initial_heads(blueprint, features, settings.log_std, stream(seed, "weights"))
            return heads | {"normaliser": self._normaliser.array()}

        self.learner: Learner
        if blueprint.is_mlp and device == "cpu":
            self.learner = CompiledLearner(blueprint, weights(blueprint.actor_width), state.get("moments"))
        else:
            from scrimmage.algorithms.ppo.autograd import AutogradLearner  # these import PyTorch
            from scrimmage.nets.module import ActorCritic

            module = ActorCritic(blueprint, stage.encoder, seed)
            module.load(weights(module.feature_width))
            self.learner = AutogradLearner(module, state.get("moments"), device)

    def state(self) -> State:
        """All but the weights, which the published agent holds."""
        scales = {"inputs": self._normaliser.state, "returns": self.returns}
        return scales | {"moments": self.learner.moments(), "updates": self.updates}

    def learn(self, experience: Experience, left: float) -> Metrics:
        settings, learner = self._settings, self.learner
        batch = batch_of(experience, self._blueprint, settings.bptt)
        self._see_inputs(column_moments(batch.inputs), len(batch.inputs))
        explained = self._aim(experience, batch, Loss(settings.clip, settings.entropy * left, settings.value_weight))

        units, generator = batch.units(), stream(self._seed, "minibatches", self.updates)
        parts = split(len(units), min(-(-int(batch.decided.sum()) // settings.minibatch), len(units)))
        statistics, norms = [], []
        for _ in range(settings.epochs):
            order = generator.permutation(units)
            for part in parts:
                gradient, found = learner.gradient(order[part])
                statistics.append(found)
                norms.append(self._step(gradient, left))
        return self._metrics(learner.fetch(statistics), learner.fetch(norms), explained)

    def gradient(self, experience: Experience, left: float) -> Arrays:
        """On a worker: the gradient of the same loss, in one pass and with no clipping, and what `apply` needs."""
        settings, learner = self._settings, self.learner
        batch = batch_of(experience, self._blueprint, settings.bptt)
        explained = self._aim(experience, batch, Loss(math.inf, settings.entropy * left, settings.value_weight))
        gradient, statistics = learner.gradient(batch.units())
        return {
            "gradient": learner.fetch([gradient])[0].astype(np.float32),
            "statistics": np.append(learner.fetch([statistics]), explained).astype(np.float64),
            "inputs": column_moments(batch.inputs),
            "entries": np.array(len(batch.inputs)),
            "returns": np.array(self._return_sums(experience)),
        }

    def apply(self, parts: list[Arrays], left: float) -> Metrics:
        """One update, from the mean of workers' gradients over all their decisions."""
        decisions = sum(int(part["returns"][0]) for part in parts)
        gradient, statistics = (
            np.sum([part[name] * (int(part["returns"][0]) / decisions) for part in parts], 0)
            for name in ("gradient", "statistics")
        )
        norm = self._step(gradient, left)
        for part in parts:
            self._see_inputs(part["inputs"], int(part["entries"]))
            self._see_returns(part["returns"].tolist())
        return self._metrics(statistics[None, :-1], self.learner.fetch([norm]), float(statistics[-1]))

    def _see_inputs(self, moments: np.ndarray, count: int) -> None:
        if self._settings.normalize_observations:
            self._normaliser.update(moments, count)
            self.learner.normalise(self._normaliser.array())

    def _return_sums(self, experience: Experience) -> list[float]:
        """Over the decisions: ones, squared returns, rewards, and the share of a value lost to discount or ending."""
        gamma, kind = self._settings.gamma, experience.kind
        decisions, going_on = int((kind != returns.SEEN).sum()), int((kind == returns.CONTINUES).sum())
        squares = returns.sum_of_squared_returns(experience.reward, kind, gamma)
        return [float(decisions), squares, float(experience.reward.sum(dtype=np.float64)), decisions - gamma * going_on]

    def _see_returns(self, sums: list[float]) -> None:
        if self._settings.normalize_returns:
            self.returns = [old + new for old, new in zip(self.returns, sums, strict=True)]

    def _aim(self, experience: Experience, batch: Batch, loss: Loss) -> float:
        """Gives the learner its batch, advantages and targets. Returns the share of their variance that it foresaw."""
        settings, decided = self._settings, batch.decided
        self._see_returns(self._return_sums(experience))
        count, squares, rewards, taken = self.returns
        scale = math.sqrt(squares / count) if squares else 1.0
        # The critic adds to the best constant value. Left to find that level by bootstrapping, it gets there
        # last for the rarest states, and a policy whose rewards are negative runs off to those.
        level = rewards / taken / scale if taken and settings.gamma < 1 else 0.0
        residue = self.learner.take(batch)
        reward, value = experience.reward / scale, residue + level
        advantage = returns.advantages(reward, value, experience.kind, settings.gamma, settings.gae_lambda)
        target, own = advantage + residue, advantage[decided]
        wanted = (
            settings.compute == "experience" if settings.normalize_advantages is None else settings.normalize_advantages
        )
        if wanted and len(own) > 1:
            # Where returns are known to be of size 1, the critic's own jitter need not pass for a signal.
            floor = np.float32(3e-3 if squares else 1e-8)
            advantage = (advantage - own.mean()) / (own.std() + floor)
        self.learner.aim(advantage, target, loss)
        return 1 - float(own.var()) / (float(target[decided].var()) or 1.0)

    def _step(self, gradient: object, left: float) -> object:
        self.updates += 1
        rate = self._settings.learning_rate * left
        return self.learner.step(gradient, self.updates, rate, self._settings.max_grad_norm)

    def _metrics(self, statistics: np.ndarray, norms: np.ndarray, explained: float) -> Metrics:
        """Of the latest updates. Stops the run if any of them went wrong."""
        table, names, where = np.column_stack([statistics, norms]), (*STATISTICS, "gradient_norm"), ""
        if not np.isfinite(table).all():
            update, column = np.argwhere(~np.isfinite(table))[0]
            where = f"the loss ({names[column]}) of update {self.updates - len(table) + update + 1}"
        elif not all(np.isfinite(array).all() for array in self.learner.weights().values()):
            where = f"the weights after update {self.updates}"
        if where:
            raise ScrimmageError(
                f"NaN or an infinite value arose in {where}. The environment's numbers were finite, "
                "so try a lower learning_rate, or smaller rewards and observations."
            )
        return dict(zip(names, table.mean(0).tolist(), strict=True)) | {"explained_variance": explained}
