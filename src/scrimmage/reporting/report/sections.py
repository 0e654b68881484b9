"""What a report says, section by section."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from scrimmage.reporting import results
from scrimmage.reporting.report import curves
from scrimmage.reporting.report.page import Markup, line_style, page, picture, share, swatch, table, tag
from scrimmage.reporting.text import clock

MOST_NUMBERS = 200_000  # in all charts together
MOST_WORKERS = 500  # rows of that table
_TITLES = {
    "train/return": "Return in training",
    "eval/return": "Return in evaluations",
    "eval/exploitability": "Exploitability",
}
_ACTIVITIES = {"learn": "learning", "checkpoint": "writing checkpoints"}


class Shown(NamedTuple):
    name: str
    run: Any  # as `info` gives it
    summary: dict[str, Any]  # of its checkpoint
    league: np.ndarray  # for each member: its steps, its rating, and the ends of its interval
    curves: dict[str, np.ndarray]
    commands: list[str]


class Group(NamedTuple):
    """Runs that differ only in their seed."""

    name: str
    settings: dict[str, str]  # those in which the groups differ
    runs: list[Shown]
    film: bytes | str  # a GIF, or why there is none
    pictures: list[bytes]  # PNGs of the game's own


class Report:
    def __init__(self, groups: list[Group], comparison: Any, tuning: Any = None) -> None:
        self._groups = groups
        self._tuning = tuning
        self._comparison = comparison
        self._runs = [(index, run) for index, group in enumerate(groups) for run in group.runs]
        self._charts: list[dict[str, Any]] = []
        names = [{name for run in group.runs for name in run.curves} for group in groups]
        self._metrics = sorted(
            set().union(*names), key=lambda name: (name not in _TITLES, name.startswith("eval"), name)
        )
        if "eval/exploitability" in self._metrics:  # which says the same, and against itself the return stays level
            self._metrics = [name for name in self._metrics if name not in ("eval/return", "train/return")]
        self._points = int(np.clip(MOST_NUMBERS // (8 * sum(map(len, names)) or 1), 8, curves.MOST_POINTS))

    def html(self) -> bytes:
        count = len(self._runs)
        title = self._runs[0][1].name if count == 1 else f"{count} runs"
        body = [*self._overview(), *self._learning(), *self._league(), *self._films(), *self._work(), *self._settings()]
        groups = [{"name": group.name, "line": line_style(index)} for index, group in enumerate(self._groups)]
        return page(f"scrimmage: {title}", body, {"groups": groups, "charts": self._charts})

    def _overview(self) -> Iterator[Markup]:
        def row(index: int, shown: Shown) -> list[object]:
            run = shown.run
            best = results.score(run.best) if run.best else ""
            steps = f"{run.steps:,} of {run.settings['steps']:,}"
            speed = f"{run.steps_per_second:,.0f}"
            exact = "yes" if run.exact else f"no: {run.inexact}"
            digest = (run.digest or "")[:12]
            return [swatch(index, shown.name), best, run.status, steps, clock(run.seconds), speed, exact, digest]

        heads = "Run", "Score of the best", "Status", "Steps", "Time", "Steps a second", "Exact", "Digest"
        if self._tuning:
            top, *rows = results.trial_rows(self._tuning)
            yield from (tag("h2", "Trials"), table(top, rows), tag("p", results.importance(self._tuning)))
            yield tag("h2", "The winner beside the defaults, on fresh seeds")
        yield table(heads, (row(*item) for item in self._runs))
        if self._comparison:
            top, *rows = results.comparison_rows(self._comparison)
            yield from (tag("h2", "Comparison"), table(top, rows))
            yield tag("p", " ".join([results.COMPARISON, *self._comparison.notes]))

    def _chart(self, title: str, series: list[dict[str, Any]]) -> Markup:
        self._charts.append({"series": series})
        return tag("figure", tag("figcaption", title), tag("div", class_="chart", id=f"chart-{len(self._charts) - 1}"))

    def _metric(self, name: str) -> Markup:
        series = []
        for index, group in enumerate(self._groups):
            if runs := [run.curves[name] for run in group.runs if name in run.curves]:
                axes = {"steps": curves.STEPS, "seconds": curves.SECONDS}
                series.append({"group": index} | {key: curves.band(runs, at, self._points) for key, at in axes.items()})
        return self._chart(_TITLES.get(name, name), series)

    def _learning(self) -> Iterator[Markup]:
        yield tag("h2", "Learning")
        if not self._metrics:
            yield tag("p", "No round has finished yet.")
            return
        axes = (
            tag("button", label, data_axis=axis, aria_pressed=str(axis == "steps").lower())
            for axis, label in (("steps", "By steps"), ("seconds", "By time"))
        )
        keys = (
            swatch(index, group.name + f" ({len(group.runs)} seeds)" * (len(group.runs) > 1))
            for index, group in enumerate(self._groups)
        )
        yield tag("div", tag("span", *axes), *keys, class_="keys")
        yield tag("div", *(self._metric(name) for name in self._metrics if name in _TITLES), class_="grid wide")
        bands = " A line is the mean over seeds, and its band spans the lowest and the highest."
        yield tag("p", "Drag to zoom, and double-click to zoom out." + bands * (len(self._runs) > len(self._groups)))
        others = [name for name in self._metrics if name not in _TITLES]
        for title, is_loss in (("Losses", True), ("Other metrics", False)):
            if figures := [self._metric(name) for name in others if name.startswith("loss/") == is_loss]:
                yield from (tag("h2", title), tag("div", *figures, class_="grid"))

    def _league(self) -> Iterator[Markup]:
        figures = []
        for index, shown in self._runs:
            if len(shown.league):
                line = dict(
                    zip(("x", "mean", "low", "high"), curves.thinned(shown.league, self._points).T, strict=True)
                )
                series = {"group": index, "steps": {name: curves.rounded(own) for name, own in line.items()}}
                figures.append(self._chart(shown.name, [series]))
        if figures:
            yield from (tag("h2", "League ratings"), tag("div", *figures, class_="grid wide"))
            yield tag(
                "p",
                "The Elo of each past version, at the steps when it joined, with the learner at 0 and a 95% interval. "
                "They come from the latest games that each played against the learner in training.",
            )

    def _films(self) -> Iterator[Markup]:
        films = [(swatch(index, group.name), group.film) for index, group in enumerate(self._groups) if group.film]
        if films:
            yield tag("h2", "The best agent at play")
            yield tag("div", *(picture(film, key) for key, film in films if isinstance(film, bytes)), class_="grid")
            yield from (tag("p", key, ": ", film) for key, film in films if isinstance(film, str))
        for index, group in enumerate(self._groups):
            if group.pictures:
                yield tag("div", *(picture(data, swatch(index, group.name)) for data in group.pictures), class_="grid")

    def _work(self) -> Iterator[Markup]:
        times = [(index, shown.name, shown.summary.get("time", {})) for index, shown in self._runs]
        if kinds := list(dict.fromkeys(kind for *_, seconds in times for kind in seconds)):
            rows = (
                [swatch(index, name), *(share(seconds.get(kind, 0), sum(seconds.values())) for kind in kinds)]
                for index, name, seconds in times
            )
            heads = (_ACTIVITIES.get(kind, f"waiting for {kind} jobs").capitalize() for kind in kinds)
            yield from (tag("h2", "Where the learner's time went"), table(["Run", *heads], rows))
        workers: list[list[object]] = []
        for index, shown in self._runs:
            own = sorted(shown.summary.get("workers", {}).items(), key=lambda item: -item[1][0])
            total = sum(counts[0] for _, counts in own)
            room = max(MOST_WORKERS // len(self._runs), 4)
            if rest := [counts for _, counts in own[room:]]:
                own[room:] = [(f"{len(rest)} others", [sum(column) for column in zip(*rest, strict=True)])]
            for name, (jobs, steps, seconds) in own:
                cells = name, share(jobs, total), f"{jobs:,}", f"{steps:,}", clock(seconds)
                workers.append([swatch(index, shown.name), *cells])
        if workers:
            yield from (
                tag("h2", "Workers"),
                table(["Run", "Worker", "Share of jobs", "Jobs", "Steps", "Time"], workers),
            )

    def _settings(self) -> Iterator[Markup]:
        if keys := list(self._groups[0].settings):
            rows = (
                [swatch(index, group.runs[0].name), *group.settings.values()]
                for index, group in enumerate(self._groups)
            )
            yield from (tag("h2", "Settings that differ"), table(["Runs like", *keys], rows))
        yield tag("h2", "To do it again")
        yield from (tag("pre", "\n".join(shown.commands)) for _, shown in self._runs)
