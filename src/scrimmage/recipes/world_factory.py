"""Makes a run's worlds, and keeps those that lanes left alive for their next jobs."""

import contextlib
from functools import cached_property
from typing import Any

from scrimmage.core import computer
from scrimmage.core.errors import InputError, UnusedError
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import Archive, World
from scrimmage.core.settings import EnvSettings
from scrimmage.core.spec import Remarks, Spec
from scrimmage.recipes import code, identity
from scrimmage.recipes.catalogue import is_world, world_maker
from scrimmage.worlds.episodes import Sample

LEAST_PROBED, USUALLY_PROBED, MOST_PROBED = 8, 64, 1024  # steps
STEPS_PER_PROBED = 32


def probed_steps(steps: int) -> int:
    """For a run of so many. A short run may be short because its environment is slow."""
    return min(max(LEAST_PROBED, min(steps, USUALLY_PROBED), steps // STEPS_PER_PROBED), MOST_PROBED)


class WorldFactory:
    spec: Spec  # set by `probe` or `adopt`
    trace: list[int] = []  # likewise: what the environment does under fixed seeds, where that is known
    remarks = Remarks()  # set by `probe`
    other_bits = False  # this machine failed the self-test, so no other's games would replay exactly here

    def __init__(self, settings: EnvSettings, known: code.Code) -> None:
        computer.reuse_freed_memory()
        self._settings = settings
        self._code = known
        self._compiled = world_maker(settings.env, settings.env_args) if is_world(settings.env) else None
        if self._compiled and settings.mask != "auto":
            raise UnusedError("mask", "a built-in world has masks of its own")
        if not settings.env:
            raise InputError("No environment is named. Add env=, for example env=CartPole-v1.")
        self._parked: dict[int, tuple[list[str], World]] = {}
        self._sample = Sample()

    @cached_property
    def env_pool(self) -> Any:
        # Imported here because a learner, and a compiled world, do without Gymnasium.
        from scrimmage.recipes.environments import maker
        from scrimmage.worlds.env_pool import EnvPool

        return EnvPool(maker(self._settings.env, self._settings.env_args, self._code), self._settings)

    @property
    def is_compiled(self) -> bool:
        return bool(self._compiled)

    def probe(self, steps: int = LEAST_PROBED) -> Spec:
        self._close_parked()  # an earlier run's, which may hold the only instance that there can be
        if self._compiled:
            self.spec = self._compiled(1).spec
        else:
            from scrimmage.worlds.probe import probe

            self.spec, self.trace, self.remarks = probe(self.env_pool, steps)
        return self.spec

    def origin(self) -> identity.Origin:
        if self._compiled:
            return identity.origin_of([self._compiled(1)])
        from scrimmage.worlds.adapter import layers_of

        adapter = self.env_pool.take()
        self.env_pool.give([adapter])
        return identity.origin_of(layers_of(adapter.env))

    def unseen_tallies(self) -> list[str]:
        return (
            [] if self._compiled else [name for name in self.spec.tallies if name not in self.env_pool.seen_tallies()]
        )

    def recheck(self, last: bool) -> str:
        """Why the environment does not repeat, if a check is due and finds that."""
        if self._compiled or not self.spec.repeats or self.other_bits:
            return ""
        from scrimmage.worlds.repeats import recheck

        if last:
            self._close_parked()
        return recheck(self.env_pool, self.spec, self._sample, self.trace, last)

    def adopt(self, spec: Spec, trace: list[int]) -> None:
        """Takes what another process's probe found."""
        own = self._compiled(1).spec if self._compiled else spec
        if not own.has_layout_of(spec):
            raise InputError(f"{self._settings.env} has other spaces or agents here than where the run began.")
        self.spec = own
        self.trace = trace

    def _close_parked(self) -> None:
        while self._parked:
            self._parked.popitem()[1][1].close()

    def open(self, games: int, carry: Carry = (), lenient: bool = False) -> tuple[World, bool]:
        names = [blob.name for blob in carry]
        for lane, (parked_names, world) in self._parked.items():
            if parked_names == names:
                del self._parked[lane]  # should the job fail, nobody finds the world half played
                return world, True
        if self._compiled:
            world = self._compiled(games)
        else:
            from scrimmage.worlds.adapted import AdaptedWorld

            if self.spec.one_instance:
                self._close_parked()
            world = AdaptedWorld(self.env_pool, self.spec, games, sample=self._sample)
        return world, world.restore(carry, lenient or self.other_bits)

    def check(self, games: int, carry: Carry) -> None:
        if self._compiled:
            self._compiled(games).check(carry)
        else:
            from scrimmage.worlds.adapted import check_carry

            check_carry(self.spec, games, self._settings.cap(self.spec), carry)

    def archive(self, purpose: str) -> Archive:
        if not (archive := self._compiled and self._compiled(1).archive):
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
        if self._compiled:
            return self._compiled(1).frames_per_second
        from scrimmage.recipes.environments import maker
        from scrimmage.worlds.env_pool import EnvPool

        adapter = self.env_pool.take()
        self.env_pool.give([adapter])
        inner = getattr(adapter.env, "unwrapped", adapter.env)
        metadata = getattr(inner, "metadata", None) or {}
        if mode := next((mode for mode in modes if mode in metadata.get("render_modes", ())), None):
            with contextlib.suppress(AttributeError):
                inner.render_mode = mode  # which is all that can be done if it cannot be made anew with that
            env_pool = EnvPool(
                maker(self._settings.env, self._settings.env_args | {"render_mode": mode}, self._code), self._settings
            )
            with contextlib.suppress(InputError):
                if not self.spec.one_instance:
                    env_pool.make_spare()
                    self.env_pool.close()
                    self.env_pool = env_pool
        return metadata.get("render_fps")

    def close(self) -> None:
        self._parked.clear()
        self._sample = Sample()
        if "env_pool" in vars(self):
            self.env_pool.close()
