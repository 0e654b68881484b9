"""The command line's contract, and the Python API that it mirrors."""

import io
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from rich.console import Console
from support import COMMAND, TESTS, TINY, cli, cli_json, rows, train

import scrimmage
from scrimmage.reporting.dashboard import Dashboard
from scrimmage.reporting.progress import Progress


def test_cartpole_is_solved_on_gymnasiums_own_environment():
    run = cli_json("train", "cartpole")
    assert (run["status"], run["exact"], run["settings"]["env"]) == ("finished", True, "builtin:cartpole")
    assert 0 <= run["steps"] - run["settings"]["steps"] < 2048
    assert min(run["updates"], run["steps_per_second"]) > 0
    assert (
        cli_json("info", "runs/cartpole")
        == cli_json("train", "cartpole", "--out", "runs/cartpole")
        == cli_json("resume", "runs/cartpole")
        == run
    )
    found = cli_json("eval", "runs/cartpole", "env=CartPole-v1", "--episodes", 20)
    assert 475 <= found["low"] <= found["mean"] <= found["high"]
    assert found["episodes"] == 20

    agent, env = scrimmage.load("runs/cartpole"), gym.make("CartPole-v1")
    observation, _ = env.reset(seed=0)
    for _ in range(500):
        observation, _, terminated, _, _ = env.step(agent.act(observation))
        assert not terminated


def test_other_settings_are_refused_with_the_difference():
    cli("train", "cartpole", "steps=1", "--out", "run")
    for words in (("train", "cartpole", "steps=1", "gamma=0.5", "--out", "run"), ("resume", "run", "gamma=0.5")):
        assert "gamma: 0.99 there, 0.5 here" in cli(*words, status=2).stderr
    assert [cli_json("train", "cartpole", "steps=1", f"seed={n}")["path"][-2:] for n in (0, 1, 0)] == ["le", "-2", "-3"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian cartpole", "Did you mean train"),
        ("train", "required: RECIPE"),
        ("train cartpol", "Did you mean cartpole"),
        ("train cartpole steps", "KEY=VALUE"),
        ("train cartpole --worker 2", "Did you mean --workers"),
        ("train cartpole --steps 2", "steps=VALUE"),
        ("train cartpole --workers -1", "at least 0"),
        ("train cartpole --device tpu", "cpu, cuda"),
        ("train cartpole --out .", "not a run"),
        ("train cartpole --out notes.txt", "not a run"),
        ("train cartpole --out notes.txt/run", "Cannot keep a run"),
        ("train ppo env=Nope-v0 --workers 1", "Unknown environment Nope-v0"),
        ("resume nowhere", "no run"),
        ("info .", "no run"),
        ("eval nowhere --episodes many", "whole number"),
        ("train cartpole \x1b[31m=1", r"\x1b[31m"),
    ],
)
@pytest.mark.slow
def test_bad_input_exits_2_with_one_message(words, message):
    Path("notes.txt").write_text("mine")
    done = cli(*words.split(), "--json", status=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["notes.txt"]


def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(scrimmage.InputError, match="not available"):
        train("cartpole", device=f"cuda:{torch.cuda.device_count()}")


@pytest.mark.slow
def test_what_an_environment_prints_never_spoils_json():
    env = f"env={TINY}:Noisy"
    for words in (
        ("train", "ppo", env, "steps=1", "--workers", 0, "--out", "run"),
        ("train", "ppo", env, "steps=1", "--workers", 1),
        ("eval", "run", "--episodes", 1),
        ("check", env),
    ):
        done = cli(*words, "--json")
        assert isinstance(json.loads(done.stdout), dict)
        assert "from a child" in done.stderr


def test_idle_workers_are_pointed_out():
    assert "the rest idle" in cli("train", "cartpole", "steps=1", "lanes=1", "--workers", 2).stderr


def test_a_run_from_before_a_setting_existed_carries_on():
    settings = scrimmage.info(shutil.copytree(TESTS / "stored/1/dqn", "run")).settings
    assert "acting" not in settings
    train("dqn", {name: settings[name] for name in settings.keys() - {"keep_normalizers"}}, out="run")
    assert scrimmage.info("run").status == "finished"


def imported_by(code):
    script = f"import sys, atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n{code}"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    )


def test_help_and_small_networks_import_nothing_heavy():
    assert not imported_by("from scrimmage.cli.main import main; sys.argv[1:] = ['--help']; main()") & {"numpy", "rich"}
    used = imported_by("import scrimmage as s; s.load(s.train('cartpole', steps=1)).act([0, 0, 0, 0])")
    assert "numba" in used
    assert not used & {"torch", "gymnasium"}


@pytest.mark.slow
def test_plain_lines_without_a_terminal_and_a_dashboard_with_one():
    plain = cli("train", "cartpole", "steps=30000").stderr
    assert "steps/s" in plain
    assert "\x1b" not in plain
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen([*COMMAND, "train", "cartpole", "seed=1"], stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError, match="Input/output"):  # how a terminal says that its program has gone
        while True:
            screen += os.read(ours, 65536)
    assert process.wait() == 0
    assert all(part in screen.decode() for part in ("━", "█", "steps/s", "left", "return", "play", "learn"))


@pytest.mark.parametrize("width", [20, 100])
def test_markup_in_a_name_stays_text(width):
    progress, screen = Progress("[red]x[/]", 100), io.StringIO()
    progress.add([{"steps": 50, "train/return": 1.0}])
    Dashboard(progress, Console(file=screen, width=width)).close()
    assert "[red]x[/]" in screen.getvalue()


def test_metrics_have_one_row_for_each_round():
    run = train("cartpole", steps=20_000, lag=1)
    assert [row["steps"] for row in rows(run)] == list(range(2048, 20_481, 2048))
    assert rows(run)[-1]["eval/steps"] == 20_480
    assert rows(run)[5]["train/learning_rate"] == pytest.approx(run.settings["learning_rate"] * (1 - 10_240 / 20_000))


@pytest.mark.slow
def test_continuous_actions_learn_pendulum():
    assert scrimmage.evaluate(train("pendulum", steps=100_000), episodes=20).mean > -400


def test_a_notebook_shows_one_output_that_is_redrawn(monkeypatch, capsys):
    from IPython.core.interactiveshell import InteractiveShell

    shell, shown = InteractiveShell.instance(), []
    try:
        shell.kernel = object()
        monkeypatch.setattr(shell.display_pub, "publish", lambda data, **options: shown.append((data, options)))
        scrimmage.train("cartpole", steps=4096, workers=0, out="<b>run")
    finally:
        InteractiveShell.clear_instance()
    assert [options.get("update", False) for _, options in shown] == [False] + [True] * (len(shown) - 1)
    assert len({options["transient"]["display_id"] for _, options in shown}) == 1
    assert "4,096 of 4,096 steps" in shown[-1][0]["text/html"] and "<b>" not in shown[-1][0]["text/html"]
    assert "steps/s" not in capsys.readouterr().err
