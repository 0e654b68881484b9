"""What algorithms that learn from lanes of play share: networks by seat, opponents, and the published agent."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from scrimmage.algorithms.parts import lanes, play_checks
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.imitation import IMITATE, find_expert
from scrimmage.algorithms.parts.opponents import Opponents
from scrimmage.algorithms.parts.origins import inherited
from scrimmage.core.blob import Arrays, Blob, prefixed, under
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Stage, State, ValueUnits
from scrimmage.core.seeds import derive
from scrimmage.nets.design import design
from scrimmage.nets.trainee import Start, Trainee


class OnLanesSettings(lanes.LaneSettings):
    pass


class Network(Protocol):
    """A trainee, or something that holds one."""

    @property
    def updates(self) -> int: ...

    def weights(self) -> Arrays: ...

    def state(self) -> State: ...


class Holder:
    """A network whose weights are those of its `learner`."""

    learner: Trainee

    @property
    def updates(self) -> int:
        return self.learner.updates

    def weights(self) -> Arrays:
        return self.learner.weights()


N = TypeVar("N", bound=Network)


class OnLanes(ABC, Generic[N]):
    """A subclass says what a network is, and how the networks learn from a round."""

    Settings: ClassVar[type[Any]] = OnLanesSettings

    def __init__(self, settings: Any, stage: Stage, usual_round: int = 2048) -> None:
        self.settings, self._stage = settings, stage
        self._design = design(settings, stage.spec)
        self._seating, self._meta = np.array(self._design.seating(stage.spec)), self._design.meta()
        self._lanes = lanes.Lanes(settings, stage, self._design.networks, usual_round)

    @staticmethod
    def job_kinds(settings: Any) -> dict[str, bool]:
        return {lanes.PLAY: True} | ({IMITATE: True} if settings.expert else {})

    @abstractmethod
    def network(self, start: Start) -> N: ...

    @abstractmethod
    def update(self, done: Done) -> Iterable[Metrics]:
        """Learns from a round. Metrics of the same name are averaged."""

    def experience(self, done: Done) -> Iterator[tuple[N, Experience]]:
        """Each network that played in a round, and what its seats went through."""
        for index, own in self._by_network(Experience.join([result.arrays for _, result in done])):
            if own.decided.any():
                yield self._networks[index], own

    def _start(self, index: int, state: State, device: str) -> Start:
        seed = derive(self.settings.seed, "network", index)
        return Start(self._design.networks[index], state, seed, device, self._stage.code)

    def _inherited(self) -> list[State]:
        return inherited(self.settings, self._stage, self._design)

    def load(self, state: State | None, device: str) -> None:
        if state:
            weights = state["agent"].arrays()
            states = [own | {"weights": under(str(index), weights)} for index, own in enumerate(state["networks"])]
        else:
            states = self._inherited()
        self._networks = [self.network(self._start(index, own, device)) for index, own in enumerate(states)]
        self._opponents = Opponents(self.settings, self._stage, state and state["opponents"])
        self._expert = state["expert"] if state else find_expert(self.settings, self._stage)
        self.steps: int = state["steps"] if state else 0
        self._planned: int = state["planned"] if state else 0
        self._publish()

    def state(self) -> State:
        own = {"steps": self.steps, "planned": self._planned, "agent": self._agent, "expert": self._expert}
        return own | {"networks": [network.state() for network in self._networks], "opponents": self._opponents.state()}

    def _publish(self) -> None:
        weights: Arrays = {}
        for index, network in enumerate(self._networks):
            weights |= prefixed(str(index), network.weights())
        self._agent = Blob.of(weights, self._meta)
        self.updates: int = sum(network.updates for network in self._networks)

    def agent(self) -> Blob:
        return self._agent

    def value_units(self) -> list[ValueUnits]:
        return [getattr(network, "value_units", ValueUnits()) for network in self._networks]

    def crown(self, agent: Blob, steps: int) -> None:
        """With opponent=champion: this agent has beaten the last one."""
        self._opponents.crown(agent, steps)

    def plan(self, round: int) -> list[Job]:
        self._planned += 1
        return self._lanes.plan(round, self._planned, self.steps, self._agent, self._opponents, self._expert)

    def work(self, job: Job) -> Result:
        return self._lanes.work(job)

    def _by_network(self, experience: Experience) -> Iterator[tuple[int, Experience]]:
        networks = self._seating[experience.row % len(self._seating)] + experience.population
        for index in range(len(self._design.networks)):
            yield index, experience.select(networks == index)

    def learn(self, done: Done) -> Metrics:
        found = _as_numbers(self.update(done))
        played = [(job, result) for job, result in done if job.lane is not None]
        decisions, metrics, scores = lanes.gather(played, self._stage.spec) if played else (0, {}, [])
        self.steps += decisions
        self._publish()
        if self._expert and played:
            metrics["train/imitation"] = sum("expert" in job.inputs for job, _ in played) / len(played)
        for name in dict.fromkeys(name for own in found for name in own):
            values = [own[name] for own in found if name in own]
            metrics[name] = sum(values) / len(values)
        return metrics | self._opponents.update(scores, self._agent, self.steps)

    def discard(self, done: Done) -> None:
        """Fresh experience is linked to nothing."""

    def check_job(self, job: Job) -> None:
        play_checks.check_job(self._lanes, job, self._meta)

    def check_result(self, job: Job, result: Result) -> None:
        play_checks.check_counts_and_carry(self._lanes, job, result)
        play_checks.check_experience(self._lanes, job, result)

    def agrees(self, claim: Result, replay: Result) -> bool:
        return play_checks.agrees(claim, replay)


def _as_numbers(found: Any) -> list[dict[str, float]]:
    """What a user's `update` gave, which may be one dict or nothing, and may hold tensors."""
    tables = [found] if isinstance(found, Mapping) else list(found or ())
    try:
        return [{str(name): float(value) for name, value in (table or {}).items()} for table in tables]
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"update must yield dicts with one number for each metric, but gave {tables!r:.200}."
        ) from None
