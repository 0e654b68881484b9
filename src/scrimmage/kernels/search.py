"""Gumbel search with sequential halving (Danihelka et al., 2022), for a batch of roots that share nothing.

Simulation t adds node t + 1 to every tree, so a model is called once for each, on the whole batch.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scrimmage.kernels.elementary import exp
from scrimmage.kernels.jit import helper, kernel

# The columns of a node. Its reward, discount and prior are those of the edge that leads to it.
_VALUE, _SUM, _REWARD, _DISCOUNT, _PREFIX, _PRIOR = range(6)
_PARENT, _ACTION, _COUNT, _DEPTH, _WIDTH, _LIKELIEST = range(6)

# From the new node's number, and each root's parent node and action: the reward, discount, value and logits.
Model = Callable[[int, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]


class Rules(NamedTuple):
    simulations: int
    considered: int  # actions at the root, at most
    c_visit: float = 50.0
    c_scale: float = 0.1
    tree_wide: bool = False  # values are scaled by the range of the whole tree's returns, in place of each node's own
    prefix_steps: int = 1  # a model's reward is the sum since the last depth that is a multiple of this


class Found(NamedTuple):
    action: np.ndarray
    policy: np.ndarray
    value: np.ndarray
    visits: np.ndarray
    q: np.ndarray  # 0 where unvisited
    parents: np.ndarray  # of each simulation's node
    actions: np.ndarray


@lru_cache(16)
def halving_schedules(simulations: int, considered: int) -> np.ndarray:
    """For each number of contenders: the visits that the action of each simulation has had before it."""
    table = np.zeros((considered + 1, simulations + 1), np.int32)
    for count in range(1, considered + 1):
        visits = list[int]()
        left = count
        phases = max((count - 1).bit_length(), 1)
        while len(visits) < simulations:
            for _ in range(max(simulations // (phases * left), 1)):
                visits += [visits[-1] + 1 if visits else 0] * left
            left = min(max(left // 2, 2), count)
        table[count, :simulations] = visits[:simulations]
    return table


def search(
    model: Model, value: np.ndarray, logits: np.ndarray, legal: np.ndarray, noise: np.ndarray, rules: Rules
) -> Found:
    """Nodes below the root have no mask, and may have fewer logits than it."""
    count, width = logits.shape
    size = rules.simulations + 1
    options = legal.sum(1)
    if not options.all():
        raise ValueError("a root has no legal action")
    considered = min(rules.considered, width)
    schedules = halving_schedules(rules.simulations, considered)[np.minimum(options, considered)]
    nodes = np.empty((count, size, 6))
    links = np.zeros((count, size + 1, 6), np.int32)
    children = np.zeros((count, size, width), np.int16)
    priors = np.empty((count, size, width), np.float32)
    bounds = np.tile([np.inf, -np.inf], (count, 1))
    leaves = np.zeros((2, count), np.int64)
    tree = nodes, links, children, priors, bounds, np.asarray(noise, np.float64), schedules
    scaling = (float(rules.c_visit), float(rules.c_scale), rules.tree_wide)
    parents, actions = leaves
    value = np.array(value, np.float64)
    outputs = value, value, value, np.where(legal, logits, -np.inf).astype(np.float32)
    for node in range(size):
        if node:
            outputs = model(node, parents, actions)
        _simulate(*tree, *scaling, rules.prefix_steps, node, *outputs, leaves)
    action, policy, visits, q = _conclude(*tree[:-1], *scaling)
    return Found(action, policy, nodes[:, 0, _SUM] / size, visits, q, *links[:, 1:size, :_COUNT].transpose(2, 0, 1))


@helper
def _q(nodes: np.ndarray, links: np.ndarray, root: int, child: int) -> float:
    mean = nodes[root, child, _SUM] / links[root, child, _COUNT]
    return nodes[root, child, _REWARD] + nodes[root, child, _DISCOUNT] * mean


@helper
def _improve(
    nodes: np.ndarray,
    links: np.ndarray,
    children: np.ndarray,
    priors: np.ndarray,
    bounds: np.ndarray,
    c_visit: float,
    c_scale: float,
    tree_wide: bool,
    root: int,
    node: int,
    scores: np.ndarray,
) -> None:
    """Each action's logit plus its scaled Q. An unvisited one has a mix of the node's value and its visited Qs."""
    width = links[root, node, _WIDTH]
    visits = links[root, node, _COUNT] - 1
    low = np.inf
    high = -np.inf
    mass = 0.0
    weighted = 0.0
    most = 0
    visited = 0
    for action in range(width):
        child = children[root, node, action]
        if child:
            scores[action] = _q(nodes, links, root, child)
            low = min(low, scores[action])
            high = max(high, scores[action])
            most = max(most, links[root, child, _COUNT])
            mass += nodes[root, child, _PRIOR]
            weighted += nodes[root, child, _PRIOR] * scores[action]
            visited += 1
    mixed = (nodes[root, node, _VALUE] + visits * weighted / max(mass, 1e-38)) / (1 + visits)
    if tree_wide and visits:
        low = bounds[root, 0]
        high = bounds[root, 1]
    elif visited < width:
        low = min(low, mixed)
        high = max(high, mixed)
    scale = 1 / max(high - low, 0.01 if tree_wide else 1e-8)
    top = (c_visit + most) * c_scale
    for action in range(width):
        q = scores[action] if children[root, node, action] else mixed
        scores[action] = priors[root, node, action] + top * min(max((q - low) * scale, 0.0), 1.0)


@helper
def _softmax(scores: np.ndarray, width: int) -> None:
    top = -np.inf
    mass = 0.0
    for action in range(width):
        top = max(top, scores[action])
    for action in range(width):
        scores[action] = exp(scores[action] - top)
        mass += scores[action]
    for action in range(width):
        scores[action] /= mass


@helper
def _contender(
    links: np.ndarray,
    children: np.ndarray,
    priors: np.ndarray,
    noise: np.ndarray,
    root: int,
    scores: np.ndarray,
    visits: int,
) -> int:
    """The best legal action among those with so many visits. Even NaN scores give one that is in range."""
    chosen = 0
    best = -np.inf
    for action in range(len(scores)):
        child = children[root, 0, action]
        score = scores[action] + noise[root, action]
        is_due = (links[root, child, _COUNT] if child else 0) == visits and priors[root, 0, action] != -np.inf
        if is_due and not score <= best:
            chosen = action
            best = score
    return chosen


@kernel
def _simulate(
    nodes: np.ndarray,
    links: np.ndarray,
    children: np.ndarray,
    priors: np.ndarray,
    bounds: np.ndarray,
    noise: np.ndarray,
    schedules: np.ndarray,
    c_visit: float,
    c_scale: float,
    tree_wide: bool,
    prefix_steps: int,
    new: int,
    reward: np.ndarray,
    discount: np.ndarray,
    value: np.ndarray,
    logits: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Adds the model's outputs as node `new` and backs them up. Then walks down to where the next node goes."""
    scores = np.empty(children.shape[2])
    width = min(logits.shape[1], children.shape[2])
    for root in range(len(nodes)):
        likeliest = 0
        for option in range(width):
            priors[root, new, option] = logits[root, option]
            likeliest = option if logits[root, option] > logits[root, likeliest] else likeliest
        links[root, new, _COUNT] = 1
        links[root, new, _WIDTH] = width
        links[root, new, _LIKELIEST] = likeliest
        nodes[root, new, _VALUE] = nodes[root, new, _SUM] = total = np.float64(value[root])
        node = new
        if node:
            parent = links[root, new, _PARENT]
            action = links[root, new, _ACTION]
            earlier = nodes[root, parent, _PREFIX] if links[root, parent, _DEPTH] % prefix_steps else 0.0
            behind = np.float64(priors[root, parent, action]) - priors[root, parent, links[root, parent, _LIKELIEST]]
            children[root, parent, action] = new
            links[root, new, _DEPTH] = links[root, parent, _DEPTH] + 1
            nodes[root, new, _PREFIX] = reward[root]
            nodes[root, new, _REWARD] = reward[root] - earlier
            nodes[root, new, _DISCOUNT] = discount[root]
            nodes[root, new, _PRIOR] = max(exp(behind), 1e-38)
        while node:
            total = nodes[root, node, _REWARD] + nodes[root, node, _DISCOUNT] * total
            bounds[root, 0] = min(bounds[root, 0], total)
            bounds[root, 1] = max(bounds[root, 1], total)
            node = links[root, node, _PARENT]
            nodes[root, node, _SUM] += total
            links[root, node, _COUNT] += 1

        while new + 1 < nodes.shape[1]:
            chosen = int(links[root, node, _LIKELIEST])  # which is all that a node without visits can go by
            if node == 0 or links[root, node, _COUNT] > 1:
                _improve(nodes, links, children, priors, bounds, c_visit, c_scale, tree_wide, root, node, scores)
            if node == 0:
                chosen = _contender(links, children, priors, noise, root, scores, schedules[root, new])
            elif links[root, node, _COUNT] > 1:
                _softmax(scores, links[root, node, _WIDTH])
                for option in range(links[root, node, _WIDTH]):
                    child = children[root, node, option]
                    if child:
                        scores[option] -= links[root, child, _COUNT] / links[root, node, _COUNT]
                    chosen = option if option == 0 or scores[option] > scores[chosen] else chosen
            if not children[root, node, chosen]:
                links[root, new + 1, _PARENT] = leaves[0, root] = node
                links[root, new + 1, _ACTION] = leaves[1, root] = chosen
                break
            node = children[root, node, chosen]


@kernel
def _conclude(
    nodes: np.ndarray,
    links: np.ndarray,
    children: np.ndarray,
    priors: np.ndarray,
    bounds: np.ndarray,
    noise: np.ndarray,
    c_visit: float,
    c_scale: float,
    tree_wide: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    action = np.empty(len(nodes), np.int64)
    policy = np.empty(noise.shape)
    visits = np.zeros(noise.shape, np.int64)
    q = np.zeros(noise.shape)
    for root in range(len(nodes)):
        scores = policy[root]
        most = 0
        top = 0
        for option in range(len(scores)):
            child = children[root, 0, option]
            if child:
                visits[root, option] = links[root, child, _COUNT]
                q[root, option] = _q(nodes, links, root, child)
                most = max(most, visits[root, option])
        _improve(nodes, links, children, priors, bounds, c_visit, c_scale, tree_wide, root, top, scores)
        action[root] = _contender(links, children, priors, noise, root, scores, most)
        _softmax(scores, len(scores))
    return action, policy, visits, q
