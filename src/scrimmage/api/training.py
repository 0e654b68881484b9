"""Starting a run and carrying it on."""

import contextlib
import errno
import itertools
import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from scrimmage.api import machine
from scrimmage.api.flags import Flags, dashed, take_flags
from scrimmage.api.runs import Run, describe
from scrimmage.api.session import Callback, Session, Shared
from scrimmage.core import settings as typed
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.engine.folder import Change, Record, RunFolder
from scrimmage.nets.design import BUILT_IN_ENCODERS
from scrimmage.recipes import agents, code, files
from scrimmage.recipes.catalogue import ALGORITHMS, RECIPES, portable
from scrimmage.recipes.environments import registered_here

PathLike = str | os.PathLike[str]
Recipe = PathLike | type  # a name, a file, or the class of an algorithm
_SOURCES = "logs", "init", "fork", "replay_from", "opponent", "eval_against", "expert"  # may name a run or a file

log = logging.getLogger("scrimmage")


class Plan(NamedTuple):
    chosen: dict[str, Any]  # every setting, as stored
    known: code.Code
    given: frozenset[str]  # the settings that the user chose


def train(
    recipe: Recipe,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    out: PathLike | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> Run:
    """Trains an agent, or carries on the run in `out` if that has the same settings.

    Keywords are settings, which override the recipe's, or the command's flags, such as `workers`, `ray`
    and `listen`. The mapping holds settings too, and may have dotted keys. A `callback` is given each
    round's metrics.
    """
    flags = take_flags(options)
    plan = plan_of(recipe, typed.merge(settings or {}, options))
    return carry_out(plan, RunFolder(out) if out is not None else _default_folder(recipe, plan), flags, callback)


def plan_of(recipe: Recipe, overrides: dict[str, Any]) -> Plan:
    if isinstance(recipe, type):
        recipe, overrides = "ppo", {"algorithm": recipe} | overrides
    if not isinstance(recipe, str | os.PathLike):
        raise InputError(f"The recipe is {recipe!r:.80}, but must be one name or file.")
    if recipe in ALGORITHMS and (other := overrides.get("algorithm", recipe)) != recipe:
        recipe = other if isinstance(other, str) and other in ALGORITHMS else "ppo"  # which sets nothing else
    from_recipe = files.read(recipe)
    values, known = name_code(typed.merge(from_recipe, overrides))
    chosen = _as_stored(values, known)
    # A file that lists every setting was printed by us, and is no more the user's choice than a built-in recipe.
    is_own_file = os.fspath(recipe) not in RECIPES and from_recipe.keys() != chosen.keys()
    return Plan(chosen, known, frozenset(values if is_own_file else overrides))


def check_folder(folder: RunFolder, plan: Plan) -> None:
    if folder.holds_run():
        _refuse_other_settings(folder, plan.chosen, plan.known)
    elif not folder.is_free():
        raise InputError(f"{folder.path} already exists and is not a run. Choose an empty or new folder.")


def carry_out(
    plan: Plan, folder: RunFolder, flags: Flags, callback: Callback | None, shared: Shared | None = None
) -> Run:
    if not folder.holds_run():
        check_folder(folder, plan)  # before a lock is left in it
    with _writing(folder):
        check_folder(folder, plan)
        return _carry_on(folder, plan, flags, callback, shared)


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
    flags, folder = take_flags(options), RunFolder(run)
    folder.record()
    with _writing(folder):
        stored = folder.record().current_settings()
        given = typed.merge(settings or {}, options)
        values, known = name_code(given, stored)
        known = agents.trusted_code(folder, allow_env) | known
        chosen = _as_stored(typed.merge(stored, values), known)
        _refuse_other_settings(folder, chosen | {"steps": stored["steps"]}, known)
        return _carry_on(folder, Plan(chosen, known, frozenset()), flags, callback, None)


def name_code(values: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> tuple[dict[str, Any], code.Code]:
    """Settings with names in place of objects, and the code that the user has thereby vouched for."""
    named, objects = dict(values), {}
    for key in code.CODE_SETTINGS:
        earlier = (stored or {}).get(key) or ""
        if isinstance(value := values.get(key), str):
            named[key] = name = code.anchored(value)
            if name != earlier and code.is_copy(name, earlier):
                named[key], objects[earlier] = earlier, code.from_running_script(name) or name
        elif callable(value):
            name = code.name_of(value)
            named[key] = earlier if earlier.startswith(code.IN_MEMORY) or code.is_copy(earlier, name) else name
            objects[named[key]] = value
        elif hasattr(value, "reset"):
            raise InputError("env is one environment, but many are needed. Pass a function that makes one.")
    for key in _SOURCES:
        if isinstance(value := values.get(key), str | os.PathLike) and _is_path(name := os.fspath(value)):
            named[key] = os.path.abspath(os.path.expanduser(name))  # so that it means the same from any folder
    return named, code.named_in(named) | objects


def _is_path(name: str) -> bool:
    return name.lower() not in ("", "auto", "none", *typed.OWN_SIDES) and not name.startswith(("bot:", "builtin:"))


def _as_stored(values: Mapping[str, Any], known: code.Code) -> dict[str, Any]:
    if flag := next((name for name in values if name in (*typed.fields(Flags), "out")), None):
        raise InputError(f"{flag} is a flag, not a setting. Did you mean {dashed(flag)}?")
    chosen = portable(files.as_stored(values, known))
    if (encoder := chosen.get("encoder", "auto")) not in BUILT_IN_ENCODERS and ":" not in encoder:
        raise InputError(f"The setting encoder is {encoder!r}, but must be auto, mlp, cnn, resnet or file.py:factory.")
    if not code.is_code(function := chosen.get("success_function") or ":"):
        raise InputError(f"The setting success_function is {function!r}, but must be file.py:name or module:name.")
    return chosen


def recipe_name(recipe: Recipe) -> str:
    if isinstance(recipe, type):
        return recipe.__name__.lower()
    return Path(os.fspath(recipe).rpartition(".py:")[0] or recipe).stem


def _default_folder(recipe: Recipe, plan: Plan) -> RunFolder:
    """runs/NAME, or the first of runs/NAME-2 and so on that is free or has these settings and this code."""
    for number in itertools.count(1):
        folder = RunFolder(Path("runs", recipe_name(recipe) + (f"-{number}" if number > 1 else "")))
        with contextlib.suppress(ScrimmageError):
            if folder.is_free() or (folder.record().current_settings() == plan.chosen and not _edited(folder, plan)):
                break
    return folder


def _edited(folder: RunFolder, plan: Plan) -> list[str]:
    return machine.edited(folder.record().history[-1].machine, plan.chosen, plan.known)


def _refuse_other_settings(folder: RunFolder, chosen: dict[str, Any], known: code.Code) -> None:
    stored = folder.record().current_settings()
    if stored.get("algorithm") == chosen["algorithm"]:
        stored = files.as_stored(stored, known)  # with the default of any setting that is newer than the run
    if changed := [key for key in stored | chosen if stored.get(key) != chosen.get(key)]:
        lines = [f"  {key}: {json.dumps(stored.get(key))} there, {json.dumps(chosen.get(key))} here" for key in changed]
        advice = "Only steps can change, with resume. For other settings, train into another folder."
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
                raise ScrimmageError(
                    f"Cannot write the run in {folder.path}: {error.strerror or error}. "
                    "Its last checkpoint is whole. Put that right, and run the command again."
                ) from error
            raise


def _is_about(error: OSError, folder: RunFolder) -> bool:
    """A user's callback has its own files and connections."""
    if isinstance(error.filename, str):
        return Path(error.filename).is_relative_to(folder.path)
    return error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EROFS, errno.EIO)


def _carry_on(folder: RunFolder, plan: Plan, flags: Flags, callback: Callback | None, shared: Shared | None) -> Run:
    if callback is not None and not callable(callback):
        raise InputError("callback must be a function that takes a dict of metrics.")
    chosen, known, given = plan
    agents.code_of_runs[folder.path] = known
    checkpoint = folder.checkpoints.load()
    summary = checkpoint[1] if checkpoint else {}
    record = folder.record() if folder.holds_run() else None
    is_done = record and describe(folder, summary).status == "finished" and chosen["steps"] == record.history[-1].steps
    if is_done and (shared or not flags.listen):  # volunteers may still be waiting to hear it
        if edited := _edited(folder, plan):
            log.warning("%s had finished before its %s was edited. Train into another folder.", folder.path, edited[0])
        elif not shared and not flags.quiet:
            log.warning("The run had finished already. To train on, resume it with more steps.")
        return describe(folder, summary)
    if chosen["steps"] < summary.get("steps", 0) and record and chosen["steps"] != record.history[-1].steps:
        raise InputError(f"steps is {chosen['steps']:,}, but the run has already taken {summary['steps']:,}.")
    for name in code.named_in(chosen):
        code.resolve(name, known)
    known = with_players_code(chosen, known, fresh=not checkpoint)

    device = flags.device or (record.history[-1].device if record else "cpu")
    change = Change(summary.get("round", 0), chosen["steps"], device, machine.describe(chosen, known, device))
    updated = _with_change(record, change) if record else Record(chosen, code.signature(chosen), [change])
    if updated != record:
        folder.write(updated, files.write(files.parse(chosen, known)))
    Session(folder, updated, known, flags, callback, shared).run(checkpoint, given)
    run = describe(folder, folder.checkpoints.read(dict) or {})
    if not run.updates and not flags.quiet:
        log.warning("The run ended before its first update, so it has learned nothing. Give it more steps.")
    return run


def with_players_code(chosen: dict[str, Any], known: code.Code, fresh: bool) -> code.Code:
    """Adds what workers cannot find by name: an id registered in this process, and opponents' own encoders."""
    found = {chosen["env"]: factory} if (factory := registered_here(chosen["env"])) else {}
    for name in (chosen["opponent"], chosen["eval_against"], chosen["init"], chosen.get("expert")):
        if name not in (None, *typed.OWN_SIDES):
            with contextlib.suppress(*(() if fresh else (ScrimmageError,))):  # a resumed run has its own copy
                found |= agents.find(name).code
    return found | known


def _with_change(record: Record, change: Change) -> Record:
    last = record.history[-1]
    before, now = last.machine | {"device": last.device}, change.machine | {"device": change.device}
    if differences := machine.differences(before, now):
        log.warning("From here on the bits may differ from those of an unbroken run: %s.", "; ".join(differences))
    elif change.steps == last.steps:
        return record
    earlier = [old for old in record.history if old.round < change.round]
    return msgspec.structs.replace(record, history=[*earlier, change])
