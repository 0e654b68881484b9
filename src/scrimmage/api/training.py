"""Starting a run and carrying it on."""

import contextlib
import errno
import itertools
import json
import logging
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scrimmage.api.callbacks import Callback, listener
from scrimmage.api.naming import name_code, with_players_code
from scrimmage.api.planning import (
    PathLike,
    Plan,
    Recipe,
    checked,
    plan_of,
    recipe_name,
)
from scrimmage.api.runs import Run, describe, is_finished
from scrimmage.core import typed
from scrimmage.core.errors import ChangedError, InputError, ScrimmageError
from scrimmage.engine import migrations
from scrimmage.engine.folder import Record, RunFolder
from scrimmage.recipes import agents, code, files, imports, parameters
from scrimmage.recipes.catalogue import (
    WORLDS,
    is_world,
)
from scrimmage.recipes.choosing import AUTO
from scrimmage.trainer import records
from scrimmage.trainer.flags import Flags, take_flags
from scrimmage.trainer.session import Session, Shared

log = logging.getLogger("scrimmage")


def train(
    recipe: Recipe = AUTO,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    out: PathLike | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Trains an agent, or carries on the run in `out` if that has the same settings and environment.

    Without a recipe, one is chosen to suit `env`. Keywords are settings, which override the recipe's, or the
    command's flags, such as `workers`, `ray` and `listen`. The mapping holds settings too, and may have dotted keys.
    A `callback` is given each round's metrics as a `Round`, with which it can also get the agent or stop the run.
    """
    flags = take_flags(options)
    plan = plan_of(recipe, typed.merge(settings or {}, options))
    if plan.reason and not flags.quiet:
        print(plan.reason, file=sys.stderr)
    if out is not None:
        return carry_out(plan, RunFolder(out), flags, callback)
    folders = _default_folders(recipe, plan)
    while True:
        with contextlib.suppress(ChangedError):  # which only playing it could show
            return carry_out(plan, next(folders), flags, callback)


def as_begun(folder: RunFolder, plan: Plan) -> Plan:
    """A run that is older than a setting or its default goes on as it began."""
    if not folder.holds_run() or folder.record().first_format > 1:
        return plan
    then = migrations.former_defaults(folder.record().settings) | migrations.added_settings(plan.chosen)
    kept = {name: value for name, value in then.items() if name in plan.chosen and name not in plan.given}
    return plan._replace(chosen=plan.chosen | kept)


def check_folder(folder: RunFolder, plan: Plan) -> None:
    if folder.holds_run():
        _refuse_other_settings(folder, plan.chosen, plan.known)
        has_learned = folder.checkpoints.read(lambda summary: summary["round"])
        if has_learned and (changes := records.changes_on_disk(folder.record(), plan.known)):
            raise records.changed_error(folder, changes)
    elif not folder.is_free():
        raise InputError(f"{folder.path} already exists and is not a run. Choose an empty or new folder.")


def carry_out(
    plan: Plan, folder: RunFolder, flags: Flags, callback: Callback | None, shared: Shared | None = None
) -> Run:
    plan = as_begun(folder, plan)
    if not folder.holds_run():
        check_folder(folder, plan)  # before a lock is left in it
    with _writing(folder):
        check_folder(folder, plan)
        return _carry_on(folder, plan, flags, callback, shared, takes_changes=False)


def resume(
    run: PathLike,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    allow_env: bool = False,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Carries a run on from its last checkpoint. It takes the flags of `train`, and `steps` for a new length.

    An `env` or `encoder` that was a callable is passed again, and so may be one whose file has moved.
    """
    flags = take_flags(options)
    folder = RunFolder(run)
    folder.record()
    with _writing(folder):
        stored = folder.record().current_settings()
        given = typed.merge(settings or {}, options)
        values, known = name_code(given, stored)
        known = agents.trusted_code(folder, allow_env) | known
        values = typed.merge(stored, values)
        chosen = checked(values | parameters.settled(values, known), known)
        _refuse_other_settings(folder, chosen | {"steps": stored["steps"]}, known)
        return _carry_on(folder, Plan(chosen, known, frozenset()), flags, callback, None, takes_changes=True)


def _default_folders(recipe: Recipe, plan: Plan) -> Iterator[RunFolder]:
    """Those of runs/NAME, runs/NAME-2 and so on that are free, or hold this very run unfinished."""
    for number in itertools.count(1):
        folder = RunFolder(Path("runs", recipe_name(recipe) + (f"-{number}" if number > 1 else "")))
        with contextlib.suppress(ScrimmageError):
            if not folder.is_free() and not _can_go_on(folder, plan):
                continue
            yield folder


def _can_go_on(folder: RunFolder, plan: Plan) -> bool:
    """Only with an environment that is known to be the same."""
    record = folder.record()
    summary = folder.checkpoints.read(dict) or {}
    environment = record.environment
    is_known = not environment.in_memory and (environment.trace or is_world(plan.chosen["env"]) or not summary)
    return bool(is_known) and not _other_settings(record, plan.chosen, plan.known) and not is_finished(record, summary)


def _other_settings(record: Record, chosen: dict[str, Any], known: code.Code) -> list[str]:
    stored = record.current_settings()
    if stored.get("algorithm") == chosen["algorithm"]:
        stored = files.as_stored(stored, known)  # with the default of any setting that is newer than the run
    changed = records.differing(stored, chosen)
    return [f"  {key}: {_shown(stored.get(key))} there, {_shown(chosen.get(key))} here" for key in changed]


def _shown(value: Any) -> str:
    return "auto" if value is None else json.dumps(value)


def _refuse_other_settings(folder: RunFolder, chosen: dict[str, Any], known: code.Code) -> None:
    if lines := _other_settings(folder.record(), chosen, known):
        advice = (
            "Only steps can change, with resume. For other settings, train into another folder, with fork= to go on."
        )
        raise InputError("\n".join([f"{folder.path} holds a run with other settings:", *lines, advice]))


@contextlib.contextmanager
def _writing(folder: RunFolder) -> Iterator[None]:
    with folder.locked():
        is_new = not folder.holds_run()
        try:
            yield
        except Exception as error:
            if is_new and not folder.checkpoints.paths():
                folder.forget()
            if isinstance(error, OSError) and _is_about(error, folder):
                kept = "Its last checkpoint is whole. " * folder.holds_run()
                raise ScrimmageError(
                    f"Cannot write the run in {folder.path}: {error.strerror or error}. "
                    f"{kept}Put that right, and run the command again."
                ) from error
            if isinstance(error, MemoryError):
                raise ScrimmageError(
                    f"The run needs more memory than this process may have. {error} "
                    "Give it more, or train with a lower replay, envs or horizon."
                ) from error
            raise


def _is_about(error: OSError, folder: RunFolder) -> bool:
    """A user's callback has its own files and connections."""
    if isinstance(error.filename, str):
        return Path(error.filename).is_relative_to(folder.path)
    return error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EIO)


