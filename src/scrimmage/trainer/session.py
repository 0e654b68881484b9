"""One process's share of a run: from the last checkpoint to the end, a failure or a signal."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from scrimmage.core.errors import InputError
from scrimmage.core.formats import GAMES, JOURNAL
from scrimmage.core.jobs import Result
from scrimmage.core.protocols import Executor, State
from scrimmage.core.settings import Settings
from scrimmage.engine.checkpoints import Summary
from scrimmage.engine.executors.volunteers.tokens import BanList
from scrimmage.engine.folder import RunFolder
from scrimmage.engine.interrupts import Interrupts
from scrimmage.engine.loop import Round
from scrimmage.recipes import files
from scrimmage.recipes.code import Code
from scrimmage.recipes.context import Context
from scrimmage.reporting.logs import Logs, count_on_trust, last_rows, read_journal, sample_rows
from scrimmage.reporting.notebook import NotebookView, is_in_notebook
from scrimmage.reporting.placings import Placings
from scrimmage.reporting.progress import Lines, Progress
from scrimmage.reporting.text import one_line, shell_line
from scrimmage.trainer import machine
from scrimmage.trainer.accounts import Ledger, Pace
from scrimmage.trainer.executors import open_executor
from scrimmage.trainer.flags import Flags
from scrimmage.trainer.game_logs import keep_games
from scrimmage.trainer.records import RecordKeeper, changed_error
from scrimmage.trainer.rehearsal import compiling_ahead
from scrimmage.trainer.runner import Runner, probe

MOST_NAMED = 100
LEARNING_RATE = "train/learning_rate"

log = logging.getLogger("scrimmage")


# It is given a round's metrics and a function that saves the run, and returns whether to stop.
Listener = Callable[[dict[str, Any], Callable[[], None]], bool]


class Shared(NamedTuple):
    """Workers that outlive the run."""

    executor: Executor
    bans: BanList


class Session:
    """Holds a snapshot of the last whole round, which is what any ending writes down."""

    def __init__(
        self,
        folder: RunFolder,
        chosen: dict[str, Any],
        code: Code,
        flags: Flags,
        listener: Listener | None,
        shared: Shared | None,
    ) -> None:
        self._folder = folder
        self._chosen = chosen
        self._code = code
        self._flags = flags
        self._records = RecordKeeper(folder, chosen, code, flags)
        self._unsaved: tuple[State, Summary] | None = None
        self._bans = shared.bans if shared else BanList(folder.path)
        self._bans_seen = 0
        self._listener = listener
        self._is_stopped = False
        self._shared = shared
        self._warned: set[str] = set()

    def run(
        self, checkpoint: tuple[State, Summary] | None, given: frozenset[str], takes_changes: bool, is_done: bool
    ) -> None:
        """A changed environment is refused unless it `takes_changes`. A run that `is_done` is only checked for that."""
        state, summary = checkpoint or (None, {})
        settings = files.parse(self._chosen, self._code)
        self._only_lanes = not settings.spare_workers
        with ExitStack() as stack:
            self._interrupts = stack.enter_context(Interrupts())
            stack.enter_context(compiling_ahead(self._flags.quiet))
            stack.enter_context(machine.borrowed_process())
            self._context = context = stack.enter_context(closing(Context(settings, self._code)))
            if self._shared:
                executor = self._shared.executor
            else:
                executor = stack.enter_context(open_executor(self._flags, [settings], self._code, self._bans))
            self._interrupts.listen()  # Ray puts in handlers of its own

            probed = probe(settings, executor, self._records.device)
            round_number = summary.get("round", 0)
            changes = self._records.changes(probed)
            if changes and round_number and not takes_changes:
                raise changed_error(self._folder, changes)
            if is_done:
                return
            if probed.remarks.refusals and not round_number:
                raise InputError(" ".join(probed.remarks.refusals))
            if changes and not round_number:  # nothing has been learned yet
                state = None
            self._records.begin(probed, round_number, state and state.get("findings"))
            self._runner = Runner(self._records.record, context, executor, probed.findings, state, given)
            self._records.write()
            self._rate = self._last_rate() if summary.get("budget", settings.steps) != settings.steps else None
            if checkpoint:
                checkpoint[0].clear()  # our caller holds it, and would keep a whole replay alive

            if self._records.record.first_format == 1:
                self._runner.loop.on_trust = count_on_trust(self._folder.path, round_number)
            self._pace = Pace(summary.get("pace"), summary.get("steps", 0))
            self._ledger = Ledger(summary)
            self._logs = stack.enter_context(
                closing(Logs(self._folder.path, summary.get("logs", {}), context.spec.persistent))
            )
            self._view = (
                None
                if self._flags.quiet
                else stack.enter_context(closing(self._open_view(settings, context, probed.remarks.notes)))
            )
            stack.push(self._last_words)
            for text in (*probed.remarks.refusals, *probed.remarks.faults):
                log.warning("%s", text)
            if self._records.device == "mps":
                log.warning("The device mps is untested, so this run may not repeat.")
            audited = context.spec.repeats and any(context.algorithm(settings.algorithm).job_kinds(settings).values())
            if self._flags.listen and not audited:
                log.warning("This run's jobs cannot be confirmed, so only volunteers with a trusted token get any.")
            self._saved_at = time.monotonic() if checkpoint else -float("inf")
            self._note(None)
            while not self._is_stopped and (round := self._runner.advance()):
                self._note_files([result for _, result in round.done])
                if self._runner.training.finished:
                    self._note_files(self._runner.recheck())
                self._note(round)

    def _last_rate(self) -> float | None:
        rates = [row[LEARNING_RATE] for row in last_rows(self._folder.path) if LEARNING_RATE in row]
        return rates[-1] if rates else None

    def _note_files(self, results: list[Result]) -> None:
        for result in results:
            if result.files and self._records.note(result.files, self._runner.loop.round):
                self._runner.follow(self._records.record)

    def _open_view(self, settings: Settings, context: Context, notes: list[str]) -> Any:
        for note in notes:
            print(one_line(note), file=sys.stderr)
        rival = settings.rival(context.spec) or "together"
        what = f"{settings.algorithm} on {settings.env}" + f", opponent={rival}" * (context.spec.side_count > 1)
        self._progress = Progress(f"{what}: {self._folder.path}", settings.steps)
        points = context.spec.places
        progress = self._progress
        progress.placings = Placings(points)
        progress.places = context.spec.tallies[: len(points)]
        if settings.is_self_play(context.spec):
            self._progress.curve_of = "eval/return"  # against itself, the return stays level
        self._progress.add(sample_rows(self._folder.path, 500))
        if is_in_notebook():
            return NotebookView(self._progress)
        if not sys.stderr.isatty():
            return Lines(self._progress)
        from scrimmage.reporting.dashboard import Dashboard

        return Dashboard(self._progress)

    def _note(self, round: Round | None) -> None:
        """After a round: logs it, takes the snapshot, and saves that if it is time."""
        runner = self._runner
        loop = self._runner.loop
        row = None
        with self._interrupts.held():
            if round:
                self._logs.write_entry(round.entry)
                self._ledger.credit(round.done)
            if round and (metrics := round.metrics):
                if lives := metrics.pop("lives", None):
                    self._logs.write_lives(metrics["steps"], lives)
                if games := metrics.pop("games", None):
                    keep_games(self._context, self._folder.path / GAMES, metrics["steps"], games)
                row = {"steps": metrics["steps"]} | metrics | self._pace.tick(metrics["steps"])
                self._logs.write(row)
            self._name_barred_results()
            summary = runner.training.summary() | {
                "round": loop.round,
                "settings": self._records.record.settings,
                "budget": runner.change.steps,
                "finished": runner.training.finished,
                "inexact": loop.inexact,
                "on_trust": loop.on_trust,
                "sources": runner.sources,
                "steps_per_second": self._pace.speed,
                "pace": dict(self._pace.state),
                "logs": self._logs.sizes(),
                **self._ledger.summary(loop.schedule.seconds),
            }
            self._unsaved = runner.state(), summary
            if time.monotonic() - self._saved_at >= self._flags.checkpoint_every:
                self._save()
        if loop.inexact:
            self._warn_once(f"This run is not exact: {loop.inexact}.")
        if summary["capped"]:
            cap = f"episode_cap={summary['episode_cap']}"
            self._warn_once(f"Episodes are cut at {cap}, and score nothing after that. To play them out, raise it.")
        if self._rate is not None and row and (rate := row.get(LEARNING_RATE)) is not None:
            if rate != self._rate:
                log.warning("With the run's new length, the learning rate goes from %.3g to %.3g.", self._rate, rate)
            self._rate = None
        if (workers := self._flags.workers or 0) > (lanes := loop.lanes) > 0 and self._only_lanes:
            self._warn_once(f"With lanes={lanes}, only {lanes} of the {workers} workers play; the rest idle.")
        if self._view and row:
            self._progress.add([row])
            self._progress.seconds = dict(loop.schedule.seconds)
            self._view.update(row)
        if self._listener and row:
            self._is_stopped = self._listener(row, self._save)

    def _name_barred_results(self) -> None:
        if self._bans_seen < (count := len(self._bans.names)):
            self._bans_seen = count
            sources = (item for entry in read_journal(self._folder.path) for item in entry.get("unaudited", {}).items())
            if jobs := [id for id, source in sources if self._bans.covers(source)]:
                named = ", ".join(jobs[:MOST_NAMED]) + (f" and more, listed in {JOURNAL}" * (len(jobs) > MOST_NAMED))
                self._runner.loop.inexact = (
                    f"it learned from unaudited results of {', '.join(self._bans.names)}, barred since: jobs {named}"
                )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    def _save(self) -> None:
        if self._unsaved:
            began = time.monotonic()
            self._logs.sync()
            self._records.write()
            self._folder.checkpoints.save(*self._unsaved)
            self._unsaved = None
            self._saved_at = time.monotonic()
            self._runner.loop.schedule.seconds["checkpoint"] += self._saved_at - began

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
                command = shell_line("scrimmage", "resume", str(self._folder.path))
                error.add_note(f"The last good state is saved. Carry on with: {command}")
