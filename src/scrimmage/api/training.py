"""Starting a run and carrying it on."""

import contextlib
import errno
import itertools
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.api.agent import Agent
from scrimmage.api.callbacks import Callback, listener
from scrimmage.api.exporting import export
from scrimmage.api.probing import first_observations, probed
from scrimmage.api.runs import Run, describe, is_finished
from scrimmage.core import settings as typed
from scrimmage.core.curriculum import courses_of
from scrimmage.core.errors import ChangedError, InputError, ScrimmageError
from scrimmage.core.wrappers import WRAPPER_SETTINGS, Wrapper
from scrimmage.data import recordings
from scrimmage.engine import migrations
from scrimmage.engine.folder import Record, RunFolder
from scrimmage.engine.store import user_folder
from scrimmage.nets.design import BUILT_IN_ENCODERS
from scrimmage.recipes import agents, code, commands, files, imports, parameters, sharing, trust
from scrimmage.recipes.catalogue import (
    ALGORITHMS,
    RECIPES,
    WORLDS,
    is_world,
    portable,
    refuse_unused_arguments,
    views_for,
)
from scrimmage.recipes.choosing import AUTO, choose
from scrimmage.recipes.environments import registered_here
from scrimmage.recipes.world_factory import LEAST_PROBED
from scrimmage.recipes.wrapping import keeps_rewards
from scrimmage.trainer import records
from scrimmage.trainer.flags import Flags, dashed, take_flags
from scrimmage.trainer.session import Session, Shared

PathLike = str | os.PathLike[str]
Recipe = PathLike | type  # a name, a file, or the class of an algorithm
_SOURCES = (
    "logs",
    "data",
    "init",
    "fork",
    "replay_from",
    "opponent",
    "eval_against",
    "expert",
)  # may name a run or a file

log = logging.getLogger("scrimmage")


class Plan(NamedTuple):
    chosen: dict[str, Any]  # every setting, as stored
    known: code.Code
    given: frozenset[str]  # the settings that the user chose
    reason: str = ""  # for the recipe, where we chose that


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


def plan_of(recipe: Recipe, overrides: dict[str, Any]) -> Plan:
    if isinstance(recipe, type):
        overrides = {"algorithm": recipe} | overrides
        recipe = "ppo"
    if not isinstance(recipe, str | os.PathLike):
        raise InputError(f"The recipe is {recipe!r:.80}, but must be one name or file.")
    if recipe == AUTO:
        return _chosen_plan(overrides)
    if recipe in ALGORITHMS and (other := overrides.get("algorithm", recipe)) != recipe:
        recipe = other if isinstance(other, str) and other in ALGORITHMS else "ppo"  # which sets nothing else
    from_recipe = files.read(recipe)
    values, known = name_code(_with_data(typed.merge(from_recipe, overrides)))
    if views := views_for(values.get("env"), _settings_of_agents(values, code.PLAYERS)):
        values = typed.merge({"env_args": views}, values)
    if recipe in ALGORITHMS and "layer_norm" in from_recipe.keys() - overrides.keys():  # the first weights must fit
        for origin in _settings_of_agents(values, ("init", "fork")):
            values["layer_norm"] = origin.get("layer_norm", False)
    chosen = _as_stored(values | parameters.settled(values, known), known)
    if chosen["eval_env"] and chosen["wrappers"] and chosen["eval_wrappers"] is None:
        chosen["eval_wrappers"] = [own for own in chosen["wrappers"] if keeps_rewards(own, known)]
        _require_same_view(chosen, known)
    if (settings := files.parse(chosen, known)).looks_first:
        with probed(settings, known, LEAST_PROBED) as context:
            suited = settings.suited(context.spec)
        left_open = {name: value for name, value in suited.items() if name not in values or chosen[name] is None}
        chosen = _as_stored(chosen | left_open, known)
    # A file that lists every setting was printed by us, and is no more the user's choice than a built-in recipe.
    is_own_file = os.fspath(recipe) not in RECIPES and from_recipe.keys() != chosen.keys()
    given = values if is_own_file else overrides
    refuse_unused_arguments(chosen, given.get("env_args", {}))
    return Plan(chosen, known, frozenset(given))


