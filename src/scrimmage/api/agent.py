"""A trained agent, acting in an environment's own spaces."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.observations import Observations
from scrimmage.core.protocols import Turn
from scrimmage.core.spaces import Group, assemble
from scrimmage.nets.design import BUILT_IN_ENCODERS, design_of
from scrimmage.nets.policy import NetworkPolicy
from scrimmage.recipes import agents, code
from scrimmage.worlds.driver import mask_in


class Agent:
    """Made by `load`."""

    def __init__(self, name: str, stored: agents.Stored) -> None:
        self.name, self._stored = name, stored
        self._design = design = design_of(stored.blob)
        self._seats = {seat: index for index, (seat, _) in enumerate(design.seats)}
        seating = [network for _, network in design.seats]
        self._policy = NetworkPolicy(stored.blob, seating, True, lambda encoder: code.find(encoder, stored.code))
        self._memories: dict[tuple[int, int], np.ndarray] = {}

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    def reset(self) -> None:
        """Clears the memory of a recurrent or frame-stacking agent. Call it between episodes."""
        self._memories.clear()

    def act(self, observation: Any, mask: Any = None, *, seat: str | None = None, population: int = 0) -> Any:
        """Its best action, or a batch of them for a batch or list of observations.

        `mask` flags the legal actions, and defaults to the observation's `action_mask`. `seat` names the
        player, where seats have policies or memories of their own, and `population` one of several policies.
        """
        index = self._seat(seat)
        if population not in range(self._design.populations):
            raise InputError(f"population is {population!r}, but the agent's are 0 to {self._design.populations - 1}.")
        role = self._design.networks[self._design.seats[index][1]].role
        batch = _unbatch(observation, role.observations)
        observations = [observation] if batch is None else batch
        masks = [mask] if batch is None else _split(mask, len(batch))
        count = len(observations)
        rows = np.zeros((count, role.observations.width), role.observations.dtype)
        legal = np.ones((count, role.actions.options), bool)
        for one, flags, row, legal_row in zip(observations, masks, rows, legal, strict=True):
            role.observations.write(one, row)
            if (flags := mask_in(one) if flags is None else flags) is not None and role.actions.options:
                role.actions.write_mask(flags, legal_row)
            elif self._design.masked:
                warnings.warn("This agent learned with action masks, but act was given none.", stacklevel=2)
        if not np.isfinite(rows).all():
            raise InputError("The observation holds NaN or an infinite value.")

        memory = self._memories.get((index, population)) if self._policy.memory_size else None
        if memory is None:
            memory = np.zeros((count, self._policy.memory_size), np.float32)
        if len(memory) != count:
            raise InputError(f"The agent remembers a batch of {len(memory)}, but was given {count}. Call reset first.")
        choice = self._policy.act(Turn(rows, legal, memory, *np.tile([[index], [0], [int(population)]], count)))
        self._memories[index, population] = choice.memory
        return role.actions.decode(choice.action)[0] if batch is None else role.actions.decode_batch(choice.action)

    def _seat(self, seat: str | None) -> int:
        if seat is None and len(self._design.networks) == self._design.populations:
            return 0
        if str(seat) not in self._seats:
            hint = suggestion(str(seat), self._seats)
            raise InputError(f"Say which seat: seat= must be one of {', '.join(list(self._seats)[:20])}.{hint}")
        return self._seats[str(seat)]


def _unbatch(observation: Any, layout: Observations) -> list[Any] | None:
    """The observations in a batch, or None for a single one."""
    try:
        kind = {"Dict": Mapping, "Tuple": tuple}[layout.space.kind] if isinstance(layout.space, Group) else None
        if kind and isinstance(observation, list) and all(isinstance(item, kind) for item in observation):
            return observation
        parts = [np.asarray(field.pick(observation)) for field in layout.fields]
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
    agent: str | os.PathLike[str], *, encoder: Any = None, simulations: int | None = None, allow_env: bool = False
) -> Agent:
    """Loads a run's best agent, `RUN:latest`, or `builtin:NAME`. It imports no environment.

    An `encoder` that was a callable is passed again. An agent that plans does so with its training's
    `simulations`, unless it is given others; with 0 it acts by its policy alone.
    """
    stored = agents.with_simulations(agents.find(agent, allow_env), simulations)
    if "bot" in stored.blob.meta:
        raise InputError(f"{agent} is a bot, which has no weights to load. Pass its name to evaluate.")
    if encoder is not None:
        names = {network.encoder for network in design_of(stored.blob).networks} - {*BUILT_IN_ENCODERS}
        stored = stored._replace(code=stored.code | dict.fromkeys(names, encoder))
    return Agent(os.fspath(agent), stored)
