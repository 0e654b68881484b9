"""Workers as local processes, replaced when they die or hang."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

import cloudpickle

from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Job, Result
from scrimmage.core.protocols import Workshop
from scrimmage.engine.executors import wire
from scrimmage.engine.executors.board import Board
from scrimmage.engine.executors.conversation import Asker
from scrimmage.engine.executors.failures import Failure

IN_WORKER = "SCRIMMAGE_IN_WORKER"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
TICK = 0.25
GRACE = 3.0  # seconds for an idle worker to close its environments


def pickled(workshop: Workshop) -> bytes:
    try:
        return bytes(cloudpickle.dumps(workshop))
    except Exception as error:
        raise InputError(f"Your code cannot be sent to workers: {error}. Use workers=0, or file.py:factory.") from None


class Process:
    """One worker. It leads a process group, so that Ctrl-C passes it by and its children end with it."""

    def __init__(self, workshop: bytes) -> None:
        lifeline, self._lifeline = os.pipe()
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        options: dict[str, Any] = {"pass_fds": [lifeline]} if os.name == "posix" else {"creationflags": 0x200}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "scrimmage.engine.executors.worker", str(lifeline)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PYTHONHASHSEED": "0", **os.environ, **ONE_THREAD, "PYTHONPATH": path, IN_WORKER: "1"},
            start_new_session=True,
            **options,
        )
        os.close(lifeline)
        self._input: Any = self._process.stdin
        self._output: Any = self._process.stdout
        self._greeting, self._asker = workshop, Asker()
        self._silence: float | None = None  # seconds without a pulse, while it has a job
        self._hung_after = 0.0

    def work(self, job: Job) -> Result | Failure:
        self._silence = 0.0
        try:
            if self._greeting:
                wire.send(self._input, self._greeting)
                self._greeting = b""
            wire.send(self._input, self._asker.ask(job))
            while len(data := wire.receive(self._output)) <= 1:
                self._silence *= not data
            return self._asker.read(job, data)
        except (EOFError, OSError):
            return self._post_mortem()
        finally:
            self._silence = None

    def _post_mortem(self) -> Failure:
        status = self._process.wait()
        if self._hung_after:
            return Failure("hung", f"Its worker hung for {self._hung_after:g} s. If it is only slow, raise --patience.")
        if os.name == "posix" and -status in (signal.SIGKILL, signal.SIGTERM):
            return Failure("killed", "Its worker was killed, perhaps for lack of memory.")
        how = f"from signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with exit status {status}"
        return Failure("crashed", f"Its worker died {how}.")

    def watch(self, patience: float) -> None:
        """Called every TICK. Counting calls, not reading a clock, forgives a machine that was asleep."""
        if self._process.poll() is not None or self._hung_after:
            self.kill()  # its children may hold the pipes open
        elif (silence := self._silence) is not None:
            self._silence = silence + TICK
            if silence > patience:
                self._hung_after = patience
                if hasattr(signal, "SIGUSR1"):
                    self._process.send_signal(signal.SIGUSR1)

    @property
    def busy(self) -> bool:
        return self._silence is not None

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._greeting else GRACE)
        self.kill()
        self._process.wait()
        self._output.close()
        os.close(self._lifeline)


class Processes:
    """A thread for each worker claims jobs from the board, and one more watches for silence."""

    def __init__(self, board: Board, workshop: Workshop, count: int, patience: float) -> None:
        self._board, self._workshop, self._patience = board, pickled(workshop), patience
        self._running: dict[str, Process] = {}
        self._hangs: dict[str, int] = {}  # by job
        self._threads = [threading.Thread(target=self._serve, args=(f"local {n}",), daemon=True) for n in range(count)]
        self._jobs: dict[str, Job] = {}
        for thread in (*self._threads, threading.Thread(target=self._watch, daemon=True)):
            thread.start()

    def _serve(self, name: str) -> None:
        board = self._board
        try:
            while not board.closed:
                self._running[name] = process = Process(self._workshop)
                try:
                    self._use(name, process)
                finally:
                    del self._running[name]
                    process.close()
        except Exception as error:
            board.abort(error)

    def _use(self, name: str, process: Process) -> None:
        """Until it fails: after that, nothing in its process can be trusted."""
        while not self._board.closed:
            if job := self._board.claim(name, 0.05):
                self._jobs[name] = job
                outcome = process.work(job)
                if isinstance(outcome, Failure):
                    if outcome.cause == "hung":
                        self._hangs[job.id] = self._hangs.get(job.id, 0) + 1
                    self._board.fail(name, job, outcome)
                    return
                self._board.finish(name, job, outcome)

    def _watch(self) -> None:
        while not self._board.closed:
            time.sleep(TICK)
            for name, process in list(self._running.items()):
                # A job that hung may only be slow, so each new try gets twice as long.
                hangs = self._hangs.get(self._jobs[name].id, 0) if name in self._jobs else 0
                process.watch(self._patience * 2**hangs)

    def close(self) -> None:
        """After the board has closed."""
        for thread in self._threads:
            while thread.is_alive():
                for process in list(self._running.values()):
                    if process.busy:
                        process.kill()
                thread.join(0.05)
