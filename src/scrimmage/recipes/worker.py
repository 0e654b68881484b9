"""What a worker runs: it builds the algorithm that a job's setup describes, and has it do the job."""

import json
import threading
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from scrimmage.core import formats
from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Job, Result
from scrimmage.core.settings import OF_ENVIRONMENT, Settings
from scrimmage.core.spec import Spec
from scrimmage.evaluation.evaluator import Evaluator
from scrimmage.recipes import code, files, sharing
from scrimmage.recipes.context import Context
from scrimmage.recipes.self_test import fingerprint, is_portable
from scrimmage.recipes.user_files import Reads
from scrimmage.recipes.world_factory import USUALLY_PROBED, probed_steps

PROBE, RECHECK = "probe", "recheck"  # the first and the last job of a run
# The settings that a context reads.
_OF_CONTEXT = *OF_ENVIRONMENT, "encoder", "algorithm", "curriculum", "eval_env", "eval_env_args", "eval_wrappers"


def setup_of(settings: Settings, findings: dict[str, Any] | None, device: str = "cpu") -> Blob:
    """`findings` are the probe's: the `spec`, the `trace`, and the self-test's `fingerprint` where the run began."""
    # As text, because a blob sorts its keys and the order of env_args may matter to an environment.
    text = json.dumps(msgspec.to_builtins(settings))
    return Blob.of({}, {"format": formats.WIRE, "settings": text, "findings": findings, "device": device})


def training_of(settings: Settings, context: Context, findings: dict[str, Any]) -> Evaluator:
    context.worlds.adopt(msgspec.convert(findings["spec"], Spec), findings["trace"])
    if settings.scores_elsewhere:
        context.for_evaluation.worlds.adopt(msgspec.convert(findings["eval_spec"], Spec), [])
    return Evaluator(context.algorithm(settings.algorithm)(settings, context), settings, context)


def _eval_spec(context: Context) -> Spec:
    spec = context.for_evaluation.worlds.probe(USUALLY_PROBED)
    if refusals := context.for_evaluation.worlds.remarks.refusals:
        raise InputError(f"In the environment for evaluations: {' '.join(refusals)}")
    if not spec.suits(context.spec):
        raise InputError(
            f"In training an agent {context.spec.roles[0]}, but in evaluations it {spec.roles[0]}. "
            "They need the same spaces and agents. See eval_env, eval_env_args and eval_wrappers."
        )
    return spec if context.for_evaluation.worlds.is_built_in else replace(spec, roles=context.spec.roles)


class Worker:
    def __init__(self, known: code.Code, device: str | None = None) -> None:
        """Without a `device` of its own, it uses the run's."""
        self._code = known
        self._device = device
        self._context: Context | None = None
        self._context_key = ""  # the settings that the context was made for
        self._setup = ""

    @cached_property
    def _reads(self) -> Reads:
        return Reads()

    def work(self, job: Job) -> Result:
        if job.kind == PROBE:
            self._reads = Reads()  # a new run has heard of no file yet
        with self._reads.watching():
            context = self._ready(job)
            self._reads.only_code = context.worlds.is_built_in  # what else is read there is our own doing
            if job.kind == PROBE:
                result = self._probe(context)
            else:
                result = Result() if job.kind == RECHECK else self._training.work(job)
                result.inexact = result.inexact or context.worlds.recheck(last=job.kind == RECHECK)
        result.files = self._reads.news()
        return result

    def _probe(self, context: Context) -> Result:
        spec = context.worlds.probe(probed_steps(self._settings.steps))
        findings = {
            "spec": spec,
            "trace": context.worlds.trace,
            "fingerprint": fingerprint(self._settings, context),
            "portable": is_portable(self._settings, context),
        }
        if self._settings.scores_elsewhere:
            findings["eval_spec"] = _eval_spec(context)
        found = msgspec.to_builtins(
            {"findings": findings, "origin": context.worlds.origin(), "remarks": context.worlds.remarks}
        )
        if not spec.one_instance:
            context.close()  # so that every lane begins with new instances, and what these write as they close is seen
        self._reads.disown_changed()
        return Result(metrics=found)

    def _ready(self, job: Job) -> Context:
        assert job.setup
        if not self._context or job.setup.name != self._setup:
            formats.refuse_newer("The trainer's job", job.setup.meta["format"], formats.WIRE)
            values = json.loads(job.setup.meta["settings"])
            values, known = self._completed(values, job.setup.meta.get("withheld", []))
            self._settings = files.parse(values, known)
            device = self._device or job.setup.meta.get("device", "cpu")
            context_key = json.dumps([device, *map(values.get, _OF_CONTEXT), *code.named_in(values, code.PLAYERS)])
            if not self._context or self._context_key != context_key:
                self.close()
                self._context_key = context_key
                self._context = Context(self._settings, known, device)
            if findings := job.setup.meta["findings"]:
                self._set_up(self._context, findings)
            self._setup = job.setup.name
        return self._context

    def _completed(self, values: dict[str, Any], withheld: list[str]) -> tuple[dict[str, Any], code.Code]:
        """A job's settings as they are used here, and the code for them."""
        return values, self._code

    def _set_up(self, context: Context, findings: dict[str, Any]) -> None:
        self._training = training_of(self._settings, context, findings)

    def close(self) -> None:
        if self._context:
            self._context.close()
        self._context = None


class ResultChecker(Worker):
    """On the trainer: checks volunteers' results, from any thread. It makes no environment."""

    def __init__(self, known: code.Code) -> None:
        super().__init__(known, "cpu")
        self._lock = threading.Lock()

    def _training_for(self, job: Job) -> Evaluator:
        with self._lock:
            self._ready(job)
            return self._training

    def check_result(self, job: Job, result: Result) -> None:
        self._training_for(job).check_result(job, result)

    def shown(self, setup: Blob) -> Blob:
        """A job's setup as volunteers get it."""
        settings, withheld = sharing.shared(values := json.loads(setup.meta["settings"]))
        named = "encoder", "algorithm", *(key for key in code.PLAYERS if code.names_code(key, values.get(key)))
        settings |= {name: code.anonymous(values[name]) for name in named}  # as an agent has them
        return Blob.of({}, setup.meta | {"settings": json.dumps(settings), "withheld": withheld})

    def agrees(self, job: Job, claim: Result, replay: Result) -> bool:
        return self._training_for(job).agrees(claim, replay)
