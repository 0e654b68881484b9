"""A person against an agent, in the terminal."""

import contextlib
import os
import secrets
import sys
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.players import Player, find_player, open_context, whole
from scrimmage.api.recording import writer_for_person
from scrimmage.core import protocols, typed
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Choice, NamesMoves, Planner, Turn, World
from scrimmage.core.seeds import episode_seeds, stream
from scrimmage.core.spec import Spec
from scrimmage.evaluation.match import require_sides
from scrimmage.nets.design import design_of
from scrimmage.nets.policy import NetworkPolicy
from scrimmage.nets.random import RandomPolicy
from scrimmage.recipes import agents
from scrimmage.reporting.text import columns, one_line, printable
from scrimmage.rollout.driver import OWN_RETURN, RIVAL_RETURN, ask
from scrimmage.rollout.lookahead import Searcher
from scrimmage.rollout.recorder import Recorder

MOST_LISTED, MOST_HINTED, MOST_TYPED = 60, 12, 10_000
# For each level but the highest: the share of its moves that are random, and the most simulations of a search.
LEVELS = (0.5, 0), (0.25, 0), (0.1, 8), (0.0, 32)
TOP_LEVEL = len(LEVELS) + 1


class Game(msgspec.Struct, frozen=True):
    seat: str
    result: str  # win, draw, loss, or abandoned
    own_return: float | None
    agent_return: float | None
    seed: int = 0  # with which the same moves give the same game


class _LeftError(Exception):
    pass


class _UndoneError(Exception):
    pass


def _say(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, file=sys.stderr, flush=True)


def _names(world: World, spec: Spec, seat: int, legal: np.ndarray) -> dict[int, str]:
    """Of some options of a single choice: the game's own, or else their numbers in the action space."""
    if isinstance(world, NamesMoves):
        names = {option: " ".join((world.move_name(0, seat, option) or "").split()) for option in legal.tolist()}
        if len({*names.values()} - {""}) == len(names):
            return names
    return {option: str(option + spec.role(seat).actions.starts[0]) for option in legal.tolist()}


class _Careless(Planner):
    """A player that makes a share of its moves at random."""

    def __init__(self, player: protocols.Player, spec: Spec, share: float) -> None:
        self._player = player
        self._random = RandomPolicy(spec)
        self._share = share
        self.memory_size = player.memory_size

    def plan(self, world: World, rows: np.ndarray, turn: Turn) -> Choice:
        choice = ask(self._player, world, rows, turn)
        is_careless = stream(int(turn.key[0])).random() < self._share
        return choice._replace(action=self._random.act(turn).action) if is_careless else choice


class _Person(Planner):
    """Types a move by its name or its number. An action with several choices takes a number for each."""

    def __init__(self, spec: Spec, adviser: protocols.Player) -> None:
        self._spec = spec
        self._adviser = adviser
        self.memory_size = adviser.memory_size
        self.moves: list[np.ndarray] = []
        self.made = 0  # of those, in the game as it has been played again after an undo

    @property
    def is_catching_up(self) -> bool:
        return self.made < len(self.moves)

    def plan(self, world: World, rows: np.ndarray, turn: Turn) -> Choice:
        if not self.is_catching_up:
            self.moves.append(self._read(world, rows, turn))
        self.made += 1
        memory = ask(self._adviser, world, rows, turn).memory if self.memory_size else turn.memory
        return Choice(self.moves[self.made - 1][None].astype(np.float32), np.zeros(1, np.float32), memory)

    def _read(self, world: World, rows: np.ndarray, turn: Turn) -> np.ndarray:
        seat = int(turn.seat[0])
        actions = self._spec.role(seat).actions
        legal = [*map(np.flatnonzero, actions.split(turn.mask[:1]))]
        numbers = [(own + start).astype(str).tolist() for own, start in zip(legal, actions.starts, strict=True)]
        names = _names(world, self._spec, seat, legal[0]) if len(legal) == 1 else {}
        if any(name.lstrip("-").isdigit() for name in names.values()):  # a number then means the move of that name
            numbers = [[]]
        leaving = "quit" if "q" in map(str.lower, names.values()) else "q"
        offer = "; then ".join(map(_listed, [[*names.values()]] if names else numbers))
        _say(f"\n{world.text(0, seat)}")
        while True:
            who = one_line(self._spec.seats[seat].name)
            _say(f"Your move as {who} ({offer}; {leaving} quits): ", end="")
            line = sys.stdin.readline(MOST_TYPED)
            typed_in = " ".join(line.lstrip("\ufeff").split())
            named = [option for option, name in names.items() if name == typed_in]
            named = named or [option for option, name in names.items() if name.lower() == typed_in.lower()]
            words = typed_in.replace(",", " ").split()
            if len(named) == 1:
                return np.array(named)
            if not line or typed_in.lower() in ("q", "quit", "exit"):
                raise _LeftError
            if typed_in.lower() in ("u", "undo") and self.moves:
                self.moves.pop()
                raise _UndoneError
            if typed_in.lower() in ("u", "undo"):
                _say("You have no move to take back.")
            elif typed_in.lower() in ("h", "hint", "?"):
                _say(self._hint(world, rows, turn, names))
            elif len(words) == len(legal) and all(word in own for word, own in zip(words, numbers, strict=True)):
                return np.array(words, np.int64) - actions.starts
            else:
                _say(f"{typed_in[:40]!r} is not a legal move.")

    def _hint(self, world: World, rows: np.ndarray, turn: Turn, names: dict[int, str]) -> str:
        """The agent's view of each move, as far as it has one."""
        adviser = self._adviser
        seat = int(turn.seat[0])
        if names and isinstance(adviser, Searcher):
            found = adviser.search(world, rows * 0, turn)
            shares = found.policy[0]
            values = found.q[0] * adviser.rules.stakes
        elif names and isinstance(adviser, NetworkPolicy):
            shares = adviser.member(seat).probabilities(turn)[0]
            values = np.full(len(shares), np.nan)
        else:
            actions = self._spec.role(seat).actions
            move = ask(adviser, world, rows, turn).action[0, : actions.width].astype(int)
            return f"It would play {one_line(names[move[0]]) if names else ' '.join(map(str, move + actions.starts))}."
        order = sorted(names, key=lambda option: (-shares[option], -np.nan_to_num(values[option], nan=-np.inf)))
        table = [
            (one_line(names[own]), f"{shares[own]:.0%}", "" if np.isnan(values[own]) else f"{values[own]:+z.2f}")
            for own in order[:MOST_HINTED]
        ]
        return columns([("move", "preference", "your return, it thinks" * isinstance(adviser, Searcher)), *table])


