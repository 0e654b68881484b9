"""AlphaZero's simulations a second in compiled Connect Four, and its memory as the replay fills five times over.

python benchmarks/self_play.py
"""

import json
import tempfile

import psutil

import scrimmage

STEPS = 500_000


def measure(**settings):
    megabytes = {}

    def note(row):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        megabytes[min(5 * row["steps"] // STEPS, 4)] = round(sum(own.memory_info().rss for own in family) / 1e6)

    settings |= {"env": "builtin:connect4", "steps": STEPS, "replay": STEPS // 5, "eval_every": 0}
    with tempfile.TemporaryDirectory() as folder:
        run = scrimmage.train("alphazero", settings, out=f"{folder}/run", quiet=True, callback=note)
    return {
        "simulations a second": round(run.steps_per_second * run.settings["simulations"]),
        "MB": [*megabytes.values()],
    }


if __name__ == "__main__":
    print(json.dumps({"self-play alone": measure(learning_starts=2 * STEPS), "with learning": measure()}))
