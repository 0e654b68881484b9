"""How a run is getting on, and that as plain lines for when nobody is watching."""

import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from scrimmage.core.jobs import Metrics
from scrimmage.reporting.placings import Placings
from scrimmage.reporting.text import amount, clock, one_line

LINE_SECONDS = 5.0
MOST_POINTS = 1000
EXPLOITABILITY = "eval/exploitability"


@dataclass
class Progress:
    title: str
    total: int
    latest: Metrics = field(default_factory=lambda: {"steps": 0})  # the last value of every metric
    curve: list[tuple[int, float]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # where the learner's time went
    curve_of: str = "train/return"
    placings: Placings = field(default_factory=lambda: Placings(()))
    places: tuple[str, ...] = ()  # the tallies that count them

    def add(self, rows: Iterable[Metrics]) -> None:
        for row in rows:
            self.placings.add([row.get(f"train/{name}", 0) * row.get("train/episodes", 0) for name in self.places])
            if EXPLOITABILITY in row and self.curve_of != EXPLOITABILITY:
                self.curve_of = EXPLOITABILITY
                self.curve = []
            if "eval/return" in row:
                self.placings.evaluation = [row[f"eval/{name}"] * row.get("eval/episodes", 0) for name in self.places]
            self.latest = self.latest | row
            if row.get(self.curve_of) is not None:
                self.curve.append((row["steps"], row[self.curve_of]))
        if len(self.curve) > MOST_POINTS:
            # Thinned evenly by steps, so that the start of a long run keeps its share.
            last = self.curve[-1][0]
            self.curve = list(
                {steps * MOST_POINTS // 2 // last: (steps, value) for steps, value in self.curve}.values()
            )

    @property
    def speed(self) -> float:
        return float(self.latest.get("time/steps_per_second", 0.0))

    def time_left(self) -> str:
        return clock(max(self.total - self.latest["steps"], 0) / self.speed) if self.speed else "?"

    def scores(self) -> list[str]:
        names = {"train/return": "return", "eval/return": "evaluation"}
        names = {EXPLOITABILITY: "exploitability"} if EXPLOITABILITY in self.latest else names
        scores = [f"{label} {amount(self.latest[name])}" for name, label in names.items() if name in self.latest]
        rate = self.latest.get("eval/success_rate", self.latest.get("train/success_rate"))
        return scores if rate is None else [*scores, f"successes {rate:.0%}"]


class Lines:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._printed = time.monotonic()
        print(one_line(progress.title), file=sys.stderr)

    def update(self, row: Metrics) -> None:
        progress = self._progress
        if "eval/return" in row or time.monotonic() - self._printed > LINE_SECONDS:
            self._printed = time.monotonic()
            done = (
                f"{min(row['steps'] / progress.total, 1):4.0%} {row['steps']:>{len(f'{progress.total:,}') + 1},} steps"
            )
            pace = f"{progress.speed:,.0f} steps/s", f"{progress.time_left()} left"
            print("  ".join([done, *pace, *progress.scores()]), file=sys.stderr)
            for line in progress.placings.lines():
                print("    ", line, file=sys.stderr)

    def close(self) -> None:
        pass
