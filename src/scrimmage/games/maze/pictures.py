"""A fleet as a picture."""

import colorsys

import numpy as np

from scrimmage.games.canvas import INK, PAPER, Canvas
from scrimmage.games.maze.grid import MOVES, NONE, Grid


def picture(grid: Grid, at: np.ndarray, goal: np.ndarray, facing: np.ndarray | None) -> np.ndarray:
    """An agent is a disc, and its goal a dot of the same colour. A line shows which way a robot faces."""
    canvas, side = Canvas.of_tiles(grid.walls, (PAPER, INK))
    present = np.flatnonzero(at != NONE)
    for cells, radius in ((goal, 0.18), (at, 0.45)):
        centres = side * (grid.xy(cells[present]) + 0.5)
        for agent, (x, y) in zip(present.tolist(), centres.tolist(), strict=True):
            red, green, blue = (int(255 * part) for part in colorsys.hsv_to_rgb(agent * 0.618 % 1, 0.75, 0.85))
            canvas.disc(x, y, radius * side, f"#{red:02x}{green:02x}{blue:02x}")
    if facing is not None:
        for ends in np.hstack([centres, centres + 0.45 * side * MOVES[1 + facing[present], ::-1]]).tolist():
            canvas.line(ends, side / 6, INK)
    return canvas.pixels()
