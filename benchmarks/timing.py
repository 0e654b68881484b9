"""What the benchmarks share: timing a process, peers' environments, and showing repeats."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

HERE = Path(__file__).parent
OURS = [sys.executable, "-m", "scrimmage"]


def peer_python(name, *installs):
    """Of an environment of the peer's own. Each of `installs` is a list of packages."""
    venv.create(folder := HERE / ".peers" / name, with_pip=True)
    for packages in installs:
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
    return folder / "bin/python"


def timed(*command, **variables):
    """What a process printed, with its whole time and the peak memory of the largest process in its tree."""
    began = time.perf_counter()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=environment, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    found = json.loads(output) if output.startswith("{") else {}
    seconds = time.perf_counter() - began - found.get("off_the_clock", 0)
    return found | {"process_seconds": seconds, "peak_mb": usage.ru_maxrss // 1024}


def train(*words, **variables):
    with tempfile.TemporaryDirectory() as folder:
        return timed(*OURS, "train", *words, "--out", folder, "--json", "--quiet", **variables)


def show(name, values, digits=0):
    middle, least, most = (f"{value:,.{digits}f}" for value in (statistics.median(values), min(values), max(values)))
    print(f"  {name:<24}{middle:>10}  ({least} to {most})", flush=True)


def compare(title, key, digits, rounds, *peers):
    """Each round is our run, then one of each peer."""
    print(title)
    for name, runs in zip(("scrimmage", *peers), zip(*rounds, strict=True), strict=True):
        show(name, [run[key] for run in runs], digits)
        show("  peak MB of a process", [run["peak_mb"] for run in runs])
        if name in peers:
            show("  ours to theirs", [own[0][key] / run[key] for own, run in zip(rounds, runs, strict=True)], 2)
