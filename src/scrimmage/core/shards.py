"""Arithmetic on several cores, with bits that do not depend on how many there are."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
MOST_SHARDS = 16


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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
    unclaimed = iter(list(enumerate(parts)))
    results: dict[int, T] = {}

    def claim() -> None:
        for index, part in unclaimed:
            results[index] = function(part)

    pool, helpers = _helpers()
    calls = [pool.submit(claim) for _ in range(min(helpers, len(parts) - 1))]
    claim()
    for call in calls:
        if not call.cancel():
            call.result()
    return [results[index] for index in range(len(parts))]
