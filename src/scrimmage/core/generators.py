"""The random generators that a user's code may draw on: above all, the global ones."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

KINDS = np.random.Generator, np.random.RandomState, random.Random


def like(generator: Any, value: int) -> Any:
    """A generator of the same kind, with this seed."""
    if isinstance(generator, np.random.Generator):
        return type(generator)(np.random.PCG64(value))
    return (
        np.random.RandomState(value % 2**32) if isinstance(generator, np.random.RandomState) else random.Random(value)
    )


def _torch() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed(value: int) -> None:
    random.seed(value)
    np.random.seed(value % 2**32)  # noqa: NPY002
    if generator := _torch():
        generator.manual_seed(value)


def fingerprints() -> list[Any]:
    """One for each generator that is loaded, which changes when it is drawn from."""
    _, key, *position = np.random.get_state()  # noqa: NPY002
    found = [random.getstate(), (key.tobytes(), position)]  # type: ignore[attr-defined]
    return [*found, _torch().get_state().numpy().tobytes()] if _torch() else found


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Leaves the generators of the user's own process as they were."""
    python = random.getstate()
    numpy = np.random.get_state()  # noqa: NPY002
    torch = _torch() and _torch().get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        if torch is not None:
            _torch().set_state(torch)
