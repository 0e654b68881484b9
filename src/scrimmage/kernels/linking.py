"""Has Numba optimise and generate a helper's code only within the kernels that call it.

Left alone, it does both for each helper, and then again for each caller, which is a third of a first run's wait.
"""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys


def _has_entry_point(module: Any) -> bool:
    """For Python."""
    return any(function.name.startswith("_ZN7cpython") for function in module.functions)


class _Definitions:
    """A module without its declarations, for each of which Numba would set up its passes anew."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self.functions = [function for function in module.functions if not function.is_declaration]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        if not _has_entry_point(module):  # which only unpacks arguments, and is large
            super()._optimize_functions(_Definitions(module))

    def finalize(self) -> None:
        module = self._final_module
        if _has_entry_point(module):
            super().finalize()
            return
        for library in dict.fromkeys(self._linking_libraries):
            module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True


@contextlib.contextmanager
def helpers_only_linked(context: Any) -> Iterator[None]:
    """The lock keeps out any other compiling, so the user's own functions are compiled as ever."""
    codegen = context.codegen()

    def set_env(name: str, environment: Any) -> None:
        if codegen._engine.get_global_value_address(name):
            type(codegen).set_env(codegen, name, environment)

    with global_compiler_lock, contextlib.ExitStack() as stack:
        rtsys.initialize(context)
        if "set_env" not in vars(codegen):  # or else this kernel is being compiled for another
            vars(codegen).update(_library_class=_Library, set_env=set_env)
            stack.callback(vars(codegen).pop, "_library_class")
            stack.callback(vars(codegen).pop, "set_env")
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield
