"""The driver steps a world with its players. It is the one acting loop, for training and for evaluation."""

from collections.abc import Callable

import numpy as np

from scrimmage.core import pulse
from scrimmage.core.blob import Arrays
from scrimmage.core.checks import check_arrays, check_range
from scrimmage.core.protocols import Choice, KnowsPlayers, Planner, Player, Turn, World
from scrimmage.core.spec import Spec
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import mixed, uniform
from scrimmage.nets.design import MOST_POPULATIONS
from scrimmage.nets.random import RandomPolicy

HERO = 0  # the player that is trained or evaluated; its rivals follow it in the list of players
_OPENER = -1
_NOBODY = -2

# The columns of `games`, `rows` and `outcomes`.
RIVAL, _AGE, _OPENING = range(3)
_OWNER, _KEY, _ALIVE, _TOOK_PART, _POPULATION = range(5)
OWN_RETURN, RIVAL_RETURN, LENGTH, CAPPED, TALLIES = range(5)  # then the hero's side's tallies, and the others'


class Driver:
    def __init__(self, world: World, spec: Spec, players: list[Player], cap: int, saved: Arrays | None = None) -> None:
        self.world = world
        self.view = world.view
        self._spec = spec
        self._cap = cap
        self._players = dict(enumerate(players))
        games = len(world.view.over)
        rows = len(world.view.acting)
        self.seats = np.tile(np.arange(len(spec.seats)), games)
        self.games = saved["games"] if saved else np.zeros((games, 3), np.int64)
        self._rows = saved["rows"] if saved else np.zeros((rows, 5), np.int64)
        self._returns = saved["returns"] if saved else np.zeros((rows, 1 + len(spec.tallies)))  # then the tallies
        self.memory = np.zeros((rows, max(player.memory_size for player in players)), np.float32)
        if saved:
            width = min(self.memory.shape[1], saved["memory"].shape[1])
            self.memory[:, :width] = saved["memory"][:, :width]
        self.outcomes = np.zeros((games, TALLIES + 2 * len(spec.tallies)))  # of each game's latest finished episode
        self.actions = np.zeros((rows, spec.action_width), np.float32)
        self._movers = np.empty(rows, np.int64)
        self._keys = np.empty(rows, np.int64)
        self.populations = self._rows[:, _POPULATION]
        self._shown = Turn(self.view.observation, self.view.mask, self.memory, self.seats, self._keys, self.populations)
        self._population_counts = np.array([player.populations for player in players])
        self._has_populations = self._population_counts.max() > 1
        self._listener = world if isinstance(world, KnowsPlayers) else None
        self._tell_players()

    def _tell_players(self) -> None:
        if self._listener:
            self._listener.seat_players(self.populations * len(self._population_counts) + self._rows[:, _OWNER])

    def _enlist(self, rows: np.ndarray) -> None:
        """Gives these rows the populations of their next lives."""
        if self._has_populations:
            _enlist(self.games, self._rows, self._population_counts, rows)
        self._tell_players()

    def save(self, players: list[int]) -> Arrays:
        """For a next driver, whose list of players will be these ones of this driver's."""
        renumbered = np.zeros(len(self._players), np.int64)
        renumbered[players] = np.arange(len(players))
        games = self.games.copy()
        rows = self._rows.copy()
        games[:, RIVAL] = renumbered[games[:, RIVAL]]
        rows[:, _OWNER] = renumbered[rows[:, _OWNER]]
        return {"games": games, "rows": rows, "returns": self._returns, "memory": self.memory}

    def heroes(self) -> np.ndarray:
        """Which rows the hero plays."""
        return np.asarray(self._rows[:, _OWNER] == HERO)

    def stakes(self, games: np.ndarray) -> float:
        """The size of a seat's return in these games so far, as a mean over the seats and a sum over the games."""
        return float(np.abs(self._returns[:, 0]).reshape(len(self.games), -1)[games].mean(1).sum())

    def ages(self) -> np.ndarray:
        """The steps of each row's episode so far."""
        return self.games[:, _AGE].repeat(len(self._spec.seats))

    def alive(self) -> np.ndarray:
        """Which rows have acted in a life that goes on."""
        return np.asarray(self._rows[:, _ALIVE] == 1)

    def deal(self, games: np.ndarray, deals: np.ndarray, rival: int) -> None:
        """Starts episodes. A deal is a seed, the hero's side and the steps of random opening.

        The rival plays all other sides, and may be the hero itself.
        """
        _deal(self.games, self._rows, self._returns, self.memory, self._spec.sides, games, deals, rival)
        if self._has_populations or self._listener:
            self._enlist((games[:, None] * len(self._spec.seats) + np.arange(len(self._spec.seats))).ravel())
        self.world.reset(games, np.ascontiguousarray(deals[:, 0]))

    def step(
        self, witness: Callable[[np.ndarray, Turn, Choice], np.ndarray] | None = None, script: np.ndarray | None = None
    ) -> np.ndarray:
        """Everyone whose turn it is acts, and the games that ended are returned.

        `witness` is shown the hero's choices, and returns the actions to play for them.
        With a `script` the players still choose, but the world is given the script's actions.
        """
        view = self.view
        movers = self._movers
        if _call_movers(self.games, self._rows, view.acting, movers, self._keys) and _OPENER not in self._players:
            self._players[_OPENER] = RandomPolicy(self._spec)
        for index, player in self._players.items():
            if len(rows := (movers == index).nonzero()[0]):
                turn = Turn(*[array.take(rows, 0) for array in self._shown])
                choice = ask(player, self.world, rows, turn)
                _scatter(
                    self.actions, rows, witness(rows, turn, choice) if witness and index == HERO else choice.action
                )
                if player.memory_size:
                    self.memory[rows, : player.memory_size] = choice.memory
        playing = view.acting.copy() if self._spec.kind == "vector" else ~view.over  # a step that only resets is none
        self.world.step(self.actions if script is None else script)
        pulse.beat()
        ended = _tally(
            self.games, self._rows, self._returns, self.memory, self.outcomes, self._cap, playing,
            view.acting, view.reward, view.tally, view.terminated, view.truncated, view.over,
        )  # fmt: skip
        if self._has_populations:
            self._enlist(np.flatnonzero(view.terminated | view.truncated))
        if self._spec.game_tallies and len(ended):
            self._count_once(ended)
        if self._spec.persistent and len(ended):
            tallies = side_tallies(self.outcomes[ended])
            self.outcomes[ended, :LENGTH] = tallies[..., 0] / self._spec.count_deaths(tallies).clip(1)
        return ended

    def _count_once(self, games: np.ndarray) -> None:
        """Each seat has counted the tallies of the whole game."""
        spec = self._spec
        heroes = self.heroes().reshape(len(self.games), -1)[games].sum(1)
        for column in map(spec.tallies.index, spec.game_tallies):
            self.outcomes[games, TALLIES + column] /= heroes.clip(1)
            self.outcomes[games, TALLIES + len(spec.tallies) + column] /= (len(spec.seats) - heroes).clip(1)


