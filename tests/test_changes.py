"""A run knows what its environment is, and never passes another one off for it."""

import argparse
import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import pytest
import tiny
from support import children, cli, cli_json, finish, start, train, wait_for_rows

import scrimmage
from scrimmage import InputError
from scrimmage.recipes import identity
from scrimmage.recipes.user_files import is_installed
from scrimmage.trainer import machine

GAME = """
import json, pathlib
import gymnasium as gym
from rules import BONUS

HERE = pathlib.Path(__file__).parent
EARLY = json.loads((HERE / "early.json").read_text())


class Game(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self):
        self.right, self.episodes = json.loads((HERE / "right.json").read_text()), 0
        self.record = HERE / "record.txt"
        self.record.exists() and self.record.read_text()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        return 0, {}

    def step(self, action):
        return 0, BONUS * EARLY * float(action == self.right), True, False, {}

    def close(self):
        self.record.write_text(str(self.episodes))


if __name__ == "__main__":
    import unrelated
"""
FILES = {
    "game.py": GAME,
    "rules.py": "BONUS = 1",
    "right.json": "0",
    "early.json": "1",
    "record.txt": "",
    "unrelated.py": "",
}
EDITS = {"rules.py": "BONUS = 2", "right.json": "1", "early.json": "2", "game.py": GAME.replace("BONUS *", "2 *")}
SMALL = {"steps": 512, "envs": 4, "lanes": 2, "horizon": 16, "learning_rate": 0.02, "eval_episodes": 2}
WORDS = [f"{key}={value}" for key, value in SMALL.items()]


@pytest.fixture(autouse=True)
def project():
    Path("project").mkdir()
    with contextlib.chdir("project"):
        for name, text in FILES.items():
            Path(name).write_text(text)
        yield


class Stop(Exception):
    pass


def begin(**settings):
    """Leaves an unfinished run."""

    def stop(row):
        if row["steps"] >= 256:
            raise Stop

    with pytest.raises(Stop):
        train(**SMALL | settings, callback=stop)


@pytest.mark.parametrize("env", ["game.py:Game", "game:Game"])
@pytest.mark.parametrize("edited", EDITS)
@pytest.mark.slow
def test_an_edit_is_seen_by_every_command(env, edited):
    begin(env=env)
    assert scrimmage.info("runs/ppo").changed == scrimmage.evaluate("runs/ppo", episodes=1).changed == []
    Path(edited).write_text(EDITS[edited])

    assert scrimmage.info("runs/ppo").changed == [f"{edited} was edited"]
    assert f"{edited} was edited" in scrimmage.evaluate("runs/ppo", episodes=1).changed
    with pytest.raises(InputError, match=f"(?s){edited} was edited.*fork="):
        train(**SMALL, env=env, out="runs/ppo")
    new = train(**SMALL, env=env)
    assert (Path(new.path).name, new.exact, new.best["score"]) == ("ppo-2", True, 1 if edited == "right.json" else 2)


def test_what_is_no_part_of_the_environment_may_change():
    begin(env="game.py:Game")
    for name in ("record.txt", "unrelated.py"):
        Path(name).write_text("# edited")
    run = train(**SMALL, env="game.py:Game")
    assert (Path(run.path).name, run.exact, run.changed) == ("ppo", True, [])
    assert run.digest == train(**SMALL, env="game.py:Game", out="calm").digest
    assert train(**SMALL, env="game.py:Game").path.endswith("ppo-2")  # a finished run is never handed back


def test_a_callable_gets_a_new_run_and_is_known_by_what_it_does():
    config = argparse.Namespace(g=10.0)
    settings = {"env": lambda: gym.make("Pendulum-v1", g=config.g)}
    begin(**settings)
    assert train(**SMALL, **settings).path.endswith("ppo-2")
    config.g = 2.0
    with pytest.raises(InputError, match="acts otherwise"):
        train(**SMALL, **settings, out="runs/ppo")
    assert scrimmage.evaluate("runs/ppo", episodes=1).changed == [identity.ACTS_OTHERWISE]
    config.g = 10.0
    assert train(**SMALL, **settings, out="runs/ppo").digest == scrimmage.info("runs/ppo-2").digest


def test_an_unseeded_environment_is_unknown_and_not_changed():
    env = f"{tiny.__file__}:Unrepeatable"
    begin(env=env)
    assert train(**SMALL, env=env).path.endswith("ppo-2")
    assert train(**SMALL, env=env, out="runs/ppo").status == "finished"


