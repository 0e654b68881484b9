"""Tree search over a game's true rules, for many roots that share nothing.

`descend` picks the moves to try next, and `expand` takes what they led to. Below the root, moves are picked by PUCT.
A node has a value for each seat, so any number may play, in any order. What is proven is never searched again.
A move that involves chance has several sampled outcomes, and more as it is visited more.
"""

from typing import NamedTuple

import numpy as np

from scrimmage.kernels.elementary import exp, log
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import mixed

NONE = -1
LEAST_PRIOR = 0.02  # the share of a prior that is spread evenly, so that no move is overlooked for ever
# The columns of `nodes`. EDGE leads to it, and SIBLING is another outcome of that.
MOVER, FIRST, COUNT, PARENT, EDGE, SIBLING, NODE_VISITS, NODE_PROVEN, BY_CHANCE, NODE_COLUMNS = range(10)
MOVE, CHILD, VISITS, PENDING, PROVEN, OUTCOMES, EDGE_COLUMNS = range(7)  # of `edges`
REWARD, GUESS, VALUE = range(3)  # of `values`: what the move to it paid, the judge's value, and the search's
PRIOR, LOGIT, Q = range(3)  # of `scores`; Q is the first of a column for each seat


class Tree(NamedTuple):
    """The first nodes are the roots, and their edges the first edges."""

    nodes: np.ndarray
    values: np.ndarray  # [node, 3, seat]
    edges: np.ndarray
    scores: np.ndarray  # [edge, 2 + seats]
    used: np.ndarray  # nodes and edges
    simulated: np.ndarray  # for each root


class Style(NamedTuple):
    """Values are in units of the game's stakes."""

    simulations: int
    together: int  # leaves of one tree that may wait for the judge
    curiosity: float  # the weight of the prior in PUCT
    doubt: float  # an untried move counts as so much worse than its node
    win: float  # a proven value that nothing can better
    sharpness: float  # above 0, the root has sequential halving, in which this weighs values against logits


@helper
def _puct(nodes: np.ndarray, values: np.ndarray, edges: np.ndarray, scores: np.ndarray, node: int, style: Style) -> int:
    """The edge to follow, or NONE if each is proven or waits for its first outcome."""
    mover = nodes[node, MOVER]
    bonus = style.curiosity * np.sqrt(nodes[node, NODE_VISITS])
    untried = values[node, VALUE, mover] - style.doubt
    chosen = NONE
    best = -np.inf
    for edge in range(nodes[node, FIRST], nodes[node, FIRST] + nodes[node, COUNT]):
        pending = edges[edge, PENDING]
        if edges[edge, PROVEN] or (pending and edges[edge, CHILD] == NONE):
            continue
        visits = edges[edge, VISITS] + pending
        q = scores[edge, Q + mover] - 0.5 * pending / visits if visits else untried
        score = q + bonus * scores[edge, PRIOR] / (1 + visits)
        if not score <= best:
            chosen = edge
            best = score
    return chosen


@helper
def _improved(
    nodes: np.ndarray, values: np.ndarray, edges: np.ndarray, scores: np.ndarray, root: int, edge: int, weight: float
) -> float:
    """The logit of the improved policy (Danihelka et al., 2022). An untried move has its node's value."""
    mover = nodes[root, MOVER]
    return scores[edge, LOGIT] + weight * (
        scores[edge, Q + mover] if edges[edge, VISITS] else values[root, VALUE, mover]
    )


@helper
def _most_visits(nodes: np.ndarray, edges: np.ndarray, root: int) -> int:
    most = 0
    for edge in range(nodes[root, FIRST], nodes[root, FIRST] + nodes[root, COUNT]):
        most = max(most, edges[edge, VISITS])
    return most


@helper
def _contender(
    nodes: np.ndarray,
    values: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
    noise: np.ndarray,
    root: int,
    visits: int,
    sharpness: float,
) -> int:
    """The best of the root's edges with so many visits, or NONE."""
    weight = (50 + _most_visits(nodes, edges, root)) * sharpness
    chosen = NONE
    best = -np.inf
    for edge in range(nodes[root, FIRST], nodes[root, FIRST] + nodes[root, COUNT]):
        if edges[edge, VISITS] + edges[edge, PENDING] == visits:
            score = _improved(nodes, values, edges, scores, root, edge, weight) + noise[root, edges[edge, MOVE]]
            if not score <= best:
                chosen = edge
                best = score
    return chosen


@helper
def _outcome(nodes: np.ndarray, edges: np.ndarray, edge: int) -> int:
    """The node to go on from, or NONE for a new one."""
    chosen = edges[edge, CHILD]
    if chosen == NONE or not nodes[chosen, BY_CHANCE]:
        return chosen
    if edges[edge, OUTCOMES] * edges[edge, OUTCOMES] <= 4 * edges[edge, VISITS]:
        return NONE
    other = chosen
    chosen = NONE
    while other != NONE:
        if not nodes[other, NODE_PROVEN] and (chosen == NONE or nodes[other, NODE_VISITS] < nodes[chosen, NODE_VISITS]):
            chosen = other
        other = nodes[other, SIBLING]
    return chosen


