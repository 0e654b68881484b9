"""An OpenSpiel game as a world. It draws the chance itself, so a game is saved as its history."""

from typing import Any

import numpy as np

from scrimmage.core import pulse
from scrimmage.core.blob import Blob
from scrimmage.core.checks import check_arrays, layout_of, require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import GameTree, Reached, View
from scrimmage.core.sketch import sketch
from scrimmage.worlds.spiel.examining import spec_of
from scrimmage.worlds.spiel.states import CHANCE, OVER, SIMULTANEOUS, Eyes, known, settle, show
from scrimmage.worlds.spiel.tree import tree_of

PACKAGES = ("open_spiel",)


class SpielWorld:
    frames_per_second = 2
    archive = None

    def __init__(self, game: Any, games: int) -> None:
        self.game = game
        self.spec = spec_of(game)
        self.view = view = View.blank(self.spec, games)
        self._shown = {"observation": view.observation, "mask": view.mask, "over": view.over}
        self._eyes = Eyes(game)
        self._seats = len(self.spec.seats)
        self._states: list[Any] = [None] * games
        self._seeds = [0] * games
        self._paid = np.zeros((games, self._seats))
        own = game.get_type().parameter_specification
        self._pays_early = game.get_type().reward_model.name != "TERMINAL"
        is_sampled = game.get_type().chance_mode.name == "SAMPLED_STOCHASTIC"
        self._seed_parameter = next((name for name in ("rng_seed", "seed") if is_sampled and name in own), None)

    @classmethod
    def showing(cls, states: list[Any]) -> "SpielWorld":
        """A world of these states of one game, which it does not change until it steps."""
        world = cls(states[0].get_game(), len(states))
        world._states = list(states)
        world._look(list(range(len(states))), [state.current_player() for state in states])
        return world

    def _begin(self, seed: int) -> Any:
        if not self._seed_parameter:
            return self.game.new_initial_state()
        import pyspiel

        parameters = self.game.get_parameters() | {self._seed_parameter: seed}
        return pyspiel.load_game(self.game.get_type().short_name, parameters).new_initial_state()

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        movers = []
        for game, seed in zip(games.tolist(), seeds.tolist(), strict=True):
            self._states[game] = state = self._begin(seed)
            self._seeds[game] = seed
            movers.append(settle(state, seed))
        self._paid[games] = 0
        for array in (self.view.acting, self.view.observation):
            array.reshape(len(self._states), -1)[games] = 0
        self.view.over[games] = False
        self._look(games.tolist(), movers)

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        games = np.flatnonzero(~view.over).tolist()
        moves = (actions[:, 0] * view.acting).astype(int).reshape(-1, self._seats)
        is_legal = view.mask[np.arange(len(actions)), moves.ravel()] | ~view.acting
        if not is_legal.all():  # OpenSpiel may not survive it
            raise InputError(f"The move {moves.ravel()[is_legal.argmin()]} is not legal here.")
        only_moves = moves.sum(1).tolist()
        for array in (view.acting, view.reward, view.terminated, view.truncated):
            array.fill(0)
        movers = []
        turn_based = self.spec.turn_based
        for game in games:
            state = self._states[game]
            if turn_based or not state.is_simultaneous_node():
                state.apply_action(only_moves[game])
            else:
                state.apply_actions(moves[game].tolist())
            movers.append(settle(state, self._seeds[game]))
        paying = [game for game, mover in zip(games, movers, strict=True) if mover == OVER or self._pays_early]
        returns = np.reshape([self._states[game].returns() for game in paying], (-1, self._seats))
        view.reward.reshape(moves.shape)[paying] = returns - self._paid[paying]
        self._paid[paying] = returns
        self._look(games, movers)
        view.over[games] = ended = np.equal(movers, OVER)
        view.terminated.reshape(moves.shape)[games] = ended[:, None]

    def _look(self, games: list[int], movers: list[int]) -> None:
        seats = self._seats
        asked = []
        for game, mover in zip(games, movers, strict=True):
            if mover >= 0:
                asked.append((game * seats + mover, self._states[game], mover))
            elif mover == SIMULTANEOUS:
                asked += [(game * seats + seat, self._states[game], seat) for seat in range(seats)]
        rows = show(self._eyes, asked, self.view.observation, self.view.mask)
        self.view.acting[rows] = True

    def positions(self, games: np.ndarray, slots: int) -> "_States":
        return _States(self, [self._states[game] for game in games.tolist()], slots)

    def tree(self) -> GameTree:
        return tree_of(self.game)

    def move_name(self, game: int, seat: int, move: int) -> str:
        return str(self._states[game].action_to_string(seat, move))

    def shows_move(self, game: int, seat: int) -> bool:
        state = self._states[game]
        following = (state.child(move) for move in state.legal_actions())
        views = [known(own, seat, self.game.get_type()) for own in following if not own.is_terminal()]
        return len(set(views)) == len(views) > 1

    def picture(self, game: int) -> str:
        return str(self._states[game])

    def text(self, game: int, seat: int) -> str:
        state = self._states[game]
        if not self.spec.hidden:
            return str(state).rstrip()
        self._eyes.look(state, seat)
        return known(state, seat, self.game.get_type()) or sketch(self._eyes.tensor.reshape(self._eyes.shape), 0)

    def save(self) -> Carry:
        histories: list[Any] = [
            [] if over else state.history() for state, over in zip(self._states, self.view.over, strict=True)
        ]
        lengths = np.array([*map(len, histories)], np.int64)
        moves = np.array([move for history in histories for move in history], np.int64)
        return (Blob.of({"seeds": np.array(self._seeds, np.int64), "lengths": lengths, "moves": moves, **self._shown}),)

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        """Raises ValueError unless each move is legal, since the carry may be a stranger's."""
        if not carry:
            return True
        saved = carry[0].arrays()
        view = self.view
        for name, array in self._shown.items():
            array[...] = saved[name]
        self._seeds = saved["seeds"].tolist()
        histories = np.split(saved["moves"], saved["lengths"].cumsum()[:-1])
        games = np.flatnonzero(~view.over).tolist()
        for game in games:
            self._states[game] = state = self._replayed(self._seeds[game], histories[game].tolist())
            self._paid[game] = state.returns()
        self._look(games, [self._states[game].current_player() for game in games])
        return True

    def _replayed(self, seed: int, history: list[int]) -> Any:
        state = self._begin(seed)
        while (player := settle(state, seed)) != OVER and (done := len(state.history())) < len(history):
            seats = range(self._seats) if player == SIMULTANEOUS else [player]
            moves = history[done : done + len(seats)]
            pairs = zip(seats, moves, strict=True)
            require(all(move in (state.legal_actions(seat) or [0]) for seat, move in pairs), "a move is illegal")
            state.apply_actions(moves) if player == SIMULTANEOUS else state.apply_action(*moves)
        require(player != OVER and state.history() == history, "a history is not that of its seed")
        pulse.beat()
        return state

    def check(self, carry: Carry) -> None:
        require(len(carry) == 1, "the carry is one blob")
        saved = carry[0].arrays()
        games = len(self._states)
        counts = {"seeds": games, "lengths": games, "moves": len(saved["moves"])}
        check_arrays(saved, {**layout_of(self._shown)} | {name: ("int64", (count,)) for name, count in counts.items()})
        require(not saved["over"].any() and (saved["lengths"] >= 0).all(), "a game is stuck")
        require(((saved["seeds"] >= 0) & (saved["seeds"] < 2**31)).all(), "a seed is out of range")
        self.restore(carry)

    def close(self) -> None:
        """It holds nothing but memory."""


