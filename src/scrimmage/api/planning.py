"""From a recipe and what the user typed to every setting of a run."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.api.naming import is_path, name_code
from scrimmage.api.probing import first_observations, probed
from scrimmage.core import typed
from scrimmage.core.curriculum import courses_of
from scrimmage.core.errors import InputError
from scrimmage.core.settings import Settings, trained_in
from scrimmage.core.wrappers import WRAPPER_SETTINGS, Wrapper
from scrimmage.data import recordings
from scrimmage.nets.design import BUILT_IN_ENCODERS
from scrimmage.recipes import agents, code, commands, files, parameters, sharing, trust
from scrimmage.recipes.catalogue import (
    ALGORITHMS,
    RECIPES,
    portable,
    refuse_unused_arguments,
    views_for,
)
from scrimmage.recipes.choosing import AUTO, choose
from scrimmage.recipes.world_factory import LEAST_PROBED
from scrimmage.recipes.wrapping import keeps_rewards
from scrimmage.trainer.flags import Flags, dashed

PathLike = str | os.PathLike[str]
Recipe = PathLike | type  # a name, a file, or the class of an algorithm


class Plan(NamedTuple):
    chosen: dict[str, Any]  # every setting, as stored
    known: code.Code
    given: frozenset[str]  # the settings that the user chose
    reason: str = ""  # for the recipe, where we chose that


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
    chosen = checked(values | parameters.settled(values, known), known)
    if chosen["eval_env"] and chosen["wrappers"] and chosen["eval_wrappers"] is None:
        chosen["eval_wrappers"] = [own for own in chosen["wrappers"] if keeps_rewards(own, known)]
        _require_same_view(chosen, known)
    if (settings := files.parse(chosen, known)).looks_first:
        with probed(settings, known, LEAST_PROBED) as context:
            suited = settings.suited(context.spec)
        left_open = {name: value for name, value in suited.items() if name not in values or chosen[name] is None}
        chosen = checked(chosen | left_open, known)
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
    general = {name: value for name, value in values.items() if name in typed.fields(Settings)}
    settings = files.parse(checked(general | parameters.settled(general, known), known), known)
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
    if not isinstance(name := values.get("data"), str | os.PathLike) or not is_path(os.fspath(name)):
        return values
    folder, metadata = recordings.metadata_of(os.fspath(name))
    values = values | {"data": str(folder)}
    if values.get("env"):
        return values
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError):
        ours = json.loads(metadata.get(recordings.OURS, "null"))
        named = ours or {"env": (spec := json.loads(metadata["env_spec"]))["id"], "env_args": spec["kwargs"]}
        named = trained_in(named)
        trust.require_plain_arguments(named, trusted=False)
        if not code.named_in(named):  # the data may be a stranger's
            return typed.merge(named, values)
    raise InputError(f"Say which environment the data in {name} is from: add env=, with any env_args and wrappers.")


def checked(values: Mapping[str, Any], known: code.Code) -> dict[str, Any]:
    if flag := next((name for name in values if name in (*typed.fields(Flags), "out")), None):
        raise InputError(f"{flag} is a flag, not a setting. Did you mean {dashed(flag)}?")
    chosen = portable(files.as_stored(values, known))
    courses_of(chosen["curriculum"])  # which checks it
    if (encoder := chosen.get("encoder", "auto")) not in BUILT_IN_ENCODERS and ":" not in encoder:
        built_in = ", ".join(BUILT_IN_ENCODERS)
        raise InputError(f"The setting encoder is {encoder!r}, but must be {built_in} or file.py:factory.")
    if sharing.is_private(chosen.get("encoder_args")):
        raise InputError("encoder_args become a part of the agent, so they may hold no credential and no path.")
    if not code.is_code(function := chosen.get("success_function") or ":"):
        raise InputError(f"The setting success_function is {function!r}, but must be file.py:name or module:name.")
    return chosen


def recipe_name(recipe: Recipe) -> str:
    if isinstance(recipe, type):
        return recipe.__name__.lower()
    return Path(os.fspath(recipe).rpartition(".py:")[0] or recipe).stem
