"""Is an environment valid, does it repeat, how fast is it, and what should its author change?"""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.evaluating import staged
from scrimmage.arena.evaluation import Match
from scrimmage.arena.table import LENGTH
from scrimmage.core import settings as typed
from scrimmage.core.errors import ContractError, InputError, ScrimmageError
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.settings import DEFAULT_CAP
from scrimmage.core.spaces import Box, describe, located
from scrimmage.core.spec import Role
from scrimmage.engine.executors.failures import Failure
from scrimmage.recipes import files
from scrimmage.recipes.catalogue import WORLDS
from scrimmage.recipes.stage import LEAST_PROBED, MOST_PROBED, Stage

ENOUGH_SECONDS = 10.0  # for one pass over a slow environment, which is then played for fewer steps
SLOW = 200  # steps a second
NOT_REPEATABLE = (
    "It does not repeat from a seed, so runs will not be exact. Call super().reset(seed=seed), draw only from "
    "self.np_random, and let reset clear all state, with no clock or counter left over."
)
NOT_ACCUMULATED = "It sets rewards, but last() never gives them. Call self._accumulate_rewards() at the end of step."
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


def check(env: str | Callable[..., Any], settings: Mapping[str, Any] | None = None, /, **options: Any) -> Checkup:
    """Plays an environment at random for a moment. One that cannot be made, or is unsupported, raises InputError."""
    report = Checkup(env=env if isinstance(env, str) else getattr(env, "__qualname__", "callable"))
    named: dict[str, Any] = {"env": env}
    if isinstance(env, str) and env.endswith(".toml"):
        named = {key: value for key, value in files.read(env).items() if key in ("env", "env_args")}
    try:
        with staged([], typed.merge(named, settings or {}, options, {"env": named.get("env", "")})) as (stage, chosen):
            spec = stage.spec
            report.agents, report.spaces, report.repeatable = len(spec.seats), list(map(str, spec.roles)), spec.repeats
            if chosen.env in WORLDS:
                seeds = episode_seeds(0, "evaluate", max(1000 // spec.movers**2, 1))
                match = Match(stage, chosen, stage.agent("bot:random"))
                match.play(seeds[:1], 0)  # which loads the kernels
                began = time.perf_counter()
                steps = match.play(seeds, 0)[:, LENGTH].sum()
                report.steps_per_second = float(steps) / (time.perf_counter() - began)
            else:
                _examine(stage, report)
    except Exception as error:
        if isinstance(error, InputError) and not isinstance(error, ContractError):
            raise
        report.problems.append(str(error) if isinstance(error, ScrimmageError) else Failure.of(error).text)
    report.valid = not report.problems
    return report


def _examine(stage: Stage, report: Checkup) -> None:
    from scrimmage.worlds.hosted import Hosted  # these import Gymnasium
    from scrimmage.worlds.repeats import random_play

    spec, faults, ended, rewarded = stage.spec, dict[str, str](), False, False
    acted, promised, steps = np.zeros(len(spec.seats), bool), False, 0

    def inspect(seat: int, observation: Any) -> None:
        faults.update(_faults(spec.role(seat), observation) | faults)

    with closing(Hosted(stage.host, spec, 1, guarded=True)) as world:
        (driver,) = world.drivers
        driver.inspect, began = inspect, time.perf_counter()
        for _ in islice(random_play(world, spec, [0]), MOST_PROBED):
            ended, rewarded = ended or bool(world.view.over[0]), rewarded or bool(world.view.reward.any())
            acted |= world.view.acting
            promised |= driver.promised
            if (steps := steps + 1) >= LEAST_PROBED and time.perf_counter() - began > ENOUGH_SECONDS:
                break
        driver.inspect = None
    if not spec.one_instance:
        stage.close()  # so that it begins with a new instance, as a run does
    began = time.perf_counter()
    report.repeatable = spec.repeats and stage.probe(steps).repeats
    report.steps_per_second = 2 * steps / (time.perf_counter() - began)
    report.problems += [*faults.values(), *[NOT_ACCUMULATED] * (promised and not rewarded)]
    idle = spec.seats[acted.argmin()].name
    notes = {
        f"{idle} never acted in {steps} steps. Does step pass the turn on?": spec.turn_based and not acted.all(),
        NOT_ZERO_SUM: spec.turn_based and spec.side_count > 1 and not spec.competitive,
        NOT_REPEATABLE: not report.repeatable,
        f"No episode ended in {steps} steps. Training cuts episodes at episode_cap, {DEFAULT_CAP} steps by default.": (
            not ended and not spec.time_limit
        ),
        f"Random play earned no reward in {steps} steps. Learning will be slow.": not (rewarded or promised),
        "A process can hold only one instance. Set lanes=N and use as many workers.": spec.one_instance,
        "It is slow. Use as many lanes and workers as you have cores, and a small horizon.": report.steps_per_second
        < SLOW,
    }
    report.advice += [note for note, applies in notes.items() if applies]


def _faults(role: Role, observation: Any) -> dict[str, str]:
    """The ways in which an observation lies outside its space. Those that stop training are left to the world."""
    faults = {}
    for field in role.observations.fields:
        leaf, where = field.leaf, located("observation", field.path)
        try:
            value = np.asarray(field.pick(observation))
            flat = value.astype(np.float64).reshape(leaf.size)
        except (LookupError, TypeError, ValueError):
            continue
        space = f"its space is {describe(leaf)}"
        if value.shape != leaf.shape:
            faults[f"{where} shape"] = f"The {where} has the shape {value.shape}, but {space}. Reshape it."
        if isinstance(leaf, Box) and not np.can_cast(value.dtype, leaf.dtype, "same_kind"):
            faults[f"{where} dtype"] = f"The {where} has the dtype {value.dtype}, but {space}. Convert it."
        low, high = leaf.bounds() if isinstance(leaf, Box) else (leaf.starts, np.add(leaf.starts, leaf.counts) - 1)
        if len(outside := flat[(flat < low) | (flat > high)]):
            faults[f"{where} bounds"] = (
                f"The {where} holds {outside[0]:g}, outside its bounds: {space}. Clip it or widen them."
            )
    return faults