class _States:
    def __init__(self, world: SpielWorld, states: list[Any], slots: int) -> None:
        self._spec = world.spec
        self._eyes = world._eyes
        self._states = states + [None] * (slots - len(states))

    def play(self, sources: np.ndarray, moves: np.ndarray, targets: np.ndarray, keys: np.ndarray) -> Reached:
        spec = self._spec
        states = self._states
        movers = []
        by_chance = []
        returns = []
        asked = []
        for row, (source, move, target) in enumerate(
            zip(sources.tolist(), moves.tolist(), targets.tolist(), strict=True)
        ):
            state = states[source]
            returns += state.returns()
            if source == target:
                state.apply_action(move)
            else:
                states[target] = state = state.child(move)
            by_chance.append((mover := state.current_player()) == CHANCE)
            movers.append(mover := settle(state, int(keys[row])) if mover == CHANCE else mover)
            returns += state.returns()
            if mover >= 0:
                asked.append((row, state, mover))
        observation = np.zeros((len(moves), spec.observation_width), np.float32)
        mask = np.zeros((len(moves), spec.mask_width), bool)
        show(self._eyes, asked, observation, mask)
        before, after = np.reshape(returns, (len(moves), 2, -1)).transpose(1, 0, 2)
        return Reached(np.maximum(movers, -1), observation, mask, after - before, np.array(by_chance))
