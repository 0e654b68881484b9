"""Ways of running the product as a user would."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import scrimmage

TESTS = Path(__file__).parent
TINY = TESTS / "tiny.py"
COMMAND = [sys.executable, "-m", "scrimmage"]
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["warm"])
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(TESTS / "forks")]))
started = []  # by the test that is running, and ended after it


def train(recipe="ppo", settings=None, **options):
    return scrimmage.train(recipe, settings, **{"workers": 0, "quiet": True, **options})


def cli(*words, status=0, **options):
    """Most of a short command's time is its start, so without `options` it is forked from a process that is warm."""
    words = list(map(str, words))
    if options:
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=300, **options)
    else:
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("output", "errors")]
            process = _FORKS.Process(target=_as_command, args=(words, os.getcwd(), dict(os.environ), streams))
            process.start()
            process.join(300)
            process.kill()
            done = subprocess.CompletedProcess(words, process.exitcode, *(path.read_text() for path in streams))
    assert done.returncode == status, done.stderr
    return done


def _as_command(words, folder, variables, streams):
    from scrimmage.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    sys.argv[1:] = words
    main()


def cli_json(*words, **options):
    return json.loads(cli(*words, "--json", **options).stdout)


def start(*words, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    started.append(subprocess.Popen([*COMMAND, *map(str, words)], **{**streams, **options}))
    return started[-1]


def finish(process, status=0):
    """Its output and its errors."""
    output, errors = process.communicate(timeout=200)
    assert process.returncode == status, errors
    return output, errors


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return found


def rows(run):
    path = Path(run) / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def wait_for_rows(run, count):
    wait_until(lambda: len(rows(run)) >= count)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def untimed(run):
    return [{key: value for key, value in row.items() if not key.startswith("time/")} for row in rows(run)]


def _processes():
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            state, parent = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if state != "Z":
            yield int(name), int(parent)


def children(pid):
    return [child for child, parent in _processes() if parent == pid]


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def alive(pids):
    return [pid for pid, _ in _processes() if pid in pids]
