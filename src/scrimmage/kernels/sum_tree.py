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
    leaves = len(tree) // 2
    nodes = np.ones(count, np.int64)
    rests = np.empty(count)
    for index in range(count):
        rests[index] = (index + uniform(key, index)) / count * tree[1]
    # All draws go down a level together, and without a branch on the way taken, so that their loads overlap.
    level = 1
    while level < leaves:
        for index in range(count):
            left = 2 * nodes[index]
            if left < len(tree):
                goes_right = (rests[index] >= tree[left]) & (tree[left + 1] > 0)  # never to an item of no weight
                rests[index] -= tree[left] * goes_right
                nodes[index] = left + goes_right
        level *= 2
    for index in range(count):
        nodes[index] -= leaves
    return nodes
