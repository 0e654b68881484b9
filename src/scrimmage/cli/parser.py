"""The commands and their flags. This imports nothing heavy, so that --help is quick."""

import argparse
import pkgutil
from importlib import import_module
from typing import Any, NoReturn

import scrimmage
from scrimmage.cli import games
from scrimmage.cli.words import AGENT, FORCE, is_setting, whole_number
from scrimmage.core.errors import InputError, suggestion

TOKEN_ACTIONS = "issue", "revoke", "list"
GAMES = {name: import_module(f"{games.__name__}.{name}") for _, name, _ in pkgutil.iter_modules(games.__path__)}


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.flags: list[str] = []
        super().__init__(*arguments, **options)

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        self.flags += [name for name in names if name.startswith("--")]
        return super().add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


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

    played = "env, env_args.NAME, wrappers, seed, envs, episode_cap or opening"
    recipe = "a built-in name or a TOML file. Without one, it is chosen to suit env="
    train = command("train", "train an agent", "RECIPE", recipe, "see scrimmage recipes NAME")
    resume = command("resume", "carry a run on", "RUN", "a run folder", "steps=N changes its length")
    command("info", "describe a run", "RUN", "a run folder")
    evaluate = command("eval", "evaluate an agent", "AGENT", AGENT, played)
    tournament = command("tournament", "rate agents against each other", "AGENT", f"{AGENT}; or KEY=VALUE", nargs="+")
    responding = "env, env_args.NAME, or settings of the ppo run that learns a response, such as steps"
    exploit = command("exploit", "how much can an agent be beaten by?", "AGENT", AGENT, responding)
    command("check", "is an environment valid, repeatable and fast?", "ENV", "as for env=, or a .toml", "env_args.NAME")
    command("recipes", "list the recipes, or print one with every setting explained", "NAME", "a recipe", nargs="?")

    grid = "KEY=A,B,C tries each value; a list goes in brackets"
    sweep = command("sweep", "train a grid of settings over seeds, and compare", "RECIPE", "as for train", grid)
    space = "KEY=LOW..HIGH or KEY=A,B is searched (default: the usual ones); KEY=VALUE is fixed"
    tune = command("tune", "search for good settings", "RECIPE", "as for train", space)
    watch = command("watch", "film an agent, as a GIF or an MP4", "AGENT", AGENT, played)
    play = command("play", "play a turn-based game against an agent", "AGENT", AGENT, played)
    record = command("record", "write an agent's episodes as a Minari data set", "AGENT", AGENT, played)
    report = command("report", "write an HTML report", "RUN", "run folders, or a folder of them", nargs="+")
    export = command("export", "write an agent as one file", "AGENT", "a run folder, RUN:latest or builtin:NAME")
    reproduce = command("reproduce", "redo a run and compare it, round by round", "RUN", "a run folder")
    supplied = "env_args.NAME, for a credential or path that the trainer withholds"
    join = command(
        "join", "lend this computer to a run; the token is in SCRIMMAGE_TOKEN", "URL", "the trainer's", supplied
    )
    token = command(
        "token", "manage volunteers' named tokens", "ACTION", "issue, revoke or list", choices=TOKEN_ACTIONS
    )

    of_games = []
    for name, game in GAMES.items():
        of_games.append(command(name, game.SUMMARY, "ACTION", ", ".join(game.ACTIONS), choices=game.ACTIONS))
        game.add_arguments(of_games[-1])

    train.add_argument("--out", metavar="RUN", help="the run's folder (default: a new one in runs/)")
    exploit.add_argument("--out", metavar="RUN", help="keep the response's run here, if one is trained")
    exploit.add_argument("--episodes", metavar="N", type=whole_number, default=20_000, help="(default: 20000)")
    exploit.add_argument("--workers", metavar="N", help="as for train")
    exploit.add_argument("--quiet", action="store_true", help="show no progress")
    sweep.add_argument("--out", metavar="FOLDER", required=True, help="for its runs; the same command carries it on")
    sweep.add_argument("--seeds", metavar="N", type=whole_number, default=5, help="for each combination (default: 5)")
    tune.add_argument("--out", metavar="FOLDER", required=True, help="for its runs; the same command carries it on")
    tune.add_argument("--trials", metavar="N", type=whole_number, default=27, help="(default: 27)")
    tune.add_argument("--seeds", metavar="N", type=whole_number, default=5, help="that confirm the winner (default: 5)")
    watch.add_argument("--out", metavar="FILE", required=True, help="ending in .gif or .mp4")
    watch.add_argument("--episodes", metavar="N", type=whole_number, default=1, help="(default: 1)")
    watch.add_argument("--frames", metavar="N", type=whole_number, default=500, help="at most (default: 500)")
    play.add_argument("--seat", metavar="SEAT", default="0", help="yours, by name or number (default: the first)")
    play.add_argument("--record", metavar="DATA", help="add your moves to this data set, or begin one")
    record.add_argument("--out", metavar="DATA", required=True, help="a new folder")
    record.add_argument("--force", action="store_true", help="replace a data set that is there")
    report.add_argument("--out", metavar="FILE.html", required=True)
    report.add_argument("--no-pictures", dest="pictures", action="store_false", help="do not make the environment")
    export.add_argument("--out", metavar="FILE", required=True, help="ending in .safetensors or .onnx")
    export.add_argument("--half", action="store_true", help="16-bit weights, for a safetensors file of half the size")
    export.add_argument("--seat", metavar="NAME", help="whose policy goes into ONNX, where seats have their own")
    for parser in (train, resume, sweep, tune, reproduce, join):
        add = parser.add_argument
        add("--workers", metavar="N", help="processes, or Ray actors; 0 runs all in one (default: suits the machine)")
        add("--device", metavar="D", help="where networks compute: cpu (default), cuda, cuda:N or mps (untested)")
        add("--patience", metavar="SECONDS", help="time without progress until a worker is replaced (default: 20)")
        add("--quiet", action="store_true", help="show no progress")
    for parser in (train, resume, sweep, tune, reproduce):
        add = parser.add_argument
        add("--ray", metavar="ADDRESS", help="run jobs on Ray: local, auto, or a cluster's HOST:PORT")
        add("--resources", metavar="KIND:NAME=N,...", action="append", help="for example play:gpu=0.25,actors=8")
    for parser in (train, resume, sweep, tune):
        add = parser.add_argument
        add("--checkpoint-every", metavar="SECONDS", help="time between checkpoints (default: 10)")
        add("--listen", metavar="HOST:PORT", help="let volunteers join; with --workers 0 they do all the play")
        add("--audit", metavar="SHARE", help="redo only this share of volunteers' results (default: confirm all)")
        add("--lease-seconds", metavar="SECONDS", help="silence until a volunteer's job is reissued (default: 10)")
        add("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate chain")
        add("--tls-key", metavar="FILE", help="its private key, if that is not in the same file")
    join.add_argument("--allow-env", metavar="ENV", action="append", default=[], help="your own copy of the run's code")
    join.add_argument("--tls-ca", metavar="FILE", help="trust this certificate in place of the system's")
    token.add_argument("name", metavar="NAME", nargs="?", help="whose token it is")
    token.add_argument("--trusted", action="store_true", help="it may send gradients and evaluations, unconfirmed")
    for parser in (evaluate, play):
        parser.add_argument("--simulations", metavar="N", type=whole_number, help="of the agent's search; 0 for none")
    play.add_argument("--level", metavar="N", type=whole_number, default=5, help="from 1 to 5 (default: 5, its best)")
    for parser in (evaluate, record):
        add = parser.add_argument
        add("--sample", action="store_const", const=True, help="draw actions (default: as the run found best)")
        add("--greedy", action="store_const", const=False, dest="sample", help="take the likeliest actions")
    evaluate.add_argument("--games-out", metavar="FOLDER", help="for a log of each game, if the world has a format")
    for parser in (watch, report, export):
        parser.add_argument("--force", action="store_true", help=FORCE)
    for parser in (evaluate, watch, record):
        parser.add_argument("--against", metavar="AGENT", help="the opponent; the agent takes each side in turn")
    for parser in (evaluate, tournament, sweep, tune, record):
        parser.add_argument("--episodes", metavar="N", type=whole_number, default=100, help="(default: 100)")
    for parser in (resume, reproduce, evaluate, tournament, exploit, watch, play, record, report, export, *of_games):
        parser.add_argument(
            "--allow-env", action="store_true", help="trust the code and files that a stranger's run names"
        )
    return top, choices.choices


