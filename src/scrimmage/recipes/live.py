"""A game that a user is playing in their own program, as a world of one game for an agent to look at."""

import sys
from typing import Any

from scrimmage.core.errors import InputError
from scrimmage.core.protocols import World
from scrimmage.core.settings import EnvSettings
from scrimmage.core.spec import Spec
from scrimmage.recipes.world_factory import LEAST_PROBED
from scrimmage.worlds.spiel.world import SpielWorld

NOT_ASKED = "No player has to move in this game: it is over, or waits for chance or for step(None)."


def is_game(thing: Any) -> bool:
    kinds = (
        getattr(sys.modules.get(module), name, None)
        for module, name in (("pyspiel", "State"), ("pettingzoo", "AECEnv"))
    )
    return any(kind and isinstance(thing, kind) for kind in kinds)


class LiveGames:
    """Nothing here steps the user's game. Each kind of game is probed once, in copies, if it is to be searched."""

    def __init__(self, mask: str, searches: bool) -> None:
        self._settings = EnvSettings(mask=mask)
        self._searches = searches
        self._specs: dict[Any, Spec] = {}

    def world(self, game: Any) -> tuple[World, Spec]:
        if hasattr(game, "agent_iter"):
            return self._of_zoo(game)
        world = SpielWorld.showing([game])
        if not world.view.acting.any():
            raise InputError(NOT_ASKED)
        return world, world.spec

    def _of_zoo(self, env: Any) -> tuple[World, Spec]:
        from scrimmage.worlds.adapted import AdaptedWorld
        from scrimmage.worlds.adapter import layers_of
        from scrimmage.worlds.env_pool import EnvPool

        if not getattr(env, "agents", None) or any(env.last(False)[2:4]):
            raise InputError(NOT_ASKED)
        env_pool = EnvPool(lambda _: env, self._settings)
        adapter: Any = env_pool.take()
        env_pool.give([adapter])
        if (kind := (*map(type, layers_of(env)), adapter.spec)) not in self._specs:
            self._specs[kind] = self._probe(env) if self._searches else adapter.spec
        world = AdaptedWorld(env_pool, spec := self._specs[kind], 1)
        adapter.join()
        return world, spec

    def _probe(self, env: Any) -> Spec:
        from scrimmage.worlds.copies import copied
        from scrimmage.worlds.env_pool import EnvPool
        from scrimmage.worlds.probe import probe

        try:
            frozen = copied(env, 0)
        except Exception as error:
            raise InputError(
                f"The agent looks ahead in copies of the game, but it cannot be copied: {error}."
            ) from error
        return probe(EnvPool(lambda _: copied(frozen, 0), self._settings), LEAST_PROBED).spec
