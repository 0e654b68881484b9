"""A bot's side of a conversation in mjai."""

import logging
from collections.abc import Callable

import msgspec

from scrimmage.games.mahjong import mjai
from scrimmage.games.mahjong.seat import Prompt, Seat, event_of
from scrimmage.games.mahjong.settings import MahjongSettings

log = logging.getLogger("scrimmage")


class Talker:
    """Its state follows the events that it is sent, not what it chose. A senseless line raises ValueError."""

    def __init__(
        self,
        seat: int | None,
        settings: MahjongSettings,
        choose: Callable[[int, Prompt], int],
        forget: Callable[[], None],
    ) -> None:
        self._given = seat
        self._settings = settings
        self._choose = choose
        self._forget = forget
        self._seat = None if seat is None else Seat(seat, settings)
        self._ledger = mjai.Ledger()
        self._answers_all = False

    def reply(self, line: str) -> bytes | None:
        found = mjai.decode(line)
        prompt = None
        if isinstance(found, mjai.Hello):  # from the original server, which wants a reply to every line
            self._answers_all = True
            return b'{"type":"join","name":"scrimmage","room":"default"}'
        for event in found if isinstance(found, list) else [found]:
            asked = self._follow(event)
            if not isinstance(event, mjai.Dora | mjai.Nothing):  # a kan's new dora may follow the draw
                prompt = asked
            prompt = prompt if event.can_act else None
        if prompt and self._seat:
            return msgspec.json.encode(event_of(prompt, self._choose(self._seat.seat, prompt)))
        return msgspec.json.encode(mjai.Nothing()) if isinstance(found, list) or self._answers_all else None

    def _follow(self, event: mjai.Event) -> Prompt | None:
        self._ledger.follow(event)
        if isinstance(event, mjai.Error):
            log.warning("The server reports an error: %.1000s", event.message)
        elif isinstance(event, mjai.StartGame):
            named = event.id if type(event.id) is int and 0 <= event.id <= 3 else None
            seat = named if self._given is None else self._given
            self._seat = None if seat is None else Seat(seat, self._settings)
            self._forget()
        elif self._seat:
            return self._seat.follow(event)
        elif isinstance(event, mjai.StartHand | mjai.Move):
            raise ValueError("the seat is not known. Give --seat, or an id from 0 to 3 in start_game")
        return None
