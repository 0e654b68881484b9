"""Watching one world: each life, where agents go, and what they make of a neighbour."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Choice, Context, Critic, Turn
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.settings import EnvSettings
from scrimmage.evaluation.match import require_sides
from scrimmage.games.survival import pictures, senses, terrain
from scrimmage.games.survival.world import Survival
from scrimmage.rollout import life_log
from scrimmage.rollout.driver import OWN_RETURN, Driver

SITUATIONS = 64  # in which a stranger is put at each place


class Findings(NamedTuple):
    lifetime: float
    coverage: float
    overlap: float | None
    lives: list[dict[str, Any]]
    pictures: dict[str, bytes]


def observe(context: Context, settings: EnvSettings, *agents: Blob) -> Findings:
    world = context.worlds.open(1)[0]
    spec = context.spec
    policies = [context.policy(agent) for agent in agents]
    if not isinstance(world, Survival):
        raise InputError("A study needs env=builtin:survival.")
    if len(agents) > 1:
        require_sides(spec)
    driver = Driver(world, spec, policies, settings.cap(spec))
    lonely = list[Turn]()
    counter = life_log.LifeLog(driver, life_log.blank(spec, len(spec.seats)), policies[0])
    driver.deal(np.array([0]), np.array([[episode_seeds(settings.seed, "evaluate", 1)[0], 0, 0]]), len(agents) - 1)
    land = world.land(0).copy()
    visits = np.zeros((policies[0].populations, *land.shape), np.int64)

    def witness(rows: np.ndarray, turn: Turn, choice: Choice) -> np.ndarray:
        counter.on_decision(rows, turn, choice)
        seats, *places = world.places(0)
        np.add.at(visits, (turn.population, *np.array(places)[:, np.isin(seats, rows)]), 1)
        if driver.ages()[0] % max(settings.cap(spec) // SITUATIONS, 1) == 0:
            lonely.append(Turn(*(part[[len(lonely) % len(rows)]] for part in turn)))
        return choice.action

    while not world.view.over[0]:
        counter.on_step(world.view, driver.step(witness))
    drawn = {"exploration": pictures.exploration(land, visits)}
    if len(visits) > 1:
        drawn["niches"] = pictures.niches(land, visits)
    if lonely and isinstance(policies[0], Critic) and np.isfinite(changes := _dependence(policies[0], lonely)).all():
        drawn["dependence"] = pictures.dependence(changes)

    walkable = np.isin(land, (terrain.GRASS, terrain.SCRUB, terrain.FOREST))
    shares = [own / own.sum() for own in visits if own.any()]
    overlaps = [np.minimum(*pair).sum() for pair in combinations(shares, 2)]
    coverage = float(visits[:, walkable].any(0).mean())
    overlap = float(np.mean(overlaps)) if overlaps else None
    lives = [life_log.describe(life, spec) for life in counter.lives]
    return Findings(float(driver.outcomes[0, OWN_RETURN]), coverage, overlap, lives, drawn)


def _dependence(policy: Any, situations: list[Turn]) -> np.ndarray:
    """How the value of an agent that is alone changes when a stranger just like it stands at each place."""
    turn = Turn(*map(np.concatenate, zip(*situations, strict=True)))
    side = senses.SIDE
    alone = turn.observation.copy()
    alone[:, senses.FEATURES : senses.TILES] = 0
    alone[:, senses.COUNTS + side * side // 2] = 1
    usual = policy.values(turn._replace(observation=alone)).mean()
    changes = np.empty((side, side))
    for row, column in np.ndindex(side, side):
        met = alone.copy()
        stranger = met[:, senses.FEATURES : 2 * senses.FEATURES]
        stranger[:] = alone[:, : senses.FEATURES]
        stranger[:, [senses.DOWN, senses.RIGHT, senses.KIN]] = row, column, 0
        met[:, senses.COUNTS + row * side + column] += 1
        changes[row, column] = policy.values(turn._replace(observation=met)).mean() - usual
    return changes
