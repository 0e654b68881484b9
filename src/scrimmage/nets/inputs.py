"""The `inputs` setting: a network's inputs as chosen columns of its stacked frames, and differences of them."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.spec import Role
from scrimmage.kernels.jit import kernel

MOST_INPUTS = 2**22
_NUMBER = r"-?\d{1,9}"
_AXIS = rf" *(?:{_NUMBER}|(?:{_NUMBER})?:(?:{_NUMBER})?(?::-?[1-9]\d{{0,8}})?) *"
_INDEX = rf"\[{_AXIS}(?:,{_AXIS}){{0,31}}\]"
_TERM = rf"(\*|\d{{1,9}}|[A-Za-z_][\w.]*|(?=\[))({_INDEX})?(?:@(\d{{1,9}}))?"
_INPUT = rf"{_TERM}(?:\s*-\s*{_TERM})?(?:\s+within\s+(\d{{1,9}}(?:\.\d{{1,9}})?))?"


class Inputs(NamedTuple):
    """Input i is stack[first[i]] - stack[second[i]], clipped to limit[i] either way. A second of -1 is none."""

    first: np.ndarray
    second: np.ndarray
    limit: np.ndarray

    def of(self, stacks: np.ndarray) -> np.ndarray:
        return _combine(np.ascontiguousarray(stacks), *self)


@lru_cache(16)
def parse(texts: tuple[str, ...], frames: int, role: Role) -> Inputs:
    layout = role.observations
    every = np.arange(layout.width)
    parts = {
        ".".join(map(str, field.path)): every[field.columns].reshape(-1 if field.one_hot else field.leaf.shape)
        for field in layout.fields
    }

    def columns(text: str, name: str, index: str | None, ago: str | None) -> np.ndarray:
        if (back := int(ago or 0)) >= frames:
            raise InputError(f"The input {text!r} needs frames={back + 1} or more.")
        named = every if name == "*" else _named(text, name, parts, layout.width)
        try:
            chosen = named[tuple(map(_axis, index[1:-1].split(",")))] if index else named
        except IndexError as error:
            raise InputError(f"The input {text!r} does not fit the shape {named.shape}: {error}.") from None
        if not chosen.size:
            raise InputError(f"The input {text!r} picks nothing of the shape {named.shape}.")
        return (frames - 1 - back) * layout.width + chosen

    picked = []
    count = 0
    for text in texts:
        if not (found := re.fullmatch(_INPUT, text.strip(), re.ASCII)):
            raise InputError(f"The input {text!r:.80} must look like 16, *, 16@1, 16-26, key[2:5] or *-*@1 within 10.")
        first = columns(text, *found.group(1, 2, 3))
        second = np.array(-1) if found[4] is None else columns(text, *found.group(4, 5, 6))
        try:
            picked.append(np.broadcast_arrays(first, second, np.float32(found[7] or np.inf)))
        except ValueError:
            raise InputError(f"The input {text!r} subtracts the shape {second.shape} from {first.shape}.") from None
        if (count := count + picked[-1][0].size) > MOST_INPUTS:
            raise InputError(f"The setting inputs makes over {MOST_INPUTS:,} inputs.")
    return Inputs(*(np.concatenate(field, axis=None) for field in zip(*picked, strict=True)))


def _named(text: str, name: str, parts: dict[str, np.ndarray], width: int) -> np.ndarray:
    if name.isdigit():
        if int(name) >= width:
            raise InputError(f"The input {text!r} names column {name}, but an observation has 0 to {width - 1}.")
        return np.array(int(name))
    if name not in parts:
        known = ", ".join(parts) or "none, so write [2:5] or the like"
        raise InputError(f"The input {text!r:.80} names no part of the observation. Its parts: {known:.400}.")
    return parts[name]


def _axis(text: str) -> int | slice:
    return slice(*(int(end) if end.strip() else None for end in text.split(":"))) if ":" in text else int(text)


@kernel
def _combine(stacks: np.ndarray, first: np.ndarray, second: np.ndarray, limit: np.ndarray) -> np.ndarray:
    inputs = np.empty((len(stacks), len(first)), np.float32)
    for row in range(len(stacks)):
        for i in range(len(first)):
            value = np.float32(stacks[row, np.uint64(first[i])])
            if second[i] >= 0:
                value -= np.float32(stacks[row, np.uint64(second[i])])
            inputs[row, i] = min(max(value, -limit[i]), limit[i])
    return inputs
