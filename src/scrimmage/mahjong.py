"""Mahjong in mjai: an agent as a bot, the statistics of logs, and the review of a game."""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import msgspec
import numpy as np

from scrimmage.api.evaluating import Player, find_player, open_context
from scrimmage.core import settings as typed
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Turn
from scrimmage.core.text import text_of
from scrimmage.games.mahjong import logs, sketch
from scrimmage.games.mahjong.decisions import decisions
from scrimmage.games.mahjong.seat import Prompt
from scrimmage.games.mahjong.stats import Counted, Sums, count, table
from scrimmage.games.mahjong.talk import Talker
from scrimmage.games.mahjong.tiles import ACTION_NAMES, NAMES
from scrimmage.games.mahjong.world import MahjongSettings
from scrimmage.nets.design import design_of, samples
from scrimmage.nets.policy import NetworkPolicy

__all__ = ["Review", "Stats", "bot", "review", "stats"]

PathLike = str | os.PathLike[str]
WORLD = "builtin:mahjong"
MOST_WARNINGS, MOST_NAMES = 10, 100_000
Q_TEMPERATURE = 0.05  # turns values into preferences, where returns are of size 1

log = logging.getLogger("scrimmage")


class Stats(msgspec.Struct, frozen=True):
    games: int
    hands: int
    wins: int
    riichis: int  # that were declared
    skipped: int  # bad games in folders
    table: dict[str, float | None]  # over all seats; None where there was no case
    players: dict[str, dict[str, float | None]]  # the same for each name, the most frequent first


class Reviewed(msgspec.Struct, frozen=True):
    line: int  # of the event that called for the decision
    hand: str  # such as E2-1: the round and its counters
    turn: int
    tiles: str
    latest: str  # the tile that was drawn or offered
    played: str
    choice: str
    disagreement: float  # the preference for the choice, less that for what was played
    preferences: dict[str, float]  # of each legal action, best first; they add up to 1


class Review(msgspec.Struct, frozen=True):
    seat: int
    agreement: float | None  # the share of the decisions in which the agent would have played the same
    decisions: list[Reviewed]  # the largest disagreements first


class _Thinker:
    def __init__(self, policy: Any, temperature: float, rounds: int, samples: bool) -> None:
        self._policy = policy
        self._temperature = temperature
        self.rounds = rounds
        self.samples = samples
        self.forget()

    def forget(self) -> None:
        self._memory = np.zeros((1, self._policy.memory_size), np.float32)
        self._count = 0

    def choose(self, seat: int, prompt: Prompt) -> int:
        action, preferences = self.search(seat, prompt)
        return int(np.random.default_rng().choice(len(preferences), p=preferences)) if self.samples else action

    def search(self, seat: int, prompt: Prompt) -> tuple[int, np.ndarray]:
        """Its choice, and its preferences. A player without any is sure of its choice."""
        if prompt.mask.sum() == 1:  # which the world plays without asking
            return int(prompt.mask.argmax()), prompt.mask.astype(float)
        turn = Turn(prompt.observation[None], prompt.mask[None], self._memory, *np.array([[seat], [self._count], [0]]))
        found: list[np.ndarray] = []

        def note(outputs: np.ndarray, mask: np.ndarray, *_: Any) -> tuple[np.ndarray, np.ndarray]:
            found.append(np.where(mask[0], outputs[0, : mask.shape[1]].astype(float), -np.inf))
            return outputs, np.arange(mask.shape[1])[None] == found[0].argmax()

        choice = self._policy.act(turn, note) if isinstance(self._policy, NetworkPolicy) else self._policy.act(turn)
        self._memory = choice.memory
        self._count += 1
        action = int(choice.action[0, 0])
        weights = np.exp((found[0] - found[0].max()) / self._temperature) if found else np.eye(len(prompt.mask))[action]
        return action, weights / weights.sum()


