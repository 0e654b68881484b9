"""Watches a long run for leaks (Linux).

python benchmarks/soak.py FOLDER RECIPE [KEY=VALUE...] [FLAG...]
"""

import contextlib
import statistics
import subprocess
import sys
import time
from pathlib import Path

from timing import OURS

SECONDS, STRETCHES = 5, 6


def family(leader):
    """The folders in /proc of a process and its descendants."""
    found = [Path(f"/proc/{leader}")]
    for process in found:
        for children in process.glob("task/*/children"):
            found += (Path("/proc", pid) for pid in children.read_text().split())
    return found


def footprint(processes, folder):
    rollups = ((process / "smaps_rollup").read_text() for process in processes)
    return {
        "memory, MB": sum(int(text.split("Pss:")[1].split()[0]) for text in rollups) / 1024,
        "processes": len(processes),
        "open files": sum(len(list((process / "fd").iterdir())) for process in processes),
        "blobs, MB": sum(path.stat().st_size for path in folder.glob("blobs/*")) / 2**20,
        "folder, MB": sum(path.stat().st_size for path in folder.rglob("*")) / 2**20,
    }


if __name__ == "__main__":
    folder, samples, seen, began = Path(sys.argv[1]), [], set(), time.monotonic()
    with subprocess.Popen([*OURS, "train", *sys.argv[2:], "--out", folder]) as trainer:
        while trainer.poll() is None:
            with contextlib.suppress(OSError, IndexError):  # a file or a process has just gone
                seen.update(processes := family(trainer.pid))
                samples.append(footprint(processes, folder))
            time.sleep(SECONDS)
    print(f"Exit status {trainer.returncode} after {(time.monotonic() - began) / 60:.0f} minutes.")
    print(f"Processes left: {sum(process.exists() for process in seen)}. Medians of {STRETCHES} equal stretches:")
    for name in samples[0]:
        parts = (samples[len(samples) * i // STRETCHES : len(samples) * (i + 1) // STRETCHES] for i in range(STRETCHES))
        print(f"  {name:<12}", *(f"{statistics.median(own[name] for own in part):>8,.1f}" for part in parts if part))
