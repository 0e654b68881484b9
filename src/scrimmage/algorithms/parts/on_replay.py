"""What algorithms that learn from a replay share: filling it, inheriting it, and earning updates by play."""

import math
from typing import TypeVar

from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.memories import Memories, ReplaySettings, check_memories
from scrimmage.algorithms.parts.on_lanes import Holder, OnLanes
from scrimmage.algorithms.parts.origins import networks_of
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done
from scrimmage.core.protocols import State
from scrimmage.nets.trainee import Start


class ReplayNetwork(Holder):
    def __init__(self, settings: ReplaySettings, start: Start, rows: int) -> None:
        blueprint, self._seed, self._updates_per_step = start.blueprint, start.seed, settings.updates_per_step
        self.memories = Memories(
            settings.memory(), blueprint.role, blueprint.frames, rows, start.state, start.find_code, blueprint.note_size
        )
        self._replay = self.memories.all[0]
        progress = start.state.get("progress") or {"decisions": min(len(self._replay) - settings.learning_starts, 0)}
        self._decisions: int = progress["decisions"]  # since learning started

    def _state_with(self, **progress: object) -> State:
        learner, memories = self.learner.state(), self.memories.state()
        progress |= learner["progress"] | memories["progress"] | {"decisions": self._decisions}
        return learner | memories | {"progress": progress}

    def state(self) -> State:
        return self._state_with()

    def remember(self, experience: Experience, rows: slice) -> None:
        self.memories.add(experience, rows)
        self._decisions += int(experience.decided.sum())

    @property
    def _earned(self) -> int:
        """The updates that the decisions so far pay for."""
        return max(math.floor(self._decisions * self._updates_per_step + 1e-6), 0)


N = TypeVar("N", bound=ReplayNetwork)


class OnReplay(OnLanes[N]):
    def load(self, state: State | None, device: str) -> None:
        roles = [blueprint.role for blueprint in self._design.networks]
        check_memories(self.settings.memory(), roles, self.settings.frames, self._lanes.widths.note)
        super().load(state, device)

    def _inherited(self) -> list[State]:
        states, run = super()._inherited(), self.settings.replay_from
        if not run:
            return states
        if self.settings.fork:
            raise InputError("fork and replay_from both give the first memories. Leave one out.")
        _, others = networks_of("replay_from", run, self.settings, self._stage, self._design)
        return [state | {"memories": other["memories"]} for state, other in zip(states, others, strict=True)]

    def _remember(self, done: Done) -> None:
        for job, result in done:
            for index, own in self._by_network(Experience.join([result.arrays])):
                self._networks[index].remember(own, self._lanes.rows(job))

    def discard(self, done: Done) -> None:
        for rows in (self._lanes.rows(job) for job, _ in done if job.lane is not None):
            for network in self._networks:
                network.memories.forget_lives(rows)
