"""Each command calls the Python API, and returns its result as data and as text."""

from argparse import Namespace

import msgspec

import scrimmage
from scrimmage.cli.parser import GAMES
from scrimmage.cli.words import Outcome, flags_in, grid_in, is_setting, settings_in
from scrimmage.core.errors import InputError
from scrimmage.reporting import results
from scrimmage.reporting.text import columns


def train(arguments: Namespace) -> Outcome:
    run = scrimmage.train(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(run, results.run(run))


def resume(arguments: Namespace) -> Outcome:
    run = scrimmage.resume(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(run, results.run(run))


def reproduce(arguments: Namespace) -> Outcome:
    found = scrimmage.reproduce(arguments.subject, **flags_in(arguments))
    return Outcome(found, results.reproduction(found), 0 if found.identical else 1)


def join(arguments: Namespace) -> Outcome:
    contribution = scrimmage.join(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(contribution, "The run has finished. You " + results.contribution(contribution) + ".")


def token(arguments: Namespace) -> Outcome:
    if arguments.subject == "list":
        issued = scrimmage.list_tokens()
        rows = [(name, "trusted" if trusted else "audited") for name, trusted in issued.items()]
        return Outcome({"tokens": issued}, columns(rows) or "No tokens are issued.")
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
    evaluation = scrimmage.evaluate(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(evaluation, results.evaluation(evaluation))


def tournament(arguments: Namespace) -> Outcome:
    words = arguments.subject
    settings = [word for word in words if is_setting(word.removesuffix(":latest"))]
    players = [word for word in words if word not in settings]
    table = scrimmage.tournament(players, settings_in(settings), **flags_in(arguments))
    return Outcome(table, results.tournament(table))


def exploit(arguments: Namespace) -> Outcome:
    found = scrimmage.exploit(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(found, results.exploitation(found))


def sweep(arguments: Namespace) -> Outcome:
    found = scrimmage.sweep(arguments.subject, grid_in(arguments.settings), **flags_in(arguments))
    return Outcome(found, results.comparison(found), int(any(None in row.scores for row in found.rows)))


def tune(arguments: Namespace) -> Outcome:
    found = scrimmage.tune(arguments.subject, grid_in(arguments.settings), **flags_in(arguments))
    return Outcome(found, results.tuning(found))


def watch(arguments: Namespace) -> Outcome:
    written = scrimmage.watch(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(written, results.written(written))


def play(arguments: Namespace) -> Outcome:
    game = scrimmage.play(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(game, results.game(game))


def record(arguments: Namespace) -> Outcome:
    recorded = scrimmage.record(arguments.subject, settings_in(arguments.settings), **flags_in(arguments))
    return Outcome(recorded, results.recorded(recorded))


def report(arguments: Namespace) -> Outcome:
    written = scrimmage.report(*arguments.subject, **flags_in(arguments))
    return Outcome(written, results.written(written))


def export(arguments: Namespace) -> Outcome:
    written = scrimmage.export(arguments.subject, **flags_in(arguments))
    return Outcome(written, results.written(written))


def check(arguments: Namespace) -> Outcome:
    found = scrimmage.check(arguments.subject.removeprefix("env="), settings_in(arguments.settings))
    return Outcome(found, results.checkup(found), 0 if found.valid else 1)


def recipes(arguments: Namespace) -> Outcome:
    from scrimmage.recipes import code, files, parameters
    from scrimmage.recipes.catalogue import RECIPES

    if not arguments.subject:
        summaries = {name: files.summary(name) for name in RECIPES}
        return Outcome({"recipes": summaries}, columns(list(summaries.items())))
    values = files.read(arguments.subject)
    values |= parameters.settled(values, code.named_in(values))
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
    "exploit": exploit,
    "sweep": sweep,
    "tune": tune,
    "watch": watch,
    "play": play,
    "record": record,
    "report": report,
    "export": export,
    "check": check,
    "recipes": recipes,
    **{name: game.run for name, game in GAMES.items()},
}
