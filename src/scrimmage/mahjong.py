"""Mahjong beyond training: an agent as an mjai bot, the statistics of logs, and the review of a game."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any

import msgspec
import numpy as np

from scrimmage.api import outputs
from scrimmage.api.players import Player, find_player, open_context
from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Turn
from scrimmage.core.text import text_of
from scrimmage.games.mahjong import logs
from scrimmage.games.mahjong.decisions import decisions
from scrimmage.games.mahjong.review import AbsentError, Game, Judges, Reviewed, costs, game_of, reviewed, with_repeats
from scrimmage.games.mahjong.seat import Prompt
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.standings import POINTS, expected_points
from scrimmage.games.mahjong.stats import Sums, count, table
from scrimmage.games.mahjong.talk import Talker
from scrimmage.nets.design import design_of, samples
from scrimmage.nets.policy import NetworkPolicy
from scrimmage.recipes.agents import Stored
from scrimmage.reporting.review.page import page

__all__ = ["Review", "Stats", "bot", "review", "stats"]

PathLike = str | os.PathLike[str]
WORLD = "builtin:mahjong"
MOST_NAMES, MOST_REVIEWED = 100_000, 200
Q_TEMPERATURE = 0.05  # turns values into preferences, where returns are of size 1


class Stats(msgspec.Struct, frozen=True):
    games: int
    hands: int
    wins: int
    riichis: int  # that were declared
    skipped: int  # bad games in folders
    table: dict[str, float | None]  # over all seats; None where there was no case
    players: dict[str, dict[str, float | None]]  # the same for each name, the most frequent first
    passed_over: int  # files in folders whose names are not those of logs


class Review(msgspec.Struct, frozen=True):
    seat: int  # in the first game
    agreement: float | None  # the share of the decisions in which the agent would have played the same
    decisions: list[Reviewed]  # the largest disagreements first
    player: str  # the seat's name
    cost: float  # of all the mistakes, in rank points
    games: list[Game]
    skipped: int  # bad games in folders
    passed_over: int  # files in folders whose names are not those of logs

    @property
    def mistakes(self) -> list[Reviewed]:
        """The dearest first. One that was repeated is there once."""
        found = (own for own in self.decisions if own.played != own.choice and not own.repeated)
        return sorted(found, key=lambda own: -own.cost)


class _Thinker:
    def __init__(self, policy: Any, stored: Stored, settings: MahjongSettings) -> None:
        has_values = "bot" not in stored.blob.meta and design_of(stored.blob).networks[0].learns_values
        self._policy = policy
        self._stored = stored
        self._temperature = Q_TEMPERATURE if has_values else 1
        self.settings = settings
        self.forget()

    def forget(self) -> None:
        self._memory = np.zeros((1, self._policy.memory_size), np.float32)
        self._count = 0

    def _turn(self, seat: int, prompt: Prompt) -> Turn:
        return Turn(prompt.observation[None], prompt.mask[None], self._memory, *np.array([[seat], [self._count], [0]]))

    def _ask(self, seat: int, prompt: Prompt) -> tuple[int, np.ndarray, np.ndarray]:
        """Its choice, its logits and its next memory. A player without logits is sure of its choice."""
        found: list[np.ndarray] = []

        def note(outputs: np.ndarray, mask: np.ndarray, *_: Any) -> tuple[np.ndarray, np.ndarray]:
            found.append(np.where(mask[0], outputs[0, : mask.shape[1]].astype(float), -np.inf))
            return outputs, np.arange(mask.shape[1])[None] == found[0].argmax()

        turn = self._turn(seat, prompt)
        choice = self._policy.act(turn, note) if isinstance(self._policy, NetworkPolicy) else self._policy.act(turn)
        action = int(choice.action[0, 0])
        logits = found[0] if found else np.where(np.arange(len(prompt.mask)) == action, 0, -np.inf)
        return action, (logits - logits.max()) / self._temperature, choice.memory

    def search(self, seat: int, prompt: Prompt, remembers: bool = True) -> tuple[int, np.ndarray]:
        """Its choice, and its preferences."""
        if prompt.mask.sum() == 1:  # which the world plays without asking
            return int(prompt.mask.argmax()), prompt.mask.astype(float)
        action, logits, memory = self._ask(seat, prompt)
        if remembers:
            self._memory = memory
            self._count += 1
        return action, np.exp(logits) / np.exp(logits).sum()

    def choose(self, seat: int, prompt: Prompt) -> int:
        action, liking = self.search(seat, prompt)
        return int(np.random.default_rng().choice(len(liking), p=liking)) if samples(self._stored.blob) else action

    def appraise(self, seat: int, prompt: Prompt) -> np.ndarray:
        """For builtin:mahjong: its critic values its own choice, and its logits tell how much less others are."""
        to_come = self._policy.member(seat).returns(self._turn(seat, prompt), self._stored.units[0])[0]
        best = min(expected_points(prompt.boards["history"][0, -1]) + to_come, max(POINTS))
        choice, logits, _ = self._ask(seat, prompt)
        return np.clip(best - costs(-logits, choice), min(POINTS), max(POINTS))


@contextmanager
def _thinkers(allow_env: bool, *agents: Player) -> Iterator[list[_Thinker]]:
    players = [find_player(agent, allow_env) for agent in agents]
    with open_context(players, {"env": WORLD}) as (context, chosen):
        settings = typed.parse(MahjongSettings, chosen.env_args)
        yield [_Thinker(context.policy(own.blob), own, settings) for own in players]


def _check_seat(seat: Any, others: str = "") -> None:
    if isinstance(seat, bool) or not isinstance(seat, int | np.integer) or not 0 <= seat <= 3:
        raise InputError(f"The seat is {seat!r:.40}, but must be 0, 1, 2 or 3{others}.")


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
    with _thinkers(allow_env, agent) as (thinker,):
        talker = Talker(seat, thinker.settings, thinker.choose, thinker.forget)
        for number, line in logs.lines_of(events, "The input"):
            try:
                reply = talker.reply(text) if (text := text_of(line).strip()) else None
            except ValueError as error:
                raise logs.BadLineError("The input", number, error) from None
            if reply:
                replies.write(reply + b"\n")
                replies.flush()


def stats(*paths: PathLike) -> Stats:
    """Of logs: files, in which a bad line is an error, and folders or zip files, in which a bad game is skipped."""
    players = defaultdict[str, Sums](Sums)
    reading = logs.Reading()
    for found in (found for path in paths for found in reading.each(os.path.expanduser(path), count)):
        for name, sums in zip(*found, strict=True):
            players[name if name in players or len(players) < MOST_NAMES else "(others)"].update(sums)
    if not players:
        raise _nothing_read(reading.complaint) if paths else InputError("Name a log or a folder.")
    total = Sums()
    for sums in players.values():
        total.update(sums)
    tables = {name: table(players[name]) for name in sorted(players, key=lambda own: (-players[own]["games"], own))}
    counts = total["games"] // 4, total["hands"] // 4, total["win"], total["riichi"]
    return Stats(*counts, reading.skipped, table(total), tables, reading.passed_over)


def _nothing_read(complaint: InputError | None) -> InputError:
    return InputError(f"No game could be read. For example: {complaint}")


def review(
    log: PathLike,
    /,
    *,
    seat: int | str,
    agent: Player = WORLD,
    out: PathLike | None = None,
    force: bool = False,
    allow_env: bool = False,
) -> Review:
    """What the agent makes of each choice that a seat had, in the games of a file, a folder or a zip file.

    `seat` is a number, or a player's name, whose games alone are then reviewed. `out` names a page to write.
    """
    if not isinstance(seat, str):
        _check_seat(seat, ", or a player's name")
    path = None if out is None else outputs.destination(out, force, ".html", ".htm")
    reading = logs.Reading()
    games: list[Game] = []
    found: list[Reviewed] = []
    absences: list[InputError] = []

    def review_game(log: logs.Log) -> None:
        try:
            game = game_of(log, seat)
        except AbsentError as error:
            absences[1:] = [error]
            return
        settings = replace(thinker.settings, length="east") if game.is_east_only else thinker.settings
        thinker.forget()
        made = enumerate(decisions(log, [game.seat], settings))
        found.extend(with_repeats([reviewed(own, len(games), number, judges, settings) for number, own in made]))
        games.append(game)

    with _thinkers(allow_env, agent, WORLD) as (thinker, appraiser):
        judges = Judges(thinker.search, partial(thinker.search, remembers=False), appraiser.appraise)
        for _ in reading.each(os.path.expanduser(log), review_game):
            if len(games) > MOST_REVIEWED:
                raise InputError(f"A review takes at most {MOST_REVIEWED} games, and {os.fspath(log)} has more.")
    if not games:
        raise absences[0] if absences else _nothing_read(reading.complaint)
    whole = Review(
        seat=games[0].seat,
        agreement=sum(own.played == own.choice for own in found) / len(found) if found else None,
        decisions=sorted(found, key=lambda own: (own.played == own.choice, -own.disagreement)),
        player=games[0].names[games[0].seat] if isinstance(seat, str) or len(games) == 1 else f"seat {seat}",
        cost=sum(own.cost for own in found if not own.repeated),
        games=games,
        skipped=reading.skipped,
        passed_over=reading.passed_over,
    )
    if path:
        outputs.write(path, page(whole), [])
    return whole
