"""Data sets in Minari's format, read and written an episode at a time. One of its episodes is one seat's life."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.errors import InputError, require_extra
from scrimmage.core.protocols import Life
from scrimmage.core.spaces import Box, Space, assemble, describe, from_gymnasium, leaves, located, pick, to_gymnasium
from scrimmage.core.spec import Role, Spec

INSIDE, METADATA, OURS = "data", "metadata.json", "scrimmage"
HELD_OUT = 10  # one episode in so many
KEPT_BYTES = 2**24  # of episodes that have been read
MOST_METADATA_BYTES = 2**26


class Story(NamedTuple):
    """One seat's life, in the environment's own spaces."""

    game: int
    seed: int
    seat: int
    observations: list[Any]  # one more than there are actions
    masks: list[np.ndarray]  # likewise
    actions: list[Any]
    rewards: list[float]
    terminated: bool = False


def find(name: str | os.PathLike[str]) -> Path | None:
    """The folder that holds the episodes, given that or the one round it, or the id of a data set of Minari's."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets")
    folders = (own.expanduser() for base in (Path(name), root / name) for own in (base / INSIDE, base))
    return next((Path(os.path.abspath(own)) for own in folders if os.path.isfile(own / METADATA)), None)


@contextlib.contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AssertionError, AttributeError, RecursionError) as error:
        raise InputError(f"The data in {folder} cannot be read: {error!s:.300}") from None


def metadata_of(name: str) -> tuple[Path, dict[str, Any]]:
    if not (folder := find(name)):
        raise InputError(f"There is no data set in {name}: it has no {INSIDE}/{METADATA}. scrimmage record writes one.")
    with _reading(folder), (folder / METADATA).open("rb") as file:
        metadata = json.loads(file.read(MOST_METADATA_BYTES))
        if not {"observation_space", "action_space"} <= metadata.keys():  # Minari would run the code that it names
            raise ValueError("it does not state its spaces. Save it again with today's Minari")
    return folder, metadata


def _storage(folder: Path) -> Any:
    require_extra("A data set", "data", "minari", "h5py", "pyarrow")
    from minari.dataset.minari_storage import MinariStorage

    with _reading(folder):
        return MinariStorage.read(folder)


class Recordings:
    """A data set, as lives of an environment's seats."""

    def __init__(self, name: str, spec: Spec) -> None:
        self.folder, metadata = metadata_of(name)
        self._storage = storage = _storage(self.folder)
        self._spec = spec
        role = Role(
            from_gymnasium(storage.observation_space, "observation"), from_gymnasium(storage.action_space, "action")
        )
        self._seats = [seat for seat in range(len(spec.seats)) if not _difference(role, spec.role(seat))]
        if not self._seats:
            raise InputError(f"The data in {name} is of other spaces: {_difference(role, spec.roles[0])}.")
        with _reading(self.folder):
            self.count = int(metadata["total_episodes"])
            self.steps = int(metadata["total_steps"])
        if self.count < 1 or self.steps < 1:
            raise InputError(f"The data in {name} has no episodes.")
        sizes = sum(own.stat().st_size for own in self.folder.rglob("*") if own.is_file())
        self.mark = hashlib.sha256(f"{self.count} {self.steps} {sizes}".encode() + self._first_bytes()).hexdigest()
        self._kept: dict[int, Life] = {}
        self._room = KEPT_BYTES

    def _first_bytes(self) -> bytes:
        life = self._read(0)
        return life.observation.tobytes() + life.action.tobytes()

    def held_out(self) -> range:
        """With too few episodes for that, the last. A single one is learned from."""
        return range(min(HELD_OUT, max(self.count, 2)) - 1, self.count, HELD_OUT)

    def draw(self, generator: np.random.Generator, decisions: int) -> list[Life]:
        """Lives that are not held out, until they have so many decisions."""
        lives = []
        while decisions > 0:
            if (index := int(generator.integers(self.count))) not in self.held_out():
                lives.append(self.life(index))
                decisions -= len(lives[-1].action)
        return lives

    def life(self, index: int) -> Life:
        if not (life := self._kept.get(index)):
            life = self._read(index)
            self._room -= life.observation.nbytes + life.mask.nbytes + life.action.nbytes + 1000
            if self._room > 0:
                self._kept[index] = life
        return life

    def _read(self, index: int) -> Life:
        """One that was cut short has a further entry, for what it saw last."""
        spec = self._spec
        with _reading(self.folder / f"episode {index}"):
            [episode] = self._storage.get_episodes([index])
            infos = episode["infos"] or {}
            seat = int(np.ravel(infos.get("seat", 0))[0])
            role = spec.role(seat := seat if seat in self._seats else self._seats[0])
            count = len(episode["rewards"])
            ended = bool(episode["terminations"][-1])
            observation = np.zeros((count + 1, spec.observation_width), spec.observation_dtype)
            observation[:, : role.observations.width] = role.observations.rows(episode["observations"], count + 1)
            action = np.zeros((count + 1, spec.action_width), np.float32)
            action[:count, : role.actions.width] = role.actions.encode_batch(episode["actions"], count)
            reward = np.append(episode["rewards"], 0).astype(np.float32)
            if not (np.isfinite(observation).all() and np.isfinite(reward).all()):
                raise ValueError("it holds NaN or an infinite value")
            mask = np.ones((count + 1, spec.mask_width), bool)
            tables = [own for own in (infos, episode["observations"]) if isinstance(own, dict) and "action_mask" in own]
            if tables and spec.mask_path:
                flags = tables[0]["action_mask"]
                mask[: len(flags), : role.actions.options] = np.reshape(flags, (len(flags), -1))
                np.put_along_axis(mask[:count], role.actions.chosen(action[:count]), True, 1)
                mask[-1] |= not mask[-1].any()
        kept = slice(count + (not ended))
        return Life(seat, observation[kept], mask[kept], action[kept], reward[kept], ended)


