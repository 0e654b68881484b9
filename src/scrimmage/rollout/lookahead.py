"""Players that search a game by its own rules: an agent with its network, and a bot with random rollouts."""

import math
from typing import NamedTuple, cast

import numpy as np

from scrimmage.core import pulse
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.protocols import Choice, Planner, Positions, Reached, Searchable, Turn, World
from scrimmage.core.spec import Spec
from scrimmage.kernels import tree as kernels
from scrimmage.kernels.noise import draws, following
from scrimmage.kernels.sampling import sample_uniformly
from scrimmage.kernels.search import halving_schedules
from scrimmage.kernels.tree import NONE, Style, Tree
from scrimmage.nets.policy import NetworkPolicy

CONSIDERED = 16  # moves at the root, in training
ROUNDS = 64  # a longer search judges several leaves at once, since a network is little slower for that
MOST_NODES = 2**14  # of the trees that are searched together
FLATTENED = 0.25  # what is left of the root's logits beside their Gumbel noise, for an agent that samples
MOST_ROLLOUT = 1000  # moves, after which it counts as a draw


class Found(NamedTuple):
    """Values are in units of the game's stakes."""

    move: np.ndarray
    policy: np.ndarray  # [roots, options]
    q: np.ndarray  # [roots, options]: the mover's value after each move, or NaN
    value: np.ndarray  # [roots, seats]: the mover's, and then the next seats'


