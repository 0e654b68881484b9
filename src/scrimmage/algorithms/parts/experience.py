"""A player's decisions as a flat list of entries, whoever's turn it was and however lives began and ended."""

from typing import NamedTuple

import numpy as np

from scrimmage.algorithms.parts.imitation import Teacher
from scrimmage.arena.census import Census
from scrimmage.arena.table import Table
from scrimmage.core.blob import Arrays
from scrimmage.core.protocols import Choice, Turn
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.returns import CONTINUES, PAUSED, SEEN, TERMINAL
from scrimmage.nets.design import Blueprint

_OPEN = 4  # a decision whose agent has neither acted again nor ended


class Experience(NamedTuple):
    """Entries of one life are adjacent and in order. Such a *run* ends with the first that is not CONTINUES."""

    observation: np.ndarray
    mask: np.ndarray
    overview: np.ndarray  # every seat's observation, if asked for
    action: np.ndarray
    log_prob: np.ndarray
    lesson: np.ndarray  # in a run with an expert: whether it was asked here, then its action
    note: np.ndarray  # the policy's, if it makes any
    population: np.ndarray
    reward: np.ndarray  # all that arrived from this decision until the agent's next
    kind: np.ndarray
    row: np.ndarray  # at its lane's table: game * seats + seat
    recalls: np.ndarray  # for the first entry of a run that began in an earlier job: its row of `memory`, else -1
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
        return self.kind < SEEN

    @property
    def taught(self) -> np.ndarray:
        """The decisions of imitation jobs. What was played there need not be the policy's own choice."""
        return self.lesson[:, :1].any(1) & self.decided

    @property
    def label(self) -> np.ndarray:
        """The expert's action where it taught, and elsewhere the one that was played."""
        return np.where(self.taught[:, None], self.lesson[:, 1:], self.action) if self.lesson.shape[1] else self.action

    def runs(self, memory_size: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each run starts, its length, and the policy's memory before it."""
        starts = np.flatnonzero(np.append(True, self.kind != CONTINUES)[:-1])
        recalls = self.recalls[starts]
        memory = np.where(recalls[:, None] < 0, np.float32(0), self.memory[recalls, :memory_size])
        return starts, np.diff(starts, append=len(self.kind)), memory

    def inputs(self, blueprint: Blueprint) -> np.ndarray:
        """What a network was shown at each entry."""
        seen = self.observation[:, : blueprint.role.observations.width]
        if blueprint.frames > 1:
            seen = _stacked(seen, *self.runs(blueprint.frame_memory), blueprint.frames)
        return np.ascontiguousarray(blueprint.read(seen))


def _stacked(seen: np.ndarray, starts: np.ndarray, lengths: np.ndarray, memory: np.ndarray, frames: int) -> np.ndarray:
    """The stacks that the policy saw: a run starts from its memory, or else from copies of its first frame."""
    earlier = np.where(memory[:, :1], memory[:, 1:], np.tile(seen[starts], frames - 1)).astype(seen.dtype)
    padded = np.insert(seen, starts.repeat(frames - 1), earlier.reshape(-1, seen.shape[1]), axis=0)
    oldest = np.arange(len(seen)) + np.arange(len(starts)).repeat(lengths) * (frames - 1)
    return padded[oldest[:, None] + np.arange(frames)].reshape(len(seen), -1)


class _Entries(NamedTuple):
    row: np.ndarray
    observation: np.ndarray
    mask: np.ndarray
    overview: np.ndarray
    action: np.ndarray
    log_prob: np.ndarray
    lesson: np.ndarray
    note: np.ndarray
    population: np.ndarray


class Widths(NamedTuple):
    """Of what is recorded."""

    action: int
    memory: int
    overview: int
    lesson: int
    note: int


class Recorder:
    """Watches a table for one job. A decision still open at the end goes on to the next job's recorder."""

    def __init__(
        self, table: Table, widths: Widths, opened: Arrays, teacher: Teacher | None, census: Census | None
    ) -> None:
        self._table, self._view, self._overview, self._teacher = table, table.view, widths.overview, teacher
        self._census = census
        self._no_lesson, self._no_note = (
            np.zeros((len(table.seats), width), np.float32) for width in (widths.lesson, widths.note)
        )
        self._action_width, self._seats = widths.action, len(table.seats) // len(table.games)
        self._entries: list[_Entries] = []
        self._marks: list[tuple[int, int]] = []  # for each item of the above: its tick and its kind
        self._steps: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._no_overview = np.empty((len(table.seats), 0), table.view.observation.dtype)
        self._first_memory = table.memory[:, : widths.memory].copy()
        self._populations = table.populations.copy()  # at each row's latest decision
        self._owed, self._were_alive = np.zeros(0, np.float32), table.alive()
        if opened:
            self._add(_Entries(*(opened[name] for name in _Entries._fields)), _OPEN)
            self._first_memory[opened["row"]], self._owed = opened["memory"], opened["reward"]
        self._last_memory = self._first_memory.copy()  # before each row's latest decision

    def _add(self, entries: _Entries, kind: int) -> None:
        self._entries.append(entries)
        self._marks.append((len(self._steps), kind))

    def _overviews(self, rows: np.ndarray) -> np.ndarray:
        if not self._overview:
            return self._no_overview[: len(rows)]
        return self._view.observation.reshape(len(self._table.games), -1).take(rows // self._seats, 0)

    def decided(self, rows: np.ndarray, turn: Turn, choice: Choice) -> np.ndarray:
        """Returns the actions to play."""
        lesson = self._no_lesson[: len(rows)]
        self._populations[rows] = turn.population
        if self._census:
            self._census.decided(rows, turn)
        if self._teacher:
            turn, choice, lesson = self._teacher.teach(rows, turn, choice)
        note = self._no_note[: len(rows)] if choice.note is None else choice.note
        shown = turn.observation, turn.mask, self._overviews(rows)
        self._add(_Entries(rows, *shown, *choice[:2], lesson, note, turn.population), _OPEN)
        if width := self._last_memory.shape[1]:
            self._last_memory[rows] = turn.memory[:, :width]
        return choice.action

    def stepped(self) -> None:
        view = self._view
        self._steps.append((view.reward.copy(), view.terminated.copy(), view.truncated.copy()))
        if np.count_nonzero(view.truncated):
            self._see(view.truncated, SEEN)
        if self._census:
            self._census.stepped()

    def _see(self, wanted: np.ndarray, kind: int) -> None:
        rows = np.flatnonzero(wanted & self._table.heroes())
        nothing = np.zeros((len(rows), self._action_width), np.float32)
        shown = self._view.observation[rows], self._view.mask[rows], self._overviews(rows)
        blanks = nothing, nothing[:, 0], self._no_lesson[: len(rows)], self._no_note[: len(rows)]
        self._add(_Entries(rows, *shown, *blanks, self._populations[rows]), kind)

    def finish(self) -> tuple[Experience, Arrays]:
        """The experience, and the decisions that are still open."""
        self._populations = self._table.populations
        self._see(self._view.acting, PAUSED)
        joined = _Entries(*(np.concatenate(field) for field in zip(*self._entries, strict=True)))
        order = np.argsort(joined.row, kind="stable")
        entries = _Entries(*(field.take(order, 0) for field in joined))
        tick, marked = np.repeat(self._marks, [len(item.row) for item in self._entries], 0)[order].T.copy()
        reward = np.zeros(len(order), np.float32)
        reward[: len(self._owed)] = self._owed
        reward = reward[order]
        steps = (np.stack(field) for field in zip(*self._steps, strict=True))
        kind, recalls = _link(entries.row, tick, marked, self._were_alive, reward, *steps)

        still_open = np.flatnonzero(kind == _OPEN)
        opened = {name: field[still_open] for name, field in entries._asdict().items()}
        opened |= {"reward": reward[still_open], "memory": self._last_memory[opened["row"]]}
        kind[still_open], reward[still_open] = PAUSED, 0.0
        row = entries.row.astype(np.int32)
        return Experience(*entries[1:], reward, kind, row, recalls, self._first_memory), opened


@kernel
def _link(
    row: np.ndarray,
    tick: np.ndarray,
    marked: np.ndarray,
    were_alive: np.ndarray,
    reward: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Credits each decision with what arrived until its row's next entry, and finds out what follows it."""
    kind, recalls = np.empty(len(row), np.uint8), np.empty(len(row), np.int32)
    for entry in range(len(row)):
        own = row[entry]
        recalls[entry] = own if were_alive[own] and (entry == 0 or row[entry - 1] != own) else -1
        for t in range(tick[entry] if recalls[entry] >= 0 else 0):
            if terminated[t, own] or truncated[t, own]:
                recalls[entry] = -1
        kind[entry] = marked[entry]
        if marked[entry] == _OPEN:
            has_next = entry + 1 < len(row) and row[entry + 1] == own
            kind[entry] = CONTINUES if has_next else _OPEN
            for t in range(tick[entry], tick[entry + 1] if has_next else len(rewards)):
                reward[entry] += rewards[t, own]
                if terminated[t, own]:
                    kind[entry] = TERMINAL
                    break
    return kind, recalls
