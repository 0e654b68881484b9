"""What a worker runs: it builds the algorithm that a job's setup describes, and has it do the job."""

import json
import threading
from functools import cached_property
from typing import Any

import msgspec

from scrimmage.arena.referee import Referee
from scrimmage.core import formats
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job, Result
from scrimmage.core.settings import Settings
from scrimmage.core.spec import Spec
from scrimmage.recipes import code, files, sharing
from scrimmage.recipes.self_test import fingerprint
from scrimmage.recipes.stage import Stage, probed_steps
from scrimmage.recipes.user_files import Reads

PROBE, RECHECK = "probe", "recheck"  # the first and the last job of a run


def setup_of(settings: Settings, findings: dict[str, Any] | None) -> Blob:
    """`findings` are the probe's: the `spec`, the `trace`, and the self-test's `fingerprint` where the run began."""
    # As text, because a blob sorts its keys and the order of env_args may matter to an environment.
    text = json.dumps(msgspec.to_builtins(settings))
    return Blob.of({}, {"format": formats.WIRE, "settings": text, "findings": findings})


def course_of(settings: Settings, stage: Stage, findings: dict[str, Any]) -> Referee:
    stage.adopt(msgspec.convert(findings["spec"], Spec), findings["trace"])
    return Referee(stage.algorithm(settings.algorithm)(settings, stage), settings, stage)


class Workshop:
    def __init__(self, known: code.Code, device: str = "cpu") -> None:
        self._code, self._device = known, device
        self._stage: Stage | None = None
        self._staging = ""  # the settings that the stage was made for
        self._setup = ""

    @cached_property
    def _reads(self) -> Reads:
        return Reads()

    def work(self, job: Job) -> Result:
        if job.kind == PROBE:
            self._reads = Reads()  # a new run has heard of no file yet
        with self._reads.watching():
            stage = self._ready(job)
            self._reads.only_code = stage.is_compiled  # what else is read there is our own doing
            if job.kind == PROBE:
                result = self._probe(stage)
            else:
                result = Result() if job.kind == RECHECK else self._course.work(job)
                result.inexact = result.inexact or stage.recheck(last=job.kind == RECHECK)
        result.files = self._reads.news()
        return result

    def _probe(self, stage: Stage) -> Result:
        spec = stage.probe(probed_steps(self._settings.steps))
        findings = {"spec": spec, "trace": stage.trace, "fingerprint": fingerprint(self._settings, stage)}
        found = msgspec.to_builtins({"findings": findings, "origin": stage.origin(), "remarks": stage.remarks})
        if not spec.one_instance:
            stage.close()  # so that every lane begins with new instances, and what these write as they close is seen
        self._reads.disown_changed()
        return Result(metrics=found)

    def _ready(self, job: Job) -> Stage:
        assert job.setup
        if not self._stage or job.setup.name != self._setup:
            formats.refuse_newer("The trainer's job", job.setup.meta["format"], formats.WIRE)
            values = json.loads(job.setup.meta["settings"])
            known = self._code_for(values)
            values["env_args"] |= self._supplied(job.setup.meta.get("withheld", []))
            self._settings = files.parse(values, known)
            staging = json.dumps(
                [
                    values.get(name)
                    for name in (*code.WORKERS_CODE, "env_args", "episode_cap", "mask", "keep_normalizers")
                ]
            )
            if not self._stage or self._staging != staging:
                self.close()
                self._staging, self._stage = staging, Stage(self._settings, known, self._device)
            if findings := job.setup.meta["findings"]:
                self._set_up(self._stage, findings)
            self._setup = job.setup.name
        return self._stage

    def _code_for(self, values: dict[str, Any]) -> code.Code:
        return self._code

    def _supplied(self, withheld: list[str]) -> dict[str, Any]:
        return {}

    def _set_up(self, stage: Stage, findings: dict[str, Any]) -> None:
        self._course = course_of(self._settings, stage, findings)

    def close(self) -> None:
        if self._stage:
            self._stage.close()
        self._stage = None


class Inspector(Workshop):
    """On the trainer: checks volunteers' results, from any thread. It makes no environment."""

    def __init__(self, known: code.Code) -> None:
        super().__init__(known)
        self._lock = threading.Lock()

    def _course_for(self, job: Job) -> Referee:
        with self._lock:
            self._ready(job)
            return self._course

    def check_result(self, job: Job, result: Result) -> None:
        self._course_for(job).check_result(job, result)

    def shown(self, setup: Blob) -> Blob:
        """A job's setup as volunteers get it."""
        settings, withheld = sharing.shared(values := json.loads(setup.meta["settings"]))
        settings["encoder"] = code.anonymous(values["encoder"])  # as in the agent's design
        return Blob.of({}, setup.meta | {"settings": json.dumps(settings), "withheld": withheld})

    def agrees(self, job: Job, claim: Result, replay: Result) -> bool:
        return self._course_for(job).agrees(claim, replay)
