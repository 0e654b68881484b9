"""Tenhou's mjlog and tenhou.net/6 JSON as mjai. jansou parses them; this adds what it leaves out or puts elsewhere."""

import html
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from scrimmage.core.errors import InputError, missing_extra
from scrimmage.games.mahjong import mjai
from scrimmage.games.mahjong.results import WINNING_SCORE

MOST_BYTES = 2**21  # of a game, which takes some 20 kB
MOST_CALLS = 16  # in a hand
_LINK = re.compile(r"https?://tenhou\.net/\d/\S*?#json=")
_OBJECT = re.compile(r'[\[\s]*\{\s*"(?!type")')
_BETWEEN_GAMES = re.compile(r"[][,\s]*")
_parse = json.JSONDecoder().raw_decode
_NO_OPEN_SIMPLES, _HANCHAN = 4, 8  # bits of an mjlog's type of game
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError, StopIteration


class _Notes(NamedTuple):
    """What a log says, and jansou does not pass on."""

    names: list[Any]
    has_ended: bool
    is_hanchan: bool
    open_simples: bool
    is_unfinished: bool  # its last hand has no result, and was given a draw so that it could be parsed


def is_theirs(text: str) -> bool:
    head = text[:MOST_BYTES]
    is_json = _OBJECT.match(head) and re.search(r'"log"\s*:\s*\[', head) and '"tehais"' not in head
    return bool(is_json or "<mjloggm" in head[:4096] or _LINK.match(head.lstrip()))


def games_in(file: str, text: str) -> Iterator[str]:
    try:
        import jansou  # noqa: F401
    except ImportError:
        raise missing_extra("Reading Tenhou's logs", "mahjong") from None
    try:
        if "<mjloggm" in text[:4096]:
            yield from (_from_xml("<mjloggm" + own) for own in text.split("<mjloggm")[1:])
        else:
            yield from map(_from_json, _documents(text))
    except mjai.ThreePlayersError as error:
        raise InputError(f"{file}: {error}.") from None
    except _MALFORMED as error:
        raise InputError(f"{file} is a Tenhou log that cannot be read: {error!s:.200}.") from None


