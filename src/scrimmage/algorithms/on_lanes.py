"""The base of algorithms that learn from lanes of play. It plans the jobs, and publishes the agent for them to play."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from scrimmage.algorithms import own_learners
from scrimmage.algorithms.origins import inherited
from scrimmage.core import generators
from scrimmage.core.blob import Arrays, Blob, prefixed, under
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Context, Player, State, ValueUnits
from scrimmage.core.seeds import derive
from scrimmage.core.state import Stored
from scrimmage.data.experience import Experience
from scrimmage.nets.design import design
from scrimmage.nets.network import Network, Start
from scrimmage.rollout import lanes, play_checks
from scrimmage.rollout.imitation import IMITATE, find_expert
from scrimmage.rollout.observers import StepObserver, as_numbers
from scrimmage.rollout.offline import OfflineSettings, OfflineStage
from scrimmage.rollout.opponents import League, Opponents


class OnLanesSettings(lanes.LaneSettings):
    """The settings that every such algorithm has. Subclass it to add your own."""


class AnyLearner(Protocol):
    """What trains one of an agent's networks."""

    @property
    def updates(self) -> int: ...

    def weights(self) -> Arrays: ...

    def state(self) -> State: ...


class Learner(ABC):
    """The base of the built-in learners, each of which trains one `network`."""

    network: Network

    @property
    def updates(self) -> int:
        return self.network.updates

    @property
    def value_units(self) -> ValueUnits:
        return ValueUnits()

    def weights(self) -> Arrays:
        return self.network.weights()

    @abstractmethod
    def state(self) -> State: ...


class OnLanesState(Stored):
    steps: int
    planned: int  # rounds of play
    agent: Blob
    expert: Blob | None
    networks: list[Any]  # each learner's own
    opponents: League
    data: str = ""  # what tells the data of its offline stage from any other


L = TypeVar("L", bound=AnyLearner)


