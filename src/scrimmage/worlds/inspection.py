"""What an environment's own values show in random play: how it should be read, and what is wrong with it."""

import difflib
from collections import Counter, defaultdict
from functools import lru_cache
from typing import Any

import numpy as np

from scrimmage.core.observations import Field, Image
from scrimmage.core.settings import DEFAULT_CAP
from scrimmage.core.spaces import Box, Path, Text, describe, pick
from scrimmage.core.spec import MASK_PATH, Remarks, Spec
from scrimmage.worlds.adapter import Adapter
from scrimmage.worlds.masks import Source

MOST_LOOKS = 256  # at each role's observations
UNLIKE = 10  # a line of a table varies by so much less than its channel does
MOST_PLAIN_TABLE = 1024  # numbers


class _Range:
    """Of each number of a field."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, values: np.ndarray) -> None:
        if not self.count:
            self.least = values
            self.most = values
            self.sum = 0.0 * values
            self.squares = 0.0 * values
        self.least = np.minimum(self.least, values)
        self.most = np.maximum(self.most, values)
        self.count += 1
        self.sum = self.sum + values
        self.squares = self.squares + values**2


class Inspection:
    """An adapter's witness, which is also told of each step."""

    def __init__(self, adapter: Adapter, spec: Spec) -> None:
        self._adapter = adapter
        self._spec = spec
        self._looks = Counter[int]()
        self._ranges = defaultdict[Field, _Range](_Range)
        self._faults: dict[str, str] = {}
        self._advice: dict[str, None] = {}
        self._masks = Counter[Source]()
        self._asked: set[tuple[int, bool, bool]] = set()  # a seat, whether that was at a reset, and whether with a mask
        self._doubtful: Source | None = None
        self._info_keys: set[str] = set()
        self._is_reset = True
        self._steps = 0
        self._ended = False
        self._rewarded = False
        self._promised = set[int]()
        self._paid = set[int]()
        self._unpaid = set[int]()

    def asked(self, seat: int, observation: Any, info: Any, mask: Source | None) -> None:
        role = self._spec.role(seat)
        index = self._spec.seats[seat].role
        self._asked.add((seat, self._is_reset, bool(mask)))
        self._masks.update([mask] if mask else [])
        self._looks[index] += 1
        if self._looks[index] <= MOST_LOOKS:
            self._info_keys.update(map(str, info) if isinstance(info, dict) else ())
            masks = self._adapter.masks
            if role.actions.options and not (self._masks or self._doubtful or masks.is_off or masks.name):
                self._doubtful = masks.doubtful(self._adapter.agents[seat], observation, info, role.actions)
        for field in (
            role.observations.fields if self._looks[index] <= MOST_LOOKS or role.observations.width < 1000 else ()
        ):
            if not isinstance(field.leaf, Text):
                self._look(field, np.asarray(pick(observation, field.path)))

    def _look(self, field: Field, value: np.ndarray) -> None:
        leaf = field.leaf
        if value.shape != leaf.shape:
            self._fault(field, "shape", f"has the shape {value.shape}", "Reshape it")
        if not isinstance(leaf, Box):
            return
        if value.dtype != leaf.dtype and not np.can_cast(value.dtype, leaf.dtype, "same_kind"):
            self._fault(field, "dtype", f"has the dtype {value.dtype}", "Convert it")
        low, high = _bounds(leaf)
        flat = value.reshape(-1)
        if (outside := (flat < low) | (flat > high)).any() and len(far := _not_by_rounding(flat, low, high, outside)):
            self._fault(field, "bounds", f"holds {far[0]:g}, outside its bounds", "Clip it or widen them")
        if leaf.dtype != "uint8" and (field.image or value.dtype.itemsize > 4 or value.dtype.kind in "iu"):
            self._ranges[field].add(flat.astype(np.float64) - (0 if field.origin is None else field.origin))

    def _fault(self, field: Field, kind: str, what: str, cure: str) -> None:
        if (key := f"{field.name} {kind}") not in self._faults:
            self._faults[key] = f"The {field.name} {what}, but its space is {describe(field.leaf)}. {cure}."

    def promised(self, seat: int) -> None:
        self._promised.add(seat)

    def note(self, advice: str) -> None:
        self._advice[advice] = None

    def reset_is_over(self) -> None:
        self._is_reset = False

    def stepped(self) -> None:
        rows = self._adapter.rows
        self._paid.update(np.flatnonzero(rows.reward).tolist())
        self._steps += 1
        self._is_reset = bool(rows.over[0])
        self._rewarded |= bool(self._paid or self._promised)
        if self._is_reset:
            self._ended = True
            self._unpaid |= self._promised - self._paid
            self._promised = set()
            self._paid = set()

    @property
    def masked(self) -> bool:
        """With masks that the agent's observations do not hold."""
        return any(source.where != "observation" for source in self._masks)

    @property
    def mask_path(self) -> Path:
        if self._adapter.masks.is_off:
            return ()
        return next((source.path for source in self._masks if source.where == "observation"), MASK_PATH)

    @property
    def tables(self) -> tuple[str, ...]:
        return tuple(
            sorted({field.name for field, own in self._ranges.items() if field.image and _is_table(field, own)})
        )

    def remarks(self) -> Remarks:
        spec = self._spec
        steps = self._steps
        idle = (
            [seat.name for index, seat in enumerate(spec.seats) if not any(own[0] == index for own in self._asked)]
            if spec.turn_based
            else []
        )
        advice = [
            *self._advice,
            *[f"{name} never acted in {steps} steps. Does step pass the turn on?" for name in idle[:1]],
            *[f"No episode ended in {steps} steps. Training cuts each at episode_cap, {DEFAULT_CAP} by default."]
            * (not self._ended and not spec.time_limit),
            *[f"Random play earned no reward in {steps} steps. Learning will be slow."] * (not self._rewarded),
        ]
        unseen = [name for name in spec.tallies if name not in self._adapter.seen_tallies]
        notes = [*self._adapter.notes, *self._mask_notes()]
        notes += [f"{name} is read as a table, with a scale for each number." for name in self.tables]
        notes += ["The action's bounds are so wide that they are taken for no limit."] * any(
            own.opens for own in spec.roles
        )
        notes += [f"The tally {name} was in no step's info in {steps} steps. Is it misspelt?" for name in unseen]
        refusals = [*self._mask_refusals(), *self._rounding_refusals(), *self._reward_refusals()]
        for name in unseen:
            if close := difflib.get_close_matches(name, self._info_keys.difference(spec.tallies), 1, 0.8):
                refusals.append(f"The tally {name} is in no step's info, but {close[0]} is. Give both the same name.")
        return Remarks(refusals, list(self._faults.values()), advice, notes)

    def _mask_notes(self) -> list[str]:
        if self._masks:
            return [f"The action mask is {', '.join(map(str, self._masks))}."]
        if not any(role.actions.options for role in self._spec.roles):
            return []
        return ["No action mask is used" + (", as mask=off." if self._adapter.masks.is_off else ": none was found.")]

    def _mask_refusals(self) -> list[str]:
        if (name := self._adapter.masks.name) and not self._masks:
            return [f"mask={name} is in neither the observation nor the info, and is no attribute of the environment."]
        if self._doubtful and not self._masks:
            name = ".".join(map(str, self._doubtful.path))
            return [
                f"{self._doubtful} looks like an action mask. If it has a 1 for each legal action, set mask={name}; "
                "if for each illegal one, turn it round; and if it is no mask, set mask=off."
            ]
        for seat, *_ in self._asked:
            if {(seat, True, False), (seat, False, True)} <= self._asked and (seat, False, False) not in self._asked:
                source = next(iter(self._masks))
                return [
                    f"The action mask {source} is missing at reset, so any move could come first. Give it there too."
                ]
        return []

    def _rounding_refusals(self) -> list[str]:
        """Networks take float32, which has seven digits."""
        for field, seen in self._ranges.items():
            size = np.maximum(np.abs(seen.least), np.abs(seen.most))
            spread = seen.most - seen.least
            if len(lost := np.flatnonzero((size > 2**20) & (spread > 1e-3) & (spread < size * 2.0**-21))):
                return [
                    f"Number {lost[0]} of the {field.name} varies by only {spread[lost[0]]:g} near {size[lost[0]]:g}, "
                    "which float32 rounds away. Take a constant off it, or give its space bounds that are close to it."
                ]
        return []

    def _reward_refusals(self) -> list[str]:
        if not (unpaid := self._unpaid or (set() if self._ended else self._promised - self._paid)):
            return []
        return [
            f"It sets a reward for {self._spec.seats[min(unpaid)].name}, but last() never gives it. Call "
            "self._accumulate_rewards() at the end of step, and zero the mover's _cumulative_rewards before that."
        ]


