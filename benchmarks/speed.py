"""Times scrimmage beside stable-baselines3, in alternating repeats. Run it on a quiet machine (Linux).

python benchmarks/speed.py [ppo|dqn...] [--repeats N] [--peer-python PATH]
"""

import argparse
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
PEER = ["stable-baselines3==2.9.2", "torch==2.13.0", "ale-py==0.12.1"]
OURS = [sys.executable, "-m", "scrimmage"]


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


def compare(title, key, digits, pairs):
    print(title)
    for name, runs in zip(("scrimmage", "stable-baselines3"), zip(*pairs, strict=True), strict=True):
        show(name, [run[key] for run in runs], digits)
        show("  peak MB of a process", [run["peak_mb"] for run in runs])
    show("ratio", [ours[key] / theirs[key] for ours, theirs in pairs], 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ppo", "dqn"], help="ppo, dqn")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-python", type=Path, help="of an environment with " + " ".join(PEER))
    arguments = parser.parse_args()
    python, repeats = arguments.peer_python or HERE / ".peers/bin/python", range(arguments.repeats)
    if not arguments.peer_python:
        venv.create(HERE / ".peers", with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER], check=True)

    def peer(task, number):
        return timed(python, HERE / "peers/stable_baselines.py", task, number)

    def best_of_peer(task):
        return max((peer(task, threads) for threads in (1, 2)), key=lambda found: found["steps_per_second"])

    if "ppo" in arguments.parts:
        train("cartpole"), train("workload-a", "steps=1", "env=CartPole-v1"), peer("solve", 0)  # fills every cache
        pairs = [(train("workload-a"), best_of_peer("batched")) for _ in repeats]
        compare("Workload A, batched CartPole: steps a second", "steps_per_second", 0, pairs)
        pairs = [(train("workload-a", "env=CartPole-v1", "steps=4e5"), best_of_peer("stock")) for _ in repeats]
        compare("Workload A, stock CartPole-v1: steps a second", "steps_per_second", 0, pairs)
        pairs = [(train("cartpole", f"seed={seed}"), peer("solve", seed)) for seed in range(2 * arguments.repeats)]
        compare("Whole process to CartPole 475: seconds", "process_seconds", 2, pairs)
        print("Start-up: seconds")
        show("--help", [timed(*OURS, "--help")["process_seconds"] for _ in range(10)], 3)
        with tempfile.TemporaryDirectory() as empty:
            show("cartpole, cold cache", [train("cartpole", NUMBA_CACHE_DIR=empty)["process_seconds"]], 1)
    if "dqn" in arguments.parts:
        train("workload-b", "steps=300", "--workers", 0)
        pairs = [(train("workload-b"), best_of_peer("tennis")) for _ in repeats]
        compare("Workload B, Tennis from RAM: steps a second", "steps_per_second", 0, pairs)