class OnLanes(ABC, Generic[L]):
    """The base of an algorithm. A subclass makes a learner for each network, and has them learn from each round."""

    Settings: ClassVar[type[Any]] = OnLanesSettings
    Actor: ClassVar[Any] = None  # an nn.Module class to act with, in place of our network
    usual_round = 2048  # decisions, where the settings leave that open

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings = settings
        self._context = context
        self._design = design(settings, context.spec)
        if self.Actor:
            unused = "encoder", "normalize_observations", "layer_norm", "residual"
            settings.refuse_unused("the algorithm has an Actor of its own", *unused)
            self._design = self._design.with_own_actor(context.public_name(settings.algorithm))
        self._seating = np.array(self._design.seating(context.spec))
        self._meta = self._design.meta()
        self._lanes = lanes.Lanes(settings, context, self._design.networks, self.usual_round, self.observers)

    @abstractmethod
    def network(self, start: Start) -> L:
        """Makes the learner of one network, afresh or from `start.state`."""

    @abstractmethod
    def update(self, done: Done) -> Iterable[Metrics]:
        """Learns from a round's finished jobs, and yields dicts of metrics. Those of the same name are averaged."""

    def observers(self) -> list[StepObserver]:
        """Makes the step observers of one job, on its worker."""
        return []

    def experience(self, done: Done) -> Iterator[tuple[L, Experience]]:
        """The learner of each network that played in a round, and what its seats went through."""
        for number, own in self._by_network(Experience.join([result.arrays for _, result in done])):
            if own.decided.any():
                yield self._learners[number], own

    def _by_network(self, experience: Experience) -> Iterator[tuple[int, Experience]]:
        networks = self._seating[experience.row % len(self._seating)] + experience.population
        for number in range(len(self._design.networks)):
            yield number, experience.select(networks == number)

    # On the trainer.

    def load(self, state: State | None, device: str) -> None:
        saved = OnLanesState.load(state) if state else None
        if saved:
            weights = saved.agent.arrays()
            states = [{"weights": under(str(number), weights)} | own for number, own in enumerate(saved.networks)]
        else:
            states = self._inherited()
        self._learners = self._make_learners(states, device)
        self._opponents = Opponents(self.settings, self._context, saved.opponents if saved else None)
        self._expert = saved.expert if saved else find_expert(self.settings, self._context)
        self.steps = saved.steps if saved else 0
        self._planned = saved.planned if saved else 0
        self._stage = None
        if isinstance(self.settings, OfflineSettings) and self.settings.data:
            self._stage = OfflineStage(self.settings, self._lanes, saved.data if saved else "")
        if own_learners.needs_actor(own_learners.weights_of(self._learners[0]), self._design.networks[0]):
            self._design = self._design.with_own_actor(own_learners.LINEAR)
            self._meta = self._design.meta()
        self._publish()

    def _inherited(self) -> list[State]:
        return inherited(self.settings, self._context, self._design)

    def _make_learners(self, states: list[State], device: str) -> list[L]:
        learners = []
        self._own_states: dict[int, own_learners.OwnState] = {}
        for number, state in enumerate(states):
            start = self._start(
                number, own_learners.thawed(state) if own_learners.ATTRIBUTES in state else state, device
            )
            generators.seed(start.seed)  # for a user's own modules
            learners.append(self.network(start))
            if not own_learners.is_ours(learners[-1]):
                self._own_states[number] = own_learners.OwnState(learners[-1], self)
                self._own_states[number].restore(start)
        return learners

    def _start(self, number: int, state: State, device: str) -> Start:
        seed = derive(self.settings.seed, "network", number)
        return Start(self._design.networks[number], state, seed, device, self._context.code, number=number)

    def state(self) -> State:
        learners = [self._learner_state(number) for number in range(len(self._learners))]
        others = self._expert, learners, self._opponents.league, self._stage.mark if self._stage else ""
        return OnLanesState(self.steps, self._planned, self._agent, *others).save()

    def _learner_state(self, number: int) -> State:
        own = self._own_states.get(number)
        return own.save() if own else self._learners[number].state()

    def plan(self, round: int) -> list[Job]:
        self._planned += 1
        jobs = self._lanes.plan(round, self._planned, self.steps, self._agent, self._opponents, self._expert)
        return [*map(self._stage.assign, jobs)] if self._stage and self.settings.is_offline(self.steps) else jobs

    def learn(self, done: Done) -> Metrics:
        generators.seed(derive(self.settings.seed, "update", self._planned))  # for a user's own draws
        done = self._stage.read(done) if self._stage else done
        given = self.update(done)
        found = as_numbers([given] if isinstance(given, Mapping) else list(given or ()), "update")
        played = [(job, result) for job, result in done if job.lane is not None]
        decisions, metrics, scores = lanes.gather(played, self._context.spec) if played else (0, {}, [])
        self.steps += decisions
        self._publish()
        if self._stage:
            metrics |= self._stage.measure(self.agent(), self.steps - decisions, self.steps)
        if self._expert and played:
            metrics["train/imitation"] = sum("expert" in job.inputs for job, _ in played) / len(played)
        return metrics | lanes.means(found) | self._opponents.update(scores, self._agent, self.steps)

    def discard(self, done: Done) -> None:
        """Fresh experience is linked to nothing."""

    def _agent_of(self, learners: list[Any]) -> Blob:
        weights: Arrays = {}
        for number, (learner, blueprint) in enumerate(zip(learners, self._design.networks, strict=True)):
            weights |= prefixed(str(number), own_learners.published(own_learners.weights_of(learner), blueprint))
        return Blob.of(weights, self._meta)

    def _publish(self) -> None:
        self._agent = self._agent_of(self._learners)
        self.updates = sum(learner.updates for learner in self._learners)

    @property
    def busy(self) -> bool:
        return False

    def agent(self) -> Blob:
        return self._agent

    def value_units(self) -> list[ValueUnits]:
        return [own.value_units if isinstance(own, Learner) else ValueUnits() for own in self._learners]

    def crown(self, agent: Blob, steps: int) -> None:
        self._opponents.crown(agent, steps)

    # On a worker, or for checking one.

    @staticmethod
    def job_kinds(settings: Any) -> dict[str, bool]:
        return {lanes.PLAY: True} | ({IMITATE: True} if settings.expert else {})

    def work(self, job: Job) -> Result:
        return self._lanes.work(job, partial(self.explore, job))

    def explore(self, job: Job, policy: Any) -> Player:
        """The policy that plays a job in training, given the agent's own."""
        return policy

    def check_job(self, job: Job) -> None:
        play_checks.check_job(self._lanes, job, self._designs)

    @cached_property
    def _designs(self) -> list[dict[str, str]]:
        """A worker makes no learner, so it cannot tell whether the weights are those of one linear layer."""
        return [self._meta, self._design.with_own_actor(own_learners.LINEAR).meta()]

    def check_result(self, job: Job, result: Result) -> None:
        play_checks.check_counts_and_carry(self._lanes, job, result)
        play_checks.check_experience(self._lanes, job, result)

    def agrees(self, claim: Result, replay: Result) -> bool:
        return play_checks.agrees(claim, replay)
