"""The statistics of players, over any number of games."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from scrimmage.games.mahjong import mjai
from scrimmage.games.mahjong.logs import BadLineError, Log
from scrimmage.games.mahjong.mjai import STICK
from scrimmage.games.mahjong.payments import settled
from scrimmage.games.mahjong.standings import POINTS, places

Sums = Counter[str]
YAKUMAN = 32_000  # a dealer's is half as much again

# Each row of the table is a sum, or one sum over another.
_ROWS = {
    "games": ("games", ""),
    "hands": ("hands", ""),
    **{f"{name}_rate": (name, "ranked") for name in ("first", "second", "third", "fourth", "bust")},
    "average_rank": ("rank", "ranked"),
    "rank_points": ("points", "ranked"),
    "score_change_per_game": ("change", "games"),
    "score_change_per_hand": ("change", "hands"),
    **{f"{name}_rate": (name, "hands") for name in ("win", "deal_in", "call", "riichi", "draw")},
    "win_value": ("win_value", "win"),
    **{f"{kind}_win_value": (f"{kind}_win_value", f"{kind}_win") for kind in ("dealer", "non_dealer", "riichi")},
    "open_win_value": ("call_win_value", "call_win"),
    "closed_win_value": ("closed_win_value", "closed_win"),
    "win_turn": ("win_turn", "win"),
    "deal_in_turn": ("deal_in_turn", "deal_in"),
    "deal_in_cost": ("deal_in_cost", "deal_in"),
    "draw_payment": ("draw_payment", "draw"),
    **{
        f"{row}_after_{kind}": (f"{kind}_{name}", kind)
        for kind in ("riichi", "call")
        for row, name in (("win_rate", "win"), ("deal_in_rate", "deal_in"), ("score_change", "change"))
    },
    "riichi_turn": ("riichi_turn", "riichi"),
    "chasing_riichi_rate": ("chasing", "riichi"),
    "chased_riichi_rate": ("chased", "riichi"),
    "calls_per_open_hand": ("calls", "call"),
    "dealer_win_rate": ("dealer_win", "dealer"),
    "yakuman": ("yakuman", ""),
    "nagashi_mangan": ("nagashi", ""),
}


def table(sums: Sums) -> dict[str, float | None]:
    return {
        row: sums[above] if not below else sums[above] / sums[below] if sums[below] else None
        for row, (above, below) in _ROWS.items()
    }


@dataclass
class _Part:
    """A seat's, in one hand."""

    is_dealer: bool
    turns: int = 0
    calls: int = 0
    riichi: int = 0  # how many had declared one by then, itself included
    has_dealt_in: bool = False

    def kinds(self) -> list[str]:
        style = "riichi" if self.riichi else "call" if self.calls else "closed"
        return ["dealer" if self.is_dealer else "non_dealer", style]


class Counted(NamedTuple):
    names: list[str]
    seats: list[Sums]


def count(log: Log) -> Counted:
    """A game without its end has no ranks. A hand counts once it has started."""
    names = mjai.names_of(None)
    game = _Game()
    for _, event in settled(log):
        if isinstance(event, mjai.StartGame):
            names = mjai.names_of(event)
        game.follow(event)
    if not game.parts:
        raise BadLineError(log.file, log.first_line, "the game that begins here has no hand")
    game.end_hand()
    return Counted(names, game.sums)


class _Game:
    def __init__(self) -> None:
        self.sums = [Sums(games=1) for _ in range(4)]
        self._ledger = mjai.Ledger()
        self._has_ended = False
        self.parts: list[_Part] = []

    def follow(self, event: mjai.Event) -> None:
        if isinstance(event, mjai.StartHand) and self.parts:
            self.end_hand()
        sticks = self._ledger.sticks
        self._ledger.follow(event)
        if isinstance(event, mjai.StartHand):
            self.parts = [_Part(seat == event.oya) for seat in range(4)]
            self._honba = event.honba
            self._first_scores = list(self._ledger.scores)
        elif isinstance(event, mjai.Discard):
            self.parts[event.actor].turns += 1
        elif isinstance(event, mjai.Call):
            self.parts[event.actor].calls += 1
        elif isinstance(event, mjai.Riichi):
            self.parts[event.actor].riichi = 1 + sum(part.riichi > 0 for part in self.parts)
            self.sums[event.actor]["riichi_turn"] += self.parts[event.actor].turns
        elif isinstance(event, mjai.Win) and event.deltas:
            self._win(event.actor, event.target, event.deltas, sticks)
        elif isinstance(event, mjai.NoWinner) and event.deltas:
            for sums, change in zip(self.sums, event.deltas, strict=True):
                sums.update(draw=1, draw_payment=change, nagashi=change > 3000)
        elif isinstance(event, mjai.EndGame) and not self._has_ended:
            self._end_game()

    def _win(self, winner: int, loser: int, deltas: mjai.Scores, sticks: int) -> None:
        """Its value leaves out sticks and counters, which go to the first of two winners."""
        part = self.parts[winner]
        value = deltas[winner] - STICK * sticks - 300 * self._honba
        self._honba = 0
        self.sums[winner].update(win_turn=part.turns, yakuman=value >= YAKUMAN * (1.5 if part.is_dealer else 1))
        for prefix in ("", *(f"{kind}_" for kind in part.kinds())):
            self.sums[winner].update({f"{prefix}win": 1, f"{prefix}win_value": value})
        if loser != winner:
            part = self.parts[loser]
            self.sums[loser]["deal_in_cost"] -= deltas[loser]
            if not part.has_dealt_in:
                self.sums[loser].update({"deal_in": 1, "deal_in_turn": part.turns, f"{part.kinds()[1]}_deal_in": 1})
            part.has_dealt_in = True

    def end_hand(self) -> None:
        riichis = max(part.riichi for part in self.parts)
        for sums, part, first, last in zip(self.sums, self.parts, self._first_scores, self._ledger.scores, strict=True):
            sums.update(part.kinds())
            sums.update(
                {"hands": 1, "calls": part.calls, "change": last - first, f"{part.kinds()[1]}_change": last - first}
            )
            sums.update(chasing=part.riichi > 1, chased=0 < part.riichi < riichis)

    def _end_game(self) -> None:
        scores = self._ledger.final_scores()
        self._has_ended = True
        for sums, place, score, held in zip(self.sums, places(scores), scores, self._ledger.scores, strict=True):
            sums.update(ranked=1, rank=place + 1, points=POINTS[place], bust=score < 0, change=score - held)
            sums[("first", "second", "third", "fourth")[place]] += 1
