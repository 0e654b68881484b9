"""The decorator that compiles every kernel, and keeps the machine code on disk where it can."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from scrimmage.core import pulse

F = TypeVar("F", bound=Callable[..., Any])

WAIT_SECONDS = 15  # for another process to compile a kernel


@cache
def _sources(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).digest()


class _Cache(FunctionCache):
    """Numba's cache, made safe for callees in other files, a full disk and several writers."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """A closure over other kernels is known by their names, since Numba's own key for it is new in each process."""
        inner = [cell.cell_contents.py_func for cell in self._py_func.__closure__ or ()]
        folders = {Path(own.__code__.co_filename).parent for own in (self._py_func, *inner)}
        names = [own.__qualname__ for own in inner]
        return signature, codegen.magic_tuple(), *names, *map(_sources, [Path(__file__).parent, *sorted(folders)])

    def load_overload(self, signature: Any, context: Any) -> Any:
        """After a miss, Numba compiles and saves. Other processes wait for that, in place of compiling too."""
        if (loaded := self._load(signature, context)) is None:
            import filelock

            self._turn = contextlib.ExitStack()
            with contextlib.suppress(OSError):  # which a timeout is too
                path = Path(self.cache_path, f"{self._impl.filename_base}.lock")
                self._turn.enter_context(filelock.FileLock(path, timeout=WAIT_SECONDS))
            if (loaded := self._load(signature, context)) is not None:
                self._turn.close()
        return loaded

    def _load(self, signature: Any, context: Any) -> Any:
        pulse.beat()
        with contextlib.suppress(Exception):  # an unreadable entry is compiled again
            # Numba's own way first imports all that compiling needs, which is a third of a process's start.
            rtsys.initialize(context)
            loaded = self._load_overload(signature, context)
            # Two processes that save different signatures at once can pick the same file name.
            if loaded is not None and loaded.signature.args == tuple(signature):
                return loaded
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._turn, contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: F) -> F:
    """Compiles without the GIL and without fast-math, so sums keep the order they are written in."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def is_kernel(function: Any) -> bool:
    return isinstance(function, numba.core.dispatcher.Dispatcher)


def helper(function: F) -> F:
    """For functions that only kernels call, which compile sooner without a Python entry point."""
    return cast(F, numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


@helper
def variable(value: int) -> int:
    """Hides a constant from Numba, which would compile the helpers that it is passed to once more for it."""
    return int(value) + 0
