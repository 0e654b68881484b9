"""An action of any space as one row: an index for each choice, then unscaled continuous values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scrimmage.core.checks import require
from scrimmage.core.errors import ContractError, InputError
from scrimmage.core.spaces import Box, Choices, Leaf, Space, assemble, leaves, pick

MOST_OPTIONS = 2**20
WIDE, FAR = 1e3, 1e6  # bounds that may stand for no limit if they lie on both sides of zero, and bounds that do
MOST_STRETCHED = 50
MOST_INTEGER_CHOICES = 256  # a wider integer Box is treated as continuous, and rounded


class Chosen:
    def __init__(self, leaf: Choices) -> None:
        self.leaf = leaf
        self.starts = np.array(leaf.starts, np.int64)
        self.columns = slice(0)

    def decode(self, actions: np.ndarray) -> Any:
        values = actions[:, self.columns].astype(np.int64) + self.starts
        if self.leaf.kind == "Discrete":
            return values[:, 0].tolist()
        return values.astype(self.leaf.dtype).reshape(len(actions), *self.leaf.shape)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values - self.starts


class Continuous:
    """-1 to 1 spans a bounded axis. An axis with one bound has it at -1 or 1, and unit scale.

    With `opens`, so has an axis whose bounds are so wide that they likely stand for no limit. In case they do not, its
    values grow as a sinh, which still reaches them.
    """

    def __init__(self, leaf: Box, opens: bool = False) -> None:
        self.leaf = leaf
        self.columns = slice(0)
        self.low, self.high = leaf.bounds()
        low = self.low.astype(np.float64)
        high = self.high.astype(np.float64)
        below = np.abs(low) < 2.0**62
        above = np.abs(high) < 2.0**62
        both = (low <= -WIDE) & (high >= WIDE)
        wide_below = below & (both | ((low <= -FAR) & (high > -WIDE))) & (self.low.dtype.kind == "f")
        wide_above = above & (both | ((high >= FAR) & (low < WIDE))) & (self.low.dtype.kind == "f")
        if opens:
            below = below & ~wide_below
            above = above & ~wide_above
        self.is_wide = wide_below | wide_above
        self.stretched = self.is_wide & opens
        self._stretches = bool(self.stretched.any())
        low = np.where(below, low, 0.0)
        high = np.where(above, high, 0.0)
        self.scale = np.where(below & above, high / 2 - low / 2, 1.0)
        self.centre = np.where(below, low + self.scale, np.where(above, high - 1.0, 0.0))

    def decode(self, actions: np.ndarray) -> Any:
        values = actions[:, self.columns]
        if self._stretches:
            values = np.where(self.stretched, _sinh(values), values)
        values = (self.centre + self.scale * values).clip(self.low, self.high)
        if self.low.dtype.kind != "f":
            values = np.rint(values)
        # Rounding to the space's dtype can cross a bound again.
        return values.astype(self.leaf.dtype).clip(self.low, self.high).reshape(len(actions), *self.leaf.shape)

    def encode(self, values: np.ndarray) -> np.ndarray:
        values = (values.clip(self.low, self.high) - self.centre) / np.where(self.scale, self.scale, 1)
        return np.where(self.stretched, np.arcsinh(values), values)


def _sinh(values: np.ndarray) -> np.ndarray:
    """By its series and by doubling, since NumPy's rounds differently on each kind of processor."""
    x = values.astype(np.float64).clip(-MOST_STRETCHED, MOST_STRETCHED) / 2**10
    result = x + x * x * x / 6 * (1 + x * x / 20 * (1 + x * x / 42))
    for _ in range(10):
        result = 2 * result * np.sqrt(1 + result * result)
    return result


def _decoder(leaf: Leaf, opens: bool) -> Chosen | Continuous:
    if isinstance(leaf, Choices):
        return Chosen(leaf)
    if np.dtype(leaf.dtype).kind != "f":
        low, high = (bound.tolist() for bound in leaf.bounds())
        counts = tuple(most - least + 1 for least, most in zip(low, high, strict=True))
        if max(counts, default=0) <= MOST_INTEGER_CHOICES:
            return Chosen(Choices("MultiDiscrete", leaf.shape, leaf.dtype, counts, tuple(low)))
    return Continuous(leaf, opens)


def _limit(count: int) -> None:
    if not 0 < count <= MOST_OPTIONS:
        raise InputError(f"The action space has {count:,} options and axes. It needs 1 to {MOST_OPTIONS:,}.")


