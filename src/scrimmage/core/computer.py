"""The computer that this process runs on."""

import atexit
import contextlib
import gc
import math
import os
import sys
from pathlib import Path

# Set before NumPy is imported, these keep it from starting threads that would only spin.
_THREADS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"
ONE_THREAD = dict.fromkeys(_THREADS, "1")


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory() -> float:
    """In bytes, that this process may have."""
    import psutil  # which --help does without

    limits = [psutil.virtual_memory().total]
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(*limits, _left_to_process())


def _left_to_process() -> float:
    """Under `ulimit -v` or `ulimit -d`, where the libraries have taken their part already."""
    left = math.inf
    with contextlib.suppress(ImportError, OSError):
        import resource

        pages = Path("/proc/self/statm").read_text().split() if os.path.exists("/proc/self/statm") else ["0"] * 6
        for kind, used in ((resource.RLIMIT_AS, pages[0]), (resource.RLIMIT_DATA, pages[5])):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                left = min(left, max(limit - int(used) * resource.getpagesize(), 0))
    return left


def sync_file(descriptor: int) -> None:
    """Waits until a file or folder is on the disk. On macOS, fsync leaves it in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        with contextlib.suppress(OSError):  # a network drive
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def allow_open_files(wanted: int) -> int:
    """Raises this process's limit towards so many, as far as the system lets it. Returns the limit."""
    with contextlib.suppress(ImportError):
        import resource

        soft, hard = (
            wanted if own == resource.RLIM_INFINITY else own for own in resource.getrlimit(resource.RLIMIT_NOFILE)
        )
        with contextlib.suppress(ValueError, OSError):
            if soft < min(wanted, hard):
                resource.setrlimit(
                    resource.RLIMIT_NOFILE, (min(wanted, hard), resource.getrlimit(resource.RLIMIT_NOFILE)[1])
                )
                return min(wanted, hard)
        return soft
    return wanted


def spare_the_collector() -> None:
    """For a process of our own. Walking the libraries' objects takes a quarter of a short command."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    atexit.register(gc.collect)  # which runs first, so that a file that an environment left open is flushed


def reuse_freed_memory() -> None:
    """Once it has freed so large a block, glibc reuses smaller ones, in place of paging each in anew."""
    bytes(30 * 2**20)
