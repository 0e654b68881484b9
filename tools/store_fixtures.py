"""Stores tiny unfinished runs, an exported agent and a volunteer's messages, which every later version has to read.

python tools/store_fixtures.py tests/stored/NAME

Run it into a new folder whenever a format's version is raised. What a release stored is never made again.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

from msgspec.structs import replace

import scrimmage
from scrimmage.engine.executors.volunteers import messages
from scrimmage.engine.folder import RunFolder
from scrimmage.recipes import files
from scrimmage.recipes.context import Context
from scrimmage.recipes.worker import Worker, setup_of, training_of

SMALL = {"envs": 2, "lanes": 1, "horizon": 8, "hidden": [4], "lag": 1, "steps": 96}
REPLAY = {"learning_starts": 8, "minibatch": 4, "replay": 64, "priority": 0.6}
MODEL = {"latent": 4, "width": 4, "bins": 5, "projector": [4], "predictor": [], "simulations": 2, "considered": 2}
SEARCH = {"priority": 0, "simulations": 2, "play_simulations": 4, "updates_per_step": 0.25}
CROWD = SMALL | {"envs": 1, "horizon": 4, "episode_cap": 12, "inputs": ["0"]}
MAZE = {"agents": 2, "size": 10, "steps": 8}
RUNS = {
    "ppo": ("ppo", SMALL | {"env": "CartPole-v1", "lstm": 2, "frames": 2}),
    "dqn": ("dqn", SMALL | REPLAY | {"env": "builtin:cartpole", "success_reward": 0}),
    "sac": ("sac", SMALL | REPLAY | {"env": "Pendulum-v1", "episode_cap": 8}),
    "mcq": ("mcq", SMALL | {"env": "builtin:connect4", "opponent": "league", "champion_seeds": 20}),
    "efficientzero": ("efficientzero", SMALL | REPLAY | MODEL | {"env": "Pendulum-v1", "episode_cap": 8}),
    "alphazero": ("alphazero", SMALL | REPLAY | SEARCH | {"env": "builtin:connect4", "eval_against": "bot:random"}),
    "equilibrium": ("equilibrium", SMALL | {"env": "open_spiel/kuhn_poker", "steps": 128}),
    "es": ("es", {"env": "builtin:cartpole", "pairs": 2, "hidden": [], "steps": 1000, "eval_episodes": 1}),
    "maze": ("ppo", CROWD | {"env": "builtin:maze", "env_args": MAZE}),
    "survival": ("ppo", CROWD | {"env": "builtin:survival", "env_args": {"cap": 4, "side": 12}}),
    "mahjong": ("ppo", CROWD | {"env": "builtin:mahjong", "steps": 24, "eval_every": 0}),
}


class Stop(Exception):
    pass


def store_run(folder, recipe, settings):
    rows = []

    def stop_after_four(row):
        rows.append(row)
        if len(rows) == 4:
            raise Stop

    with contextlib.suppress(Stop):
        scrimmage.train(recipe, settings, out=folder, workers=0, quiet=True, callback=stop_after_four)
    checkpoints = RunFolder(folder).checkpoints
    newest, older = checkpoints.paths()
    checkpoints.store.keep_only(set(json.loads(newest.read_text())["blobs"]))
    record = RunFolder(folder).record()
    RunFolder(folder).write(replace(record, environment=replace(record.environment, home="")), "")
    for path in (older, folder / ".lock", folder / "settings.toml"):
        path.unlink(missing_ok=True)
    shutil.rmtree(folder / "tensorboard")
    return {"digest": scrimmage.info(folder).digest, **scores(folder)}


def scores(folder):
    """Without search, where an untrained network's near ties fall otherwise on another processor."""
    plans = scrimmage.info(folder).settings["algorithm"] == "efficientzero"
    found = scrimmage.evaluate(f"{folder}:latest", episodes=2, simulations=0 if plans else None)
    return {"mean": found.mean, "length": found.length}


def store_messages(folder, run):
    """The next job of a run, with its blobs, and the result."""
    state, _ = RunFolder(run).checkpoints.load()
    settings = files.parse(scrimmage.info(run).settings)
    course = training_of(settings, Context(settings, {}), state["findings"])
    course.load(state["loop"]["course"], "cpu")
    carry, setup = state["loop"]["schedule"]["carries"][0], setup_of(settings, state["findings"])
    job = replace(course.plan(9)[0], id="9.0", carry=carry, setup=setup)
    message, blobs = messages.pack_job(job)
    parts = {"job": message, "result": messages.pack_result(Worker({}).work(job), blobs)}
    folder.mkdir()
    for name, data in (parts | {name: blob.data for name, blob in blobs.items()}).items():
        (folder / name).write_bytes(data)


if __name__ == "__main__":
    (root := Path(sys.argv[1])).mkdir(parents=True)
    expected = {name: store_run(root / name, *run) for name, run in RUNS.items()}
    (root / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    scrimmage.export(f"{root}/ppo:latest", out=root / "ppo.safetensors")
    store_messages(root / "wire", root / "dqn")
