"""Pictures of survival: the world as it stands, where agents went, and what they make of a neighbour."""

import io

import numpy as np
from PIL import Image, ImageColor, ImageDraw
from PIL.PngImagePlugin import PngInfo

from scrimmage.games.canvas import BLUE, INK, PAPER, RED, Canvas

GROUND = ("#c8452c", "#4a8fd1", "#d5e2b0", "#a9c47f", "#3f8a4a", "#8a8a8f")  # by tile
FADED = ("#d9c3bb", "#c5d8ea", PAPER, PAPER, PAPER, "#cfcfcf")
GROUPS = ("#e6194b", "#f5a623", "#7b2fbe", "#008080", "#f032e6", "#3cb44b", "#1f3fbf", "#8b4513")
SIDE, CAPTION = 512, 22


def scene(land: np.ndarray, rows: np.ndarray, columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
    canvas, cell = Canvas.of_tiles(land, GROUND)
    for row, column, group in zip(rows.tolist(), columns.tolist(), groups.tolist(), strict=True):
        for radius, colour in ((0.6, INK), (0.45, GROUPS[group % len(GROUPS)])):
            canvas.disc(cell * (column + 0.5), cell * (row + 0.5), cell * radius, colour)
    return canvas.pixels()


def exploration(land: np.ndarray, visits: np.ndarray) -> bytes:
    """`visits` are [group, row, column]."""
    return _png(_over(land, _rgb([INK])[0], visits.sum(0)), "Visits: darker is more, on a log scale")


def niches(land: np.ndarray, visits: np.ndarray) -> bytes:
    colours = _rgb(GROUPS)[visits.argmax(0) % len(GROUPS)]
    lead = (2 * visits.max(0) - visits.sum(0)).clip(0)  # some population comes most to every tile, by chance alone
    return _png(_over(land, colours, lead), "Where one population came more than all others together")


def dependence(changes: np.ndarray) -> bytes:
    """`changes` are those of an agent's value, for a stranger at each place around it."""
    most = max(float(np.abs(changes).max()), 1e-9)
    colours = np.where(changes[..., None] < 0, *_rgb([RED, BLUE]))
    pixels = _mixed(_rgb([PAPER])[0], colours, np.abs(changes) / most)
    return _png(pixels, f"Value with a stranger here: red is lower, blue higher, by up to {most:.2g}", centre=True)


def _rgb(colours: tuple[str, ...] | list[str]) -> np.ndarray:
    return np.array([ImageColor.getrgb(colour) for colour in colours], float)


def _mixed(ground: np.ndarray, colours: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return ground + (colours - ground) * shares[..., None]


def _over(land: np.ndarray, colours: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return _mixed(_rgb(FADED)[land], colours, np.log1p(counts) / np.log1p(max(counts.max(), 1)))


def _png(pixels: np.ndarray, caption: str, centre: bool = False) -> bytes:
    image = Image.new("RGB", (SIDE, SIDE + CAPTION), PAPER)
    file = io.BytesIO()
    image.paste(Image.fromarray(pixels.astype(np.uint8)).resize((SIDE, SIDE), Image.Resampling.NEAREST))
    pen = ImageDraw.Draw(image)
    pen.text((SIDE / 2, SIDE + CAPTION / 2), caption, INK, anchor="mm", font_size=14)
    if centre:
        pen.circle((SIDE / 2, SIDE / 2), 7, INK)
    (mark := PngInfo()).add_text("Software", "scrimmage")
    image.save(file, "PNG", optimize=True, pnginfo=mark)
    return file.getvalue()
