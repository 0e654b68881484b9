"""MovingAI's maps and scenarios, and plans in the form that mapf-visualizer reads."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.text import text_of
from scrimmage.games.maze.grid import Grid
from scrimmage.games.maze.maps import MOST_SIDE

MOST_BYTES = 2**26
FREE, BLOCKED = ".GS", "@OTW"
_WHOLE = re.compile(r"-?\d{1,9}", re.ASCII)


def _lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {os.fspath(path)}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"{os.fspath(path)} is larger than {MOST_BYTES // 2**20} MB.")
    return ((number, line.strip()) for number, line in enumerate(text_of(data).split("\n"), 1) if line.strip())


def _fault(path: str | os.PathLike[str], number: int, complaint: str) -> InputError:
    return InputError(f"{os.fspath(path)}, line {number}: {complaint}.")


def read_map(path: str | os.PathLike[str]) -> np.ndarray:
    """True at walls."""
    lines = _lines(path)
    sides = dict[str, int]()
    number = 1
    for number, line in lines:
        key, *values = line.lower().split()
        if key == "map" and not values:
            break
        if key in ("height", "width") and key not in sides:
            if len(values) != 1 or not _WHOLE.fullmatch(values[0]) or not 1 <= int(values[0]) <= MOST_SIDE:
                raise _fault(path, number, f"the {key} must be a whole number from 1 to {MOST_SIDE}")
            sides[key] = int(values[0])
        elif key != "type":
            raise _fault(path, number, f"a map begins with the lines type, height, width and map, not {line!r:.40}")
    if missing := [key for key in ("height", "width") if key not in sides]:
        raise _fault(path, number, f"the map's {missing[0]} is not given")
    rows: list[str] = []
    for number, line in lines:
        if len(rows) == sides["height"]:
            raise _fault(path, number, f"the height is {sides['height']}, but there are more rows")
        if odd := re.search(f"[^{FREE}{BLOCKED}]", line):
            complaint = f"{odd[0]!r}, at x={odd.start()}, is neither free ({FREE}) nor blocked ({BLOCKED})"
            raise _fault(path, number, complaint)
        if len(line) != sides["width"]:
            raise _fault(path, number, f"the row has {len(line)} cells, but the width is {sides['width']}")
        rows.append(line)
    if len(rows) < sides["height"]:
        raise _fault(path, number, f"the file ends after {len(rows)} rows, but the height is {sides['height']}")
    return np.isin(np.frombuffer("".join(rows).encode(), np.uint8), list(BLOCKED.encode())).reshape(len(rows), -1)


def read_scenario(path: str | os.PathLike[str], grid: Grid, agents: int, lifelong: bool) -> tuple[np.ndarray, ...]:
    """The starts and the goals of its first rows, as cells."""
    height, width = grid.walls.shape
    number = 1
    starts = dict[int, int]()
    goals = list[int]()
    first_with = dict[int, int]()
    for index, (number, line) in enumerate(_lines(path)):
        if len(goals) == agents:
            break
        if index == 0 and line.lower().startswith("version"):
            continue
        words = line.split()  # read from the right, since the map's name may hold spaces
        if len(words) < 9 or not all(map(_WHOLE.fullmatch, words[-7:-1])):
            fields = "bucket, map, width, height, start x, start y, goal x, goal y and length"
            raise _fault(path, number, f"a row must be {fields}, not {line!r:.80}")
        stated_width, stated_height, *ends = map(int, words[-7:-1])
        if (stated_width, stated_height) != (width, height):
            raise _fault(path, number, f"it is for a map of {stated_width} by {stated_height}, not {width} by {height}")
        for name, (x, y) in (("start", ends[:2]), ("goal", ends[2:])):
            if not _is_free(grid, x, y):
                where = "on a wall" if 0 <= x < width and 0 <= y < height else "outside the map"
                hint = "; x is the column and y the row, so they may be mixed up" * _is_free(grid, y, x)
                raise _fault(path, number, f"the {name} ({x},{y}) is {where}{hint}")
        start, goal = grid.cells(np.reshape(ends, (2, 2))).tolist()
        shown = "({},{})".format(*ends[:2]), "({},{})".format(*ends[2:])
        if start in starts:
            raise _fault(path, number, f"the start {shown[0]} is also that of line {starts[start]}")
        if grid.region[start] != grid.region[goal]:
            raise _fault(path, number, f"the goal {shown[1]} is unreachable from the start {shown[0]}")
        if lifelong and not grid.degree[start]:
            raise _fault(path, number, f"the start {shown[0]} is walled in, so there can be no next goal")
        if not lifelong and first_with.setdefault(goal, number) != number:
            raise _fault(path, number, f"the goal {shown[1]} is also that of line {first_with[goal]}")
        starts[start] = number
        goals.append(goal)
    if len(goals) < agents:
        raise _fault(path, number, f"the file ends after {len(goals):,} rows, but there are {agents:,} agents")
    return np.array(list(starts), np.int32), np.array(goals, np.int32)


def _is_free(grid: Grid, x: int, y: int) -> bool:
    return 0 <= y < grid.walls.shape[0] and 0 <= x < grid.walls.shape[1] and not grid.walls[y, x]


def plan_text(grid: Grid, cells: np.ndarray) -> bytes:
    line = "%d:" + "(%d,%d)," * cells.shape[1] + "\n"
    return b"".join((line % (step, *grid.xy(row).ravel().tolist())).encode() for step, row in enumerate(cells))