def _listed(moves: list[str]) -> str:
    between = ", " if any(" " in move for move in moves) else " "
    return one_line(between.join(moves[:MOST_LISTED])) + " ..." * (len(moves) > MOST_LISTED)


def play(
    agent: Player,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    seat: str | int = 0,
    level: int = TOP_LEVEL,
    simulations: int | None = None,
    record: str | os.PathLike[str] | None = None,
    allow_env: bool = False,
    **options: Any,
) -> Game:
    """Plays one turn-based game against the agent, reading your moves from standard input.

    `seat` is a name or a number; you play its whole side. `level` is from 1, the weakest, to 5. `simulations` is as in
    `load`. Keywords are the settings of `evaluate`. Without a `seed`, each game is a new one. `record` names a
    data set, new or not, to which your side of a finished game is added.
    """
    level = whole(level, "level", TOP_LEVEL)
    carelessness, most_simulations = LEVELS[level - 1] if level < TOP_LEVEL else (0.0, None)
    strongest = stored = agents.with_simulations(find_player(agent, allow_env), simulations)
    design = None if "bot" in stored.blob.meta else design_of(stored.blob)
    if design and most_simulations is not None and design.simulations > most_simulations:
        stored = agents.with_simulations(stored, most_simulations)
    given = typed.merge({"seed": secrets.randbelow(10**6)}, settings or {}, options)
    with open_context([stored], given) as (context, chosen):
        spec = context.spec
        if not spec.turn_based or any(role.actions.continuous for role in spec.roles):
            raise InputError(f"play needs a turn-based game with discrete moves, which {chosen.env} is not. Try watch.")
        require_sides(spec)
        names = [own.name for own in spec.seats]
        seats = {str(index): index for index in range(len(names))} | {name: i for i, name in enumerate(names)}
        if (own := seats.get(str(seat))) is None:
            raise InputError(f"There is no seat {seat}. They are {', '.join(names[:20])}, or 0 to {len(names) - 1}.")
        writer = None if record is None else writer_for_person(record, spec, chosen)
        context.worlds.show_as("ansi")
        person = _Person(spec, context.policy(strongest.blob))
        rival = _Careless(context.policy(stored.blob, bool(design and design.can_sample)), spec, carelessness)
        deal = episode_seeds(chosen.seed, "evaluate", 1)[0], spec.sides[own], chosen.opening or 0
        with contextlib.closing(context.worlds.open(1)[0]) as world:
            _say("Type hint or h for a hint, and undo or u to take a move back.")
            driver = Recorder(world, spec, [person, rival], chosen.cap(spec))
            try:
                while not _play_out(driver, spec, person, deal):
                    _say("Your last move is taken back.")
            except _LeftError:
                _say("")
                return Game(names[own], "abandoned", None, None, chosen.seed)
            _say(f"\n{world.text(0, own)}")
    if writer:
        writer.add(driver.finished)
        _say(f"Your moves were added to {record}.")
    ours, theirs = driver.outcomes[0, [OWN_RETURN, RIVAL_RETURN]].tolist()
    return Game(names[own], "win" if ours > theirs else "loss" if ours < theirs else "draw", ours, theirs, chosen.seed)


def _play_out(driver: Recorder, spec: Spec, person: _Person, deal: tuple[Any, ...]) -> bool:
    """From the beginning, with the person's moves so far. Returns False if they take one back."""
    world = driver.world
    driver.deal(np.array([0]), np.array([deal]), 1)
    driver.finished.clear()
    is_again = person.made > 0
    person.made = 0
    with contextlib.suppress(_UndoneError):
        while not world.view.over[0]:
            seat = int(world.view.acting.argmax())
            actions = spec.role(seat).actions
            legal = np.flatnonzero(world.view.mask[seat, : actions.options])
            names = _names(world, spec, seat, legal) if actions.width == 1 else {}
            is_again = is_again and (person.is_catching_up or not driver.heroes()[seat])
            people = np.flatnonzero(driver.heroes()).tolist()
            is_told = not spec.hidden or not isinstance(world, NamesMoves) or world.shows_move(0, people[0])
            driver.step()
            if not driver.heroes()[seat] and not is_again:
                move = driver.actions[seat, : actions.width].astype(int)
                told = names.get(move[0]) or " ".join(map(str, move + actions.starts))
                _say(one_line(f"{spec.seats[seat].name} " + (f"plays {told}" if is_told else "has moved")))
        return True
    return False
