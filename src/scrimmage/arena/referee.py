"""What every run does around its algorithm: evaluate it now and then, keep its best agent, and stop."""

import math
from typing import Any

from scrimmage.arena import statistics
from scrimmage.arena.evaluation import Match, require_sides
from scrimmage.core.blob import Blob
from scrimmage.core.checks import require
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Algorithm, Stage, State
from scrimmage.core.seeds import derive, episode_seeds
from scrimmage.core.settings import Settings

EVALUATE = "evaluate"
MOST_IDLE_ROUNDS = 1000
DELAY = 2  # rounds that training goes on while an evaluation is played


def examination(agent: Blob, against: Blob | None, episodes: int) -> Job:
    """An evaluation on the deals of `evaluate`, which no run was trained or selected on."""
    inputs = {"agent": agent, "against": against} if against else {"agent": agent}
    return Job(kind=EVALUATE, seed=0, due=0, arguments={"fresh_episodes": episodes}, inputs=inputs, trust="trusted")


class Referee:
    """The best agent has the highest score, except in self-play: there it is the last to beat the champion."""

    def __init__(self, algorithm: Algorithm, settings: Settings, stage: Stage) -> None:
        self._algorithm, self._settings, self._stage = algorithm, settings, stage
        rival = settings.rival(stage.spec)
        self._self_play = settings.is_self_play(stage.spec)
        self._against = settings.judge(stage.spec)
        if rival or self._against:
            require_sides(stage.spec)
        if rival == "champion" and not hasattr(algorithm, "crown"):
            raise InputError(f"{settings.algorithm} cannot play against a champion.")
        if not self._self_play:
            settings.refuse_unused("this is not self-play", "champion_seeds", "champion_share")
        if settings.eval_every == 0:
            settings.refuse_unused("eval_every is 0", "target", "eval_episodes", "eval_against", "champion_seeds")

    def load(self, state: State | None, device: str) -> None:
        self._algorithm.load(state and state["algorithm"], device)
        self._own: dict[str, Any] = (state or {}).get("referee") or {
            "against": self._stage.agent(self._against) if self._against else None,
            "waiting": False,  # for an evaluation
            "evaluated": 0,  # the steps of the agent that was last sent to one
            "cost": 0.0,  # the decisions that the last one took
            "reached": False,  # the target
            "idle": 0,  # rounds in a row without a decision
            "best": None,
            "held": {},  # metrics that wait for the final evaluation, so that they share its row
        }

    def state(self) -> State:
        return {"algorithm": self._algorithm.state(), "referee": dict(self._own)}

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
        if every == 0 or not since or self._own["reached"] or self._own["waiting"]:
            return False
        if self._played_out:
            return self._stopped
        if self._settings.is_offline(self._own["evaluated"]) and not self._settings.is_offline(self._algorithm.steps):
            return True  # so that online play has to beat what was learned offline
        return since >= (every or max(self._settings.steps / 10, self._own["cost"]))

    def plan(self, round: int) -> list[Job]:
        jobs = [] if self._stopped else self._algorithm.plan(round)
        if self._evaluation_is_due():
            own, steps = self._own, self._algorithm.steps
            champion = own["best"]["agent"] if self._self_play and own["best"] else None
            inputs = {"agent": self._algorithm.agent(), "against": own["against"], "champion": champion}
            job = Job(
                kind=EVALUATE,
                seed=derive(self._settings.seed, EVALUATE, steps),
                due=round + (0 if self._stopped else DELAY),
                arguments={"steps": steps},
                inputs={name: blob for name, blob in inputs.items() if blob},
                trust="trusted",
            )
            own.update(waiting=True, evaluated=steps)
            jobs.append(job)
        return jobs

    def work(self, job: Job) -> Result:
        if job.kind != EVALUATE:
            return self._algorithm.work(job)
        settings, spec, agent = self._settings, self._stage.spec, job.inputs["agent"]
        match = Match(self._stage, settings, agent, job.inputs.get("against"))
        # Every evaluation of a run has the same deals, so that their scores differ by skill and not by luck.
        seeds = episode_seeds(settings.seed, "select", settings.eval_episodes)
        if fresh := job.arguments.get("fresh_episodes"):
            seeds = episode_seeds(job.seed, "evaluate", fresh)
        evaluation = match.evaluate(
            seeds, settings.openings(spec, seeds) if settings.opening and "against" in job.inputs else 0
        )
        metrics = {"mean": evaluation.mean, "length": evaluation.length, "cost": match.decisions}
        metrics |= {f"eval/{name}": total for name, total in evaluation.tallies.items()}
        if champion := job.inputs.get("champion"):
            match = Match(self._stage, settings, agent, champion)
            seeds = episode_seeds(job.seed, "select", settings.champion_seeds)
            leads = match.leads(seeds, settings.openings(spec, seeds))
            metrics["promoted"] = statistics.passes(leads, settings.champion_share)
            metrics["cost"] += match.decisions
        return Result(metrics=metrics)

    def check_job(self, job: Job) -> None:
        if job.kind != EVALUATE:  # which starts from nothing, with players that check their own weights
            self._algorithm.check_job(job)

    def check_result(self, job: Job, result: Result) -> None:
        if job.kind != EVALUATE:
            self._algorithm.check_result(job, result)
            return
        numbers = ("mean", "length", "cost", *(f"eval/{name}" for name in self._stage.spec.tallies))
        kinds = dict.fromkeys(numbers, float) | ({"promoted": bool} if "champion" in job.inputs else {})
        require({name: type(value) for name, value in result.metrics.items()} == kinds, "it is not an evaluation")
        require(all(math.isfinite(result.metrics[name]) for name in numbers), "a score is not finite")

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
            metrics |= self._algorithm.learn(own_jobs) | {"steps": self._algorithm.steps}
            self._own["idle"] = 0 if self._algorithm.steps > before or self._played_out else self._own["idle"] + 1
            if self._own["idle"] > MOST_IDLE_ROUNDS:
                raise ScrimmageError(f"No agent has been asked to act in {MOST_IDLE_ROUNDS} rounds.")
        for job, result in done:
            if job.kind == EVALUATE:
                metrics |= self._judge(job, result.metrics)
        ready = self.finished if self._played_out else self._algorithm.steps > before
        self._own["held"] = {} if ready else metrics
        return metrics if ready and "steps" in metrics else None

    def _judge(self, job: Job, result: Metrics) -> Metrics:
        score, steps, best, target = result["mean"], job.arguments["steps"], self._own["best"], self._settings.target
        reached = target is not None and score >= target
        improved = not best or result.get("promoted", score >= best["score"])
        if improved:
            best = {"agent": job.inputs["agent"], "steps": steps, "score": score}
            if self._settings.opponent == "champion":
                self._algorithm.crown(job.inputs["agent"], steps)  # type: ignore[attr-defined]
        self._own.update(waiting=False, cost=result["cost"], reached=reached, best=best)
        found = {"return": score, "length": result["length"], "steps": steps, "improved": int(improved)}
        tallies = {name: value for name, value in result.items() if name.startswith("eval/")}
        return {f"eval/{name}": value for name, value in found.items()} | tallies

    def summary(self) -> State:
        algorithm, best = self._algorithm, self._own["best"]
        return {"steps": algorithm.steps, "updates": algorithm.updates, "latest": algorithm.agent(), "best": best}