def _settings_of_agents(values: Mapping[str, Any], keys: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Those of the trained agents that these keys name. A name that is none is dealt with where it is used."""
    for name in (values.get(key) for key in keys):
        if isinstance(name, str) and not code.is_player(name):
            with contextlib.suppress(InputError):
                yield agents.find(name).settings


def _require_same_view(chosen: dict[str, Any], known: code.Code) -> None:
    """A wrapper is left out of evaluations for its rewards, which must not change what the agent is shown."""
    if dropped := [own for own in chosen["wrappers"] if own not in chosen["eval_wrappers"]]:
        both = (files.parse(chosen | {"wrappers": chosen[key]}, known) for key in WRAPPER_SETTINGS)
        views = zip(*(first_observations(own, known) for own in both), strict=False)
        if any(ours != theirs for ours, theirs in views):
            raise InputError(
                f"{code.plain(Wrapper.of(dropped[0]).name)} may change rewards, so evaluations would leave it out. "
                "But that changes what the agent sees. Name the wrappers for evaluations with eval_wrappers."
            )


def _chosen_plan(overrides: dict[str, Any]) -> Plan:
    if "algorithm" in overrides:
        return plan_of("ppo", overrides)
    values, known = name_code(_with_data(overrides))
    if not values.get("env"):
        raise InputError("Say what to train on, with env=, or name a recipe. scrimmage recipes lists them.")
    general = {name: value for name, value in values.items() if name in typed.fields(typed.Settings)}
    settings = files.parse(_as_stored(general | parameters.settled(general, known), known), known)
    with probed(settings, known, LEAST_PROBED) as context:
        choice = choose(context, settings)
    ours = {name: value for name, value in choice.settings.items() if name not in overrides}
    plan = plan_of(choice.recipe, ours | overrides)
    words = " ".join([choice.recipe, *(f"{name}={commands.typed(name, value)}" for name, value in ours.items())])
    return plan._replace(given=frozenset(overrides), reason=f"Chose {words}, since {choice.reason}.")


def _with_data(values: dict[str, Any]) -> dict[str, Any]:
    """With the data's own folder, and where no environment is named, the one that it was recorded in."""
    if values.get("data") == "":
        raise InputError("Say what to learn from, with data=FOLDER. The command record writes such a folder.")
    if not isinstance(name := values.get("data"), str | os.PathLike) or not _is_path(os.fspath(name)):
        return values
    folder, metadata = recordings.metadata_of(os.fspath(name))
    values = values | {"data": str(folder)}
    if values.get("env"):
        return values
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):
        ours = json.loads(metadata.get(recordings.OURS, "null"))
        named = ours or {"env": (spec := json.loads(metadata["env_spec"]))["id"], "env_args": spec["kwargs"]}
        named = typed.trained_in(named)
        trust.require_plain_arguments(named, trusted=False)
        if not code.named_in(named):  # the data may be a stranger's
            return typed.merge(named, values)
    raise InputError(f"Say which environment the data in {name} is from: add env=, with any env_args and wrappers.")


def as_begun(folder: RunFolder, plan: Plan) -> Plan:
    """A run that is older than a setting or its default goes on as it began."""
    if not folder.holds_run() or folder.record().first_format > 1:
        return plan
    former = migrations.former_defaults(folder.record().settings)
    kept = {name: value for name, value in former.items() if name in plan.chosen and name not in plan.given}
    return plan._replace(chosen=plan.chosen | kept | migrations.added_settings(plan.chosen))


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
        chosen = _as_stored(values | parameters.settled(values, known), known)
        _refuse_other_settings(folder, chosen | {"steps": stored["steps"]}, known)
        return _carry_on(folder, Plan(chosen, known, frozenset()), flags, callback, None, takes_changes=True)


