"""Flags say where and how a run is computed. None of them but the device changes its result."""

import re
from typing import Annotated

from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Executor, Workshop
from scrimmage.core.settings import Settings, Typed, about
from scrimmage.core.shards import cores
from scrimmage.engine.executors.inline import Inline
from scrimmage.engine.executors.pool import Pool
from scrimmage.engine.executors.processes import Processes
from scrimmage.recipes.catalogue import WORLDS

SHORT_RUN = 2_000_000  # steps of a compiled world, which are over before workers would have paid for their start


class Flags(Typed):
    workers: Annotated[int, about("Worker processes.", ge=0, le=1024)] | None = None
    device: Annotated[str, about("Where the learner computes.")] | None = None
    checkpoint_every: Annotated[float, about("Seconds between checkpoints.", ge=0)] = 10.0
    patience: Annotated[float, about("Seconds without progress after which a worker is replaced.", gt=0)] = 20.0
    quiet: Annotated[bool, about("Show no progress.")] = False

    def __post_init__(self) -> None:
        if self.device is not None and not re.fullmatch(r"cpu|cuda(:\d{1,2})?", self.device):
            raise InputError(f"The device is {self.device!r}, but must be cpu, cuda or cuda:N.")


def open_executor(flags: Flags, settings: Settings, workshop: Workshop) -> Executor:
    workers = flags.workers
    if workers is None:
        short = settings.env in WORLDS and settings.steps <= SHORT_RUN
        workers = 0 if short else min(cores(), getattr(settings, "lanes", None) or 4)
    if not workers:
        return Inline(workshop)
    pool = Pool()
    pool.crews.append(Processes(pool, workshop, workers, flags.patience))
    return pool
