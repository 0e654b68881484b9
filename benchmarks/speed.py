"""Times scrimmage beside its peers, in alternating repeats. Run it on a quiet machine (Linux).

python benchmarks/speed.py [PART...] [--repeats N] [--peer-python PATH]
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from timing import HERE, OURS, compare, peer_python, show, timed, train

PEERS = ["stable-baselines3==2.9.2", "sbx-rl==0.28.0", "jax==0.10.2", "gymnax==1.1.0", "ale-py==0.12.1"]
PEERS += ["gymnasium[mujoco]"]
SB3, SBX = "stable_baselines3", "sbx"
PROFILES = {
    "workload-a": "steps=1.5e6",
    "workload-a env=CartPole-v1 lanes=2": "steps=2.5e5",
    "workload-b": "steps=1e4",
    "workload-c": "steps=5000",
    "mahjong imitation_steps=1 eval_every=0": "steps=2e5",
    "maze pairs=2 eval_every=0": "steps=1.5e6",
    "survival imitation_steps=1 eval_every=0": "steps=4e5",
}


@cache
def python():
    return arguments.peer_python or peer_python("baselines", ["torch==2.13.0"], [*PEERS, "opencv-python-headless"])


def peer(library, task, number=1):
    return timed(python(), HERE / "peers/baselines.py", library, task, number)


def at_its_best(*layouts):
    """stable-baselines3 in the fastest of these tasks and thread counts, which a first try of each finds."""
    best = max(layouts, key=lambda layout: peer(SB3, *layout)["steps_per_second"])
    print(f"stable-baselines3 is fastest as {best}.")
    return partial(peer, SB3, *best)


def race(title, words, peers):
    train(*words.split(), "steps=1")  # fills the caches
    rounds = [(train(*words.split()), *(run() for run in peers.values())) for _ in range(arguments.repeats)]
    compare(f"{title}: steps a second", "steps_per_second", 0, rounds, *peers)


def native():
    jitted = partial(timed, python(), HERE / "peers/jitted.py")
    peers = {"jitted JAX": jitted, SB3: at_its_best(("batched", 1), ("batched", 2))}
    race("PPO, compiled CartPole", "workload-a steps=1.5e6", peers)


def stock():
    peers = {SB3: at_its_best(("stock", 1), ("stock", 2)), SBX: partial(peer, SBX, "stock")}
    race("PPO, stock CartPole-v1", "workload-a env=CartPole-v1 lanes=2 steps=2.5e5", peers)


def vector():
    words = "workload-a env=CartPole-v1 env_args.vectorization_mode=vector_entry_point steps=1.5e6"
    race("PPO, Gymnasium's NumPy CartPole", words, {SB3: at_its_best(("batched", 1), ("batched", 2))})


def compiled():
    ours = {"builtin:cartpole": partial(train, "workload-a", "steps=1.5e6")}
    race("PPO, a user's compiled game", f"workload-a env={HERE.parent}/examples/grid.py:make steps=1.5e6", ours)


def solve():
    train("cartpole"), peer(SB3, "solve", 0)
    seeds = range(arguments.repeats)
    rounds = [(train("cartpole", f"seed={seed}"), peer(SB3, "solve", seed), peer(SBX, "solve", seed)) for seed in seeds]
    compare("Whole process to CartPole 475: seconds", "process_seconds", 2, rounds, SB3, SBX)


def tennis():
    race("DQN, Tennis from RAM", "workload-b steps=1e4", {SB3: at_its_best(("tennis", 1), ("tennis", 2))})


def pixels():
    peers = {SB3: at_its_best(("pixels", 2), ("pixels-in-processes", 2))}
    race("PPO, Pong from pixels", "workload-c steps=15000", peers)  # so that its first round counts little


def control():
    peers = {SBX: partial(peer, SBX, "cheetah-in-bursts", 2), SB3: partial(peer, SB3, "cheetah", 2)}
    race("SAC, HalfCheetah", "workload-e", peers)


def gallop():
    """Ours is timed until the first evaluation that reaches the score, with its evaluations on the clock."""

    def ours(seed):
        return timed(sys.executable, HERE / "until.py", 5000, "sac", "env=HalfCheetah-v5", f"seed={seed}")

    train("sac", "env=HalfCheetah-v5", "steps=2000", "eval_every=0")
    rounds = [(ours(seed), peer(SBX, "gallop", seed)) for seed in range(arguments.repeats)]
    compare("Whole process to HalfCheetah 5,000: seconds", "process_seconds", 2, rounds, SBX)


def memory():
    """Two runs that differ only in how much they remember. They hardly learn, which would take long."""
    words = "sac env=HalfCheetah-v5 steps=1e6 envs=16 updates_per_step=0.001 eval_every=0 --workers 0"
    train(*words.split(), "steps=5000")
    small, large = (train(*words.split(), f"replay={size}")["peak_mb"] for size in (1000, 10**6))
    raw = 10**6 * ((17 + 6 + 1) * 4 + 1) / 2**20  # an observation, an action, a reward and an ending
    print(f"A million steps of HalfCheetah: from {small} to {large} MB, {(large - small) / raw:.2f} times their arrays")


def planning():
    cores = os.sched_getaffinity(0)
    train("workload-d", "steps=520")
    print("EfficientZero: milliseconds of the run for each update")
    for name, allowed, workers in (("one core", {min(cores)}, ["--workers", 0]), ("all cores", cores, [])):
        os.sched_setaffinity(0, allowed)
        runs = [train("workload-d", *workers) for _ in range(arguments.repeats)]
        show(name, [1000 * run["seconds"] / run["updates"] for run in runs], 1)


def first_update(words, **variables):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        began, log = time.perf_counter(), Path(folder, "metrics.jsonl")
        run = threads.submit(timed, *OURS, "train", *words.split(), "--out", folder, "--quiet", **variables)
        while not run.done() and not (log.exists() and log.stat().st_size):
            time.sleep(0.005)
        seconds = time.perf_counter() - began
        run.result()
    return seconds


def start():
    print("Start-up: seconds until the first round has been learned")
    show("--help", [timed(*OURS, "--help")["process_seconds"] for _ in range(10)], 3)
    for words in (
        "workload-a steps=1",
        "workload-a steps=1 env=CartPole-v1 lanes=2 --workers 2",
        "workload-b steps=256",
    ):
        with tempfile.TemporaryDirectory() as empty:
            cold, *warm = (first_update(words, NUMBA_CACHE_DIR=empty) for _ in range(1 + arguments.repeats))
        print(f"  {words}")
        show("  cold", [cold], 1)
        show("  warm", warm, 1)


def shares():
    for words, steps in PROFILES.items():
        found = timed(sys.executable, HERE / "shares.py", *words.split(), steps)
        parts = ", ".join(f"{name} {share:.1%}" for name, share in found["shares"].items())
        print(f"{words}: {found['steps_per_second']:,.0f} steps a second on one core; {parts}", flush=True)


if __name__ == "__main__":
    listed = native, stock, vector, compiled, solve, tennis, pixels, control, gallop, memory, planning, start, shares
    parts = {part.__name__: part for part in listed}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-python", type=Path, help="of an environment with " + " ".join(PEERS))
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name]()
