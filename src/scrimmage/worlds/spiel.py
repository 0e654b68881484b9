"""OpenSpiel's games as a world. It draws their chance itself, so a game is saved as its history."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from scrimmage.core import pulse
from scrimmage.core.blob import Blob
from scrimmage.core.checks import check_arrays, layout_of, require
from scrimmage.core.errors import InputError, require_extra, suggestion
from scrimmage.core.jobs import Carry
from scrimmage.core.literals import FLAGS, number
from scrimmage.core.protocols import Reached, View
from scrimmage.core.seeds import derive
from scrimmage.core.sketch import sketch
from scrimmage.core.spaces import Box, Group, discrete
from scrimmage.core.spec import HIDES, NOT_IN_TURNS, Role, Rules, Seat, Spec

PREFIX = "open_spiel/"
PACKAGES = ("open_spiel",)
MOST_NAME = 2000  # characters
CHANCE, SIMULTANEOUS, OVER = -1, -2, -4  # what OpenSpiel gives for the player to move
TRIALS, MOST_TRIED = 8, 500  # random games that show what a game is like, and moves in each
EFFORT = 0.15


def load(name: str, arguments: Mapping[str, Any]) -> Any:
    """`arguments` are parameters, as those in the name's brackets are."""
    require_extra(name, "open-spiel", "pyspiel")
    import pyspiel

    text = re.sub(r"\s*([(),=])\s*", r"\1", name.removeprefix(PREFIX).strip())
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    if (short := text.partition("(")[0]) not in kinds:
        raise InputError(f"OpenSpiel has no game {short!r:.80}.{suggestion(short, kinds)}")
    if len(text) > MOST_NAME or text.count("(") != text.count(")") or ("(" in text and not text.endswith(")")):
        raise InputError(f"Write an OpenSpiel game as {PREFIX}hex(board_size=7), in at most {MOST_NAME} characters.")
    if re.search(r"(file|path|root)\w*['\"]?[=:]", f"{text} {arguments}"):
        raise InputError(f"{name} would read a file, which a run could not keep. Choose a game that needs none.")
    try:
        given = pyspiel.game_parameters_from_string(text) | dict(arguments)
        known = kinds[given.pop("name")].parameter_specification
        if unknown := given.keys() - known.keys():
            hint = suggestion(min(unknown), known) or f" It has {', '.join(known) or 'none'}."
            raise InputError(f"{PREFIX}{short} has no parameter {min(unknown)}.{hint}")
        return pyspiel.load_game(short, {key: _as_wanted(key, value, known[key]) for key, value in given.items()})
    except (pyspiel.SpielError, TypeError) as error:
        raise InputError(f"OpenSpiel cannot make {text}: {str(error).splitlines()[0]:.300}") from None


def _as_wanted(key: str, value: Any, default: Any) -> Any:
    kind = type(default)
    if kind is dict:
        return {"name": value} if isinstance(value, str) else value
    try:
        if kind is bool:
            return FLAGS[str(value).lower()]
        if kind is int and number(str(value)) % 1:
            raise ValueError
        return str(value) if kind is str else kind(number(str(value)))
    except (KeyError, ValueError):
        raise InputError(f"The parameter {key} is {value!r:.80}, but must be like {default!r}.") from None


def _settle(state: Any, key: int) -> int:
    """Lets chance act, until a player has to or the game is over. Returns the player."""
    while (player := state.current_player()) == CHANCE:
        left = derive(key, state.move_number()) / 2**63
        for outcome, probability in state.chance_outcomes():  # noqa: B007
            if (left := left - probability) < 0:
                break
        state.apply_action(outcome)
    return int(player)


class _Eyes:
    """What a player may know, as a row of numbers: the information state's tensor, or else the observation's."""

    def __init__(self, game: Any) -> None:
        import pyspiel
        from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation

        kind = game.get_type()
        self.recalls = kind.provides_information_state_tensor
        if kind.dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD:
            raise InputError(f"{PREFIX}{kind.short_name} is a mean-field game, which has no players to train.")
        if not self.recalls and not kind.provides_observation_tensor:
            raise InputError(f"{PREFIX}{kind.short_name} gives its players no tensor to observe.")
        self.shape = tuple(game.information_state_tensor_shape() if self.recalls else game.observation_tensor_shape())
        observer = make_observation(game, INFO_STATE_OBS_TYPE if self.recalls else None)
        self.look = getattr(observer, "_observation", observer).set_from  # (state, player), into `tensor`
        self.tensor = observer.tensor


