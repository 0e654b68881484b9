"""What a user writes: two functions, and the arrays that they work on."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numba.extending import register_jitable

from scrimmage.core.errors import InputError
from scrimmage.core.spaces import Box, Choices, Group, Space, from_gymnasium
from scrimmage.core.spec import Role
from scrimmage.kernels import noise
from scrimmage.kernels.jit import kernel

MOST_PLAYERS, MOST_BYTES = 64, 2**24
_uniform = kernel(noise.uniform)


@register_jitable  # type: ignore[untyped-decorator]
def uniform(game: Any) -> float:
    """In the functions of a `CompiledGame`: a random number from 0 up to 1, which follows from the episode's seed."""
    game.dice[1] += 1
    return _uniform(game.dice[0], game.dice[1] - 1)


class CompiledGame:
    """A game for one agent, or for `players` who take turns. It is given as `env`, or a function that returns it is.

    `reset(game)` and `step(game, action)` change one game's fields in place. Those are the numbers and arrays of
    `state`, which gives their values before each reset, and then `observation` and `mask` for the player to move,
    `mover`, `reward` and `over`. `render(game)` is plain Python, and returns pixels or text. `hidden` says whether
    a player is kept from knowing something, where random play does not show that.
    """

    def __init__(
        self,
        reset: Callable[[Any], None],
        step: Callable[[Any, Any], None],
        *,
        state: Mapping[str, Any],
        observation_space: Any,
        action_space: Any,
        players: int = 1,
        time_limit: int | None = None,
        hidden: bool | None = None,
        render: Callable[[Any], Any] | None = None,
    ) -> None:
        if not callable(reset) or not callable(step):
            raise InputError("A CompiledGame begins with two functions, reset(game) and step(game, action).")
        for name, count, most in (("players", players, MOST_PLAYERS), ("time_limit", time_limit or 1, 10**8)):
            if not isinstance(count, int | np.integer) or not 1 <= count <= most:
                raise InputError(f"{name} is {count!r:.40}, but must be a whole number from 1 to {most:,}.")
        self.reset = reset
        self.step = step
        self.state = {name: np.asarray(value) for name, value in state.items()}
        self.role = Role(_space(observation_space, "observation"), _space(action_space, "action"))
        self.players = int(players)
        self.time_limit = time_limit and int(time_limit)
        self.hidden = hidden
        self.render = render
        if isinstance(self.role.action, Group):
            raise InputError("The action of a CompiledGame is a number or an array, so its space is no Dict or Tuple.")
        _ = self.blank  # which checks the state

    def __call__(self) -> Self:
        return self

    @cached_property
    def blank(self) -> np.ndarray:
        """One game before its reset, as an array of one record."""
        seen = self.role.observations
        ours: dict[str, Any] = {
            "observation": np.zeros(seen.space.shape if isinstance(seen.space, Box) else seen.width, seen.dtype),
            "mask": np.ones(max(self.role.actions.options, 1), bool),
            "reward": np.zeros(self.players if self.players > 1 else (), np.float32),
            "mover": np.int64(0),
            "over": np.False_,
            "ages": np.int64(0),
            "dice": np.zeros(2, np.int64),  # the seed, and the draws so far
        }
        for name, value in self.state.items():
            if name in (*ours, "acting") or not str(name).isidentifier():
                raise InputError(f"The state cannot hold {name!r}. Names that are taken: {', '.join(ours)}, acting.")
            if value.dtype.kind not in "biuf" or not value.size:
                raise InputError(
                    f"The state's {name} must be a number, a flag, or an array of those that is not empty."
                )
        # Numba's records cannot hold arrays of flags.
        fields = {
            name: own.view(np.uint8) if own.dtype == bool and own.ndim else own
            for name, own in (self.state | ours).items()
        }
        if sum(own.nbytes for own in fields.values()) > MOST_BYTES:
            raise InputError(f"A game's state and observation may take {MOST_BYTES // 2**20} MB at most.")
        record = np.zeros(1, np.dtype([(name, own.dtype, own.shape) for name, own in fields.items()], align=True))
        for name, value in fields.items():
            record[name] = value
        return record


def _space(space: Any, what: str) -> Space:
    return space if isinstance(space, Box | Choices | Group) else from_gymnasium(space, what)
