"""Hindsight experience replay (Andrychowicz et al., 2017): a worker tells each episode again, under goals that it met.

Only a worker has the environment's compute_reward and the infos that it may read.
"""

from typing import cast

import numpy as np

from scrimmage.core.blob import Arrays, prefixed, under
from scrimmage.core.checks import check_arrays, check_range, require
from scrimmage.core.protocols import HasGoals, Reach, Relabelled, View
from scrimmage.core.seeds import stream
from scrimmage.core.spec import Spec
from scrimmage.kernels.returns import CONTINUES, SEEN
from scrimmage.rollout.driver import LENGTH, Driver
from scrimmage.rollout.observers import StepObserver

PREFIX = "hindsight"  # of a result's arrays
COPIES = 4  # of each step, on average
STRETCH = 4  # steps that share a goal, so that n-step returns can follow them
STAYING = 0.1  # of the stretches that begin at their goal, so many are told. An idle agent makes hardly any others


class Hindsight(StepObserver):
    def __init__(self, seed: int, frames: int, reach: Reach, driver: Driver) -> None:
        self._generator = stream(seed, PREFIX)
        self._frames = frames
        self._reach = reach
        self._driver = driver
        self._parts: list[Relabelled] = []

    def on_step(self, view: View, ended: np.ndarray) -> None:
        world = cast(HasGoals, self._driver.world)
        for game in ended.tolist():
            length = int(self._driver.outcomes[game, LENGTH])
            # Stretches may stick out at either end, so that the first and last steps are told as often as the others.
            firsts = self._generator.integers(1 - STRETCH, length, COPIES * (length + STRETCH - 1) // STRETCH)
            stops = np.minimum(firsts + STRETCH, length)
            sources = self._generator.integers(stops, length + 1)
            may_stay = self._generator.random(len(firsts)) < STAYING
            stretches = np.column_stack([np.maximum(firsts - (self._frames - 1), 0), stops, sources, may_stay])
            shown = world.reach(game)
            if self._reach.ends and not shown.ends:  # they were told as if goals ended them
                self._parts.clear()
            self._reach = self._reach.joined(shown)
            self._parts += world.relabel(game, stretches, self._reach)

    def arrays(self) -> Arrays:
        joined = zip(Relabelled._fields, map(np.concatenate, zip(*self._parts, strict=True)), strict=False)
        return prefixed(PREFIX, dict(joined) | {"reach": np.array(self._reach, float)})


def unpack(arrays: Arrays) -> tuple[Reach, Relabelled | None]:
    own = under(PREFIX, arrays)
    return Reach(*own.pop("reach").tolist()), Relabelled(**own) if own else None


def most_entries(steps: int, frames: int) -> int:
    """For so many steps of episodes that ended, each of which may be one step long."""
    return steps * COPIES * (STRETCH + frames)


def check(arrays: Arrays, spec: Spec, most: int) -> None:
    """Raises ValueError unless a stranger's relabelled entries are safe to remember."""
    own = under(PREFIX, arrays)
    check_arrays({"reach": own.pop("reach")}, {"reach": ("float64", (len(Reach._fields),))})
    if not own:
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
    }
    check_arrays(own, layout)
    check_range("kind", own["kind"], CONTINUES, SEEN)
    require(own["kind"][-1] != CONTINUES, "a decision continues into nothing")
    spec.check_actions(own["action"])
