"""Finding the players that a command names, and the environment that they play in."""

import contextlib
import dataclasses
import logging
import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from scrimmage.api.agent import Agent
from scrimmage.api.naming import name_code
from scrimmage.api.probing import probed
from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.core.settings import EnvSettings, scored_in, scores_elsewhere, trained_in
from scrimmage.nets.design import design_of
from scrimmage.recipes import agents, code, identity, parameters, sharing, trust
from scrimmage.recipes.catalogue import is_world, portable, refuse_unused_arguments, views_for
from scrimmage.recipes.context import Context
from scrimmage.recipes.world_factory import LEAST_PROBED
from scrimmage.trainer import machine

Player = Agent | str | os.PathLike[str] | Callable[..., Any]
MOST_EPISODES = 10**7
MOST_RETRACED = 256  # steps, to tell whether the environment is the one that was trained in

log = logging.getLogger("scrimmage")


def whole(count: Any, name: str = "episodes", most: int = MOST_EPISODES) -> int:
    if not isinstance(count, numbers.Real) or not 1 <= float(count) <= most or count % 1:
        raise InputError(f"{name} is {count!r}, but must be a whole number from 1 to {most:,}.")
    return int(float(count))


def find_player(player: Player, allow_env: bool) -> agents.Stored:
    return player._stored if isinstance(player, Agent) else agents.find(player, allow_env)


def find_players(players: Sequence[Player | None], allow_env: bool) -> list[agents.Stored]:
    return [find_player(player, allow_env) for player in players if player is not None]


@contextlib.contextmanager
def open_context(players: list[agents.Stored], given: Mapping[str, Any]) -> Iterator[tuple[Context, EnvSettings]]:
    """The environment that is given, or else that of the first trained agent, or else a bot's home."""
    values, known = name_code(given)
    for player in players:
        known = player.code | known
    trained_first = sorted(players, key=lambda player: "bot" in player.blob.meta)
    owner = next((player for player in trained_first if player.settings.get("env")), None)
    inherited, is_same = _inherited(owner, values) if owner else ({}, False)
    if views := views_for(values.get("env", inherited.get("env")), (player.settings for player in players)):
        inherited = typed.merge(inherited, {"env_args": views})
    merged = typed.merge(inherited, values)
    settings = typed.parse(EnvSettings, merged | parameters.settled(merged, known))
    settings = EnvSettings(**portable(dataclasses.asdict(settings)))
    refuse_unused_arguments(vars(settings), values.get("env_args", {}))
    is_traced = owner and not machine.differences(owner.machine, machine.describe())
    trace = owner.environment.trace if owner and is_traced and not scores_elsewhere(owner.settings) else []
    with probed(settings, known, min(max(2 ** len(trace) // 2, LEAST_PROBED), MOST_RETRACED)) as context:
        if owner and "bot" not in owner.blob.meta:
            context.worlds.spec = design_of(owner.blob).scaled_alike(context.spec)
            context.changed = _changes(owner, settings.env, known, is_same, trace, context.worlds.trace)
        if context.changed and is_same and "env_args" not in values:
            log.warning("This is not the environment that the agent was trained in: %s.", "; ".join(context.changed))
        yield context, settings


def _inherited(owner: agents.Stored, given: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The settings of the environment that an agent was scored in, or of one that is named. Also if it knows that."""
    own = owner.settings
    places = scored_in(own), trained_in(own)
    found = next((place for place in places if _is_same(given.get("env"), place["env"])), None)
    is_same = found is not None
    if found is None:
        if "env_args" not in given and (arguments := places[1]["env_args"]):
            log.warning("This is another environment, so it is not given the run's env_args: %s.", ", ".join(arguments))
        # The agent has learned from what its wrappers and normalisers give.
        kept = "keep_normalizers", *["wrappers"] * (not is_world(given["env"]))
        found = {key: places[0][key] for key in kept if key in places[0]}
    elif own.get("envs") and own["envs"] < 16:  # there may be no room for more
        found["envs"] = own["envs"]
    trust.require_plain_arguments(found | {"wrappers": ()} if "wrappers" in given else found, owner.trusted)
    sharing.require_supplied(_needed(owner, found), given, "An exported agent")
    return found, is_same


def _needed(owner: agents.Stored, found: dict[str, Any]) -> list[str]:
    """Of the keys that its file withholds: those that this environment needs, as they are typed for it."""
    own = owner.settings
    is_other = own.get("eval_env") not in (None, own["env"]) and found.get("env") == own["eval_env"]
    tables = ["eval_env_args", *["env_args", "curriculum"] * (not is_other)] if "env" in found else []
    keys = (key.partition(".") for key in owner.withheld)
    names = [f"env_args.{name}" for table, _, name in keys if table in tables]
    wrappers = "wrappers" if own.get("eval_wrappers") is None else "eval_wrappers"
    return names + ["wrappers"] * (wrappers in owner.withheld and "wrappers" in found)


def _changes(
    owner: agents.Stored, env: str, known: code.Code, is_same: bool, then: list[int], now: list[int]
) -> list[str]:
    trained_in = owner.settings["env"]
    acts_otherwise = identity.acts_otherwise(then, now)
    if not is_same:
        return [] if then and now and not acts_otherwise else [f"it is not {sharing.short(trained_in)}"]
    in_use = known.get(env) or env
    found = agents.changes(
        owner, known | {trained_in: in_use} if code.is_code(env) and _is_same(env, trained_in) else known
    )
    return found + [identity.ACTS_OTHERWISE] * acts_otherwise


def _is_same(env: Any, trained_in: str) -> bool:
    if not isinstance(env, str):
        return env is None
    return env == trained_in or code.is_copy(env, trained_in) or code.is_copy(trained_in, env)
