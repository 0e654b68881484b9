"""Watching one world: each life, where agents go, and what they make of a neighbour."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from scrimmage.arena import census
from scrimmage.arena.evaluation import require_sides
from scrimmage.arena.table import OWN_RETURN, Table
from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Choice, Stage, Turn
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.settings import EnvSettings
from scrimmage.games.survival import pictures, senses, terrain
from scrimmage.games.survival.world import Survival

SITUATIONS = 64  # in which a stranger is put at each place


class Findings(NamedTuple):
    lifetime: float
    coverage: float
    overlap: float | None
    lives: list[dict[str, Any]]
    pictures: dict[str, bytes]


def observe(stage: Stage, settings: EnvSettings, *agents: Blob) -> Findings:
    world, spec, policies = stage.world(1)[0], stage.spec, [stage.policy(agent) for agent in agents]
    if not isinstance(world, Survival):
        raise InputError("A study needs env=builtin:survival.")
    if len(agents) > 1:
        require_sides(spec)
    table, lonely = Table(world, spec, policies, settings.cap(spec)), list[Turn]()
    counter = census.Census(table, census.blank(spec, len(spec.seats)), policies[0])
    table.deal(np.array([0]), np.array([[episode_seeds(settings.seed, "evaluate", 1)[0], 0, 0]]), len(agents) - 1)
    land = world.land(0).copy()
    visits = np.zeros((getattr(policies[0], "populations", 1), *land.shape), np.int64)

    def witness(rows: np.ndarray, turn: Turn, choice: Choice) -> np.ndarray:
        counter.decided(rows, turn)
        seats, *places = world.places(0)
        np.add.at(visits, (turn.population, *np.array(places)[:, np.isin(seats, rows)]), 1)
        if table.ages()[0] % max(settings.cap(spec) // SITUATIONS, 1) == 0:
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
    coverage, overlap = float(visits[:, walkable].any(0).mean()), float(np.mean(overlaps)) if overlaps else None
    lives = [census.describe(life, spec) for life in counter.lives]
    return Findings(float(table.outcomes[0, OWN_RETURN]), coverage, overlap, lives, drawn)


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
