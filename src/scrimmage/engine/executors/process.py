"""A worker as a local process."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from typing import Any

import cloudpickle

from scrimmage.core.computer import ONE_THREAD
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Job, Result
from scrimmage.core.shards import core_taken
from scrimmage.engine.executors import windows, wire
from scrimmage.engine.executors.conversation import Asker
from scrimmage.engine.executors.failures import Failure

IN_WORKER = "SCRIMMAGE_IN_WORKER"
TICK = 0.25
PIPE_BYTES = 4000  # that any system takes without waiting for a reader
GRACE = 3.0  # seconds for an idle worker to close its environments


def mark_as_worker() -> None:
    os.environ[IN_WORKER] = "1"


def child_environment() -> dict[str, str]:
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return {"PYTHONHASHSEED": "0", **os.environ, **ONE_THREAD, "PYTHONPATH": path, IN_WORKER: "1"}


def pickled(job_worker: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job_worker))
    except Exception as error:
        raise InputError(f"Your code cannot be sent to workers: {error}. Use workers=0, or file.py:factory.") from None


class Process:
    """It leads a process group, so that Ctrl-C passes it by and its children end with it."""

    def __init__(self, job_worker: bytes) -> None:
        lifeline, self._lifeline = os.pipe()
        options: dict[str, Any] = {"pass_fds": [lifeline]} if os.name == "posix" else {"creationflags": 0x200}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "scrimmage.engine.executors.worker", str(lifeline)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=child_environment(),
            start_new_session=True,
            **options,
        )
        os.close(lifeline)
        self._tree = windows.ProcessTree(getattr(self._process, "_handle", 0))
        self._input: Any = self._process.stdin
        self._output: Any = self._process.stdout
        self._greeting = job_worker
        self._asker = Asker()
        self._has_worked = False
        if len(job_worker) < PIPE_BYTES:  # so that it imports what it needs while it waits for a job
            with contextlib.suppress(OSError):
                self._greet()
        self._busy = False
        self._silence = 0.0  # seconds without a pulse
        self._patience = 0.0
        self._hung = False
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _greet(self) -> None:
        if self._greeting:
            wire.send(self._input, self._greeting)
            self._greeting = b""

    def ready(self) -> bool:
        return True  # a job waits in the pipe, so a worker that cannot start counts against it

    @core_taken()
    def work(self, job: Job, patience: float) -> Result | Failure:
        self._patience = patience
        self._silence = 0.0
        self._busy = True
        self._has_worked = True
        try:
            self._greet()
            wire.send(self._input, self._asker.ask(job))
            while len(data := wire.receive(self._output)) <= 1:
                self._silence *= not data
            return self._asker.read(job, data)
        except (EOFError, OSError):
            return self._post_mortem()
        finally:
            self._busy = False

    def _post_mortem(self) -> Failure:
        status = self._process.wait()
        if self._hung:
            return Failure.hang(self._patience)
        if status in windows.KILLED or (os.name == "posix" and -status in (signal.SIGKILL, signal.SIGTERM)):
            return Failure("killed", "Its worker was killed, perhaps for lack of memory.")
        how = f"from signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with exit status {status}"
        return Failure("crashed", f"Its worker died {how}.")

    def _watch(self) -> None:
        """Counting ticks, not reading a clock, forgives a machine that was asleep."""
        while not self._closed.wait(TICK):
            if self._process.poll() is not None or self._hung:
                self._kill()  # its children may hold the pipes open
                return
            if self._busy:
                self._silence += TICK
                self._hung = self._silence > self._patience
                if self._hung and hasattr(signal, "SIGUSR1"):
                    self._process.send_signal(signal.SIGUSR1)  # it prints where it is

    def interrupt(self) -> None:
        if self._busy:
            self._kill()

    def _kill(self) -> None:
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        self._tree.close()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE if self._has_worked else 0)
        self._closed.set()
        self._kill()
        self._process.wait()
        self._output.close()
        os.close(self._lifeline)
