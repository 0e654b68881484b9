"""Lending this computer to someone's run, and the tokens that let people do so."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import msgspec

from scrimmage.api.naming import name_code
from scrimmage.core import typed
from scrimmage.core.computer import cores
from scrimmage.core.errors import InputError, missing_extra
from scrimmage.core.jobs import Job, Result
from scrimmage.core.settings import Settings
from scrimmage.core.spec import Spec
from scrimmage.engine.executors.process import Process, pickled
from scrimmage.engine.executors.volunteers import tokens
from scrimmage.engine.executors.volunteers.messages import Contribution
from scrimmage.engine.executors.worker_pool import WorkerPool
from scrimmage.engine.interrupts import Interrupts
from scrimmage.recipes import code
from scrimmage.recipes.abroad import Guest
from scrimmage.reporting import results
from scrimmage.reporting.placings import Placings
from scrimmage.trainer.flags import WorkerFlags

LINE_SECONDS = 5
SUPPLIED = "env_args", "eval_env_args", "curriculum", "wrappers", "eval_wrappers"


class _Scorer:
    """How the learner places in this computer's games, where a game has places."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._placings: Placings | None = None

    def note(self, job: Job, result: Result) -> None:
        if job.setup and "tallies" in result.metrics:
            points = msgspec.convert(job.setup.meta["findings"]["spec"], Spec).places
            self._placings = self._placings or Placings(points)
            self._placings.add(result.metrics["tallies"][: len(points)])
            self.lines = self._placings.lines()


def join(
    url: str,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    allow_env: str | Sequence[str] = (),
    tls_ca: str | None = None,
    **options: Any,
) -> Contribution:
    """Works for the trainer at `url` until its run ends, with the token in SCRIMMAGE_TOKEN.

    Keywords are `workers`, `device`, `patience` and `quiet`, and the `env_args` or other settings that the
    trainer withholds.
    """
    try:
        from scrimmage.engine.executors.volunteers.client import Trainer
    except ImportError:
        raise missing_extra("join", "serve") from None
    given = typed.merge(settings or {}, options)
    named = name_code({key: given.pop(key) for key in SUPPLIED if key in given})[0]
    supplied = {key: value for key, value in vars(typed.parse(Settings, named)).items() if key in named}
    flags = typed.parse(WorkerFlags, {name: value for name, value in given.items() if value is not None})
    if not (token := tokens.from_environment()):
        raise InputError(f"Set {tokens.VARIABLE} to the token that the run's owner gave you.")
    if flags.device not in (None, "cpu"):
        from scrimmage.nets.devices import find_device

        find_device(flags.device or "")
    allowed = [code.anchored(name) for name in ([allow_env] if isinstance(allow_env, str) else allow_env)]
    hire = partial(Process, pickled(Guest(allowed, flags.device or "cpu", supplied)))
    with Interrupts(), closing(Trainer(url, token, tls_ca)) as trainer:
        trainer.on_accepted = (scorer := _Scorer()).note
        names = [f"{trainer.session}-{n}" for n in range(cores() if flags.workers is None else flags.workers or 1)]
        with closing(WorkerPool(trainer, hire, names, flags.patience)):
            try:
                shown = 0
                shown_at = 0.0
                while not trainer.closed:
                    trainer.beat()
                    time.sleep(0.05)
                    if (
                        not flags.quiet
                        and trainer.contribution.jobs > shown
                        and time.monotonic() - shown_at > LINE_SECONDS
                    ):
                        shown = trainer.contribution.jobs
                        shown_at = time.monotonic()
                        print(results.contribution(trainer.contribution), *scorer.lines, sep="\n  ", file=sys.stderr)
            finally:
                trainer.closed = True
    if trainer.error:
        raise trainer.error
    if scorer.lines and not flags.quiet:
        print(*scorer.lines, sep="\n", file=sys.stderr)
    return trainer.contribution


def issue_token(name: str, *, trusted: bool = False) -> str:
    """A new token for any of this user's runs. It is shown only now: what is kept is its hash."""
    return tokens.issue(name, trusted)


def revoke_token(name: str) -> None:
    """Acts at once, also on runs in progress."""
    tokens.revoke(name)


def list_tokens() -> dict[str, bool]:
    """Each token's name, and whether it is trusted."""
    return dict(sorted((token.name, token.trusted) for token in tokens.issued().values()))
