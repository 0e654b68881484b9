"""Sets `tune` beside a random search that takes three times its steps or more.

python benchmarks/tuning.py [TASK...] [--repeats N]

Both search the usual ranges. The defaults and both winners are then trained and scored on the same fresh seeds.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import optuna

import scrimmage
from scrimmage.api.tuning import USUAL, WIDE

TASKS = {
    "cartpole": {"env": "builtin:cartpole", "steps": 18_432},
    "pendulum": {"env": "Pendulum-v1", "steps": 55_296},
}
SEARCHED = "learning_rate", "gamma", "gae_lambda", "entropy"
WHOLE_RUNS, TRIALS, FRESH_SEEDS, EPISODES = 27, 33, 3, 20
QUIET = {"eval_every": 0, "quiet": True, "workers": 0}


def draw(trial, name):
    if isinstance(values := USUAL[name], list):
        return trial.suggest_categorical(name, values)
    return trial.suggest_float(name, *values, log=values[1] >= WIDE * values[0])


def score(settings, seed):
    with tempfile.TemporaryDirectory() as folder:
        run = scrimmage.train("ppo", settings, seed=seed, out=folder, **QUIET)
        return scrimmage.evaluate(run, episodes=EPISODES).mean


def race(task, seed):
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(seed))
    study.optimize(lambda trial: score(task | {name: draw(trial, name) for name in SEARCHED}, seed), WHOLE_RUNS)
    with tempfile.TemporaryDirectory() as folder:
        options = {"trials": TRIALS, "seeds": FRESH_SEEDS, "episodes": EPISODES, "seed": seed}
        found = scrimmage.tune("ppo", out=folder, **task, **options, **QUIET)
        steps = sum(scrimmage.info(run).steps for run in Path(folder).glob("trial-*"))
    defaults, tuned = (statistics.mean(row.scores) for row in found.confirmation.rows)
    random = statistics.mean(score(task | study.best_params, seed + 1 + fresh) for fresh in range(FRESH_SEEDS))
    return {"share of steps": steps / WHOLE_RUNS / task["steps"], "defaults": defaults, "tune": tuned, "random": random}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, help=", ".join(TASKS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name in arguments.tasks:
        for repeat in range(arguments.repeats):
            print(json.dumps({"task": name} | race(TASKS[name], 10 * repeat)), flush=True)
