"""A record of each life in a persistent world."""

from typing import Any

import numpy as np

from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import Choice, Critic, Player, Turn, View
from scrimmage.core.spec import Spec
from scrimmage.rollout.driver import Driver
from scrimmage.rollout.observers import StepObserver

VALUE_EVERY = 8  # ticks, since asking the critic costs as much as acting
_POPULATION, _VALUES, _ASKED, _TALLIES = range(4)

Life = list[float]  # its population, its summed values and their count, then its tallies


def blank(spec: Spec, rows: int) -> np.ndarray:
    return np.zeros((rows, _TALLIES + len(spec.tallies) if spec.persistent else 0))


class LifeLog(StepObserver):
    """Watches the hero's rows at a driver. `sums` are of the lives under way."""

    def __init__(self, driver: Driver, sums: np.ndarray, hero: Player) -> None:
        self._driver = driver
        self.sums = sums
        self._values = hero.values if isinstance(hero, Critic) else None
        self.lives: list[Life] = []

    def on_decision(self, rows: np.ndarray, turn: Turn, choice: Choice) -> None:
        self.sums[rows, _POPULATION] = turn.population
        if self._values and len(due := np.flatnonzero(self._driver.ages()[rows] % VALUE_EVERY == 0)):
            values = self._values(Turn(*(part[due] for part in turn)))
            self.sums[rows[due], _VALUES] += np.nan_to_num(values)
            self.sums[rows[due], _ASKED] += np.isfinite(values)

    def on_step(self, view: View, ended: np.ndarray) -> None:
        self.sums[:, _TALLIES:] += view.tally
        self.lives += self.sums[view.terminated & self._driver.heroes()].tolist()
        self.sums[view.terminated | view.truncated] = 0

    def metrics(self) -> Metrics:
        return {"lives": self.lives}


def tallies(lives: list[Life]) -> np.ndarray:
    return np.array(lives)[:, _TALLIES:]


def describe(life: Life, spec: Spec) -> dict[str, Any]:
    """A row of the log."""
    (_, lifetime), *counts = zip(spec.tallies, life[_TALLIES:], strict=True)
    value = round(life[_VALUES] / life[_ASKED], 4) if life[_ASKED] else ""
    own = {"population": int(life[_POPULATION]), "lifetime": int(lifetime), "value": value}
    own |= {name: int(count) for name, count in counts if name not in spec.deaths}
    return own | {"cause": next((name for name, count in counts if count and name in spec.deaths), "")}
