"""What, besides its settings, decides a run's bits."""

import contextlib
import platform
import sys
from collections.abc import Iterator, Mapping
from importlib import metadata

import threadpoolctl

from scrimmage.core import generators
from scrimmage.kernels.simd import instructions

_LIBRARIES = ("scrimmage", "numpy", "numba", "torch", "gymnasium", "pettingzoo", "ale-py", "mujoco", "minatar")
_INSTRUCTIONS = {"fma", "avx2", "avx512f", "neon", "sve"}


def describe(device: str = "cpu") -> dict[str, str]:
    found = {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "processor": " ".join([platform.system(), platform.machine(), *sorted(instructions() & _INSTRUCTIONS)]),
    }
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    if device != "cpu":
        import torch

        from scrimmage.nets.optimiser import exact_device

        found["gpu"] = torch.cuda.get_device_name(exact_device(device))
    return found


def differences(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """A library that only one of them has was not in use."""
    return [f"{key} was {then}, is {now[key]}" for key, then in before.items() if now.get(key, then) != then]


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
