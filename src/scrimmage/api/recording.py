"""Recording what an agent or a person plays, as a Minari data set."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.players import Player, find_players, open_context, whole
from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.settings import EnvSettings, trained_in
from scrimmage.core.spec import Spec
from scrimmage.data import recordings
from scrimmage.data.recordings import Writer
from scrimmage.evaluation.match import require_sides
from scrimmage.recipes import agents, sharing
from scrimmage.rollout.driver import OWN_RETURN
from scrimmage.rollout.recorder import Recorder

MOST_GAMES = 16  # at once, each of which holds its episode in memory
BATCH_STEPS = 2000  # that are written at once


class Recorded(msgspec.Struct, frozen=True):
    """It can stand wherever the data's path can."""

    path: str
    episodes: int  # of the game
    lives: int  # one for each seat that was recorded in each. They are the data set's episodes
    steps: int
    mean: float  # the agent's return

    def __fspath__(self) -> str:
        return self.path


def record(
    agent: Player,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | os.PathLike[str],
    episodes: int = 100,
    against: Player | None = None,
    sample: bool | None = None,
    force: bool = False,
    allow_env: bool = False,
    **options: Any,
) -> Recorded:
    """Writes the agent's episodes into a new folder, as a Minari data set. `force` replaces a data set that is there.

    Keywords are the settings of `evaluate`. With an opponent, only the agent's side is recorded.
    """
    episodes = whole(episodes)
    path = Path(os.path.abspath(Path(out).expanduser()))
    if not (force and _holds_data(path)):
        require_free(path, "To replace it, add --force.")
    players = find_players([agent, against], allow_env)
    sample = None if sample is None else agents.checked_sample(players[0], sample)
    with open_context(players, typed.merge(settings or {}, options)) as (context, chosen), _scratch(path) as scratch:
        spec = context.spec
        if against is not None:
            require_sides(spec)
        writer = open_writer(scratch, spec, chosen, path)
        seeds = episode_seeds(chosen.seed, "play", episodes)  # so that what learns from them is evaluated on others
        deals = np.column_stack([seeds, np.arange(episodes) % spec.side_count, np.full(episodes, chosen.opening or 0)])
        games = 1 if spec.one_instance else min(chosen.games(spec), MOST_GAMES, episodes)
        policies = [context.policy(own.blob, None if index else sample) for index, own in enumerate(players)]
        lives = steps = 0
        total = 0.0
        with contextlib.closing(context.worlds.open(games)[0]) as world:
            driver = Recorder(world, spec, policies, chosen.cap(spec))
            free = np.arange(games)
            while len(free := free[: episodes - driver.dealt]) or not world.view.over.all():
                if len(free):
                    driver.deal(free, deals[driver.dealt :][: len(free)], len(players) - 1)
                free = driver.step()
                total += driver.outcomes[free, OWN_RETURN].sum()
                waiting = sum(len(story.actions) for story in driver.finished) if len(free) else 0
                if waiting >= BATCH_STEPS or (driver.dealt == episodes and world.view.over.all()):
                    writer.add(driver.finished)
                    lives += len(driver.finished)
                    steps += waiting
                    driver.finished.clear()
        earlier = scratch / "earlier"
        path.mkdir(exist_ok=True)
        if _holds_data(path):
            (path / recordings.INSIDE).rename(earlier)
        (scratch / recordings.INSIDE).rename(path / recordings.INSIDE)
    return Recorded(str(path), episodes, lives, steps, float(total) / episodes)


def _holds_data(path: Path) -> bool:
    return os.path.isfile(path / recordings.INSIDE / recordings.METADATA)


def require_free(path: Path, remedy: str) -> None:
    if _holds_data(path):
        raise InputError(f"{path} holds a data set already. {remedy}")
    if os.path.lexists(path) and (not os.path.isdir(path) or any(path.iterdir())):
        raise InputError(f"{path} is in use. A data set needs a new or empty folder.")


@contextlib.contextmanager
def _scratch(path: Path) -> Any:
    """Beside it, so that a data set appears only when it is whole."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(".partial", f".{path.name[:100]}-", path.parent))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def open_writer(folder: Path, spec: Spec, chosen: EnvSettings, path: Path) -> Writer:
    """What it says of the environment holds no credential and no path."""
    if len({*spec.roles}) > 1:
        raise InputError("A data set has one pair of spaces, but this environment's agents have several.")
    if not _holds_data(folder):
        require_free(folder, "")
    shown, withheld = sharing.shared(msgspec.to_builtins(trained_in(vars(chosen))))
    origin = {"dataset_id": recordings.id_for(path), recordings.OURS: json.dumps(None if withheld else shown)}
    registered = getattr(sys.modules.get("gymnasium"), "registry", {}).get(chosen.env)
    if registered and not (chosen.env_args or chosen.wrappers or sharing.is_private(registered.kwargs)):
        with contextlib.suppress(TypeError, ValueError):
            origin["env_spec"] = registered.to_json()
    return Writer(folder, spec.roles[0], origin)


def writer_for_person(out: str | os.PathLike[str], spec: Spec, chosen: EnvSettings) -> Writer:
    path = Path(os.path.abspath(Path(out).expanduser()))
    return open_writer(path, spec, chosen, path)
