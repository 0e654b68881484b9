"""A run's evaluation of an agent: how it should act, whether it is the best so far, and what the best one scores.

Two sets of episodes keep the score honest. One chooses, and is the same for every agent of a run, so that they differ
by skill and not by luck. The other scores the chosen agent, and is new each time.
"""

import math
from typing import Annotated

import msgspec
import numpy as np

from scrimmage.arena import statistics
from scrimmage.arena.evaluation import Match
from scrimmage.arena.table import OWN_RETURN
from scrimmage.core.blob import Blob
from scrimmage.core.protocols import Stage
from scrimmage.core.seeds import Purpose, episode_seeds
from scrimmage.core.settings import Settings
from scrimmage.nets.design import design_of, with_sampling

PRECISION = 0.05  # more episodes are played while a mean's margin is a larger share of it than this
USUAL_EPISODES, MOST_EPISODES = 100, 10_000  # beyond eval_episodes, where the budget allows
FEW_DECISIONS = 2000
SAMPLING_TAIL = 0.005  # a run asks again and again whether sampling is better, so each answer has to be sure

Number = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Standing(msgspec.Struct, frozen=True):
    """What the choosing episodes showed of an agent."""

    mean: Number
    samples: bool


class Orders(msgspec.Struct, frozen=True):
    """An evaluation job's arguments. Its inputs are the `agent`, and perhaps the `best` and the opponent, `against`."""

    steps: int  # of the agent
    since: int  # the steps since the evaluation before, which pay for this one
    best: Standing | None = None
    stale: bool = False  # the best's standing and score are from another environment
    last: bool = False
    target: float | None = None
    tries: int = 0  # at the target, so far
    training_return: float | None = None  # which is a hint of what sampling scores


class Score(msgspec.Struct, frozen=True):
    """From episodes that took no part in choosing. The ends of its 95% interval are None after a single deal."""

    score: Number
    low: Number | None
    high: Number | None
    episodes: Count


class Verdict(msgspec.Struct, forbid_unknown_fields=True):
    agent: Standing
    episodes: Count
    length: Number
    tallies: list[Number]
    capped: Count
    cost: Number  # the decisions that the least episodes and the champion's match took
    improved: bool = False
    tried: bool = False  # for the target
    reached: bool = False
    best: Standing | None = None  # afterwards
    score: Score | None = None  # of that, if it was scored now


class _Trial:
    """An agent's episodes on the first deals of one stream of seeds."""

    def __init__(self, match: Match, settings: Settings, stage: Stage, seed: int, purpose: Purpose) -> None:
        self.match, self._settings, self._spec, self._stream = match, settings, stage.spec, (seed, purpose)
        self._played: list[np.ndarray] = []
        self.deals = 0

    def play(self, deals: int) -> "_Trial":
        """Goes on until so many have been played."""
        if deals > self.deals:
            seeds, settings = episode_seeds(*self._stream, deals)[self.deals :], self._settings
            openings = settings.openings(self._spec, seeds) if settings.opening and self.match.sides > 1 else 0
            self._played.append(self.match.play(seeds, openings))
            self.deals = deals
        return self

    @property
    def outcomes(self) -> np.ndarray:
        return np.concatenate(self._played)

    @property
    def mean(self) -> float:
        return self.match.score(self.outcomes).mean

    def deals_for_margin(self, margin: float, tail: float = statistics.TAIL) -> float:
        """That would bring the lower end of the interval so near to the mean."""
        score = self.match.score(self.outcomes, tail=tail)
        now = score.mean - score.low
        if now <= margin:
            return self.deals
        return self.deals * (now / margin) ** 2 if margin else math.inf

    def affordable(self, decisions: float) -> int:
        return int(min(decisions * self.deals / max(self.match.decisions, 1), MOST_EPISODES / self.match.sides))


