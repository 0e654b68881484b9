"""What a worker runs: it builds the algorithm that a job's setup describes, and has it do the job."""

import json
from typing import Any

import msgspec

from scrimmage.arena.referee import Referee
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job, Result
from scrimmage.core.settings import Settings
from scrimmage.core.spec import Spec
from scrimmage.recipes import code, files
from scrimmage.recipes.catalogue import ALGORITHMS
from scrimmage.recipes.stage import Stage

PROBE = "probe"


def setup_of(settings: Settings, spec: Spec | None) -> Blob:
    # As text, because a blob sorts its keys and the order of env_args may matter to an environment.
    return Blob.of({}, {"settings": json.dumps(msgspec.to_builtins(settings)), "spec": msgspec.to_builtins(spec)})


def course_of(settings: Settings, stage: Stage) -> Referee:
    return Referee(ALGORITHMS[settings.algorithm][1](settings, stage), settings, stage)


class Workshop:
    def __init__(self, known: code.Code) -> None:
        self._code = known
        self._stage: Stage | None = None
        self._environment: Any = None
        self._setup = ""

    def work(self, job: Job) -> Result:
        assert job.setup
        if job.setup.name != self._setup:
            self._set_up(job.setup)
        assert self._stage
        if job.kind == PROBE:
            return Result(metrics={"spec": msgspec.to_builtins(self._stage.probe())})
        return self._course.work(job)

    def _set_up(self, setup: Blob) -> None:
        settings = files.parse(json.loads(setup.meta["settings"]))
        if not self._stage or self._environment != (settings.env, settings.env_args):
            self.close()
            self._stage, self._environment = Stage(settings, self._code), (settings.env, settings.env_args)
        if setup.meta["spec"]:
            self._stage.spec = msgspec.convert(setup.meta["spec"], Spec)
            self._course = course_of(settings, self._stage)
        self._setup = setup.name

    def close(self) -> None:
        if self._stage:
            self._stage.close()
        self._stage, self._setup = None, ""
