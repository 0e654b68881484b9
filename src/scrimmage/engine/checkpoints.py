"""A checkpoint is one manifest, renamed into place after all the blobs that it names. Two are kept."""

import hashlib
import json
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from scrimmage.core import formats, trees
from scrimmage.core.blob import Blob
from scrimmage.core.checks import reading, require
from scrimmage.core.errors import DamageError
from scrimmage.core.formats import BLOBS, CHECKPOINTS, JOURNAL, METRICS, RECIPE
from scrimmage.core.protocols import State, ValueUnits
from scrimmage.engine import migrations
from scrimmage.engine.store import Store, discard, read_text, sync_folder, write_whole

T = TypeVar("T")
Summary = dict[str, Any]  # JSON, in which a blob becomes its name: what can be read without loading the state

log = logging.getLogger("scrimmage")


_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class _Best(msgspec.Struct):
    agent: str
    steps: _Count
    score: float
    low: float | None
    high: float | None
    episodes: _Count  # 0 where the score is the one that chose it
    samples: bool
    units: list[ValueUnits] | None
    against: str = ""


class _Summary(msgspec.Struct):
    steps: _Count
    updates: _Count
    latest: str
    samples: bool
    units: list[ValueUnits] | None
    best: _Best | None
    reached: bool
    stalled: bool
    accuracy: float | None
    capped: _Count
    episode_cap: _Count
    settings: dict[str, Any] | None  # that it was trained with
    round: _Count
    budget: _Count  # the steps that the run was to take
    finished: bool
    inexact: str
    on_trust: _Count
    sources: dict[str, str]
    steps_per_second: float
    pace: dict[str, _Seconds]
    logs: dict[str, _Count]  # their sizes
    time: dict[str, _Seconds]
    workers: dict[str, tuple[_Count, _Count, _Seconds]]


class _Manifest(msgspec.Struct):
    summary: _Summary
    state: str
    blobs: list[str]


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _state(body: dict[str, Any], root: Blob, find: Callable[[str], Any]) -> State:
    return migrations.state(trees.unpack(root, find), body["format"])


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self._folder = run / CHECKPOINTS
        self.store = Store(run / BLOBS)
        self._previous: tuple[Path | None, list[str]] = None, []  # the newest sound checkpoint, and its blobs

    def paths(self) -> list[Path]:
        """Newest first."""
        return sorted(self._folder.glob("[0-9]" * 12 + ".json"), reverse=True)

    def save(self, state: State, summary: Summary) -> None:
        root, blobs = trees.pack(state)

        def named(blob: Blob) -> str:
            blobs.append(blob)
            return blob.name

        body = {"format": formats.RUN, "summary": json.loads(json.dumps(summary, default=named)), "state": named(root)}
        body["blobs"] = names = sorted({blob.name for blob in blobs})
        self._folder.mkdir(exist_ok=True)
        older = self.paths()
        path = self._folder / f"{int(older[0].stem) + 1 if older else 0:012}.json"
        self.store.put(blobs)
        write_whole(path, json.dumps({"checksum": _checksum(body), **body}, indent=1).encode())
        sync_folder(self._folder)
        sync_folder(self._folder.parent)

        previous_path, previous_names = self._previous
        self._previous = path, names
        for stale in set(older) - {previous_path}:
            discard(stale)
        self.store.keep_only({*names, *previous_names})

    def load(self) -> tuple[State, Summary] | None:
        """Checks every blob."""

        def whole(body: dict[str, Any]) -> tuple[State, Summary]:
            self.store.require_room(body["blobs"])
            find = cache(self.store.get)
            for name in body["blobs"]:
                find(name)
            return _state(body, find(body["state"]), find), body["summary"]

        return self._newest(whole)

    def peek(self) -> tuple[State, Summary] | None:
        """The state with names in place of its blobs, which are not read."""
        return self._newest(lambda body: (_state(body, self.store.get(body["state"]), str), body["summary"]))

    def read(self, part: Callable[[Summary], T]) -> T | None:
        """Reads only what `part` does, from the newest checkpoint in which that is sound."""
        return self._newest(lambda body: part(body["summary"]))

    def _newest(self, read: Callable[[dict[str, Any]], T]) -> T | None:
        has_begun = self._has_begun()  # which is asked first, since a run in progress may save its first meanwhile
        paths = self.paths()
        damage = []
        if has_begun and not paths:
            damage.append(f"The checkpoints in {self._folder} are missing.")
        for path in paths:
            try:
                with reading(f"The checkpoint {path}"):
                    body = self._manifest(path)
                    found = read(body)
            except DamageError as error:
                if self.paths() != paths:  # a run in progress has moved on, and collected this one
                    return self._newest(read)
                damage.append(str(error))
                continue
            for message in damage:
                log.warning("%s Falling back to the checkpoint before, at %s steps.", message, body["summary"]["steps"])
            self._previous = path, body["blobs"]
            return found
        if damage:
            raise DamageError(
                f"{' '.join(dict.fromkeys(damage))} No checkpoint is sound. Put a good copy back, or redo the run "
                f"elsewhere: scrimmage train {self._folder.parent / RECIPE}"
            )
        return None

    def _has_begun(self) -> bool:
        """The folder of checkpoints is made before the first blob, and the first checkpoint before the first round."""
        run = self._folder.parent
        has_blobs = any((run / BLOBS).glob("?" * 64)) and not self._folder.is_dir()
        return has_blobs or any(os.path.isfile(log) and log.stat().st_size for log in (run / JOURNAL, run / METRICS))

    def _manifest(self, path: Path) -> dict[str, Any]:
        body: dict[str, Any] = json.loads(read_text(path))
        require(body.pop("checksum") == _checksum(body), "it does not match its checksum")
        formats.refuse_newer(path, body.setdefault("format", 1), formats.RUN)
        body["summary"] = migrations.summary(body["summary"], body["format"])
        msgspec.convert(body, _Manifest)
        return body
