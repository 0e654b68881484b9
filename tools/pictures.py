"""Makes the README's two pictures, in docs/pictures.

python tools/pictures.py
"""

import io
import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence
from rich.console import Console

import scrimmage
from scrimmage.engine.folder import RunFolder
from scrimmage.reporting import film
from scrimmage.reporting.dashboard import Dashboard
from scrimmage.reporting.progress import Progress

PICTURES = Path(__file__).parents[1] / "docs/pictures"
HEIGHT, GAP, TICK, SECONDS = 210, 10, 0.06, 14


def dashboard(folder):
    """A real run's dashboard, as it stands at three quarters."""
    steps, rows = 80_000, []
    run = scrimmage.train("cartpole", out=folder / "cartpole", callback=rows.append, quiet=True)
    progress = Progress("ppo on builtin:cartpole: runs/cartpole", steps)
    progress.add(row for row in rows if row["steps"] <= 0.75 * steps)
    progress.seconds = RunFolder(run).checkpoints.read(dict)["time"]
    board = Dashboard(progress, Console(file=io.StringIO()))
    board.close()
    console = Console(file=io.StringIO(), width=96, record=True, force_terminal=True, color_system="truecolor")
    console.print(board)
    svg = console.export_svg(title="scrimmage train cartpole")
    (PICTURES / "dashboard.svg").write_text(re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL), "utf-8")
    return run


def timeline(path):
    """A film's frame at each tick, all of one height."""
    frames, clock = [], 0
    with Image.open(path) as gif:
        for frame in ImageSequence.Iterator(gif):
            clock += frame.info["duration"] / 1000
            scaled = frame.convert("RGB").resize((frame.width * HEIGHT // frame.height, HEIGHT), Image.Resampling.BOX)
            frames += [scaled] * (round(clock / TICK) - len(frames))
    return frames


def agents(folder, cartpole):
    films = [
        scrimmage.watch("builtin:tennis", out=folder / "a.gif"),
        scrimmage.watch("builtin:connect4", against="bot:alphabeta:4", episodes=2, out=folder / "b.gif"),
        scrimmage.watch(cartpole, out=folder / "c.gif"),
    ]
    timelines, frames = [timeline(own.path) for own in films], []
    for tick in range(round(SECONDS / TICK)):
        parts, left = [own[tick % len(own)] for own in timelines], 0
        whole = Image.new("RGB", (sum(part.width + GAP for part in parts) - GAP, HEIGHT), "white")
        for part in parts:
            whole.paste(part, (left, 0))
            left += part.width + GAP
        frames.append(whole)
    palette = frames[len(frames) // 2].quantize(64)
    frames = [own.quantize(palette=palette, dither=Image.Dither.NONE).convert("RGB") for own in frames]
    frames = [film.frame(np.asarray(own), own.width) for own in frames]
    (PICTURES / "agents.gif").write_bytes(film.gif(frames, [TICK] * len(frames)))


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        agents(Path(scratch), dashboard(Path(scratch)))