def _carry_on(
    folder: RunFolder, plan: Plan, flags: Flags, callback: Callback | None, shared: Shared | None, takes_changes: bool
) -> Run:
    if callback is not None and not callable(callback):
        raise InputError("callback must be a function that takes a dict of metrics.")
    chosen, known, given, _ = plan
    agents.code_of_runs[folder.path] = {name: thing for name, thing in known.items() if callable(thing)}
    record = folder.record() if folder.holds_run() else None
    checkpoint = folder.checkpoints.load()
    summary = checkpoint[1] if checkpoint else {}
    is_new_length = bool(record and chosen["steps"] != record.history[-1].steps)
    is_done = bool(record and is_finished(record, summary) and not is_new_length)
    if record and summary:
        records.refuse_edits(folder, record, summary)
    if flags.listen and record and record.first_format == 1 and imports.file_of(chosen.get("encoder", "")):
        raise InputError(
            f"This run's agent names its encoder's folder, so it is not for volunteers. Use fork={folder.path}."
        )
    if is_new_length and chosen["steps"] < summary.get("steps", 0):
        raise InputError(f"steps is {chosen['steps']:,}, but the run has already taken {summary['steps']:,}.")
    if is_new_length and summary.get("reached"):
        log.warning("The run had reached its target. It now goes on to %s steps, without one.", f"{chosen['steps']:,}")

    # A finished run's environment may have to be checked, and volunteers may be waiting to hear that it is over.
    if not is_done or flags.listen or not (takes_changes or chosen["env"] in WORLDS):
        for name in code.named_in(chosen):
            code.resolve(name, known)
        with_players = with_players_code(chosen, known, fresh=not checkpoint)
        session = Session(folder, chosen, with_players, flags, callback and listener(callback, folder, known), shared)
        session.run(checkpoint, given, takes_changes, is_done)

    run = describe(folder, folder.checkpoints.read(dict) or {})
    if is_done and run.changed:
        log.warning("The run had finished before its environment changed: %s.", "; ".join(run.changed))
    elif is_done and not shared and not flags.quiet:
        how = "reached its target" if run.reached_target else "finished"
        log.warning(
            "The run had %s already. To train on, resume it with more than %s steps.", how, f"{chosen['steps']:,}"
        )
    elif not run.updates and not flags.quiet and run.status == "finished":
        log.warning("The run ended before its first update, so it has learned nothing. Give it more steps.")
    return run
