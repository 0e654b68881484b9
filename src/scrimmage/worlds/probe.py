"""Finding out how an environment behaves, from a fixed amount of random play."""

import contextlib
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scrimmage.core.jobs import Carry
from scrimmage.core.spec import SUCCESS_RATE, Remarks, Spec, cancel_out
from scrimmage.worlds.adapted import AdaptedWorld
from scrimmage.worlds.env_pool import EnvPool
from scrimmage.worlds.hidden import hides_information
from scrimmage.worlds.inspection import Inspection
from scrimmage.worlds.repeats import hashes, random_play, trace_of
from scrimmage.worlds.rules import IF_OPEN, KNOWS_FUTURE, rules_of

SHORT = 32  # steps for the questions that the beginning of an episode settles
REWARD_STEPS = 128
RESTORE_EVERY = 3  # steps


class Survey(NamedTuple):
    spec: Spec
    trace: list[int]  # of an environment that repeats
    remarks: Remarks


def probe(env_pool: EnvPool, steps: int) -> Survey:
    """Plays `steps` twice, and a few more."""
    adapter = env_pool.take()
    env_pool.give([adapter])
    spec = _with_bounds_as_meant(env_pool, adapter.spec)
    first = list[int]()
    inspection = Inspection(adapter, spec)
    with closing(AdaptedWorld(env_pool, spec, 1, guarded=True)) as world:
        adapter.witness = inspection
        try:
            for (shown,) in islice(random_play(world, spec, [0]), steps):
                first.append(shown)
                inspection.stepped()
        finally:
            adapter.witness = None
    remarks = inspection.remarks()
    spec = replace(spec, masked=inspection.masked, mask_path=inspection.mask_path, tables=inspection.tables)
    tallies = dict.fromkeys([*spec.tallies, *[SUCCESS_RATE] * adapter.tells_success])
    spec = replace(spec, mask_attributes=adapter.masks.has_attributes, tallies=tuple(tallies))

    repeats = hashes(env_pool, spec, steps) == first
    short = first[:SHORT]
    saves = repeats and adapter.saves and _restores(env_pool, replace(spec, saves=True), first[: 2 * SHORT])
    cancel = _rewards_cancel(env_pool, spec) if spec.side_count > 1 else False
    spec = replace(spec, competitive=spec.turn_based if cancel is None else cancel, undecided=cancel is None)
    spec = replace(spec, hidden=hides_information(env_pool, spec))
    try:
        env_pool.make_spare()  # which is lent next
        repeats = repeats and hashes(env_pool, spec, len(short)) == short
        one_instance = repeats and hashes(env_pool, spec, len(short), games=2) != short  # the two share their state
    except Exception:
        one_instance = True
    if one_instance and len(env_pool) > 1:
        env_pool.close()
    spec = replace(spec, repeats=repeats, saves=saves, one_instance=one_instance)
    rules, unsearchable = rules_of(env_pool, spec)
    spec = replace(
        spec, rules=rules, unsearchable=unsearchable, hidden=spec.hidden or unsearchable == KNOWS_FUTURE + IF_OPEN
    )
    return Survey(spec, trace_of(first) if repeats else [], remarks)


def _with_bounds_as_meant(env_pool: EnvPool, spec: Spec) -> Spec:
    """Wide bounds on actions are taken for no limit, unless actions of their size earn the best rewards."""
    if not any(role.opens for role in spec.roles) or any(role.actions.has_far_bounds for role in spec.roles):
        return spec

    def best_rewards(own: Spec) -> float:
        with closing(AdaptedWorld(env_pool, own, 1, guarded=True)) as world:
            rewards = [world.view.reward.sum() for _ in islice(random_play(world, own, [0]), REWARD_STEPS)]
        return float(np.sort(rewards)[-REWARD_STEPS // 16 :].mean())

    closed = replace(spec, roles=tuple(replace(role, opens=False) for role in spec.roles))
    with contextlib.suppress(Exception):  # it may not survive such actions
        return closed if best_rewards(closed) > best_rewards(spec) else spec
    return spec


def _rewards_cancel(env_pool: EnvPool, spec: Spec) -> bool | None:
    """Whether one side's gain is the others' loss, by the first rewards of random play. None without any."""
    returns = np.zeros(len(spec.seats))
    first = np.zeros(len(spec.seats))
    with closing(AdaptedWorld(env_pool, spec, 1)) as world:
        for _ in islice(random_play(world, spec, [0]), REWARD_STEPS):
            returns += world.view.reward
            first = first if first.any() else returns.copy()
            # In a turn-based game the seats learn of a reward one by one.
            if returns.any() and (world.view.over[0] or not spec.turn_based):
                break
    if not returns.any() and np.count_nonzero(first) > 1:  # as in Hanabi, where a lost game takes its points back
        returns = first
    return cancel_out(returns.sum(), np.abs(returns).sum()) if returns.any() else None


def _restores(env_pool: EnvPool, spec: Spec, expected: list[int]) -> bool:
    """Whether the environment's own save and restore carry an episode over, again and again."""
    found = list[int]()
    carry = Carry()
    try:
        while len(found) < len(expected):
            with closing(AdaptedWorld(env_pool, spec, 1, guarded=True)) as world:
                world.restore(carry)
                found += [checks[0] for checks in islice(random_play(world, spec, [0], len(found)), RESTORE_EVERY)]
                carry = world.save()
    except Exception:
        return False
    return found[: len(expected)] == expected
