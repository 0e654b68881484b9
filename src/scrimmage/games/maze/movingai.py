"""Reading MovingAI's maps and scenarios, and lists of errands."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.core.text import text_of
from scrimmage.games.maze.grid import Grid
from scrimmage.games.maze.maps import MOST_SIDE

MOST_BYTES = 2**26
FREE, BLOCKED = ".GSE", "@OTW"
_WHOLE = re.compile(r"-?\d{1,9}", re.ASCII)


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {os.fspath(path)}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"{os.fspath(path)} is larger than {MOST_BYTES // 2**20} MB.")
    return text_of(data)


def read_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    return ((number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip())


def read_json(path: str | os.PathLike[str]) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise fault(path, error.lineno, f"this is not JSON ({error.msg.lower()}, at column {error.colno})") from None
    except (RecursionError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{os.fspath(path)} is nested too deeply, or holds too long a number.") from None


def fault(path: str | os.PathLike[str], number: int, complaint: str) -> InputError:
    return InputError(f"{os.fspath(path)}, line {number}: {complaint}.")


def read_map(path: str | os.PathLike[str]) -> np.ndarray:
    """True at walls."""
    lines = read_lines(path)
    sides = dict[str, int]()
    number = 1
    for number, line in lines:
        key, *values = line.lower().split()
        if key == "map" and not values:
            break
        if key in ("height", "width") and key not in sides:
            if len(values) != 1 or not _WHOLE.fullmatch(values[0]) or not 1 <= int(values[0]) <= MOST_SIDE:
                raise fault(path, number, f"the {key} must be a whole number from 1 to {MOST_SIDE}")
            sides[key] = int(values[0])
        elif key != "type":
            raise fault(path, number, f"a map begins with the lines type, height, width and map, not {line!r:.40}")
    if missing := [key for key in ("height", "width") if key not in sides]:
        raise fault(path, number, f"the map's {missing[0]} is not given")
    rows: list[str] = []
    for number, line in lines:
        if len(rows) == sides["height"]:
            raise fault(path, number, f"the height is {sides['height']}, but there are more rows")
        if odd := re.search(f"[^{FREE}{BLOCKED}]", line):
            complaint = f"{odd[0]!r}, at x={odd.start()}, is neither free ({FREE}) nor blocked ({BLOCKED})"
            raise fault(path, number, complaint)
        if len(line) != sides["width"]:
            raise fault(path, number, f"the row has {len(line)} cells, but the width is {sides['width']}")
        rows.append(line)
    if len(rows) < sides["height"]:
        raise fault(path, number, f"the file ends after {len(rows)} rows, but the height is {sides['height']}")
    return np.isin(np.frombuffer("".join(rows).encode(), np.uint8), list(BLOCKED.encode())).reshape(len(rows), -1)


def read_scenario(path: str | os.PathLike[str], grid: Grid, agents: int, lifelong: bool) -> tuple[np.ndarray, ...]:
    """The starts and the goals of its first rows, as cells."""
    height, width = grid.walls.shape
    number = 1
    starts = dict[int, int]()
    goals = list[int]()
    first_with = dict[int, int]()
    for index, (number, line) in enumerate(read_lines(path)):
        if len(goals) == agents:
            break
        if index == 0 and line.lower().startswith("version"):
            continue
        words = line.split()  # read from the right, since the map's name may hold spaces
        if len(words) < 9 or not all(map(_WHOLE.fullmatch, words[-7:-1])):
            fields = "bucket, map, width, height, start x, start y, goal x, goal y and length"
            raise fault(path, number, f"a row must be {fields}, not {line!r:.80}")
        stated_width, stated_height, *ends = map(int, words[-7:-1])
        if (stated_width, stated_height) != (width, height):
            raise fault(path, number, f"it is for a map of {stated_width} by {stated_height}, not {width} by {height}")
        for name, (x, y) in (("start", ends[:2]), ("goal", ends[2:])):
            if complaint := _why_not_free(grid, x, y):
                raise fault(path, number, f"the {name} ({x},{y}) is {complaint}")
        start, goal = grid.cells(np.reshape(ends, (2, 2))).tolist()
        shown = "({},{})".format(*ends[:2]), "({},{})".format(*ends[2:])
        if start in starts:
            raise fault(path, number, f"the start {shown[0]} is also that of line {starts[start]}")
        if grid.region[start] != grid.region[goal]:
            raise fault(path, number, f"the goal {shown[1]} is unreachable from the start {shown[0]}")
        if lifelong and not grid.degree[start]:
            raise fault(path, number, f"the start {shown[0]} is walled in, so there can be no next goal")
        if not lifelong and first_with.setdefault(goal, number) != number:
            raise fault(path, number, f"the goal {shown[1]} is also that of line {first_with[goal]}")
        starts[start] = number
        goals.append(goal)
    if len(goals) < agents:
        raise fault(path, number, f"the file ends after {len(goals):,} rows, but there are {agents:,} agents")
    return np.array(list(starts), np.int32), np.array(goals, np.int32)


def read_errands(path: str | os.PathLike[str]) -> list[tuple[str, int, int]]:
    """Where each is written, its x and its y. The file has a pair on each line, or is JSON's list of pairs."""
    lines = [(f"{os.fspath(path)}, line {number}", line) for number, line in read_lines(path)]
    if lines and lines[0][1].startswith("[") and not re.fullmatch(r"\[[^][]+\],?", lines[0][1]):
        listed = enumerate(read_json(path), 1)
        lines = [(f"{os.fspath(path)}, errand {number}", str(own)) for number, own in listed]
    errands: list[tuple[str, int, int]] = []
    heads: list[str] = []
    for place, line in lines:
        words = re.findall(r"[^][\s,;()\"]+", line)
        cells = [own.strip(' "').lower() for own in re.split(r"[,;\t]" if re.search(r"[,;\t]", line) else " +", line)]
        if not words or re.match(r"#(?![A-Z][A-Z/0]+[!?,;\t])", line):  # a comment, but no spreadsheet's #N/A
            continue
        if not errands and {"x", "y"} <= {*cells}:
            heads = cells
            continue
        if heads and [*filter(None, heads)] != ["x", "y"]:
            words = [dict(zip(heads, cells, strict=False)).get(name, "") for name in "xy"]
        words = [re.sub(r"\.0+$", "", own) for own in words]
        if len(words) != 2 or not all(map(_WHOLE.fullmatch, words)):
            raise InputError(f"{place}: an errand is two whole numbers, x and y, not {line!r:.40}.")
        errands.append((place, int(words[0]), int(words[1])))
    if not errands:
        raise InputError(f"{os.fspath(path)} lists no errands.")
    return errands


