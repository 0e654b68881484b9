"""Nested data with arrays and blobs in it, as a blob."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays, Blob


def pack(tree: Any) -> tuple[Blob, list[Blob]]:
    """The tree's blob, and the blobs that it names."""
    arrays: Arrays = {}
    named: list[Blob] = []

    def plain(node: Any) -> Any:
        # Every container becomes a one-key table that says what it was, so no key is reserved.
        if isinstance(node, Blob):
            named.append(node)
            return {"blob": node.name}
        if isinstance(node, np.ndarray | np.generic | bytes):
            key = str(len(arrays))
            arrays[key] = np.frombuffer(node, np.uint8) if type(node) is bytes else np.asarray(node)
            return {"bytes" if type(node) is bytes else "array" if isinstance(node, np.ndarray) else "scalar": key}
        if isinstance(node, dict):
            return {"dict": [[plain(key), plain(value)] for key, value in node.items()]}
        if isinstance(node, list | tuple):
            return {"list" if isinstance(node, list) else "tuple": [plain(item) for item in node]}
        return node

    return Blob.of(arrays, plain(tree)), named


def unpack(blob: Blob, find: Callable[[str], Any] | None = None) -> Any:
    arrays = blob.arrays()

    def rebuilt(node: Any) -> Any:
        match node:
            case {"blob": name} if find:
                return find(name)
            case {"array": key}:
                return arrays[key]
            case {"scalar": key}:
                return arrays[key][()]
            case {"bytes": key}:
                return arrays[key].tobytes()
            case {"dict": items}:
                return {rebuilt(key): rebuilt(value) for key, value in items}
            case {"list": items}:
                return [rebuilt(item) for item in items]
            case {"tuple": items}:
                return tuple(rebuilt(item) for item in items)
        return node

    return rebuilt(blob.meta)
