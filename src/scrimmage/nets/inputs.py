"""The `inputs` setting: a network's inputs as chosen columns of its stacked frames, and differences of them."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.kernels.jit import kernel

MOST_INPUTS = 2**22
_TERM = r"(\*|\d{1,9})(?:@(\d{1,9}))?"
_INPUT = re.compile(rf"{_TERM}(?:\s*-\s*{_TERM})?(?:\s+within\s+(\d{{1,9}}(?:\.\d{{1,9}})?))?", re.ASCII)


class Inputs(NamedTuple):
    """Input i is stack[first[i]] - stack[second[i]], clipped to limit[i] either way. A second of -1 is none."""

    first: np.ndarray
    second: np.ndarray
    limit: np.ndarray

    def of(self, stacks: np.ndarray) -> np.ndarray:
        return _combine(np.ascontiguousarray(stacks), *self)


@lru_cache(16)
def parse(texts: tuple[str, ...], frames: int, width: int) -> Inputs:
    def columns(text: str, column: str, ago: str | None) -> np.ndarray:
        if column != "*" and int(column) >= width:
            raise InputError(f"The input {text!r} names column {column}, but an observation has 0 to {width - 1}.")
        if (back := int(ago or 0)) >= frames:
            raise InputError(f"The input {text!r} needs frames={back + 1} or more.")
        return (frames - 1 - back) * width + (np.arange(width) if column == "*" else np.array([int(column)]))

    parts = []
    count = 0
    for text in texts:
        if not (found := _INPUT.fullmatch(text.strip())):
            raise InputError(f"The input {text!r:.80} must look like 16, *, 16@1, 16-26 or *-*@1 within 10.")
        second = columns(text, found[3], found[4]) if found[3] else np.array([-1])
        parts.append(np.broadcast_arrays(columns(text, found[1], found[2]), second, np.float32(found[5] or np.inf)))
        if (count := count + len(parts[-1][0])) > MOST_INPUTS:
            raise InputError(f"The setting inputs makes over {MOST_INPUTS:,} inputs.")
    return Inputs(*(np.concatenate(field) for field in zip(*parts, strict=True)))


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
