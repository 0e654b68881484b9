"""The computer that this process runs on."""

import atexit
import contextlib
import gc
import os
from pathlib import Path

# Set before NumPy is imported, these keep it from starting threads that would only spin.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory() -> float:
    limits = [2.0**40]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def spare_the_collector() -> None:
    """For a process of our own. Walking the libraries' objects takes a quarter of a short command."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    atexit.register(gc.collect)  # which runs first, so that a file that an environment left open is flushed


def reuse_freed_memory() -> None:
    """Once it has freed so large a block, glibc reuses smaller ones, in place of paging each in anew."""
    bytes(30 * 2**20)
