"""Is an environment valid, does it repeat, how fast is it, and what should its author change?"""

import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.players import open_context
from scrimmage.core import typed
from scrimmage.core.errors import ContractError, InputError, ScrimmageError
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.settings import trained_in
from scrimmage.engine.executors.failures import Failure
from scrimmage.evaluation.match import Match
from scrimmage.recipes import files
from scrimmage.recipes.context import Context
from scrimmage.recipes.world_factory import LEAST_PROBED, MOST_PROBED
from scrimmage.rollout.driver import LENGTH

ENOUGH_SECONDS = 10.0  # for one pass over a slow environment, which is then played for fewer steps
SLOW = 200  # steps a second
NOT_REPEATABLE = (
    "It does not repeat from a seed, so runs will not be exact. Call super().reset(seed=seed), draw only from "
    "self.np_random, and let reset clear all state, with no clock or counter left over."
)
SLOW_ADVICE = "It is slow. Use as many lanes and workers as you have cores, and a small horizon."
SEARCHABLE = "It can be searched, by alphazero and bot:mcts."
HAS_GOALS = "It has goals, so sac and dqn learn with hindsight."
NOT_ZERO_SUM = "Its rewards do not cancel out, so all seats learn together. If they are rivals, set opponent=self."


class Checkup(msgspec.Struct, kw_only=True):
    env: str
    valid: bool = True  # no problem was found
    repeatable: bool = False
    steps_per_second: float = 0.0  # of one instance, with random actions
    agents: int = 0
    spaces: list[str] = []
    problems: list[str] = []
    advice: list[str] = []
    notes: list[str] = []  # how it is read: its mask, for one


def check(env: str | Callable[..., Any], settings: Mapping[str, Any] | None = None, /, **options: Any) -> Checkup:
    """Plays an environment at random for a moment. One that cannot be made, or is unsupported, raises InputError."""
    report = Checkup(env=env if isinstance(env, str) else getattr(env, "__qualname__", "callable"))
    named: dict[str, Any] = {"env": env}
    if isinstance(env, str) and env.endswith(".toml"):
        named = trained_in(files.read(env))
    try:
        with open_context([], typed.merge(named, settings or {}, options, {"env": named.get("env", "")})) as (
            context,
            chosen,
        ):
            spec = context.spec
            report.agents = len(spec.seats)
            report.spaces = list(map(str, spec.roles))
            report.repeatable = spec.repeats
            if not context.worlds.is_pooled:
                seeds = episode_seeds(
                    0, "evaluate", max(1000 // spec.movers**2, 1) if context.worlds.is_built_in else 128
                )
                match = Match(context, chosen, context.agent("bot:random"))
                match.play(seeds[:1], 0)  # which loads the kernels
                began = time.perf_counter()
                steps = match.play(seeds, 0)[:, LENGTH].sum()
                report.steps_per_second = float(steps) / (time.perf_counter() - began)
                remarks = context.worlds.remarks
                report.problems += remarks.refusals
                report.advice += [*remarks.advice, *[NOT_REPEATABLE] * (not spec.repeats)]
                report.notes = remarks.notes
            else:
                _examine(context, report)
            report.notes = [*report.notes, *[HAS_GOALS] * spec.goals]
            if spec.turn_based or spec.kind == "functions":
                cannot = f"It cannot be searched, since {spec.unsearchable}."
                report.notes = [
                    *report.notes,
                    SEARCHABLE + " It has chance." * spec.rules.chance if spec.rules else cannot,
                ]
    except Exception as error:
        if isinstance(error, InputError) and not isinstance(error, ContractError):
            raise
        report.problems.append(str(error) if isinstance(error, ScrimmageError) else Failure.of(error).text)
    report.valid = not report.problems
    return report


def _examine(context: Context, report: Checkup) -> None:
    """By the probe that a long run begins with."""
    from scrimmage.worlds.repeats import hashes  # which imports Gymnasium

    def speed(steps: int) -> float:
        began = time.perf_counter()
        hashes(context.worlds.env_pool, context.spec, steps)
        return steps / (time.perf_counter() - began)

    steps = int(np.clip(speed(LEAST_PROBED) * ENOUGH_SECONDS, LEAST_PROBED, MOST_PROBED))
    repeated = context.spec.repeats
    if not context.spec.one_instance:
        context.close()  # so that it begins with a new instance, as a run does
    spec = context.worlds.probe(steps)
    remarks = context.worlds.remarks
    report.steps_per_second = speed(max(steps // 4, 2))
    report.repeatable = repeated and spec.repeats
    report.problems += [*remarks.refusals, *remarks.faults]
    report.notes = remarks.notes
    advice = {
        NOT_ZERO_SUM: spec.turn_based and spec.side_count > 1 and not spec.competitive,
        NOT_REPEATABLE: not report.repeatable,
        "A process can hold only one instance. Set lanes=N and use as many workers.": spec.one_instance,
        f"It is slow, so only {steps} steps were checked. Training goes on checking.": steps < MOST_PROBED,
        SLOW_ADVICE: report.steps_per_second < SLOW,
    }
    report.advice += [*remarks.advice, *(text for text, applies in advice.items() if applies)]
