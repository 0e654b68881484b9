"""Every combination of some settings, over several seeds, on one set of workers."""

import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from scrimmage.api.callbacks import Callback
from scrimmage.api.comparing import Comparison
from scrimmage.api.planning import PathLike, Recipe, plan_of, recipe_name
from scrimmage.api.players import whole
from scrimmage.api.side_by_side import Leg
from scrimmage.api.stable import (
    MOST_RUNS,
    MOST_SEEDS,
    Cell,
    Stable,
    root_of,
    value_of,
)
from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.engine.folder import RunFolder
from scrimmage.recipes import commands
from scrimmage.trainer.flags import take_flags


def sweep(
    recipe: Recipe,
    grid: Mapping[str, Sequence[Any]] | None = None,
    /,
    *,
    out: PathLike,
    seeds: int = 5,
    episodes: int = 100,
    callback: Callback | None = None,
    **options: Any,
) -> Comparison:
    """Trains each combination of the grid's values on `seeds` seeds, or carries that on, and compares them.

    Keywords are flags, and settings that all runs share. Each run is scored by a worker, as by `evaluate`. A `callback`
    also finds the run's folder in its metrics, as `run`.
    """
    flags = take_flags(options)
    episodes = whole(episodes)
    if grid is not None and not isinstance(grid, Mapping):
        raise InputError('The grid must be a dict of lists, such as {"gamma": [0.9, 0.99]}.')
    root = root_of(out)
    cells = list(_cells(recipe, grid or {}, typed.merge(options), whole(seeds, "seeds", MOST_SEEDS), root.path))
    with Stable.open(root, cells, flags, callback) as stable:
        return stable.compare(cells, episodes)


def _cells(
    recipe: Recipe, grid: Mapping[str, Sequence[Any]], shared: dict[str, Any], seeds: int, root: Path
) -> Iterator[Cell]:
    for key, values in grid.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"The grid's {key} must be a list of one or more values.")
    if len(grid.get("seed", ())) > 1:
        raise InputError("seed is the first seed. Say how many there are with --seeds.")
    if (count := math.prod(map(len, grid.values())) * seeds) > MOST_RUNS:
        raise InputError(f"The sweep would have {count:,} runs; the limit is {MOST_RUNS:,}.")
    varied = [key for key, values in grid.items() if len(values) > 1]
    names = set()
    for values in itertools.product(*grid.values()):
        overrides = typed.merge(shared, dict(zip(grid, values, strict=True)))
        plan = plan_of(recipe, overrides)
        own = {key: value_of(plan.chosen, key) for key in varied}
        name = " ".join(f"{key}={commands.typed(key, value)}" for key, value in own.items()) or recipe_name(recipe)
        if name in names:
            raise InputError(f"The grid has {name} twice.")
        names.add(name)
        first = plan.chosen["seed"]
        folder = root / _folder_name(name, len(own))
        legs = (
            Leg(plan_of(recipe, overrides | {"seed": seed}), RunFolder(folder / f"seed-{seed}"), f"{name}, seed {seed}")
            for seed in range(first, first + seeds)
        )
        yield Cell(name, own, list(legs))


def _folder_name(name: str, settings: int) -> str:
    """Safe on any system, and different for different names, also where case does not count."""
    plain = re.sub(r"[^a-z0-9=.,_+-]+", "-", re.sub(r"[][]", "", name.lower().replace(" ", ",")))[:80].strip("-.")
    if plain == name.replace(" ", ",") and name.count(" ") < max(settings, 1):
        return plain
    return f"{plain}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"
