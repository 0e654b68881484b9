"""The base of algorithms that learn from a replay buffer. It fills one for each network, and checkpoints it."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from scrimmage.algorithms.on_lanes import L, OnLanes, OnLanesSettings
from scrimmage.algorithms.origins import networks_of
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done
from scrimmage.core.protocols import State
from scrimmage.core.seeds import derive
from scrimmage.core.settings import about
from scrimmage.data.experience import Experience
from scrimmage.data.replay import Batch, ReplayBuffer, ReplaySettings, check_replay
from scrimmage.data.ring import Returns

NStep = Annotated[int, about("Rewards that are added up before a value takes over.", ge=1, le=10_000)]


class OnReplaySettings(ReplaySettings, OnLanesSettings):
    """The settings that `OnReplay` reads."""

    minibatch: Annotated[int, about("Transitions in each update.", ge=1, le=2**20)] = 128
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    n_step: NStep = 1


class OnReplay(OnLanes[L]):
    """`OnLanes` for an off-policy algorithm. Its `update` usually loops over `self.batches(done)`."""

    Settings: ClassVar[type[Any]] = OnReplaySettings
    usual_round = 512
    replays: list[ReplayBuffer]  # one for each network

    def batches(self, done: Done) -> Iterator[tuple[L, Batch]]:
        """Remembers a round. Then yields a learner and a batch of its transitions, for each update that is earned."""
        settings = self.settings
        returns = Returns(settings.n_step, settings.gamma, False, False)
        self.remember(done)
        for number, (learner, replay) in enumerate(zip(self._learners, self.replays, strict=True)):
            while len(replay) and replay.sampled < replay.earned:
                seed = derive(settings.seed, "batch", number, replay.sampled)
                replay.sampled += 1
                yield learner, replay.sample(settings.minibatch, seed, returns, self.steps / settings.steps)

    def remember(self, done: Done) -> list[tuple[L, Experience]]:
        """Adds a round to the replay buffers, and returns what each learner's has gained from each job."""
        gained = []
        for job, result in done:
            for number, experience in self._by_network(Experience.join([result.arrays])):
                self.replays[number].add(experience, self._lanes.rows(job))
                gained.append((self._learners[number], experience))
        return gained

    def _make_learners(self, states: list[State], device: str) -> list[L]:
        settings = self.settings.memory()
        blueprints = self._design.networks
        check_replay(settings, [own.role for own in blueprints], self.settings.frames, self._lanes.widths.note)
        self.replays = [
            ReplayBuffer(settings, blueprint, self._lanes.row_count, state, self._context.code)
            for blueprint, state in zip(blueprints, states, strict=True)
        ]
        return super()._make_learners(states, device)

    def _learner_state(self, number: int) -> State:
        own = super()._learner_state(number)
        replay = self.replays[number].state()
        return own | replay | {"progress": own.get("progress", {}) | replay["progress"]}

    def _inherited(self) -> list[State]:
        states = super()._inherited()
        run = self.settings.replay_from
        if not run:
            return states
        if self.settings.fork:
            raise InputError("fork and replay_from both give the first memories. Leave one out.")
        _, others = networks_of("replay_from", run, self.settings, self._context, self._design)
        return [state | {"memories": other["memories"]} for state, other in zip(states, others, strict=True)]

    def discard(self, done: Done) -> None:
        for rows in (self._lanes.rows(job) for job, _ in done if job.lane is not None):
            for replay in self.replays:
                replay.forget_lives(rows)
