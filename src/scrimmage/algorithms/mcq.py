"""Monte-Carlo Q-learning, as Mortal has it: Q is fitted to the returns that followed, once, while they are fresh.

Lanes first read logs or watch an expert, and later play by a softmax over Q. An encoder may bring a `coach`, whose
`review` restates the rewards and makes labels, and whose `loss` learns those.
"""

import math
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np

from scrimmage.algorithms.on_lanes import Learner, OnLanes, OnLanesSettings
from scrimmage.core.checks import require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Context, State, ValueUnits
from scrimmage.core.seeds import stream
from scrimmage.core.settings import LearningRate, scheduled
from scrimmage.core.shards import split
from scrimmage.core.spec import Role, Spec
from scrimmage.core.typed import about
from scrimmage.data.experience import Experience
from scrimmage.kernels import returns
from scrimmage.nets.design import Activation, Hidden
from scrimmage.nets.network import Start
from scrimmage.rollout import dataset
from scrimmage.rollout.boltzmann import Boltzmann
from scrimmage.rollout.offline import OfflineSettings

if TYPE_CHECKING:  # PyTorch takes longer to import than many runs of other algorithms take
    from torch import Tensor

    from scrimmage.nets.torch_network import TorchTrainee

STATISTICS = ("q", "conservative", "coach")


class McqSettings(OnLanesSettings, OfflineSettings):
    usual_offline: ClassVar[float] = 0.5

    hidden: Hidden = (128, 128)
    activation: Activation = "relu"
    logs: Annotated[str, about("A folder of recorded games, for the offline steps.")] | None = None
    log_games: Annotated[int, about("Games of the logs that each lane reads in a round.", ge=1, le=4096)] = 16
    imitation: Annotated[float, about("Share of the online jobs that the expert plays, at first.", ge=0, le=1)] = 0.0
    expert_plays: Annotated[float, about("mcq learns from the expert's own play, so this is 1.", ge=1, le=1)] = 1.0
    conservative: Annotated[float, about("Weight of the term that favours what logs and experts did.", ge=0)] = 5.0
    conservative_steps: (
        Annotated[int, about("Steps over which that weight falls to zero. auto: it stays.", ge=1)] | None
    ) = None
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    return_lambda: Annotated[float, about("1 learns from whole returns; less trusts Q sooner.", ge=0, le=1)] = 0.8
    temperature: Annotated[float, about("Of the softmax over Q, where returns are of size 1.", gt=0)] = 0.05
    explore: Annotated[float, about("Share of the decisions that are drawn from that softmax.", ge=0, le=1)] = 1.0
    top_p: Annotated[float, about("The draw is among the best actions that hold this much of it.", gt=0, le=1)] = 1.0
    epochs: Annotated[int, about("Passes over each round's experience.", ge=1, le=1000)] = 4
    minibatch: Annotated[int, about("Decisions in each update, at most.", ge=1, le=2**24)] = 256
    learning_rate: LearningRate = 1e-3
    anneal: Annotated[bool, about("Lower the learning rate to zero over the offline steps, and again after.")] = True
    weight_decay: Annotated[float, about("AdamW's.", ge=0, le=100)] = 0.0
    max_grad_norm: Annotated[float, about("Longer gradients are shortened to this.", gt=0)] = 10.0
    compile: Annotated[bool, about("Learn through torch.compile, which needs a C++ compiler.")] = False

    @property
    def is_taught(self) -> bool:
        return super().is_taught or bool(self.logs)

    def rate(self, steps: int) -> float:
        first, last = (0, self.offline) if self.is_offline(steps) else (self.offline, self.steps)
        return scheduled(self.learning_rate, steps, max(last - steps, 0) / max(last - first, 1) if self.anneal else 1)

    def caution(self, steps: int) -> float:
        return self.conservative * (max(1 - steps / self.conservative_steps, 0) if self.conservative_steps else 1)

    def network_parts(self, spec: Spec, role: Role) -> dict[str, Any]:
        return {"head": "dueling"}


