"""What the adapters share: one environment, writing what it shows into one game's rows of a view."""

import contextlib
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from scrimmage.core.errors import ContractError
from scrimmage.core.protocols import View
from scrimmage.core.sketch import sketch
from scrimmage.core.spaces import from_gymnasium
from scrimmage.core.spec import Role, Spec

MASK_KEY = "action_mask"
MOST_REWARD = 1e33  # so that the longest n-step return fits a float32


def role_of(observation_space: Any, action_space: Any) -> Role:
    role = Role(from_gymnasium(observation_space, "observation"), from_gymnasium(action_space, "action"))
    _ = role.observations, role.actions  # building the layouts checks their sizes
    return role


def tallies_of(env: Any) -> tuple[str, ...]:
    names = (getattr(env, "metadata", None) or {}).get("tallies", ())
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise ContractError(f'metadata["tallies"] is {names!r:.80}, but must be a list of names.')
    if taken := {"return", "length", "episodes", "steps", "improved", "learning_rate", "epsilon"}.intersection(names):
        raise ContractError(f"A tally cannot be called {taken.pop()}, which is one of the metrics.")
    return tuple(names)


def layers_of(env: Any) -> list[Any]:
    """Its wrappers, from the outside in, and then the environment itself."""
    layers = [env]
    while getattr(layers[-1], "unwrapped", layers[-1]) is not layers[-1] and hasattr(layers[-1], "env"):
        layers.append(layers[-1].env)
    return layers


def mask_in(observation: Any) -> Any:
    return observation.get(MASK_KEY) if isinstance(observation, Mapping) else None


class Driver(ABC):
    spec: Spec
    rows: View
    saves = False
    promised = False  # while inspected, it set a reward, which it may still have failed to pay

    def __init__(self, env: Any) -> None:
        self.env = env
        self.steps = 0  # that this instance has made
        self.saw_separate_mask = False
        self.inspect: Callable[[int, Any], None] | None = None  # is shown each seat's raw observations
        self._masked = False

    def bind(self, view: View, game: int) -> None:
        rows = slice(game * len(self.spec.seats), (game + 1) * len(self.spec.seats))
        self.rows = View(
            view.observation[rows], view.mask[rows], view.acting[rows], view.reward[rows], view.tally[rows],
            view.terminated[rows], view.truncated[rows], view.kin[rows], view.over[game : game + 1],
        )  # fmt: skip
        self._roles = [self.spec.role(seat) for seat in range(len(self.spec.seats))]
        self._observations = list(self.rows.observation)

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def step(self, moves: list[Any]) -> None:
        """Takes each seat's action, or None. The rows' flags and rewards have been cleared."""

    def picture(self) -> np.ndarray | str | None:
        """What the environment renders, or else the first seat's observation if that is an image."""
        if (drawn := self._rendered()) is not None:
            return drawn
        layout = self._roles[0].observations
        for field in layout.fields:
            if (image := field.image) and field.leaf.dtype == "uint8" and image.channels in (1, 3):
                pixels = field.read(self.rows.observation[:1]).reshape(-1, image.channels * image.height * image.width)[
                    -1
                ]
                if not image.channels_last:
                    pixels = pixels.reshape(image.channels, -1).T
                return pixels.reshape(image.height, image.width, -1)
        return None

    def text(self, seat: int) -> str:
        drawn = self._rendered()
        return drawn if isinstance(drawn, str) else sketch(self.observation(seat), self._roles[seat].actions.options)

    def _rendered(self) -> Any:
        with contextlib.suppress(NotImplementedError):
            if hasattr(self.env, "render") and getattr(self.env, "render_mode", None) != "human":
                with warnings.catch_warnings(action="ignore"):  # that it has no render mode
                    return self.env.render()
        return None

    def observation(self, seat: int) -> Any:
        """What a seat sees now, in its own space."""
        return self._roles[seat].observations.read_one(self._observations[seat])

    def _reset_env(self, seed: int) -> Any:
        try:
            return self.env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
            raise ContractError(f"The environment needs reset(self, *, seed=None, options=None): {error}.") from None

    def _show(self, seat: int, observation: Any) -> None:
        if self.inspect:
            self.inspect(seat, observation)
        self._roles[seat].observations.write(observation, self._observations[seat])

    def _ask(self, seat: int, observation: Any, info: Any, masks: Callable[[], Any] | None) -> None:
        """Shows a seat its observation and its legal actions, and has it act in the next step."""
        self._show(seat, observation)
        self.rows.acting[seat] = True
        self._mask(seat, observation, info, masks)

    def _mask(self, seat: int, observation: Any, info: Any, masks: Callable[[], Any] | None) -> None:
        actions = self._roles[seat].actions
        if not actions.options:
            return
        mask = None if type(observation) is np.ndarray else mask_in(observation)
        if mask is None:
            mask = info.get(MASK_KEY) if isinstance(info, dict) else None
            if mask is None and masks:
                mask = masks()
            self.saw_separate_mask |= mask is not None
        if mask is not None:
            self._masked = True
            actions.write_mask(mask, self.rows.mask[seat])
        elif self._masked:
            self.rows.mask[seat] = True

    def _pay(self, seat: int, reward: Any) -> None:
        try:
            reward = reward if type(reward) is float else float(np.asarray(reward).item())
        except (TypeError, ValueError, OverflowError):
            raise ContractError(f"The reward is {reward!r:.80}, but must be one number.") from None
        if MOST_REWARD < abs(reward) < math.inf:
            raise ContractError(f"The reward is {reward:g}. Beyond {MOST_REWARD:g} returns overflow, so scale it down.")
        self.rows.reward[seat] += reward

    def _count(self, seat: int, info: Any) -> None:
        for column, name in enumerate(self.spec.tallies):
            try:
                self.rows.tally[seat, column] += float(info.get(name, 0))
            except (AttributeError, TypeError, ValueError):
                raise ContractError(f"The tally {name} must be one number in the step's info.") from None

    def _end(self, seat: int, terminated: Any, observation: Any, info: Any, masks: Callable[[], Any] | None) -> None:
        if terminated or observation is None:
            self.rows.terminated[seat] = True
        else:
            self.rows.truncated[seat] = True
            self._show(seat, observation)
            try:  # the value of the last observation is that of its best legal action
                self._mask(seat, observation, info, masks)
            except Exception:  # but no environment has to know which those are once it has ended
                self.rows.mask[seat] = True


def unpacked(returned: Any, method: str, *names: str) -> Any:
    if not isinstance(returned, (tuple, list)) or len(returned) != len(names):
        found = f"{len(returned)} values" if isinstance(returned, tuple) else f"a {type(returned).__name__}"
        raise ContractError(f"The environment's {method} returned {found}, but must return ({', '.join(names)}).")
    return returned


def reset_values(returned: Any) -> Any:
    return unpacked(returned, "reset", "observation", "info")


def step_values(returned: Any) -> Any:
    return unpacked(returned, "step", "observation", "reward", "terminated", "truncated", "info")
