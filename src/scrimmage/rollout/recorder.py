"""Writes down what the hero's seats see and do, in the environment's own spaces."""

from typing import Any

import numpy as np

from scrimmage.core.spec import Spec
from scrimmage.data.recordings import Story
from scrimmage.rollout.driver import Driver


class Recorder(Driver):
    """A driver that adds each life to `finished` as it ends.

    Rows hold only float32, so a world that has the environment's own values is asked for those.
    """

    def __init__(self, world: Any, spec: Spec, *arguments: Any) -> None:
        super().__init__(world, spec, *arguments)
        self.finished: list[Story] = []
        self.dealt = 0
        self._stories: dict[int, Story] = {}
        self._deals = np.zeros((len(self.games), 2), np.int64)  # each game's number and seed
        self._originals = world.keep_originals() if hasattr(world, "keep_originals") else None

    def deal(self, games: np.ndarray, deals: np.ndarray, rival: int) -> None:
        self._deals[games] = np.column_stack([self.dealt + np.arange(len(games)), deals[:, 0]])
        self.dealt += len(games)
        self._stories = {row: own for row, own in self._stories.items() if row // len(self._spec.seats) not in games}
        super().deal(games, deals, rival)

    def step(self, *arguments: Any) -> np.ndarray:
        view = self.view
        seats = len(self._spec.seats)
        rows = np.flatnonzero(view.acting & self.heroes()).tolist()
        for row in rows:
            number, seed = self._deals[row // seats].tolist()
            self._stories.setdefault(row, Story(number, seed, row % seats, [], [], [], []))
            self._see(row)
        for own in self._originals or ():
            own.rewards[:] = 0
        ended = super().step(*arguments)
        for row in rows:
            self._stories[row].actions.append(self._spec.role(row % seats).actions.decode(self.actions[[row]])[0])
            self._stories[row].rewards.append(0.0)
        for row, story in list(self._stories.items()):
            story.rewards[-1] += float(
                self._originals[row // seats].rewards[row % seats] if self._originals else view.reward[row]
            )
            if view.terminated[row] or view.truncated[row]:
                self._see(row)
                self.finished.append(self._stories.pop(row)._replace(terminated=bool(view.terminated[row])))
        return ended

    def _see(self, row: int) -> None:
        game, seat = divmod(row, len(self._spec.seats))
        role = self._spec.role(seat)
        seen = (
            self._originals[game].observations[seat]
            if self._originals
            else role.observations.read_one(self.view.observation[row])
        )
        self._stories[row].observations.append(seen)
        self._stories[row].masks.append(self.view.mask[row, : role.actions.options].copy())
