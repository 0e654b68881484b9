"""How cost grows at ten times the usual size (Linux).

python benchmarks/growth.py [WHAT...]
"""

import sys
import tempfile
from pathlib import Path

from timing import OURS, timed

SMALL_ROUNDS = "ppo env=builtin:cartpole envs=8 lanes=1 horizon=16 epochs=1"
LEAGUE = "ppo env=builtin:connect4 opponent=league league_every=1 envs=16 horizon=16 steps=4e4"
# For each: the usual size, and the command that has some size.
CASES = {
    "environments": (64, lambda n: f"workload-a envs={n} steps=8e5"),
    "replay": (50_000, lambda n: f"dqn env=builtin:cartpole replay={n} steps={2 * n} updates_per_step=0.01"),
    "rounds": (300, lambda n: f"{SMALL_ROUNDS} steps={128 * n}"),
    "league": (20, lambda n: f"{LEAGUE} league_size={n}"),
    "workers": (2, lambda n: f"workload-a envs=640 lanes=20 steps=8e5 --workers {n}"),
}


def megabytes(paths):
    return sum(path.stat().st_size for path in paths) / 2**20


if __name__ == "__main__":
    print("| | Size | Microseconds a step | Largest process, MB | Blobs, MB | Folder, MB | Seconds to resume |")
    for name in sys.argv[1:] or CASES:
        usual, command = CASES[name]
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                recipe, *words = command(size).split()
                run = timed(*OURS, "train", recipe, "eval_every=0", *words, "--out", folder, "--json", "--quiet")
                disk = (f"{megabytes(Path(folder).rglob(pattern)):.1f}" for pattern in ("blobs/*", "*"))
                cells = name, f"{size:,}", f"{1e6 / run['steps_per_second']:.1f}", run["peak_mb"], *disk
                again = timed(*OURS, "resume", folder, f"steps={run['steps'] + 1}", "--workers", 0, "--quiet")
            print("|", " | ".join(map(str, cells)), f"| {again['process_seconds']:.1f} |", flush=True)
