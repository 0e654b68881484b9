"""A process's instances of one environment, which are made once and lent to worlds."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from scrimmage.core import generators, pulse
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
        raise InputError("env makes a vector environment. Give a single one, and set envs=N to play many.")
    if missing := [name for name in ("observation_space", "action_space", "reset", "step") if not hasattr(env, name)]:
        raise InputError(f"env made a {type(env).__name__}, which is no environment: it has no {missing[0]}.")
    return GymAdapter(env, settings.mask, settings.keep_normalizers)


class EnvPool:
    def __init__(self, make: Callable[[], Any], settings: EnvSettings) -> None:
        self._make = make
        self._settings = settings
        self._made: list[Any] = []
        self._idle: list[Adapter] = []

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def __len__(self) -> int:
        return len(self._made)

    def take(self) -> Adapter:
        if not self._idle:
            self.make_spare()
        return self._idle.pop()

    def make_spare(self) -> None:
        generators.seed(0)  # so that a constructor that draws a layout draws the same one everywhere
        env = self._make()
        if any(env is other for other in self._made):
            raise InputError("env returned the same environment twice.")
        self._made.append(env)
        self._idle.append(_adapter(env, self._settings))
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
            with contextlib.suppress(Exception):  # one that cannot close must not keep the others open
                self._made.pop().close()
