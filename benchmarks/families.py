"""Trains briefly on every environment in our extras, with no workers and with two, and compares the digests.

python benchmarks/families.py [FAMILY...]
"""

import json
import pkgutil
import subprocess
import sys
import tempfile

import ale_py  # noqa: F401  (which registers its games, as mpe2 does)
import gymnasium
import magent2.environments
import mpe2  # noqa: F401
import pettingzoo
from timing import OURS

from scrimmage.worlds import dm_control, minatar

# Each game gets through several episodes, so that used instances take part.
WORDS = "envs=2", "lanes=2", "horizon=25", "episode_cap=40", "epochs=1", "hidden=8", "encoder=mlp", "eval_every=0"
STEPS = {"box2d": 1200, "magent2": 20_000}


def registered(module):
    latest = {spec.name: spec.id for spec in gymnasium.registry.values() if module in str(spec.entry_point)}
    return list(latest.values())


def zoo(namespace):
    return sorted(
        {name for name in (*pettingzoo.aec_registry, *pettingzoo.parallel_registry) if name.startswith(namespace)}
    )


FAMILIES = {
    **{name: registered(f"gymnasium.envs.{name}") for name in ("classic_control", "toy_text", "box2d", "mujoco")},
    "atari": [name for name in gymnasium.registry if name.startswith("ALE/")],
    "minatar": [f"MinAtar/{name}-v1" for name in minatar.GAMES],
    "dm_control": [f"dm_control/{domain}-{task}-v0" for domain, task in dm_control.suite().ALL_TASKS],
    **{name: zoo(f"{name}/") for name in ("classic", "mpe", "sisl", "butterfly")},
    "magent2": [
        f"magent2/{own.name}" for own in pkgutil.iter_modules(magent2.environments.__path__) if "_v" in own.name
    ],
}


def train(env, steps, workers):
    with tempfile.TemporaryDirectory() as folder:
        words = "train", "ppo", f"env={env}", f"steps={steps}", *WORDS, "--workers", str(workers), "--out", folder
        done = subprocess.run([*OURS, *words, "--json"], capture_output=True, text=True)
    return json.loads(done.stdout) if not done.returncode else {"error": done.stderr.strip().splitlines()[-1]}


if __name__ == "__main__":
    untrue = 0
    for family in sys.argv[1:] or FAMILIES:
        exact = 0
        for env in FAMILIES[family]:
            runs = [train(env, STEPS.get(family, 300), workers) for workers in (0, 2)]
            if complaint := next(filter(None, (run.get("error") or run["inexact"] for run in runs)), None):
                print(f"  {env}: {complaint:.150}", flush=True)
            elif runs[0]["digest"] != runs[1]["digest"]:
                untrue += 1
                print(f"  {env}: both say exact, BUT THEIR DIGESTS DIFFER", flush=True)
            else:
                exact += 1
        print(f"{family}: {exact} of {len(FAMILIES[family])} are exact", flush=True)
    sys.exit(bool(untrue))
