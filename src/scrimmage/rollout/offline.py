"""The offline stage of a run: its first steps come from a data set, in place of play."""

from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics
from scrimmage.core.protocols import Life, Turn
from scrimmage.core.seeds import stream
from scrimmage.core.typed import about
from scrimmage.data.recordings import Recordings
from scrimmage.rollout.dataset import result_of
from scrimmage.rollout.imitation import ImitationSettings
from scrimmage.rollout.lanes import Lanes

DRAW = "draw"
MEASURES = 5  # of the accuracy, in the course of the stage
MOST_MEASURED = 100_000  # decisions
NEAR = 0.1  # of the way from an axis's middle to its bound: a continuous action that is so near counts as the same


class OfflineSettings(ImitationSettings):
    usual_offline: ClassVar[float] = 1.0  # the share of a run with data

    data: Annotated[str, about("A Minari data set, such as record writes, for the offline steps.")] | None = None
    offline_steps: Annotated[
        int, about("The first steps, which come from data, logs or the expert. With data, 0 is the usual share.", ge=0)
    ] = 0

    @property
    def offline(self) -> int:
        return self.offline_steps or bool(self.data) * round(self.usual_offline * self.steps)

    @property
    def is_taught(self) -> bool:
        return bool(self.expert or self.data)

    def is_offline(self, steps: int) -> bool:
        return steps < self.offline

    def imitating(self, steps: int, number: int, lanes: int) -> int:
        return lanes if self.is_offline(steps) else super().imitating(steps, number, lanes)

    def lengthened(self, shortest: int) -> dict[str, Any]:
        is_share = self.data and not self.offline_steps and self.usual_offline < 1
        return {"offline_steps": round(self.usual_offline * shortest)} if is_share else {}


class OfflineStage:
    """The trainer reads the data itself. A lane's job only stands in for it, and its seed says which episodes."""

    def __init__(self, settings: OfflineSettings, lanes: Lanes, mark: str) -> None:
        self._settings = settings
        self._lanes = lanes
        self._recordings = Recordings(settings.data or "", lanes.spec)
        self.mark = self._recordings.mark
        if mark and mark != self.mark:
            raise InputError(f"The data in {settings.data} has changed since this run began. Put it back to carry on.")

    def assign(self, job: Job) -> Job:
        return replace(job, kind=DRAW, inputs={}, trust="own")

    def read(self, done: Done) -> Done:
        lanes = self._lanes
        decisions = -(-lanes.decisions // lanes.count)
        return [
            (job, result_of(self._recordings.draw(stream(job.seed), decisions), lanes) if job.kind == DRAW else result)
            for job, result in done
        ]

    def measure(self, agent: Blob, before: int, steps: int) -> Metrics:
        """How often the agent does what was done in the held-out episodes, if that is due between these steps."""
        end = min(self._settings.offline, self._settings.steps)
        if before * MEASURES // end == steps * MEASURES // end or before >= end:
            return {}
        policy = self._lanes.context.policy(agent, sample=False)
        agreed = count = 0
        for index in self._recordings.held_out():
            if count < MOST_MEASURED:
                life = self._recordings.life(index)
                decisions = len(life.action) - (not life.ended)
                errors = _actions_of(policy, life, decisions, self._lanes)
                agreed += int((np.abs(errors) <= NEAR).all(1).sum())
                count += decisions
        return {"data/accuracy": agreed / count} if count else {}


def _actions_of(policy: Any, life: Life, decisions: int, lanes: Lanes) -> np.ndarray:
    """Less those that were taken. An agent with a memory is shown one step after another."""
    actions = lanes.spec.role(life.seat).actions
    stride = 1 if policy.memory_size else 1024
    memory = np.zeros((stride, policy.memory_size), np.float32)
    chosen = []
    for first in range(0, decisions, stride):
        rows = np.arange(first, min(first + stride, decisions))
        turn = Turn(life.observation[rows], life.mask[rows], memory[: len(rows)], rows * 0 + life.seat, rows, rows * 0)
        action, _, memory, _ = policy.act(turn)
        chosen.append(action[:, : actions.width])
    return np.concatenate(chosen) - life.action[:decisions, : actions.width]
