"""One process's share of a run: from the last checkpoint to the end, a failure or a signal."""

import logging
import sys
import time
from contextlib import ExitStack, closing
from typing import Any

import msgspec

from scrimmage.api import machine
from scrimmage.api.flags import Flags, open_executor
from scrimmage.core.jobs import Job, Metrics
from scrimmage.core.protocols import Executor, State
from scrimmage.core.settings import Settings
from scrimmage.core.spec import Spec
from scrimmage.engine.checkpoints import Summary
from scrimmage.engine.folder import Record, RunFolder
from scrimmage.engine.interrupts import Interrupts
from scrimmage.engine.loop import Loop
from scrimmage.recipes import files
from scrimmage.recipes.code import Code
from scrimmage.recipes.stage import Stage
from scrimmage.recipes.workshop import PROBE, Workshop, course_of, setup_of
from scrimmage.views.logs import Logs, sample_rows
from scrimmage.views.progress import Lines, Progress

WARM_UP_ROWS = 2  # these include starting workers and loading kernels, so they do not count towards the speed

log = logging.getLogger("scrimmage")


class Pace:
    """Seconds of training, and steps per second once warm."""

    def __init__(self, saved: dict[str, float] | None, steps: int) -> None:
        self.state = dict(saved or {"seconds": 0.0, "warm_seconds": 0.0, "warm_steps": 0})
        self._steps, self._rows, self._time = steps, 0, time.perf_counter()

    def tick(self, steps: int) -> Metrics:
        seconds = time.perf_counter() - self._time
        self.state["seconds"] += seconds
        if self._rows >= WARM_UP_ROWS:
            self.state["warm_seconds"] += seconds
            self.state["warm_steps"] += steps - self._steps
        self._steps, self._rows, self._time = steps, self._rows + 1, self._time + seconds
        return {"time/seconds": self.state["seconds"], "time/steps_per_second": self.speed}

    @property
    def speed(self) -> float:
        if self.state["warm_seconds"]:
            return self.state["warm_steps"] / self.state["warm_seconds"]
        return self._steps / self.state["seconds"] if self.state["seconds"] else 0.0


class Session:
    """Holds a snapshot of the last whole round, which is what any ending writes down."""

    def __init__(self, folder: RunFolder, record: Record, code: Code, flags: Flags) -> None:
        self._folder, self._record, self._code, self._flags = folder, record, code, flags
        self._unsaved: tuple[State, Summary] | None = None
        self._warned: set[str] = set()

    def run(self, checkpoint: tuple[State, Summary] | None) -> None:
        state, summary = checkpoint or (None, {})
        settings = files.parse(self._record.current_settings())
        with ExitStack() as stack:
            self._interrupts = stack.enter_context(Interrupts())
            stack.enter_context(machine.borrowed_process())
            self._stage = stack.enter_context(closing(Stage(settings, self._code)))
            executor = stack.enter_context(closing(open_executor(self._flags, settings, Workshop(self._code))))
            self._stage.spec = msgspec.convert(state["spec"] if state else _probe(executor, settings), Spec)
            self._spec = msgspec.to_builtins(self._stage.spec)
            self._enter(executor, state and state["loop"])
            self._pace = Pace(summary.get("pace"), summary.get("steps", 0))
            self._logs = stack.enter_context(closing(Logs(self._folder.path, summary.get("logs", {}))))
            self._view = stack.enter_context(closing(self._open_view(settings))) if not self._flags.quiet else None
            stack.push(self._last_words)
            self._saved_at = time.monotonic() if checkpoint else -float("inf")
            self._note(None)
            while True:
                if self._record.at(self._loop.round) != self._change:  # only after falling back past a change
                    self._enter(executor, self._loop.state())
                if self._course.finished:
                    break
                self._note(self._loop.advance())

    def _enter(self, executor: Executor, state: State | None) -> None:
        self._change = self._record.at(state["round"] if state else 0)
        settings = files.parse(self._record.settings | {"steps": self._change.steps})
        self._course = course_of(settings, self._stage)
        self._loop = Loop(self._course, executor, setup_of(settings, self._stage.spec), state, self._change.device)
        if not self._stage.spec.repeats:
            self._loop.inexact = "the environment does not repeat from a seed (see scrimmage check)"

    def _open_view(self, settings: Settings) -> Any:
        progress = self._progress = Progress(
            f"{settings.algorithm} on {settings.env}: {self._folder.path}", settings.steps
        )
        if settings.is_self_play(self._stage.spec):
            progress.curve_of = "eval/return"  # against itself, the return stays level
        progress.add(sample_rows(self._folder.path, 500))
        if not sys.stderr.isatty():
            return Lines(progress)
        from scrimmage.views.dashboard import Dashboard

        return Dashboard(progress)

    def _note(self, metrics: Metrics | None) -> None:
        """After a round: logs it, takes the snapshot, and saves that if it is time."""
        loop = self._loop
        with self._interrupts.held():
            row = metrics and {"steps": metrics["steps"]} | metrics | self._pace.tick(metrics["steps"])
            if row:
                self._logs.write(row)
            summary = self._course.summary() | {
                "round": loop.round,
                "budget": self._change.steps,
                "finished": self._course.finished,
                "inexact": loop.inexact,
                "steps_per_second": self._pace.speed,
                "pace": dict(self._pace.state),
                "logs": self._logs.sizes(),
            }
            self._unsaved = {"spec": self._spec, "loop": loop.state()}, summary
            if time.monotonic() - self._saved_at >= self._flags.checkpoint_every:
                self._save()
        if loop.inexact:
            self._warn_once(f"This run is not exact: {loop.inexact}.")
        if (lanes := len(loop.carries)) and (self._flags.workers or 0) > lanes and row:
            self._warn_once(
                f"With lanes={lanes}, only {lanes} of the {self._flags.workers} workers play; the rest idle."
            )
        if self._view and row:
            self._progress.add([row])
            self._progress.seconds = dict(loop.seconds)
            self._view.update(row)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    def _save(self) -> None:
        if self._unsaved:
            began = time.monotonic()
            self._logs.sync()
            self._folder.checkpoints.save(*self._unsaved)
            self._unsaved, self._saved_at = None, time.monotonic()
            self._loop.seconds["checkpoint"] += self._saved_at - began

    def _last_words(self, _: Any, error: BaseException | None, __: Any) -> None:
        with self._interrupts.held(last=True):
            try:
                self._save()
            except OSError as failure:
                if not error:
                    raise
                if not isinstance(error, OSError):
                    log.warning("The last rounds could not be saved: %s. Resuming will redo them.", failure.strerror)
            if error:
                error.add_note(f"The last good state is saved. Carry on with: scrimmage resume {self._folder.path}")


def _probe(executor: Executor, settings: Settings) -> Any:
    job = Job(kind=PROBE, seed=0, due=0, id=PROBE, setup=setup_of(settings, None))
    executor.submit(job)
    return executor.result(job).metrics["spec"]
