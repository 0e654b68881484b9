"""Arithmetic on several cores, with bits that do not depend on how many there are."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from scrimmage.core.computer import cores

T = TypeVar("T")
MOST_SHARDS = 16

_taken: list[None] = []  # an item for each core that a worker is using


@contextlib.contextmanager
def core_taken() -> Iterator[None]:
    """Keeps one helper idle meanwhile. One that had to share a core would hold up every sum that it took part in."""
    _taken.append(None)
    try:
        yield
    finally:
        _taken.pop()


@cache
def _helpers() -> tuple[ThreadPoolExecutor, int]:
    count = min(cores(), MOST_SHARDS) - 1
    return ThreadPoolExecutor(max(count, 1), "shard"), count


def split(count: int, parts: int) -> list[slice]:
    """Slices of `range(count)` whose lengths differ by one at most."""
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def sharded(function: Callable[[slice], T], count: int, size: int) -> list[T]:
    """Calls `function` on slices of `range(count)` of about `size`, and returns the results in order.

    The split depends on the arguments alone. Threads claim slices as they become free, so a busy
    core delays one slice at most.
    """
    parts = split(count, min(max(round(count / size), 1), MOST_SHARDS))
    if len(parts) == 1:
        return [function(parts[0])]
    unclaimed = iter(list(enumerate(parts)))
    results: dict[int, T] = {}

    def claim() -> None:
        for index, part in unclaimed:
            results[index] = function(part)

    pool, helpers = _helpers()
    calls = [pool.submit(claim) for _ in range(min(helpers - len(_taken), len(parts) - 1))]
    claim()
    for call in calls:
        if not call.cancel():
            call.result()
    return [results[index] for index in range(len(parts))]
