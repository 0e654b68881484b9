"""What every run does around its algorithm: evaluate it now and then, keep its best agent, and stop."""

import math

import msgspec
from msgspec.structs import asdict, replace

from scrimmage.core.blob import Blob
from scrimmage.core.checks import require
from scrimmage.core.curriculum import Level, checked_level
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.formats import EXPLOITER
from scrimmage.core.jobs import OFFLINE_UPDATES, Done, Job, Metrics, Result
from scrimmage.core.protocols import Algorithm, Context, State, ValueUnits
from scrimmage.core.seeds import derive, episode_seeds
from scrimmage.core.settings import Settings
from scrimmage.core.state import Stored
from scrimmage.evaluation.match import Match, require_sides
from scrimmage.evaluation.pacing import Pacer, Standing
from scrimmage.evaluation.selection import Outcome, Performance, Request, Selection
from scrimmage.nets.design import design_of
from scrimmage.rollout.offline import DRAW

EVALUATE = "evaluate"
MOST_IDLE_ROUNDS = 1000
RECENT_ROUNDS = 8  # whose returns are kept
UNLEARNED = 0.5  # what an evaluation counts toward a plateau while none was better than the start
LEAST_GAIN = 0.01  # of all that the score has gained so far
DELAY = 2  # rounds that training goes on while an evaluation is played


def examination(agent: Blob, against: Blob | None, episodes: int) -> Job:
    """An evaluation on the deals of `evaluate`, which no run was trained or selected on."""
    inputs = {"agent": agent, "against": against} if against else {"agent": agent}
    return Job(kind=EVALUATE, seed=0, due=0, arguments={"fresh_episodes": episodes}, inputs=inputs, trust="trusted")


class Best(Stored, kw_only=True):
    """The best agent so far. Its `score` is from `episodes` that took no part in choosing it."""

    agent: Blob
    steps: int
    units: list[ValueUnits] | None
    chosen_by: float = 0.0
    samples: bool = False
    score: float = 0.0
    low: float | None = None
    high: float | None = None
    episodes: int = 0
    against: str = ""  # the bot that it was scored against, or EXPLOITER


class EvaluatorState(Stored):
    against: Blob | None
    waiting: bool = False  # for an evaluation
    evaluated: int = 0  # the steps of the agent that was last sent to one
    units: list[ValueUnits] | None = None  # of that agent's values
    samples: bool | None = None  # whether the last one that came back plays better by sampling
    cost: float = 0.0  # the decisions that it took
    returns: list[tuple[float, int]] = []  # the mean return and the episodes of some rounds since
    tries: int = 0  # at the target
    reached: bool = False  # the target
    past_target: bool = False  # the run was lengthened after that
    idle: int = 0  # rounds in a row without a decision
    capped: int = 0  # episodes that were cut at episode_cap
    best: Best | None = None
    stale: bool = False  # the best was scored in another environment
    held: Metrics = {}  # metrics that wait for the final evaluation, so that they share its row
    standings: dict[str, Standing] = {}  # in the curriculum
    span: tuple[float, float] | None = None  # the lowest mean of an evaluation, and the one that was the last gain
    vain: float = 0  # evaluations since that
    first_return: float | None = None  # of training, which is about that of random play
    stalled: bool = False  # so that it stopped, as at a target
    accuracy: float | None = None  # on the held-out episodes of its data


