"""Drawing items in proportion to their weights. Node n has the children 2n and 2n + 1; the leaves are the last half.

A node is always recomputed from its children, so a tree depends on its leaves alone.
"""

import numpy as np

from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import uniform


@helper
def put(tree: np.ndarray, item: int, weight: float) -> None:
    node = len(tree) // 2 + item
    tree[node] = weight
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def put_all(tree: np.ndarray, items: np.ndarray, weights: np.ndarray) -> None:
    for index in range(len(items)):
        put(tree, items[index], weights[index])


@kernel
def draw(tree: np.ndarray, count: int, key: int) -> np.ndarray:
    """One item from each of `count` equal stretches of the total weight, which must not be zero."""
    items = np.empty(count, np.int64)
    for index in range(count):
        left, node = (index + uniform(key, index)) / count * tree[1], 1
        while node < len(tree) // 2:
            node *= 2
            if left >= tree[node] and tree[node + 1] > 0:  # rounding must not lead to an item of no weight
                left -= tree[node]
                node += 1
        items[index] = node - len(tree) // 2
    return items
