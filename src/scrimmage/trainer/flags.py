"""Flags say where and how a run is computed. None of them but the device changes its result."""

import dataclasses
import os
import re
from typing import Annotated, Any

from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.core.typed import Typed, about
from scrimmage.engine.executors.process import IN_WORKER
from scrimmage.engine.folder import DEVICE

Amount = Annotated[float, about("", ge=0, le=10**6)]


class WorkerFlags(Typed):
    workers: Annotated[int, about("Worker processes, or Ray actors.", ge=0, le=4096)] | None = None
    device: Annotated[str, about("Where networks compute.")] | None = None
    patience: Annotated[float, about("Seconds without progress after which a worker is replaced.", gt=0)] = 20.0
    quiet: Annotated[bool, about("Show no progress.")] = False

    def __post_init__(self) -> None:
        if self.device is not None and not re.fullmatch(DEVICE, self.device):
            raise InputError(f"The device is {self.device!r}, but must be cpu, cuda, cuda:N or mps.")


class Flags(WorkerFlags):
    checkpoint_every: Annotated[float, about("Seconds between checkpoints.", ge=0)] = 10.0
    ray: Annotated[str, about("local, auto, or a cluster's address.")] | None = None
    resources: Annotated[dict[str, dict[str, Amount]], about("What each kind of job asks of Ray.")] = dataclasses.field(
        default_factory=dict
    )
    listen: Annotated[str, about("HOST:PORT for volunteers.")] | None = None
    audit: (
        Annotated[float, about("Share of volunteers' results that are redone. auto: all are confirmed.", ge=0, le=1)]
        | None
    ) = None
    lease_seconds: Annotated[float, about("Silence after which a volunteer's job is reissued.", gt=0, le=10**6)] = 10.0
    tls_cert: Annotated[str, about("A PEM certificate chain.")] | None = None
    tls_key: Annotated[str, about("Its private key, if that is in another file.")] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for needed, names in {
            "ray": ["resources"],
            "listen": ["audit", "lease_seconds", "tls_cert"],
            "tls_cert": ["tls_key"],
        }.items():
            for name in names:
                if not getattr(self, needed) and getattr(self, name) not in ({}, getattr(Flags, name, None)):
                    raise InputError(f"{dashed(name)} has no effect without {dashed(needed)}.")
        if self.ray and self.workers == 0:
            raise InputError("With --ray, --workers counts actors, and must be at least 1.")


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def take_flags(options: dict[str, Any]) -> Flags:
    """Takes the flags out of some keywords, which leaves the settings."""
    if os.environ.get(IN_WORKER):
        raise InputError("The environment's file starts training when imported. Put that under a __main__ guard.")
    given = {name: options.pop(name) for name in typed.fields(Flags) if name in options}
    return typed.parse(Flags, {name: value for name, value in given.items() if value is not None})
