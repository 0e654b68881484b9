"""A run's evaluation of an agent: how it should act, whether it is the best so far, and what the best one scores.

Two sets of episodes keep the score honest. One chooses, and is the same for every agent of a run, so that they differ
by skill and not by luck. The other scores the chosen agent, and is new each time.
"""

import math
from typing import Annotated

import msgspec
import numpy as np

from scrimmage.core.blob import Blob
from scrimmage.core.protocols import Context
from scrimmage.core.seeds import Purpose, episode_seeds
from scrimmage.core.settings import Settings
from scrimmage.evaluation import statistics
from scrimmage.evaluation.exploitability import exploitability
from scrimmage.evaluation.match import Match
from scrimmage.nets.design import design_of, with_sampling
from scrimmage.rollout.driver import OWN_RETURN

PRECISION = 0.05  # more episodes are played while a mean's margin is a larger share of it than this
USUAL_EPISODES, MOST_EPISODES = 100, 10_000  # beyond eval_episodes, where the budget allows
FEW_DECISIONS = 2000
SEARCH_WEIGHT = 6  # so that searching players take a small share of a run
SAMPLING_TAIL = 0.005  # a run asks again and again whether sampling is better, so each answer has to be sure

Number = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Performance(msgspec.Struct, frozen=True):
    """What the choosing episodes showed of an agent."""

    mean: Number
    samples: bool


class Request(msgspec.Struct, frozen=True):
    """An evaluation job's arguments. Its inputs are the `agent`, and perhaps the `best` and the opponent, `against`."""

    steps: int  # of the agent
    since: int  # the steps since the evaluation before, which pay for this one
    best: Performance | None = None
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


class Outcome(msgspec.Struct, forbid_unknown_fields=True):
    agent: Performance
    episodes: Count
    length: Number
    tallies: list[Number]
    capped: Count
    cost: Number  # the decisions that the least episodes and the champion's match took
    improved: bool = False
    tried: bool = False  # for the target
    reached: bool = False
    exact: bool = False  # the agent's mean is minus its exploitability
    best: Performance | None = None  # afterwards
    score: Score | None = None  # of that, if it was scored now


class _Trial:
    """An agent's episodes on the first deals of one stream of seeds."""

    def __init__(self, match: Match, settings: Settings, context: Context, seed: int, purpose: Purpose) -> None:
        self.match = match
        self._settings = settings
        self._spec = context.spec
        self._stream = (seed, purpose)
        self._played: list[np.ndarray] = []
        self.deals = 0

    def play(self, deals: int) -> "_Trial":
        """Goes on until so many have been played."""
        if deals > self.deals:
            seeds = episode_seeds(*self._stream, deals)[self.deals :]
            settings = self._settings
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

    @property
    def cost(self) -> float:
        """In decisions of training."""
        return self.match.decisions + SEARCH_WEIGHT * self.match.work / self._settings.work_of_decision

    def affordable(self, decisions: float) -> int:
        return int(min(decisions * self.deals / max(self.cost, 1), MOST_EPISODES / self.match.sides))


