"""A Gymnasium environment as a game with one seat."""

import inspect
from typing import Any

from gymnasium import wrappers

from scrimmage.core.spec import Spec
from scrimmage.worlds.adapter import Adapter, layers_of, reset_values, role_of, step_values, tallies_of
from scrimmage.worlds.wrappers import tap_dict, without_normalisers

_KNOWN_WRAPPERS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
# These keep one Box2D world for life, whose contact order depends on every earlier episode.
_ONE_PHYSICS_WORLD = {"gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing"}


class GymAdapter(Adapter):
    def __init__(self, env: Any, mask: str, keeps_normalisers: bool) -> None:
        env, left_out = (env, []) if keeps_normalisers else without_normalisers(env)
        if left_out:
            self.notes = (
                f"{', '.join(left_out)}: left out. The agent scales what it sees, so give it raw observations.",
            )
        tap = tap_dict(env)
        super().__init__(env, mask)
        self.masks.hidden = tap
        *outer, self._inner = layers = layers_of(env)
        self._limits: list[Any] = [layer for layer in outer if isinstance(layer, wrappers.TimeLimit)]
        time_limit = min((limit._max_episode_steps for limit in self._limits), default=None)
        self.spec = Spec.single(role_of(env.observation_space, env.action_space), time_limit, tallies_of(layers))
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
        self._ask(0, observation, info)

    def step(self, moves: list[Any]) -> None:
        observation, reward, terminated, truncated, info = step_values(self.env.step(moves[0]))
        self._pay(0, reward)
        if self._tallies:
            self._count(0, info)
        if terminated or truncated:
            was_cut = isinstance(info, dict) and info.get("TimeLimit.truncated")  # as the old gym said it
            self._end(0, terminated and not was_cut, observation, info)
            self.rows.over[0] = True
        else:
            self._ask(0, observation, info)

    def save(self) -> Any:
        elapsed = [limit._elapsed_steps for limit in self._limits]
        return self._inner.save(), self._inner.np_random.bit_generator.state, elapsed

    def restore(self, saved: Any) -> None:
        state, self._inner.np_random.bit_generator.state, elapsed = saved
        self._inner.restore(state)
        for limit, steps in zip(self._limits, elapsed, strict=True):
            limit._elapsed_steps = steps
