"""A Gymnasium environment as a game with one seat."""

import inspect
from typing import Any

from gymnasium import wrappers

from scrimmage.core.spec import Spec
from scrimmage.worlds.driver import Driver, layers_of, reset_values, role_of, step_values, tallies_of

_KNOWN_WRAPPERS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
# These keep one Box2D world for life, whose contact order depends on every earlier episode.
_ONE_PHYSICS_WORLD = {"gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing"}


class GymDriver(Driver):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        *outer, self._inner = layers = layers_of(env)
        self._limits: list[Any] = [layer for layer in outer if isinstance(layer, wrappers.TimeLimit)]
        self._masks = next(filter(callable, (getattr(layer, "action_masks", None) for layer in layers)), None)
        time_limit = min((limit._max_episode_steps for limit in self._limits), default=None)
        self.spec = Spec.single(role_of(env.observation_space, env.action_space), time_limit, tallies_of(self._inner))
        keeps_physics = any(kind.__module__ in _ONE_PHYSICS_WORLD for kind in type(self._inner).__mro__)
        self._renews_physics = keeps_physics and not self._inner.world.bodyCount  # a subclass may rely on its bodies
        # Any other wrapper might hold state that the environment's own save knows nothing of.
        self.saves = (
            all(isinstance(layer, _KNOWN_WRAPPERS) for layer in outer)
            and all(inspect.ismethod(getattr(self._inner, name, None)) for name in ("save", "restore"))
            and not inspect.signature(self._inner.save).parameters
        )

    def reset(self, seed: int) -> None:
        if self._renews_physics:
            self._inner._destroy()
            self._inner.world = type(self._inner.world)(gravity=tuple(self._inner.world.gravity))
        observation, info = reset_values(self._reset_env(seed))
        self._ask(0, observation, info, self._masks)

    def step(self, moves: list[Any]) -> None:
        observation, reward, terminated, truncated, info = step_values(self.env.step(moves[0]))
        self._pay(0, reward)
        if self.spec.tallies:
            self._count(0, info)
        if terminated or truncated:
            self._end(0, terminated, observation, info, self._masks)
            self.rows.over[0] = True
        else:
            self._ask(0, observation, info, self._masks)

    def save(self) -> Any:
        elapsed = [limit._elapsed_steps for limit in self._limits]
        return self._inner.save(), self._inner.np_random.bit_generator.state, elapsed

    def restore(self, saved: Any) -> None:
        state, self._inner.np_random.bit_generator.state, elapsed = saved
        self._inner.restore(state)
        for limit, steps in zip(self._limits, elapsed, strict=True):
            limit._elapsed_steps = steps