def ask(player: Player, world: World, rows: np.ndarray, turn: Turn) -> Choice:
    return player.plan(world, rows, turn) if isinstance(player, Planner) else player.act(turn)


def lead(outcomes: np.ndarray) -> np.ndarray:
    """Each episode's return of the hero, less that of its rival."""
    return np.asarray(outcomes[:, OWN_RETURN] - outcomes[:, RIVAL_RETURN])


def side_tallies(outcomes: np.ndarray) -> np.ndarray:
    """[episode, side, tally], with the hero's side first and all the others second."""
    return outcomes[:, TALLIES:].reshape(len(outcomes), 2, (outcomes.shape[1] - TALLIES) // 2)


def check_saved(saved: Arrays, spec: Spec, games: int, rivals: int, cap: int) -> None:
    """Raises ValueError unless a driver can go on from this, and all its games will end."""
    rows = games * len(spec.seats)
    layout = {
        "games": ("int64", (games, 3)),
        "rows": ("int64", (rows, 5)),
        "returns": ("float64", (rows, 1 + len(spec.tallies))),
        "memory": ("float32", (rows, saved["memory"].shape[-1])),
    }
    check_arrays(saved, layout)
    check_range("a player", np.append(saved["games"][:, RIVAL], saved["rows"][:, _OWNER]), HERO, rivals)
    check_range("a population", saved["rows"][:, _POPULATION], 0, MOST_POPULATIONS - 1)
    check_range("an episode's age", saved["games"][:, _AGE], 0, cap - 1)
    check_range("a return", saved["returns"], -1e60, 1e60)


@kernel
def _scatter(target: np.ndarray, rows: np.ndarray, source: np.ndarray) -> None:
    """target[rows, :width] = source, at a fraction of NumPy's cost for small arrays."""
    for index, row in enumerate(rows):
        for column in range(min(source.shape[1], target.shape[1])):
            target[row, column] = source[index, column]


@kernel
def _deal(
    games: np.ndarray,
    rows: np.ndarray,
    returns: np.ndarray,
    memory: np.ndarray,
    sides: np.ndarray,
    dealt: np.ndarray,
    deals: np.ndarray,
    rival: int,
) -> None:
    for index, game in enumerate(dealt):
        games[game, RIVAL] = rival
        games[game, _AGE] = 0
        games[game, _OPENING] = deals[index, 2]
        for seat in range(len(sides)):
            row = game * len(sides) + seat
            rows[row, _OWNER] = HERO if sides[seat] == deals[index, 1] else rival
            rows[row, _KEY] = mixed(~deals[index, 0], seat)  # not the keys that a compiled world draws from
            rows[row, _ALIVE] = rows[row, _TOOK_PART] = rows[row, _POPULATION] = 0
            for column in range(returns.shape[1]):
                returns[row, column] = 0.0
            for column in range(memory.shape[1]):
                memory[row, column] = 0.0


@kernel
def _enlist(games: np.ndarray, rows: np.ndarray, counts: np.ndarray, chosen: np.ndarray) -> None:
    """Each joins one of its player's populations with the fewest seats in its game, so that their quotas are equal."""
    seats = len(rows) // len(games)
    for row in chosen:
        rows[row, _POPULATION] = -1
    for row in chosen:
        game = row // seats
        owner = rows[row, _OWNER]
        taken = np.empty(counts[owner])
        key = mixed(~rows[row, _KEY], games[game, _AGE])
        for population in range(len(taken)):
            taken[population] = uniform(key, population)
        for other in range(game * seats, (game + 1) * seats if len(taken) > 1 else 0):
            if rows[other, _OWNER] == owner and 0 <= rows[other, _POPULATION] < len(taken):
                taken[rows[other, _POPULATION]] += 1
        rows[row, _POPULATION] = taken.argmin()


@kernel
def _call_movers(games: np.ndarray, rows: np.ndarray, acting: np.ndarray, movers: np.ndarray, keys: np.ndarray) -> bool:
    """Says who moves for each row, with which random bits, and whether any game is in its opening."""
    seats = len(rows) // len(games)
    any_opening = False
    for game in range(len(games)):
        opening = games[game, _AGE] < games[game, _OPENING]
        any_opening |= opening
        for row in range(game * seats, (game + 1) * seats):
            movers[row] = _NOBODY
            if acting[row]:
                movers[row] = _OPENER if opening else rows[row, _OWNER]
                keys[row] = mixed(rows[row, _KEY], games[game, _AGE])
                rows[row, _ALIVE] = rows[row, _TOOK_PART] = 1
    return any_opening


@kernel
def _tally(
    games: np.ndarray,
    rows: np.ndarray,
    returns: np.ndarray,
    memory: np.ndarray,
    outcomes: np.ndarray,
    cap: int,
    playing: np.ndarray,
    acting: np.ndarray,
    reward: np.ndarray,
    tally: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    over: np.ndarray,
) -> np.ndarray:
    """Adds up rewards, cuts games at the cap, and sees to it that every life ends with its game."""
    seats = len(rows) // len(games)
    ended = np.empty(len(games), np.int64)
    count = 0
    for game in range(len(games)):
        if not playing[game]:
            continue
        games[game, _AGE] += 1
        capped = games[game, _AGE] >= cap and not over[game]
        over[game] |= capped
        own = others = 0.0
        own_seats = other_seats = 0
        for row in range(game * seats, (game + 1) * seats):
            returns[row, 0] += reward[row]
            for column in range(tally.shape[1]):
                returns[row, 1 + column] += tally[row, column]
            if over[game]:
                acting[row] = False
                if rows[row, _ALIVE] and not terminated[row] and not truncated[row]:
                    truncated[row] = capped
                    terminated[row] = not capped
            if terminated[row] or truncated[row]:
                rows[row, _ALIVE] = 0
                for column in range(memory.shape[1]):
                    memory[row, column] = 0.0
            if rows[row, _TOOK_PART] or returns[row, 0]:
                if rows[row, _OWNER] == HERO:
                    own += returns[row, 0]
                    own_seats += 1
                else:
                    others += returns[row, 0]
                    other_seats += 1
        if over[game]:
            outcomes[game, OWN_RETURN] = own / max(own_seats, 1)
            outcomes[game, RIVAL_RETURN] = others / max(other_seats, 1)
            outcomes[game, LENGTH] = games[game, _AGE]
            outcomes[game, CAPPED] = capped
            for column in range(tally.shape[1]):
                ours = TALLIES + column
                theirs = TALLIES + tally.shape[1] + column
                outcomes[game, ours] = outcomes[game, theirs] = 0.0
                for row in range(game * seats, (game + 1) * seats):
                    outcomes[game, ours if rows[row, _OWNER] == HERO else theirs] += returns[row, 1 + column]
            ended[count] = game
            count += 1
    return ended[:count]
