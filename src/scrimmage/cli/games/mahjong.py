"""scrimmage mahjong bot, stats and review"""

import contextlib
from argparse import ArgumentParser, Namespace
from typing import Any

import scrimmage
from scrimmage.cli.words import FORCE, Outcome
from scrimmage.core.errors import InputError
from scrimmage.reporting.review import words
from scrimmage.reporting.review.text import text
from scrimmage.reporting.text import columns, one_line

SUMMARY = "review and sum up logs of games, or play as an mjai bot"
ACTIONS = ("bot", "stats", "review")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "names",
        metavar="NAME",
        nargs="+",
        help="bot: the AGENT; stats: logs, folders or zip files; review: one of those",
    )
    add("--seat", metavar="N", type=_seat, help="0 to 3 (a bot's default: the id in start_game); review: or a name")
    add("--agent", metavar="AGENT", help="who reviews (default: builtin:mahjong)")
    add("--out", metavar="FILE", help="review: write a page with every decision, such as review.html")
    add("--force", action="store_true", default=None, help=FORCE)


def _seat(word: str) -> int | str:
    return int(word) if word in ("0", "1", "2", "3") else word


def run(arguments: Namespace) -> Outcome:
    action = arguments.subject
    names = arguments.names
    flags = {name: getattr(arguments, name) for name in ("seat", "agent", "out", "force")}
    flags = {name: value for name, value in flags.items() if value is not None}
    if extra := flags.keys() - {"stats": (), "bot": ("seat",), "review": flags}[action]:
        raise InputError(f"mahjong {action} takes no --{min(extra)}.")
    if action == "stats":
        found = scrimmage.mahjong.stats(*names)
        return Outcome(found, _stats(found))
    if len(names) > 1:
        what = "agent" if action == "bot" else "log"
        raise InputError(f"mahjong {action} takes one {what}, but was given {len(names)}.")
    if action == "bot":
        with contextlib.suppress(BrokenPipeError):
            scrimmage.mahjong.bot(names[0], replies=arguments.output.buffer, allow_env=arguments.allow_env, **flags)
        return Outcome(None, "")
    if "seat" not in flags:
        raise InputError("Say whose decisions to review: add --seat with a number from 0 to 3, or a player's name.")
    review = scrimmage.mahjong.review(names[0], allow_env=arguments.allow_env, **flags)
    return Outcome(
        review, f"{one_line(words.summary(review))}\nWrote {arguments.out}." if arguments.out else text(review)
    )


def _stats(found: Any, most_players: int = 4) -> str:
    def figure(row: str, value: float | None) -> str:
        if value is None:
            return "-"
        if "rate" in row:
            return f"{value:.1%}"
        return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.2f}"

    tables = [("all seats", found.table), *list(found.players.items())[:most_players]]
    rows = [(row.replace("_", " "), *(figure(row, own[row]) for _, own in tables)) for row in found.table]
    head = f"{found.games:,} games, {found.hands:,} hands, {found.wins:,} wins, {found.riichis:,} riichis"
    lines = [f"{head}.{words.left_out(found)}"]
    lines.append(columns([("", *(one_line(name)[:24] for name, _ in tables)), *rows]))
    if (more := len(found.players) - most_players) > 0:
        lines.append(f"--json has {more:,} more players.")
    return "\n".join(lines)
