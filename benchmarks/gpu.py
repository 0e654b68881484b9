"""Learning on a GPU beside learning on the same machine's processor, and how often an update waits for the GPU.

python benchmarks/gpu.py [NAME...]
"""

import sys
import tempfile
import warnings

import torch
from timing import train

import scrimmage
from scrimmage.core.literals import literal

RUNS = {
    "pixels": "workload-c steps=12000 lanes=8",
    "atari": "atari steps=6000 learning_starts=500 replay=10000",
    "mortal-full": "mortal encoder=builtin:mortal-full steps=8000 envs=8 horizon=128 lanes=8",
    "ez-atari": "ez-atari-100k steps=260 learning_starts=200 offline_updates=0 replay=1000",
}


def waits(recipe, *words):
    """PyTorch warns at each call that waits for the GPU. Workers play on the processor, so these are the learner's."""
    settings = {key: literal(value) for key, value in (word.split("=") for word in words)}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True, action="always") as found:
        torch.cuda.set_sync_debug_mode("warn")
        run = scrimmage.train(recipe, settings, out=folder, device="cuda", quiet=True)
    return sum("synchroniz" in str(warning.message) for warning in found) / run.updates


if __name__ == "__main__":
    print("| Run | Seconds on the processor | On the GPU | Updates | Waits for each update |")
    for name in sys.argv[1:] or RUNS:
        words = *RUNS[name].split(), "eval_every=0"
        cpu, gpu = (train(*words, "--device", device) for device in ("cpu", "cuda"))
        cells = f"{cpu['seconds']:.1f} | {gpu['seconds']:.1f} | {gpu['updates']} | {waits(*words):.1f}"
        print(f"| `{RUNS[name]}` | {cells} |", flush=True)
