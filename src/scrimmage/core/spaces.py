"""Observation and action spaces as plain data, so that an agent can be stored with them."""

import math
import re
import string
import zlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from scrimmage.core.checks import require
from scrimmage.core.errors import InputError

Key = str | int
Path = tuple[Key, ...]
Bounds = tuple[int | float | None, ...]  # one for each element or one for all; None is infinite

MOST_NESTING, TEXT_FLAGS = 32, 256
MOST_WIDTH = 2**25  # numbers in one observation or one action, with choices counted by their options


Shape = Annotated[tuple[Annotated[int, msgspec.Meta(ge=0, le=2**40)], ...], msgspec.Meta(max_length=64)]
Dtype = Annotated[str, msgspec.Meta(pattern=r"\A(bool|u?int(8|16|32|64)|float(16|32|64|96|128))\Z")]


class Box(msgspec.Struct, frozen=True, tag=True):
    shape: Shape
    dtype: Dtype
    low: Bounds = (None,)
    high: Bounds = (None,)

    def __post_init__(self) -> None:
        require({len(self.low), len(self.high)} <= {1, self.size}, "a space's bounds do not fit its shape")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Flat, in the box's own dtype."""
        kind = np.dtype(self.dtype).kind
        least, most = (0, 1) if kind == "b" else (-math.inf, math.inf)
        if kind in "iu":
            least = np.iinfo(self.dtype).min
            most = np.iinfo(self.dtype).max
        low = np.array([least if bound is None else bound for bound in self.low], self.dtype)
        high = np.array([most if bound is None else bound for bound in self.high], self.dtype)
        return np.broadcast_to(low, self.size), np.broadcast_to(high, self.size)


class Text(Box, frozen=True, tag=True):
    """A string, which a network sees as flags: each word, and each pair of neighbours, sets two of them."""

    def flags(self, text: str) -> np.ndarray:
        words = re.findall(r"\w+|[^\w\s]", text)
        flags = np.zeros(self.size, np.uint8)
        for token in (*words, *map(" ".join, pairwise(words))):
            code = zlib.crc32(token.encode("utf-8", "replace"))
            flags[[code % self.size, (code >> 16) % self.size]] = 1
        return flags


class Choices(msgspec.Struct, frozen=True, tag=True):
    """Discrete, MultiDiscrete or MultiBinary: each element is one of `count` integers from `start`."""

    kind: Literal["Discrete", "MultiDiscrete", "MultiBinary"]
    shape: Shape
    dtype: Dtype
    counts: tuple[Annotated[int, msgspec.Meta(ge=1)], ...]
    starts: tuple[int, ...]

    def __post_init__(self) -> None:
        require(len(self.counts) == len(self.starts) == math.prod(self.shape), "a space's counts do not fit its shape")

    @property
    def size(self) -> int:
        return len(self.counts)


class Group(msgspec.Struct, frozen=True, tag=True):
    """A Dict with its keys sorted, or a Tuple with its positions as keys."""

    kind: Literal["Dict", "Tuple"]
    keys: tuple[Key, ...]
    members: tuple["Box | Text | Choices | Group", ...]


Leaf = Box | Choices
Space = Box | Text | Choices | Group


def discrete(count: int) -> Choices:
    return Choices("Discrete", (), "int64", (count,), (0,))


def leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    if isinstance(space, Group):
        for key, member in zip(space.keys, space.members, strict=True):
            yield from leaves(member, (*path, key))
    else:
        yield path, space


