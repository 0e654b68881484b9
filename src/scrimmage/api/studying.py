"""What agents do in a world of survival: each life, where they go, and what they make of a neighbour."""

import importlib.util
import os
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scrimmage.api import outputs
from scrimmage.api.evaluating import Player, find_player, staged
from scrimmage.arena import census
from scrimmage.arena.evaluation import require_sides
from scrimmage.arena.table import OWN_RETURN, Table
from scrimmage.core import settings as typed
from scrimmage.core.errors import InputError, missing_extra
from scrimmage.core.protocols import Choice, Turn
from scrimmage.core.seeds import episode_seeds
from scrimmage.games.survival import senses, terrain
from scrimmage.games.survival.world import Survival
from scrimmage.recipes import agents
from scrimmage.views.logs import LIVES, as_csv

WORLD = "builtin:survival"
SITUATIONS = 64  # in which a stranger is put at each place


class Study(msgspec.Struct, frozen=True):
    lifetime: float  # ticks per death
    lives: int  # that ended
    coverage: float  # the share of the walkable tiles that were visited
    overlap: float | None  # of two populations' visits, on average: 0 where they keep apart, and 1 where they are alike
    files: list[str]


class Findings(NamedTuple):
    study: Study
    lives: list[dict[str, Any]]
    pictures: dict[str, bytes]


def study_survival(
    agent: Player,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | os.PathLike[str],
    against: Player | None = None,
    allow_env: bool = False,
    **options: Any,
) -> Study:
    """Plays one world, and writes a log of the agent's lives and pictures into a folder.

    Keywords are the settings of `evaluate`; `episode_cap` is the ticks.
    """
    folder = Path(out).expanduser().absolute()
    if os.path.isfile(folder) or os.path.exists(folder / "run.json"):
        raise InputError(f"{folder} is a file or a run. Choose another folder.")
    players = [find_player(player, allow_env) for player in (agent, against) if player is not None]
    study, lives, pictures = observe(players, typed.merge({"env": WORLD}, settings or {}, options))
    files = {LIVES: as_csv(lives)} | {f"{name}.png": data for name, data in pictures.items()}
    return msgspec.structs.replace(
        study, files=[outputs.write(folder / name, data, []).path for name, data in files.items()]
    )


def observe(players: list[agents.Stored], given: Mapping[str, Any]) -> Findings:
    if not importlib.util.find_spec("PIL"):
        raise missing_extra("Drawing", "report")
    from scrimmage.games.survival import pictures

    with staged(players, given) as (stage, chosen):
        world, spec, policies = stage.world(1)[0], stage.spec, [stage.policy(player.blob, True) for player in players]
        if not isinstance(world, Survival):
            raise InputError(f"A study needs env={WORLD}.")
        if len(players) > 1:
            require_sides(spec)
        table, lonely = Table(world, spec, policies, chosen.cap(spec)), list[Turn]()
        counter = census.Census(table, census.blank(spec, len(spec.seats)), policies[0])
        table.deal(np.array([0]), np.array([[episode_seeds(chosen.seed, "evaluate", 1)[0], 0, 0]]), len(players) - 1)
        land = world.land(0).copy()
        visits = np.zeros((getattr(policies[0], "populations", 1), *land.shape), np.int64)

        def witness(rows: np.ndarray, turn: Turn, choice: Choice) -> np.ndarray:
            counter.decided(rows, turn)
            seats, *places = world.places(0)
            np.add.at(visits, (turn.population, *np.array(places)[:, np.isin(seats, rows)]), 1)
            if table.ages()[0] % max(chosen.cap(spec) // SITUATIONS, 1) == 0:
                lonely.append(Turn(*(part[[len(lonely) % len(rows)]] for part in turn)))
            return choice.action

        while not world.view.over[0]:
            table.step(witness)
            counter.stepped()
        drawn = {"exploration": pictures.exploration(land, visits)}
        if len(visits) > 1:
            drawn["niches"] = pictures.niches(land, visits)
        if lonely and hasattr(policies[0], "values") and np.isfinite(changes := _dependence(policies[0], lonely)).all():
            drawn["dependence"] = pictures.dependence(changes)

    walkable = np.isin(land, (terrain.GRASS, terrain.SCRUB, terrain.FOREST))
    shares = [own / own.sum() for own in visits if own.any()]
    overlaps = [np.minimum(*pair).sum() for pair in combinations(shares, 2)]
    figures = float(visits[:, walkable].any(0).mean()), float(np.mean(overlaps)) if overlaps else None
    study = Study(float(table.outcomes[0, OWN_RETURN]), len(counter.lives), *figures, [])
    return Findings(study, [census.describe(life, spec) for life in counter.lives], drawn)


def _dependence(policy: Any, situations: list[Turn]) -> np.ndarray:
    """How the value of an agent that is alone changes when a stranger just like it stands at each place."""
    turn, side = Turn(*map(np.concatenate, zip(*situations, strict=True))), senses.SIDE
    alone = turn.observation.copy()
    alone[:, senses.FEATURES : senses.TILES], alone[:, senses.COUNTS + side * side // 2] = 0, 1
    usual, changes = policy.values(turn._replace(observation=alone)).mean(), np.empty((side, side))
    for row, column in np.ndindex(side, side):
        met = alone.copy()
        stranger = met[:, senses.FEATURES : 2 * senses.FEATURES]
        stranger[:] = alone[:, : senses.FEATURES]
        stranger[:, [senses.DOWN, senses.RIGHT, senses.KIN]] = row, column, 0
        met[:, senses.COUNTS + row * side + column] += 1
        changes[row, column] = policy.values(turn._replace(observation=met)).mean() - usual
    return changes
