"""Evaluating agents, alone and against each other."""

import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.agent import Agent
from scrimmage.api.outputs import game_keeper
from scrimmage.api.players import (
    Player,
    find_players,
    open_context,
    whole,
)
from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.core.seeds import episode_seeds, stream
from scrimmage.evaluation.match import Evaluation, Match
from scrimmage.evaluation.ratings import rating_intervals, ratings
from scrimmage.nets.design import samples
from scrimmage.recipes import agents, code
from scrimmage.rollout.driver import lead

MOST_PLAYERS = 100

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
