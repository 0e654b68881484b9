"""A trained agent, acting in an environment's own spaces."""

import contextlib
import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from scrimmage.core import generators
from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.observations import Observations
from scrimmage.core.protocols import Turn, World
from scrimmage.core.spaces import Group, Text, assemble, pick
from scrimmage.core.spec import Spec
from scrimmage.nets.design import BUILT_IN_ENCODERS, Blueprint, design_of, samples
from scrimmage.nets.policy import NetworkPolicy
from scrimmage.recipes import agents, code
from scrimmage.recipes.catalogue import WORLDS
from scrimmage.recipes.live import LiveGames, is_game
from scrimmage.rollout.lookahead import Found, NetworkSearcher

WITHOUT_SEARCH = (
    "This agent searches, which it cannot do from an observation, so it plays far below its strength. "
    "Pass the game itself, as in act(env). To do without a search, load it with simulations=0."
)


class Agent:
    """Made by `load`. `samples` tells whether it draws its actions, or else takes the likeliest."""

    def __init__(self, name: str, stored: agents.Stored, seed: int | None = None) -> None:
        self.name = name
        self._stored = stored
        self._design = design_of(stored.blob)
        self._seats = {seat: index for index, (seat, _) in enumerate(self._design.seats)}
        self.samples = samples(stored.blob)
        self._policies: dict[tuple[bool, tuple[int, ...]], NetworkPolicy] = {}
        self._games = LiveGames(stored.settings.get("mask", "auto"), self._design.simulations > 0)
        self._memory_size = self._policy(self.samples).memory_size
        self._memories: dict[tuple[int, int], np.ndarray] = {}
        self._generator = np.random.default_rng(seed)

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    def reset(self) -> None:
        """Clears the memory of a recurrent or frame-stacking agent. Call it between episodes."""
        self._memories.clear()

    def act(
        self,
        observation: Any,
        mask: Any = None,
        *,
        seat: str | None = None,
        population: int = 0,
        sample: bool | None = None,
    ) -> Any:
        """Its action, or a batch of them for a batch or list of observations.

        In place of an observation it takes your live game, a PettingZoo AEC environment or an OpenSpiel state, and
        leaves that as it is. An agent that searches needs it, unless the game is a built-in one.
        `mask` flags the legal actions, and defaults to the observation's `action_mask`. `seat` names the
        player, where seats have policies or memories of their own, and `population` one of several policies.
        `sample` overrides whether the action is drawn, or the likeliest.
        """
        sample = self.samples if sample is None else agents.checked_sample(self._stored, sample)
        index, turn, is_batch, found = self._look(observation, mask, seat, population, sample)
        if found:
            action = found.move[:, None]
        else:
            action, _, self._memories[index, population], _ = self._policy(sample).act(turn)
        actions = self._blueprint(index).role.actions
        return actions.decode_batch(action) if is_batch else actions.decode(action)[0]

    def probabilities(
        self, observation: Any, mask: Any = None, *, seat: str | None = None, population: int = 0
    ) -> np.ndarray:
        """The probability of each discrete action, in the order of a flat mask.

        It leaves the agent's memory alone, so call it before `act`.
        """
        index, turn, is_batch, searched = self._look(observation, mask, seat, population, False)
        if not (role := self._blueprint(index).role).actions.options:
            raise InputError(f"Only discrete actions have probabilities, but the agent {role}.")
        found = (
            searched.policy.astype(np.float32) if searched else self._policy(False).member(index).probabilities(turn)
        )
        return found if is_batch else found[0]

    def value(self, observation: Any, mask: Any = None, *, seat: str | None = None, population: int = 0) -> Any:
        """The discounted return that it expects from here. It leaves the memory alone, so call it before `act`."""
        index, turn, is_batch, searched = self._look(observation, mask, seat, population, False)
        units = self._stored.units[self._design.seats[index][1] + population]
        found = searched.value[:, 0] if searched else self._policy(False).member(index).returns(turn, units)
        if np.isnan(found).any():
            raise InputError("This agent has no value: it has no critic, or one that needs to see every seat.")
        if self._stored.unscaled:
            warnings.warn(agents.UNSCALED, stacklevel=2)
        return found if is_batch else float(found[0])

    def _policy(self, sample: bool, seating: Sequence[int] = ()) -> NetworkPolicy:
        key = sample, tuple(seating or (network for _, network in self._design.seats))
        if key not in self._policies:
            find = partial(code.find, code=self._stored.code)
            self._policies[key] = NetworkPolicy(self._stored.blob, list(key[1]), not sample, find)
        return self._policies[key]

    def _look(
        self, observation: Any, mask: Any, seat: str | None, population: int, sample: bool
    ) -> tuple[int, Turn, bool, Found | None]:
        """As `_turn`, and then what a search finds, in the game's own units, if the agent makes one."""
        world: Any = None
        if is_game(observation):
            with generators.preserved():
                world, spec = self._games.world(observation)
            self._design.seating(spec)  # which refuses another game
            mover = _mover(world, spec, seat)
            role = spec.role(mover)
            observation = role.observations.read_one(world.view.observation[mover])
            mask = world.view.mask[mover, : role.actions.options] if mask is None else mask
            seat = name if (name := spec.seats[mover].name) in self._seats else None
        index, turn, is_batch = self._turn(observation, mask, seat, population)
        if sample:
            turn = turn._replace(key=self._generator.integers(2**63, size=len(turn.key)))
        if not (simulations := self._design.simulations):
            return index, turn, is_batch, None

        if not world and hasattr(kind := WORLDS.get(self._stored.settings["env"]), "showing"):
            mover = min(index, len((spec := kind.spec).seats) - 1)  # type: ignore[union-attr]
            world = kind.showing(turn.observation, mover)  # type: ignore[union-attr]
        if not world:
            warnings.warn(WITHOUT_SEARCH, stacklevel=3)
            return index, turn, is_batch, None
        searcher = NetworkSearcher(spec, self._policy(False, self._design.seating(spec)), simulations, sample)
        options = turn.mask.shape[1]
        wide = np.pad(turn.mask, [(0, 0), (0, spec.mask_width - options)])
        with generators.preserved():
            found = searcher.search(world, np.arange(len(wide)), turn._replace(mask=wide, seat=turn.seat * 0 + mover))
        return (
            index,
            turn,
            is_batch,
            found._replace(policy=found.policy[:, :options], value=found.value * searcher.rules.stakes),
        )

    def _blueprint(self, seat: int) -> Blueprint:
        return self._design.networks[self._design.seats[seat][1]]

    def _turn(self, observation: Any, mask: Any, seat: str | None, population: int) -> tuple[int, Turn, bool]:
        """The seat's number, what its policy is shown, and whether that came as a batch."""
        index = self._seat(seat)
        if population not in range(self._design.populations):
            raise InputError(f"population is {population!r}, but the agent's are 0 to {self._design.populations - 1}.")
        role = self._blueprint(index).role
        batch = _unbatch(observation, role.observations)
        observations = [observation] if batch is None else batch
        masks = [mask] if batch is None else _split(mask, len(batch))

        count = len(observations)
        rows = np.zeros((count, role.observations.width), role.observations.dtype)
        legal = np.ones((count, role.actions.options), bool)
        for one, flags, row, legal_row in zip(observations, masks, rows, legal, strict=True):
            role.observations.write(one, row)
            self._refuse_scaled_pixels(index, one)
            if (flags := self._mask_in(one) if flags is None else flags) is not None and role.actions.options:
                role.actions.write_mask(flags, legal_row)
            elif self._design.masked:
                warnings.warn("This agent learned with action masks, but was given none.", stacklevel=3)
        if not np.isfinite(rows).all():
            raise InputError("The observation holds NaN or an infinite value.")

        memory = self._memories.get((index, population)) if self._memory_size else None
        if memory is None:
            memory = np.zeros((count, self._memory_size), np.float32)
        if len(memory) != count:
            raise InputError(f"The agent remembers a batch of {len(memory)}, but was given {count}. Call reset first.")
        seats, keys, populations = np.tile([[index], [0], [int(population)]], count)
        return index, Turn(rows, legal, memory, seats, keys, populations), batch is not None

    def _mask_in(self, observation: Any) -> Any:
        with contextlib.suppress(LookupError, TypeError):
            if self._design.mask_path and not isinstance(observation, np.ndarray):
                return pick(observation, self._design.mask_path)
        return None

    def _refuse_scaled_pixels(self, seat: int, observation: Any) -> None:
        """Pixels of 0 and 255 that were divided by 255 are whole numbers still."""
        for field in self._blueprint(seat).role.observations.fields:
            value = np.asarray(pick(observation, field.path))
            is_scaled = field.leaf.dtype == "uint8" and value.dtype.kind == "f" and value.max() == 1
            if is_scaled and self._spans[self._design.seats[seat][1]][field.columns].max(initial=0) > 2:
                raise InputError(f"The {field.name} holds floats up to 1, but the agent learned from bytes up to 255.")

    @cached_property
    def _spans(self) -> list[np.ndarray]:
        """For each network's inputs: the mean that it saw, plus the deviation."""
        arrays = self._stored.blob.arrays()
        scalings = (arrays[f"{index}/normaliser"] for index in range(len(self._design.networks)))
        return [mean + 1 / scale for mean, scale in scalings]

    def _seat(self, seat: str | None) -> int:
        if seat is None and len(self._design.networks) == self._design.populations:
            return 0
        if str(seat) not in self._seats:
            hint = suggestion(str(seat), self._seats)
            raise InputError(f"Say which seat: seat= must be one of {', '.join(list(self._seats)[:20])}.{hint}")
        return self._seats[str(seat)]


