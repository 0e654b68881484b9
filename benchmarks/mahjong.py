"""Mahjong: strength, legality, speed and memory.

python benchmarks/mahjong.py strength | mortal FOLDER | legality | speed | memory
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import show, train

import scrimmage

GAMES = 4000
AGENT = "builtin:mahjong"


def row(name, agent, against):
    """The world raises on an illegal action."""
    found = scrimmage.evaluate(agent, against=against, episodes=GAMES)
    rank = f"{found.average_rank:.3f} ({found.rank_low:.3f} to {found.rank_high:.3f})"
    print(f"| {name} | `{against}` | {rank} | {found.mean:+.1f} |", flush=True)


def strength():
    for against in ("bot:greedy", "bot:cautious"):
        row(f"`{AGENT}`", AGENT, against)


def mortal():
    """The offline stage alone is a run that stops where that stage ends."""
    whole = scrimmage.train("mortal", out=arguments.folder / "whole")
    offline = scrimmage.train("mortal", steps=whole.settings["offline_steps"], out=arguments.folder / "offline")
    row("`mortal`, offline", offline, "bot:greedy")
    row("`mortal`", whole, "bot:greedy")


def legality():
    """jansou replays the logs, and scores every win again."""
    with tempfile.TemporaryDirectory() as folder:
        scrimmage.evaluate(AGENT, episodes=200, games_out=folder)
        subprocess.run([Path(sys.executable).with_name("jansou-validate"), "-q", f"{folder}/*"], check=True)


def speed():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    scrimmage.evaluate(AGENT, episodes=8)
    rates = []
    for seed in range(3):
        began = time.perf_counter()
        scrimmage.evaluate(AGENT, episodes=256, seed=seed)
        rates.append(256 / (time.perf_counter() - began))
    show("hanchan a second", rates, 1)


def memory():
    """The large folder links to the same games again and again."""
    with tempfile.TemporaryDirectory() as name:
        scrimmage.evaluate("bot:cautious", episodes=100, games_out=(made := Path(name, "made")))
        games = sorted(made.iterdir())
        for count in (1000, 100_000):
            (folder := Path(name, str(count))).mkdir()
            for index in range(count):
                os.link(games[index % len(games)], folder / f"{index}.json.gz")
            found = train("mortal", f"logs={folder}", "steps=6e4", "eval_every=0", "--workers", 0)
            print(f"{count:,} games: {found['peak_mb']} MB, {found['steps_per_second']:,.0f} steps a second")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (strength, mortal, legality, speed, memory)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/mortal-stages"))
    arguments = parser.parse_args()
    parts[arguments.part]()