def _difference(data: Role, env: Role) -> str:
    """Bounds of observations and the precision of numbers do not count."""
    for what, one, other in (("observation", data.observation, env.observation), ("action", data.action, env.action)):
        theirs, ours = (dict(leaves(own)) for own in (one, other))
        for path in {**theirs, **ours}:
            pair = theirs.get(path), ours.get(path)
            if len({_essence(own, what) for own in pair}) > 1:
                shown = [describe(own) if own else "missing" for own in pair]
                return f"its {located(what, path)} is {shown[0]}, but the environment's is {shown[1]}"
    return ""


def _essence(leaf: Any, what: str) -> Any:
    if not isinstance(leaf, Box):
        return leaf and (leaf.shape, leaf.counts, leaf.starts)
    return leaf.shape, np.array(leaf.bounds(), np.float32).tobytes() if what == "action" else None


class Writer:
    """Adds to a data set of these spaces, or begins one. `origin` is said of a new one."""

    def __init__(self, out: Path, role: Role, origin: dict[str, Any]) -> None:
        require_extra("Recording", "data", "minari", "h5py", "pyarrow")
        import minari
        from minari.dataset.minari_storage import MinariStorage

        self._role = role
        spaces = to_gymnasium(role.observation, texts=True), to_gymnasium(role.action)
        if os.path.isfile(out / INSIDE / METADATA):
            self._storage = _storage(metadata_of(str(out))[0])
            if (self._storage.observation_space, self._storage.action_space) != spaces:
                raise InputError(f"{out} holds the data of a game with other spaces. Choose another folder.")
            return
        out.mkdir(parents=True, exist_ok=True)
        self._storage = MinariStorage.new(out / INSIDE, *spaces, jpeg_encoding=False)
        self._storage.update_metadata({"minari_version": minari.__version__, **origin})

    def add(self, stories: Iterable[Story]) -> None:
        from minari.data_collector import EpisodeBuffer

        def episode(story: Story) -> Any:
            is_last = np.arange(count := len(story.actions)) == count - 1
            infos = {"seat": np.full(count + 1, story.seat), "game": np.full(count + 1, story.game)}
            infos |= {"action_mask": np.array(story.masks, np.int8)} if self._role.actions.options else {}
            observations = _stacked(self._role.observation, story.observations)
            ends = is_last & story.terminated, is_last & (not story.terminated)
            fields: Any = observations, _stacked(self._role.action, story.actions), np.array(story.rewards), *ends
            return EpisodeBuffer(None, story.seed, None, *fields, infos)

        self._storage.update_episodes(map(episode, stories))


def id_for(out: Path) -> str:
    """Minari's ids end in a version."""
    name = re.sub(r"[^-\w]", "_", out.name, flags=re.ASCII) or "data"
    return name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0"


def _stacked(space: Space, values: list[Any]) -> Any:
    columns = []
    for path, leaf in leaves(space):
        parts = [pick(own, path) for own in values]
        is_text = isinstance(parts[0], str)
        columns.append(parts if is_text else np.array([np.reshape(own, leaf.shape) for own in parts], leaf.dtype))
    return assemble(space, iter(columns))