def connected_cells(grid: Grid, listed: Iterable[tuple[str, int, int]]) -> np.ndarray:
    """Each is given as where it is written, its x and its y. All must be free, and in reach of each other."""
    places, *columns = zip(*listed, strict=True)
    for place, x, y in zip(places, *columns, strict=True):
        if complaint := _why_not_free(grid, x, y):
            raise InputError(f"{place}: ({x},{y}) is {complaint}.")
    cells = grid.cells(np.transpose(columns))
    if len(set(cells.tolist())) < 2:
        raise InputError(f"{places[0]}: errands need at least two different cells.")
    if odd := np.argmax(grid.region[cells] != grid.region[cells[0]]):
        raise InputError(f"{places[odd]}: ({columns[0][odd]},{columns[1][odd]}) is unreachable from {places[0]}.")
    return cells


def _why_not_free(grid: Grid, x: int, y: int) -> str:
    if _is_free(grid, x, y):
        return ""
    where = "on a wall" if 0 <= x < grid.walls.shape[1] and 0 <= y < len(grid.walls) else "outside the map"
    return where + "; x is the column and y the row, so they may be mixed up" * _is_free(grid, y, x)


def _is_free(grid: Grid, x: int, y: int) -> bool:
    return 0 <= y < grid.walls.shape[0] and 0 <= x < grid.walls.shape[1] and not grid.walls[y, x]
