"""The decorators that compile every kernel, and keep the machine code on disk where they can.

Numba's cache has no public way to be extended. So pyproject.toml bounds its version, and the tests see that it is hit.
"""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from scrimmage.core import pulse
from scrimmage.kernels.linking import helpers_only_linked

F = TypeVar("F", bound=Callable[..., Any])

WAIT_SECONDS = 15  # for another process to compile a kernel
_DAMAGED = OSError, EOFError, pickle.UnpicklingError  # such an entry is compiled again
_njit = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


@cache
def _sources(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).digest()


class _Cache(FunctionCache):
    """Numba's cache, made safe for callees in other files, a full disk and several writers."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """A closure over helpers is known by their names, since Numba's own key for it is new in each process."""
        inner = [cell.cell_contents.py_func for cell in self._py_func.__closure__ or ()]
        folders = {Path(own.__code__.co_filename).parent for own in (self._py_func, *inner)}
        names = [own.__qualname__ for own in inner]
        return signature, codegen.magic_tuple(), *names, *map(_sources, [Path(__file__).parent, *sorted(folders)])

    def has_entry(self, codegen: Any) -> bool:
        with contextlib.suppress(*_DAMAGED):
            return any(key[1:] == self._index_key(None, codegen)[1:] for key in self._cache_file._load_index())
        return False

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
        with contextlib.suppress(*_DAMAGED):
            # Numba's load_overload first imports all that compiling needs, which is a third of a process's start.
            loaded = self._load_overload(signature, context)
            # Two processes that save different signatures at once can pick the same file name.
            if loaded is not None and loaded.signature.args == tuple(signature):
                return loaded
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._turn, contextlib.suppress(OSError):
            try:
                super().save_overload(signature, compiled)
            except (EOFError, pickle.UnpicklingError):
                self.flush()


def kernel(function: F) -> F:
    """Compiles without the GIL and without fast-math, so sums keep the order they are written in.

    Given a helper, it makes a kernel of the same code. `helper` does the reverse.
    """
    compiled: Any = _njit(nogil=True)(getattr(function, "py_func", function))
    compiled.compile = helpers_only_linked(compiled.targetctx)(compiled.compile)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        compiled._cache = _Cache(compiled.py_func)
    return cast(F, compiled)


def is_kernel(function: Any) -> bool:
    return isinstance(function, numba.core.dispatcher.Dispatcher)


def is_yet_to_be_cached(compiled: Any) -> bool:
    return isinstance(compiled._cache, _Cache) and not compiled._cache.has_entry(compiled.targetctx.codegen())


def helper(function: F) -> F:
    """For functions that only kernels call, which compile sooner without a Python entry point."""
    return _linked(function, forceinline=True)


def routine(function: F) -> F:
    """A helper that is too large to be copied to each place that calls it, which would take long to compile."""
    return _linked(function, forceinline=False)


def _linked(function: F, forceinline: bool) -> F:
    compiled: Any = _njit(no_cpython_wrapper=True, forceinline=forceinline)(getattr(function, "py_func", function))
    template = compiled.get_call_template
    # Numba would compile it once more for each constant that it is passed.
    compiled.get_call_template = lambda types, named: template(tuple(map(numba.types.unliteral, types)), named)
    return cast(F, compiled)