@pytest.mark.slow
def test_resume_records_an_edit_and_scores_the_best_again():
    assert cli_json("train", "ppo", "env=game.py:Game", *WORDS, "anneal=false", "--out", "run")["best"]["score"] == 1
    Path("right.json").write_text("1")
    Path("rules.py").write_text("BONUS = 0.5")  # so that the old score could never be beaten
    assert "rules.py was edited" in cli("info", "run").stdout
    assert "rules.py was edited" in cli("eval", "run").stdout
    run = cli_json("resume", "run", "steps=20000", "--workers", 0)
    assert not run["exact"] and "right.json was edited" in run["history"][-1]["differences"]
    assert run["best"]["score"] == cli_json("eval", "run")["mean"] == 0.5
    assert not cli_json("info", "run")["changed"]


@pytest.mark.slow
def test_an_edit_that_enters_through_a_new_worker_is_recorded():
    words = "train", "ppo", "env=game.py:Game", *WORDS, "steps=30000", "--workers", 1, "--out", "run", "--json"
    process = start(*words)
    wait_for_rows("run", 3)
    process.send_signal(signal.SIGSTOP)
    Path("rules.py").write_text("BONUS = 0.5")
    os.kill(children(process.pid)[0], signal.SIGKILL)
    process.send_signal(signal.SIGCONT)
    run = json.loads(finish(process)[0])
    assert (run["exact"], run["best"]["score"], run["history"][-1]["differences"]) == (
        False,
        0.5,
        ["rules.py was edited"],
    )


def test_a_sweep_pools_no_two_versions():
    options = {"env": "game.py:Game", "out": "sweep", "workers": 0, "quiet": True, "episodes": 1, **SMALL}
    scrimmage.sweep("ppo", seeds=1, **options)
    Path("rules.py").write_text("BONUS = 2")
    with pytest.raises(InputError, match=r"rules\.py was edited"):
        scrimmage.sweep("ppo", seeds=2, **options)

    def edit(_):
        Path("rules.py").write_text("BONUS = 3")

    with pytest.raises(InputError, match=r"rules\.py was edited"):
        scrimmage.sweep("ppo", seeds=2, callback=edit, **options | {"out": "other"})


@pytest.mark.parametrize("env", ["game.py:Game", "game:Game"])
@pytest.mark.slow
def test_a_copied_project_uses_its_own_files(env):
    train(**SMALL, env=env, out="runs/first")
    shutil.copytree(".", "../copy")
    Path("rules.py").write_text("BONUS = 5")
    assert scrimmage.evaluate("runs/first", episodes=1).mean == 5
    found = scrimmage.evaluate("../copy/runs/first", episodes=1)
    assert (found.mean, found.changed) == (1, [])
    assert scrimmage.resume("../copy/runs/first", steps=1024, workers=1, quiet=True).exact
    Path("../copy/rules.py").write_text("BONUS = 7")  # it has been trained there now
    assert cli_json("eval", "../copy/runs/first")["mean"] == 7


@pytest.mark.parametrize(
    ("env", "package"),
    [
        ("BipedalWalker-v3", "Box2D"),
        ("MinAtar/Breakout-v1", "minatar"),
        ("own", "msgspec"),
    ],
)
@pytest.mark.slow
def test_the_packages_that_it_comes_from_are_recorded(env, package, monkeypatch):
    Path("rules.py").write_text("import msgspec\nBONUS = 1")
    settings = {"env": "game.py:Game" if env == "own" else env, "steps": 1, "envs": 1, "eval_every": 0, "out": "run"}
    version = train(**settings).packages[package]
    monkeypatch.setattr(identity, "_version", lambda name: "99" if name == package else None)
    with pytest.raises(InputError, match=f"{package} was {version}, is 99"):
        train(**settings)


def test_another_class_of_processor_is_not_exact(monkeypatch):
    begin(env="game.py:Game", out="run")
    monkeypatch.setattr(machine, "instructions", lambda: {"neon"})
    run = train(**SMALL, env="game.py:Game", out="run")
    assert not run.exact and "processor was" in run.inexact


def test_a_package_that_pip_put_beside_the_users_files_is_not_one_of_them(monkeypatch):
    for name, text in {"big/__init__.py": "", "big-1.dist-info/RECORD": "big/__init__.py,,\n", "own.py": ""}.items():
        Path("target", name).parent.mkdir(parents=True, exist_ok=True)
        Path("target", name).write_text(text)
    monkeypatch.syspath_prepend(folder := Path("target").absolute())
    assert is_installed(folder / "big/__init__.py") and not is_installed(folder / "own.py")
