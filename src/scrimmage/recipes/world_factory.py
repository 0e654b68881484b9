"""Makes a run's worlds, and keeps those that lanes left alive for their next jobs."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from scrimmage.core import computer
from scrimmage.core.curriculum import PARTS, Level, checked_level, courses_of
from scrimmage.core.errors import InputError, UnusedError
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import Archive, World
from scrimmage.core.settings import EnvSettings
from scrimmage.core.spec import Remarks, Spec
from scrimmage.games.functions import examining
from scrimmage.games.functions.game import CompiledGame
from scrimmage.recipes import code, identity
from scrimmage.recipes.catalogue import is_world, world_maker
from scrimmage.recipes.wrapping import wrapped
from scrimmage.worlds.episodes import Sample

LEAST_PROBED, USUALLY_PROBED, MOST_PROBED = 8, 64, 1024  # steps
STEPS_PER_PROBED = 32


def probed_steps(steps: int) -> int:
    """For a run of so many. A short run may be short because its environment is slow."""
    return min(max(LEAST_PROBED, min(steps, USUALLY_PROBED), steps // STEPS_PER_PROBED), MOST_PROBED)


class WorldFactory:
    """A built-in world, a vector environment and a compiled game step many games. Other environments are pooled.

    Much is imported late, because a learner and a built-in world do without Gymnasium.
    """

    spec: Spec  # set by `probe` or `adopt`
    trace: list[int] = []  # likewise: what the environment does under fixed seeds, where that is known
    remarks = Remarks()  # set by `probe`
    other_bits = False  # this machine failed the self-test, so no other's games would replay exactly here
    level: Level = ()

    def __init__(self, settings: EnvSettings, known: code.Code) -> None:
        computer.reuse_freed_memory()
        self._settings = settings
        self._code = known
        self._curriculum = getattr(settings, "curriculum", {})
        self._built_in = world_maker(settings.env, settings.env_args) if is_world(settings.env) else None
        if self._built_in and settings.mask != "auto":
            raise UnusedError("mask", "a built-in world has masks of its own")
        if self._built_in and (settings.wrappers or self._curriculum):
            raise InputError(f"{settings.env} is built in, so it takes neither wrappers nor a curriculum.")
        if not settings.env:
            raise InputError("No environment is named. Add env=, for example env=CartPole-v1.")
        self._parked: dict[int, tuple[list[str], World]] = {}
        self._sample = Sample()
        self._shown_as: dict[str, str] = {}
        self._game_at = cache(self._make_game)

    @cached_property
    def _construct(self) -> Callable[[dict[str, Any]], Any]:
        from scrimmage.recipes.environments import maker

        return maker(self._settings.env, self._code)

    def _make(self, level: Level, **more: Any) -> Any:
        env = self._construct(self._settings.arguments(level) | self._shown_as | more)
        return wrapped(env, self._settings.wrappers, self._code)

    def _make_vector(self, games: int, level: Level) -> Any:
        return self._make(level, num_envs=games)

    def _make_game(self, level: Level) -> CompiledGame:
        game: CompiledGame = self._make(level)
        final = self._game_at(()) if level else game
        traits = ((own.reset, own.step, own.blank.dtype, own.time_limit) for own in (game, final))
        if len(set(traits)) > 1:
            raise InputError("A curriculum may change only the values in a compiled game's state.")
        return game

    @cached_property
    def env_pool(self) -> Any:
        from scrimmage.worlds.env_pool import EnvPool

        return EnvPool(self._make, self._settings)

    @property
    def is_built_in(self) -> bool:
        return bool(self._built_in)

    @property
    def is_pooled(self) -> bool:
        return not self._built_in and not self.spec.kind

    def _world(self, games: int) -> Any:
        if self._built_in:
            return self._built_in(games)
        if self.spec.kind == "functions":
            return examining.users_world(self._game_at, self.spec, games)
        from scrimmage.worlds.adapted import AdaptedWorld
        from scrimmage.worlds.vector import VectorWorld

        if self.spec.kind == "vector":
            return VectorWorld(self._make_vector, self._settings, self.spec, games)
        if self.spec.one_instance:
            self._close_parked()
        return AdaptedWorld(self.env_pool, self.spec, games, sample=self._sample)

    def probe(self, steps: int = LEAST_PROBED) -> Spec:
        self._close_parked()  # an earlier run's, which may hold the only instance that there can be
        if self._built_in:
            self.spec = self._built_in(1).spec
            return self.spec
        from scrimmage.recipes.environments import factory_of, is_vector
        from scrimmage.worlds import probe, vector
        from scrimmage.worlds.env_pool import OtherKindError
        from scrimmage.worlds.repeats import trace_of

        if is_vector(factory_of(self._settings.env, self._code), self._settings.env_args):
            self.spec, self.trace, self.remarks = vector.probe(self._make_vector, self._settings, steps)
        else:
            try:
                self.spec, self.trace, self.remarks = probe.probe(self.env_pool, steps)
            except OtherKindError:
                if self._settings.mask != "auto":
                    raise UnusedError("mask", "a compiled game has masks of its own") from None
                self.spec, hashes, self.remarks = examining.examine(self._game_at)
                self.trace = trace_of(hashes)
        self._try_levels()
        return self.spec

    def _try_levels(self) -> None:
        """So that a curriculum fails now, and not in the middle of its run."""
        lasts = [course.last for course in courses_of(self._curriculum).values()]
        for point in range(0, max(lasts, default=0), PARTS):
            with contextlib.closing(self._world(1)) as world:
                world.level = tuple(min(point, last) for last in lasts)
                world.reset(np.array([0]), np.array([0]))

    def origin(self) -> identity.Origin:
        if self._built_in:
            return identity.origin_of([self._built_in(1)])
        if self.spec.kind == "functions":
            return identity.Origin()
        with self._instance() as layers:
            return identity.origin_of(layers)

    @contextlib.contextmanager
    def _instance(self) -> Iterator[list[Any]]:
        """The layers of an environment."""
        from scrimmage.worlds.adapter import layers_of

        with contextlib.closing(self._world(1)) as world:
            yield layers_of(world.adapters[0].env if self.is_pooled else world.env)

    def unseen_tallies(self) -> list[str]:
        return [name for name in self.spec.tallies if self.is_pooled and name not in self.env_pool.seen_tallies()]

    def recheck(self, last: bool) -> str:
        """Why the environment does not repeat, if a check is due and finds that."""
        if not self.is_pooled or not self.spec.repeats or self.other_bits:
            return ""
        from scrimmage.worlds.repeats import recheck

        if last:
            self._close_parked()
        return recheck(self.env_pool, self.spec, self._sample, self.trace, last)

    def adopt(self, spec: Spec, trace: list[int]) -> None:
        """Takes what another process's probe found."""
        own = self._built_in(1).spec if self._built_in else spec
        if not own.has_layout_of(spec):
            raise InputError(f"{self._settings.env} has other spaces or agents here than where the run began.")
        self.spec = own
        self.trace = trace

    def _close_parked(self) -> None:
        while self._parked:
            self._parked.popitem()[1][1].close()

    def open(self, games: int, carry: Carry = (), lenient: bool = False) -> tuple[World, bool]:
        names = [blob.name for blob in carry]
        lane = next((lane for lane, (parked, _) in self._parked.items() if parked == names), None)
        # Should the job fail, nobody finds the world half played.
        world: Any = self._world(games) if lane is None else self._parked.pop(lane)[1]
        world.level = self.level
        return world, lane is not None or world.restore(carry, lenient or self.other_bits)

    def check(self, games: int, carry: Carry) -> None:
        if self._built_in or self.spec.kind == "functions":
            self._world(games).check(carry)
            return
        from scrimmage.worlds import adapted, vector

        check_carry = adapted.check_carry if self.is_pooled else vector.check_carry
        check_carry(self.spec, games, self._settings.cap(self.spec), carry, partial(checked_level, self._curriculum))

    def archive(self, purpose: str) -> Archive:
        if not (archive := self._built_in and self._built_in(1).archive):
            raise InputError(f"{purpose} needs a world whose games have a file format, as builtin:mahjong's have.")
        return archive

    def park(self, lane: int, world: World) -> Carry:
        if lane in self._parked:
            self._parked[lane][1].close()
        carry = world.save()
        self._parked[lane] = [blob.name for blob in carry], world
        return carry

    def show_as(self, *modes: str) -> float | None:
        """Has environments draw in the first of these modes that they offer. Returns their frames a second."""
        if self._built_in or self.spec.kind == "functions":
            return self._world(1).frames_per_second
        with self._instance() as layers:
            metadata = getattr(layers[-1], "metadata", None) or {}
        if mode := next((mode for mode in modes if mode in metadata.get("render_modes", ())), None):
            with contextlib.suppress(AttributeError):
                layers[-1].render_mode = mode  # which is all that can be done if it cannot be made anew with that
            self._shown_as = {} if self.spec.one_instance else {"render_mode": mode}
            try:
                if self._shown_as:
                    self._make((), **{} if self.is_pooled else {"num_envs": 1}).close()
                    self.env_pool.close()
            except InputError:
                self._shown_as = {}
        return metadata.get("render_fps")

    def close(self) -> None:
        if hasattr(self, "spec") and self.spec.kind == "vector":
            self._close_parked()
        self._parked.clear()
        self._sample = Sample()
        if "env_pool" in vars(self):
            self.env_pool.close()
