"""On a new machine, a second process compiles the learner's kernels while the run compiles those that play."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

import numpy as np

from scrimmage.algorithms.ppo import PpoLearner, PpoSettings
from scrimmage.core import computer
from scrimmage.core.spaces import Box, discrete
from scrimmage.core.spec import Role
from scrimmage.data.experience import Experience
from scrimmage.engine.executors.process import child_environment
from scrimmage.kernels import mlp
from scrimmage.kernels.jit import is_yet_to_be_cached
from scrimmage.kernels.returns import TERMINAL
from scrimmage.nets.design import Blueprint
from scrimmage.nets.network import Start


@contextlib.contextmanager
def compiling_ahead(quiet: bool) -> Iterator[None]:
    is_cold = is_yet_to_be_cached(mlp.forward)  # which every run's self-test calls
    if is_cold and not quiet:
        print("Compiling for this machine, which takes some seconds the first time.", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        if is_cold and computer.cores() > 1:
            silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            with contextlib.suppress(OSError):  # the run then compiles them all
                process = subprocess.Popen([sys.executable, "-P", "-m", __name__], env=child_environment(), **silent)  # type: ignore[call-overload]
                stack.enter_context(process)
                stack.callback(process.kill)
        yield


def rehearse() -> None:
    """One update of PPO, on two made-up decisions."""
    blueprint = Blueprint(Role(Box((1,), "float32"), discrete(2)), (2,), "tanh", "mlp")
    settings = PpoSettings(normalize_observations=False, normalize_returns=False)  # the run gets to those first
    learner = PpoLearner(settings, Start(blueprint, {}, 0, "cpu", str))
    column = np.zeros((2, 1), np.float32)
    nothing = column[:, :0]
    numbers = np.zeros(2, np.float32)
    rows = np.arange(2)
    decisions = column, np.ones((2, 2), bool), nothing, column, numbers, nothing, nothing, rows * 0, numbers
    learner.update(Experience(*decisions, np.full(2, TERMINAL, np.uint8), rows, rows - 2, nothing), 1.0)


if __name__ == "__main__":
    computer.spare_the_collector()
    rehearse()
    os._exit(0)
