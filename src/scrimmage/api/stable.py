"""Training and scoring many runs in one folder, for a sweep or a search."""

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import msgspec

from scrimmage.api.callbacks import Callback
from scrimmage.api.comparing import Comparison, Row, Score, compare, have_one_judge, store_score, stored_score
from scrimmage.api.naming import with_players_code
from scrimmage.api.planning import PathLike
from scrimmage.api.runs import Run, describe
from scrimmage.api.side_by_side import Leg, Trainers
from scrimmage.api.training import as_begun, carry_out, check_folder
from scrimmage.core.errors import InputError, ScrimmageError, UnusedError
from scrimmage.core.protocols import Executor
from scrimmage.core.settings import Settings
from scrimmage.engine.executors.ray_cluster import connected
from scrimmage.engine.executors.scoped import Scoped
from scrimmage.engine.executors.volunteers.tokens import BanList
from scrimmage.engine.folder import Change, Record, RunFolder
from scrimmage.engine.interrupts import Interrupts
from scrimmage.evaluation.evaluator import examination
from scrimmage.recipes import agents, files
from scrimmage.recipes.context import Context
from scrimmage.recipes.worker import setup_of
from scrimmage.reporting.text import one_line
from scrimmage.trainer import machine
from scrimmage.trainer.executors import open_executor
from scrimmage.trainer.flags import Flags
from scrimmage.trainer.records import changed_error
from scrimmage.trainer.runner import Runner, probe
from scrimmage.trainer.session import Shared

MOST_RUNS, MOST_SEEDS = 10_000, 200


class Cell(NamedTuple):
    name: str
    settings: dict[str, Any]
    legs: list[Leg]


def root_of(out: PathLike) -> RunFolder:
    root = RunFolder(out)
    if root.holds_run():
        raise InputError(f"{root.path} is a run. A sweep or a search needs a folder of its own.")
    return root


class Stable:
    """Trains and scores the runs in one folder."""

    def __init__(
        self, root: RunFolder, settings: list[Settings], known: dict[str, Any], flags: Flags, callback: Callback | None
    ) -> None:
        self._known = known
        self._bans = BanList(root.path)
        self._hire = partial(open_executor, flags, settings, known, self._bans)
        self._hired = contextlib.ExitStack()
        self._executor: Executor | None = None
        self._trainers = Trainers(flags, root)
        self._callback = callback
        self._scopes = itertools.count(1)
        self.flags = flags
        self.failures: list[str] = []

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, root: RunFolder, cells: list[Cell], flags: Flags, callback: Callback | None = None
    ) -> Iterator["Stable"]:
        """For runs like those of these cells, which it checks first."""
        if not have_one_judge([cell.legs[0].plan.chosen for cell in cells]):
            raise InputError("These runs would be scored against different opponents. Name one with eval_against=.")
        cls.check(legs := [leg for cell in cells for leg in cell.legs])
        known: dict[str, Any] = {}
        for plan, folder, *_ in legs:
            known |= with_players_code(plan.chosen, plan.known, fresh=not folder.holds_run())
        settings = [files.parse(cell.legs[0].plan.chosen, known) for cell in cells]
        with root.locked(), Interrupts() as interrupts, machine.borrowed_process(), contextlib.ExitStack() as stack:
            stable = cls(root, settings, known, flags, callback)
            if cluster := stable._trainers.cluster:
                stack.enter_context(connected(cluster, 0, 0))  # which outlasts the actors
            stack.enter_context(stable._hired)
            executor = stable._workers()
            interrupts.listen()
            _try_out(cells, known, flags.device or "cpu", executor)
            try:
                yield stable
            except BaseException as error:
                if not isinstance(error, ScrimmageError):
                    error.__notes__ = ["The last good state is saved. The same command carries the sweep on."]
                raise

    def _workers(self) -> Executor:
        if self._executor is None:
            self._executor = self._hired.enter_context(self._hire())
        return self._executor

    def _train_ahead(self, legs: list[Leg], say: Callable[[Leg], None]) -> None:
        legs = [leg for leg in legs if not leg.is_done]
        if self._callback or not self._trainers.count(legs):  # a callback needs the run in this process
            return
        if self._trainers.cluster:  # whose room the idle workers would take
            self._hired.close()
            self._executor = None
        self._trainers.train(legs, say)

    @staticmethod
    def check(legs: list[Leg]) -> None:
        for plan, folder, *_ in legs:
            check_folder(folder, as_begun(folder, plan))

    def compare(self, cells: list[Cell], episodes: int) -> Comparison:
        """Its notes begin with every failure so far."""
        scores = iter(self.scores([leg for cell in cells for leg in cell.legs], episodes))
        found = compare([Row(cell.name, cell.settings, [next(scores) for _ in cell.legs]) for cell in cells])
        return msgspec.structs.replace(found, notes=[*self.failures, *found.notes])

    def scores(self, legs: list[Leg], episodes: int, deals: int = 0) -> list[float | None]:
        """None for a run that failed. `deals` is the seed of the episodes."""

        def say(leg: Leg) -> None:
            if not self.flags.quiet and (number := unsaid.pop(leg.folder.path, None)):
                print(f"Run {number} of {len(legs)}: {one_line(leg.name)}", file=sys.stderr)

        unsaid = {leg.folder.path: number for number, leg in enumerate(legs, 1)}
        self._train_ahead(legs, say)
        scores = []
        for leg in legs:
            say(leg)
            scores.append(self._score(leg, episodes, deals))
        return scores

    def _score(self, leg: Leg, episodes: int, deals: int) -> float | None:
        folder = leg.folder
        try:
            with closing(Scoped(self._workers(), f"run{next(self._scopes)}")) as scoped:
                if leg.until < math.inf and leg.is_done:
                    run = describe(folder, folder.checkpoints.read(dict) or {})
                else:
                    plan = leg.plan._replace(given=frozenset())
                    run = carry_out(plan, folder, self.flags, leg.callback(self._callback), Shared(scoped, self._bans))
                _refuse_two_versions(run, folder)
                return _score(run, self._known, episodes, deals, scoped)
        except ScrimmageError as error:
            if isinstance(error, InputError) or isinstance(error.__cause__, OSError):
                error.__notes__ = [f"That was in the run {leg.name}."]
                raise
            self.failures.append(f"{leg.name} failed: {str(error).strip().splitlines()[-1]}")
            return None


