"""Immutable arrays, named by the hash of their bytes."""

import hashlib
import json
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.numpy

Arrays = dict[str, np.ndarray]


class Blob:
    """The bytes of a safetensors file. A blob lives as long as a job or a state holds it."""

    def __init__(self, source: bytes | Callable[[], bytes]) -> None:
        # Whoever has the same contents in another form may put a function here, so that they take no room twice.
        self.source = source

    @property
    def data(self) -> bytes:
        return self.source() if callable(self.source) else self.source

    @classmethod
    def of(cls, arrays: Arrays, meta: Any = None) -> Self:
        # safetensors saves a transposed array wrong, and several metadata keys in random order.
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        return cls(safetensors.numpy.save(contiguous, {"scrimmage": json.dumps(meta, sort_keys=True)}))

    @cached_property
    def name(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def meta(self) -> Any:
        data = self.data
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return json.loads(header["__metadata__"]["scrimmage"])

    def arrays(self) -> Arrays:
        """Fresh copies, which the caller may change."""
        return safetensors.numpy.load(self.data)


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Undoes `prefixed`, leaving out all other arrays."""
    start = f"{prefix}/"
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}
