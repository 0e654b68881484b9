"""The problems and solutions of the League of Robot Runners, as in its contest of 2023."""

import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.games.maze import movingai
from scrimmage.games.maze.grid import FACINGS, Grid
from scrimmage.games.maze.journeys import Journeys, letters
from scrimmage.games.maze.movingai import fault
from scrimmage.games.maze.settings import MOST_AGENTS

FILES = "mapFile", "agentFile", "taskFile"


class Problem(NamedTuple):
    grid: Grid
    starts: np.ndarray
    errands: np.ndarray
    files: list[Path]  # that it names


def read_problem(path: str | os.PathLike[str]) -> Problem:
    fields = movingai.read_json(path)
    if not isinstance(fields, dict):
        raise fault(path, 1, "a problem is a JSON object, with mapFile, agentFile, teamSize and taskFile")

    def complain(key: str, complaint: str) -> InputError:
        number = next((number for number, line in movingai.read_lines(path) if f'"{key}"' in line), 1)
        return fault(path, number, f"{key} {complaint}" if key in fields else f"the problem has no {key}")

    files = []
    for key in FILES:
        if not isinstance(name := fields.get(key), str):
            raise complain(key, "must be the name of a file")
        files.append(Path(path).expanduser().parent / name.replace("\\", "/"))
        if not os.path.isfile(files[-1]):
            raise complain(key, f"names {files[-1]}, which is not a file")
    team: Any = fields.get("teamSize")
    if type(team) not in (int, float) or not 1 <= team <= MOST_AGENTS or team % 1:
        raise complain("teamSize", f"is {team!r:.40}, but must be a whole number from 1 to {MOST_AGENTS:,}")
    if (strategy := fields.get("taskAssignmentStrategy")) != "roundrobin":
        raise complain("taskAssignmentStrategy", f"is {strategy!r:.40}, but only roundrobin can be played")

    team = int(team)
    grid = Grid(movingai.read_map(files[0]))
    starts, start_lines = (own[:team] for own in _read_cells(files[1], grid))
    errands, errand_lines = _read_cells(files[2], grid)
    if len(starts) < team:
        raise complain("teamSize", f"is {team:,}, but {files[1]} has only {len(starts):,} robots")
    first_at: dict[int, int] = {}
    for cell, number in zip(starts.tolist(), start_lines.tolist(), strict=True):
        if first_at.setdefault(cell, number) != number:
            raise fault(files[1], number, f"the cell is also that of line {first_at[cell]}")
    # In the long run, a robot is given each errand whose place equals its own number modulo this.
    period = math.gcd(team, len(errands))
    homes = grid.region[starts].reshape(-1, 1, period)
    for robots in (homes.argmin(0), homes.argmax(0)):
        if (odd := (grid.region[errands].reshape(-1, period) != np.take_along_axis(homes[:, 0], robots, 0))).any():
            robot = robots[0, odd.argmax() % period] * period + odd.argmax() % period
            raise fault(files[2], errand_lines[odd.argmax()], f"robot {robot} is given this cell, but cannot reach it")
    return Problem(grid, starts, errands, files)


def _read_cells(path: Path, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """And their lines. The file has a count, and then a number on each line: row times width plus column."""
    rows = []
    for number, line in movingai.read_lines(path):
        if not line.startswith("#"):
            if not re.fullmatch(r"\d{1,9}", line, re.ASCII):
                raise fault(path, number, f"a line must hold one whole number, not {line!r:.40}")
            rows.append((int(line), number))
    if len(rows) < 2 or rows[0][0] != len(rows) - 1:
        stated = f"the count is {rows[0][0]:,}, but {len(rows) - 1:,} cells follow" if rows else "there is no count"
        raise fault(path, rows[0][1] if rows else 1, stated)
    places, numbers = np.array(rows[1:]).T
    if (is_bad := np.append(grid.walls.ravel(), True)[places.clip(0, grid.walls.size)]).any():
        row, column = divmod(places[is_bad.argmax()], grid.walls.shape[1])
        where = "on a wall" if row < len(grid.walls) else "outside the map"
        raise fault(path, numbers[is_bad.argmax()], f"the cell in row {row} and column {column} is {where}")
    return grid.cells(np.column_stack(np.divmod(places, grid.walls.shape[1])[::-1])), numbers


def solution(journeys: Journeys, seconds: list[float]) -> bytes:
    """Tasks are numbered in the order in which they were given, as the league does."""
    grid = journeys.grid
    robots, steps = journeys.poses.shape[0], journeys.poses.shape[1] - 1
    turns = np.diff(journeys.poses) % 4
    actions = [",".join(letters("WR?CF", own)) for own in np.where(np.diff(journeys.cells), 4, turns)]
    events: list[list[Any]] = [[] for _ in range(robots)]
    for task, (step, robot, _) in enumerate(journeys.goals.tolist()):
        own = events[robot]
        own += [[own[-1][0], step, "finished"]] if own else []
        own.append([task, step, "assigned"])
    fields = {
        "actionModel": "MAPF_T",
        "AllValid": "Yes",
        "teamSize": robots,
        "start": [[y, x, FACINGS[facing]] for x, y, facing in journeys.paths[:, 0].tolist()],
        "numTaskFinished": len(journeys.goals) - robots,
        "sumOfCost": robots * steps,
        "makespan": steps,
        "actualPaths": actions,
        "plannerPaths": actions,
        "plannerTimes": [round(own, 6) for own in seconds],
        "errors": [],
        "events": events,
        "tasks": [[task, y, x] for task, (x, y) in enumerate(grid.xy(journeys.goals[:, 2]).tolist())],
    }
    return msgspec.json.encode(fields) + b"\n"
