"""A log's events with every payment known. One that is left out is worked out from the scores that follow."""

from collections.abc import Iterator

import msgspec

from scrimmage.games.mahjong import mjai
from scrimmage.games.mahjong.logs import BadLineError, Log

_ABORTS = "kyushu", "suufon", "sufon", "suucha", "sucha", "suukai", "sukai", "sancha"  # draws in which nobody pays


def settled(log: Log) -> Iterator[tuple[int, mjai.Event]]:
    """Raises where the scores do not follow from the events, since then every figure would be wrong."""
    events = list(log.events())
    ledger = mjai.Ledger()
    has_hand = has_result = False
    for index, (line, event) in enumerate(events):
        if isinstance(event, mjai.Win | mjai.NoWinner):
            has_result = True
            if not (event.deltas or event.scores or str(getattr(event, "reason", "")).startswith(_ABORTS)):
                if not (scores := _next_scores(events[index + 1 :])):
                    raise BadLineError(log.file, line, "this result has no deltas, and no later scores tell them")
                event.scores = scores
        elif isinstance(event, mjai.StartHand | mjai.EndGame) and has_hand:
            if not has_result and isinstance(event, mjai.StartHand):
                raise BadLineError(log.file, line, "the hand before this has neither a hora nor a ryukyoku")
            if isinstance(event, mjai.StartHand) and event.scores and list(event.scores) != ledger.scores:
                complaint = f"the scores are {list(event.scores)}, but the payments so far make {ledger.scores}"
                raise BadLineError(log.file, line, f"{complaint}. A hand, a hora or a reach_accepted is missing")
            if not has_result:
                raise BadLineError(log.file, line, "the last hand has neither a hora nor a ryukyoku")
        if isinstance(event, mjai.StartHand):
            has_hand = True
            has_result = False
        ledger.follow(event)
        yield line, event


def _next_scores(events: list[tuple[int, mjai.Event]]) -> mjai.Scores | None:
    """Unless another result comes first, whose share of the change is not known."""
    for _, event in events:
        if isinstance(event, mjai.StartHand | mjai.EndGame):
            try:
                return msgspec.convert(event.scores, mjai.Scores)
            except msgspec.ValidationError:
                return None
        if isinstance(event, mjai.Win | mjai.NoWinner):
            return None
    return None
