"""Playing an exact set of episodes and summing them up."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import cast

import msgspec
import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Context, Planner, Recording
from scrimmage.core.settings import EnvSettings
from scrimmage.core.spec import Spec
from scrimmage.evaluation import statistics
from scrimmage.rollout.driver import CAPPED, HERO, LENGTH, OWN_RETURN, RIVAL_RETURN, TALLIES, Driver, lead, side_tallies


class Score(msgspec.Struct, frozen=True):
    mean: float
    low: float
    high: float


class Evaluation(msgspec.Struct, frozen=True, omit_defaults=True):
    episodes: int
    mean: float  # return per agent of the evaluated side; in a persistent world its lifetime, as ticks per death
    low: float  # of a 95% interval; infinite after a single deal
    high: float
    length: float  # mean steps per episode
    capped: int  # episodes that were cut at `episode_cap`
    episode_cap: int
    wins: int | None = None  # these three against an opponent, in a game of two sides
    draws: int | None = None
    losses: int | None = None
    tallies: dict[str, float] = {}  # what the environment counts: the evaluated side's mean total in an episode
    against: Score | None = None  # the opponent's, in the same episodes
    persistent: bool = False
    average_rank: float | None = None  # from 1, in a game that ranks its seats; then its 95% interval
    rank_low: float | None = None
    rank_high: float | None = None
    samples: bool = False  # the agent drew its actions, in place of taking the likeliest
    changed: list[str] = []  # how the environment differs from the one that the agent was trained in
    returns: list[float] = []  # of each episode, in the order dealt
    lengths: list[int] = []

    def __repr__(self) -> str:
        shown = (name for name in self.__struct_fields__ if name not in ("returns", "lengths"))
        return f"Evaluation({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


class Match:
    """An agent in all seats, or against a rival. Then each deal is played once from each side."""

    def __init__(
        self,
        context: Context,
        settings: EnvSettings,
        agent: Blob,
        rival: Blob | None = None,
        sample: bool | None = None,
    ) -> None:
        """Each plays in its own way, unless `sample` says how the agent does."""
        if rival:
            require_sides(context.spec)
        self._context = context
        self._settings = settings
        self._players = [context.policy(agent, sample), *([context.policy(rival)] if rival else [])]
        self.sides = context.spec.side_count if rival else 1
        self.decisions = 0.0  # so far
        self.work = 0.0  # of its planners, likewise
        self.witness: Callable[[int, int, list[int]], None] | None = None  # an episode, its side and its record

    def play(self, seeds: np.ndarray, openings: np.ndarray | int, episodes: int | None = None) -> np.ndarray:
        """The outcome of each episode, in the order dealt. All are played out, so short ones gain no weight."""
        spec = self._context.spec
        sides = self.sides
        columns = np.broadcast_arrays(seeds[:, None], np.arange(sides), np.reshape(openings, (-1, 1)))
        deals = np.stack(columns, -1, dtype=np.int64).reshape(-1, 3)[:episodes]
        games = 1 if spec.one_instance else min(self._settings.games(spec), len(deals))
        outcomes = np.empty((len(deals), TALLIES + 2 * len(spec.tallies)))
        planners = {player for player in self._players if isinstance(player, Planner)}
        for planner in planners:
            planner.work = 0.0
        with closing(self._context.worlds.open(games)[0]) as world:
            driver = Driver(world, spec, self._players, self._settings.cap(spec))
            playing = np.zeros(games, np.int64)
            free = np.arange(games)
            dealt = 0
            while dealt < len(deals) or not world.view.over.all():
                if len(free := free[: len(deals) - dealt]):
                    playing[free] = np.arange(dealt, dealt + len(free))
                    driver.deal(free, deals[playing[free]], HERO + len(self._players) - 1)
                    dealt += len(free)
                self.decisions += int(np.count_nonzero(world.view.acting))
                free = driver.step()
                outcomes[playing[free]] = driver.outcomes[free]
                if self.witness:
                    for game in free[outcomes[playing[free], CAPPED] == 0].tolist():
                        self.witness(playing[game], deals[playing[game], 1], cast(Recording, world).record(game))
        self.work += math.fsum(planner.work for planner in planners)
        return outcomes

    def evaluate(self, seeds: np.ndarray, openings: np.ndarray | int) -> Evaluation:
        """As many episodes as there are seeds. Duplicate deals leave the later seeds unused."""
        return self.summarise(self.play(seeds, openings, len(seeds)))

    def summarise(self, outcomes: np.ndarray) -> Evaluation:
        episodes = len(outcomes)
        own = self.score(outcomes, 0)
        other = self.score(outcomes, 1) if self.sides > 1 else None
        leads = lead(outcomes)
        wins, draws, losses = (
            [int((np.sign(leads) == sign).sum()) for sign in (1, 0, -1)] if self.sides == 2 else [None] * 3
        )
        length = float(outcomes[:, LENGTH].mean())
        spec = self._context.spec
        tallies = dict(zip(spec.tallies, side_tallies(outcomes)[:, 0].mean(0).tolist(), strict=True))
        played = length, self.capped(outcomes), self._settings.cap(spec), wins, draws, losses, tallies
        found = Evaluation(
            episodes, own.mean, own.low, own.high, *played, other, spec.persistent, *self._rank(outcomes)
        )
        return replace(
            found, returns=outcomes[:, OWN_RETURN].tolist(), lengths=outcomes[:, LENGTH].astype(int).tolist()
        )

    def capped(self, outcomes: np.ndarray) -> int:
        """A persistent world has no other ending, so there it is no loss."""
        return 0 if self._context.spec.persistent else int(outcomes[:, CAPPED].sum())

    def _rank(self, outcomes: np.ndarray) -> tuple[float | None, float | None, float | None]:
        counts = side_tallies(outcomes)[:, 0, : len(self._context.spec.places)]
        if not counts.any():
            return None, None, None
        ranks = counts @ np.arange(1, 1 + counts.shape[1])
        seats = counts.sum(1)
        low, high = statistics.interval(ranks, np.arange(len(outcomes)) // self.sides, weights=seats)
        return float(ranks.sum() / seats.sum()), max(low, 1.0), min(high, float(counts.shape[1]))

    def score(self, outcomes: np.ndarray, side: int = 0, tail: float = statistics.TAIL) -> Score:
        """The agent's side is 0, and its rival's 1."""
        spec = self._context.spec
        deals = np.arange(len(outcomes)) // self.sides
        if spec.persistent:
            tallies = side_tallies(outcomes)[:, side]
            ticks = tallies[:, 0]
            deaths = spec.count_deaths(tallies)
            low, high = statistics.interval(ticks, deals, weights=deaths, tail=tail)
            return Score(float(ticks.sum() / max(deaths.sum(), 1)), max(low, 0.0) if high < np.inf else low, high)
        returns = outcomes[:, (OWN_RETURN, RIVAL_RETURN)[side]]
        bounded = self.sides > 1 and bool(np.isin(returns, (-1, 0, 1)).all())
        return Score(float(returns.mean()), *statistics.interval(returns, deals, bounded, tail=tail))

    def leads(self, seeds: np.ndarray, openings: np.ndarray) -> Iterator[float]:
        """The agent's lead in each deal, played a few at a time as they are asked for."""
        few = 2 * self._settings.games(self._context.spec)
        for start in range(0, len(seeds), few):
            outcomes = self.play(seeds[start : start + few], openings[start : start + few])
            yield from lead(outcomes).reshape(-1, self.sides).sum(1).tolist()


def require_sides(spec: Spec) -> None:
    if spec.side_count < 2:
        raise InputError("The environment has one agent, so there is no seat for an opponent.")
