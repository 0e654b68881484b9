"""Jobs that play until enough lives have ended, and learn only from those. Lives under way go on in the carry."""

from collections.abc import Callable
from itertools import count

import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.checks import check_arrays, check_range
from scrimmage.core.jobs import Job, Metrics, Result
from scrimmage.core.seeds import derive
from scrimmage.data.experience import Experience
from scrimmage.kernels.returns import CONTINUES, PAUSED
from scrimmage.rollout import play_checks
from scrimmage.rollout.lanes import Lanes, means

_HELD = tuple(name for name in Experience._fields if name not in ("kind", "recalls", "memory"))
MOST_STRETCHES = 10_000  # in case nobody acts


def work(job: Job, play: Callable[[Job], Result], enough: int, cap: int) -> Result:
    """`play` does one stretch. A life that has `cap` decisions waiting is bootstrapped, and counts as ended."""
    parts = [job.carry[0].arrays()] if job.carry else []
    row = parts[0]["row"] if parts else np.zeros(0, np.int32)
    source = np.arange(len(row))
    kind = np.full(len(row), CONTINUES, np.uint8)
    results = []
    carry = job.carry[1:]
    ready = []
    ready_kinds = []
    total = len(row)
    for stretch in count():
        results.append(play(replace(job, seed=derive(job.seed, stretch), carry=carry)))
        carry = results[-1].carry
        new = results[-1].arrays
        kept = np.isin(row, new["row"][new["recalls"] >= 0])  # all of them, unless the world could not be restored
        row = np.append(row[kept], new["row"])
        kind = np.append(kind[kept], new["kind"])
        source = np.append(source[kept], total + np.arange(len(new["row"])))
        total += len(new["row"])
        parts.append(new)
        order = np.argsort(row, kind="stable")
        row = row[order]
        kind = kind[order]
        source = source[order]

        ends = np.flatnonzero(kind != CONTINUES)
        lengths = np.diff(ends, prepend=-1)
        ended = ((kind[ends] != PAUSED) | (lengths > cap)).repeat(lengths)
        ready.append(source[ended])
        ready_kinds.append(kind[ended])
        waiting = ~ended & (kind != PAUSED)  # the next stretch begins with what this one paused at
        row = row[waiting]
        kind = kind[waiting]
        source = source[waiting]
        if sum(map(len, ready)) >= enough or stretch == MOST_STRETCHES:
            break

    joined = {name: np.concatenate([part[name] for part in parts]) for name in _HELD}
    chosen = np.concatenate(ready)
    arrays = {name: array[chosen] for name, array in joined.items()} | {"kind": np.concatenate(ready_kinds)}
    return Result(
        arrays=arrays | {"recalls": np.full(len(chosen), -1, np.int32), "memory": new["memory"]},
        metrics=_summed([result.metrics for result in results]),
        carry=(Blob.of({name: array[source] for name, array in joined.items()}), *carry),
        inexact=next((result.inexact for result in results if result.inexact), ""),
    )


def _summed(counts: list[Metrics]) -> Metrics:
    """Numbers add up, lists are joined, and observers' figures are averaged."""
    firsts = {name: first for name, first in counts[0].items() if name != "observed"}
    sums = {name: sum((own[name] for own in counts[1:]), first) for name, first in firsts.items()}
    return sums | {
        "observed": means([own["observed"] for own in counts]),
        "tallies": np.sum([own["tallies"] for own in counts], 0).tolist(),
    }


def check_held(lanes: Lanes, job: Job, held: Arrays, cap: int) -> None:
    rows = lanes.shape(job)[0] * len(lanes.spec.seats)
    entries = len(held["row"])
    check_range("the number of waiting decisions", entries, 0, rows * cap)
    check_arrays(held, play_checks.entry_layout(lanes, entries) | {"row": ("int32", (entries,))})
    check_range("row", held["row"], 0, rows - 1)
    play_checks.check_decisions(lanes.spec, held, held["row"] % len(lanes.spec.seats))
