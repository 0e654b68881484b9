"""Each command calls the Python API, and returns its result as data and as text."""

import contextlib
import os
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

import scrimmage
from scrimmage.core.errors import InputError
from scrimmage.core.settings import literal
from scrimmage.views import results


class Outcome(NamedTuple):
    data: Any  # None if the command has done its own talking
    text: str
    status: int = 0


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"{word!r} is not a setting. Write KEY=VALUE, with no spaces around the =.")
        yield key, text


def _value(key: str, text: str) -> Any:
    return literal(text) if key.startswith(("env_args", "env-args")) else text


def _settings(words: list[str]) -> dict[str, Any]:
    return {key: _value(key, text) for key, text in _pairs(words)}


def _alternatives(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(r"\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        depth += (token in "[({") - (token in "])}")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _flags(arguments: Namespace) -> dict[str, Any]:
    flags = {
        key: value
        for key, value in vars(arguments).items()
        if key not in ("command", "subject", "settings", "json", "output")
    }
    if words := flags.get("resources"):
        flags["resources"] = {}
        for kind, _, amounts in (word.partition(":") for word in words):
            flags["resources"][kind] = {name: literal(text) for name, text in _settings(amounts.split(",")).items()}
    return flags


def train(arguments: Namespace) -> Outcome:
    run = scrimmage.train(arguments.subject, _settings(arguments.settings), **_flags(arguments))
    return Outcome(run, results.run(run))


def resume(arguments: Namespace) -> Outcome:
    run = scrimmage.resume(arguments.subject, _settings(arguments.settings), **_flags(arguments))
    return Outcome(run, results.run(run))


def reproduce(arguments: Namespace) -> Outcome:
    found = scrimmage.reproduce(arguments.subject, **_flags(arguments))
    return Outcome(found, results.reproduction(found), 0 if found.identical else 1)


def join(arguments: Namespace) -> Outcome:
    contribution = scrimmage.join(arguments.subject, **_flags(arguments))
    return Outcome(contribution, "The run has finished. You " + results.contribution(contribution) + ".")


def token(arguments: Namespace) -> Outcome:
    if arguments.subject == "list":
        issued = scrimmage.list_tokens()
        rows = [(name, "trusted" if trusted else "audited") for name, trusted in issued.items()]
        return Outcome({"tokens": issued}, results.columns(rows) or "No tokens are issued.")
    if not arguments.name:
        raise InputError(f"Say whose token: scrimmage token {arguments.subject} NAME")
    if arguments.subject == "issue":
        secret = scrimmage.issue_token(arguments.name, trusted=arguments.trusted)
        return Outcome({"name": arguments.name, "token": secret}, secret)
    scrimmage.revoke_token(arguments.name)
    return Outcome({"revoked": arguments.name}, f"The token {arguments.name} is revoked.")


def info(arguments: Namespace) -> Outcome:
    run = scrimmage.info(arguments.subject)
    return Outcome(run, results.run(run) + "\n" + results.settings(run))


def evaluate(arguments: Namespace) -> Outcome:
    evaluation = scrimmage.evaluate(arguments.subject, _settings(arguments.settings), **_flags(arguments))
    return Outcome(evaluation, results.evaluation(evaluation))


def tournament(arguments: Namespace) -> Outcome:
    words = arguments.subject
    settings = [
        word for word in words if re.match(r"[\w.-]+=", word) and not os.path.exists(word.removesuffix(":latest"))
    ]
    players = [word for word in words if word not in settings]
    table = scrimmage.tournament(players, _settings(settings), **_flags(arguments))
    return Outcome(table, results.tournament(table))


def sweep(arguments: Namespace) -> Outcome:
    grid = {key: [_value(key, own) for own in _alternatives(text)] for key, text in _pairs(arguments.settings)}
    found = scrimmage.sweep(arguments.subject, grid, **_flags(arguments))
    return Outcome(found, results.comparison(found), int(any(None in row.scores for row in found.rows)))


def watch(arguments: Namespace) -> Outcome:
    written = scrimmage.watch(arguments.subject, _settings(arguments.settings), **_flags(arguments))
    return Outcome(written, results.written(written))


def play(arguments: Namespace) -> Outcome:
    game = scrimmage.play(arguments.subject, _settings(arguments.settings), **_flags(arguments))
    return Outcome(game, results.game(game))


def report(arguments: Namespace) -> Outcome:
    written = scrimmage.report(*arguments.subject, **_flags(arguments))
    return Outcome(written, results.written(written))


def export(arguments: Namespace) -> Outcome:
    written = scrimmage.export(arguments.subject, **_flags(arguments))
    return Outcome(written, results.written(written))


def check(arguments: Namespace) -> Outcome:
    found = scrimmage.check(arguments.subject.removeprefix("env="), _settings(arguments.settings))
    return Outcome(found, results.checkup(found), 0 if found.valid else 1)


def maze(arguments: Namespace) -> Outcome:
    flags = _flags(arguments)
    found = scrimmage.solve_maze(flags.pop("map"), **flags)
    if isinstance(found, scrimmage.Throughput):
        return Outcome(found, results.throughput(found))
    return Outcome(found, results.solution(found), 0 if found.solved else 1)


def survival(arguments: Namespace) -> Outcome:
    flags = _flags(arguments)
    found = scrimmage.study_survival(flags.pop("agent"), _settings(arguments.settings), **flags)
    return Outcome(found, results.study(found))


def mahjong(arguments: Namespace) -> Outcome:
    action, names, flags = arguments.subject, arguments.names, {"seat": arguments.seat, "agent": arguments.agent}
    flags = {name: value for name, value in flags.items() if value is not None}
    if extra := flags.keys() - {"stats": (), "bot": ("seat",), "review": flags}[action]:
        raise InputError(f"mahjong {action} takes no --{min(extra)}.")
    if action == "stats":
        found = scrimmage.mahjong_stats(*names)
        return Outcome(found, results.mahjong_stats(found))
    if len(names) > 1:
        raise InputError(
            f"mahjong {action} takes one {'agent' if action == 'bot' else 'log'}, but was given {len(names)}."
        )
    if action == "bot":
        with contextlib.suppress(BrokenPipeError):
            scrimmage.mahjong_bot(names[0], replies=arguments.output.buffer, allow_env=arguments.allow_env, **flags)
        return Outcome(None, "")
    if "seat" not in flags:
        raise InputError("Say whose decisions to review: add --seat N, from 0 to 3.")
    review = scrimmage.mahjong_review(names[0], allow_env=arguments.allow_env, **flags)
    return Outcome(review, results.review(review))


def recipes(arguments: Namespace) -> Outcome:
    from scrimmage.recipes import code, files
    from scrimmage.recipes.catalogue import RECIPES

    if not arguments.subject:
        summaries = {name: files.summary(name) for name in RECIPES}
        return Outcome({"recipes": summaries}, results.columns(list(summaries.items())))
    values = files.read(arguments.subject)
    settings = files.parse(values, code.named_in(values))
    heading = f"# {files.summary(arguments.subject)}\n\n" if arguments.subject in RECIPES else ""
    return Outcome(
        {"name": arguments.subject, "settings": msgspec.to_builtins(settings)}, heading + files.write(settings).rstrip()
    )


COMMANDS = {
    "train": train,
    "resume": resume,
    "reproduce": reproduce,
    "join": join,
    "token": token,
    "info": info,
    "eval": evaluate,
    "tournament": tournament,
    "sweep": sweep,
    "watch": watch,
    "play": play,
    "report": report,
    "export": export,
    "check": check,
    "recipes": recipes,
    "mahjong": mahjong,
    "maze": maze,
    "survival": survival,
}
