"""How fast a run goes, where its time goes, and who does its work. None of it affects the result."""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from scrimmage.core.jobs import Done, Metrics

WARM_UP_ROWS = 2  # these include starting workers and loading kernels, so they do not count towards the speed
MOST_WORKERS = 1000  # by name; volunteers have a new one each time that they join


class Pace:
    """Seconds of training, and steps per second once warm."""

    def __init__(self, saved: dict[str, float] | None, steps: int) -> None:
        self.state = dict(saved or {"seconds": 0.0, "warm_seconds": 0.0, "warm_steps": 0})
        self._steps = steps
        self._rows = 0
        self._time = time.perf_counter()

    def tick(self, steps: int) -> Metrics:
        seconds = time.perf_counter() - self._time
        self.state["seconds"] += seconds
        if self._rows >= WARM_UP_ROWS:
            self.state["warm_seconds"] += seconds
            self.state["warm_steps"] += steps - self._steps
        self._steps = steps
        self._rows += 1
        self._time += seconds
        return {"time/seconds": self.state["seconds"], "time/steps_per_second": self.speed}

    @property
    def speed(self) -> float:
        if self.state["warm_seconds"]:
            return self.state["warm_steps"] / self.state["warm_seconds"]
        return self._steps / self.state["seconds"] if self.state["seconds"] else 0.0


class Ledger:
    """Totals over all the processes that have carried a run."""

    def __init__(self, summary: Mapping[str, Any]) -> None:
        self._earlier = Counter(summary.get("time", {}))
        self._workers = dict(summary.get("workers", {}))

    def credit(self, done: Done) -> None:
        for _, result in done:
            name = result.worker if result.worker in self._workers or len(self._workers) < MOST_WORKERS else "others"
            jobs, decisions, seconds = self._workers.get(name, (0, 0, 0.0))
            self._workers[name] = jobs + 1, decisions + result.metrics.get("decisions", 0), seconds + result.seconds

    def summary(self, seconds: Mapping[str, float]) -> dict[str, Any]:
        """`seconds` are this process's, by what the learner did or waited for."""
        return {"time": dict(self._earlier + Counter(seconds)), "workers": dict(self._workers)}
