"""Times PPO on Pong beside stable-baselines3 on one card, and then the published systems' large networks.

python benchmarks/gpu.py [DEVICE]
"""

import sys

from timing import HERE, compare, timed, train

DEVICE = sys.argv[1] if sys.argv[1:] else "cuda"
ON_DEVICE = "eval_every=0", "--device", DEVICE
LARGE = [
    "ez-atari-100k env=ALE/Pong-v5 learning_starts=256 steps=384 offline_updates=0",
    "mortal encoder=builtin:mortal-full offline_steps=0 envs=64 horizon=32 steps=10000",
    "primal2 encoder=builtin:primal2-full steps=20000",
]

ours = train("workload-c", "lanes=8", "steps=20000", *ON_DEVICE)
theirs = timed(sys.executable, HERE / "peers/baselines.py", "stable_baselines3", "pixels-in-processes", 2)
compare("PPO, Pong from pixels: steps a second", "steps_per_second", 0, [(ours, theirs)], "stable_baselines3")
for words in LARGE:
    run = train(*words.split(), *ON_DEVICE)
    print(f"{words}: {run['steps']:,} steps and {run['updates']:,} updates in {run['seconds']:.1f} s", flush=True)
