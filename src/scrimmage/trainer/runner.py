"""A run's loop, put together from its record."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import msgspec

from scrimmage.core.checks import reading
from scrimmage.core.jobs import Job, Result
from scrimmage.core.protocols import Executor, State
from scrimmage.core.settings import Settings
from scrimmage.core.spec import Remarks, cancel_out
from scrimmage.core.state import Stored
from scrimmage.engine.folder import Record
from scrimmage.engine.loop import Loop, LoopState, Round
from scrimmage.engine.schedules import Async, Exact, Replay
from scrimmage.evaluation.evaluator import EVALUATE
from scrimmage.recipes import code
from scrimmage.recipes.context import Context
from scrimmage.recipes.identity import Origin
from scrimmage.recipes.worker import PROBE, RECHECK, setup_of, training_of

NOT_REPEATABLE = "the environment does not repeat from a seed (see scrimmage check)"

log = logging.getLogger("scrimmage")


class Probed(NamedTuple):
    """What a worker found out about the environment, as it is now."""

    findings: dict[str, Any]  # which every job is told
    origin: Origin
    files: dict[str, str]
    remarks: Remarks


def probe(settings: Settings, executor: Executor, device: str) -> Probed:
    executor.submit(Job(kind=PROBE, seed=0, due=0, id=PROBE, setup=setup_of(settings, None, device)))
    result = executor.take([PROBE])[1]
    return msgspec.convert(
        [*map(result.metrics.get, ("findings", "origin")), result.files, result.metrics["remarks"]], Probed
    )


def settings_at(record: Record, round: int, context: Context) -> Settings:
    values: dict[str, Any] = record.settings | {"steps": record.at(round).steps}
    if record.first_format > 1 and "encoder" in values:  # its name is part of the agent, which others may be sent
        values["encoder"] = code.anonymous(values["encoder"])
    shortest = min(change.steps for change in record.history if change.round <= round)
    settings = context.settings(values)
    return context.settings(values | settings.lengthened(shortest)) if shortest < settings.steps else settings


class RunState(Stored):
    """The root of a checkpoint."""

    findings: dict[str, Any]  # the first probe's
    sources: dict[str, str]  # the agents and runs that it began from
    loop: LoopState


class Runner:
    """Follows the record's history: each round runs with the steps and the device that it had, or has, then.

    `findings` are a new probe's. `given` names the settings that the user chose, which must have an effect. `taken`
    replays an asynchronous run's choices.
    """

    def __init__(
        self,
        record: Record,
        context: Context,
        executor: Executor,
        findings: dict[str, Any],
        state: State | None = None,
        given: frozenset[str] = frozenset(),
        taken: Callable[[int], list[str]] | None = None,
    ) -> None:
        self._record = record
        self._context = context
        self._executor = executor
        self._given = given
        self._taken = taken
        with reading("The run's stored state") if state else nullcontext():
            saved = RunState.load(state) if state else None
            self._findings = findings | {"spec": (saved.findings if saved else findings)["spec"]}  # as its carries
            self._enter(saved.loop if saved else LoopState())
            self.sources = saved.sources if saved else dict(context.sources)
        if not (context.spec.repeats and findings["spec"]["repeats"]):
            self.loop.inexact = self.loop.inexact or NOT_REPEATABLE

    def _enter(self, state: LoopState) -> None:
        round = state.round
        self.change = self._record.at(round)
        self.settings = settings = settings_at(self._record, round, self._context).strict(self._given)
        self.training = training_of(settings, self._context, self._findings)
        self.training.load(state.training, self.change.device)
        self._setup = setup_of(settings, self._findings, self.change.device)
        basis = self._executor, self._setup, state.schedule
        if settings.schedule == "exact":
            settings.refuse_unused("schedule is not async", "staleness")
            schedule = Exact(*basis)
        else:
            schedule = (
                Replay(*basis, settings.staleness, self._taken) if self._taken else Async(*basis, settings.staleness)
            )
        schedule.check = reading("The run's stored state")(self.training.check_job)
        self.loop = Loop(self.training, schedule, state)
        if round and round == self.change.round:
            if self.change.steps != self._record.at(round - 1).steps:
                self.training.pass_target()
            self.follow(self._record)

    def follow(self, record: Record) -> None:
        """Takes a record whose history has just gained a change."""
        self._record = record
        self.change = record.at(self.loop.round)
        if differences := self.change.differences:
            self.loop.inexact = self.loop.inexact or f"in round {self.change.round}, {'; '.join(differences)}"
            self.training.score_again()

    def state(self) -> State:
        return RunState(self._findings, self.sources, self.loop.state()).save()

    def advance(self) -> Round | None:
        """None when the run is finished."""
        if self._record.at(self.loop.round) != self.change:
            self._enter(self._state_without_workers())
        if self.training.finished:
            return None
        round = self.loop.advance()
        if self._context.spec.undecided and self.settings.opponent is None:
            self._decide([result.metrics for _, result in round.done if result.metrics.get("stakes")])
        return round

    def _state_without_workers(self) -> LoopState:
        """The jobs that are under way are called off, so that they are done anew as they would be after a kill."""
        state = self.loop.state()
        for job in state.schedule.pending:
            self._executor.cancel(job["id"])
        return state

    def _decide(self, counts: list[dict[str, Any]]) -> None:
        """Random play scored nothing, so the first rewards of training tell whether the seats are rivals."""
        if not counts:
            return
        competitive = cancel_out(sum(own["return"] for own in counts), sum(own["stakes"] for own in counts))
        was_right = competitive == self._context.spec.competitive
        state = self._state_without_workers()
        self._findings = self._findings | {
            "spec": self._findings["spec"] | {"competitive": competitive, "undecided": False}
        }
        if not was_right:
            log.warning(
                "By its first rewards, this game is played %s.", "as opponent=self" if competitive else "together"
            )
            state.schedule.pending = [job for job in state.schedule.pending if job["kind"] != EVALUATE]
            state.training["referee"] = None  # its evaluations had another opponent
        self._given = frozenset()
        seconds = self.loop.schedule.seconds
        self._enter(state)
        self.loop.schedule.seconds = seconds

    def recheck(self) -> list[Result]:
        """At the end: each worker that has played checks once more that the environment repeats."""
        if not self._context.worlds.is_pooled or self.loop.inexact:
            return []
        lanes = sorted(self.loop.schedule.carries) or [None]  # type: ignore[list-item]
        jobs = [
            Job(kind=RECHECK, seed=0, due=0, lane=lane, id=f"{RECHECK}-{lane}", setup=self._setup) for lane in lanes
        ]
        for job in jobs:
            self._executor.submit(job)
        results = [self._executor.take([job.id])[1] for job in jobs]
        for result in results:
            self.loop.inexact = self.loop.inexact or result.inexact
        return results
