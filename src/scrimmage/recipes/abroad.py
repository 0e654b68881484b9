"""Workshops on other machines: a Ray node, which trusts the learner, and a volunteer, which does not."""

import atexit
import pickle
import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from scrimmage.core import formats
from scrimmage.core.arguments import passed
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Job, Result
from scrimmage.core.spec import Spec
from scrimmage.core.typed import merge
from scrimmage.engine.executors.process import pickled
from scrimmage.recipes import code, imports, sharing, sources, trust
from scrimmage.recipes.context import Context
from scrimmage.recipes.self_test import fingerprint
from scrimmage.recipes.worker import PROBE, RECHECK, Worker
from scrimmage.recipes.world_factory import USUALLY_PROBED, probed_steps


class _Abroad(Worker):
    def _set_up(self, context: Context, findings: dict[str, Any]) -> None:
        super()._set_up(context, findings)
        context.worlds.other_bits = fingerprint(self._settings, context) != findings["fingerprint"]

    def work(self, job: Job) -> Result:
        result = super().work(job)
        if self._ready(job).worlds.other_bits:
            result.inexact = "a worker's self-test gave other bits than the machine that began the run"
        return result


class RemoteWorker(_Abroad):
    """Brings the user's source files along."""

    def __init__(self, known: code.Code, device: str) -> None:
        super().__init__({}, device)
        self._sources = sources.gather(known)
        self._pickled = pickled(known)

    def _completed(self, values: dict[str, Any], withheld: list[str]) -> tuple[dict[str, Any], code.Code]:
        return values, self._unpacked

    @cached_property
    def _unpacked(self) -> code.Code:
        folder = Path(tempfile.mkdtemp(prefix="scrimmage-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, text in self._sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text)
        sys.path.append(str(folder))
        known: code.Code = pickle.loads(self._pickled)
        for name in known:
            file = code.file_for(name, known[name])
            # A node that has the very same files uses them, along with any data that lies beside them.
            place = file.parent if file else getattr(known[name], "folder", None)
            if place and not sources.are_in(place, self._sources):
                known[name] = imports.located(name, folder)
        return known


class Guest(_Abroad):
    """Runs only what is built in, registered or allowed here, and checks each job as a trainer checks a result."""

    def __init__(self, allowed: list[str], device: str, supplied: dict[str, Any] | None = None) -> None:
        """`supplied` holds the settings that the trainer withholds."""
        super().__init__({}, device)
        self._allowed = allowed
        self._supplied = supplied or {}

    def _completed(self, values: dict[str, Any], withheld: list[str]) -> tuple[dict[str, Any], code.Code]:
        sharing.require_supplied(withheld, self._supplied, "A volunteer's job")
        if unasked := passed(self._supplied).keys() - withheld:
            raise InputError(f"The trainer does not withhold {unasked.pop()}. Leave it out.")
        known: code.Code = {}
        for name in code.named_in(values, code.WORKERS_CODE):
            if not (own := next((own for own in self._allowed if code.is_copy(own, name)), None)):
                raise InputError(f"The run needs the code {name!r}. If you trust a copy, add --allow-env FILE.py:NAME.")
            known[name] = own
        env = str(values.get("env"))
        trust.require_plain_arguments(values, env in known or env in self._allowed, f"--allow-env {env}")
        return merge(values, self._supplied), known | code.named_in(self._supplied)

    def _set_up(self, context: Context, findings: dict[str, Any]) -> None:
        own = context.worlds.probe(probed_steps(min(self._settings.steps, USUALLY_PROBED)))
        claimed = msgspec.convert(findings["spec"], Spec)
        if not own.suits(claimed) or claimed.saves > own.saves or claimed.kind != own.kind:
            raise InputError(f"{self._settings.env} has other spaces or agents here than on the trainer.")
        super()._set_up(context, findings)

    def work(self, job: Job) -> Result:
        if job.kind in (PROBE, RECHECK) or not job.setup or not job.setup.meta["findings"]:
            raise InputError("The trainer sent a job that is not for volunteers.")
        if job.setup.meta["format"] < formats.WIRE:
            raise InputError("The trainer has an older scrimmage. It and its volunteers need the same version.")
        self._ready(job)
        self._training.check_job(job)
        return msgspec.structs.replace(super().work(job), files={})  # which are this computer's own business
