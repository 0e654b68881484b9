"""The steps that dqn needs to reach MountainCar's flag reliably, with and without 20 demonstrations."""

import tempfile
from pathlib import Path

import scrimmage

ENV, TARGET, MOST_STEPS = "MountainCar-v0", -150, 400_000


def swing(observation):
    return 2 if observation[1] > 0 else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        recorded = scrimmage.record(swing, env=ENV, episodes=20, out=Path(folder, "data"))
        print("The teacher scores", recorded.mean)
        for data in (recorded.path, None):
            for seed in range(3):
                options = {"steps": MOST_STEPS, "target": TARGET, "eval_every": 2500, "seed": seed, "data": data}
                out = Path(folder, f"{bool(data)}-{seed}")
                run = scrimmage.train("dqn", env=ENV, out=out, workers=0, quiet=True, **options)
                print("with" if data else "without", seed, run.steps, run.reached_target, flush=True)