class Selection:
    """Does one evaluation job."""

    def __init__(
        self, settings: Settings, context: Context, request: Request, inputs: dict[str, Blob], seed: int
    ) -> None:
        self._settings = settings
        self._context = context
        self._request = request
        self._inputs = inputs
        self._seed = seed
        self._self_play = settings.is_self_play(context.spec)
        self._sides = context.spec.side_count if "against" in inputs else 1
        self._least = -(-settings.eval_episodes // self._sides)  # deals
        self._budget = max(request.since / 10, min(request.since, FEW_DECISIONS))  # decisions, beyond those deals

    def outcome(self) -> Outcome:
        request = self._request
        agent = self._inputs["agent"]
        if self._settings.scores_exactly(self._context.spec) and design_of(agent).populations == 1:
            return self._exact_outcome(agent)
        trial, samples, cost = self._assess(agent)
        found = trial.match.summarise(trial.outcomes)
        performance = Performance(found.mean, samples)
        best = request.best
        outcome = Outcome(performance, found.episodes, found.length, list(found.tallies.values()), found.capped, cost)

        if best and request.stale:
            best = Performance(self._choosing(self._inputs["best"], best.samples).play(trial.deals).mean, best.samples)
        if best and self._settings.has_champion(self._context.spec):
            outcome.improved, decisions = self._challenge(samples, best.samples)
            outcome.cost += decisions
        else:
            outcome.improved = not best or self._self_play or performance.mean >= best.mean

        if request.target is not None and performance.mean >= request.target:
            outcome.tried = True
            outcome.reached, score = self._try_for(request.target, trial, samples)
            outcome.improved |= outcome.reached
            outcome.score = score if outcome.improved else None
        outcome.best = chosen = performance if outcome.improved or not best else best
        if not outcome.score and (outcome.improved or request.stale or request.last):
            scoring = self._scoring(agent if outcome.improved else self._inputs["best"], chosen.samples)
            outcome.score = _score(scoring.play(self._scoring_deals(trial, request.last)))
        return outcome

    def _exact_outcome(self, agent: Blob) -> Outcome:
        request = self._request
        samples = bool(design_of(agent).can_sample and self._settings.samples(self._context.spec))
        found = exploitability(self._context, agent, samples)
        performance = Performance(-found.exploitability, samples)
        outcome = Outcome(performance, 0, 0.0, [], 0, found.decisions, best=request.best, exact=True)
        outcome.reached = request.target is not None and performance.mean >= request.target
        if not request.best or request.stale or performance.mean >= request.best.mean:
            outcome.improved = True
            outcome.best = performance
            outcome.score = Score(performance.mean, performance.mean, performance.mean, found.endings)
        return outcome

    def _trial(self, agent: Blob, sample: bool, seed: int, purpose: Purpose) -> _Trial:
        match = Match(self._context, self._settings, agent, self._inputs.get("against"), sample)
        return _Trial(match, self._settings, self._context, seed, purpose)

    def _choosing(self, agent: Blob, sample: bool) -> _Trial:
        return self._trial(agent, sample, self._settings.seed, "select")

    def _scoring(self, agent: Blob, sample: bool) -> _Trial:
        return self._trial(agent, sample, self._seed, "score")

    def _assess(self, agent: Blob) -> tuple[_Trial, bool, float]:
        """The agent's choosing episodes in its better way of acting, whether that is sampling, and their least cost."""
        fixed = self._settings.samples(self._context.spec) if design_of(agent).can_sample else False
        trial = self._choosing(agent, bool(fixed)).play(self._least)
        cost = trial.cost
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
        request = self._request
        if request.best and request.best.samples:
            return True
        return request.last if request.training_return is None else request.training_return > greedy.mean

    def _challenge(self, samples: bool, champion_samples: bool) -> tuple[bool, float]:
        """Whether the agent beats the champion, and the decisions that it took to tell."""
        settings = self._settings
        champion = with_sampling(self._inputs["best"], champion_samples)
        match = Match(self._context, settings, self._inputs["agent"], champion, samples)
        seeds = episode_seeds(self._seed, "select", settings.champion_seeds)
        leads = match.leads(seeds, settings.openings(self._context.spec, seeds))
        return statistics.passes(leads, settings.champion_share), match.decisions

    def _scoring_deals(self, like: _Trial, in_full: bool) -> int:
        """They are settled beforehand, since stopping by the returns themselves would bend their mean."""
        affordable = like.affordable(self._budget)
        full = max(like.deals, min(USUAL_EPISODES // self._sides, affordable))
        return full if in_full else min(max(affordable, 2), full)

    def _try_for(self, target: float, like: _Trial, samples: bool) -> tuple[bool, Score]:
        tail = statistics.tail_of_try(self._request.tries + 1)
        wanted = min(like.deals_for_margin((like.mean - target) / 2, tail), like.affordable(self._request.since))
        deals = max(int(wanted), self._scoring_deals(like, in_full=True), 2)
        trial = self._scoring(self._inputs["agent"], samples).play(deals)
        return trial.match.score(trial.outcomes, tail=tail).low >= target, _score(trial)


def _score(trial: _Trial) -> Score:
    found = trial.match.score(trial.outcomes)
    low, high = (found.low, found.high) if math.isfinite(found.high) else (None, None)
    return Score(found.mean, low, high, len(trial.outcomes))
