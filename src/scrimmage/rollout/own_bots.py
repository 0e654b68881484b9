"""A user's function or class as a player. It is given a seat's observation, and returns an action."""

import contextlib
import inspect
import numbers
import os
import traceback
from collections.abc import Callable, Collection, Mapping
from itertools import islice
from types import ModuleType
from typing import Any

import numpy as np

from scrimmage.core import generators, pulse
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Choice, Planner, Turn, World
from scrimmage.core.spaces import describe
from scrimmage.core.spec import Spec

MOST_DEPTH, MOST_ITEMS = 3, 1000  # of the attributes that are watched for changes


class OwnBot(Planner):
    """Each life has an instance of a class to itself. The global generators, and its own, are seeded for each move."""

    def __init__(self, name: str, bot: Any, spec: Spec) -> None:
        if not callable(bot) and not hasattr(bot, "act"):
            raise InputError(f"{name} is a {type(bot).__name__}, but a player is a function or a class.")
        self._name = name
        self._bot = bot
        self._spec = spec
        self._instances: dict[int, tuple[Any, Any]] = {}  # for each row: one, and its attributes when it was new
        self.memory_size = int(isinstance(bot, type))  # a flag that the life has begun
        self.remembers = False  # it has been seen to keep something from one move to the next

    def plan(self, world: World, rows: np.ndarray, turn: Turn) -> Choice:
        actions = np.zeros((len(rows), self._spec.action_width), np.float32)
        with generators.preserved():
            for index, row in enumerate(rows.tolist()):
                own = Turn(*(part[index] for part in turn))
                generators.seed(int(own.key) % 2**63)
                action = self._move(self._instance(row, own), own)
                actions[index, : len(action)] = action
                pulse.beat()
        return Choice(actions, np.zeros(len(rows), np.float32), np.ones((len(rows), self.memory_size), np.float32))

    def _instance(self, row: int, turn: Turn) -> Any:
        if not isinstance(self._bot, type):
            return self._bot
        instance, as_new = self._instances.get(row, (None, None))
        is_beginning = not turn.memory[:1].any()
        if instance is None or (is_beginning and _attributes(instance) != as_new):
            try:
                instance = self._bot()
            except TypeError as error:
                raise InputError(
                    f"The player {self._name} must be a class that needs no arguments: {error}."
                ) from error
            self._instances[row] = instance, _attributes(instance)
        return instance

    def _move(self, bot: Any, turn: Turn) -> np.ndarray:
        role = self._spec.role(int(turn.seat))
        mask = turn.mask[: role.actions.options]
        act = getattr(bot, "act", bot)
        if not callable(act):
            raise InputError(f"The player {self._name} needs a method act(observation), or __call__.")
        for name, value in getattr(bot, "__dict__", {}).items():
            if isinstance(value, generators.KINDS):
                vars(bot)[name] = generators.like(value, int(turn.key) % 2**63)
        before = None if self.remembers else _attributes(bot)
        offered = {"mask": mask.copy(), "seat": self._spec.seats[turn.seat].name}
        wanted = {name: offered[name] for name in _parameters(act) if name in offered}
        try:
            action = act(role.observations.read_one(turn.observation), **wanted)
        except Exception as error:
            raise InputError(f"The player {self._name} failed: {_where(error)}") from error
        self.remembers = self.remembers or _attributes(bot) != before
        try:
            row = role.actions.encode(action)
        except ValueError:
            raise InputError(
                f"The player {self._name} chose {action!r:.80}, which is not in {describe(role.action)}."
            ) from None
        if not mask[role.actions.chosen(row[None])].all():
            raise InputError(f"The player {self._name} chose {action!r:.80}, which is not legal there.")
        return row

    def require_no_memory(self) -> None:
        if self.remembers:
            raise InputError(
                f"The player {self._name} changes its attributes as it plays. In training a game may go on in another "
                "process at any move, so a player has to choose by the observation alone. It can serve as eval_against."
            )


def _where(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    if frame.filename == __file__:
        return f"{error}. It is called with the observation, and with mask and seat if it names those."
    return f"{type(error).__name__}: {error} ({os.path.basename(frame.filename)}, line {frame.lineno})."


def _parameters(function: Callable[..., Any]) -> Any:
    with contextlib.suppress(ValueError, TypeError):
        return inspect.signature(function).parameters
    return ()


def _attributes(thing: Any, depth: int = MOST_DEPTH) -> Any:
    """Enough of them to see that one has changed."""
    if isinstance(thing, np.ndarray):
        return thing.shape, thing.ravel()[:MOST_ITEMS].tobytes()
    if isinstance(thing, str | bytes | numbers.Number | np.generic | None):
        return repr(thing)
    if not depth or isinstance(thing, (*generators.KINDS, type, ModuleType)):
        return None
    items = thing.values() if isinstance(thing, Mapping) else thing
    if isinstance(items, Collection) and not hasattr(items, "shape"):
        return len(items), [_attributes(item, depth - 1) for item in islice(items, MOST_ITEMS)]
    return _attributes(getattr(thing, "__dict__", None), depth)
