"""Records a player's steps as experience, whoever's turn it was and however lives began and ended."""

from typing import NamedTuple

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.protocols import Choice, Turn
from scrimmage.data.experience import Experience
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.returns import CONTINUES, PAUSED, SEEN, TERMINAL
from scrimmage.rollout.driver import Driver
from scrimmage.rollout.imitation import Teacher
from scrimmage.rollout.observers import StepObserver

_OPEN = 4  # a decision whose agent has neither acted again nor ended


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


class Collector:
    """Watches a driver for one job. A decision still open at the end goes on to the next job's collector."""

    def __init__(
        self, driver: Driver, widths: Widths, opened: Arrays, teacher: Teacher | None, observers: list[StepObserver]
    ) -> None:
        self._driver = driver
        self._view = driver.view
        self._overview = widths.overview
        self._teacher = teacher
        self._observers = observers
        self._no_lesson, self._no_note = (
            np.zeros((len(driver.seats), width), np.float32) for width in (widths.lesson, widths.note)
        )
        self._action_width = widths.action
        self._seats = len(driver.seats) // len(driver.games)
        self._entries: list[_Entries] = []
        self._marks: list[tuple[int, int]] = []  # for each item of the above: its tick and its kind
        self._steps: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._no_overview = np.empty((len(driver.seats), 0), driver.view.observation.dtype)
        self._first_memory = driver.memory[:, : widths.memory].copy()
        self._populations = driver.populations.copy()  # at each row's latest decision
        self._owed = np.zeros(0, np.float32)
        self._were_alive = driver.alive()
        if opened:
            self._add(_Entries(*(opened[name] for name in _Entries._fields)), _OPEN)
            self._first_memory[opened["row"]] = opened["memory"]
            self._owed = opened["reward"]
        self._last_memory = self._first_memory.copy()  # before each row's latest decision

    def _add(self, entries: _Entries, kind: int) -> None:
        self._entries.append(entries)
        self._marks.append((len(self._steps), kind))

    def _overviews(self, rows: np.ndarray) -> np.ndarray:
        if not self._overview:
            return self._no_overview[: len(rows)]
        return self._view.observation.reshape(len(self._driver.games), -1).take(rows // self._seats, 0)

    def decided(self, rows: np.ndarray, turn: Turn, choice: Choice) -> np.ndarray:
        """Returns the actions to play."""
        lesson = self._no_lesson[: len(rows)]
        self._populations[rows] = turn.population
        for observer in self._observers:
            observer.on_decision(rows, turn, choice)
        if self._teacher:
            turn, choice, lesson = self._teacher.teach(rows, turn, choice)
        note = self._no_note[: len(rows)] if choice.note is None else choice.note
        shown = turn.observation, turn.mask, self._overviews(rows)
        self._add(_Entries(rows, *shown, *choice[:2], lesson, note, turn.population), _OPEN)
        if width := self._last_memory.shape[1]:
            self._last_memory[rows] = turn.memory[:, :width]
        return choice.action

    def stepped(self, ended: np.ndarray) -> None:
        view = self._view
        self._steps.append((view.reward.copy(), view.terminated.copy(), view.truncated.copy()))
        if np.count_nonzero(view.truncated):
            self._see(view.truncated, SEEN)
        for observer in self._observers:
            observer.on_step(view, ended)

    def _see(self, wanted: np.ndarray, kind: int) -> None:
        rows = np.flatnonzero(wanted & self._driver.heroes())
        nothing = np.zeros((len(rows), self._action_width), np.float32)
        shown = self._view.observation[rows], self._view.mask[rows], self._overviews(rows)
        blanks = nothing, nothing[:, 0], self._no_lesson[: len(rows)], self._no_note[: len(rows)]
        self._add(_Entries(rows, *shown, *blanks, self._populations[rows]), kind)

    def finish(self) -> tuple[Experience, Arrays]:
        """The experience, and the decisions that are still open."""
        self._populations = self._driver.populations
        self._see(self._view.acting, PAUSED)
        joined = _Entries(*(np.concatenate(field) for field in zip(*self._entries, strict=True)))
        order = np.argsort(joined.row, kind="stable")
        entries = _Entries(*(field.take(order, 0) for field in joined))
        tick, marked = np.repeat(self._marks, [len(item.row) for item in self._entries], 0)[order].T.copy()
        reward = np.zeros(len(order), np.float32)
        reward[: len(self._owed)] = self._owed
        reward = reward[order]
        steps = (np.array(field) for field in zip(*self._steps, strict=True))
        kind, recalls = _link(entries.row, tick, marked, self._were_alive, reward, *steps)

        still_open = np.flatnonzero(kind == _OPEN)
        opened = {name: field[still_open] for name, field in entries._asdict().items()}
        opened |= {"reward": reward[still_open], "memory": self._last_memory[opened["row"]]}
        kind[still_open] = PAUSED
        reward[still_open] = 0.0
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
    kind = np.empty(len(row), np.uint8)
    recalls = np.empty(len(row), np.int32)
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