class Judge:
    """Does one evaluation job."""

    def __init__(self, settings: Settings, stage: Stage, orders: Orders, inputs: dict[str, Blob], seed: int) -> None:
        self._settings, self._stage, self._orders, self._inputs, self._seed = settings, stage, orders, inputs, seed
        self._self_play = settings.is_self_play(stage.spec)
        self._sides = stage.spec.side_count if "against" in inputs else 1
        self._least = -(-settings.eval_episodes // self._sides)  # deals
        self._budget = max(orders.since / 10, min(orders.since, FEW_DECISIONS))  # decisions, beyond those deals

    def verdict(self) -> Verdict:
        orders, agent = self._orders, self._inputs["agent"]
        trial, samples, cost = self._assess(agent)
        found = trial.match.summarise(trial.outcomes)
        standing, best = Standing(found.mean, samples), orders.best
        verdict = Verdict(standing, found.episodes, found.length, list(found.tallies.values()), found.capped, cost)

        if best and orders.stale:
            best = Standing(self._choosing(self._inputs["best"], best.samples).play(trial.deals).mean, best.samples)
        if best and self._self_play:
            verdict.improved, decisions = self._challenge(samples, best.samples)
            verdict.cost += decisions
        else:
            verdict.improved = not best or standing.mean >= best.mean

        if orders.target is not None and standing.mean >= orders.target:
            verdict.tried = True
            verdict.reached, score = self._try_for(orders.target, trial, samples)
            verdict.improved |= verdict.reached
            verdict.score = score if verdict.improved else None
        verdict.best = chosen = standing if verdict.improved or not best else best
        if not verdict.score and (verdict.improved or orders.stale or orders.last):
            scoring = self._scoring(agent if verdict.improved else self._inputs["best"], chosen.samples)
            verdict.score = _score(scoring.play(self._scoring_deals(trial, orders.last)))
        return verdict

    def _trial(self, agent: Blob, sample: bool, seed: int, purpose: Purpose) -> _Trial:
        match = Match(self._stage, self._settings, agent, self._inputs.get("against"), sample)
        return _Trial(match, self._settings, self._stage, seed, purpose)

    def _choosing(self, agent: Blob, sample: bool) -> _Trial:
        return self._trial(agent, sample, self._settings.seed, "select")

    def _scoring(self, agent: Blob, sample: bool) -> _Trial:
        return self._trial(agent, sample, self._seed, "score")

    def _assess(self, agent: Blob) -> tuple[_Trial, bool, float]:
        """The agent's choosing episodes in its better way of acting, whether that is sampling, and their least cost."""
        fixed = self._settings.samples(self._stage.spec) if design_of(agent).can_sample else False
        trial = self._choosing(agent, bool(fixed)).play(self._least)
        cost = trial.match.decisions
        if not self._self_play:  # where the champion's match chooses
            self._sharpen(trial)
        if fixed is None and self._may_gain_by_sampling(trial):
            drawn = self._sharpen(self._choosing(agent, True).play(trial.deals))
            gains = drawn.outcomes[:, OWN_RETURN] - trial.play(drawn.deals).outcomes[:, OWN_RETURN]
            if statistics.interval(gains, np.arange(len(gains)) // self._sides, tail=SAMPLING_TAIL)[0] > 0:
                return drawn, True, cost
        return trial, bool(fixed), cost

    def _sharpen(self, trial: _Trial) -> _Trial:
        """Plays on where the returns are noisy."""
        wanted = trial.deals_for_margin(PRECISION * abs(trial.mean)) if trial.deals > 1 else 0
        return trial.play(int(min(wanted, trial.affordable(self._budget))))

    def _may_gain_by_sampling(self, greedy: _Trial) -> bool:
        orders = self._orders
        if orders.best and orders.best.samples:
            return True
        return orders.last if orders.training_return is None else orders.training_return > greedy.mean

    def _challenge(self, samples: bool, champion_samples: bool) -> tuple[bool, float]:
        """Whether the agent beats the champion, and the decisions that it took to tell."""
        settings, champion = self._settings, with_sampling(self._inputs["best"], champion_samples)
        match = Match(self._stage, settings, self._inputs["agent"], champion, samples)
        seeds = episode_seeds(self._seed, "select", settings.champion_seeds)
        leads = match.leads(seeds, settings.openings(self._stage.spec, seeds))
        return statistics.passes(leads, settings.champion_share), match.decisions

    def _scoring_deals(self, like: _Trial, in_full: bool) -> int:
        """They are settled beforehand, since stopping by the returns themselves would bend their mean."""
        affordable = like.affordable(self._budget)
        full = max(like.deals, min(USUAL_EPISODES // self._sides, affordable))
        return full if in_full else min(max(affordable, 2), full)

    def _try_for(self, target: float, like: _Trial, samples: bool) -> tuple[bool, Score]:
        tail = statistics.tail_of_try(self._orders.tries + 1)
        wanted = min(like.deals_for_margin((like.mean - target) / 2, tail), like.affordable(self._orders.since))
        deals = max(int(wanted), self._scoring_deals(like, in_full=True), 2)
        trial = self._scoring(self._inputs["agent"], samples).play(deals)
        return trial.match.score(trial.outcomes, tail=tail).low >= target, _score(trial)


def _score(trial: _Trial) -> Score:
    found = trial.match.score(trial.outcomes)
    low, high = (found.low, found.high) if math.isfinite(found.high) else (None, None)
    return Score(found.mean, low, high, len(trial.outcomes))
