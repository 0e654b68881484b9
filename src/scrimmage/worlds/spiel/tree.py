"""The whole tree of a small OpenSpiel game."""

from itertools import product
from typing import Any

import numpy as np

from scrimmage.core import pulse
from scrimmage.core.protocols import Decisions, GameTree
from scrimmage.worlds.spiel.states import CHANCE, OVER, SIMULTANEOUS, Eyes, known, name_of, show

_trees: dict[str, GameTree] = {}


def tree_of(game: Any) -> GameTree:
    if (name := name_of(game)) not in _trees:
        _trees.clear()
        _trees[name] = _Walk(game).tree()
    return _trees[name]


class _Walk:
    """A decision is known by what the seat knows there and by its own moves so far, so that no seat forgets."""

    def __init__(self, game: Any) -> None:
        self._game = game
        self._kind = game.get_type()
        self._eyes = Eyes(game)
        self._options = game.num_distinct_actions()
        self._seats = range(game.num_players())
        self._numbers: list[dict[Any, int]] = [{} for _ in self._seats]
        self._decisions: list[list[tuple[Any, int, int]]] = [[] for _ in self._seats]  # a state, the parent, the depth

    def tree(self) -> GameTree:
        endings = []
        waiting = [(self._game.new_initial_state(), 1.0, (0,) * len(self._seats))]
        while waiting:
            state, chance, sequences = waiting.pop()
            pulse.beats += 1
            if (player := state.current_player()) == OVER:
                endings.append((*sequences, chance, *state.returns()))
            elif player == CHANCE:
                waiting += [
                    (state.child(outcome), chance * share, sequences) for outcome, share in state.chance_outcomes()
                ]
            elif player == SIMULTANEOUS:
                for joint in product(*(self._moves(state, seat, sequences[seat]) for seat in self._seats)):
                    moves, after = zip(*joint, strict=True)
                    (child := state.clone()).apply_actions(list(moves))
                    waiting.append((child, chance, after))
            else:
                for move, sequence in self._moves(state, player, sequences[player]):
                    waiting.append(
                        (state.child(move), chance, (*sequences[:player], sequence, *sequences[player + 1 :]))
                    )
        table = np.array(endings)
        seats = len(self._seats)
        decisions = [self._listed(seat) for seat in self._seats]
        return GameTree(decisions, table[:, :seats].astype(np.int64), table[:, seats], table[:, seats + 1 :])

    def _moves(self, state: Any, seat: int, parent: int) -> list[tuple[int, int]]:
        """Each legal one, and the sequence that it makes."""
        if not (legal := state.legal_actions(seat)):
            return [(0, parent)]
        self._eyes.look(state, seat)
        key = parent, known(state, seat, self._kind), self._eyes.tensor.tobytes(), *legal
        decisions = self._decisions[seat]
        if (number := self._numbers[seat].setdefault(key, len(decisions))) == len(decisions):
            decisions.append((state, parent, decisions[(parent - 1) // self._options][2] + 1 if parent else 0))
        return [(move, 1 + number * self._options + move) for move in legal]

    def _listed(self, seat: int) -> Decisions:
        decisions = self._decisions[seat]
        observation = np.zeros((len(decisions), self._options + len(self._eyes.tensor)), np.float32)
        mask = np.zeros((len(decisions), self._options), bool)
        show(self._eyes, [(row, own[0], seat) for row, own in enumerate(decisions)], observation, mask)
        parent, depth = np.array([own[1:] for own in decisions], np.int64).reshape(-1, 2).T
        return Decisions(observation, mask, parent, depth)