def parse(words: list[str]) -> argparse.Namespace:
    top, commands = _commands()
    if words and words[0] in commands:
        arguments, unknown = commands[words[0]].parse_known_intermixed_args(words[1:])
        if words[0] in ("train", "sweep", "tune") and is_setting(arguments.subject):
            arguments.subject, arguments.settings = "auto", [arguments.subject, *arguments.settings]
        if unknown:
            flags = (flag.lstrip("-") for flag in commands[words[0]].flags if flag != "--help")
            hint = suggestion(unknown[0].lstrip("-"), flags).replace("mean ", "mean --")
            if any(
                unknown[0].partition("=")[0] in other.flags for name, other in commands.items() if name not in GAMES
            ):
                hint = f" It is not one of the flags of {words[0]}."
            elif unknown[0].startswith("--") and "settings" in arguments:
                hint = hint or f" A setting is written {unknown[0][2:].partition('=')[0]}=VALUE."
            raise InputError(f"Unknown argument {unknown[0]}.{hint}")
        for key in (word.partition("=")[0].replace("_", "-") for word in getattr(arguments, "settings", ())):
            if f"--{key}" in commands[words[0]].flags:
                raise InputError(f"{key} is a flag, not a setting. Did you mean --{key}?")
        return argparse.Namespace(command=words[0], **vars(arguments))
    if words and not words[0].startswith("-"):
        raise InputError(f"Unknown command {words[0]}.{suggestion(words[0], commands)} See scrimmage --help.")
    if top.parse_args(words).version:
        print("scrimmage", scrimmage.__version__)
    else:
        top.print_help()
    top.exit()
