"""What every run does around its algorithm: evaluate it now and then, keep its best agent, and stop."""

import math
from typing import Any

import msgspec

from scrimmage.arena.evaluation import Match, require_sides
from scrimmage.arena.judging import Judge, Orders, Standing, Verdict
from scrimmage.core.blob import Blob
from scrimmage.core.checks import require
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Algorithm, Stage, State
from scrimmage.core.seeds import derive, episode_seeds
from scrimmage.core.settings import Settings
from scrimmage.nets.design import design_of

EVALUATE = "evaluate"
MOST_IDLE_ROUNDS = 1000
RECENT_ROUNDS = 8  # whose returns are kept
DELAY = 2  # rounds that training goes on while an evaluation is played


def examination(agent: Blob, against: Blob | None, episodes: int) -> Job:
    """An evaluation on the deals of `evaluate`, which no run was trained or selected on."""
    inputs = {"agent": agent, "against": against} if against else {"agent": agent}
    return Job(kind=EVALUATE, seed=0, due=0, arguments={"fresh_episodes": episodes}, inputs=inputs, trust="trusted")


def first_state(against: Blob | None) -> State:
    return {
        "against": against,
        "waiting": False,  # for an evaluation
        "evaluated": 0,  # the steps of the agent that was last sent to one
        "units": None,  # of that agent's values
        "samples": None,  # whether the last one that came back plays better by sampling
        "cost": 0.0,  # the decisions that it took
        "returns": [],  # the mean return and the episodes of some rounds since
        "tries": 0,  # at the target
        "reached": False,  # the target
        "past_target": False,  # the run was lengthened after that
        "idle": 0,  # rounds in a row without a decision
        "capped": 0,  # episodes that were cut at episode_cap
        "best": None,
        "stale": False,  # the best was scored in another environment
        "held": {},  # metrics that wait for the final evaluation, so that they share its row
    }


