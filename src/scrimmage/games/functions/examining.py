"""What a user's compiled game is like, from some random play."""

import zlib
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from scrimmage.core.curriculum import Level
from scrimmage.core.seeds import derive, episode_seeds
from scrimmage.core.spec import HIDES, Remarks, Rules, Seat, Spec, cancel_out
from scrimmage.games.functions.compiling import users_kernels
from scrimmage.games.functions.game import CompiledGame
from scrimmage.games.functions.world import FunctionWorld
from scrimmage.nets.random import RandomPolicy
from scrimmage.rollout.driver import HERO, LENGTH, Driver

GAMES, MOST_MOVES, COMPARED_MOVES = 256, 500, 24
EFFORT, USUAL_GAMES = 0.05, 64


def users_world(game_at: Callable[[Level], CompiledGame], spec: Spec, games: int) -> FunctionWorld:
    return FunctionWorld(game_at, users_kernels(game_at(()).reset, game_at(()).step), spec, games)


def examine(game_at: Callable[[Level], CompiledGame]) -> tuple[Spec, list[int], Remarks]:
    """Its spec, a hash of what it showed after each step, and what its author should know."""
    game = game_at(())
    names = [f"player_{own}" for own in range(game.players)] if game.players > 1 else ["agent"]
    seats = tuple(Seat(name, name.partition("_")[0], 0) for name in names)
    # Nothing but redoing it can vouch for the state that a stranger saved.
    spec = Spec((game.role,), seats, game.players > 1, time_limit=game.time_limit, saves=True, kind="functions")
    world = users_world(game_at, spec, GAMES)
    view = world.view
    driver = Driver(world, spec, [RandomPolicy(spec)], min(game.time_limit or MOST_MOVES, MOST_MOVES))
    driver.deal(np.arange(GAMES), episode_seeds(0, "play", GAMES)[:, None] * [1, 0, 0], HERO)
    can_copy = game.role.actions.width == 1 and not game.role.actions.continuous
    returns = np.zeros((GAMES, game.players))
    moved = np.zeros(game.players, bool)
    hashes: list[int] = []
    masked = pays_early = chance = hidden = False
    while not view.over.all():
        masked |= not view.mask[view.acting].all()
        moved |= view.acting.reshape(GAMES, -1).any(0)
        if can_copy:
            by_chance, parts = _try_moves(world, compares=len(hashes) < COMPARED_MOVES)
            chance |= by_chance
            hidden |= parts
        driver.step()
        rewards = view.reward.reshape(GAMES, -1)
        returns += rewards
        pays_early |= bool(rewards[~view.over].any())
        hashes.append(zlib.crc32(view.observation.tobytes() + view.reward.tobytes()))

    hidden = hidden if game.hidden is None else game.hidden
    cancels = game.players > 1 and all(cancel_out(own.sum(), np.abs(own).sum()) for own in returns)
    best = {*returns.max(1)[returns.any(1)].tolist()}
    rules = Rules(
        length=float(driver.outcomes[:, LENGTH].mean()),
        effort=EFFORT,
        chance=chance,
        stakes=float(np.abs(returns).max()) or 1.0,
        win=1.0 if best == {1.0} and not pays_early else None,
        zero_sum=cancels and bool(best),
    )
    cure = ". If it hides nothing, give it hidden=False" * (game.hidden is None)
    unsearchable = HIDES + cure if hidden else "" if can_copy else "a move must be one Discrete action"
    spec = replace(spec, competitive=cancels, undecided=game.players > 1 and not best, usual_games=USUAL_GAMES)
    spec = replace(spec, masked=masked, hidden=hidden and game.players > 1, unsearchable=unsearchable)
    refusals = [f"Player {moved.argmin()} never moved. Does step set game.mover?"] * (not moved.all())
    advice = ["Random play earned no reward. Learning will be slow."] * (not best)
    advice += ["The observation never changes. Is it written, and does state have 0.0 for each fraction?"] * (
        not view.observation.any()
    )
    remarks = Remarks(refusals, advice=advice, notes=["It is compiled, with every index checked."])
    return replace(spec, rules=None if unsearchable else rules), hashes, remarks


def _try_moves(world: FunctionWorld, compares: bool) -> tuple[bool, bool]:
    """Whether a move drew on chance, and whether games that look alike went on differently with the same luck."""
    view = world.view
    rows = view.acting.nonzero()[0]
    players = len(world.spec.seats)
    looks = [view.observation[row].tobytes() + view.mask[row].tobytes() + bytes([row % players]) for row in rows]
    legal = [np.flatnonzero(view.mask[row]) for row in rows]
    moves = np.array([own[derive(zlib.crc32(look)) % len(own)] for own, look in zip(legal, looks, strict=True)])
    slots = np.arange(len(rows))
    reached = world.positions(rows // players, len(rows)).play(slots, moves, slots, slots * 0)
    outcomes: dict[bytes, set[bytes]] = {}
    for look, mover, seen, reward in zip(looks if compares else (), *reached[:2], reached.reward, strict=False):
        outcomes.setdefault(look, set()).add(mover.tobytes() + reward.tobytes() + seen.tobytes() * int(mover >= 0))
    return bool(reached.by_chance.any()), any(len(own) > 1 for own in outcomes.values())
