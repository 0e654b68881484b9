"""The base of algorithms that learn from a replay buffer. It fills one for each network, and checkpoints it."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.on_lanes import L, Learner, OnLanes, OnLanesSettings
from scrimmage.algorithms.origins import networks_of
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Result
from scrimmage.core.protocols import Context, Reach, State
from scrimmage.core.seeds import derive
from scrimmage.core.state import Stored
from scrimmage.core.typed import about
from scrimmage.data.experience import Experience
from scrimmage.data.recordings import Recordings
from scrimmage.data.replay import DEMONSTRATIONS, HINDSIGHT, Batch, ReplayBuffer, ReplaySettings, check_replay
from scrimmage.data.ring import Returns
from scrimmage.nets.network import Start, make_network
from scrimmage.rollout import hindsight

USUAL_HINDSIGHT = 0.8
NStep = Annotated[int, about("Rewards that are added up before a value takes over.", ge=1, le=10_000)]


class OnReplaySettings(ReplaySettings, OnLanesSettings):
    """The settings that `OnReplay` reads."""

    minibatch: Annotated[int, about("Transitions in each update.", ge=1, le=2**20)] = 128
    gamma: Annotated[float, about("Discount per decision.", ge=0, le=1)] = 0.99
    n_step: NStep = 1
    hindsight: (
        Annotated[float, about("Share of a batch with goals that were met. auto: 0.8, if it has goals.", ge=0, le=1)]
        | None
    ) = None
    data: Annotated[str, about("A Minari data set, such as record writes, whose steps stay in the replay.")] | None = (
        None
    )
    data_share: Annotated[float, about("Of each batch that comes from the data.", gt=0, le=1)] = 0.25


class ReplayLearnerProgress(Stored):
    updates: int = 0
    unmeasured: int | None = None  # decisions that the scaling of the inputs has yet to count


class ReplayLearner(Learner):
    """The base of the built-in learners that train one network from its replay buffer."""

    def __init__(self, settings: OnLanesSettings, start: Start, replay: ReplayBuffer) -> None:
        self.network = make_network(start)
        self.replay = replay
        self.seed = start.seed
        self._normalises = settings.normalize_observations
        unmeasured = ReplayLearnerProgress.load(start.state.get("progress")).unmeasured
        if unmeasured is None:
            unmeasured = 0 if "inputs" in start.state else len(replay)
        self._measured = replay.decisions - unmeasured

    @property
    def owes_updates(self) -> bool:
        return self.replay.earned > self.updates and len(self.replay) > 0

    def measure_inputs(self, spikes: bool = False) -> None:
        """From a sample of the replay, which counts for as much as the decisions since the last one."""
        unmeasured = self.replay.decisions - self._measured
        if self._normalises and unmeasured:
            key = derive(self.seed, "inputs", self.updates)
            inputs = self.replay.observations(int(np.clip(unmeasured, 256, 2048)), key)
            self.network.measure(inputs, unmeasured, spikes)
        self._measured = self.replay.decisions

    def state(self) -> State:
        progress = ReplayLearnerProgress(self.updates, self.replay.decisions - self._measured)
        return self.network.state() | {"progress": progress.save()}


class OnReplay(OnLanes[L]):
    """`OnLanes` for an off-policy algorithm. Its `update` usually loops over `self.batches(done)`."""

    Settings: ClassVar[type[Any]] = OnReplaySettings
    usual_round = 512
    replays: list[ReplayBuffer]  # one for each network

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        share = settings.hindsight if isinstance(settings, OnReplaySettings) else 0.0
        if share and not context.spec.goals:
            raise InputError("hindsight needs observations with achieved_goal and desired_goal, and a compute_reward.")
        self._hindsight = USUAL_HINDSIGHT * context.spec.goals if share is None else share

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
            if self._hindsight and job.lane is not None:
                self.replays[0].add_relabelled(*hindsight.unpack(result.arrays))
        return gained

    def _make_learners(self, states: list[State], device: str) -> list[L]:
        if not self.settings.priority:
            self.settings.refuse_unused("priority is 0", "importance")
        settings = self.settings.memory()
        blueprints = self._design.networks
        roles = [own.role for own in blueprints] * (2 if self._hindsight else 1)
        check_replay(settings, roles, self.settings.frames, self._lanes.widths.note)
        self.replays = [
            ReplayBuffer(settings, blueprint, self._lanes.row_count, state, self._context.code, self._hindsight)
            for blueprint, state in zip(blueprints, states, strict=True)
        ]
        if isinstance(self.settings, OnReplaySettings):
            self._add_demonstrations(states)
        return super()._make_learners(states, device)

    def _add_demonstrations(self, states: list[State]) -> None:
        """A run's state holds them, so the data is read only once. Where it is larger than a replay, its start is."""
        settings = self.settings
        if not settings.data:
            settings.refuse_unused("no data is named", "data_share")
            return
        saved = [state.get(DEMONSTRATIONS) if state.get("progress") else None for state in states]
        rings = [
            replay.keep_demonstrations(settings.data_share, own)
            for replay, own in zip(self.replays, saved, strict=True)
        ]
        if any(saved):
            return
        recordings = Recordings(settings.data, self._context.spec)
        for life in map(recordings.life, range(recordings.count)):
            first = self._seating[life.seat]
            for ring in rings[first : first + self._design.populations]:
                ring.append_life(life)
            if all(ring.total >= ring.capacity for ring in rings):
                break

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
        kept = ({name: own[name] for name in ("memories", HINDSIGHT, "reach") if name in own} for own in others)
        return [state | own for state, own in zip(states, kept, strict=True)]

    def plan(self, round: int) -> list[Job]:
        jobs = super().plan(round)
        if not self._hindsight:
            return jobs
        arguments = {"reach": list(self.replays[0].reach)}
        return [
            replace(
                job,
                arguments=arguments,
                most_bytes=job.most_bytes + self._most_relabelled(job) * self._lanes.entry_bytes,
            )
            for job in jobs
        ]

    def _most_relabelled(self, job: Job) -> int:
        games, horizon = self._lanes.shape(job)
        return hindsight.most_entries(games * (horizon + self._lanes.cap), self.settings.frames)

    def work(self, job: Job) -> Result:
        watch = partial(hindsight.Hindsight, job.seed, self.settings.frames, Reach(*job.arguments.get("reach", ())))
        return self._lanes.work(job, partial(self.explore, job), watch if self._hindsight else None)

    def check_result(self, job: Job, result: Result) -> None:
        if self._hindsight:
            hindsight.check(result.arrays, self._context.spec, self._most_relabelled(job))
            played = {name: own for name, own in result.arrays.items() if not name.startswith(f"{hindsight.PREFIX}/")}
            result = replace(result, arrays=played)
        super().check_result(job, result)

    def discard(self, done: Done) -> None:
        for rows in (self._lanes.rows(job) for job, _ in done if job.lane is not None):
            for replay in self.replays:
                replay.forget_lives(rows)
