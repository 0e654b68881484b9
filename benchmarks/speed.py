"""Times scrimmage beside stable-baselines3, in alternating repeats. Run it on a quiet machine (Linux).

python benchmarks/speed.py [ppo|dqn...] [--repeats N] [--peer-python PATH]
"""

import argparse
import tempfile
from pathlib import Path

from timing import HERE, OURS, compare, peer_python, show, timed, train

PEER = ["stable-baselines3==2.9.2", "torch==2.13.0", "ale-py==0.12.1"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ppo", "dqn"], help="ppo, dqn")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-python", type=Path, help="of an environment with " + " ".join(PEER))
    arguments = parser.parse_args()
    python, repeats = arguments.peer_python or peer_python("stable-baselines3", PEER), range(arguments.repeats)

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
