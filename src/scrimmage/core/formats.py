"""The versions of all that is stored or sent, and the names in a run's folder.

A change that an older scrimmage could misread raises a version. Older versions stay readable: see tests/stored.
"""

from typing import Any

import msgspec

from scrimmage.core.errors import InputError

RUN, AGENT, WIRE = 2, 2, 2
MOST_DEPTH = 64

RECORD, RECIPE, SCORE = "run.json", "settings.toml", "score.json"
LOCK, CHECKPOINTS, BLOBS, GAMES, BARRED = ".lock", "checkpoints", "blobs", "games", "barred.txt"
METRICS, JOURNAL, LIVES = "metrics.jsonl", "rounds.jsonl", "lives.csv"
TENSORBOARD = "tensorboard"
EVENTS = f"{TENSORBOARD}/events.out.tfevents.0.scrimmage"
# Writing these would follow a link. Any other file is replaced whole.
WRITTEN_IN_PLACE = LOCK, CHECKPOINTS, BLOBS, GAMES, BARRED, METRICS, JOURNAL, LIVES, TENSORBOARD, EVENTS


def refuse_newer(what: object, found: int, ours: int) -> None:
    if found > ours:
        raise InputError(f"{what} has format {found}, which needs a newer scrimmage. This one reads up to {ours}.")


class _Essentials(msgspec.Struct):
    algorithm: str
    env: str
    env_args: dict[str, Any]
    steps: int
    envs: int | None = None
    wrappers: list[str] = []
    eval_env: str | None = None
    eval_env_args: dict[str, Any] = {}
    eval_wrappers: list[str] | None = None
    curriculum: dict[str, list[tuple[Any, Any]] | dict[str, str]] = {}


def check_settings(settings: Any) -> None:
    """Raises ValueError unless stored settings have those that are read without knowing the algorithm."""
    msgspec.convert(settings, _Essentials)
    if _depth(settings) > MOST_DEPTH:
        raise ValueError("the settings are nested too deeply")


def _depth(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, items), default=0)


EXPLOITER = "a best response"  # what a run's best agent was scored against, where that is minus its exploitability
