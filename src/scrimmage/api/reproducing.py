"""Redoing a run from its settings, and comparing it round by round."""

import logging
import os
from contextlib import ExitStack, closing
from typing import Any

import msgspec

from scrimmage.api.naming import name_code, with_players_code
from scrimmage.core.errors import DamageError, InputError
from scrimmage.core.formats import JOURNAL
from scrimmage.engine.folder import RunFolder
from scrimmage.engine.interrupts import Interrupts
from scrimmage.recipes import agents, files
from scrimmage.recipes.context import Context
from scrimmage.reporting.logs import read_journal
from scrimmage.trainer import machine
from scrimmage.trainer.executors import open_executor
from scrimmage.trainer.flags import take_flags
from scrimmage.trainer.records import changes_on_disk
from scrimmage.trainer.runner import Runner, probe, settings_at

log = logging.getLogger("scrimmage")


class Reproduction(msgspec.Struct, frozen=True):
    identical: bool
    rounds: int  # that came out the same
    first_difference: int | None  # the round after which the weights first differ
    digest: str  # of the weights after the last round that was redone
    recorded: str  # what the run recorded for it


def reproduce(run: str | os.PathLike[str], /, *, allow_env: bool = False, **options: Any) -> Reproduction:
    """Redoes a run up to its last checkpoint, and writes nothing. It takes `workers`, `ray` and the like.

    An `env` or `encoder` that was a callable is passed again.
    """
    flags = take_flags(options)
    folder = RunFolder(run)
    record = folder.record()
    summary = folder.checkpoints.read(dict)
    named, known = name_code(options, record.settings)
    if other := [name for name in named if named[name] != record.settings.get(name)] + ["listen"] * bool(flags.listen):
        raise InputError(f"A run is redone as it was, on trusted workers, so reproduce takes no {other[0]}.")
    if not summary:
        raise InputError(f"{folder.path} has no checkpoint yet.")
    if flags.device:
        history = [msgspec.structs.replace(change, device=flags.device) for change in record.history]
        record = msgspec.structs.replace(record, history=history)
    known = with_players_code(record.settings, agents.trusted_code(folder, allow_env) | known, fresh=True)
    here = machine.describe(record.at(0).device, bool(flags.ray))
    settings = files.parse(record.current_settings(), known)
    journal = read_journal(folder.path)
    entry = dict[str, Any]()

    with ExitStack() as stack:
        stack.enter_context(Interrupts())
        stack.enter_context(machine.borrowed_process())
        context = stack.enter_context(closing(Context(settings, known)))
        executor = stack.enter_context(open_executor(flags, [settings], known, None))
        findings = probe(settings_at(record, 0, context), executor, record.at(0).device).findings
        differences = machine.differences(record.history[0].machine, here, findings["portable"])
        differences += [text for change in record.history for text in change.differences]
        if differences := differences + changes_on_disk(record, known):
            log.warning("The bits may differ from the run's: %s.", "; ".join(differences))
        runner = Runner(record, context, executor, findings, taken=lambda _: entry.get("taken", []))
        if changed := [name for name, then in summary["sources"].items() if runner.sources.get(name) != then]:
            raise InputError(f"This run cannot be redone: it began from {changed[0]}, which has changed since.")
        digest = runner.training.agent().name
        for round in range(summary["round"]):
            entry = next(journal, dict[str, Any]())
            if entry.get("round") != round:
                raise DamageError(f"{folder.path / JOURNAL} has no entry for round {round}.")
            runner.advance()
            digest = runner.training.agent().name
            if digest != entry.get("digest"):
                return Reproduction(False, round, round, digest, entry.get("digest", ""))
    same = digest == summary["latest"]
    return Reproduction(same, summary["round"], None if same else summary["round"], digest, summary["latest"])
