"""Evolution strategies (Salimans et al., 2017): try the weights nudged both ways, and move towards the better.

Only whole episodes' returns count, so it can learn what pays off far away or much later, but only few weights.
"""

from functools import partial
from typing import Annotated, Any

import numpy as np

from scrimmage.algorithms.origins import inherited
from scrimmage.core.blob import Arrays, Blob, prefixed
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Context, State, ValueUnits
from scrimmage.core.seeds import derive, episode_seeds, stream
from scrimmage.core.settings import Settings, scheduled
from scrimmage.core.state import Stored
from scrimmage.core.typed import Points, about
from scrimmage.evaluation.match import Match
from scrimmage.nets.design import Hidden, NetworkSettings, design
from scrimmage.nets.network import Start, make_network
from scrimmage.rollout.driver import OWN_RETURN

TRIAL = "trial"


class EsSettings(Settings, NetworkSettings):
    hidden: Hidden = (16,)
    normalize_observations: Annotated[bool, about("es keeps no statistics of its inputs, so this is false.")] = False
    pairs: Annotated[int, about("Nudges in a round. Each is one job.", ge=1, le=2**16)] = 16
    trial_episodes: Annotated[int, about("That each way of a nudge plays, on the same seeds.", ge=1, le=10**4)] = 1
    nudge: Annotated[float, about("The deviation of each weight's nudge.", gt=0, le=100)] = 0.1
    learning_rate: (
        Annotated[float, about("The share of the mean of the better nudges that is kept.", gt=0, le=100)] | Points
    ) = 1.0
    anneal: Annotated[bool, about("Lower the learning rate to zero over the run.")] = True

    @property
    def useful_workers(self) -> int:
        return self.pairs


class EsState(Stored):
    agent: Blob
    learned: list[str]  # the arrays that are nudged
    steps: int = 0
    updates: int = 0


class TrialCounts(Stored, forbid_unknown_fields=True):
    """The metrics of a trial. Its one array holds the mean `returns` of the two ways of the nudge."""

    decisions: int
    capped: int


class Es:
    Settings = EsSettings
    busy = False

    def __init__(self, settings: EsSettings, context: Context) -> None:
        if settings.rival(context.spec):
            raise InputError("es plays all seats for their common return. Use opponent=together, or ppo.")
        if settings.normalize_observations:
            raise InputError("es keeps no statistics of its inputs, so normalize_observations must be false.")
        settings.refuse_unused("es has no optimiser or replay; use init", "fork")
        if settings.schedule == "async":
            raise InputError("Each round of es needs all its trials, so it has no schedule=async.")
        self._settings = settings
        self._context = context
        self._design = design(settings, context.spec)

    @staticmethod
    def job_kinds(settings: Any) -> dict[str, bool]:
        return {TRIAL: False}  # a last bit can change a whole episode, so another machine cannot vouch for one

    def load(self, state: State | None, device: str) -> None:
        saved = EsState.load(state) if state else self._first_state()
        self._agent = saved.agent
        self._learned = saved.learned
        self.steps = saved.steps
        self.updates = saved.updates

    def _first_state(self) -> EsState:
        weights = Arrays()
        learned = []
        for index, state in enumerate(inherited(self._settings, self._context, self._design)):
            seed = derive(self._settings.seed, "network", index)
            start = Start(self._design.networks[index], state, seed, "cpu", self._context.code)
            network = make_network(start)
            own = {name: array for name, array in network.weights().items() if not name.startswith("critic.")}
            weights |= prefixed(str(index), own)
            learned += [f"{index}/{name}" for name in network.learned if name in own and name != "log_std"]
        return EsState(Blob.of(weights, self._design.meta()), learned)

    def state(self) -> State:
        return EsState(self._agent, self._learned, self.steps, self.updates).save()

    def agent(self) -> Blob:
        return self._agent

    def crown(self, agent: Blob, steps: int) -> None:
        """It has no opponents."""

    def value_units(self) -> list[ValueUnits]:
        return [ValueUnits()] * len(self._design.networks)

    def plan(self, round: int) -> list[Job]:
        seeds = (derive(self._settings.seed, TRIAL, self.updates, pair) for pair in range(self._settings.pairs))
        trial = partial(Job, kind=TRIAL, due=round, inputs={"agent": self._agent}, arguments={"learned": self._learned})
        return [trial(seed=seed, trust="trusted") for seed in seeds]

    def _moved(self, agent: Blob, names: list[str], shares: list[tuple[int, float]]) -> Blob:
        """By so much of each seed's nudge."""
        weights = agent.arrays()
        for name in names:
            nudges = (share * stream(seed, name).standard_normal(weights[name].shape) for seed, share in shares)
            weights[name] = np.asarray(weights[name] + self._settings.nudge * sum(nudges), weights[name].dtype)
        return Blob.of(weights, agent.meta)

    def work(self, job: Job) -> Result:
        settings = self._settings
        returns = []
        decisions = 0.0
        capped = 0
        seeds = episode_seeds(job.seed, "play", settings.trial_episodes)
        for way in (1.0, -1.0):
            match = Match(
                self._context, settings, self._moved(job.inputs["agent"], job.arguments["learned"], [(job.seed, way)])
            )
            outcomes = match.play(seeds, settings.openings(self._context.spec, seeds))
            returns.append(outcomes[:, OWN_RETURN].mean())
            capped += match.capped(outcomes)
            decisions += match.decisions
        return Result(arrays={"returns": np.array(returns)}, metrics=TrialCounts(int(decisions), capped).save())

    def learn(self, done: Done) -> Metrics:
        settings = self._settings
        returns = np.array([result.arrays["returns"] for _, result in done])
        leads = returns[:, 0] - returns[:, 1]
        # A lead of twice the usual size counts fully, and no more: one jam must not outweigh the round.
        usual = np.median(np.abs(leads[leads != 0])) if leads.any() else 1.0
        rate = scheduled(settings.learning_rate, self.steps, 1 - self.steps / settings.steps if settings.anneal else 1)
        shares = rate * np.clip(leads / (2 * usual), -1, 1) / len(done)
        self._agent = self._moved(
            self._agent, self._learned, [(job.seed, share) for (job, _), share in zip(done, shares, strict=True)]
        )
        self.steps += sum(result.metrics["decisions"] for _, result in done)
        self.updates += 1
        played = {"train/episodes": returns.size * settings.trial_episodes, "train/return": float(returns.mean())}
        if capped := sum(result.metrics["capped"] for _, result in done):
            played["train/capped"] = capped
        return played | {"train/learning_rate": rate, "train/lead": float(np.abs(leads).mean())}

    def discard(self, done: Done) -> None:
        """No trial runs ahead."""

    def check_job(self, job: Job) -> None:
        require(job.inputs["agent"].meta == self._design.meta(), "the agent is not of this run's design")

    def check_result(self, job: Job, result: Result) -> None:
        settings = self._settings
        spec = self._context.spec
        check_arrays(result.arrays, {"returns": ("float64", (2,))})
        check_range("a return", result.arrays["returns"], -1e60, 1e60)
        counts = TrialCounts.load(result.metrics)
        check_range("capped", counts.capped, 0, 2 * settings.trial_episodes)
        check_range("decisions", counts.decisions, 0, 2 * settings.trial_episodes * settings.cap(spec) * spec.movers)

    def agrees(self, claim: Result, replay: Result) -> bool:
        return bool(np.array_equal(claim.arrays["returns"], replay.arrays["returns"]))
