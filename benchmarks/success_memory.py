"""What the success memory adds on Tennis: the recipe with and without it, part of the way.

python benchmarks/success_memory.py FOLDER [--seeds N]
"""

import argparse
import contextlib
import json
from pathlib import Path

import scrimmage

FIRST, LAST = 250_000, 450_000  # the steps between which training's games count


class FarEnoughError(Exception):
    pass


def stop_when_far_enough(metrics):
    if metrics["steps"] >= LAST:
        raise FarEnoughError


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs; those of learning.py --out are reused")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name, settings in (("tennis", {}), ("tennis-without", {"success_share": 0})):
        for seed in range(arguments.seeds):
            out = arguments.folder / f"{name}-{seed}"
            if not out.exists() or scrimmage.info(out).steps < LAST:
                with contextlib.suppress(FarEnoughError):
                    scrimmage.train("tennis", settings, seed=seed, out=out, quiet=True, callback=stop_when_far_enough)
            rows = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
            rows = [row for row in rows if FIRST <= row["steps"] < LAST and row["train/episodes"]]
            games = sum(row["train/episodes"] for row in rows)
            won, lost, length = (
                sum(row[f"train/{key}"] * row["train/episodes"] for row in rows) / games
                for key in ("points_won", "points_lost", "length")
            )
            found = {"return": won - lost, "share": won / (won + lost), "length": length, "games": games}
            print(json.dumps({"run": out.name} | {key: round(value, 3) for key, value in found.items()}), flush=True)
