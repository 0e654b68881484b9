"""What, besides its settings, decides a run's bits."""

import contextlib
import hashlib
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any

import threadpoolctl

from scrimmage.kernels.simd import instructions
from scrimmage.recipes import code
from scrimmage.worlds import generators

_LIBRARIES = ("scrimmage", "numpy", "numba", "torch", "gymnasium", "pettingzoo", "ale-py", "mujoco", "minatar")
_INSTRUCTIONS = {"fma", "avx2", "avx512f", "neon", "sve"}


def describe(settings: Mapping[str, Any], known: code.Code, device: str) -> dict[str, str]:
    found = {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "processor": " ".join([platform.system(), platform.machine(), *sorted(instructions() & _INSTRUCTIONS)]),
    }
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    found |= _code_hashes(settings, known)
    if device != "cpu":
        import torch

        from scrimmage.nets.optimiser import exact_device

        found["gpu"] = torch.cuda.get_device_name(exact_device(device))
    return found


def _code_hashes(settings: Mapping[str, Any], known: code.Code) -> dict[str, str]:
    found = {}
    for key in code.CODE_SETTINGS:
        name = str(settings.get(key))
        if (file := code.file_for(name, known.get(name)) or code.file_of(name)) and os.path.isfile(file):
            found[f"{key} code"] = hashlib.sha256(file.read_bytes()).hexdigest()[:12]
    return found


def edited(before: Mapping[str, str], settings: Mapping[str, Any], known: code.Code) -> list[str]:
    """The settings' code whose files are not what they were."""
    return [key for key, now in _code_hashes(settings, known).items() if before.get(key, now) != now]


def differences(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    keys = (key for key in {**before, **now} if before.get(key) != now.get(key))
    return [f"{key} was {before.get(key)}, is {now.get(key)}" for key in keys]


@contextlib.contextmanager
def borrowed_process() -> Iterator[None]:
    """Makes this process compute like a worker, and afterwards gives the user their threads and generators back."""
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    with threadpoolctl.threadpool_limits(1), generators.preserved():
        if torch:
            torch.set_num_threads(1)
        try:
            yield
        finally:
            if torch:
                torch.set_num_threads(threads)