class Batch(NamedTuple):
    """A round's experience, on the device. Each tensor has a row for each entry."""

    inputs: "Tensor"
    mask: "Tensor"
    action: "Tensor"
    target: "Tensor"
    caution: "Tensor"  # the weight of the conservative term
    labels: "Tensor"  # the coach's


class McqLearner(Learner):
    """Trains one dueling Q network."""

    network: "TorchTrainee"

    def __init__(self, settings: McqSettings, start: Start) -> None:
        import torch

        from scrimmage.nets.torch_network import TorchTrainee

        self.settings = settings
        self.network = TorchTrainee(start)
        module = self.network.module
        self._features: Any = torch.compile(module.features) if settings.compile else module.features
        self._coach: Any = getattr(getattr(module.encoder, "module", None), "coach", None)
        self._choices = start.blueprint.role.actions.choices.tolist()
        self._decisions, self._squared_returns = start.state.get("sums", (0.0, 0.0))
        self._seed = start.seed

    def update(self, experience: Experience, steps: int) -> Metrics:
        """Learns from a round, after so many steps."""
        settings = self.settings
        network = self.network
        batch, mean_value = self.batch(experience, steps)
        rate = settings.rate(steps)
        generator = stream(self._seed, "batches", self.updates)
        statistics = []
        norms = []
        for _ in range(settings.epochs):
            order = generator.permutation(np.flatnonzero(experience.decided))
            for part in split(len(order), math.ceil(len(order) / settings.minibatch)):
                gradient, means = network.autograd(partial(self.loss, batch), order[part], whole=settings.compile)
                network.shrink(max(1 - rate * settings.weight_decay, 0))
                norms.append(network.step(gradient, rate, settings.max_grad_norm))
                statistics.append(means)
        return network.report(STATISTICS, statistics, norms) | {"train/value": mean_value, "train/learning_rate": rate}

    def batch(self, experience: Experience, steps: int) -> tuple[Batch, float]:
        """With lambda-returns as targets, which bootstrap from the best Q. Also the mean of that."""
        from scrimmage.nets.dueling import dueling

        settings = self.settings
        network = self.network
        inputs = experience.inputs(network.blueprint)
        if settings.normalize_observations:
            network.measure(inputs)
        reward = experience.reward
        kind = experience.kind
        labels = np.zeros((len(inputs), 0))
        if self._coach:
            reward, kind, labels = self._coach.review(inputs, reward, kind)
        self._decisions += float(experience.decided.sum())
        self._squared_returns += returns.sum_of_squared_returns(reward, kind, settings.gamma)
        scale = self.value_units.scale

        mask = network.blueprint.legal(experience.mask)[:, : sum(self._choices)].copy()
        taught = np.flatnonzero(experience.taught)  # an expert may have chosen what only_actions leaves out
        mask[taught[:, None], network.blueprint.role.actions.chosen(experience.action[taught])] = True

        parts = split(len(inputs), math.ceil(len(inputs) / (16 * settings.minibatch)))
        outputs = np.concatenate([network.outputs(inputs[part]) for part in parts])
        value, advantages = dueling(network.tensor(outputs), self._choices, network.tensor(mask))
        best = network.to_array(sum((own.amax(1) for own in advantages), value))
        scaled = reward / np.float32(scale)
        target = best + returns.advantages(scaled, best, kind, settings.gamma, settings.return_lambda)
        caution = experience.taught * np.float32(settings.caution(steps))
        columns = inputs, mask, experience.action.astype(np.int64), target, caution, labels
        return Batch(*map(network.tensor, columns)), float(best[experience.decided].mean()) * scale

    def loss(self, batch: Batch, rows: "Tensor") -> list["Tensor"]:
        """The terms of the loss, in the order of the STATISTICS, each summed over some rows."""
        from scrimmage.nets.dueling import dueling

        inputs, mask, action, target, caution, labels = (column.index_select(0, rows) for column in batch)
        temperature = self.settings.temperature
        features = self._features(inputs, None)[0]
        q, advantages = dueling(self.network.module.outputs(features), self._choices, mask)
        excess = q.new_zeros(len(q))  # of the soft maximum of Q, over that of the action that was played
        for index, own in enumerate(advantages):
            played = own.gather(1, action[:, index, None])[:, 0]
            q = q + played
            excess = excess + temperature * (own / temperature).logsumexp(1) - played
        coached = self._coach.loss(inputs, features, labels) if self._coach else q.new_zeros(())
        return [((q - target) ** 2).sum() / 2, (caution * excess).sum(), coached]

    @property
    def value_units(self) -> ValueUnits:
        scale = math.sqrt(self._squared_returns / self._decisions) if self._squared_returns else 1.0
        return ValueUnits(scale, legal_mean=True)

    def state(self) -> State:
        return self.network.state() | {"sums": [self._decisions, self._squared_returns]}


