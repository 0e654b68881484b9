"""The recipe and sizes that suit an environment, from its spaces and from random play. Its name takes no part."""

from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.settings import Settings
from scrimmage.core.spec import Role, Spec
from scrimmage.nets.design import SMALL_IMAGE, require_bounds
from scrimmage.recipes.context import Context

AUTO = "auto"
LOOKED_AT = 500  # steps of random play
PLATEAU = 4  # evaluations, of about ten


class Choice(NamedTuple):
    recipe: str
    settings: dict[str, Any]
    reason: str
    may_stall: bool = True  # not where the gains come late


def choose(context: Context, settings: Settings) -> Choice:
    spec = context.spec
    choice = _for_several(spec, settings) if len(spec.seats) > 1 else _for_one(context, spec.roles[0])
    # Against a bot, a score levels off long before the play does.
    can_stall = settings.eval_every != 0 and not settings.is_self_play(spec) and choice.may_stall
    return choice._replace(settings=choice.settings | ({"plateau": PLATEAU} if can_stall else {}))


def _for_several(spec: Spec, settings: Settings) -> Choice:
    if settings.rival(spec) != "self":
        return Choice("ppo", {"steps": 2_000_000}, "several agents learn, and not against themselves")
    if spec.needs_mixing:
        return Choice("equilibrium", {}, "a player who is foreseeable can be beaten in this game")
    if spec.rules:
        return Choice("alphazero", {}, "this game hides nothing, and a search can play it ahead")
    return Choice("ppo", {"steps": 2_000_000}, "sides play against each other, and a search cannot play ahead")


def _for_one(context: Context, role: Role) -> Choice:
    actions, seen = role.actions, role.observations
    if context.spec.kind or context.worlds.is_built_in:
        return Choice("ppo", {"steps": 4_000_000}, "its steps cost little")
    if any(field.image and field.size > SMALL_IMAGE for field in seen.fields):
        return Choice("ppo", {"steps": 2_000_000}, "it is seen in large pictures, of which a replay holds few")
    if actions.continuous:
        if actions.options or not _is_bounded(role):
            return Choice("ppo", {}, "its actions are continuous, but unbounded or mixed with choices")
        steps = int(np.clip(2500 * seen.width**2, 50_000, 300_000))
        return Choice("sac", {"steps": steps}, "its actions are continuous and bounded")
    if context.spec.goals:
        return Choice("dqn", {}, "it has goals, and a replay can learn from those that were met by chance")
    if seen.is_discrete:
        return Choice("dqn", {}, "its states are discrete, and their values can be learned one by one", may_stall=False)
    sees_pictures = any(field.image for field in seen.fields)
    if _is_sparse(context):
        reason = "random play nearly always earns the same reward, so it has to explore"
        if sees_pictures:  # random play is a tenth of a run, and must meet many rewards before pictures are told apart
            return Choice("dqn", {"steps": 1_000_000}, reason)
        return Choice("dqn", {}, reason, may_stall=False)
    if sees_pictures:  # with the usual entropy, it settles on the first way to score that it finds
        sizes = {"steps": 5_000_000, "entropy": 0.02}
        return Choice("ppo", sizes, "it is seen in small pictures, which take many steps to read")
    return Choice("ppo", {}, "its actions are discrete, and its rewards tell good from bad")


def _is_bounded(role: Role) -> bool:
    try:
        require_bounds("sac", role)
    except InputError:
        return False
    return True


def _is_sparse(context: Context) -> bool:
    """An episode that ends by itself tells something too."""
    from scrimmage.worlds.repeats import random_play  # which imports Gymnasium

    rewards = []
    endings = 0
    with closing(context.worlds.open(1)[0]) as world:
        for _ in islice(random_play(world, context.spec, [0]), LOOKED_AT):
            rewards.append(world.view.reward[0])
            endings += int(world.view.terminated[0])
    return bool(endings + np.count_nonzero(rewards != np.median(rewards)) < LOOKED_AT / 100)
