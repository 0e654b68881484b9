"""A sample of the episodes that a process has played, kept so that they can be played again."""

from collections import deque
from typing import NamedTuple

import numpy as np

from scrimmage.core.curriculum import Level

ONE_IN = 256  # of the finished episodes is kept
MOST_LATEST = 64


class Episode(NamedTuple):
    """An episode, or its beginning."""

    seed: int
    guarded: bool  # the global generators were seeded before each call
    actions: list[np.ndarray]  # [rows of its world, action width] for each step, and perhaps for later ones
    rows: slice  # its own
    steps: int
    check: int  # the hash of all that it showed
    ended: bool
    level: Level


class Sample:
    """Holds the longest episode, the latest ones, and a few others."""

    def __init__(self) -> None:
        self.steps = 0  # played since it was last emptied
        self._kept: dict[str | int, Episode] = {}
        self._latest = deque[Episode](maxlen=MOST_LATEST)

    def add(self, episode: Episode, finished: bool) -> None:
        if episode.steps >= self.longest:
            self._kept["longest"] = episode
        if not finished:
            self._kept["unfinished"] = episode
            return
        self._latest.append(episode)
        if episode.seed % ONE_IN == 0:
            self._kept[episode.seed] = episode

    def drop_unguarded(self) -> None:
        """For when games were seen to share the global generators, so that none can be replayed alone."""
        self._kept = {key: episode for key, episode in self._kept.items() if episode.guarded}
        self._latest = deque((episode for episode in self._latest if episode.guarded), MOST_LATEST)

    @property
    def longest(self) -> int:
        return self._kept["longest"].steps if "longest" in self._kept else 0

    def take(self, latest_steps: int) -> list[Episode]:
        """Empties it. It gives the latest episodes until they have so many steps, and no episode twice."""
        episodes = list(self._kept.values())
        while self._latest and latest_steps > 0:
            episodes.append(self._latest.pop())
            latest_steps -= episodes[-1].steps
        self.steps = 0
        self._kept = {}
        self._latest.clear()
        by_length = sorted(episodes, key=lambda episode: episode.steps)
        return list({id(episode.actions): episode for episode in by_length}.values())
