"""A film of an agent playing."""

import importlib.util
import os
import re
import sys
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from scrimmage.api import outputs
from scrimmage.api.outputs import Written
from scrimmage.api.players import Player, find_players, open_context, whole
from scrimmage.core import typed
from scrimmage.core.errors import InputError, missing_extra, require_extra
from scrimmage.core.seeds import episode_seeds
from scrimmage.evaluation.match import require_sides
from scrimmage.recipes import agents
from scrimmage.reporting.text import amount
from scrimmage.rollout.driver import OWN_RETURN, Driver
from scrimmage.worlds.screenless import OPENGL_CURE, without_screen

MOST_FRAMES, SIDE = 5000, 600
PAUSE_SECONDS = 1.5  # at the end of an episode


class Film(NamedTuple):
    frames: list[bytes]
    seconds: list[float]
    returns: list[float]  # of the episodes that ended


def watch(
    agent: Player,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | os.PathLike[str],
    against: Player | None = None,
    episodes: int = 1,
    frames: int = 500,
    force: bool = False,
    allow_env: bool = False,
    **options: Any,
) -> Written:
    """Writes a GIF or an MP4 of the agent at play, with a frame for each step. It needs no screen.

    Keywords are the settings of `evaluate`.
    """
    path = outputs.destination(out, force, ".gif", ".mp4")
    if is_video := path.suffix.lower() == ".mp4":
        require_extra("MP4", "report", "av")
    episodes = whole(episodes)
    frames = whole(frames, "frames", MOST_FRAMES)
    players = find_players([agent, against], allow_env)
    film = shoot(players, typed.merge(settings or {}, options), episodes, frames, SIDE)
    from scrimmage.reporting.film import gif, mp4

    notes = [f"The agent's returns: {', '.join(map(amount, film.returns[:20]))}."] * bool(film.returns)
    notes += [f"It was cut after {frames:,} frames; --frames allows more."] * (len(film.returns) < episodes)
    return outputs.write(path, (mp4 if is_video else gif)(film.frames, film.seconds), notes)


def shoot(players: list[agents.Stored], given: Mapping[str, Any], episodes: int, frames: int, side: int) -> Film:
    require_extra("Drawing", "report", "PIL")
    from scrimmage.reporting.film import frame

    with without_screen(), open_context(players, given) as (context, chosen):
        spec = context.spec
        film = Film([], [], [])
        seeds = episode_seeds(chosen.seed, "evaluate", episodes)
        if len(players) > 1:
            require_sides(spec)
        pace = context.worlds.show_as("rgb_array", "ansi") or (2 if spec.turn_based else 10)
        with closing(context.worlds.open(1)[0]) as world:
            driver = Driver(world, spec, [context.policy(player.blob) for player in players], chosen.cap(spec))
            while len(film.frames) < frames and (episode := len(film.returns)) < episodes:
                if world.view.over[0]:
                    deal = seeds[episode], episode % spec.side_count, chosen.opening or 0
                    driver.deal(np.array([0]), np.array([deal]), len(players) - 1)
                elif len(driver.step()):
                    film.returns.append(float(driver.outcomes[0, OWN_RETURN]))
                film.frames.append(frame(_picture(world, chosen.env), side))
                film.seconds.append(PAUSE_SECONDS if world.view.over[0] else 1 / pace)
    return film


def _picture(world: Any, env: str) -> np.ndarray | str:
    try:
        picture = world.picture(0)
    except Exception as error:
        if "pygame" in str(error) and not importlib.util.find_spec("pygame"):
            raise missing_extra(f"Drawing {env}", "report") from None
        cure = f" {OPENGL_CURE}" if "mujoco" in sys.modules and re.search("GL|OSMesa", repr(error)) else ""
        raise InputError(f"{env} could not be drawn: {type(error).__name__}: {error}{cure}") from error
    if picture is None:
        raise InputError(
            f'{env} cannot be drawn. List "rgb_array" or "ansi" in its metadata["render_modes"], '
            "and have its render return an image or text."
        )
    return picture
