"""A game's decisions, each beside what an agent would have done, and what the difference costs."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from scrimmage.core.errors import InputError
from scrimmage.games.mahjong import features, mjai, outlook
from scrimmage.games.mahjong.board import WALL
from scrimmage.games.mahjong.decisions import Decision
from scrimmage.games.mahjong.logs import Log
from scrimmage.games.mahjong.seat import Prompt, event_of, supposing, useful_tiles
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.sketch import Table, table_of
from scrimmage.games.mahjong.tiles import ACTION_NAMES, KAN, NAMES, PASS, RIICHI, TILES, WIN


class Option(msgspec.Struct, frozen=True):
    action: str
    shows: list[str]  # the tiles that it discards, or lays down from the hand
    then: str | None  # after riichi or a call: the tile that the agent would discard. The rest is with that gone
    preference: float
    points: float  # the rank points that the seat can expect at the end of the game
    shanten: int | None  # None for an action that ends the hand
    useful: dict[str, int]  # the kinds that bring the hand nearer, and how many of each are unseen
    danger: float  # the chance that its discard deals in


class Reviewed(msgspec.Struct, frozen=True):
    line: int  # of the event that called for the decision. In a Tenhou log, that event's number
    hand: str  # such as E2-1: the round and its counters
    turn: int
    tiles: str
    latest: str  # the tile that was drawn or offered
    played: str
    choice: str
    disagreement: float  # the preference for the choice, less that for what was played
    preferences: dict[str, float]  # of each legal action, best first; they add up to 1
    game: int  # its place among the review's `games`
    number: int  # its place among that game's decisions
    cost: float  # in rank points
    repeated: bool  # it is the same mistake as a dearer one in the turns beside it, which alone counts
    options: list[Option]  # best first
    table: Table


class Outcome(msgspec.Struct):
    hand: str
    wins: list[tuple[int, int]]  # each winner, and who dealt in or itself
    changes: list[int]  # of the scores
    wall: int = WALL  # tiles that were left


class Game(msgspec.Struct, frozen=True):
    file: str
    names: list[str]
    seat: int
    hands: list[Outcome]
    scores: list[int]  # at the end of the log
    is_whole: bool

    @property
    def is_east_only(self) -> bool:
        """Logs do not reliably say, but such a game ends before the last south hand, with nobody bankrupt."""
        return self.is_whole and min(self.scores) >= 0 and self.hands[-1].hand[:2] in ("E4", "S1", "S2", "S3")


class Judges(NamedTuple):
    """Each is given a seat and what it is shown."""

    choose: Callable[[int, Prompt], tuple[int, np.ndarray]]  # the agent's choice, and its preference for each action
    suppose: Callable[[int, Prompt], tuple[int, np.ndarray]]  # the same, where it will not remember that
    appraise: Callable[[int, Prompt], np.ndarray]  # each action's rank points


def costs(gaps: np.ndarray, choice: int | np.ndarray) -> np.ndarray:
    """In rank points, of actions whose logits lie so far below that of builtin:mahjong's choice.

    The weights were fitted to the losses that `benchmarks/mahjong.py calibration --seed 2` finds.
    """
    return np.where(choice == WIN, gaps, 0.06 * gaps + 0.004 * gaps**2)


class AbsentError(InputError):
    """The player is not in a game."""


def _seat_of(player: int | str, names: list[str], file: str) -> int:
    if not isinstance(player, str):
        return int(player)
    wanted = mjai.plain_name(player)
    listed = ", ".join(f"{seat}: {name!r}" for seat, name in enumerate(names))
    if wanted not in names:
        raise AbsentError(f"Nobody in {file} is named {player!r:.110}. The seats are {listed}.")
    if names.count(wanted) > 1:
        raise InputError(f"Several players in {file} are named {player!r}, so give a number. The seats are {listed}.")
    return names.index(wanted)


def game_of(log: Log, player: int | str) -> Game:
    ledger = mjai.Ledger()
    names = mjai.names_of(None)
    hands: list[Outcome] = []
    is_whole = False
    for _, event in log.events():
        before = ledger.scores.copy()
        ledger.follow(event)
        is_whole |= isinstance(event, mjai.EndGame)
        if isinstance(event, mjai.StartGame):
            names = mjai.names_of(event)
        elif isinstance(event, mjai.StartHand):
            hands.append(Outcome(f"{event.bakaze}{event.kyoku}-{event.honba}", [], [0] * 4))
        elif hands:
            hands[-1].wall -= isinstance(event, mjai.Draw)
            hands[-1].changes = (np.add(hands[-1].changes, ledger.scores) - before).tolist()
            hands[-1].wins.extend([(event.actor, event.target)] if isinstance(event, mjai.Win) else [])
    if not hands:
        raise InputError(f"{log.file}, line {log.first_line}: the game that begins here has no hand.")
    scores = ledger.final_scores() if is_whole else ledger.scores
    shown = [f"seat {seat}" if name == str(seat) else name for seat, name in enumerate(names)]
    return Game(
        log.file.encode(errors="replace").decode(), shown, _seat_of(player, names, log.file), hands, scores, is_whole
    )


def _danger(prompt: Prompt, discard: int) -> float:
    rows = prompt.observation[features.WIDTH + outlook.TABLE_COLUMNS :].reshape(features.MOST_OPTIONS, -1)
    return float(outlook.worths_in(rows[prompt.mask[:discard].sum()])[outlook.DEAL_IN])


def _option(
    seat: int, prompt: Prompt, action: int, preference: float, points: float, judges: Judges, settings: MahjongSettings
) -> Option:
    event = event_of(prompt, action)
    shows = [NAMES[action]] if action < TILES else list(getattr(event, "consumed", ()))
    if WIN <= action < PASS:
        return Option(ACTION_NAMES[action], shows, None, preference, points, None, {}, 0.0)
    last = action
    if RIICHI <= action < KAN:
        prompt = supposing(prompt, action, settings)
        last, _ = judges.suppose(seat, prompt)
    then = NAMES[last] if last != action else None
    danger = _danger(prompt, last) if last < TILES else 0.0
    return Option(ACTION_NAMES[action], shows, then, preference, points, *useful_tiles(prompt, last), danger)


def reviewed(decision: Decision, game: int, number: int, judges: Judges, settings: MahjongSettings) -> Reviewed:
    seat, line, prompt, played = decision
    choice, liking = judges.choose(seat, prompt)
    points = judges.appraise(seat, prompt)
    best_first = sorted(np.flatnonzero(prompt.mask).tolist(), key=lambda own: (-liking[own], -points[own]))
    options = [
        _option(seat, prompt, own, float(liking[own]), float(points[own]), judges, settings) for own in best_first
    ]
    table = table_of(prompt.boards[0])
    return Reviewed(
        line=line,
        hand=table.hand,
        turn=len(table.places[seat].river) + 1,
        tiles=" ".join(table.tiles),
        latest=table.latest,
        played=ACTION_NAMES[played],
        choice=ACTION_NAMES[choice],
        disagreement=float(liking[choice] - liking[played]),
        preferences={own.action: own.preference for own in options},
        game=game,
        number=number,
        cost=max(float(points[choice] - points[played]), 0.0),
        repeated=False,
        options=options,
        table=table,
    )


def with_repeats(decisions: list[Reviewed]) -> list[Reviewed]:
    """Of a game, in order. A mistake is repeated while the agent keeps asking for the same thing in vain.

    That is on the seat's next turns, or at the next offers of the same tile.
    """
    dearest: dict[tuple[str, str], Reviewed] = {}  # of each run of such mistakes that goes on
    repeated = set()
    for own in decisions:
        key = own.hand, own.latest if "pass" in own.preferences else ""
        earlier = dearest.pop(key, None)
        if own.played != own.choice:
            run = [earlier, own] if earlier and earlier.choice == own.choice else [own]
            dearest[key] = max(run, key=lambda mistake: mistake.cost)
            repeated |= {mistake.number for mistake in run if mistake is not dearest[key]}
    return [replace(own, repeated=own.number in repeated) for own in decisions]
