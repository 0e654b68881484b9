"""A Gymnasium environment as a game with one seat."""

import inspect
from typing import Any

from gymnasium import wrappers
from msgspec.structs import replace

from scrimmage.core.protocols import View
from scrimmage.core.spec import SUCCESS_RATE, Spec
from scrimmage.worlds.adapter import Adapter, layers_of, reset_values, role_of, step_values, tallies_of
from scrimmage.worlds.goals import Goals, has_goals, success_in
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
        self._layers = layers
        if has_goals(layers, self.spec.roles[0]):
            self.spec = replace(self.spec, goals=True)
        keeps_physics = any(kind.__module__ in _ONE_PHYSICS_WORLD for kind in type(self._inner).__mro__)
        self._renews_physics = keeps_physics and not self._inner.world.bodyCount  # a subclass may rely on its bodies
        # Any other wrapper might hold state that the environment's own save knows nothing of.
        self.saves = (
            all(isinstance(layer, _KNOWN_WRAPPERS) for layer in outer)
            and all(inspect.ismethod(getattr(self._inner, name, None)) for name in ("save", "restore"))
            and not inspect.signature(self._inner.save).parameters
            and not self.spec.goals  # whose episodes are kept by playing them again
        )

    def bind(self, view: View, game: int, spec: Spec) -> None:
        super().bind(view, game, spec)
        self.goals = Goals(self._layers, spec.roles[0]) if spec.goals else None

    def reset(self, seed: int) -> None:
        if self._renews_physics:
            self._inner._destroy()
            self._inner.world = type(self._inner.world)(gravity=tuple(self._inner.world.gravity))
        observation, info = reset_values(self._reset_env(seed))
        self._ask(0, observation, info)
        self._success = 0.0
        self.tells_success |= bool(self.witness) and success_in(info) is not None
        if self.goals:
            self.goals.reset()
            self.goals.note(observation, self.rows.mask[0], info)

    def step(self, moves: list[Any]) -> None:
        observation, reward, terminated, truncated, info = step_values(self.env.step(moves[0]))
        self._pay(0, reward)
        if self._tallies:
            self._count(0, self._with_success(info))
        if terminated or truncated:
            was_cut = isinstance(info, dict) and info.get("TimeLimit.truncated")  # as the old gym said it
            self._end(0, terminated and not was_cut, observation, info)
            self.rows.over[0] = True
        else:
            self._ask(0, observation, info)
        if self.goals:
            self.goals.note(observation, self.rows.mask[0], info, self._rewards[0], self.rows.terminated[0])
        if self.witness and success_in(info) is not None:
            self.tells_success = True

    def _with_success(self, info: Any) -> Any:
        """The tally is given each change, so that it adds up to what the last step said, however the episode ends."""
        if SUCCESS_RATE not in self._tallies or (said := success_in(info)) is None or SUCCESS_RATE in info:
            return info
        before = self._success
        self._success = float(bool(said))
        return {**info, SUCCESS_RATE: self._success - before}

    def save(self) -> Any:
        elapsed = [limit._elapsed_steps for limit in self._limits]
        return (
            self._inner.save(),
            self._inner.np_random.bit_generator.state,
            elapsed,
            *[self._success] * bool(self._success),
        )

    def restore(self, saved: Any) -> None:
        state, self._inner.np_random.bit_generator.state, elapsed, *success = saved
        self._success = sum(success, 0.0)
        self._inner.restore(state)
        for limit, steps in zip(self._limits, elapsed, strict=True):
            limit._elapsed_steps = steps
