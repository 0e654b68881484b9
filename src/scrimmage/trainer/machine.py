"""What, besides its settings, decides a run's bits."""

import contextlib
import platform
import sys
import threading
from collections.abc import Iterator, Mapping
from importlib import metadata

import threadpoolctl

from scrimmage.core import generators
from scrimmage.kernels.simd import instructions

ARITHMETIC = "2"  # raised by any change in how our own kernels round
_LIBRARIES = ("scrimmage", "numpy", "numba", "torch", "gymnasium", "pettingzoo", "ale-py", "mujoco", "minatar")
_INSTRUCTIONS = {"fma", "avx2", "avx512f", "neon", "sve"}
_OF_PORTABLE_RUNS = {"scrimmage", "arithmetic", "numpy", "device"}  # NumPy may change what its generators draw


def describe(device: str = "cpu", has_remote_workers: bool = False) -> dict[str, str]:
    found = {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "processor": " ".join([platform.system(), platform.machine(), *sorted(instructions() & _INSTRUCTIONS)]),
        "arithmetic": ARITHMETIC,
    }
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    if device != "cpu":
        from scrimmage.nets import devices

        found |= devices.describe(device) | {"acting": "where the workers are" if has_remote_workers else "on the GPU"}
    return found


def differences(before: Mapping[str, str], now: Mapping[str, str], is_portable: bool = False) -> list[str]:
    """A library that only one of them has was not in use. A portable run has the same bits on any processor."""
    keys = [key for key in before if key in _OF_PORTABLE_RUNS or not is_portable]
    return [f"{key} was {before[key]}, is {now[key]}" for key in keys if now.get(key, before[key]) != before[key]]


@contextlib.contextmanager
def borrowed_process() -> Iterator[None]:
    """Makes this process compute like a worker, and afterwards gives the user their settings and generators back."""
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    with threadpoolctl.threadpool_limits(1), generators.preserved(), contextlib.ExitStack() as stack:
        if _borrowed.acquire(blocking=False):  # a callback may evaluate in the midst of a run
            stack.callback(_borrowed.release)
            stack.callback(_give_back_devices)
        if torch:
            torch.set_num_threads(1)
            stack.callback(torch.set_num_threads, threads)
        yield


_borrowed = threading.Lock()


def _give_back_devices() -> None:
    if devices := sys.modules.get("scrimmage.nets.devices"):
        devices.give_back()
    if modules := sys.modules.get("scrimmage.nets.spares"):
        modules.spares.clear()