@contextmanager
def _thinker(agent: Player, allow_env: bool) -> Iterator[_Thinker]:
    stored = find_player(agent, allow_env)
    with open_context([stored], {"env": WORLD}) as (context, chosen):
        policy = context.policy(stored.blob)
        rounds = typed.parse(MahjongSettings, chosen.env_args).rounds
        has_values = "bot" not in stored.blob.meta and design_of(stored.blob).networks[0].learns_values
        yield _Thinker(policy, Q_TEMPERATURE if has_values else 1, rounds, samples(stored.blob))


def _check_seat(seat: Any) -> None:
    if isinstance(seat, bool) or not isinstance(seat, int | np.integer) or not 0 <= seat <= 3:
        raise InputError(f"The seat is {seat!r:.40}, but must be 0, 1, 2 or 3.")


def bot(
    agent: Player,
    /,
    *,
    seat: int | None = None,
    events: IO[bytes] | None = None,
    replies: IO[bytes] | None = None,
    allow_env: bool = False,
) -> None:
    """Plays by mjai until the `events` end. They and the `replies` default to standard input and output."""
    if seat is not None:
        _check_seat(seat)
    events = events or sys.stdin.buffer
    replies = replies or sys.stdout.buffer
    with _thinker(agent, allow_env) as thinker:
        talker = Talker(seat, thinker.rounds, thinker.choose, thinker.forget)
        for number, line in logs.lines_of(events, "The input"):
            try:
                reply = talker.reply(text) if (text := text_of(line).strip()) else None
            except ValueError as error:
                raise logs.BadLineError("The input", number, error) from None
            if reply:
                replies.write(reply + b"\n")
                replies.flush()


def stats(*paths: PathLike) -> Stats:
    """Of mjai logs: files, in which a bad line is an error, and folders, in which a bad game is skipped."""
    players = defaultdict[str, Sums](Sums)
    skipped = 0
    for found in (found for path in paths for found in _counted(os.path.expanduser(path))):
        if isinstance(found, InputError):
            skipped += 1
            complaint = found
            if skipped <= MOST_WARNINGS:
                log.warning("A game is skipped. %s", found)
            continue
        for name, sums in zip(*found, strict=True):
            players[name if name in players or len(players) < MOST_NAMES else "(others)"].update(sums)
    if not players:
        raise InputError(f"No game could be read. For example: {complaint}" if skipped else "Name a log or a folder.")
    total = Sums()
    for sums in players.values():
        total.update(sums)
    tables = {name: table(players[name]) for name in sorted(players, key=lambda own: (-players[own]["games"], own))}
    counts = total["games"] // 4, total["hands"] // 4, total["win"], total["riichi"]
    return Stats(*counts, skipped, table(total), tables)


def _counted(path: str) -> Iterator[Counted | InputError]:
    if not os.path.isdir(path):
        yield from map(count, logs.games_in(path))
        return
    for name in logs.files_in(path):
        try:
            for game in logs.games_in(os.path.join(path, name)):
                try:
                    yield count(game)
                except InputError as error:
                    yield error
        except InputError as error:
            yield error


def review(log: PathLike, /, *, seat: int, agent: Player = WORLD, allow_env: bool = False) -> Review:
    """What the agent makes of each choice that a seat had, in a file's games."""
    _check_seat(seat)
    reviewed = []
    with _thinker(agent, allow_env) as thinker:
        for game in logs.games_in(os.path.expanduser(log)):
            thinker.forget()
            for _, line, prompt, played in decisions(game, [seat], thinker.rounds):
                choice, liking = thinker.search(seat, prompt)
                board = prompt.boards[0]
                best_first = sorted(np.flatnonzero(prompt.mask), key=lambda action: -liking[action])
                where = line, sketch.round_of(board), int(board["turns"][seat]) + 1, sketch.hand_of(board)
                verdict = ACTION_NAMES[played], ACTION_NAMES[choice], float(liking[choice] - liking[played])
                preferences = {ACTION_NAMES[action]: float(liking[action]) for action in best_first}
                reviewed.append(Reviewed(*where, NAMES[board["tile"]], *verdict, preferences))
    agreement = sum(own.played == own.choice for own in reviewed) / len(reviewed) if reviewed else None
    return Review(int(seat), agreement, sorted(reviewed, key=lambda own: (own.played == own.choice, -own.disagreement)))
