"""Numbers as distributions over bins, which are even after a squashing that spans small and large numbers alike."""

import numpy as np
from torch import Tensor

_SLOPE = 0.001


def squash(x: np.ndarray) -> np.ndarray:
    x = np.asarray(x, np.float64)
    return np.sign(x) * (np.sqrt(np.abs(x) + 1) - 1) + _SLOPE * x


def unsquash(y: np.ndarray) -> np.ndarray:
    """In float64, since float32 errs in the third digit."""
    y = np.asarray(y, np.float64)
    return np.sign(y) * (((np.sqrt(1 + 4 * _SLOPE * (np.abs(y) + 1 + _SLOPE)) - 1) / (2 * _SLOPE)) ** 2 - 1)


def to_bins(x: np.ndarray, limit: float, bins: int) -> np.ndarray:
    """Splits each number between its two nearest bins."""
    place = (squash(x) / squash(np.array(limit))).clip(-1, 1) * (bins - 1) / 2 + (bins - 1) / 2
    return (1 - np.abs(place.astype(np.float32)[..., None] - np.arange(bins, dtype=np.float32))).clip(0)


def from_place(place: np.ndarray, limit: float) -> np.ndarray:
    """`place` is the mean bin, from -1 to 1."""
    return unsquash(place * squash(np.array(limit)))


def tensor_from_place(place: Tensor, limit: Tensor) -> Tensor:
    """The twin of `from_place`, for ONNX."""
    y = place.double() * ((limit.double() + 1).sqrt() - 1 + _SLOPE * limit.double())
    return (y.sign() * ((((1 + 4 * _SLOPE * (y.abs() + 1 + _SLOPE)).sqrt() - 1) / (2 * _SLOPE)) ** 2 - 1)).float()