class Referee:
    """The best agent has the highest mean, except in self-play: there it is the last to beat the champion."""

    def __init__(self, algorithm: Algorithm, settings: Settings, stage: Stage) -> None:
        self._algorithm, self._settings, self._stage = algorithm, settings, stage
        rival = settings.rival(stage.spec)
        self._against = settings.judge(stage.spec)
        if rival or self._against:
            require_sides(stage.spec)
        if rival == "champion" and not hasattr(algorithm, "crown"):
            raise InputError(f"{settings.algorithm} cannot play against a champion.")
        if not settings.is_self_play(stage.spec):
            settings.refuse_unused("this is not self-play", "champion_seeds", "champion_share")
        if settings.eval_every == 0:
            settings.refuse_unused("eval_every is 0", "target", "eval_episodes", "eval_against", "champion_seeds")

    def load(self, state: State | None, device: str) -> None:
        self._algorithm.load(state and state["algorithm"], device)
        self._can_sample = design_of(self.agent()).can_sample
        if self._settings.acting == "sample" and not self._can_sample:
            raise InputError(f"acting=sample needs a policy, but {self._settings.algorithm} learns values. Use ppo.")
        own = state and state["referee"]
        self._own: dict[str, Any] = own or first_state(self._stage.agent(self._against) if self._against else None)

    def state(self) -> State:
        return {"algorithm": self._algorithm.state(), "referee": dict(self._own)}

    def score_again(self) -> None:
        """The environment has changed."""
        self._own["stale"] = bool(self._own["best"])

    def pass_target(self) -> None:
        """The run has been given more steps, which a target that it has reached must not hold back."""
        if self._own["reached"]:
            self._own.update(reached=False, past_target=True)

    @property
    def _played_out(self) -> bool:
        return self._algorithm.steps >= self._settings.steps or self._own["reached"]

    @property
    def _stopped(self) -> bool:
        return self._own["reached"] or (self._played_out and not getattr(self._algorithm, "busy", False))

    @property
    def finished(self) -> bool:
        return self._stopped and not self._own["waiting"] and not self._evaluation_is_due()

    def _evaluation_is_due(self) -> bool:
        every, since = self._settings.eval_every, self._algorithm.steps - self._own["evaluated"]
        if every == 0 or self._own["reached"] or self._own["waiting"]:
            return False
        if self._own["stale"] and (self._stopped or not self._played_out):
            return True
        if not since:
            return False
        if self._played_out:
            return self._stopped
        if self._settings.is_offline(self._own["evaluated"]) and not self._settings.is_offline(self._algorithm.steps):
            return True  # so that online play has to beat what was learned offline
        return since >= (every or max(self._settings.steps / 10, self._own["cost"]))

    def plan(self, round: int) -> list[Job]:
        jobs = [] if self._stopped else self._algorithm.plan(round)
        return [*jobs, self._evaluation(round)] if self._evaluation_is_due() else jobs

    def _evaluation(self, round: int) -> Job:
        own, steps, best = self._own, self._algorithm.steps, self._own["best"]
        orders = Orders(
            steps=steps,
            since=steps - own["evaluated"] or steps // 10,
            best=best and Standing(best["chosen_by"], best["samples"]),
            stale=own["stale"] or bool(best and not best["episodes"]),
            last=self._stopped,
            target=None if own["past_target"] else self._settings.target,
            tries=own["tries"],
            training_return=self._training_return(),
        )
        inputs = {"agent": self.agent(), "against": own["against"], "best": best and best["agent"]}
        own.update(waiting=True, evaluated=steps, units=self._algorithm.value_units(), returns=[], stale=False)
        return Job(
            kind=EVALUATE,
            seed=derive(self._settings.seed, EVALUATE, steps),
            due=round + (0 if self._stopped else DELAY),
            arguments=msgspec.to_builtins(orders),
            inputs={name: blob for name, blob in inputs.items() if blob},
            trust="trusted",
        )

    def _training_return(self) -> float | None:
        """Of the latest rounds, where they had the evaluation's opponent. The last evaluation takes no chances."""
        if self._settings.eval_against or not (returns := self._own["returns"]):
            return None
        if self._stopped:
            return max(mean for mean, _ in returns)
        return sum(mean * count for mean, count in returns) / sum(count for _, count in returns)

    def work(self, job: Job) -> Result:
        if job.kind != EVALUATE:
            return self._algorithm.work(job)
        settings, stage = self._settings, self._stage
        if episodes := job.arguments.get("fresh_episodes"):
            seeds, against = episode_seeds(job.seed, "evaluate", episodes), job.inputs.get("against")
            openings = settings.openings(stage.spec, seeds) if settings.opening and against else 0
            return Result(
                metrics={"mean": Match(stage, settings, job.inputs["agent"], against).evaluate(seeds, openings).mean}
            )
        verdict = Judge(settings, stage, msgspec.convert(job.arguments, Orders), job.inputs, job.seed).verdict()
        return Result(metrics=msgspec.to_builtins(verdict))

    def check_job(self, job: Job) -> None:
        if job.kind != EVALUATE:  # which starts from nothing, with players that check their own weights
            self._algorithm.check_job(job)

    def check_result(self, job: Job, result: Result) -> None:
        if job.kind != EVALUATE:
            self._algorithm.check_result(job, result)
        elif "fresh_episodes" in job.arguments:
            require(type(mean := result.metrics["mean"]) is float and math.isfinite(mean), "the mean is not finite")
        else:
            verdict = msgspec.convert(result.metrics, Verdict)
            require(len(verdict.tallies) == len(self._stage.spec.tallies), "the tallies are not this environment's")
            require(verdict.best and (verdict.score if verdict.improved else "best" in job.inputs), "no agent is best")

    def agrees(self, claim: Result, replay: Result) -> bool:
        return self._algorithm.agrees(claim, replay)

    def agent(self) -> Blob:
        return self._algorithm.agent()

    def learn(self, done: Done) -> Metrics | None:
        """Returns the round's metrics, or None while they wait for more at the same count of steps."""
        before, metrics = self._algorithm.steps, dict(self._own["held"])
        own_jobs = [(job, result) for job, result in done if job.kind != EVALUATE]
        if self._stopped:
            self._algorithm.discard(own_jobs)
        elif own_jobs:
            metrics |= self._note(self._algorithm.learn(own_jobs)) | {"steps": self._algorithm.steps}
            self._own["idle"] = 0 if self._algorithm.steps > before or self._played_out else self._own["idle"] + 1
            if self._own["idle"] > MOST_IDLE_ROUNDS:
                raise ScrimmageError(f"No agent has been asked to act in {MOST_IDLE_ROUNDS} rounds.")
        for job, result in done:
            if job.kind == EVALUATE:
                metrics |= self._accept(job, msgspec.convert(result.metrics, Verdict))
        ready = self.finished if self._played_out else self._algorithm.steps > before
        self._own["held"] = {} if ready else metrics
        return metrics if ready and "steps" in metrics else None

    def _note(self, metrics: Metrics) -> Metrics:
        own = self._own
        own["capped"] += metrics.get("train/capped", 0)
        if "train/return" in metrics:
            own["returns"] = [
                *own["returns"][-RECENT_ROUNDS:],
                (metrics["train/return"], metrics["train/episodes"] or 1),
            ]
        return metrics

    def _accept(self, job: Job, verdict: Verdict) -> Metrics:
        own, steps, best = self._own, job.arguments["steps"], self._own["best"]
        assert verdict.best
        if verdict.improved:
            best = {"agent": job.inputs["agent"], "steps": steps, "units": own["units"]}
            if self._settings.opponent == "champion":
                self._algorithm.crown(job.inputs["agent"], steps)  # type: ignore[attr-defined]
        best = best | {"chosen_by": verdict.best.mean, "samples": verdict.best.samples}
        own["best"] = best | (msgspec.structs.asdict(verdict.score) if verdict.score else {})
        own["reached"] = verdict.reached and not own["stale"]
        own["tries"] += verdict.tried
        own["capped"] += verdict.capped
        own.update(waiting=False, cost=verdict.cost, samples=verdict.agent.samples)
        found = {
            "return": verdict.agent.mean,
            "length": verdict.length,
            "episodes": verdict.episodes,
            "steps": steps,
            "improved": int(verdict.improved),
        }
        found |= zip(self._stage.spec.tallies, verdict.tallies, strict=True)
        return {f"eval/{name}": value for name, value in found.items()}

    def summary(self) -> State:
        algorithm, own = self._algorithm, self._own
        samples = self._settings.samples(self._stage.spec) if own["samples"] is None else own["samples"]
        return {
            "steps": algorithm.steps,
            "updates": algorithm.updates,
            "latest": algorithm.agent(),
            "samples": bool(samples and self._can_sample),
            "units": algorithm.value_units(),
            "best": own["best"],
            "reached": own["reached"],
            "capped": own["capped"],
            "episode_cap": self._settings.cap(self._stage.spec),
        }
