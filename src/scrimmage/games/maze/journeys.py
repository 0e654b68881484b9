"""What a fleet did, and that as a file."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import FACINGS, Grid


class Journeys(NamedTuple):
    grid: Grid
    turning: bool
    poses: np.ndarray  # [agent, step]
    goals: np.ndarray  # rows of a step, an agent, and the goal that it has from then on, in order of time

    @classmethod
    def record(cls, fleet: Fleet, step: Callable[[], Any], steps: int) -> "Journeys":
        poses = [fleet.poses.copy()]
        goals = [_given(fleet, np.arange(len(fleet.at)))]
        while len(poses) <= steps and not fleet.finished:
            earlier = fleet.reached.copy()
            step()
            poses.append(fleet.poses.copy())
            if fleet.mode == "lifelong":
                goals.append(_given(fleet, np.flatnonzero(fleet.reached != earlier)))
        return cls(fleet.grid, fleet.rules.turning, np.stack(poses, 1), np.concatenate(goals))

    @property
    def cells(self) -> np.ndarray:
        return self.poses >> 2 * self.turning

    @property
    def paths(self) -> np.ndarray:
        """[agent, step] of x and y, and for robots that turn, the facing."""
        xy = self.grid.xy(self.cells)
        return np.dstack([xy, self.poses % 4]) if self.turning else xy

    def goal_lists(self) -> list[list[list[int]]]:
        lists: list[list[list[int]]] = [[] for _ in self.poses]
        for agent, goal in zip(self.goals[:, 1].tolist(), self.grid.xy(self.goals[:, 2]).tolist(), strict=True):
            lists[agent].append(goal)
        return lists

    def as_text(self) -> bytes:
        """As mapf-visualizer reads it."""
        line = "%d:" + "(%d,%d)," * len(self.poses) + "\n"
        steps = enumerate(self.cells.T)
        return b"".join((line % (step, *self.grid.xy(cells).ravel().tolist())).encode() for step, cells in steps)

    def as_json(self, figures: dict[str, Any]) -> bytes:
        paths = [msgspec.Raw(msgspec.json.encode(self.grid.xy(own).tolist())) for own in self.cells]
        facings = {"facings": [letters(FACINGS, own % 4) for own in self.poses]} if self.turning else {}
        figures = {name: figure for name, figure in figures.items() if name != "goals"}  # which are listed instead
        return msgspec.json.encode(figures | {"paths": paths, **facings, "goals": self.goal_lists()}) + b"\n"

    def as_csv(self) -> bytes:
        table = io.StringIO()
        table.write("step,agent,x,y" + ",facing" * self.turning + "\n")
        for step, poses in enumerate(self.poses.T):
            ends = [f",{letter}" for letter in letters(FACINGS, poses % 4)] if self.turning else [""] * len(poses)
            places = enumerate(zip(self.grid.xy(poses >> 2 * self.turning).tolist(), ends, strict=True))
            table.writelines(f"{step},{agent},{x},{y}{end}\n" for agent, ((x, y), end) in places)
        return table.getvalue().encode()

    def picture(self, step: int) -> np.ndarray:
        from scrimmage.games.maze.pictures import picture

        goals = np.empty(len(self.poses), np.int64)
        for _, agent, goal in self.goals[self.goals[:, 0] <= step].tolist():
            goals[agent] = goal
        poses = self.poses[:, step]
        return picture(self.grid, poses >> 2 * self.turning, goals, poses % 4 if self.turning else None)


def letters(alphabet: str, indices: np.ndarray) -> str:
    return np.frombuffer(alphabet.encode(), np.uint8)[indices].tobytes().decode()


def _given(fleet: Fleet, agents: np.ndarray) -> np.ndarray:
    return np.column_stack([np.full(len(agents), fleet.age), agents, fleet.goal[agents]])
