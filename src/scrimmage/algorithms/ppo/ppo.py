"""The algorithm: lanes play with the latest weights, and each network learns from its own seats' experience."""

import math

import numpy as np

from scrimmage.algorithms.parts import lanes
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.opponents import Opponents
from scrimmage.algorithms.ppo.batch import STATISTICS, Learner, Loss, batch_of
from scrimmage.algorithms.ppo.compiled import CompiledLearner
from scrimmage.algorithms.ppo.settings import PpoSettings
from scrimmage.core.blob import Arrays, Blob, prefixed, under
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Stage, State
from scrimmage.core.seeds import derive, stream
from scrimmage.core.shards import split
from scrimmage.kernels import returns
from scrimmage.nets.design import Blueprint, design
from scrimmage.nets.mlp import initial_heads
from scrimmage.nets.normaliser import Normaliser


class Ppo:
    def __init__(self, settings: PpoSettings, stage: Stage) -> None:
        self._settings, self._stage = settings, stage
        self._design = design(settings, stage.spec)
        self._lanes = lanes.Lanes(settings, stage, overview=settings.central_critic)
        if not settings.lstm:
            settings.refuse_unused("lstm is 0", "bptt")
        if not any(role.actions.continuous for role in stage.spec.roles):
            settings.refuse_unused("no action is continuous", "log_std")

    def load(self, state: State | None, device: str) -> None:
        weights = state["agent"].arrays() if state else {}
        self._networks = [
            _Network(self._settings, self._stage, index, blueprint, device, under(str(index), weights), saved)
            for index, blueprint in enumerate(self._design.networks)
            for saved in [state["networks"][index] if state else {}]
        ]
        self._seating, self._meta = np.array(self._design.seating(self._stage.spec)), self._design.meta()
        self._opponents = Opponents(self._settings, self._stage, state and state["opponents"])
        self.steps: int = state["steps"] if state else 0
        self._publish()

    def state(self) -> State:
        networks = [network.state() for network in self._networks]
        return {"steps": self.steps, "agent": self._agent, "networks": networks, "opponents": self._opponents.state()}

    def _publish(self) -> None:
        weights: Arrays = {}
        for index, network in enumerate(self._networks):
            weights |= prefixed(str(index), network.learner.weights())
        self._agent, self.updates = Blob.of(weights, self._meta), sum(network.updates for network in self._networks)

    def agent(self) -> Blob:
        return self._agent

    def plan(self, round: int) -> list[Job]:
        return self._lanes.plan(round, self.steps, self._agent, self._opponents)

    def work(self, job: Job) -> Result:
        return self._lanes.work(job)

    def learn(self, done: Done) -> Metrics:
        experience, metrics, scores = lanes.gather(done)
        left = 1 - self.steps / self._settings.steps if self._settings.anneal else 1.0
        statistics = []
        for index, network in enumerate(self._networks):
            own = experience.select(self._seating[experience.seat] == index)
            if (own.kind != returns.SEEN).any():
                statistics.append(network.learn(own, left))
        self.steps += int((experience.kind != returns.SEEN).sum())
        self._publish()
        for name in statistics[0] if statistics else ():
            metrics[f"loss/{name}"] = sum(found[name] for found in statistics) / len(statistics)
        metrics["train/learning_rate"] = self._settings.learning_rate * left
        return metrics | self._opponents.update(scores, self._agent, self.steps)


class _Network:
    """One network's learner, and the running statistics that scale its inputs and rewards."""

    def __init__(
        self,
        settings: PpoSettings,
        stage: Stage,
        index: int,
        blueprint: Blueprint,
        device: str,
        weights: Arrays,
        state: State,
    ) -> None:
        self._settings, self._blueprint, self._seed = settings, blueprint, derive(settings.seed, "network", index)
        self._normaliser = Normaliser(blueprint, state.get("inputs"))
        self._squared_returns, self._decisions = state.get("returns", (0.0, 0))
        self.updates: int = state.get("updates", 0)

        def initial(features: int) -> Arrays:
            heads = initial_heads(blueprint, features, settings.log_std, stream(self._seed, "weights"))
            return heads | {"normaliser": self._normaliser.array()}

        self.learner: Learner
        if blueprint.is_mlp and device == "cpu":
            self.learner = CompiledLearner(blueprint, weights or initial(blueprint.actor_width), state.get("moments"))
        else:
            from scrimmage.algorithms.ppo.autograd import AutogradLearner  # these import PyTorch
            from scrimmage.nets.module import ActorCritic

            module = ActorCritic(blueprint, stage.encoder, self._seed)
            module.load(weights or initial(module.feature_width))
            self.learner = AutogradLearner(module, state.get("moments"), device)

    def state(self) -> State:
        scales = {"inputs": self._normaliser.state, "returns": (self._squared_returns, self._decisions)}
        return scales | {"moments": self.learner.moments(), "updates": self.updates}

    def learn(self, experience: Experience, left: float) -> Metrics:
        """`left` is the share of the learning rate and of the entropy bonus that annealing has left."""
        settings, kind = self._settings, experience.kind
        batch = batch_of(experience, self._blueprint, settings.bptt)
        decisions = int(batch.decided.sum())
        if settings.normalize_observations:
            self._normaliser.update(batch.inputs)
        if settings.normalize_returns:
            self._squared_returns += returns.sum_of_squared_returns(experience.reward, kind, settings.gamma)
            self._decisions += decisions
        scale = math.sqrt(self._squared_returns / self._decisions) if self._squared_returns else 1.0

        value = self.learner.take(batch, self._normaliser.array())
        advantage = returns.advantages(experience.reward / scale, value, kind, settings.gamma, settings.gae_lambda)
        target, own = advantage + value, advantage[batch.decided]
        explained = 1 - float(own.var()) / (float(target[batch.decided].var()) or 1.0)
        if decisions > 1:
            advantage = (advantage - own.mean()) / (own.std() + np.float32(1e-8))

        units, generator = batch.units(), stream(self._seed, "minibatches", self.updates)
        parts = split(len(units), min(-(-decisions // settings.minibatch), len(units)))
        orders = (generator.permutation(units) for _ in range(settings.epochs))
        minibatches = [order[part] for order in orders for part in parts]
        loss = Loss(settings.clip, settings.entropy * left, settings.value_weight)
        rate = settings.learning_rate * left
        found = self.learner.update(minibatches, advantage, target, loss, self.updates, rate, settings.max_grad_norm)
        self._refuse_nan(found)
        self.updates += len(minibatches)
        return dict(zip(STATISTICS, found.mean(0).tolist(), strict=True)) | {"explained_variance": explained}

    def _refuse_nan(self, statistics: np.ndarray) -> None:
        where = ""
        if not np.isfinite(statistics).all():
            update, column = np.argwhere(~np.isfinite(statistics))[0]
            where = f"the loss ({STATISTICS[column]}) of update {self.updates + update + 1}"
        elif not all(np.isfinite(array).all() for array in self.learner.weights().values()):
            where = f"the weights after update {self.updates + len(statistics)}"
        if where:
            raise ScrimmageError(
                f"NaN or an infinite value arose in {where}. The environment's numbers were finite, "
                "so try a lower learning_rate, or smaller rewards and observations."
            )