def _documents(text: str) -> Iterator[Any]:
    """Links are to one hand or to several, and together make one game."""
    if _LINK.match(text.lstrip()):
        parts = [_parse(unquote(link))[0] for link in _LINK.split(_limited(text))[1:]]
        yield parts[0] | {"log": [hand for part in parts for hand in part["log"]]}
        return
    at = 0
    while (at := _BETWEEN_GAMES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        document, size = _parse(text[at : at + MOST_BYTES])
        at += size
        yield document


def _limited(text: str) -> str:
    if len(text) > MOST_BYTES:
        raise ValueError(f"a game is longer than {MOST_BYTES:,} bytes")
    return text


def _from_xml(text: str) -> str:
    from jansou.io.mjlog import parse_mjlog

    text = _limited(text)[: text.rfind("/>") + 2]
    is_unfinished = text.rfind("<INIT") > max(text.rfind("<AGARI"), text.rfind("<RYUUKYOKU"))
    end = '<RYUUKYOKU sc="0,0,0,0,0,0,0,0"/>' * is_unfinished
    game = parse_mjlog(f"{text}{end}</mjloggm>".encode("utf-8", "replace"))
    found = (re.search(rf"<UN\b[^>]*\bn{seat}=([\"'])(.*?)\1", text) for seat in range(4))
    names = [unquote(html.unescape(own[2])) if own else "" for own in found]
    kind = int(own[1]) if (own := re.search(r"<GO\b[^>]*\btype=.(\d+)", text)) else 0
    rules = bool(kind & _HANCHAN), not kind & _NO_OPEN_SIMPLES
    return _as_mjai(game, _Notes(names, game.final_scores is not None, *rules, is_unfinished))


def _from_json(document: Any) -> str:
    from jansou.io.tenhou_json import parse_tenhou_json

    names = document.get("name") or [""] * 4
    hands = document["log"]
    if len(names) == 3 or any(len(hand) < 16 or not hand[13] for hand in hands[:1]):
        raise mjai.ThreePlayersError
    for hand in hands:  # since the order of play is found by trial
        if sum(isinstance(taken, str) for own in hand[5:16:3] for taken in own) > MOST_CALLS:
            raise ValueError(f"a hand has more than {MOST_CALLS} calls")
    if is_unfinished := any(hand[16:] in ([], [[]], [["不明"]]) for hand in hands[-1:]):
        hands[-1][16:] = [["流局"]]
    title = str((document.get("rule") or {}).get("disp"))
    rules = "南" in title or "South" in title, not re.fullmatch("[般上特鳳][東南]赤?速?", title)
    notes = _Notes(names, bool(document.get("sc")), *rules, is_unfinished)
    return _as_mjai(parse_tenhou_json(document | {"name": names}), notes)


def _as_mjai(game: Any, notes: _Notes) -> str:
    from jansou.io.mjai import dump_mjai

    if game.player_count == 3:
        raise mjai.ThreePlayersError
    if not game.rounds:
        raise ValueError("it has no hand")
    text = dump_mjai(replace(game, rounds=tuple(map(_with_timely_dora, game.rounds))))
    text = text if game.rules.aka_dora else re.sub(r'"5([mps])r"', r'"5\1"', text)
    _, *events = text.replace('"deltas":[]', '"deltas":[0,0,0,0]').split("\n")
    if notes.is_unfinished:
        del events[-3:]  # the draw, and the ends of the hand and the game
    elif not (notes.has_ended or _has_ended(game.rounds, notes.is_hanchan)):
        del events[-1]
    start = {"type": "start_game", "names": notes.names, "open_simples": notes.open_simples}
    return "\n".join([json.dumps(start), *events])


def _with_timely_dora(hand: Any) -> Any:
    """A closed kan's marker is turned at once, and an open kan's with the next discard or kan. JSON omits when."""
    from jansou.core.hand import MeldType
    from jansou.io.paifu import Call, Discard, DoraReveal

    markers = [event for event in reversed(hand.events) if isinstance(event, DoraReveal)]
    events = []
    owed = 0
    for event in (event for event in hand.events if not isinstance(event, DoraReveal)):
        meld = event.meld.type if isinstance(event, Call) else None
        is_discard = isinstance(event, Discard)
        due = owed + (meld is MeldType.ANKAN) if meld or is_discard else 0
        turned = [markers.pop() for _ in range(min(due, len(markers)))]
        events += [*turned, event] if is_discard else [event, *turned]
        owed = int(meld in (MeldType.DAIMINKAN, MeldType.SHOUMINKAN)) if meld or is_discard else owed
    return replace(hand, events=tuple(events))


def _has_ended(hands: Any, is_hanchan: bool) -> bool:
    """For a log that does not say: whether the rules end the game with its last hand.

    A game ends with a wind's last hand if somebody has the winning score. Otherwise it is extended until somebody has,
    but for one wind at most.
    """
    from jansou.io.paifu import settled_scores

    first, last = hands[0], hands[-1]
    scores = settled_scores(last)
    round = 4 * last.round_wind + last.dealer
    is_extended = round > 3 and all(
        max(own.scores) < WINNING_SCORE for own in hands if own.round_wind == last.round_wind
    )
    is_won = max(scores) >= WINNING_SCORE
    repeats = scores[last.dealer] > last.scores[last.dealer] and scores[last.dealer] < max(scores)
    may_end = not repeats and (round >= 7 or not is_hanchan)
    has_ended = min(scores) < 0 or (may_end and is_won + is_extended + (round % 4 == 3) >= 2)
    return has_ended and not (first.round_wind or first.dealer or first.honba)
