"""scrimmage survival study"""

from argparse import ArgumentParser, Namespace

import scrimmage
from scrimmage.cli.words import AGENT, FORCE, Outcome, flags_in, settings_in
from scrimmage.reporting.text import columns, one_line

SUMMARY = "log and draw what agents do in survival"
ACTIONS = ("study",)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", metavar="AGENT", help=AGENT)
    add("settings", metavar="KEY=VALUE", nargs="*", default=[], help="env_args.NAME, seed or episode_cap")
    add("--against", metavar="AGENT", help="who has every other seat")
    add("--out", metavar="FOLDER", required=True, help="for lives.csv and the pictures")
    add("--force", action="store_true", help=FORCE)


def run(arguments: Namespace) -> Outcome:
    flags = flags_in(arguments)
    found = scrimmage.survival.study(flags.pop("agent"), settings_in(arguments.settings), **flags)
    rows = [("lifetime", f"{found.lifetime:,.4g}, over {found.lives:,} deaths"), ("coverage", f"{found.coverage:.0%}")]
    rows += [] if found.overlap is None else [("overlap", f"{found.overlap:.0%}")]
    return Outcome(found, columns([*rows, *(("wrote", one_line(path)) for path in found.files)]))
