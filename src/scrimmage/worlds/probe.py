"""Finding out how an environment behaves, from a fixed amount of random play."""

from contextlib import closing
from itertools import islice

import numpy as np
from msgspec.structs import replace

from scrimmage.core.jobs import Carry
from scrimmage.core.spec import Spec
from scrimmage.worlds.hidden import hides_information
from scrimmage.worlds.host import Host
from scrimmage.worlds.hosted import Hosted
from scrimmage.worlds.repeats import hashes, random_play, trace_of

SHORT = 32  # steps for the questions that the beginning of an episode settles
REWARD_STEPS = 128
RESTORE_EVERY = 3  # steps


def probe(host: Host, steps: int) -> tuple[Spec, list[int]]:
    """Plays `steps` twice, and a few more. Returns the spec, and the trace of an environment that repeats."""
    driver = host.take()
    host.give([driver])
    spec, first = driver.spec, hashes(host, driver.spec, steps)
    repeats, short = hashes(host, spec, steps) == first, first[:SHORT]
    saves = repeats and driver.saves and _restores(host, replace(spec, saves=True), first[: 2 * SHORT])
    competitive, hidden = _competitive(host, spec), hides_information(host, spec)
    try:
        host.make_spare()  # which is lent next
        repeats = repeats and hashes(host, spec, len(short)) == short
        one_instance = repeats and hashes(host, spec, len(short), games=2) != short  # the two share their state
    except Exception:
        one_instance = True
    if one_instance and len(host) > 1:
        host.close()
    found = {"repeats": repeats, "saves": saves, "one_instance": one_instance, "masked": driver.saw_separate_mask}
    return replace(spec, competitive=competitive, hidden=hidden, **found), trace_of(first) if repeats else []


def _competitive(host: Host, spec: Spec) -> bool:
    """Whether random play has rewards that cancel out. Turn-based games without any count too."""
    if spec.side_count < 2:
        return False
    returns = np.zeros(len(spec.seats))
    with closing(Hosted(host, spec, 1)) as world:
        for _ in islice(random_play(world, spec, [0]), REWARD_STEPS):
            returns += world.view.reward
            # In a turn-based game the seats learn of a reward one by one.
            if returns.any() and (world.view.over[0] or not spec.turn_based):
                break
    if not returns.any():
        return spec.turn_based
    return bool(abs(returns.sum()) <= 1e-5 * np.abs(returns).sum())


def _restores(host: Host, spec: Spec, expected: list[int]) -> bool:
    """Whether the environment's own save and restore carry an episode over, again and again."""
    found, carry = list[int](), Carry()
    try:
        while len(found) < len(expected):
            with closing(Hosted(host, spec, 1, guarded=True)) as world:
                world.restore(carry)
                found += [checks[0] for checks in islice(random_play(world, spec, [0], len(found)), RESTORE_EVERY)]
                carry = world.save()
    except Exception:
        return False
    return found[: len(expected)] == expected