@kernel
def descend(tree: Tree, style: Style, schedules: np.ndarray, noise: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """[4, leaves]: the node that each follows, its move, its own node, and its key. None are left at the end."""
    nodes, values, edges, scores, used, simulated = tree
    leaves = np.empty((4, len(keys) * style.together), np.int64)
    count = 0
    for root in range(len(keys)):
        options = nodes[root, COUNT]
        last = count + style.together
        while count < last and simulated[root] < style.simulations:
            node = root
            if not style.sharpness and simulated[root] < options <= style.simulations // 2:
                edge = nodes[root, FIRST] + simulated[root]  # each move once, so that no win in one is missed
            elif nodes[root, NODE_PROVEN]:
                break
            elif style.sharpness:
                due = schedules[min(options, len(schedules) - 1), simulated[root]]
                edge = _contender(nodes, values, edges, scores, noise, root, due, style.sharpness)
                if edge != NONE and edges[edge, PROVEN]:
                    edges[edge, VISITS] += 1
                    simulated[root] += 1
                    continue
            else:
                edge = _puct(nodes, values, edges, scores, root, style)
            while edge != NONE:
                child = _outcome(nodes, edges, edge)
                if child == NONE:
                    break
                node = child
                edge = _puct(nodes, values, edges, scores, node, style)
            if edge == NONE or (edges[edge, PENDING] and edges[edge, CHILD] == NONE):
                break

            leaf = used[0]
            used[0] += 1
            simulated[root] += 1
            nodes[leaf, PARENT] = leaves[0, count] = node
            nodes[leaf, EDGE] = edge
            leaves[1, count] = edges[edge, MOVE]
            leaves[2, count] = leaf
            leaves[3, count] = mixed(~keys[root], simulated[root]) & (2**62 - 1)
            count += 1
            while leaf != root:
                edges[nodes[leaf, EDGE], PENDING] += 1
                leaf = nodes[leaf, PARENT]
    return leaves[:, :count].copy()


@helper
def _best_proven(nodes: np.ndarray, edges: np.ndarray, scores: np.ndarray, node: int) -> int:
    """Of equal ones, the gain that was quickest to prove, or the loss that was hardest."""
    own = Q + nodes[node, MOVER]
    chosen = NONE
    for edge in range(nodes[node, FIRST], nodes[node, FIRST] + nodes[node, COUNT]):
        if not edges[edge, PROVEN]:
            continue
        if chosen == NONE or scores[edge, own] > scores[chosen, own]:
            chosen = edge
        elif scores[edge, own] == scores[chosen, own]:
            more = edges[edge, PROVEN] - edges[chosen, PROVEN]
            chosen = edge if (more < 0 if scores[edge, own] > 0 else more > 0) else chosen
    return chosen


@helper
def _revalue(
    nodes: np.ndarray, values: np.ndarray, edges: np.ndarray, scores: np.ndarray, node: int, win: float
) -> None:
    """The mean of its guess and its open moves, by their visits; or its best proven move, if that is better."""
    first = nodes[node, FIRST]
    last = first + nodes[node, COUNT]
    is_open = False
    for seat in range(values.shape[2]):
        total = values[node, GUESS, seat]
        visits = 1
        for edge in range(first, last):
            if not edges[edge, PROVEN]:
                is_open = True
                total += edges[edge, VISITS] * scores[edge, Q + seat]
                visits += edges[edge, VISITS]
        values[node, VALUE, seat] = total / visits
    proven = _best_proven(nodes, edges, scores, node)
    if proven != NONE:
        sure = scores[proven, Q + nodes[node, MOVER]]
        nodes[node, NODE_PROVEN] = not is_open or sure >= win
        if nodes[node, NODE_PROVEN] or sure > values[node, VALUE, nodes[node, MOVER]]:
            for seat in range(values.shape[2]):
                values[node, VALUE, seat] = scores[proven, Q + seat]


@helper
def _back_up(
    nodes: np.ndarray, values: np.ndarray, edges: np.ndarray, scores: np.ndarray, node: int, win: float
) -> None:
    while nodes[node, PARENT] != NONE:
        edge = nodes[node, EDGE]
        edges[edge, VISITS] += 1
        edges[edge, PENDING] -= 1
        if nodes[node, NODE_PROVEN] and not nodes[node, BY_CHANCE] and not edges[edge, PROVEN]:
            edges[edge, PROVEN] = edges[edge, VISITS]  # which is what the proof took
        for seat in range(values.shape[2]):
            total = 0.0
            outcome = edges[edge, CHILD]
            while outcome != NONE:
                total += values[outcome, REWARD, seat] + values[outcome, VALUE, seat]
                outcome = nodes[outcome, SIBLING]
            scores[edge, Q + seat] = total / edges[edge, OUTCOMES]
        node = nodes[node, PARENT]
        nodes[node, NODE_VISITS] += 1
        _revalue(nodes, values, edges, scores, node, win)


@kernel
def expand(
    tree: Tree,
    win: float,
    leaves: np.ndarray,
    mover: np.ndarray,
    mask: np.ndarray,
    reward: np.ndarray,
    by_chance: np.ndarray,
    logits: np.ndarray,
    guesses: np.ndarray,
) -> None:
    """A row of `guesses` has the mover's value and then the next seats'. A single value is at the others' cost."""
    nodes, values, edges, scores, used, _ = tree
    seats = values.shape[2]
    for row, node in enumerate(leaves):
        is_over = mover[row] == NONE
        for ahead in range(seats):
            seat = (mover[row] + ahead) % seats
            guess = guesses[row, ahead] if ahead < guesses.shape[1] else -guesses[row, 0] / (seats - 1)
            values[node, GUESS, seat] = values[node, VALUE, seat] = 0.0 if is_over else guess
            values[node, REWARD, seat] = reward[row, seat]

        first = used[1]
        top = -np.inf
        for move in range(0 if is_over else mask.shape[1]):
            if mask[row, move]:
                for column in range(EDGE_COLUMNS):
                    edges[used[1], column] = 0
                for seat in range(seats):
                    scores[used[1], Q + seat] = 0.0
                edges[used[1], MOVE] = move
                edges[used[1], CHILD] = NONE
                top = max(top, logits[row, move])
                used[1] += 1
        mass = 0.0
        for edge in range(first, used[1]):
            scores[edge, LOGIT] = logits[row, edges[edge, MOVE]] - top
            scores[edge, PRIOR] = exp(scores[edge, LOGIT])
            mass += scores[edge, PRIOR]
        for edge in range(first, used[1]):
            scores[edge, PRIOR] = (1 - LEAST_PRIOR) * scores[edge, PRIOR] / mass + LEAST_PRIOR / (used[1] - first)

        nodes[node, MOVER] = mover[row]
        nodes[node, FIRST] = first
        nodes[node, COUNT] = used[1] - first
        nodes[node, NODE_VISITS] = 1
        nodes[node, NODE_PROVEN] = is_over
        nodes[node, BY_CHANCE] = by_chance[row]
        if nodes[node, PARENT] != NONE:
            edge = nodes[node, EDGE]
            nodes[node, SIBLING] = edges[edge, CHILD]
            edges[edge, CHILD] = node
            edges[edge, OUTCOMES] += 1
            _back_up(nodes, values, edges, scores, node, win)


@kernel
def conclude(tree: Tree, style: Style, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each root's move, its policy, and the mover's value of each move, which is NaN where it was not tried."""
    nodes, values, edges, scores, _, _ = tree
    moves = np.empty(len(noise), np.int64)
    policy = np.zeros(noise.shape)
    q = np.full(noise.shape, np.nan)
    for root in range(len(noise)):
        own = Q + nodes[root, MOVER]
        first = nodes[root, FIRST]
        last = first + nodes[root, COUNT]
        most = _most_visits(nodes, edges, root)
        proven = _best_proven(nodes, edges, scores, root)
        chosen = NONE
        if style.sharpness:
            chosen = _contender(nodes, values, edges, scores, noise, root, most, style.sharpness)
        else:
            best = -1.0
            for edge in range(first, last):
                if not edges[edge, PROVEN] and not edges[edge, VISITS] + scores[edge, PRIOR] <= best:
                    chosen = edge
                    best = edges[edge, VISITS] + scores[edge, PRIOR]
        if proven != NONE:
            hope = scores[chosen, own] if chosen != NONE and edges[chosen, VISITS] else values[root, VALUE, own - Q]
            chosen = proven if nodes[root, NODE_PROVEN] or scores[proven, own] > hope else chosen
        moves[root] = edges[chosen, MOVE]

        top = -np.inf
        for edge in range(first, last):
            logit = -np.inf
            if nodes[root, NODE_PROVEN] and style.sharpness:
                is_as_good = edges[edge, PROVEN] and scores[edge, own] == scores[proven, own]
                logit = scores[edge, LOGIT] if is_as_good else logit
            elif style.sharpness:
                logit = _improved(nodes, values, edges, scores, root, edge, (50 + most) * style.sharpness)
            elif edge == chosen or not (edges[edge, PROVEN] or edges[chosen, PROVEN]):
                logit = log(edges[edge, VISITS] + scores[edge, PRIOR])
            policy[root, edges[edge, MOVE]] = logit
            q[root, edges[edge, MOVE]] = scores[edge, own] if edges[edge, VISITS] else np.nan
            top = max(top, logit)
        mass = 0.0
        for edge in range(first, last):
            policy[root, edges[edge, MOVE]] = exp(policy[root, edges[edge, MOVE]] - top)
            mass += policy[root, edges[edge, MOVE]]
        for edge in range(first, last):
            policy[root, edges[edge, MOVE]] /= mass
    return moves, policy, q
