"""Evaluating agents, alone and against each other."""

import contextlib
import dataclasses
import itertools
import logging
import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.agent import Agent
from scrimmage.api.outputs import game_keeper
from scrimmage.api.probing import probed
from scrimmage.api.training import name_code
from scrimmage.core import settings as typed
from scrimmage.core.errors import InputError
from scrimmage.core.seeds import episode_seeds, stream
from scrimmage.core.settings import EnvSettings
from scrimmage.evaluation.match import Evaluation, Match
from scrimmage.evaluation.ratings import rating_intervals, ratings
from scrimmage.nets.design import design_of, samples
from scrimmage.recipes import agents, code, identity, parameters, sharing, trust
from scrimmage.recipes.catalogue import is_world, portable, refuse_unused_arguments, views_for
from scrimmage.recipes.context import Context
from scrimmage.recipes.world_factory import LEAST_PROBED
from scrimmage.rollout.driver import lead
from scrimmage.trainer import machine

Player = Agent | str | os.PathLike[str] | Callable[..., Any]
MOST_EPISODES = 10**7
MOST_PLAYERS = 100
MOST_RETRACED = 256  # steps, to tell whether the environment is the one that was trained in

log = logging.getLogger("scrimmage")


class Rating(msgspec.Struct, frozen=True):
    agent: str
    rating: float  # Elo, with the field's mean at 0
    low: float  # of a 95% interval
    high: float


class Tournament(msgspec.Struct, frozen=True):
    agents: list[str]
    episodes: int  # for each pair
    table: list[list[float | None]]  # the share of the points that the row's agent took from the column's
    ratings: list[Rating]  # in the order of `agents`
    means: list[list[float | None]]  # the row's agent's mean, as `evaluate` gives it, against the column's
    persistent: bool


def evaluate(
    agent: Player,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    against: Player | None = None,
    episodes: int = 100,
    simulations: int | None = None,
    sample: bool | None = None,
    games_out: str | os.PathLike[str] | None = None,
    allow_env: bool = False,
    **options: Any,
) -> Evaluation:
    """Plays exactly `episodes` episodes, on seeds that training never uses.

    Keywords are the settings `env`, `env_args`, `wrappers`, `seed`, `envs`, `episode_cap` and `opening`.
    `simulations` is for an agent that plans, as in `load`. `sample` overrides whether the agent draws its actions.
    `games_out` is a folder for each game's log, where the world has a format.
    """
    episodes = whole(episodes)
    players = find_players([agent, against], allow_env)
    players[0] = agents.with_simulations(players[0], simulations)
    sample = samples(players[0].blob) if sample is None else agents.checked_sample(players[0], sample)
    with open_context(players, typed.merge(settings or {}, options)) as (context, chosen):
        if against is None and context.spec.competitive and not context.spec.undecided:
            log.warning("It plays every side, so its returns cancel out. Add --against, such as bot:random.")
        match = Match(context, chosen, players[0].blob, players[1].blob if players[1:] else None, sample)
        if games_out is not None:
            match.witness = game_keeper(context, games_out, has_rival=against is not None)
        found = match.evaluate(episode_seeds(chosen.seed, "evaluate", episodes), chosen.opening or 0)
        for name in context.worlds.unseen_tallies():
            log.warning("The tally %s was in no step's info, so it reads 0. Is it misspelt?", name)
    return msgspec.structs.replace(found, samples=sample, changed=context.changed)


def tournament(
    players: Sequence[Player],
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    episodes: int = 100,
    allow_env: bool = False,
    **options: Any,
) -> Tournament:
    """Every pair plays the same deals from each side: `episodes`, rounded up to whole deals."""
    episodes = whole(episodes)
    if isinstance(players, str) or not 2 <= len(players) <= MOST_PLAYERS:
        raise InputError(f"A tournament needs a list of 2 to {MOST_PLAYERS} agents.")
    found = find_players(players, allow_env)
    with open_context(found, typed.merge(settings or {}, options)) as (context, chosen):
        sides = context.spec.side_count
        seeds = episode_seeds(chosen.seed, "evaluate", -(-episodes // sides))
        points = np.zeros((len(seeds), len(found), len(found)))
        means: list[list[float | None]] = [[None] * len(found) for _ in found]
        # With more than two sides, one against the rest is not the mirror of the rest against one.
        pairs = itertools.combinations if sides == 2 else itertools.permutations
        for one, other in pairs(range(len(found)), 2):
            match = Match(context, chosen, found[one].blob, found[other].blob)
            outcomes = match.play(seeds, chosen.opening or 0)
            means[one][other] = match.score(outcomes, 0).mean
            if sides == 2:
                means[other][one] = match.score(outcomes, 1).mean
            won = ((np.sign(lead(outcomes)) + 1) / 2).reshape(-1, sides).sum(1)
            points[:, one, other] += won
            points[:, other, one] += sides - won
    total = points.sum(0)
    names = [*map(_name_of, players)]
    games = round(total[0, 1] + total[1, 0])
    table = [[None if i == j else float(total[i, j]) / games for j in range(len(names))] for i in range(len(names))]
    elo = ratings(total)
    low, high = rating_intervals(points, stream(chosen.seed, "ratings"))
    rated = zip(names, elo.tolist(), np.minimum(low, elo).tolist(), np.maximum(high, elo).tolist(), strict=True)
    return Tournament(names, games, table, [Rating(*row) for row in rated], means, context.spec.persistent)


def _name_of(player: Player) -> str:
    if isinstance(player, Agent):
        return player.name
    return os.fspath(player) if isinstance(player, str | os.PathLike) else code.plain(code.name_of(player))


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
    trace = owner.environment.trace if owner and is_traced and not typed.scores_elsewhere(owner.settings) else []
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
    places = typed.scored_in(own), typed.trained_in(own)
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