def _known(state: Any, seat: int, kind: Any) -> str:
    """What a seat knows, as text, where the game has that."""
    if kind.provides_information_state_string:
        return str(state.information_state_string(seat))
    return str(state.observation_string(seat)) if kind.provides_observation_string else ""


def _is_secret(state: Any, kind: Any) -> bool:
    """Whether the next seat cannot tell some of the mover's moves apart."""
    following = [state.child(move) for move in state.legal_actions()[:6]]
    seat = (state.current_player() + 1) % state.num_players()
    views = [_known(own, seat, kind) for own in following if not own.is_terminal()]
    return len(set(views)) < len(views)


_specs: dict[str, Spec] = {}


def spec_of(game: Any) -> Spec:
    if (name := f"{game} {game.num_players()} {game.num_distinct_actions()}") not in _specs:
        _specs[name] = _examine(game)
    return _specs[name]


def _examine(game: Any) -> Spec:
    import pyspiel

    kinds = pyspiel.GameType
    kind = game.get_type()
    eyes = _Eyes(game)
    players = range(game.num_players())
    options = game.num_distinct_actions()
    seen = Group(
        "Dict", ("action_mask", "observation"), (Box((options,), "int8", (0,), (1,)), Box(eyes.shape, "float32"))
    )
    role = Role(seen, discrete(options))
    _ = role.observations, role.actions  # building the layouts checks their sizes

    hidden = kind.information != kinds.Information.PERFECT_INFORMATION
    secret_moves = False
    lengths = []
    returns = []
    views = set()
    for trial in range(TRIALS):
        state = game.new_initial_state()
        for length in range(MOST_TRIED):
            if (player := _settle(state, trial)) == OVER:
                break
            if length < 8:
                views.add(len({eyes.look(state, own) or eyes.tensor.tobytes() for own in players}))
            secret_moves = secret_moves or (hidden and length < 32 and player >= 0 and _is_secret(state, kind))
            legal = [state.legal_actions(own) or [0] for own in (players if player == SIMULTANEOUS else [player])]
            moves = [own[derive(trial, length, index) % len(own)] for index, own in enumerate(legal)]
            state.apply_actions(moves) if player == SIMULTANEOUS else state.apply_action(*moves)
        lengths.append(length)
        returns += state.returns()

    turn_based = kind.dynamics == kinds.Dynamics.SEQUENTIAL
    reasons = {
        NOT_IN_TURNS: not turn_based,
        HIDES: hidden,
        "it draws its own chance, so a copy would know the future": kind.chance_mode
        == kinds.ChanceMode.SAMPLED_STOCHASTIC,
    }
    unsearchable = next((reason for reason, applies in reasons.items() if applies), "")
    limit = max(abs(game.min_utility()), abs(game.max_utility()))
    is_win_or_loss = kind.reward_model == kinds.RewardModel.TERMINAL and limit <= 3 * len(players)
    same_view = len(players) > 1 and views == {1}
    rules = Rules(
        length=max(sum(lengths) / TRIALS, 1),
        effort=EFFORT,
        chance=kind.chance_mode != kinds.ChanceMode.DETERMINISTIC,
        stakes=(limit if is_win_or_loss else max(map(abs, returns))) or 1.0,
        win=game.max_utility() if is_win_or_loss else None,
        zero_sum=kind.utility == kinds.Utility.ZERO_SUM,
    )
    # Seats that are shown the same get a role each, and so a network each: one could not tell whose turn it is.
    return Spec(
        (role,) * (len(players) if same_view else 1),
        tuple(Seat(f"player_{own}", "player", own * same_view) for own in players),
        turn_based=turn_based,
        competitive=len(players) > 1 and kind.utility != kinds.Utility.IDENTICAL,
        hidden=hidden and turn_based,
        secret_moves=secret_moves,
        time_limit=game.max_game_length(),
        usual_games=64,
        rules=None if unsearchable else rules,
        unsearchable=unsearchable,
    )


