"""A run's folder: its record of how it was started and changed, and the lock that one process holds."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from scrimmage.core import formats
from scrimmage.core.checks import reading
from scrimmage.core.errors import InputError
from scrimmage.core.formats import LOCK, RECIPE, RECORD
from scrimmage.engine import migrations
from scrimmage.engine.checkpoints import Checkpoints
from scrimmage.engine.store import discard, read_text, sync_folder, write_whole

DEVICE = r"cpu|mps|cuda(:\d{1,2})?"


class Change(msgspec.Struct, frozen=True):
    """What decides the bits from a round on, besides the settings that the run began with."""

    round: int
    steps: int
    device: Annotated[str, msgspec.Meta(pattern=rf"\A({DEVICE})\Z")]
    machine: dict[str, str]
    differences: list[str] = []  # in the environment or the machine, from the rounds before


class Environment(msgspec.Struct, frozen=True):
    """What a run's environment is, with the rest of the user's code."""

    home: str = ""  # where the run's folder was
    places: dict[str, str] = {}  # for each name of code: the folder that it was imported from
    files: dict[str, str] = {}  # the SHA-256 of each of the user's files that was imported or read
    written: list[str] = []  # by the environment itself, so that they do not count
    packages: dict[str, str] = {}  # the versions of those that it comes from
    trace: list[int] = []  # what it does under fixed seeds; empty where that is not known
    in_memory: bool = False  # a part of it is in no file that names it, such as a lambda


class Record(msgspec.Struct, frozen=True):
    settings: dict[str, Any]
    signature: str  # shows the user who trained it that its code and arguments are theirs
    history: list[Change]  # begins at round 0
    environment: Environment = Environment()
    format: int = formats.RUN
    first_format: int = formats.RUN  # that it began in

    def at(self, round: int) -> Change:
        return [change for change in self.history if change.round <= round][-1]

    def current_settings(self) -> dict[str, Any]:
        return self.settings | {"steps": self.history[-1].steps}


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.abspath(Path(path).expanduser()))
        self.checkpoints = Checkpoints(self.path)

    def holds_run(self) -> bool:
        return os.path.exists(self.path / RECORD)

    def is_free(self) -> bool:
        if not os.path.isdir(self.path):
            return not os.path.lexists(self.path)
        names = (entry.name for entry in self.path.iterdir())
        return all(name.startswith(".") or name.endswith((".partial", ".log", "lost+found")) for name in names)

    def record(self) -> Record:
        if not self.holds_run():
            raise InputError(f"There is no run in {self.path}: it has no {RECORD}.")
        with reading(self.path / RECORD):
            stored = json.loads(read_text(self.path / RECORD))
            formats.refuse_newer(self.path, stored["format"], formats.RUN)
            record = msgspec.convert(migrations.record(stored), Record)
            formats.check_settings(record.settings)
            record.at(0)
        return record

    def write(self, record: Record, recipe: str) -> None:
        write_whole(self.path / RECORD, json.dumps(msgspec.to_builtins(record), indent=1).encode())
        write_whole(self.path / RECIPE, recipe.encode())
        sync_folder(self.path)

    def forget(self) -> None:
        """For a run that never got started: leaves the folder as free as it was found."""
        for name in (formats.BLOBS, formats.CHECKPOINTS, formats.TENSORBOARD):
            shutil.rmtree(self.path / name, ignore_errors=True)
        for name in (formats.METRICS, formats.JOURNAL, formats.LIVES, formats.BARRED, RECIPE, RECORD):
            discard(self.path / name)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so there is never a stale one."""
        import filelock

        for path in (self.path / name for name in formats.WRITTEN_IN_PLACE):
            if os.path.islink(path) or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
                raise InputError(f"{path} is a link or a device, and a run writes only inside its folder. Replace it.")
        made = not os.path.exists(self.path)
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path} is in use: another process is training this run.") from None
        except OSError as error:
            raise InputError(f"Cannot keep a run in {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()
            if made and not self.holds_run():
                with contextlib.suppress(OSError):
                    (self.path / LOCK).unlink(missing_ok=True)
                    self.path.rmdir()