def _mover(world: World, spec: Spec, seat: str | None) -> int:
    """The seat of a live game that has to move."""
    movers = {spec.seats[own].name: own for own in np.flatnonzero(world.view.acting).tolist()}
    if seat is None and len(movers) == 1:
        return int(*movers.values())
    if str(seat) not in movers:
        raise InputError(f"seat= must be one that has to move: {', '.join(list(movers)[:20])}.")
    return int(movers[str(seat)])


def _unbatch(observation: Any, layout: Observations) -> list[Any] | None:
    """The observations in a batch, or None for a single one."""
    try:
        kind = {"Dict": Mapping, "Tuple": tuple}[layout.space.kind] if isinstance(layout.space, Group) else None
        if kind and isinstance(observation, list) and all(isinstance(item, kind) for item in observation):
            return observation
        parts = [np.asarray(pick(observation, field.path)) for field in layout.fields]
        for index, field in enumerate(layout.fields):
            if isinstance(field.leaf, Text) and parts[index].dtype.kind in "UO" and parts[index].ndim:
                parts[index] = np.stack([field.leaf.flags(text) for text in parts[index].tolist()])
        if all(part.shape[1:] == f.leaf.shape and part.ndim for part, f in zip(parts, layout.fields, strict=True)):
            return [assemble(layout.space, iter(one)) for one in zip(*parts, strict=True)]
    except (LookupError, TypeError, ValueError):
        pass  # writing it says what is wrong
    return None


