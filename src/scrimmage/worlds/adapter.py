"""What the adapters share: one environment, writing what it shows into one game's rows of a view."""

import contextlib
import copy
import math
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from scrimmage.core.curriculum import Level
from scrimmage.core.errors import ContractError
from scrimmage.core.protocols import View
from scrimmage.core.sketch import sketch
from scrimmage.core.spaces import from_gymnasium
from scrimmage.core.spec import Role, Spec
from scrimmage.worlds.goals import Goals
from scrimmage.worlds.masks import Masks, Source

_METRICS = frozenset({"return", "length", "episodes", "steps", "improved", "learning_rate", "epsilon", "capped"})
MOST_REWARD = 1e33  # so that the longest n-step return fits a float32


def role_of(observation_space: Any, action_space: Any) -> Role:
    role = Role(from_gymnasium(observation_space, "observation"), from_gymnasium(action_space, "action"))
    _ = role.observations, role.actions  # building the layouts checks their sizes
    return replace(role, opens=role.actions.has_wide_bounds)


def tallies_of(layers: list[Any]) -> tuple[str, ...]:
    """Those that the environment or any of its wrappers names."""
    found: dict[str, None] = {}
    for layer in reversed(layers):
        names = (getattr(layer, "metadata", None) or {}).get("tallies", ())
        if not isinstance(names, list | tuple) or not all(isinstance(own, str) and own.isidentifier() for own in names):
            raise ContractError(f'metadata["tallies"] is {names!r:.80}, but must be a list of names.')
        found |= dict.fromkeys(names)
    if taken := _METRICS.intersection(found):
        raise ContractError(f"A tally cannot be called {min(taken)}, which is one of the metrics.")
    return tuple(found)


def declared(env: Any, name: str) -> Any:
    """In the metadata of the environment or of a wrapper; or None."""
    tables = (getattr(layer, "metadata", None) or {} for layer in layers_of(env))
    return next((table[name] for table in tables if name in table), None)


def layers_of(env: Any) -> list[Any]:
    """Its wrappers, from the outside in, and then the environment itself."""
    layers = [env]
    while getattr(layers[-1], "unwrapped", layers[-1]) is not layers[-1] and hasattr(layers[-1], "env"):
        layers.append(layers[-1].env)
    inner = getattr(env, "unwrapped", env)
    return layers if inner is layers[-1] else [*layers, inner]


class Witness(Protocol):
    """Is shown what an environment returns, before it is turned into rows."""

    def asked(self, seat: int, observation: Any, info: Any, mask: Source | None) -> None: ...

    def promised(self, seat: int) -> None:
        """A turn-based game has set a reward, which it may still fail to pay."""

    def note(self, advice: str) -> None: ...

    def reset_is_over(self) -> None: ...


class Originals(NamedTuple):
    """For each seat, what the environment gave, of which rows keep only float32."""

    observations: list[Any]  # the latest
    rewards: np.ndarray  # since they were last cleared


