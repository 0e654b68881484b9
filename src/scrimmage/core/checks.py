"""Checking data that came from a stranger, before any kernel reads it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from safetensors import SafetensorError

from scrimmage.core.blob import Arrays
from scrimmage.core.errors import DamageError, ScrimmageError

Layout = Mapping[str, tuple[Any, tuple[int, ...]]]  # each array's dtype and shape


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


@contextlib.contextmanager
def reading(what: object) -> Iterator[None]:
    """Stored data that has not the form that the code expects is called damaged."""
    try:
        yield
    except ScrimmageError:
        raise
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError, SafetensorError) as error:
        reason = error if isinstance(error, OSError | ValueError) else repr(error)
        raise DamageError(f"{what} is damaged: {reason!s:.300}.") from error


def layout_of(arrays: Arrays) -> Layout:
    return {name: (array.dtype, array.shape) for name, array in arrays.items()}


def check_arrays(arrays: Arrays, layout: Layout) -> None:
    """Exactly these names, dtypes and shapes, with finite numbers and true or false flags."""
    require(arrays.keys() == layout.keys(), f"the arrays must be {', '.join(layout)}")
    for name, (dtype, shape) in layout.items():
        array = arrays[name]
        require(array.dtype == dtype and array.shape == shape, f"{name} must be {dtype} of shape {shape}")
        require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} is not finite")
        require(array.dtype.kind != "b" or (array.view(np.uint8) <= 1).all(), f"{name} is not made of flags")


def check_range(name: str, values: Any, least: float, most: float) -> None:
    values = np.asarray(values)
    require(((least <= values) & (values <= most)).all(), f"{name} must lie between {least} and {most}")