class Mcq(OnLanes[McqLearner]):
    Settings = McqSettings
    settings: McqSettings

    def __init__(self, settings: McqSettings, context: Context) -> None:
        if continuous := next((role for role in context.spec.roles if role.actions.continuous), None):
            raise InputError(f"mcq needs discrete actions, but the agent {continuous}. Use ppo.")
        if settings.offline_steps and not settings.is_taught:
            raise InputError("offline_steps needs games to learn from. Add data=DATA, logs=FOLDER or expert=AGENT.")
        if settings.data and settings.logs:
            raise InputError("data and logs both give the offline steps. Leave one out.")
        if not settings.offline_steps:
            settings.refuse_unused("offline_steps is 0", "logs")
            settings.refuse_unused("offline_steps and imitation are 0", *["expert"] * (not settings.imitation))
        if not settings.is_taught:
            settings.refuse_unused("there is no data, no logs and no expert", "conservative", "conservative_steps")
        if not settings.logs:
            settings.refuse_unused("no logs are named", "log_games")
        super().__init__(settings, context)
        self._archive = context.worlds.archive("The setting logs") if settings.logs else None

    @staticmethod
    def job_kinds(settings: McqSettings) -> dict[str, bool]:
        return OnLanes.job_kinds(settings) | ({dataset.READ: False} if settings.logs else {})

    def network(self, start: Start) -> McqLearner:
        return McqLearner(self.settings, start)

    def load(self, state: State | None, device: str) -> None:
        super().load(state, device)
        settings = self.settings
        self._dataset = None
        if self._archive and settings.logs and settings.is_offline(self.steps):
            self._dataset = dataset.Dataset(self._archive, settings.logs, settings.seed, state and state["shelf"])

    def state(self) -> State:
        return super().state() | {"shelf": self._dataset and self._dataset.state()}

    def plan(self, round: int) -> list[Job]:
        jobs = super().plan(round)
        if self._dataset and self.settings.is_offline(self.steps):
            return [self._dataset.assign(job, self.settings.log_games) for job in jobs]
        self._dataset = None
        return jobs

    def work(self, job: Job) -> Result:
        if self._archive and job.kind == dataset.READ:
            return dataset.read(job, self._archive, self._lanes)
        return super().work(job)

    def explore(self, job: Job, policy: Any) -> Boltzmann:
        return Boltzmann(policy, self.settings.temperature, self.settings.explore, self.settings.top_p)

    def update(self, done: Done) -> list[Metrics]:
        found = [learner.update(experience, self.steps) for learner, experience in self.experience(done)]
        return [*found, self._dataset.note(done)] if self._dataset else found

    def check_job(self, job: Job) -> None:
        if self._archive and job.kind == dataset.READ:
            require(not job.carry, "a lane that reads has no carry")
        else:
            super().check_job(job)
