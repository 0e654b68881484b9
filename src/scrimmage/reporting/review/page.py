"""A review as one page. The summary is written here, and review.js draws one decision at a time."""

from importlib import resources
from typing import Any

import msgspec

from scrimmage.reporting.report.page import Markup, data_tag, document, tag
from scrimmage.reporting.review import words
from scrimmage.reporting.review.drawings import symbols

HELP = (
    "Arrow keys step through the decisions, and with Shift through the mistakes. Liked is the agent's preference. "
    "Points are the rank points to expect: 90, 45, 0 and -135 for first to fourth place. Useful counts the unseen "
    "tiles that lower the shanten. Danger is the chance of dealing in. Dim tiles in a river were discarded as drawn, "
    "and faint ones were called."
)
DEAR = 2  # rank points
KINDS = {"agrees": "agreed", "differs": "a mistake", "dear": f"cost {DEAR} or more", "repeated": "counted elsewhere"}


def _outcome(game: Any, hand: Any) -> str:
    wins = (
        f"{game.names[winner]} wins " + ("by self-draw" if winner == loser else f"from {game.names[loser]}")
        for winner, loser in hand.wins
    )
    is_cut = hand is game.hands[-1] and not game.is_whole
    result = "; ".join(wins) or ("draw" if not hand.wall else "no result" if is_cut else "abortive draw")
    return f"{result}. {game.names[game.seat]}: {hand.changes[game.seat]:+,}"


def _kind(own: Any) -> str:
    if own.played == own.choice:
        return "agrees"
    if own.repeated:
        return "repeated"
    return "dear" if own.cost >= DEAR else "differs"


def _step(number: int, own: Any) -> Markup:
    kind = _kind(own)
    return tag("a", href=f"#{number}", class_=f"step {kind}", aria_label=f"Turn {own.turn}: {own.played}, {kind}")


def _game(game: Any, numbered: list[tuple[int, Any]]) -> Markup:
    rows = []
    for hand in game.hands:
        steps = tag("div", *(_step(number, own) for number, own in numbered if own.hand == hand.hand))
        rows.append(tag("li", tag("b", hand.hand), " ", _outcome(game, hand), steps))
    scores = (
        tag("span", tag("bdi", name), f": {score:,}") for name, score in zip(game.names, game.scores, strict=True)
    )
    return tag("div", tag("p", *scores, class_="scores"), tag("ol", *rows, class_="hands"))


def page(review: Any) -> bytes:
    ordered = sorted(review.decisions, key=lambda own: (own.game, own.number))
    numbered = list(enumerate(ordered, 1))
    numbers = {id(own): number for number, own in numbered}
    dearest = (
        tag("li", tag("a", words.headline(review, own), href=f"#{numbers[id(own)]}"))
        for own in review.mistakes[: words.DEAREST]
    )
    buttons = ("« Mistake", -1, True), ("Back", -1, False), ("Next", 1, False), ("Mistake »", 1, True)
    games = (
        _game(game, [pair for pair in numbered if pair[1].game == index]) for index, game in enumerate(review.games)
    )
    key = (tag("span", tag("i", class_=f"step {kind}"), meaning) for kind, meaning in KINDS.items())
    body = [
        symbols(),
        tag("section", tag("p", words.summary(review)), tag("ol", *dearest), id="summary"),
        tag(
            "section",
            tag("nav", *(tag("button", name, data_step=step, data_skips=skips) for name, step, skips in buttons)),
            tag("div", id="table"),
            tag("div", id="options", aria_live="polite"),
            id="decision",
        ),
        tag("p", HELP, class_="help"),
        tag("section", tag("h2", "Hand by hand"), tag("p", *key, class_="scores help"), *games),
    ]
    shown = {"names": [game.names for game in review.games], "decisions": msgspec.to_builtins(ordered)}
    script, style = (
        resources.files(__package__).joinpath(name).read_text("utf-8") for name in ("review.js", "review.css")
    )
    return document(f"scrimmage: review of {review.player}", style, body, [data_tag("review", shown)], [script])
