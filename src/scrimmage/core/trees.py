"""Nested data with arrays and blobs in it, as a blob."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays, Blob


def pack(tree: Any) -> tuple[Blob, list[Blob]]:
    """The tree's blob, and the blobs that it names."""
    arrays: Arrays = {}
    named: list[Blob] = []
    return Blob.of(arrays, _plain(tree, arrays, named)), named


def unpack(blob: Blob, find: Callable[[str], Any] | None = None) -> Any:
    return _rebuilt(blob.meta, blob.arrays(), find)


# Not closures: a recursive one is a cycle, which would keep a whole replay alive until the collector came.
def _plain(node: Any, arrays: Arrays, named: list[Blob]) -> Any:
    """Every container becomes a one-key table that says what it was, so no key is reserved."""
    if isinstance(node, Blob):
        named.append(node)
        return {"blob": node.name}
    if isinstance(node, np.ndarray | np.generic | bytes):
        key = str(len(arrays))
        arrays[key] = np.frombuffer(node, np.uint8) if type(node) is bytes else np.asarray(node)
        return {"bytes" if type(node) is bytes else "array" if isinstance(node, np.ndarray) else "scalar": key}
    if isinstance(node, dict):
        return {"dict": [[_plain(part, arrays, named) for part in item] for item in node.items()]}
    if isinstance(node, list | tuple):
        return {"list" if isinstance(node, list) else "tuple": [_plain(item, arrays, named) for item in node]}
    return node


def _rebuilt(node: Any, arrays: Arrays, find: Callable[[str], Any] | None) -> Any:
    match node:
        case {"blob": name} if find:
            return find(name)
        case {"array": key}:
            return arrays.pop(key)  # so that a small file cannot name one array a million times
        case {"scalar": key}:
            return arrays.pop(key)[()]
        case {"bytes": key}:
            return arrays.pop(key).tobytes()
        case {"dict": items}:
            return {_rebuilt(key, arrays, find): _rebuilt(value, arrays, find) for key, value in items}
        case {"list": items}:
            return [_rebuilt(item, arrays, find) for item in items]
        case {"tuple": items}:
            return tuple(_rebuilt(item, arrays, find) for item in items)
    return node