_bounds = lru_cache(64)(Box.bounds)


def _not_by_rounding(flat: np.ndarray, low: np.ndarray, high: np.ndarray, outside: np.ndarray) -> np.ndarray:
    values = flat[outside].astype(np.float64)
    return values[np.abs(values - values.clip(low[outside], high[outside])) > 1e-6 * np.abs(values)]


def _is_table(field: Field, seen: _Range) -> bool:
    """An image's rows and columns are all of a kind, so that one scale serves a channel."""
    assert isinstance(field.leaf, Box) and field.image
    low, high = (_by_channel(bound.astype(np.float64), field.image) for bound in _bounds(field.leaf))
    if any((bound != bound[:, :1, :1, :1]).any() for bound in (low, high)):
        return True
    if field.size <= MOST_PLAIN_TABLE and np.abs([low, high]).max() > 1e18:
        return True
    if field.size > MOST_PLAIN_TABLE and low.min() in (0, -1) and high.max() in (1, 255):  # a picture's bounds
        return False
    least, most, sums, squares = (
        _by_channel(own, field.image) for own in (seen.least, seen.most, seen.sum, seen.squares)
    )
    variance = squares.mean((1, 2, 3)) / seen.count - (sums.mean((1, 2, 3)) / seen.count) ** 2
    for others in ((1, 2), (1, 3)):
        spread = (most - least).max(others)
        if ((spread > 0) & (UNLIKE * spread < np.sqrt(variance.clip(0))[:, None])).any():
            return True
    return False


def _by_channel(values: np.ndarray, image: Image) -> np.ndarray:
    """[channel, frame, height, width]"""
    if image.channels_last:
        return values.reshape(-1, image.height, image.width, image.channels).transpose(3, 0, 1, 2)
    return values.reshape(-1, image.channels, image.height, image.width).swapaxes(0, 1)