class Actions:
    def __init__(self, space: Space, opens: bool = False) -> None:
        _limit(sum(sum(leaf.counts) if isinstance(leaf, Choices) else leaf.size for _, leaf in leaves(space)))
        self.space = space
        self.paths = [path for path, _ in leaves(space)]
        self.decoders = [_decoder(leaf, opens) for _, leaf in leaves(space)]
        chosen = [decoder for decoder in self.decoders if isinstance(decoder, Chosen)]
        self.width = 0
        for decoder in sorted(self.decoders, key=lambda decoder: isinstance(decoder, Continuous)):
            decoder.columns = slice(self.width, self.width + decoder.leaf.size)
            self.width += decoder.leaf.size
        self.choices = np.array([count for decoder in chosen for count in decoder.leaf.counts], np.int64)
        self.starts = np.array([start for decoder in chosen for start in decoder.leaf.starts], np.int64)
        self.options = int(self.choices.sum())  # the width of a mask
        self.continuous = self.width - len(self.choices)
        wide = [own for own in self.decoders if isinstance(own, Continuous) and own.is_wide.any()]
        self.has_wide_bounds = bool(wide)
        self.has_far_bounds = any(np.abs([own.low, own.high])[:, own.is_wide].max() >= FAR for own in wide)
        self._discrete_start = space.starts[0] if isinstance(space, Choices) and space.kind == "Discrete" else None
        self.first_options = np.cumsum(self.choices) - self.choices
        _limit(self.options + self.continuous)  # now with the options of integer boxes

    def decode(self, actions: np.ndarray) -> list[Any]:
        """Each row as the environment takes it, inside its space."""
        columns = [decoder.decode(actions) for decoder in self.decoders]
        if self.paths == [()] and isinstance(columns[0], list):
            return columns[0]
        return [
            assemble(self.space, (column[row] if isinstance(column, list) else column[row, ...] for column in columns))
            for row in range(len(actions))
        ]

    def option(self, number: int) -> Any:
        """The same, for one option of a space that is a single choice."""
        if self._discrete_start is not None:
            return number + self._discrete_start
        return self.decode(np.array([[number]], np.float32))[0]

    def encode(self, action: Any) -> np.ndarray:
        """Undoes `decode`, for one action. Raises ValueError if it is not in the space."""
        row = np.empty(self.width, np.float32)
        for path, decoder in zip(self.paths, self.decoders, strict=True):
            try:
                values = np.asarray(pick(action, path), np.float64).reshape(decoder.leaf.size)
            except (LookupError, TypeError) as error:
                raise ValueError(error) from None
            row[decoder.columns] = decoder.encode(values)
        require(np.isfinite(row).all(), "an action is not finite")
        self.check(row[None])
        return row

    def encode_batch(self, actions: Any, count: int) -> np.ndarray:
        """Undoes `decode_batch`. Raises ValueError if one is not in the space."""
        rows = np.empty((count, self.width), np.float32)
        for path, decoder in zip(self.paths, self.decoders, strict=True):
            values = np.asarray(pick(actions, path), np.float64)
            rows[:, decoder.columns] = decoder.encode(values.reshape(count, decoder.leaf.size))
        require(np.isfinite(rows).all(), "an action is not finite")
        self.check(rows)
        return rows

    def split(self, masks: np.ndarray) -> list[np.ndarray]:
        """The columns of each choice."""
        return np.split(masks[:, : self.options], self.first_options[1:], 1) if self.options else []

    def decode_batch(self, actions: np.ndarray) -> Any:
        """All rows at once: the space's structure, with arrays that have a leading axis."""
        if self._discrete_start is not None:
            return actions[:, 0].astype(np.int64) + self._discrete_start
        return assemble(self.space, (np.asarray(decoder.decode(actions)) for decoder in self.decoders))

    def chosen(self, actions: np.ndarray) -> np.ndarray:
        """Each choice as its column in a mask."""
        return self.first_options + actions[:, : len(self.choices)].astype(np.int64)

    def check(self, actions: np.ndarray, mask: np.ndarray | None = None) -> None:
        """Raises ValueError unless each row's choices are among its options, and legal by its mask."""
        chosen = actions[:, : len(self.choices)]
        require(((chosen >= 0) & (chosen < self.choices) & (chosen % 1 == 0)).all(), "an action is out of range")
        if mask is not None:
            legal = np.take_along_axis(mask, self.chosen(actions), 1)
            require(legal.all(), "an action is illegal by its own mask")

    def write_mask(self, mask: Any, row: np.ndarray) -> None:
        """Takes a flag for each option: flat, as an array for each choice, or nested like the space."""
        try:
            values = self.flatten(mask)
        except (ValueError, TypeError, LookupError) as error:
            raise ContractError(f"The action mask cannot be read as flags: {error!r}.") from None
        flags = values == 1
        if np.count_nonzero(flags) != np.count_nonzero(values):
            odd = values[~flags & (values != 0)][0]
            raise ContractError(f"The action mask holds {odd:g}. It must be 1 for each legal option, and 0 for others.")
        if len(flags) != self.options:
            raise ContractError(f"The action mask has {len(flags)} flags, but there are {self.options} options.")
        has_any = np.logical_or.reduceat(flags, self.first_options)
        if not (count := np.count_nonzero(has_any)):
            raise ContractError(
                "The action mask is empty: an agent has to act, but no action is legal. "
                "End the episode there, or add an action that passes."
            )
        row[: self.options] = flags
        if count < len(has_any):  # a unit that is absent, say: Gymnasium's sample gives it the first option too
            row[self.first_options[~has_any]] = True

    def flatten(self, mask: Any) -> np.ndarray:
        if isinstance(mask, np.ndarray):
            is_stacked = mask.shape[1:] == (self.options,)
            return np.asarray(mask[-1] if is_stacked else mask, np.float32).ravel()
        if isinstance(mask, Mapping):
            if unknown := mask.keys() - {path[0] for path in self.paths if path}:
                raise KeyError(f"the action space has no {unknown.pop()!r}")
            parts = []
            for path, decoder in zip(self.paths, self.decoders, strict=True):
                if isinstance(decoder, Chosen):
                    part: Any = mask
                    for key in path:
                        part = None if part is None else part.get(key) if isinstance(part, Mapping) else part[key]
                    parts.append(np.ones(sum(decoder.leaf.counts)) if part is None else part)
            mask = parts
        if isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
            return np.concatenate([self.flatten(part) for part in mask if part is not None])
        return np.asarray(mask, np.float32).ravel()