def name_code(values: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> tuple[dict[str, Any], code.Code]:
    """Settings with names in place of objects, and the code that the user has thereby vouched for."""
    values = {key: _name_of_agent(own) if isinstance(own, Agent) else own for key, own in values.items()}
    named = dict(values)
    objects = {}
    for key in code.CODE_SETTINGS:
        earlier = (stored or {}).get(key) or ""
        value = values.get(key)
        if isinstance(value, str) and (key not in code.PLAYERS or code.is_player(value)):
            named[key] = name = code.anchored(value)
            if name != earlier and code.is_copy(name, earlier):
                named[key] = earlier
                objects[earlier] = code.from_running_script(name) or name
        elif callable(value):
            name = code.name_of(value)
            named[key] = earlier if earlier.startswith(code.IN_MEMORY) or code.is_copy(earlier, name) else name
            objects[named[key]] = value
        elif key in ("env", "eval_env") and hasattr(value, "reset"):
            raise InputError("env is one environment, but many are needed. Pass a function that makes one.")
    for key in WRAPPER_SETTINGS:
        if values.get(key) not in (None, "auto"):
            named[key] = _name_wrappers(typed.wrappers_in(values[key]), (stored or {}).get(key) or [], objects)
    for key in _SOURCES:
        if isinstance(value := values.get(key), str | os.PathLike) and _is_path(name := os.fspath(value)):
            named[key] = os.path.abspath(os.path.expanduser(name))  # so that it means the same from any folder
    known = code.named_in(named) | objects
    for source in code.importable(known).values():
        imports.refresh(source)
    return named, known


def _name_wrappers(wrappers: list[Any], stored: list[str], objects: code.Code) -> list[str]:
    """Adds to `objects` those that were passed, and those that stand in for a run's own."""
    texts = []
    for wrapper, earlier in zip(wrappers, [*map(Wrapper.of, stored), *[None] * len(wrappers)], strict=False):
        own = Wrapper(code.name_of(wrapper), "") if callable(wrapper) else Wrapper.of(wrapper)
        name = code.anchored(own.name)
        is_again = earlier and (
            code.is_copy(name, earlier.name) or (callable(wrapper) and code.IN_MEMORY in earlier.name)
        )
        if callable(wrapper) or (earlier and is_again and name != earlier.name):
            thing = wrapper if callable(wrapper) else code.from_running_script(name) or name
            objects[name := earlier.name if earlier and is_again else name] = thing
        texts.append(name + own.call)
    return texts


def _name_of_agent(agent: Agent) -> str:
    """The name that it was loaded by, if that still means it. Or else a copy's, which is kept with the user's keys."""
    blob = agent._stored.blob
    with contextlib.suppress(ScrimmageError):
        if agents.find(agent.name, allow_env=False).blob.name == blob.name:
            return agent.name
    return export(agent, out=user_folder() / "agents" / f"{blob.name[:16]}.safetensors").path


def _is_path(name: str) -> bool:
    is_word = name.lower() in ("", "auto", "none", *typed.OWN_SIDES)
    return not (is_word or name.startswith(("bot:", "builtin:")) or code.is_player(name))


def _as_stored(values: Mapping[str, Any], known: code.Code) -> dict[str, Any]:
    if flag := next((name for name in values if name in (*typed.fields(Flags), "out")), None):
        raise InputError(f"{flag} is a flag, not a setting. Did you mean {dashed(flag)}?")
    chosen = portable(files.as_stored(values, known))
    courses_of(chosen["curriculum"])  # which checks it
    if (encoder := chosen.get("encoder", "auto")) not in BUILT_IN_ENCODERS and ":" not in encoder:
        raise InputError(f"The setting encoder is {encoder!r}, but must be auto, mlp, cnn, resnet or file.py:factory.")
    if sharing.is_private(chosen.get("encoder_args")):
        raise InputError("encoder_args become a part of the agent, so they may hold no credential and no path.")
    if not code.is_code(function := chosen.get("success_function") or ":"):
        raise InputError(f"The setting success_function is {function!r}, but must be file.py:name or module:name.")
    return chosen


def recipe_name(recipe: Recipe) -> str:
    if isinstance(recipe, type):
        return recipe.__name__.lower()
    return Path(os.fspath(recipe).rpartition(".py:")[0] or recipe).stem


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
    return [f"  {key}: {json.dumps(stored.get(key))} there, {json.dumps(chosen.get(key))} here" for key in changed]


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


def with_players_code(chosen: dict[str, Any], known: code.Code, fresh: bool) -> code.Code:
    """Adds what workers cannot find by name: an id registered in this process, and opponents' own encoders."""
    envs = filter(None, (chosen["env"], chosen.get("eval_env")))
    found = {name: factory for name in envs if (factory := registered_here(name))}
    for name in (chosen["opponent"], chosen["eval_against"], chosen["init"], chosen.get("expert")):
        if name not in (None, *typed.OWN_SIDES) and not code.is_player(name):
            with contextlib.suppress(*(() if fresh else (ScrimmageError,))):  # a resumed run has its own copy
                found |= agents.find(name).code
    return found | known
