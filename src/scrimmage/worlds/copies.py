"""Copies of a game in Python, to try moves in. A copy has random generators of its own, and draws nothing.

`copy.deepcopy` is several times slower, and takes the generators along. And for an environment with Gymnasium's
EzPickle it makes a new game.
"""

import copy
import gc
from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import cache
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import gymnasium
import numpy as np

from scrimmage.core import generators
from scrimmage.core.protocols import Reached, View
from scrimmage.core.seeds import derive
from scrimmage.core.spec import Spec

_ATOMS = frozenset({int, float, bool, str, bytes, complex, range, NoneType, *np.sctypeDict.values()} - {np.void})
_SHARED: Any = type | Enum | ModuleType | BuiltinFunctionType | MethodType | FunctionType | np.dtype | gymnasium.Space
_OWN_COPYING = "__deepcopy__", "__slots__", "__getstate__", "__reduce__", "__reduce_ex__", "__new__"


def copied(thing: Any, key: int, memo: dict[Any, Any] | None = None) -> Any:
    """`key` seeds the copy's generators. `memo` is as deepcopy's."""
    memo = {} if memo is None else memo
    kind: Any = type(thing)
    if kind in _ATOMS:
        return thing
    if (new := memo.get(id(thing))) is not None:
        return new
    if kind is dict and _ATOMS.issuperset(map(type, thing)):
        memo[id(thing)] = new = thing.copy()
        if not _ATOMS.issuperset(map(type, thing.values())):
            _copy_items(new, thing.items(), key, memo)
    elif kind is list:
        memo[id(thing)] = new = thing.copy()
        if not _ATOMS.issuperset(map(type, thing)):
            _copy_items(new, enumerate(thing), key, memo)
    elif kind is np.ndarray and not thing.dtype.hasobject:
        memo[id(thing)] = new = thing.copy()
    elif kind is tuple:
        new = thing if _ATOMS.issuperset(map(type, thing)) else tuple(copied(item, key, memo) for item in thing)
    elif kind in (MethodType, BuiltinFunctionType) and not isinstance(owner := thing.__self__, _SHARED | NoneType):
        owner = copied(owner, key, memo)
        new = MethodType(thing.__func__, owner) if kind is MethodType else getattr(owner, thing.__name__)
    elif (way := _way(kind)) == "share":
        new = thing
    elif way == "attributes":
        memo[id(thing)] = new = object.__new__(kind)
        attributes = vars(new)
        attributes.update(vars(thing))
        _copy_items(attributes, vars(thing).items(), key, memo)
        if "render_mode" in attributes:
            attributes["render_mode"] = None
    elif way == "seed":
        memo["generators"] = count = memo.get("generators", 0) + 1
        memo[id(thing)] = new = generators.like(thing, derive(key, count))
    else:
        for inner in _not_for_deepcopy(thing, memo):
            memo[id(inner)] = copied(inner, key, memo)
        new = copy.deepcopy(thing, memo)
    return new


def _copy_items(new: Any, items: Any, key: int, memo: dict[Any, Any]) -> None:
    for name, item in items:
        if type(item) not in _ATOMS:
            new[name] = copied(item, key, memo)


def _not_for_deepcopy(thing: Any, memo: dict[Any, Any]) -> list[Any]:
    """The generators and the shared things that lie anywhere within."""
    found: list[Any] = []
    seen = {id(thing)}
    waiting = [thing]
    for outer in waiting:
        for inner in (
            outer.ravel() if isinstance(outer, np.ndarray) and outer.dtype.hasobject else gc.get_referents(outer)
        ):
            if type(inner) not in _ATOMS and id(inner) not in seen and id(inner) not in memo:
                seen.add(id(inner))
                (found if _way(type(inner)) in ("share", "seed") else waiting).append(inner)  # type: ignore[arg-type]
    return found


def differences(one: Any, other: Any, seen: set[int]) -> Iterator[tuple[Any, Any, Any]]:
    """Where two positions differ: a container of the first, a key in that, and what the second has there."""
    if id(one) in seen or type(one) is not type(other) or _way(type(one)) in ("share", "seed"):  # type: ignore[arg-type]
        return
    seen.add(id(one))
    keys: Any = ()
    if isinstance(one, np.ndarray) and one.shape == other.shape:
        keys = map(tuple, np.argwhere(one != other))
    elif isinstance(one, list | deque):
        keys = range(min(len(one), len(other)))
    elif isinstance(one, dict):
        keys = [key for key in one if key in other]
    elif hasattr(one, "__dict__"):
        yield from differences(vars(one), vars(other), seen)
    for name in getattr(one, "__slots__", ()) if not isinstance(one, tuple) else ():
        yield from differences(getattr(one, name, None), getattr(other, name, None), seen)
    for key in keys:
        if type(one[key]) not in _ATOMS and not isinstance(one[key], tuple | set | frozenset | Enum):
            yield from differences(one[key], other[key], seen)
        elif repr(one[key]) != repr(other[key]):
            yield one, key, other[key]


@cache
def _way(kind: Any) -> str:
    if issubclass(kind, _SHARED) or kind.__module__.startswith("pygame"):
        return "share"
    if issubclass(kind, generators.KINDS):
        return "seed"
    if hasattr(kind, "__del__") and not hasattr(kind, "__deepcopy__"):
        raise TypeError(f"a {kind.__name__} holds something that it frees when it is deleted")
    is_env = hasattr(kind, "step") and hasattr(kind, "reset")
    own = _OWN_COPYING[:1] if is_env else _OWN_COPYING
    is_plain = not any(name in vars(base) for base in kind.__mro__[:-1] if base.__module__ != "abc" for name in own)
    return "attributes" if is_plain and kind.__dictoffset__ else "deepcopy"


class Copies:
    """Positions of a turn-based environment. Its adapter reads the copies, so that they show what the game would."""

    def __init__(self, adapters: list[Any], spec: Spec, slots: int) -> None:
        self._spec = spec
        self._view = View.blank(spec, 1)
        self._reader = adapters[0].reader(self._view, spec)
        self.states = [adapter.position for adapter in adapters] + [None] * (slots - len(adapters))
        self._has_chance = not spec.rules or spec.rules.chance

    def shown(self, slot: int) -> Reached:
        """A position as it is."""
        view = self._view
        self._reader.position = copied(self.states[slot], 0)
        self._reader.join()
        seat = [self._reader.position[-1]]
        return Reached(np.array(seat), view.observation[seat], view.mask[seat], np.zeros((1, 0)), np.array([False]))

    def play(self, sources: np.ndarray, moves: np.ndarray, targets: np.ndarray, keys: np.ndarray) -> Reached:
        spec = self._spec
        view = self._view
        reader = self._reader
        count = len(moves)
        mover = np.empty(count, np.int64)
        observation = np.zeros((count, spec.observation_width), spec.observation_dtype)
        mask = np.zeros((count, spec.mask_width), bool)
        reward = np.empty((count, len(spec.seats)))
        generators.seed(0)
        for row, (source, move, target, key) in enumerate(np.column_stack([sources, moves, targets, keys]).tolist()):
            if self._has_chance:
                generators.seed(key)
            state = self.states[source]
            reader.position = state if source == target else copied(state, key)
            view.reward.fill(0)
            mover[row] = seat = reader.play(move)
            reward[row] = view.reward
            self.states[target] = reader.position
            if seat >= 0:
                observation[row] = view.observation[seat]
                mask[row] = view.mask[seat]
        return Reached(mover, observation, mask, reward, np.full(count, self._has_chance))