class Searcher(Planner):
    """A subclass says how a position is judged."""

    def __init__(self, spec: Spec, what: str, simulations: int, curiosity: float, doubt: float, noise: float) -> None:
        self._spec = spec
        self.rules = rules = spec.require_rules(what)
        win = math.inf if rules.win is None else rules.win / rules.stakes - 1e-6
        self._style = Style(simulations, max(simulations // ROUNDS, 1), curiosity, doubt, win, 0.0)
        self._noise = noise
        options = [spec.role(seat).actions.options for seat in range(len(spec.seats))]
        self._offered = np.arange(spec.mask_width) < np.array(options)[:, None] if len(set(options)) > 1 else None

    def judge(
        self, positions: Positions, slots: np.ndarray, reached: Reached, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits of each position's moves, and its values as `kernels.expand` takes them."""
        raise NotImplementedError

    def plan(self, world: World, rows: np.ndarray, turn: Turn) -> Choice:
        found = self.search(world, rows // len(self._spec.seats), turn)
        action = found.move[:, None].astype(np.float32)
        return Choice(action, np.zeros(len(rows), np.float32), turn.memory, self.note(found))

    def note(self, found: Found) -> np.ndarray | None:
        """What a learner is told of the search."""
        return None

    def search(self, world: World, games: np.ndarray, turn: Turn) -> Found:
        count = max(MOST_NODES // (self._style.simulations + 1), 1)
        parts = [slice(start, start + count) for start in range(0, len(games), count)]
        each = (self._search(world, games[part], Turn(*(own[part] for own in turn))) for part in parts)
        found = Found(*map(np.concatenate, zip(*each, strict=True)))
        if not np.isfinite(found.value).all() or not np.isfinite(found.policy).all():
            raise ScrimmageError("The search found NaN or an infinite value, in the game or in the agent's weights.")
        return found

    def _legal(self, reached: Reached) -> np.ndarray:
        return reached.mask if self._offered is None else reached.mask & self._offered[reached.mover]

    def _search(self, world: World, games: np.ndarray, turn: Turn) -> Found:
        style = self._style
        seats = len(self._spec.seats)
        roots = np.arange(len(games))
        size = len(games) * (style.simulations + 1)
        self._spare = size  # the first of the slots in which the judge may play
        positions = cast(Searchable, world).positions(games, size + len(games) * style.together)
        tree = _blank(len(games), size, seats)
        width = turn.mask.shape[1]
        noise = draws(turn.key, width, True) * self._noise
        schedules = halving_schedules(style.simulations if style.sharpness else 0, CONSIDERED)

        reached = Reached(turn.seat, turn.observation, turn.mask, np.zeros((len(games), seats)), roots < 0)
        leaves = roots
        keys = turn.key
        while True:
            logits, values = self.judge(positions, leaves, reached, keys)
            if leaves is roots and self._noise and not style.sharpness:
                logits = (FLATTENED * logits + noise).astype(np.float32)
            mask = self._legal(reached)
            tree = _with_room(tree, int(np.count_nonzero(mask)))
            reward = reached.reward / self.rules.stakes
            kernels.expand(tree, style.win, leaves, reached.mover, mask, reward, reached.by_chance, logits, values)
            pulse.beat()
            parents, moves, leaves, keys = kernels.descend(tree, style, schedules, noise, turn.key)
            if not len(leaves):
                break
            reached = positions.play(parents, moves, leaves, keys)
        in_turn = (turn.seat[:, None] + np.arange(seats)) % seats
        return Found(*kernels.conclude(tree, style, noise), tree.values[roots[:, None], kernels.VALUE, in_turn])


def _blank(roots: int, size: int, seats: int) -> Tree:
    nodes = np.empty((size, kernels.NODE_COLUMNS), np.int32)
    nodes[:roots, kernels.PARENT] = NONE
    edges = np.empty((8 * size, kernels.EDGE_COLUMNS), np.int32)
    scores = np.empty((len(edges), kernels.Q + seats))
    return Tree(nodes, np.empty((size, 3, seats)), edges, scores, np.array([roots, 0]), np.zeros(roots, np.int64))


def _with_room(tree: Tree, more: int) -> Tree:
    if (needed := tree.used[1] + more) <= len(tree.edges):
        return tree
    edges, scores = (np.pad(own, [(0, needed), (0, 0)], "empty") for own in (tree.edges, tree.scores))
    return tree._replace(edges=edges, scores=scores)


class NetworkSearcher(Searcher):
    """One that `samples` has noise in its first guesses, so it varies among the moves that it finds about as good."""

    def __init__(self, spec: Spec, policy: NetworkPolicy, simulations: int, samples: bool) -> None:
        super().__init__(spec, "The agent", simulations, 1.5, 0.2, float(samples))
        self.policy = policy
        if not policy.values_every_seat and len(spec.seats) > 1 and not (spec.competitive or self.rules.zero_sum):
            raise InputError("This agent values only its own seat, so it can search only a game of rivals.")

    def judge(
        self, positions: Positions, slots: np.ndarray, reached: Reached, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        self.work += len(slots)
        logits, values = self.policy.judge(reached.observation, reached.mover.clip(0), reached.mask.shape[1])
        return logits, values / self.rules.stakes


class Explorer(NetworkSearcher):
    """For training: Gumbel search at the root. It notes so many of the root's `values`, and the improved policy."""

    def __init__(self, spec: Spec, policy: NetworkPolicy, simulations: int, sharpness: float, values: int) -> None:
        super().__init__(spec, policy, simulations, True)
        self._style = self._style._replace(sharpness=float(sharpness))
        self._values = values

    def note(self, found: Found) -> np.ndarray:
        return np.hstack([found.value[:, : self._values], found.policy], dtype=np.float32)


class RolloutSearcher(Searcher):
    """Knows nothing of the game. It values a position by one random game from there."""

    def __init__(self, spec: Spec, simulations: int) -> None:
        super().__init__(spec, "bot:mcts", simulations, 4.0, -2.0, 0.01)

    def judge(
        self, positions: Positions, slots: np.ndarray, reached: Reached, keys: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        first = reached
        returns = np.zeros_like(reached.reward, np.float64)
        rows = np.arange(len(slots))
        for _ in range(MOST_ROLLOUT):
            if not (going_on := reached.mover != NONE).any():
                break
            rows = rows[going_on]
            mask = self._legal(reached)[going_on]
            keys = following(keys[going_on])
            moves = sample_uniformly(mask, np.array([mask.shape[1]]), 0, keys)[:, 0].astype(np.int64)
            reached = positions.play(slots[going_on], moves, slots := self._spare + rows, following(keys))
            returns[rows] += reached.reward
            self.work += len(rows) * self.rules.effort
            pulse.beat()
        seats = returns.shape[1]
        in_turn = np.take_along_axis(returns, (first.mover[:, None] + np.arange(seats)) % seats, 1)
        return np.zeros(first.mask.shape, np.float32), in_turn / self.rules.stakes
