"""Ways of running the product as a user would."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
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


class Forked:
    """A command, as much like a Popen as the tests need. Most of a short one's time is its start, which this skips."""

    def __init__(self, words, env=None, start_new_session=False):
        readers, writers = zip(*(_FORKS.Pipe(duplex=False) for _ in range(2)), strict=True)
        arguments = words, os.getcwd(), dict(env or os.environ), start_new_session, writers
        self._process = _FORKS.Process(target=_as_command, args=arguments)
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate
        self.stdout, self.stderr = (os.fdopen(os.dup(reader.fileno())) for reader in readers)

    returncode = property(lambda self: self._process.exitcode)

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout=300):
        threads = ThreadPoolExecutor(2)
        texts = tuple(threads.map(lambda stream: stream.read(), (self.stdout, self.stderr), timeout=timeout))
        self._process.join(timeout)
        return texts

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.join()


def _as_command(words, folder, variables, start_new_session, streams):
    from scrimmage.cli.main import main

    if start_new_session:
        os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.argv[1:] = words
    main()


def start(*words, forked=True, **options):
    words, streams = list(map(str, words)), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    if forked and options.keys() <= {"env", "start_new_session"}:
        started.append(Forked(words, **options))
    else:
        started.append(subprocess.Popen([*COMMAND, *words], **streams | options))
    return started[-1]


def cli(*words, status=0, **options):
    return subprocess.CompletedProcess(words, status, *finish(start(*words, **options), status))


def cli_json(*words, **options):
    return json.loads(cli(*words, "--json", **options).stdout)


def finish(process, status=0):
    """Its output and its errors."""
    output, errors = process.communicate(timeout=300)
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
