"""What the games draw on: Pillow, at a larger size that is then shrunk, for smooth edges."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

FINE = 3
PAPER, INK, FAINT, BLUE, RED, YELLOW = "#f6f4ee", "#30343f", "#c9c6bd", "#2a5db0", "#d9483b", "#f2c14e"


class Canvas:
    def __init__(self, width: int, height: int, colour: str = PAPER) -> None:
        self._image = Image.new("RGB", (FINE * width, FINE * height), colour)
        self._pen = ImageDraw.Draw(self._image)

    def line(self, ends: Sequence[float], width: float, colour: str) -> None:
        """From x, y to x, y."""
        self._pen.line([FINE * end for end in ends], colour, round(FINE * width))

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        self._pen.circle((FINE * x, FINE * y), FINE * radius, colour)

    def pixels(self) -> np.ndarray:
        return np.asarray(self._image.reduce(FINE))
