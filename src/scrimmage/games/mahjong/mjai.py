"""The events of mjai, the format in which mahjong programs talk and keep their games."""

import unicodedata
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from scrimmage.games.mahjong.tiles import NAMES

FIRST_SCORE, STICK = 25_000, 1000

if TYPE_CHECKING:
    Tile = str
    Shown = str
else:
    Tile = Literal[NAMES]
    Shown = Literal[NAMES[:-1]]
Player = Annotated[int, Meta(ge=0, le=3)]
Count = Annotated[int, Meta(ge=0, le=255)]
Points = Annotated[int, Meta(ge=-(10**7), le=10**7)]
Scores = tuple[Points, Points, Points, Points]
Hand = Annotated[list[Tile], Meta(min_length=13, max_length=13)]


class Event(msgspec.Struct, kw_only=True, omit_defaults=True):
    can_act: bool = True


class Nothing(Event, tag="none"):
    pass


class Hello(Event, tag="hello"):
    pass


class StartGame(Event, tag="start_game"):
    id: Any = None  # the reader's own seat, or the name of the game
    names: Any = None
    open_simples: bool = True  # ours: whether tanyao counts in an open hand


class StartHand(Event, tag="start_kyoku"):
    bakaze: Literal["E", "S", "W", "N"]
    kyoku: Annotated[int, Meta(ge=1, le=4)]
    honba: Count
    oya: Player
    dora_marker: Shown
    tehais: tuple[Hand, Hand, Hand, Hand]
    kyotaku: Count | None = None  # the original dialect leaves these two to a `Ledger`
    scores: Scores | None = None


class Move(Event):
    actor: Player


class Draw(Move, tag="tsumo"):
    pai: Tile


class Discard(Move, tag="dahai"):
    pai: Shown
    tsumogiri: bool | None = None


class Call(Move):
    target: Player
    pai: Shown


class Chi(Call, tag="chi"):
    consumed: tuple[Shown, Shown]


class Pon(Call, tag="pon"):
    consumed: tuple[Shown, Shown]


class OpenKan(Call, tag="daiminkan"):
    consumed: tuple[Shown, Shown, Shown]


class AddedKan(Move, tag="kakan"):
    pai: Shown
    consumed: tuple[Shown, Shown, Shown]


class ClosedKan(Move, tag="ankan"):
    consumed: tuple[Shown, Shown, Shown, Shown]


class Dora(Event, tag="dora"):
    dora_marker: Shown


class Riichi(Move, tag="reach"):
    pass


class RiichiAccepted(Move, tag="reach_accepted"):
    pass


class Win(Move, tag="hora"):
    target: Player
    pai: Tile | None = None
    deltas: Scores | None = None
    scores: Scores | None = None


class NoWinner(Event, tag="ryukyoku"):
    actor: Player | None = None
    reason: Any = None
    deltas: Scores | None = None
    scores: Scores | None = None


class EndHand(Event, tag="end_kyoku"):
    pass


class EndGame(Event, tag="end_game"):
    scores: Any = None


class Error(Event, tag="error"):
    """From a server, before it stops a game."""

    message: Any = ""


_Any = (
    Nothing | Hello | StartGame | StartHand | Draw | Discard | Chi | Pon | OpenKan | AddedKan | ClosedKan | Dora
    | Riichi | RiichiAccepted | Win | NoWinner | EndHand | EndGame | Error
)  # fmt: skip
_decode = msgspec.json.Decoder(_Any | list[_Any]).decode


def decode(line: bytes | str) -> Any:
    """An event, or a list of them. Raises ValueError."""
    try:
        return _decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"it is not an mjai event: {error!s:.200}") from None


class ThreePlayersError(ValueError):
    def __init__(self) -> None:
        super().__init__("it is a three-player game, and only four-player games are read")


def names_of(start: StartGame | None) -> list[str]:
    given = start.names if start and isinstance(start.names, list) and len(start.names) == 4 else [""] * 4
    return [plain_name(str(name)) or f"seat {seat}" for seat, name in enumerate(given)]


def plain_name(name: str) -> str:
    """Systems differ in how they store accents and voicing marks."""
    return unicodedata.normalize("NFC", name).strip()[:100]


class Ledger:
    """Keeps the scores of a game, and writes into its events those that their dialect leaves out."""

    def __init__(self) -> None:
        self.scores = [FIRST_SCORE] * 4
        self.sticks = 0

    def follow(self, event: Event) -> None:
        if isinstance(event, StartGame):
            self.scores = [FIRST_SCORE] * 4
            self.sticks = 0
        elif isinstance(event, StartHand):
            self.scores = list(event.scores or self.scores)
            self.sticks = min(self.sticks, 255) if event.kyotaku is None else event.kyotaku
            event.scores = _four(self.scores)
            event.kyotaku = self.sticks
        elif isinstance(event, RiichiAccepted):
            self.scores[event.actor] -= STICK
            self.sticks += 1
        elif isinstance(event, Win | NoWinner):
            if not event.deltas:
                event.deltas = _four([a - b for a, b in zip(event.scores or self.scores, self.scores, strict=True)])
            self.scores = [score + change for score, change in zip(self.scores, event.deltas, strict=True)]
            self.sticks *= isinstance(event, NoWinner)

    def final_scores(self) -> list[int]:
        """Sticks that are left go to the leader."""
        leader = self.scores.index(max(self.scores))
        return [score + STICK * self.sticks * (seat == leader) for seat, score in enumerate(self.scores)]


def _four(numbers: list[int]) -> Scores:
    return numbers[0], numbers[1], numbers[2], numbers[3]
