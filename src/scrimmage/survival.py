"""What agents do in a world of survival, as a log of lives and pictures."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from scrimmage.api import outputs
from scrimmage.api.players import Player, find_players, open_context
from scrimmage.core import typed
from scrimmage.core.errors import InputError, require_extra
from scrimmage.core.formats import LIVES, RECORD
from scrimmage.reporting.logs import as_csv

__all__ = ["Study", "study"]


class Study(msgspec.Struct, frozen=True):
    lifetime: float  # ticks per death
    lives: int  # that ended
    coverage: float  # the share of the walkable tiles that were visited
    overlap: float | None  # of two populations' visits, on average: 0 where they keep apart, and 1 where they are alike
    files: list[str]


def study(
    agent: Player,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | os.PathLike[str],
    against: Player | None = None,
    force: bool = False,
    allow_env: bool = False,
    **options: Any,
) -> Study:
    """Plays one world, and writes a log of the agent's lives and pictures into a folder.

    Keywords are the settings of `evaluate`; `episode_cap` is the ticks.
    """
    require_extra("Drawing", "report", "PIL")
    from scrimmage.games.survival.study import observe

    folder = Path(out).expanduser().absolute()
    if os.path.isfile(folder) or os.path.exists(folder / RECORD):
        raise InputError(f"{folder} is a file or a run. Choose another folder.")
    players = find_players([agent, against], allow_env)
    with open_context(players, typed.merge({"env": "builtin:survival"}, settings or {}, options)) as (context, chosen):
        found = observe(context, chosen, *(player.blob for player in players))
    files = {LIVES: as_csv(found.lives)} | {f"{name}.png": data for name, data in found.pictures.items()}
    destinations = [outputs.destination(folder / name, force, ".csv", ".png") for name in files]
    paths = [outputs.write(path, data, []).path for path, data in zip(destinations, files.values(), strict=True)]
    return Study(found.lifetime, len(found.lives), found.coverage, found.overlap, paths)
