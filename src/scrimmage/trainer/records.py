"""Keeping a run's record true: what it was trained with, and what has changed under it since."""

import contextlib
import tomllib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from scrimmage.core import formats
from scrimmage.core.checks import reading
from scrimmage.core.errors import ChangedError, DamageError, InputError
from scrimmage.core.spec import Spec
from scrimmage.engine.checkpoints import Summary
from scrimmage.engine.folder import Change, Environment, Record, RunFolder
from scrimmage.engine.store import read_text
from scrimmage.recipes import agents, code, files, identity, trust
from scrimmage.recipes.user_files import hash_of
from scrimmage.trainer import machine
from scrimmage.trainer.flags import Flags
from scrimmage.trainer.runner import Probed


def differing(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [key for key in {**then, **now} if then.get(key) != now.get(key)]


def refuse_edits(folder: RunFolder, record: Record, summary: Summary) -> None:
    """The checkpoint knows what it was trained with. In format 1 only the run's recipe does."""
    then = summary["settings"] or _recipe_of(folder, record)
    now = record.settings
    round = summary["round"]
    if round and summary["budget"] not in (record.at(round - 1).steps, record.at(round).steps):
        then = then | {"steps": summary["budget"]}
        now = now | {"steps": record.at(round).steps}
    if edited := differing(then, now):
        lines = [f"  {key}: {now.get(key)!r:.80} there, but it was {then.get(key)!r:.80}" for key in edited]
        advice = f"Put that back. Use resume for more steps, and fork={folder.path} for other settings."
        raise DamageError("\n".join([f"{folder.path / formats.RECORD} is damaged, or was edited:", *lines, advice]))


def _recipe_of(folder: RunFolder, record: Record) -> dict[str, Any]:
    written: dict[str, Any] = {}
    with contextlib.suppress(OSError, ValueError, RecursionError):
        written = tomllib.loads(read_text(folder.path / formats.RECIPE).decode())
    kept = {key: value for key, value in written.items() if key in record.settings and key not in ("steps", "env_args")}
    return record.settings | {
        key: None if value == "auto" != record.settings[key] else value for key, value in kept.items()
    }


def changed_error(folder: RunFolder, changes: list[str]) -> ChangedError:
    advice = (
        f"Train into another folder; with fork={folder.path} that starts from this run's weights. "
        "Or undo the change. Or carry on all the same with scrimmage resume, after which the run is not exact."
    )
    return ChangedError(
        "\n".join([f"The environment of {folder.path} has changed:", *map("  {}".format, changes), advice])
    )


def changes_on_disk(record: Record, known: code.Code) -> list[str]:
    return identity.changes(identity.as_found(record.environment, known))


class RecordKeeper:
    """Holds the record of a run that is being trained, and writes it when it has changed."""

    def __init__(self, folder: RunFolder, chosen: dict[str, Any], known: code.Code, flags: Flags) -> None:
        self._folder = folder
        self._chosen = chosen
        self._known = known
        self._written = stored = folder.record() if folder.holds_run() else None
        self.device = flags.device or (stored.history[-1].device if stored else "cpu")
        self._machine = machine.describe(self.device, bool(flags.ray or flags.listen))
        self._is_own = not stored or agents.is_own(stored)
        self._edited: set[str] = set()
        self.record = stored or Record(chosen, "", [self._change(0, [])], self._identify(identity.Origin(), []))
        if not stored:
            self.write()

    def _change(self, round: int, differences: list[str]) -> Change:
        return Change(round, self._chosen["steps"], self.device, self._machine, differences)

    def _identify(self, origin: identity.Origin, trace: list[int]) -> Environment:
        return identity.identify(self._chosen, self._known, self._folder.path, origin, trace)

    def changes(self, probed: Probed) -> list[str]:
        """In the environment. On another kind of machine it may round otherwise, which is no change."""
        found = changes_on_disk(self.record, self._known)
        if not machine.differences(self.record.history[-1].machine, self._machine):
            found += [identity.ACTS_OTHERWISE] * identity.acts_otherwise(
                self.record.environment.trace, probed.findings["trace"]
            )
        return found

    def begin(self, probed: Probed, round: int, findings: dict[str, Any] | None) -> None:
        """Notes what the rounds from this one on are trained with. `findings` are the checkpoint's."""
        last = self.record.history[-1]
        differences = self.changes(probed) if round else []
        if findings:
            _refuse_other_spaces(self._folder, findings, probed.findings)
            is_portable = probed.findings["portable"] and self.device == "cpu"
            then = last.machine | {"device": last.device}
            differences += machine.differences(then, self._machine | {"device": self.device}, is_portable)
            is_tested = is_portable or (findings["trace"] and probed.findings["trace"])
            if not differences and is_tested and findings["fingerprint"] != probed.findings["fingerprint"]:
                differences.append("this machine computes other bits")
        if differences or not round or last.machine != self._machine or last.steps != self._chosen["steps"]:
            self._add(self._change(round, differences))

        before = identity.as_found(self.record.environment, self._known) if round else Environment()
        kept = {path: hash for path in before.files if (hash := hash_of(path))}  # some are read only late in a run
        now = self._identify(probed.origin, probed.findings["trace"])
        now = replace(now, files=kept | now.files, written=before.written)
        self.record = replace(self.record, environment=identity.with_files(now, probed.files)[0])

    def _add(self, change: Change) -> None:
        """What was recorded for later rounds belongs to a checkpoint that has been lost."""
        history = self.record.history
        unseen = [text for own in history if own.round >= change.round > 0 for text in own.differences]
        change = replace(change, differences=list(dict.fromkeys([*unseen, *change.differences])))
        self.record = replace(self.record, history=[*(own for own in history if own.round < change.round), change])

    def note(self, files: Mapping[str, str], round: int) -> bool:
        """Takes what workers have read and written. Returns whether an edit has entered the run."""
        environment, edited = identity.with_files(self.record.environment, files)
        self.record = replace(self.record, environment=environment)
        if not (new := sorted(set(edited) - self._edited)):
            return False
        self._edited.update(new)
        self._add(self._change(round, [*map(identity.edit_of, new[: identity.MOST_NAMED])]))
        return True

    def write(self) -> None:
        record = self.record
        signature = trust.signature(record.settings, record.environment) if self._is_own else ""
        self.record = replace(record, signature=signature, format=formats.RUN)
        if self.record != self._written:
            self._folder.write(self.record, files.write(files.parse(self._chosen, self._known)))
            self._written = self.record


def _refuse_other_spaces(folder: RunFolder, then: dict[str, Any], now: dict[str, Any]) -> None:
    with reading("The run's stored state"):
        before, spec = (msgspec.convert(findings["spec"], Spec) for findings in (then, now))
    if not spec.suits(before):
        raise InputError(
            f"The environment has other spaces or agents than {folder.path} was trained with. "
            f"There an agent {before.roles[0]}; now it {spec.roles[0]}. Undo the change, or train a new run."
        )