def pick(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def assemble(space: Space, values: Iterator[Any]) -> Any:
    """Undoes `leaves`: nests one value for each leaf in dicts and tuples."""
    if not isinstance(space, Group):
        return next(values)
    members = [assemble(member, values) for member in space.members]
    return dict(zip(space.keys, members, strict=True)) if space.kind == "Dict" else tuple(members)


def located(what: str, path: Path) -> str:
    return what + "".join(f"[{key!r}]" for key in path)


def describe(space: Space) -> str:
    if isinstance(space, Group):
        members = [describe(member) for member in space.members]
        if space.kind == "Dict":
            members = [f"{key!r}: {member}" for key, member in zip(space.keys, members, strict=True)]
        return f"{space.kind}({', '.join(members)})"
    if isinstance(space, Text):
        return "Text"
    if isinstance(space, Box):
        low, high = space.bounds()
        return f"Box({low.min():g}, {high.max():g}, {space.shape}, {space.dtype})" if space.size else "Box(empty)"
    if space.kind == "Discrete":
        return f"Discrete({space.counts[0]}{f', start={space.starts[0]}' if space.starts[0] else ''})"
    return f"{space.kind}({list(space.counts) if space.kind == 'MultiDiscrete' and space.size <= 16 else space.shape})"


def from_gymnasium(space: Any, what: str, path: Path = ()) -> Space:
    from gymnasium import spaces

    where = located(f"The {what} space", path)
    if len(path) > MOST_NESTING:
        raise InputError(f"The {what} space is nested more than {MOST_NESTING} deep.")
    if isinstance(space, spaces.Dict):
        if strange := [key for key in space.spaces if not isinstance(key, str | int)]:
            raise InputError(f"{where} has the key {strange[0]!r}. Keys must be strings or integers.")
        keys = tuple(sorted(space.spaces, key=repr))
        return Group("Dict", keys, tuple(from_gymnasium(space[key], what, (*path, key)) for key in keys))
    if isinstance(space, spaces.Tuple):
        members = tuple(from_gymnasium(member, what, (*path, index)) for index, member in enumerate(space.spaces))
        return Group("Tuple", tuple(range(len(members))), members)
    if isinstance(space, spaces.Box):
        return Box(_integers(space.shape), str(space.dtype), _bounds(space.low), _bounds(space.high))
    if isinstance(space, spaces.Discrete):
        return Choices("Discrete", (), str(space.dtype), (int(space.n),), (int(space.start),))
    if isinstance(space, spaces.MultiDiscrete):
        counts = _integers(space.nvec)
        starts = _integers(space.start)
        return Choices("MultiDiscrete", _integers(space.shape), str(space.dtype), counts, starts)
    if isinstance(space, spaces.MultiBinary):
        size = math.prod(space.shape)
        return Choices("MultiBinary", _integers(space.shape), str(space.dtype), (2,) * size, (0,) * size)
    if what == "observation" and (
        isinstance(space, spaces.Text) or getattr(getattr(space, "dtype", None), "kind", "") == "U"
    ):
        return Text((TEXT_FLAGS,), "uint8", (0,), (1,))
    if type(space).__module__.startswith("gym."):
        raise InputError(f"{where} comes from the old gym package. Port the environment to gymnasium.")
    raise InputError(
        f"{where} is a {type(space).__name__}, which is not supported. "
        "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them. An observation may hold Text."
    )


def to_gymnasium(space: Space, texts: bool = False) -> Any:
    """Text is its flags, unless `texts` are wanted."""
    from gymnasium import spaces

    if isinstance(space, Group):
        members = [to_gymnasium(member, texts) for member in space.members]
        if space.kind == "Tuple":
            return spaces.Tuple(members)
        return spaces.Dict(list(zip(space.keys, members, strict=True)))  # type: ignore[arg-type]
    if isinstance(space, Text) and texts:
        return spaces.Text(2**16, min_length=0, charset=string.printable)
    dtype: Any = np.dtype(space.dtype)
    if isinstance(space, Box):
        low, high = (bound.reshape(space.shape) for bound in space.bounds())
        return spaces.Box(low, high, space.shape, dtype)
    if space.kind == "Discrete":
        return spaces.Discrete(space.counts[0], start=space.starts[0])
    if space.kind == "MultiBinary":
        return spaces.MultiBinary(space.shape)
    counts = np.reshape(space.counts, space.shape)
    starts = np.reshape(space.starts, space.shape)
    return spaces.MultiDiscrete(counts, dtype, start=starts)


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(int(value) for value in np.ravel(values))


def _bounds(array: np.ndarray) -> Bounds:
    flat = array.ravel()
    values = flat[:1] if (flat == flat[:1]).all() else flat
    # Many environments write the largest float where they mean "no bound".
    return tuple(None if abs(value) > 1e30 else value + 0 for value in values.tolist())
