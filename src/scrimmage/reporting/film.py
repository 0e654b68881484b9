"""Pictures of a game, as a GIF."""

import io
import re
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scrimmage.core.errors import ContractError

LEAST_SIDE = 240
MOST_TEXT = 200, 100  # columns and lines
_CELL = 11, 20


def frame(picture: np.ndarray | str, side: int) -> Image.Image:
    """With at most `side` pixels either way. Tiny pictures are blown up."""
    image = _typeset(picture) if isinstance(picture, str) else _image(np.asarray(picture))
    if (factor := min(LEAST_SIDE, side) // max(image.size)) > 1:
        image = image.resize((factor * image.width, factor * image.height), Image.Resampling.NEAREST)
    image.thumbnail((side, side), Image.Resampling.BOX)
    # The median cut keeps up to 256 colours as they are, and is ten times slower on more.
    return image.quantize(method=Image.Quantize.MEDIANCUT if image.getcolors() else Image.Quantize.FASTOCTREE)


def _image(pixels: np.ndarray) -> Image.Image:
    if (
        pixels.dtype.kind not in "buif"
        or not pixels.size
        or pixels.shape[2:] not in ((), (1,), (3,), (4,))
        or pixels.ndim < 2
    ):
        raise ContractError(f"render returned {pixels.dtype} of shape {pixels.shape}, not height by width by RGB.")
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = pixels * 255
    pixels = np.ascontiguousarray(pixels.clip(0, 255), np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).convert("RGB")


def _typeset(text: str) -> Image.Image:
    """On a grid, whatever the font. A terminal's colours, which often mark the player, become a highlight."""
    cells = []
    lit = False
    for row, line in enumerate(text.expandtabs().strip("\n").splitlines()[: MOST_TEXT[1]]):
        column = 0
        for code, character in re.findall(r"(\x1b\[[\d;]*m)|(.)", line):
            if code:
                lit = bool(code[2:-1].strip("0;"))
            elif (column := column + 1) <= MOST_TEXT[0]:
                cells.append((column, row + 1, character, lit))
    width, height = _CELL
    font = ImageFont.load_default(16)
    columns, rows = (max((cell[axis] for cell in cells), default=1) for axis in (0, 1))
    image = Image.new("RGB", (width * (columns + 2), height * (rows + 1)), "#1d2027")
    pen = ImageDraw.Draw(image)
    for column, row, character, lit in cells:
        x = width * column
        y = height * row - height // 2
        if lit:
            pen.rectangle((x, y, x + width - 1, y + height - 1), "#b8402f")
        pen.text((x + width / 2, y + height * 0.8), character, "#f0f0f0", font, anchor="ms")
    return image


def gif(frames: Sequence[Image.Image], seconds: Sequence[float]) -> bytes:
    size = max(image.width for image in frames), max(image.height for image in frames)
    first, *rest = (image if image.size == size else _padded(image, size) for image in frames)
    # Viewers slow down any frame of under 20 ms.
    file = io.BytesIO()
    durations = [max(round(100 * own), 2) * 10 for own in seconds]
    first.save(
        file,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=durations if rest else durations[0],
        loop=0,
        comment="scrimmage",
    )
    return file.getvalue()


def _padded(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    padded = Image.new("RGB", size, image.convert("RGB").getpixel((0, 0)))
    padded.paste(image)
    return padded
