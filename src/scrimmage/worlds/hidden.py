"""Whether a turn-based game keeps a deal or a move from a player, as far as its beginning shows."""

from contextlib import closing

import numpy as np

from scrimmage.core.protocols import Turn
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.spec import Spec
from scrimmage.nets.random import RandomPolicy
from scrimmage.worlds.adapted import AdaptedWorld
from scrimmage.worlds.adapter import declared
from scrimmage.worlds.env_pool import EnvPool

TRIES = 16
DEALS = 6  # in each of which a first move has to be hidden, since bad luck may undo any move
MOST_COLUMNS = 2**16
_GAME = np.array([0])


def hides_information(env_pool: EnvPool, spec: Spec) -> bool:
    if not spec.turn_based or spec.side_count < 2:
        return False
    seeds = episode_seeds(0, "play", (TRIES, 1))
    with closing(AdaptedWorld(env_pool, spec, 1, guarded=True)) as world:
        if (said := declared(world.adapters[0].env, "hidden_information")) is not None:
            return bool(said)
        try:
            return _hides_deal(world, spec, seeds) or all(_hides_move(world, spec, seed) for seed in seeds[:DEALS])
        except Exception:  # not every game can be observed out of turn
            return False


def _hides_deal(world: AdaptedWorld, spec: Spec, seeds: np.ndarray) -> bool:
    """Each of two sides is shown something that varies from deal to deal in a way that nothing shown to the other does.

    Views of one open table differ only in the order of their columns and in the values that stand for each thing.
    """
    seats = 0, int(np.argmax(spec.sides != spec.sides[0]))
    views = []
    for seed in seeds:
        world.reset(_GAME, seed)
        views.append([seen_by(world, spec, seat) for seat in seats])
    first, second = (_patterns(np.array(own)) for own in zip(*views, strict=True))
    return bool(first - second and second - first)


def _patterns(views: np.ndarray) -> set[bytes]:
    """For each column of [deals, columns] that varies: in which pairs of deals it is equal."""
    varying = views[:, (views != views[0]).any(0)].T[:MOST_COLUMNS]
    return {(column[:, None] == column).tobytes() for column in varying}


def _hides_move(world: AdaptedWorld, spec: Spec, seed: np.ndarray) -> bool:
    """The second player is shown the same, whatever the first one did."""
    moves = set()
    views = set()
    view = world.view
    for key in range(TRIES):
        world.reset(_GAME, seed)
        mover = np.flatnonzero(view.acting)
        turn = Turn(view.observation[mover], view.mask[mover], np.empty((1, 0)), mover, np.array([key]), _GAME)
        actions = np.zeros((len(spec.seats), spec.action_width), np.float32)
        actions[mover] = RandomPolicy(spec).act(turn).action
        world.step(actions)
        if (following := np.flatnonzero(view.acting & (spec.sides != spec.sides[mover]))).size:
            moves.add(actions.tobytes())
            views.add(view.observation[following].tobytes() + view.mask[following].tobytes())
    return len(moves) > 1 and len(views) == 1


def seen_by(world: AdaptedWorld, spec: Spec, seat: int) -> np.ndarray:
    """A seat's observation without its mask, which many games fill in only for the player to move."""
    layout = spec.role(seat).observations
    adapter = world.adapters[0]
    row = np.zeros(layout.width, np.float32)
    layout.write(adapter.observation(seat), row)
    return np.concatenate([row[field.columns] for field in layout.fields if field.path != spec.mask_path])
