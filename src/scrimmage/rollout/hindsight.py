"""Hindsight experience replay (Andrychowicz et al., 2017): a worker tells each episode again, under goals that it met.

Only a worker has the environment's compute_reward and the infos that it may read.
"""

from typing import cast

import numpy as np

from scrimmage.core.blob import Arrays, prefixed, under
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.protocols import HasGoals, Relabelled, View
from scrimmage.core.seeds import stream
from scrimmage.core.spec import Spec
from scrimmage.kernels.returns import CONTINUES, SEEN
from scrimmage.rollout.driver import LENGTH, Driver
from scrimmage.rollout.observers import StepObserver

PREFIX = "hindsight"  # of a result's arrays
COPIES = 4  # of each step, on average
STRETCH = 4  # steps that share a goal, so that n-step returns can follow them


class Hindsight(StepObserver):
    def __init__(self, seed: int, frames: int, ends_at_goal: bool, driver: Driver) -> None:
        self._generator = stream(seed, PREFIX)
        self._frames = frames
        self._ends_at_goal = ends_at_goal
        self._driver = driver
        self._parts: list[Relabelled] = []
        self._goes_on = False

    def on_step(self, view: View, ended: np.ndarray) -> None:
        world = cast(HasGoals, self._driver.world)
        for game in ended.tolist():
            length = int(self._driver.outcomes[game, LENGTH])
            # Stretches may stick out at either end, so that the first and last steps are told as often as the others.
            firsts = self._generator.integers(1 - STRETCH, length, COPIES * (length + STRETCH - 1) // STRETCH)
            stops = np.minimum(firsts + STRETCH, length)
            sources = self._generator.integers(stops, length + 1)
            stretches = np.column_stack([np.maximum(firsts - (self._frames - 1), 0), stops, sources])
            self._goes_on = self._goes_on or (self._ends_at_goal and world.goes_on_at_goal(game))
            self._parts.append(world.relabel(game, stretches, self._ends_at_goal and not self._goes_on))

    def arrays(self) -> Arrays:
        if not self._parts:
            return {}
        joined = Relabelled(*map(np.concatenate, zip(*self._parts, strict=True)))
        return prefixed(PREFIX, joined._asdict() | {"goes_on": np.array(self._goes_on)})


def most_entries(steps: int, frames: int) -> int:
    """For so many steps of episodes that ended, each of which may be one step long."""
    return steps * COPIES * (STRETCH + frames)


def check(arrays: Arrays, spec: Spec, most: int) -> None:
    """Raises ValueError unless a stranger's relabelled entries are safe to remember."""
    if not (own := under(PREFIX, arrays)):
        return
    count = len(own["kind"])
    check_range("the number of relabelled entries", count, 1, most)
    layout = {
        "observation": (spec.observation_dtype, (count, spec.observation_width)),
        "mask": ("bool", (count, spec.mask_width)),
        "action": ("float32", (count, spec.action_width)),
        "reward": ("float32", (count,)),
        "kind": ("uint8", (count,)),
        "age": ("int32", (count,)),
        "goes_on": ("bool", ()),
    }
    check_arrays(own, layout)
    check_range("kind", own["kind"], CONTINUES, SEEN)
    require(own["kind"][-1] != CONTINUES, "a decision continues into nothing")
    spec.check_actions(own["action"])
