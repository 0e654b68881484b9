"""A run's loop, put together from its record."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from scrimmage.core.checks import reading
from scrimmage.core.jobs import Job
from scrimmage.core.protocols import Executor, State
from scrimmage.engine.folder import Record
from scrimmage.engine.loop import Loop, Round
from scrimmage.engine.schedules import Async, Exact, Replay
from scrimmage.recipes.stage import Stage
from scrimmage.recipes.workshop import PROBE, course_of, setup_of


class Runner:
    """Follows the record's history: each round runs with the steps and the device that it had, or has, then.

    `given` names the settings that the user chose, which must have an effect. `taken` replays an
    asynchronous run's choices.
    """

    def __init__(
        self,
        record: Record,
        stage: Stage,
        executor: Executor,
        state: State | None,
        given: frozenset[str] = frozenset(),
        taken: Callable[[int], list[str]] | None = None,
    ) -> None:
        self._record, self._stage, self._executor, self._given, self._taken = record, stage, executor, given, taken
        with reading("The run's stored state") if state else nullcontext():
            self._findings = state["findings"] if state else self._probe()
            self._enter(state and state["loop"])
            self.sources: dict[str, str] = state["sources"] if state else dict(stage.sources)

    def _probe(self) -> dict[str, Any]:
        self._executor.submit(
            Job(kind=PROBE, seed=0, due=0, id=PROBE, setup=setup_of(self._stage.settings(self._record.settings), None))
        )
        return self._executor.take([PROBE])[1].metrics

    def _enter(self, state: State | None) -> None:
        self.change = self._record.at(state["round"] if state else 0)
        settings = self._stage.settings(self._record.settings | {"steps": self.change.steps}).strict(self._given)
        self.course = course_of(settings, self._stage, self._findings)
        self.course.load(state and state["course"], self.change.device)
        basis = self._executor, setup_of(settings, self._findings), state and state["schedule"]
        if settings.schedule == "exact":
            settings.refuse_unused("schedule is not async", "staleness")
            schedule = Exact(*basis)
        else:
            schedule = (
                Replay(*basis, settings.staleness, self._taken) if self._taken else Async(*basis, settings.staleness)
            )
        schedule.check = reading("The run's stored state")(self.course.check_job)
        self.loop = Loop(self.course, schedule, state)
        if not self._stage.spec.repeats:
            self.loop.inexact = "the environment does not repeat from a seed (see scrimmage check)"

    def state(self) -> State:
        return {"findings": self._findings, "sources": self.sources, "loop": self.loop.state()}

    def advance(self) -> Round | None:
        """None when the run is finished."""
        if self._record.at(self.loop.round) != self.change:
            self._enter(self.loop.state())
        return None if self.course.finished else self.loop.advance()
