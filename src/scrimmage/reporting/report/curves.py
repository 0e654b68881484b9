"""Metrics as curves of a bounded size, with bands over the runs of a group."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from scrimmage.reporting.logs import evaluation_rows, sample_rows

ROWS, MOST_POINTS, MOST_METRICS = 20_000, 400, 200
STEPS, SECONDS, VALUE = range(3)
_UNDRAWN = ("time/seconds", "eval/steps", "eval/improved", "train/episodes")


def read(run: Path) -> dict[str, np.ndarray]:
    """For each metric, its points: steps, seconds and value. Each is a mean over a stretch of the run."""
    points = defaultdict[str, list[Any]](list)
    for rows, is_evaluation in ((sample_rows(run, ROWS), False), (evaluation_rows(run, ROWS), True)):
        for row in rows:
            steps = row.get("eval/steps" if is_evaluation else "steps")
            seconds = row.get("time/seconds")
            if _is_number(steps) and _is_number(seconds):
                for name, value in row.items():
                    if "/" in name and name.startswith("eval/") == is_evaluation and _is_number(value):
                        points[name].append((steps, seconds, value))
    names = [name for name in points if name not in _UNDRAWN][:MOST_METRICS]
    return {name: thinned(np.array(points[name], float), MOST_POINTS) for name in names}


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def thinned(points: np.ndarray, count: int) -> np.ndarray:
    if len(points) <= count:
        return points
    starts = np.arange(count) * len(points) // count
    return np.add.reduceat(points, starts) / np.diff(starts, append=len(points))[:, None]


def band(runs: list[np.ndarray], axis: int, count: int) -> dict[str, list[float]]:
    """The mean of some runs' points, with the lowest and the highest, wherever any of them has got to."""
    runs = [thinned(points, count) for points in runs]
    if len(runs) == 1:
        return {"x": rounded(runs[0][:, axis], 7), "mean": rounded(runs[0][:, VALUE])}
    first = min(own[0, axis] for own in runs)
    last = max(own[-1, axis] for own in runs)
    x = np.linspace(first, last, max(map(len, runs)))
    gap = (last - first) / len(x)  # runs that end within it count as ending together
    values = np.array([np.interp(x, own[:, axis], own[:, VALUE]) for own in runs])
    there = np.array([(x >= own[0, axis] - gap) & (x <= own[-1, axis] + gap) for own in runs])
    values = np.where(there, values, math.nan)[:, there.any(0)]
    x = x[there.any(0)]
    summaries = {"mean": np.nanmean(values, 0), "low": np.nanmin(values, 0), "high": np.nanmax(values, 0)}
    return {"x": rounded(x, 7)} | {name: rounded(own) for name, own in summaries.items()}


def rounded(values: np.ndarray, digits: int = 4) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values.tolist()]
