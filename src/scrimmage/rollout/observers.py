"""Step observers: what watches a job's play besides the collector, and adds figures to its result."""

from typing import Any, cast

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import Choice, Recording, Turn, View
from scrimmage.core.seeds import stream
from scrimmage.rollout.driver import CAPPED, Driver


class StepObserver:
    """Watches the play of one job, on its worker. It must change none of the arrays that it is shown."""

    def on_decision(self, rows: np.ndarray, turn: Turn, choice: Choice) -> None:
        """The learner has chosen `choice.action` for `turn.observation`. Each has a row for each of these `rows`."""

    def on_step(self, view: View, ended: np.ndarray) -> None:
        """The world has stepped. `view.reward` has a row for each seat of each game, and these games have `ended`."""

    def metrics(self) -> Metrics:
        """At the end of the job: numbers by name, such as `train/left_turns`. A round logs their means."""
        return {}

    def arrays(self) -> Arrays:
        """What a built-in observer adds to the job's result, beside its experience."""
        return {}


def checked(observers: Any) -> list[StepObserver]:
    if not isinstance(observers, list | tuple) or not all(isinstance(own, StepObserver) for own in observers):
        raise InputError(f"observers() must return a list of StepObserver instances, but gave {observers!r:.100}.")
    return list(observers)


def as_numbers(tables: list[Any], source: str) -> list[dict[str, float]]:
    """Users' metrics, which may hold tensors."""
    try:
        return [{str(name): float(value) for name, value in (table or {}).items()} for table in tables]
    except (AttributeError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{source} must give dicts with one number for each metric, not {tables!r:.200}.") from None


class Stakes(StepObserver):
    """Adds up the sizes of the seats' returns, which tell whether a game's seats are rivals."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._stakes = 0.0

    def on_step(self, view: View, ended: np.ndarray) -> None:
        if len(ended):
            self._stakes += self._driver.stakes(ended)

    def metrics(self) -> Metrics:
        return {"stakes": self._stakes}


class GameLog(StepObserver):
    """Keeps a share of the games that were played out: a bit for each of the learner's seats, then its record."""

    def __init__(self, driver: Driver, share: float) -> None:
        self._driver = driver
        self._share = share
        self._games: list[list[int]] = []

    def on_step(self, view: View, ended: np.ndarray) -> None:
        driver = self._driver
        world = cast(Recording, driver.world)
        for game in ended[driver.outcomes[ended, CAPPED] == 0]:
            seats = driver.heroes().reshape(len(driver.games), -1)[game]
            record = world.record(game)
            if stream(record[0], "keep").random() < self._share:
                self._games.append([int(seats @ 2 ** np.arange(len(seats))), *record])

    def metrics(self) -> Metrics:
        return {"games": self._games}
