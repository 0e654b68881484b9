"""The commands and their flags. This imports nothing heavy, so that --help is quick."""

import argparse
from typing import Any, NoReturn

from scrimmage.core.errors import InputError, suggestion

AGENT = "a run folder, RUN:latest, builtin:NAME or bot:NAME"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def _whole_number(text: str) -> int:
    if not float(text).is_integer():
        raise ValueError
    return int(float(text))


_whole_number.__name__ = "whole number"  # argparse shows this in its message


def _commands() -> tuple[_Parser, dict[str, _Parser]]:
    top = _Parser(prog="scrimmage", description="Train agents to play games, alone or in crowds.")
    top.add_argument("--version", action="store_true", help="print the version")
    choices = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, subject: str, about: str, settings: str = "", **options: Any) -> Any:
        parser = choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parser.add_argument("subject", metavar=subject, help=about, **options)
        if settings:
            parser.add_argument("settings", metavar="KEY=VALUE", nargs="*", default=[], help=settings)
        parser.add_argument("--json", action="store_true", help="print one JSON object on standard output")
        return parser

    played = "env, env_args.NAME, seed, envs, episode_cap or opening"
    train = command("train", "train an agent", "RECIPE", "a built-in name or a TOML file", "see scrimmage recipes NAME")
    resume = command("resume", "carry a run on", "RUN", "a run folder", "steps=N changes its length")
    command("info", "describe a run", "RUN", "a run folder")
    evaluate = command("eval", "evaluate an agent", "AGENT", AGENT, played)
    tournament = command("tournament", "rate agents against each other", "AGENT", f"{AGENT}; or KEY=VALUE", nargs="+")
    command("check", "is an environment valid, repeatable and fast?", "ENV", "as for env=", "env_args.NAME")
    command("recipes", "list the recipes, or print one with every setting explained", "NAME", "a recipe", nargs="?")

    train.add_argument("--out", metavar="RUN", help="the run's folder (default: runs/RECIPE)")
    for parser in (train, resume):
        add = parser.add_argument
        add("--workers", metavar="N", help="worker processes; 0 runs all in one (default: suits the machine)")
        add("--device", metavar="D", help="where the learner computes: cpu (default), cuda or cuda:N")
        add("--checkpoint-every", metavar="SECONDS", help="time between checkpoints (default: 10)")
        add("--patience", metavar="SECONDS", help="time without progress until a worker is replaced (default: 20)")
        add("--quiet", action="store_true", help="show no progress")
    evaluate.add_argument("--against", metavar="AGENT", help="the opponent; seats are rotated on the same seeds")
    for parser in (evaluate, tournament):
        parser.add_argument("--episodes", metavar="N", type=_whole_number, default=100, help="(default: 100)")
    for parser in (resume, evaluate, tournament):
        parser.add_argument("--allow-env", action="store_true", help="import the code that someone else's run names")
    return top, choices.choices


def parse(words: list[str]) -> argparse.Namespace:
    top, commands = _commands()
    if words and words[0] in commands:
        arguments, unknown = commands[words[0]].parse_known_intermixed_args(words[1:])
        if unknown:
            hint = suggestion(unknown[0], commands[words[0]]._option_string_actions)
            if unknown[0].startswith("--") and "settings" in arguments:
                hint = hint or f" A setting is written {unknown[0][2:].partition('=')[0]}=VALUE."
            raise InputError(f"Unknown argument {unknown[0]}.{hint}")
        return argparse.Namespace(command=words[0], **vars(arguments))
    if words and not words[0].startswith("-"):
        raise InputError(f"Unknown command {words[0]}.{suggestion(words[0], commands)} See scrimmage --help.")
    if top.parse_args(words).version:
        from importlib.metadata import version

        print("scrimmage", version("scrimmage"))
    else:
        top.print_help()
    top.exit()
