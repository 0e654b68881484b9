"""Read jobs: a lane takes its experience from a folder of recorded games, a few at a time."""

import hashlib
import logging
import os
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Archive, Life, State
from scrimmage.core.seeds import stream
from scrimmage.core.state import Stored
from scrimmage.kernels.returns import SEEN, TERMINAL
from scrimmage.rollout.driver import TALLIES
from scrimmage.rollout.lanes import Lanes, PlayCounts
from scrimmage.rollout.play_checks import entry_layout

READ = "read"
MOST_WARNINGS, MOST_BAD_AT_FIRST = 10, 200

log = logging.getLogger("scrimmage")


class Position(Stored):
    listing: str  # a hash of the files' names and sizes
    files: int = 0  # that are done with
    games: int = 0  # of the next one
    read: int = 0
    skipped: int = 0


class Dataset:
    """A folder of recorded games. It is read again and again, each time in a new order."""

    def __init__(self, archive: Archive, folder: str, seed: int, state: State | None) -> None:
        self._archive = archive
        self._folder = folder
        self._seed = seed
        self._files = archive.files(folder)
        listing = hashlib.sha256()
        for name in self._files:
            path = os.path.join(folder, name)
            listing.update(os.fsencode(f"{name}/{os.path.isfile(path) and os.path.getsize(path)}/"))
        self._position = Position.load(state) if state else Position(listing.hexdigest())
        if self._position.listing != listing.hexdigest():
            raise InputError(f"The logs in {folder} have changed since this run began. Put them back to carry on.")
        self._games = self._endless()
        self._warned = set[str]()

    def state(self) -> State:
        return self._position.save()

    def _endless(self) -> Iterator[tuple[str, int, bytes]]:
        own = self._position
        count = len(self._files)
        barren = 0
        while True:
            for index in stream(self._seed, "logs", own.files // count).permutation(count)[own.files % count :]:
                path = os.path.join(self._folder, self._files[index])
                barren += 1
                try:
                    for number, game in enumerate(self._archive.games(path), 1):
                        barren = 0
                        if number > own.games:
                            own.games = number
                            yield path, *game
                except InputError as error:
                    self._skip(str(error), is_hopeless=barren >= count)
                own.files += 1
                own.games = 0

    def _skip(self, reason: str, is_hopeless: bool) -> None:
        self._position.skipped += 1
        if is_hopeless:
            raise InputError(f"No game in {self._folder} could be used. For example: {reason}")
        if len(self._warned) < MOST_WARNINGS and reason not in self._warned:
            self._warned.add(reason)
            log.warning("A game is skipped. %s", reason)

    def assign(self, job: Job, count: int) -> Job:
        """Turns a lane's job into one that reads the next games."""
        games = [next(self._games) for _ in range(count)]
        texts = Blob.of({str(index): np.frombuffer(text, np.uint8) for index, (*_, text) in enumerate(games)})
        sources = [[os.fsencode(path).decode(errors="replace"), line] for path, line, _ in games]
        return replace(job, kind=READ, arguments={"sources": sources}, inputs={"texts": texts}, trust="own")

    def note(self, done: Done) -> Metrics:
        results = [result.metrics for job, result in done if job.kind == READ]
        self._position.read += sum(own["read"] for own in results)
        for reason in (reason for own in results for reason in own["skipped"]):
            self._skip(reason, not self._position.read and self._position.skipped >= MOST_BAD_AT_FIRST)
        return {"logs/read": self._position.read, "logs/skipped": self._position.skipped}


def read(job: Job, archive: Archive, lanes: Lanes) -> Result:
    texts = job.inputs["texts"].arrays()
    sources = job.arguments["sources"]
    lives = []
    skipped = []
    for index, (file, line) in enumerate(sources):
        try:
            lives += archive.lives(file, line, texts[str(index)].tobytes())
        except InputError as error:
            skipped.append(str(error))
    result = result_of(lives, lanes)
    counts = {"read": len(sources) - len(skipped), "skipped": skipped}
    return replace(result, metrics=result.metrics | counts, carry=job.carry)


def result_of(lives: list[Life], lanes: Lanes) -> Result:
    """As if a lane had played them, and an expert had chosen each action."""
    arrays = _as_experience(lives, lanes)
    decisions = int((arrays["kind"] < SEEN).sum())
    no_episodes = np.zeros((0, TALLIES + 2 * len(lanes.spec.tallies)))
    return Result(arrays=arrays, metrics=PlayCounts.of(decisions, no_episodes, no_episodes[:, 0], []).save())


def _as_experience(lives: list[Life], lanes: Lanes) -> Arrays:
    count = sum(len(life.action) for life in lives)
    stop = 0
    layout = entry_layout(lanes, count) | {"kind": ("uint8", (count,)), "row": ("int32", (count,))}
    arrays = {name: np.zeros(shape, dtype) for name, (dtype, shape) in layout.items()}
    for life in lives:
        own = slice(stop, stop := stop + len(life.action))
        for name in ("observation", "mask", "action", "reward"):
            arrays[name][own] = getattr(life, name)
        arrays["row"][own] = life.seat
        arrays["kind"][stop - 1] = TERMINAL if life.ended else SEEN
    arrays["lesson"][:, 0] = 1
    arrays["lesson"][:, 1:] = arrays["action"]
    return arrays | {"recalls": np.full(count, -1, np.int32), "memory": np.zeros((1, lanes.widths.memory), np.float32)}
