"""A record of each life in a persistent world."""

from typing import Any

import numpy as np

from scrimmage.arena.table import Table
from scrimmage.core.protocols import Turn
from scrimmage.core.spec import Spec

VALUE_EVERY = 8  # ticks, since asking the critic costs as much as acting
_POPULATION, _VALUES, _ASKED, _TALLIES = range(4)

Life = list[float]  # its population, its summed values and their count, then its tallies


def blank(spec: Spec, rows: int) -> np.ndarray:
    return np.zeros((rows, _TALLIES + len(spec.tallies) if spec.persistent else 0))


class Census:
    """Watches the hero's rows at a table. `sums` are of the lives under way."""

    def __init__(self, table: Table, sums: np.ndarray, hero: Any) -> None:
        self._table, self.sums, self._values = table, sums, getattr(hero, "values", None)
        self.lives: list[Life] = []

    def decided(self, rows: np.ndarray, turn: Turn) -> None:
        self.sums[rows, _POPULATION] = turn.population
        if self._values and len(due := np.flatnonzero(self._table.ages()[rows] % VALUE_EVERY == 0)):
            values = self._values(Turn(*(part[due] for part in turn)))
            self.sums[rows[due], _VALUES] += np.nan_to_num(values)
            self.sums[rows[due], _ASKED] += np.isfinite(values)

    def stepped(self) -> None:
        view = self._table.view
        self.sums[:, _TALLIES:] += view.tally
        self.lives += self.sums[view.terminated & self._table.heroes()].tolist()
        self.sums[view.terminated | view.truncated] = 0


def tallies(lives: list[Life]) -> np.ndarray:
    return np.array(lives)[:, _TALLIES:]


def describe(life: Life, spec: Spec) -> dict[str, Any]:
    """A row of the log."""
    (_, lifetime), *counts = zip(spec.tallies, life[_TALLIES:], strict=True)
    value = round(life[_VALUES] / life[_ASKED], 4) if life[_ASKED] else ""
    own = {"population": int(life[_POPULATION]), "lifetime": int(lifetime), "value": value}
    own |= {name: int(count) for name, count in counts if name not in spec.deaths}
    return own | {"cause": next((name for name, count in counts if count and name in spec.deaths), "")}
