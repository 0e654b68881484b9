"""Checking data that came from a stranger, before any kernel reads it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays

Layout = Mapping[str, tuple[Any, tuple[int, ...]]]  # each array's dtype and shape


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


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
