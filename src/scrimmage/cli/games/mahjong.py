"""scrimmage mahjong bot, stats and review"""

import contextlib
from argparse import ArgumentParser, Namespace
from typing import Any

import scrimmage
from scrimmage.cli.words import Outcome, whole_number
from scrimmage.core.errors import InputError
from scrimmage.reporting.text import columns, one_line

SUMMARY = "speak and read mjai"
ACTIONS = ("bot", "stats", "review")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("names", metavar="NAME", nargs="+", help="bot: the AGENT; stats: logs, or folders of them; review: one log")
    add("--seat", metavar="N", type=whole_number, help="0 to 3 (default for a bot: the id in start_game)")
    add("--agent", metavar="AGENT", help="who reviews (default: builtin:mahjong)")


def run(arguments: Namespace) -> Outcome:
    action = arguments.subject
    names = arguments.names
    flags = {"seat": arguments.seat, "agent": arguments.agent}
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
        raise InputError("Say whose decisions to review: add --seat N, from 0 to 3.")
    review = scrimmage.mahjong.review(names[0], allow_env=arguments.allow_env, **flags)
    return Outcome(review, _review(review))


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
    lines = [head + f"; {found.skipped:,} bad games were skipped" * bool(found.skipped)]
    lines.append(columns([("", *(one_line(name)[:24] for name, _ in tables)), *rows]))
    if (more := len(found.players) - most_players) > 0:
        lines.append(f"--json has {more:,} more players.")
    return "\n".join(lines)


def _review(found: Any) -> str:
    if not found.decisions:
        return f"Seat {found.seat} had no choice to make."
    rows = [("line", "hand", "turn", "tiles", "latest", "played", "the agent's choice, and its preferences")]
    for own in found.decisions:
        shown = [name for index, name in enumerate(own.preferences) if index < 3 or name == own.played]
        liking = ", ".join(f"{name.removeprefix('discard ')} {own.preferences[name]:.0%}" for name in shown)
        rows.append((own.line, own.hand, own.turn, own.tiles, own.latest, own.played.removeprefix("discard "), liking))
    summary = f"The agent agrees with {found.agreement:.0%} of seat {found.seat}'s {len(rows) - 1:,} decisions."
    return f"{summary}\n{columns(rows)}"
