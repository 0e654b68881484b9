"""What the games draw on: Pillow, at a larger size that is then shrunk, for smooth edges."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

FINE, SIDE = 3, 600
PAPER, INK, FAINT, BLUE, RED, YELLOW = "#f6f4ee", "#30343f", "#c9c6bd", "#2a5db0", "#d9483b", "#f2c14e"


class Canvas:
    def __init__(self, width: int, height: int, colour: str = PAPER) -> None:
        self._image = Image.new("RGB", (FINE * width, FINE * height), colour)
        self._pen = ImageDraw.Draw(self._image)

    @classmethod
    def of_tiles(cls, kinds: np.ndarray, colours: Sequence[str]) -> tuple["Canvas", int]:
        """A square of colour for each entry of a map, and the side of those squares."""
        cell = min(max(SIDE // max(kinds.shape), 1), 24)
        canvas = cls(cell * kinds.shape[1], cell * kinds.shape[0])
        tiles = Image.fromarray(
            np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)[kinds.astype(int)]
        )
        canvas._image.paste(tiles.resize(canvas._image.size, Image.Resampling.NEAREST))
        return canvas, cell

    def line(self, ends: Sequence[float], width: float, colour: str) -> None:
        """From x, y to x, y."""
        self._pen.line([FINE * end for end in ends], colour, round(FINE * width))

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        self._pen.circle((FINE * x, FINE * y), FINE * radius, colour)

    def pixels(self) -> np.ndarray:
        return np.asarray(self._image.reduce(FINE))
