"""A player's decisions as a flat list of entries, whoever's turn it was and however lives began and ended."""

from typing import NamedTuple

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.kernels.returns import CONTINUES, SEEN
from scrimmage.nets.design import Blueprint


class Experience(NamedTuple):
    """What a player saw and did, as arrays with a row for each entry.

    The entries of one life are adjacent and in order. Such a stretch ends with the first whose `kind` is not CONTINUES.
    """

    observation: np.ndarray  # [entries, width]: flat, and one-hot where it is discrete
    mask: np.ndarray  # [entries, options]
    overview: np.ndarray  # every seat's observation, if asked for
    action: (
        np.ndarray
    )  # [entries, width]: each choice's option, then continuous numbers, where -1 to 1 spans the bounds
    log_prob: np.ndarray
    lesson: np.ndarray  # in a run with an expert: whether it was asked here, then its action
    note: np.ndarray  # the policy's, if it makes any
    population: np.ndarray
    reward: np.ndarray  # all that arrived from this decision until the agent's next
    kind: np.ndarray  # CONTINUES or TERMINAL for a decision; SEEN or PAUSED for an observation to bootstrap from
    row: np.ndarray  # at its lane's driver: game * seats + seat
    recalls: np.ndarray  # for the first entry of a stretch that began in an earlier job: its row of `memory`, else -1
    memory: np.ndarray

    @classmethod
    def join(cls, parts: list[Arrays]) -> "Experience":
        offsets = np.cumsum([0] + [len(part["memory"]) for part in parts])
        joined = {name: np.concatenate([part[name] for part in parts]) for name in cls._fields}
        shifts = np.repeat(offsets[:-1], [len(part["kind"]) for part in parts])
        return cls(**joined | {"recalls": np.where(joined["recalls"] < 0, -1, joined["recalls"] + shifts)})

    def select(self, entries: np.ndarray) -> "Experience":
        if entries.all():
            return self
        return self._replace(**{name: array[entries] for name, array in self._asdict().items() if name != "memory"})

    @property
    def decided(self) -> np.ndarray:
        """Which entries are decisions."""
        return self.kind < SEEN

    @property
    def taught(self) -> np.ndarray:
        """The decisions of imitation jobs. What was played there need not be the policy's own choice."""
        return self.lesson[:, :1].any(1) & self.decided

    @property
    def label(self) -> np.ndarray:
        """The expert's action where it taught, and elsewhere the one that was played."""
        return np.where(self.taught[:, None], self.lesson[:, 1:], self.action) if self.lesson.shape[1] else self.action

    def stretches(self, memory_size: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each stretch starts, its length, and the policy's memory before it."""
        starts = np.flatnonzero(np.append(True, self.kind != CONTINUES)[:-1])
        recalls = self.recalls[starts]
        memory = np.where(recalls[:, None] < 0, np.float32(0), self.memory[recalls, :memory_size])
        return starts, np.diff(starts, append=len(self.kind)), memory

    def inputs(self, blueprint: Blueprint) -> np.ndarray:
        """What a network was shown at each entry."""
        seen = self.observation[:, : blueprint.role.observations.width]
        if blueprint.frames > 1:
            seen = _stacked(seen, *self.stretches(blueprint.frame_memory), blueprint.frames)
        return np.ascontiguousarray(blueprint.read(seen))


def _stacked(seen: np.ndarray, starts: np.ndarray, lengths: np.ndarray, memory: np.ndarray, frames: int) -> np.ndarray:
    """The stacks that the policy saw: a stretch starts from its memory, or else from copies of its first frame."""
    earlier = np.where(memory[:, :1], memory[:, 1:], np.tile(seen[starts], frames - 1)).astype(seen.dtype)
    padded = np.insert(seen, starts.repeat(frames - 1), earlier.reshape(-1, seen.shape[1]), axis=0)
    oldest = np.arange(len(seen)) + np.arange(len(starts)).repeat(lengths) * (frames - 1)
    return padded[oldest[:, None] + np.arange(frames)].reshape(len(seen), -1)
