"""The decisions that a log shows its seats to have made."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scrimmage.games.mahjong import mjai
from scrimmage.games.mahjong.logs import BadLineError, Log
from scrimmage.games.mahjong.seat import Prompt, Seat, action_of, is_aside
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.tiles import ABORT, ACTION_NAMES, PASS, PON, WIN


class Decision(NamedTuple):
    seat: int
    line: int  # of the event that called for it
    prompt: Prompt
    action: int


def decisions(log: Log, seats: Sequence[int], settings: MahjongSettings) -> Iterator[Decision]:
    """Forced moves are left out, as are claims that another's stronger claim has hidden."""
    ledger = mjai.Ledger()
    open_simples = True
    followers = [Seat(seat, settings) for seat in seats]
    asked: dict[int, tuple[int, Prompt]] = {}
    for line, event in log.events():
        ledger.follow(event)
        open_simples = event.open_simples if isinstance(event, mjai.StartGame) else open_simples
        try:
            for follower in followers:
                seat = follower.seat
                if not is_aside(event):
                    asked_at, prompt = asked.get(seat, (line, None))
                    action = _answer(seat, prompt, event)
                    if prompt and action is not None and _was_a_choice(prompt, action, open_simples):
                        yield Decision(seat, asked_at, prompt, action)
                    may_win_too = isinstance(event, mjai.Win) and prompt and prompt.mask[WIN]
                    if action is not None or not may_win_too:
                        asked.pop(seat, None)
                if prompt := follower.follow(event):
                    asked[seat] = line, prompt
        except ValueError as error:
            raise BadLineError(log.file, line, error) from None


def _was_a_choice(prompt: Prompt, action: int, open_simples: bool) -> bool:
    """Where tanyao needs a closed hand, an open hand's win that was not taken may not have been legal."""
    board = prompt.boards[0]
    is_doubtful = not open_simples and prompt.mask[WIN] and action != WIN and board["meld_count"][board["seat"]]
    return prompt.mask.sum() > 1 and not is_doubtful


def _answer(seat: int, prompt: Prompt | None, event: mjai.Event) -> int | None:
    action = action_of(event)
    if action is not None and isinstance(event, mjai.Move) and event.actor == seat:
        if not prompt or not prompt.mask[action]:
            raise ValueError(f"seat {seat} may not play {ACTION_NAMES[action]} here")
        return action
    if not prompt:
        return None
    if isinstance(event, mjai.NoWinner):  # which may also come of three winners
        return ABORT if prompt.mask[ABORT] else PASS if prompt.mask[PASS] and not prompt.mask[WIN] else None
    could_overrule = action is None or prompt.mask[PON] or prompt.mask[WIN]
    return PASS if prompt.mask[PASS] and action != WIN and could_overrule else None