class SpielWorld:
    frames_per_second = 2
    archive = None
    Arguments = None
    reborn = False

    def __init__(self, game: Any, games: int) -> None:
        self.game = game
        self.spec = spec_of(game)
        self.view = view = View.blank(self.spec, games)
        self._shown = {"observation": view.observation, "mask": view.mask, "over": view.over}
        self._eyes = _Eyes(game)
        self._seats = len(self.spec.seats)
        self._states: list[Any] = [None] * games
        self._seeds = [0] * games
        self._paid = [[0.0] * self._seats] * games
        own = game.get_type().parameter_specification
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
            self._paid[game] = [0.0] * self._seats
            movers.append(_settle(state, seed))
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
        rewards = view.reward.reshape(moves.shape)
        for game in games:
            state = self._states[game]
            if self.spec.turn_based or not state.is_simultaneous_node():
                state.apply_action(only_moves[game])
            else:
                state.apply_actions(moves[game].tolist())
            movers.append(_settle(state, self._seeds[game]))
            if (returns := state.returns()) != (paid := self._paid[game]):
                rewards[game] = [now - then for now, then in zip(returns, paid, strict=True)]
                self._paid[game] = returns
        self._look(games, movers)
        view.over[games] = ended = np.equal(movers, OVER)
        view.terminated.reshape(moves.shape)[games] = ended[:, None]

    def _look(self, games: list[int], movers: list[int]) -> None:
        asked = [
            (game * self._seats + seat, self._states[game], seat)
            for game, mover in zip(games, movers, strict=True)
            for seat in (range(self._seats) if mover == SIMULTANEOUS else [mover] * (mover >= 0))
        ]
        rows = _show(self._eyes, asked, self.view.observation, self.view.mask)
        self.view.acting[rows] = True

    def positions(self, games: np.ndarray, slots: int) -> "_States":
        return _States(self, [self._states[game] for game in games.tolist()], slots)

    def move_name(self, game: int, seat: int, move: int) -> str:
        return str(self._states[game].action_to_string(seat, move))

    def picture(self, game: int) -> str:
        return str(self._states[game])

    def text(self, game: int, seat: int) -> str:
        state = self._states[game]
        if not self.spec.hidden:
            return str(state).rstrip()
        self._eyes.look(state, seat)
        return _known(state, seat, self.game.get_type()) or sketch(self._eyes.tensor.reshape(self._eyes.shape), 0)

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
        while (player := _settle(state, seed)) != OVER and (done := len(state.history())) < len(history):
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


def _show(eyes: _Eyes, asked: list[tuple[int, Any, int]], observation: np.ndarray, mask: np.ndarray) -> list[int]:
    """For each row, state and seat: writes what that seat sees. Returns the rows that have a legal move."""
    options = mask.shape[1]
    tensors = observation[:, options:]
    look = eyes.look
    tensor = eyes.tensor
    rows = []
    counts = []
    moves = []
    for row, state, seat in asked:
        if legal := state.legal_actions(seat):
            look(state, seat)
            tensors[row] = tensor
            rows.append(row)
            counts.append(len(legal))
            moves += legal
    mask[rows] = False
    mask[np.array(rows, int).repeat(counts), moves] = True
    observation[rows, :options] = mask[rows]
    return rows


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
            movers.append(mover := _settle(state, int(keys[row])) if mover == CHANCE else mover)
            returns += state.returns()
            if mover >= 0:
                asked.append((row, state, mover))
        observation = np.zeros((len(moves), spec.observation_width), np.float32)
        mask = np.zeros((len(moves), spec.mask_width), bool)
        _show(self._eyes, asked, observation, mask)
        before, after = np.reshape(returns, (len(moves), 2, -1)).transpose(1, 0, 2)
        return Reached(np.maximum(movers, -1), observation, mask, after - before, np.array(by_chance))


def maker(name: str, arguments: Mapping[str, Any]) -> Callable[[int], SpielWorld]:
    return partial(SpielWorld, load(name, arguments))