class Adapter(ABC):
    spec: Spec
    rows: View
    saves = False
    level: Level = ()  # of a curriculum, that its environment was made for
    tells_success = False  # its infos have been seen to
    goals: Goals | None = None
    notes: tuple[str, ...] = ()  # on how it is read

    def __init__(self, env: Any, mask: str, agents: list[Any] | None = None) -> None:
        self.env = env
        self.agents = agents or [None]
        self.masks = Masks(layers_of(env), mask, has_agents=agents is not None)
        self.steps = 0  # that this instance has made
        self.witness: Witness | None = None
        self.originals: Originals | None = None
        self.seen_tallies: set[str] = set()
        self.pays_late = False  # it has paid an agent that had left, so no life ends before its game does
        self._masked = False

    def bind(self, view: View, game: int, spec: Spec) -> None:
        """The `spec` is the run's, which may be older than the environment."""
        rows = slice(game * len(spec.seats), (game + 1) * len(spec.seats))
        self.rows = View(
            view.observation[rows], view.mask[rows], view.acting[rows], view.reward[rows], view.tally[rows],
            view.terminated[rows], view.truncated[rows], view.over[game : game + 1],
        )  # fmt: skip
        self._roles = [spec.role(seat) for seat in range(len(spec.seats))]
        self._tallies = spec.tallies
        self._observations = list(self.rows.observation)
        self._acting: Any = self.rows.acting.data  # a memory view sets one item several times sooner
        self._rewards: Any = self.rows.reward.data
        self.pays_late = False
        self.masks.looks_at_attributes = spec.mask_attributes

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

    def text(self, seat: int, hidden: bool) -> str:
        """What a game with `hidden` information renders may show every hand, so there it is the seat's observation."""
        if callable(own := getattr(getattr(self.env, "unwrapped", self.env), "render_for", None)):
            return str(own(self.agents[seat]))
        drawn = None if hidden else self._rendered()
        return drawn if isinstance(drawn, str) else sketch(self.observation(seat), self._roles[seat].actions.options)

    def _rendered(self) -> Any:
        renderer = getattr(getattr(self.env, "unwrapped", None), "mujoco_renderer", None)
        if renderer and getattr(renderer, "camera_id", None) == -1:  # Gymnasium's free camera lets a robot run off
            with contextlib.suppress(KeyError):
                renderer.camera_id = renderer.model.camera("track").id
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

    def _ask(self, seat: int, observation: Any, info: Any) -> None:
        """Shows a seat its observation and its legal actions, and has it act in the next step."""
        self._roles[seat].observations.write(observation, self._observations[seat])
        self._acting[seat] = True
        if self.originals:
            self.originals.observations[seat] = copy.deepcopy(observation)
        could_hold_mask = (
            self._masked or type(observation) is not np.ndarray or not self.masks.only_in_tables or info != {}
        )
        mask = self._mask(seat, observation, info) if could_hold_mask else None
        if self.witness:
            self.witness.asked(seat, observation, info, mask)

    def _mask(self, seat: int, observation: Any, info: Any) -> Source | None:
        actions = self._roles[seat].actions
        if not actions.options:
            return None
        if source := self.masks.write(self.agents[seat], observation, info, actions, self.rows.mask[seat]):
            self._masked = True
        elif self._masked:
            self.rows.mask[seat] = True
        return source

    def _pay(self, seat: int, reward: Any) -> None:
        try:
            reward = reward if type(reward) is float else float(np.asarray(reward).item())
        except (TypeError, ValueError, OverflowError):
            cure = " Several agents need PettingZoo's API, and several objectives a wrapper that weighs them."
            hint = cure * isinstance(reward, list | tuple | dict | np.ndarray)
            raise ContractError(f"The reward is {reward!r:.80}, but must be one number.{hint}") from None
        if MOST_REWARD < abs(reward) < math.inf:
            raise ContractError(f"The reward is {reward:g}. Beyond {MOST_REWARD:g} returns overflow, so scale it down.")
        self._rewards[seat] += reward
        if self.originals:
            self.originals.rewards[seat] += reward

    def _count(self, seat: int, info: Any) -> None:
        for column, name in enumerate(self._tallies):
            try:
                if name in info:
                    self.rows.tally[seat, column] += float(info[name])
                    self.seen_tallies.add(name)
            except (TypeError, ValueError):
                raise ContractError(f"The tally {name} must be one number in the step's info.") from None

    def _end(self, seat: int, terminated: Any, observation: Any, info: Any) -> None:
        if self.originals and observation is not None:
            self.originals.observations[seat] = copy.deepcopy(observation)
        if terminated or observation is None:
            self.rows.terminated[seat] = True
        else:
            self.rows.truncated[seat] = True
            self._roles[seat].observations.write(observation, self._observations[seat])
            try:  # the value of the last observation is that of its best legal action
                self._mask(seat, observation, info)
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
    if type(returned) is tuple and len(returned) == 5:
        return returned
    return unpacked(returned, "step", "observation", "reward", "terminated", "truncated", "info")
