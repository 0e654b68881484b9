"""A process's instances of one environment, which are made once and lent to worlds."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from scrimmage.core import generators, pulse
from scrimmage.core.curriculum import Level
from scrimmage.core.errors import InputError
from scrimmage.core.settings import EnvSettings
from scrimmage.worlds.adapter import Adapter
from scrimmage.worlds.gym import GymAdapter
from scrimmage.worlds.zoo import ParallelAdapter, TurnAdapter


def _adapter(env: Any, settings: EnvSettings) -> Adapter:
    zoo = sys.modules.get("pettingzoo")
    if zoo and isinstance(env, zoo.AECEnv):
        return TurnAdapter(env, settings.mask)
    if (zoo and isinstance(env, zoo.ParallelEnv)) or hasattr(env, "possible_agents"):
        return ParallelAdapter(env, settings.mask)
    if hasattr(env, "single_action_space") or hasattr(env, "step_async"):
        raise InputError(
            "env makes a vector environment of a fixed size. Give a single one, or a function that takes num_envs and "
            "makes a Gymnasium VectorEnv. The setting envs says how many games are played."
        )
    if missing := [name for name in ("observation_space", "action_space", "reset", "step") if not hasattr(env, name)]:
        raise InputError(f"env made a {type(env).__name__}, which is no environment: it has no {missing[0]}.")
    return GymAdapter(env, settings.mask, settings.keep_normalizers)


class OtherKindError(Exception):
    """What was made is no environment, but a game that is compiled."""


class EnvPool:
    def __init__(self, make: Callable[[Level], Any], settings: EnvSettings) -> None:
        self._make = make
        self._settings = settings
        self._made: dict[Adapter, Any] = {}
        self._idle: list[Adapter] = []

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def __len__(self) -> int:
        return len(self._made)

    def take(self, level: Level = ()) -> Adapter:
        """One for another level of a curriculum makes way for a new one."""
        fitting = [own for own in self._idle if own.level == level]
        if not fitting:
            if self._idle:
                _close(self._made.pop(self._idle.pop()))
            self.make_spare(level)
        self._idle.remove(taken := (fitting or self._idle)[-1])
        return taken

    def make_spare(self, level: Level = ()) -> None:
        with generators.preserved():  # whether one had to be made must not show in a game
            generators.seed(0)  # so that a constructor that draws a layout draws the same one everywhere
            env = self._make(level)
        if hasattr(env, "blank") and callable(env):
            raise OtherKindError
        if any(env is other for other in self._made.values()):
            raise InputError("env returned the same environment twice.")
        try:
            adapter = _adapter(env, self._settings)
        except BaseException:
            _close(env)
            raise
        adapter.level = level
        self._made[adapter] = env
        self._idle.append(adapter)
        pulse.beat()

    def seen_tallies(self) -> set[str]:
        return {name for adapter in self._idle for name in adapter.seen_tallies}

    def favour_most_used(self) -> None:
        """Has the idle instance that has made the most steps lent next."""
        self._idle.sort(key=lambda adapter: adapter.steps)

    def give(self, adapters: list[Adapter]) -> None:
        self._idle += reversed(adapters)

    def close(self) -> None:
        self._idle.clear()
        while self._made:
            _close(self._made.popitem()[1])


def _close(env: Any) -> None:
    with contextlib.suppress(Exception):  # one that cannot close must not keep the others open
        env.close()