def _split(mask: Any, count: int) -> list[Any]:
    """A mask for each observation of a batch: one flat mask serves all."""
    if isinstance(mask, Mapping):
        parts = {key: _split(part, count) for key, part in mask.items()}
        return [{key: part[index] for key, part in parts.items()} for index in range(count)]
    if mask is None or (len(mask) and not isinstance(mask[0], Mapping | Sequence) and np.ndim(mask[0]) == 0):
        return [mask] * count
    if len(mask) != count:
        raise InputError(f"A batch of {count} observations needs {count} masks, or one flat mask for all.")
    return list(mask)


def load(
    agent: str | os.PathLike[str],
    *,
    encoder: Any = None,
    simulations: int | None = None,
    seed: int | None = None,
    allow_env: bool = False,
) -> Agent:
    """Loads a run's best agent, `RUN:latest`, or `builtin:NAME`. It imports no environment.

    An `encoder` that was a callable is passed again. An agent that plans does so with its training's
    `simulations`, unless it is given others; with 0 it acts by its policy alone. One of `ppo` that is given
    some searches by the game's rules. With a `seed`, an agent that samples
    draws the same actions each time.
    """
    if seed is not None and (not isinstance(seed, Integral) or int(seed) < 0):
        raise InputError(f"seed is {seed!r:.40}, but must be a whole number, at least 0.")
    stored = agents.with_simulations(agents.find(agent, allow_env), simulations)
    if "bot" in stored.blob.meta:
        raise InputError(f"{agent} is a bot, which has no weights to load. Pass its name to evaluate.")
    if encoder is not None:
        names = {network.encoder for network in design_of(stored.blob).networks} - {*BUILT_IN_ENCODERS}
        stored = stored._replace(code=stored.code | dict.fromkeys(names, encoder))
    return Agent(os.fspath(agent), stored, seed)
