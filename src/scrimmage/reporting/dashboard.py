"""The live view of a run in a terminal."""

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from scrimmage.core.jobs import Metrics
from scrimmage.reporting.progress import Progress
from scrimmage.reporting.text import one_line

CURVE_LINES = 8
_COLOURS = ("cyan", "magenta", "yellow", "green", "blue", "red")


def curve(points: list[tuple[int, float]], total: int, width: int, blocks: str) -> Text:
    """An area chart, with the whole run across the width."""
    if not points:
        return Text("Nothing to draw yet." + "\n" * (CURVE_LINES - 1), style="dim")
    steps, values = np.array(points).T
    width = max(width - 10, 1)
    columns = np.minimum(steps * width // total, width - 1).astype(int)
    counts = np.bincount(columns)
    seen = np.flatnonzero(counts)
    means = np.interp(np.arange(len(counts)), seen, np.bincount(columns, values)[seen] / counts[seen])
    low = means.min()
    high = means.max()
    levels = len(blocks) - 1
    heights = 1 + np.rint((means - low) / ((high - low) or 1) * (CURVE_LINES * levels - 1)).astype(int)
    lines = []
    for line in reversed(range(CURVE_LINES)):
        label = {0: f"{low:.4g}", CURVE_LINES - 1: f"{high:.4g}"}.get(line, "")
        area = "".join(blocks[level] for level in (heights - line * levels).clip(0, levels))
        lines.append(Text.assemble((f"{label:>9} ", "dim"), (area, "cyan"), no_wrap=True))
    return Text("\n").join(lines)


class Dashboard:
    def __init__(self, progress: Progress, console: Console | None = None) -> None:
        self._live = Live(Summary(progress), console=console or Console(stderr=True), refresh_per_second=4)
        self._live.start()

    def update(self, row: Metrics) -> None:
        """It redraws on its own clock."""

    def close(self) -> None:
        self._live.stop()


class Summary:
    """The picture of a run, for Rich to draw."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        progress = self._progress
        width = min(options.max_width, 100)
        steps = progress.latest["steps"]
        blocks = " .:#" if options.ascii_only else " ▁▂▃▄▅▆▇█"
        top = Table.grid(padding=(0, 2), expand=True)
        top.add_column(ratio=1)
        pace = f"{steps:,} of {progress.total:,} steps   {progress.speed:,.0f} steps/s   {progress.time_left()} left"
        top.add_row(ProgressBar(progress.total, steps), Text(pace))
        seconds = dict(progress.seconds)
        shares = [
            Text(f"{name} {spent / sum(seconds.values()):.0%}", _COLOURS[index % len(_COLOURS)])
            for index, (name, spent) in enumerate(seconds.items())
            if spent
        ]
        losses = (f"{name[5:]} {value:.3g}" for name, value in progress.latest.items() if name.startswith("loss/"))
        body = Group(
            top,
            Text("\n" + "   ".join(progress.scores()), style="bold"),
            *(Text(line, no_wrap=True, overflow="ellipsis") for line in progress.placings.lines()),
            curve(list(progress.curve), progress.total, width - 4, blocks),
            Text("   ").join([Text("\ntime:", "dim"), *shares]),
            Text("   ".join(losses), style="dim", no_wrap=True, overflow="ellipsis"),
        )
        yield Panel(body, title=Text(one_line(progress.title)), title_align="left", width=width, border_style="dim")
