"""A worker process. It is started with `python -m`, so a user's script is never imported again."""

import contextlib
import faulthandler
import os
import pickle
import signal
import sys
import threading
import time
from typing import BinaryIO, NoReturn

from scrimmage.core import computer, pulse
from scrimmage.engine.executors import windows, wire
from scrimmage.engine.executors.conversation import Answerer

BEAT_SECONDS = 0.25
ALIVE, IDLE = b"+", b""


def main() -> None:
    # The pipes move out of the way of whatever an environment prints or reads.
    jobs = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    computer.spare_the_collector()
    windows.ProcessTree()  # a virtual environment's python.exe may have started us before the learner made its own
    if sys.platform == "linux":
        _die_with(int(sys.argv[1]))
    if hasattr(signal, "SIGUSR1"):
        faulthandler.register(signal.SIGUSR1, all_threads=False)  # the learner asks where a hung worker is
    writing = threading.Lock()
    threading.Thread(target=_report_pulse, args=(answers, writing), daemon=True).start()

    with contextlib.suppress(EOFError, BrokenPipeError):
        answerer = Answerer(pickle.loads(wire.receive(jobs)))  # from our own parent, and never stored
        try:
            while True:
                answer = answerer.answer(wire.receive(jobs))
                with writing:
                    wire.send(answers, answer)
        finally:
            answerer.job_worker.close()
    _exit()


def _die_with(lifeline: int) -> None:
    """Has the kernel kill this whole process group when the learner's end of a pipe closes.

    That works even while an environment is stuck in code that holds the GIL, or the worker is stopped.
    """
    import fcntl

    os.set_inheritable(lifeline, False)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _report_pulse(answers: BinaryIO, writing: threading.Lock) -> None:
    """Always says something, because a write that fails is how any system tells that the learner is gone."""
    beats = -1
    with contextlib.suppress(OSError):
        while True:
            with writing:
                wire.send(answers, IDLE if beats == pulse.beats else ALIVE)
            beats = pulse.beats
            time.sleep(BEAT_SECONDS)
    _exit()


def _exit() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGKILL)  # along with whatever the environment started
    os._exit(0)


if __name__ == "__main__":
    main()
