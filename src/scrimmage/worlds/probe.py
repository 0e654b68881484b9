"""Finding out how an environment behaves, from a little random play."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice

import numpy as np
from msgspec.structs import replace

from scrimmage.core.protocols import Turn
from scrimmage.core.seeds import episode_seeds, stream
from scrimmage.core.spec import Spec
from scrimmage.nets.random import RandomPolicy
from scrimmage.worlds.host import Host
from scrimmage.worlds.hosted import Hosted

MOST_STEPS = 64
ENOUGH_SECONDS = 0.25


def random_play(world: Hosted, spec: Spec, lines: list[int], start: int = 0) -> Iterator[list[int]]:
    """Steps for ever, yielding each game's hash. A game's seeds and actions follow from its number in `lines`."""
    policy, view, seats = RandomPolicy(spec), world.view, np.tile(np.arange(len(spec.seats)), len(lines))
    for tick in count(start):
        if len(games := np.flatnonzero(view.over)):
            world.reset(games, np.concatenate([episode_seeds(2 * tick + lines[game], "play", 1) for game in games]))
        keys = np.concatenate([stream(line, tick).integers(2**63, size=len(spec.seats)) for line in lines])
        rows = np.flatnonzero(view.acting)
        turn = Turn(
            view.observation[rows],
            view.mask[rows],
            np.empty((len(rows), 0)),
            seats[rows],
            keys[rows],
            np.zeros_like(rows),
        )
        actions = np.zeros((len(seats), spec.action_width), np.float32)
        actions[rows] = policy.act(turn).action
        world.step(actions)
        yield world.checks.tolist()


def probe(host: Host) -> Spec:
    driver = host.take()
    host.give([driver])
    spec = replace(driver.spec, competitive=_competitive(host, driver.spec))

    def trace(*lines: int) -> list[int]:
        with closing(Hosted(host, spec, len(lines), guarded=True)) as world:
            return [checks[0] for checks in islice(random_play(world, spec, list(lines)), len(first))]

    # The clock only shortens the search for faults in a slow environment.
    first: list[int] = []
    with closing(Hosted(host, spec, 1, guarded=True)) as world:
        began = time.monotonic()
        for checks in islice(random_play(world, spec, [0]), MOST_STEPS):
            first.append(checks[0])
            if len(first) >= 2 and time.monotonic() - began > ENOUGH_SECONDS:
                break
    repeats = trace(0) == first
    saves = repeats and driver.saves and _restores(host, replace(spec, saves=True), first)

    try:
        host.make_spare()  # which is lent next
        fresh_repeats = repeats and trace(0) == first
        one_instance = fresh_repeats and trace(0, 1) != first  # the two share their state
    except Exception:
        fresh_repeats, one_instance = repeats, True
    if one_instance and len(host) > 1:
        host.close()
    return replace(spec, repeats=fresh_repeats, saves=saves, one_instance=one_instance, masked=driver.saw_separate_mask)


def _competitive(host: Host, spec: Spec) -> bool:
    """Whether random play has rewards that cancel out. Turn-based games without any count too."""
    if spec.side_count < 2:
        return False
    returns = np.zeros(len(spec.seats))
    with closing(Hosted(host, spec, 1)) as world:
        for _ in islice(random_play(world, spec, [0]), 2 * MOST_STEPS):
            returns += world.view.reward
            # In a turn-based game the seats learn of a reward one by one.
            if returns.any() and (world.view.over[0] or not spec.turn_based):
                break
    if not returns.any():
        return spec.turn_based
    return bool(abs(returns.sum()) <= 1e-5 * np.abs(returns).sum())


def _restores(host: Host, spec: Spec, expected: list[int]) -> bool:
    """Whether the environment's own save and restore carry an episode over."""
    half = len(expected) // 2
    try:
        with closing(Hosted(host, spec, 1, guarded=True)) as world:
            list(islice(random_play(world, spec, [0]), half))
            carry = world.save()
        with closing(Hosted(host, spec, 1, guarded=True)) as world:
            world.restore(carry)
            rest = islice(random_play(world, spec, [0], half), len(expected) - half)
            return [checks[0] for checks in rest] == expected[half:]
    except Exception:
        return False
