"""An observation of any space as one row of numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import ContractError, InputError
from scrimmage.core.spaces import (
    MOST_WIDTH,
    Box,
    Choices,
    Leaf,
    Path,
    Space,
    Text,
    assemble,
    describe,
    leaves,
    located,
    pick,
)


class Image(NamedTuple):
    channels: int
    height: int
    width: int
    channels_last: bool


def as_image(leaf: Leaf) -> Image | None:
    """Reads a Box as a picture: its shortest end is the channels, and a fourth axis in front is more of them."""
    if not isinstance(leaf, Box):
        return None
    match leaf.shape:
        case (height, width) if min(height, width) >= (2 if leaf.dtype == "uint8" else 32):
            return Image(1, height, width, False)
        case (first, middle, last) | (_, first, middle, last) if leaf.size:
            return Image(last, first, middle, True) if last <= first else Image(first, middle, last, False)
    return None


def _width(leaf: Leaf) -> int:
    return sum(leaf.counts) if isinstance(leaf, Choices) and leaf.kind != "MultiBinary" else leaf.size


class Field:
    """The columns of one leaf: a Box as it is, and each element of Choices one-hot."""

    def __init__(self, path: Path, leaf: Leaf, start: int) -> None:
        self.path = path
        self.leaf = leaf
        self.size = leaf.size
        self.image = as_image(leaf)
        self.one_hot = isinstance(leaf, Choices) and leaf.kind != "MultiBinary"
        self.width = _width(leaf)
        self._dtype = np.dtype(leaf.dtype)
        self._is_bytes = isinstance(leaf, Box) and leaf.dtype == "uint8"
        self.name = located("observation", path)
        self.origin = None  # what is taken off a Box's values
        if isinstance(leaf, Choices) and self.one_hot:
            self.counts = np.array(leaf.counts)
            self.starts = np.array(leaf.starts)
            self._offsets = start + np.cumsum(self.counts) - self.counts
        elif isinstance(leaf, Box) and np.dtype(leaf.dtype).itemsize > 2 and leaf.dtype != "float32":
            # float32 would round away the detail of a wide type whose range lies far from zero.
            nearest_to_zero = np.clip(0, *leaf.bounds())
            self.origin = nearest_to_zero if nearest_to_zero.any() else None
        self.columns = slice(start, start + self.width)

    def write(self, observation: Any, row: np.ndarray) -> None:
        value = pick(observation, self.path)
        value = self.leaf.flags(value) if isinstance(value, str) and isinstance(self.leaf, Text) else np.asarray(value)
        if value.shape != self.leaf.shape or value.dtype != self._dtype:
            self._require_no_loss(value)
        value = value.reshape(self.size)
        if self.one_hot:
            if value.dtype.kind == "f" and not np.array_equal(value, np.floor(value)):
                raise ValueError(f"{value.tolist()} is not whole")
            index = (value - self.starts).astype(np.int64)
            if np.count_nonzero((index < 0) | (index >= self.counts)):
                raise ValueError(f"{value.tolist()} is out of range")
            row[self.columns] = 0
            row[self._offsets + index] = 1
        else:
            row[self.columns] = value if self.origin is None else value - self.origin

    def write_batch(self, values: Any, rows: np.ndarray) -> None:
        values = np.asarray([*map(self.leaf.flags, values)] if isinstance(self.leaf, Text) else values)
        if values.shape != (len(rows), *self.leaf.shape):
            raise ValueError(f"they have the shape {values.shape}")
        if self._is_bytes and values.dtype != self._dtype and not np.array_equal(values, values.astype(np.uint8)):
            raise ValueError("they are not all bytes")
        values = values.reshape(len(rows), self.size)
        if not self.one_hot:
            rows[:, self.columns] = values if self.origin is None else values - self.origin
            return
        index = (values - self.starts).astype(np.int64)
        if ((index < 0) | (index >= self.counts) | (index != values - self.starts)).any():
            raise ValueError("one is out of range")
        np.put_along_axis(rows, self._offsets + index, 1, 1)

    def _require_no_loss(self, value: np.ndarray) -> None:
        axes, wanted = ([side for side in shape if side != 1] for shape in (value.shape, self.leaf.shape))
        if axes != wanted and min(len(axes), len(wanted)) > 1:
            raise ValueError(f"it has the shape {value.shape}. Transpose it to {self.leaf.shape}, or change the space")
        if value.dtype.kind in "cSU":
            raise ValueError(f"it holds {'complex numbers' if value.dtype.kind == 'c' else 'text'}")
        if self._is_bytes and (lost := (value < 0) | (value > 255) | (value % 1 != 0)).any():
            raise ValueError(f"it holds {value[lost].flat[0]:g}, which is no byte. Make the space's dtype float32")

    def read(self, rows: np.ndarray) -> np.ndarray:
        columns = rows[:, self.columns]
        if self.one_hot:
            elements = np.split(columns, self.counts.cumsum()[:-1], 1)
            columns = np.stack([element.argmax(1) for element in elements], 1) + self.starts
        elif self.origin is not None:
            columns = columns + self.origin
        return columns.astype(self.leaf.dtype).reshape(len(rows), *self.leaf.shape)


class Observations:
    """Rows are bytes when every leaf is, and float32 otherwise."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.fields: list[Field] = []
        self.width = sum(_width(leaf) for _, leaf in leaves(space))
        if not 0 < self.width <= MOST_WIDTH:
            raise InputError(f"An observation would take {self.width:,} numbers. It needs 1 to {MOST_WIDTH:,}.")
        for path, leaf in leaves(space):
            self.fields.append(Field(path, leaf, self.fields[-1].columns.stop if self.fields else 0))
        only_bytes = all(isinstance(field.leaf, Box) and field.leaf.dtype == "uint8" for field in self.fields)
        self.dtype = np.dtype(np.uint8 if only_bytes else np.float32)
        self.is_discrete = all(field.one_hot for field in self.fields)
        is_plain = type(space) is Box and self.fields[0].origin is None
        self._plain = (np.dtype(space.dtype), space.shape) if isinstance(space, Box) and is_plain else None

    def write(self, observation: Any, row: np.ndarray) -> None:
        if type(observation) is np.ndarray and (observation.dtype, observation.shape) == self._plain:  # the usual case
            row[: self.width] = observation.ravel()
            return
        for field in self.fields:
            try:
                field.write(observation, row)
            except (ValueError, TypeError, LookupError) as error:
                reason = f"the key {error} is missing" if isinstance(error, KeyError) else error
                if field.path and isinstance(field.path[0], str) and not isinstance(observation, Mapping):
                    reason = f"the observation is a {type(observation).__name__}, but must be a dict"
                where = located("observation", field.path)
                raise ContractError(f"The {where} does not fit its space, {describe(field.leaf)}: {reason}.") from None

    def rows(self, observations: Any, count: int) -> np.ndarray:
        """For so many at once, in the space's structure with arrays that have a leading axis."""
        rows = np.zeros((count, self.width), self.dtype)
        for field in self.fields:
            try:
                field.write_batch(pick(observations, field.path), rows)
            except (ValueError, TypeError, LookupError) as error:
                complaint = f"do not fit their space, {describe(field.leaf)}: {error!s:.200}"
                raise ContractError(f"The {count} values of the {field.name} {complaint}.") from None
        return rows

    def read(self, rows: np.ndarray) -> Any:
        """Undoes `write`: the space's structure, with arrays that have a leading axis."""
        return assemble(self.space, (field.read(rows) for field in self.fields))

    def read_one(self, row: np.ndarray) -> Any:
        return assemble(self.space, (field.read(row[None])[0] for field in self.fields))

    def name_column(self, column: int) -> str:
        field = next(field for field in self.fields if column < field.columns.stop)
        index = np.unravel_index(column - field.columns.start, field.leaf.shape)
        return located("observation", (*field.path, *map(int, index)))

    def same_layout(self, other: "Observations") -> bool:
        """Whether a network that reads one can read the other."""
        return [(f.path, f.leaf.shape, f.width) for f in self.fields] == [
            (f.path, f.leaf.shape, f.width) for f in other.fields
        ]