class Evaluator:
    """The best agent has the highest mean, except in self-play: there it is the last champion, or else the newest."""

    def __init__(self, algorithm: Algorithm, settings: Settings, context: Context) -> None:
        self._algorithm = algorithm
        self._settings = settings
        self._context = context
        self._pacer = Pacer(settings, context.spec)
        rival = settings.rival(context.spec)
        self._against = settings.judge(context.spec)
        if rival or self._against:
            require_sides(context.spec)
        if not settings.has_champion(context.spec):
            reason = (
                "its newest agent counts as its best"
                if settings.is_self_play(context.spec)
                else "this is not self-play"
            )
            settings.refuse_unused(reason, "champion_seeds", "champion_share")
        if settings.eval_every == 0:
            settings.refuse_unused("eval_every is 0", "target", "eval_episodes", "eval_against", "champion_seeds")
            settings.refuse_unused("eval_every is 0", "plateau")
        if twice := settings.curriculum.keys() & settings.env_args.keys():
            raise InputError(f"env_args.{min(twice)} and curriculum.{min(twice)} both give that argument. Drop one.")

    def load(self, state: State | None, device: str) -> None:
        self._algorithm.load(state and state["algorithm"], device)
        self._can_sample = design_of(self.agent()).can_sample
        if self._settings.acting == "sample" and not self._can_sample:
            raise InputError(f"acting=sample needs a policy, but {self._settings.algorithm} learns values. Use ppo.")
        if state and state["referee"]:
            self._state = EvaluatorState.load(state["referee"])
        else:
            self._state = EvaluatorState(self._context.agent(self._against) if self._against else None)

    def state(self) -> State:
        return {"algorithm": self._algorithm.state(), "referee": self._state.save()}

    def score_again(self) -> None:
        """The environment has changed."""
        self._state.stale = bool(self._state.best)

    def pass_target(self) -> None:
        """The run has been given more steps, which a target that it has reached must not hold back."""
        if self._state.reached:
            self._state.past_target |= not self._state.stalled
            self._state.reached = self._state.stalled = False
            self._state.vain = 0

    @property
    def _played_out(self) -> bool:
        return self._algorithm.steps >= self._settings.steps or self._state.reached

    @property
    def _stopped(self) -> bool:
        return self._state.reached or (self._played_out and not self._algorithm.busy)

    @property
    def finished(self) -> bool:
        return self._stopped and not self._state.waiting and not self._evaluation_is_due()

    def _evaluation_is_due(self) -> bool:
        every = self._settings.eval_every
        since = self._algorithm.steps - self._state.evaluated
        if every == 0 or self._state.reached or self._state.waiting:
            return False
        if self._state.stale and (self._stopped or not self._played_out):
            return True
        if not since:  # the agent that a run starts from may well stay its best
            return bool(
                self._settings.init and not self._state.best and not self._settings.is_self_play(self._context.spec)
            )
        if self._played_out:
            return self._stopped
        if self._settings.is_offline(self._state.evaluated) and not self._settings.is_offline(self._algorithm.steps):
            return True  # so that online play has to beat what was learned offline
        return since >= (every or max(self._settings.steps / 10, self._state.cost))

    def plan(self, round: int) -> list[Job]:
        jobs = [] if self._stopped else self._algorithm.plan(round)
        if level := self._level:
            jobs = [replace(job, arguments=job.arguments | {"level": list(level)}) for job in jobs]
        return [*jobs, self._evaluation(round)] if self._evaluation_is_due() else jobs

    @property
    def _level(self) -> Level:
        return self._pacer.level(self._algorithm.steps, self._state.standings)

    def _evaluation(self, round: int) -> Job:
        state = self._state
        steps = self._algorithm.steps
        best = self._state.best
        request = Request(
            steps=steps,
            since=steps - state.evaluated or steps // 10,
            best=Performance(best.chosen_by, best.samples) if best else None,
            stale=state.stale or bool(best and not best.episodes),
            last=self._stopped or state.vain + 1 >= (self._settings.plateau or math.inf),
            target=None if state.past_target else self._settings.target,
            tries=state.tries,
            training_return=self._training_return(),
        )
        inputs = {"agent": self.agent(), "against": state.against, "best": best and best.agent}
        state.waiting = True
        state.evaluated = steps
        state.units = self._algorithm.value_units()
        state.returns = []
        state.stale = False
        return Job(
            kind=EVALUATE,
            seed=derive(self._settings.seed, EVALUATE, steps),
            due=round + (0 if self._stopped else DELAY),
            arguments=msgspec.to_builtins(request),
            inputs={name: blob for name, blob in inputs.items() if blob},
            trust="trusted",
        )

    def _training_return(self) -> float | None:
        """Of the latest rounds, where they were like an evaluation's. The last evaluation takes no chances."""
        is_alike = not (self._settings.eval_against or self._settings.scores_elsewhere or self._level)
        if not is_alike or not (returns := self._state.returns):
            return None
        if self._stopped:
            return max(mean for mean, _ in returns)
        return sum(mean * count for mean, count in returns) / sum(count for _, count in returns)

    def work(self, job: Job) -> Result:
        settings = self._settings
        self._context.worlds.level = checked_level(settings.curriculum, job.arguments.get("level", ()))
        if job.kind != EVALUATE:
            return Result(carry=job.carry) if job.kind == DRAW else self._algorithm.work(job)
        context = self._context.for_evaluation
        if episodes := job.arguments.get("fresh_episodes"):
            seeds = episode_seeds(job.seed, "evaluate", episodes)
            against = job.inputs.get("against")
            openings = settings.openings(context.spec, seeds) if settings.opening and against else 0
            return Result(
                metrics={"mean": Match(context, settings, job.inputs["agent"], against).evaluate(seeds, openings).mean}
            )
        outcome = Selection(settings, context, msgspec.convert(job.arguments, Request), job.inputs, job.seed).outcome()
        return Result(metrics=msgspec.to_builtins(outcome))

    def check_job(self, job: Job) -> None:
        if job.kind not in (EVALUATE, DRAW):  # which start from nothing, with players that check their own weights
            self._algorithm.check_job(job)

    def check_result(self, job: Job, result: Result) -> None:
        if job.kind != EVALUATE:
            self._algorithm.check_result(job, result)
        elif "fresh_episodes" in job.arguments:
            require(type(mean := result.metrics["mean"]) is float and math.isfinite(mean), "the mean is not finite")
        else:
            outcome = msgspec.convert(result.metrics, Outcome)
            require(
                len(outcome.tallies) == len(self._context.for_evaluation.spec.tallies),
                "the tallies are not this environment's",
            )
            require(outcome.best and (outcome.score if outcome.improved else "best" in job.inputs), "no agent is best")

    def agrees(self, claim: Result, replay: Result) -> bool:
        return self._algorithm.agrees(claim, replay)

    def agent(self) -> Blob:
        return self._algorithm.agent()

    def learn(self, done: Done) -> Metrics | None:
        """Returns the round's metrics, or None while they wait for more at the same count of steps."""
        before = self._algorithm.steps
        metrics = dict(self._state.held)
        own_jobs = [(job, result) for job, result in done if job.kind != EVALUATE]
        if self._stopped:
            self._algorithm.discard(own_jobs)
        elif own_jobs:
            metrics |= self._note(self._algorithm.learn(own_jobs)) | {"steps": self._algorithm.steps}
            self._state.standings = dict(self._state.standings)  # a snapshot shares the last ones
            metrics |= self._pacer.note(own_jobs, metrics, self._state.standings)
            self._state.idle = 0 if self._algorithm.steps > before or self._played_out else self._state.idle + 1
            if self._state.idle > MOST_IDLE_ROUNDS:
                raise ScrimmageError(f"No agent has been asked to act in {MOST_IDLE_ROUNDS} rounds.")
        for job, result in done:
            if job.kind == EVALUATE:
                metrics |= self._accept(job, msgspec.convert(result.metrics, Outcome))
        is_offline = OFFLINE_UPDATES in metrics and not self._stopped
        ready = self.finished or is_offline if self._played_out else self._algorithm.steps > before
        self._state.held = {} if ready else metrics
        return metrics if ready and "steps" in metrics else None

    def _note(self, metrics: Metrics) -> Metrics:
        state = self._state
        state.capped += metrics.get("train/capped", 0)
        state.accuracy = metrics.get("data/accuracy", state.accuracy)
        if "train/return" in metrics:
            state.first_return = metrics["train/return"] if state.first_return is None else state.first_return
            state.returns = [
                *state.returns[-RECENT_ROUNDS:],
                (metrics["train/return"], metrics["train/episodes"] or 1),
            ]
        return metrics

    def _accept(self, job: Job, outcome: Outcome) -> Metrics:
        state = self._state
        steps = job.arguments["steps"]
        best = self._state.best
        assert outcome.best
        if outcome.improved:
            best = Best(agent=job.inputs["agent"], steps=steps, units=state.units)
            if self._settings.opponent == "champion":
                self._algorithm.crown(job.inputs["agent"], steps)
        assert best
        against = EXPLOITER if outcome.exact else state.against.meta.get("bot", "") if state.against else ""
        score = asdict(outcome.score) if outcome.score else {}
        state.best = replace(best, chosen_by=outcome.best.mean, samples=outcome.best.samples, against=against, **score)
        state.reached = outcome.reached and not state.stale
        self._note_gain(outcome)
        state.tries += outcome.tried
        state.capped += outcome.capped
        state.waiting = False
        state.cost = outcome.cost
        state.samples = outcome.agent.samples
        found = {
            "return": outcome.agent.mean,
            "length": outcome.length,
            "episodes": outcome.episodes,
            "steps": steps,
            "improved": int(outcome.improved),
        }
        if outcome.exact:
            del found["length"], found["episodes"]
            found["exploitability"] = -outcome.agent.mean
        found |= zip(self._context.for_evaluation.spec.tallies, outcome.tallies, strict=True)
        return {f"eval/{name}": value for name, value in found.items()}

    def _note_gain(self, outcome: Outcome) -> None:
        """In self-play a new champion is a gain. No run stalls before it learns, or while its curriculum moves."""
        state = self._state
        mean = outcome.agent.mean
        lowest, highest = state.span or (mean, mean)
        has_gained = not state.span or mean > highest + LEAST_GAIN * (highest - lowest)
        state.span = min(lowest, mean), mean if has_gained else highest
        has_gained |= outcome.improved and self._settings.has_champion(self._context.spec)
        is_early = not self._algorithm.updates or self._pacer.is_under_way(self._algorithm.steps)
        has_learned = highest > min(lowest, highest if state.first_return is None else state.first_return)
        state.vain = 0 if has_gained or is_early else state.vain + (1 if has_learned else UNLEARNED)
        if state.vain >= (self._settings.plateau or math.inf) and not self._played_out:
            state.reached = state.stalled = True

    def summary(self) -> State:
        algorithm = self._algorithm
        state = self._state
        samples = self._settings.samples(self._context.spec) if state.samples is None else state.samples
        return {
            "steps": algorithm.steps,
            "updates": algorithm.updates,
            "latest": algorithm.agent(),
            "samples": bool(samples and self._can_sample),
            "units": algorithm.value_units(),
            "best": state.best and state.best.save(),
            "reached": state.reached and not state.stalled,
            "stalled": state.stalled,
            "accuracy": state.accuracy,
            "capped": state.capped,
            "episode_cap": self._settings.cap(self._context.spec),
        }
