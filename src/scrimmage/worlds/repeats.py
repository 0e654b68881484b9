"""Does an episode follow from its seed and its actions? Counts of steps decide how much is checked, never a clock."""

import contextlib
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice
from typing import Any

import numpy as np

from scrimmage.core.protocols import Turn
from scrimmage.core.seeds import derive, episode_seeds
from scrimmage.core.spec import Spec
from scrimmage.nets.random import RandomPolicy
from scrimmage.worlds.adapted import AdaptedWorld
from scrimmage.worlds.env_pool import EnvPool
from scrimmage.worlds.episodes import Sample

RETRACED = 64  # steps of the run's first trace that each recheck plays again
PLAYED_PER_CHECKED = 256  # steps


def random_play(world: Any, spec: Spec, lines: list[int], start: int = 0) -> Iterator[list[int]]:
    """Steps for ever, yielding each game's hash. A game's seeds and actions follow from its number in `lines`."""
    policy = RandomPolicy(spec)
    view = world.view
    seats = np.tile(np.arange(len(spec.seats)), len(lines))
    for tick in count(start):
        if len(games := np.flatnonzero(view.over)):
            world.reset(games, np.concatenate([episode_seeds(2 * tick + lines[game], "play", 1) for game in games]))
        keys = np.array([derive(line, tick) for line in lines]).repeat(len(spec.seats)) ^ seats
        rows = np.flatnonzero(view.acting)
        memory = np.empty((len(rows), 0))
        population = np.zeros_like(rows)
        turn = Turn(view.observation[rows], view.mask[rows], memory, seats[rows], keys[rows], population)
        actions = np.zeros((len(seats), spec.action_width), np.float32)
        actions[rows] = policy.act(turn).action
        world.step(actions)
        yield world.checks.tolist()


def hashes(env_pool: EnvPool, spec: Spec, steps: int, games: int = 1) -> list[int]:
    """The first game's hash after each step of random play on fixed seeds."""
    with closing(AdaptedWorld(env_pool, spec, games, guarded=True)) as world:
        return [checks[0] for checks in islice(random_play(world, spec, list(range(games))), steps)]


def trace_of(found: list[int]) -> list[int]:
    """A hash of the first 1, 2, 4... hashes, so that a short trace can be compared with a long one."""
    data = np.array(found, "<u4")
    return [zlib.crc32(data[: 2**power].tobytes()) for power in range(len(found).bit_length())]


def recheck(env_pool: EnvPool, spec: Spec, sample: Sample, trace: list[int], last: bool) -> str:
    """Has an idle instance play the run's first trace again, and then a sample of what others played.

    That waits until it is a small share of the steps since the time before. The `last` time, the most used instance
    plays the trace, and a new one the sample. Returns what differed, or nothing.
    """
    needed = 1 if last else PLAYED_PER_CHECKED * (2 * sample.longest + RETRACED)
    if sample.steps < needed or (spec.one_instance and not env_pool.has_idle):
        return ""
    episodes = sample.take(2 ** len(trace) // 2 if last else 1)  # as many steps as the probe had
    expected = trace[: RETRACED.bit_length()]
    env_pool.favour_most_used()
    try:
        if expected and trace_of(hashes(env_pool, spec, 2 ** (len(expected) - 1))) != expected:
            return "on the same seeds, the environment no longer does what it did at the start"
        if last and not spec.one_instance:
            with contextlib.suppress(Exception):  # if there is no room for another, a used one has to do
                env_pool.make_spare()
        for episode in episodes:
            with closing(AdaptedWorld(env_pool, spec, 1, episode.guarded)) as world:
                if not world.repeats(episode):
                    return f"the episode with seed {episode.seed} did not repeat from its seed and actions"
    except Exception as error:  # an episode that goes another way can make its actions illegal
        return f"the environment raised {type(error).__name__} when it played an episode again"
    return ""
