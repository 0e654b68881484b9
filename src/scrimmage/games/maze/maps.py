"""Maps as arrays that are true at walls: making them, and packing one into a setting."""

import base64
import re
import zlib
from collections.abc import Callable

import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.games.maze.grid import Grid

MOST_SIDE = 4096
_PACKED = re.compile(r"[\w-]+ (\d{1,4})x(\d{1,4}) ([\w-]+)", re.ASCII)
_HEADINGS = ((0, 1), (1, 0), (0, -1), (-1, 0))


def inner_side(size: int) -> int:
    """Of a generated map, without its border."""
    return 2 * (size // 2) + 1


def maze(generator: np.random.Generator, size: int, density: float, length: int) -> np.ndarray:
    """PRIMAL2's: walls that grow from even cells, mostly straight on, and never meet."""
    side = inner_side(size) + 2
    walls = np.pad(np.zeros((side - 2, side - 2), bool), 1, constant_values=True)
    for _ in range(int(side * side * density / length)):
        y, x = (2 * generator.integers(side // 2 + 1, size=2)).tolist()
        walls[y, x] = True
        last = None
        for draw in generator.random(length).tolist():
            heading = int(4 * draw) if last is None else (last + (0 if draw < 0.8 else 1 if draw < 0.9 else 3)) % 4
            down, right = _HEADINGS[heading]
            if 0 <= y + 2 * down < side and 0 <= x + 2 * right < side and not walls[y + 2 * down, x + 2 * right]:
                walls[y + down, x + right] = walls[y + 2 * down, x + 2 * right] = True
                y = y + 2 * down
                x = x + 2 * right
                last = heading
    return walls


def scatter(generator: np.random.Generator, size: int, density: float, length: int) -> np.ndarray:
    """Each cell is a wall with a chance of half the density."""
    return _largest_region(generator.random((inner_side(size), inner_side(size))) < density / 2)


def rooms(generator: np.random.Generator, size: int, density: float, length: int) -> np.ndarray:
    """Square rooms, 3 to 7 cells wide. Each of their walls has a door, but for a share of half the density."""
    side = inner_side(size)
    pitch = int(generator.integers(4, 9))
    walls = np.zeros((side, side), bool)
    for view in (walls, walls.T):
        view[pitch - 1 :: pitch] = True
    for view in (walls, walls.T):
        for line in range(pitch - 1, side, pitch):
            for start in range(0, side, pitch):
                if generator.random() >= density / 2:
                    view[line, generator.integers(start, min(start + pitch - 1, side))] = False
    return _largest_region(walls)


KINDS: dict[str, Callable[[np.random.Generator, int, float, int], np.ndarray]] = {
    "maze": maze,
    "scatter": scatter,
    "rooms": rooms,
}


def _largest_region(walls: np.ndarray) -> np.ndarray:
    if walls.all():
        return walls
    grid = Grid(walls)
    x, y = grid.xy(grid.free[grid.region[grid.free] != np.diff(grid.bounds).argmax()]).T
    walls[y, x] = True
    return walls


def is_packed(text: str) -> bool:
    return bool(_PACKED.fullmatch(text))


def pack(walls: np.ndarray, name: str = "map") -> str:
    """A run holds its map in this form, so that neither its workers nor its future need the file."""
    bits = base64.urlsafe_b64encode(zlib.compress(np.packbits(walls).tobytes())).decode().rstrip("=")
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', name) or 'map'} {walls.shape[1]}x{walls.shape[0]} {bits}"


def unpack(text: str) -> np.ndarray:
    try:
        if not (found := _PACKED.fullmatch(text)) or not all(0 < int(found[i]) <= MOST_SIDE for i in (1, 2)):
            raise ValueError
        width = int(found[1])
        height = int(found[2])
        data = zlib.decompressobj().decompress(base64.urlsafe_b64decode(found[3] + "=="), -(-width * height // 8))
        return np.unpackbits(np.frombuffer(data, np.uint8))[: width * height].reshape(height, width).astype(bool)
    except (ValueError, zlib.error):
        raise InputError(f"env_args.map is {text!r:.60}, which is not a whole packed map.") from None
