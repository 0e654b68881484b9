"""A person against an agent, in the terminal."""

import sys
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import msgspec
import numpy as np

from scrimmage.api.evaluating import Player, find_player, open_context
from scrimmage.core import settings as typed
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Choice, Turn, World
from scrimmage.core.seeds import episode_seeds
from scrimmage.core.spec import Spec
from scrimmage.evaluation.match import require_sides
from scrimmage.reporting.text import one_line, printable
from scrimmage.rollout.driver import OWN_RETURN, RIVAL_RETURN, Driver

MOST_LISTED, MOST_TYPED = 60, 10_000


class Game(msgspec.Struct, frozen=True):
    seat: str
    result: str  # win, draw, loss, or abandoned
    own_return: float | None
    agent_return: float | None


class _LeftError(Exception):
    pass


def _say(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, file=sys.stderr, flush=True)


class _Person:
    """Moves are numbered as in their space. An action with several choices takes a number for each."""

    memory_size = 0
    populations = 1

    def __init__(self, world: World, spec: Spec) -> None:
        self._world = world
        self._spec = spec

    def act(self, turn: Turn) -> Choice:
        seat = int(turn.seat[0])
        actions = self._spec.role(seat).actions
        masks = np.split(turn.mask[0, : actions.options], actions.choices.cumsum()[:-1])
        legal = [np.flatnonzero(mask) + start for mask, start in zip(masks, actions.starts, strict=True)]
        offer = "; then ".join(
            " ".join(map(str, own[:MOST_LISTED])) + " ..." * (len(own) > MOST_LISTED) for own in legal
        )
        _say(f"\n{self._world.text(0, seat)}")
        while True:
            _say(f"Your move as {one_line(self._spec.seats[seat].name)} ({offer}; q quits): ", end="")
            line = sys.stdin.readline(MOST_TYPED)
            words = line.lstrip("\ufeff").replace(",", " ").split()
            if not line or line.strip().lower() in ("q", "quit", "exit"):
                raise _LeftError
            if len(words) == len(legal) and all(
                word in own.astype(str) for word, own in zip(words, legal, strict=True)
            ):
                move = np.array([words], np.int64) - actions.starts
                return Choice(move.astype(np.float32), np.zeros(1, np.float32), turn.memory)
            _say(f"{line.strip()[:40]!r} is not a legal move.")


def play(
    agent: Player,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    seat: str | int = 0,
    allow_env: bool = False,
    **options: Any,
) -> Game:
    """Plays one turn-based game against the agent, reading your moves from standard input.

    `seat` is a name or a number; you play its whole side. Keywords are the settings of `evaluate`.
    """
    stored = find_player(agent, allow_env)
    with open_context([stored], typed.merge(settings or {}, options)) as (context, chosen):
        spec = context.spec
        if not spec.turn_based or any(role.actions.continuous for role in spec.roles):
            raise InputError(f"play needs a turn-based game with discrete moves, which {chosen.env} is not. Try watch.")
        require_sides(spec)
        names = [own.name for own in spec.seats]
        seats = {str(index): index for index in range(len(names))} | {name: i for i, name in enumerate(names)}
        if (own := seats.get(str(seat))) is None:
            raise InputError(f"There is no seat {seat}. They are {', '.join(names[:20])}, or 0 to {len(names) - 1}.")
        context.worlds.show_as("ansi")
        with closing(context.worlds.open(1)[0]) as world:
            driver = Driver(world, spec, [_Person(world, spec), context.policy(stored.blob)], chosen.cap(spec))
            deal = episode_seeds(chosen.seed, "evaluate", 1)[0], spec.sides[own], chosen.opening or 0
            driver.deal(np.array([0]), np.array([deal]), 1)
            try:
                while not world.view.over[0]:
                    others = np.flatnonzero(world.view.acting & ~driver.heroes()).tolist()
                    driver.step()
                    for row in others:
                        actions = spec.role(row).actions
                        move = driver.actions[row, : actions.width].astype(int) + actions.starts
                        _say(f"{one_line(names[row])} plays {' '.join(map(str, move))}")
            except _LeftError:
                _say("")
                return Game(names[own], "abandoned", None, None)
            _say(f"\n{world.text(0, own)}")
    ours, theirs = driver.outcomes[0, [OWN_RETURN, RIVAL_RETURN]].tolist()
    return Game(names[own], "win" if ours > theirs else "loss" if ours < theirs else "draw", ours, theirs)
