"""What has to hold on every system. It needs neither PyTorch nor conftest.py, so it also runs on Windows and Arm."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pins
import psutil
import pytest

import scrimmage
from scrimmage.core import computer
from scrimmage.engine import store
from scrimmage.reporting.text import shell_line

PINNED = json.loads(pins.FILE.read_text())
LONG = {"env": "builtin:cartpole", "steps": 400_000, "hidden": "[8]", "epochs": 1, "eval_every": 0}


@pytest.fixture(autouse=True)
def start(tmp_path, monkeypatch):
    """Starts training into a folder called run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    with contextlib.ExitStack() as stack:

        def start(**settings):
            words = [f"{key}={value}" for key, value in (LONG | settings).items()]
            flags = ["--out=run", "--workers=2", "--checkpoint-every=0.1", "--quiet"]
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "scrimmage", "train", "ppo", *words, *flags])
            )
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return scrimmage.train("ppo", LONG, out=tmp_path_factory.mktemp("calm"), workers=0, quiet=True).digest


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return found


def rounds():
    return Path("run/metrics.jsonl").read_text().count("\n") if Path("run/metrics.jsonl").exists() else 0


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).is_running() and (os.name == "nt" or psutil.Process(pid).status() != "zombie")
    return False


def families():
    return {int(pid) for path in Path().glob("*.family") for pid in path.stem.split("-")}


@pytest.mark.parametrize("name", pins.PORTABLE)
def test_the_digest_is_the_same_everywhere(name):
    assert pins.trained(name)["digest"] == PINNED[name]["digest"]


@pytest.mark.slow
def test_a_run_with_workers_that_is_killed_resumes_to_the_same_digest(start, calm):
    process = start()
    wait_until(lambda: rounds() > 30)
    process.kill()
    process.wait()
    assert 0 < scrimmage.info("run").steps < LONG["steps"]
    assert start().wait() == 0
    assert scrimmage.info("run").digest == calm


@pytest.mark.slow
def test_a_run_goes_on_while_readers_hold_its_files(start, calm):
    process = start()
    wait_until(rounds)
    with contextlib.ExitStack() as held:
        for _ in range(3):
            assert scrimmage.info("run").steps <= LONG["steps"]
            for path in Path("run").rglob("[!.]*"):
                with contextlib.suppress(OSError):  # a folder, or gone already
                    held.enter_context(path.open("rb")) if path.suffix != ".partial" else None
        assert process.wait() == 0
    assert scrimmage.info("run").digest == calm


def test_a_file_that_is_held_for_a_while_is_replaced(tmp_path):
    store.write_whole(path := tmp_path / "file", b"old")
    with path.open("rb") as reader:
        store.write_whole(path, b"old")
        threading.Timer(0.3, reader.close).start()
        store.write_whole(path, b"new")
    assert path.read_bytes() == b"new" and [own.name for own in tmp_path.iterdir()] == ["file"]


@pytest.mark.slow
def test_killed_workers_are_no_crashes_and_no_process_outlives_its_run(start):
    process = start(
        env=f"{Path(pins.__file__).with_name('tiny.py')}:Parent", envs=1, lanes=1, horizon=10**5, steps=10**8
    )
    killed = set()
    for _ in range(4):  # one more than a job may crash
        worker = wait_until(lambda: {int(own.stem.partition("-")[0]) for own in Path().glob("*.family")} - killed).pop()
        psutil.Process(worker).kill()
        killed.add(worker)
    wait_until(lambda: {int(own.stem.partition("-")[0]) for own in Path().glob("*.family")} - killed)
    assert process.poll() is None
    process.kill()
    wait_until(lambda: not any(map(is_running, families())))


def test_memory_is_the_machines():
    assert 2**28 < computer.memory() <= psutil.virtual_memory().total


@pytest.mark.parametrize(
    "word", ["a b", "hidden=[64,64]", 'x={"a": 1}', "C:\\my runs\\", "a&b", "it's", "", "C:\\runs"]
)
def test_a_printed_command_means_its_words_in_this_systems_shell(word):
    line = shell_line(sys.executable, "-c", "import sys; print(sys.argv[1:])", word, "last")
    assert subprocess.run(line, shell=True, capture_output=True, text=True).stdout.strip() == str([word, "last"])