def _refuse_two_versions(run: Run, folder: RunFolder) -> None:
    """Scores from before and after a change must not be pooled."""
    if run.changed:
        raise changed_error(folder, run.changed)


def _try_out(cells: list[Cell], known: dict[str, Any], device: str, executor: Executor) -> None:
    """Sets up each new combination's learner. A setting has to have an effect in only one of them."""
    unused: list[dict[str, UnusedError]] = []
    for index, cell in enumerate(cells):
        plan, folder, *_ = cell.legs[0]
        own = dict[str, UnusedError]()
        record = Record(plan.chosen, "", [Change(0, plan.chosen["steps"], device, {})])
        while not folder.holds_run():
            try:
                scoped = Scoped(executor, f"trial{index}.{len(own)}")
                settings = files.parse(plan.chosen, known)
                findings = probe(settings, scoped, device).findings
                Runner(record, Context(settings, known), scoped, findings, given=plan.given.difference(own))
                break
            except UnusedError as error:
                own[error.setting] = error
            except ScrimmageError as error:
                error.add_note(f"That was with {cell.name}.")
                raise
        unused.append(own)
    for name, complaint in (item for own in unused for item in own.items()):
        # A default value is never complained of, so it does not show that the setting has an effect.
        if all(name in own or _is_default(cell, name, known) for own, cell in zip(unused, cells, strict=True)):
            raise complaint


def _is_default(cell: Cell, name: str, known: dict[str, Any]) -> bool:
    settings = files.parse(cell.legs[0].plan.chosen, known)
    return not hasattr(settings, name) or settings.is_default(name)


def value_of(chosen: dict[str, Any], dotted: str) -> Any:
    key, *inner = dotted.split(".")
    value = chosen[key.replace("-", "_")]
    for key in inner:
        value = value[key]
    return value


def _score(run: Run, known: dict[str, Any], episodes: int, deals: int, executor: Executor) -> float:
    """Against the opponent of the run's own evaluations, on deals that are the same for every run."""
    if deals or not (score := stored_score(run)) or score.episodes != episodes:
        checkpoints = RunFolder(run).checkpoints
        state, _ = checkpoints.peek() or ({}, {})
        against = state["loop"]["course"]["referee"]["against"]
        agent = agents.find(run if run.status == "finished" or not deals else f"{run.path}:latest").blob
        job = examination(agent, against and checkpoints.store.get(against), episodes)
        setup = setup_of(files.parse(run.settings, known), state["findings"])
        executor.submit(msgspec.structs.replace(job, id="score", seed=deals, setup=setup))
        score = Score(run.digest, episodes, executor.take(["score"])[1].metrics["mean"])
        with contextlib.suppress(OSError):
            if not deals:
                store_score(run, score)
    return score.mean
