"""Pictures of a game, as a GIF or an MP4."""

import io
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scrimmage.core.errors import ContractError

LEAST_SIDE = 240
MOST_TEXT = 200, 100  # columns and lines
_CELL = 11, 20
_TICK = Fraction(1, 1000)  # of a second


def frame(picture: np.ndarray | str, side: int) -> bytes:
    """A PNG, since a film has thousands, with at most `side` pixels either way. Tiny pictures are blown up."""
    image = _typeset(picture) if isinstance(picture, str) else _image(np.asarray(picture))
    if (factor := min(LEAST_SIDE, side) // max(image.size)) > 1:
        image = image.resize((factor * image.width, factor * image.height), Image.Resampling.NEAREST)
    image.thumbnail((side, side), Image.Resampling.BOX)
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _paletted(image: Image.Image) -> Image.Image:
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


def gif(frames: Sequence[bytes], seconds: Sequence[float]) -> bytes:
    first, *rest = map(_paletted, _of_one_size(frames, 1))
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


def mp4(frames: Sequence[bytes], seconds: Sequence[float]) -> bytes:
    """H.264, in the form that browsers and phones play."""
    import av

    images = _of_one_size([*frames, frames[-1]], 2)  # the last is held until its copy
    starts = accumulate((max(round(own / _TICK), 1) for own in seconds), initial=0)
    with tempfile.TemporaryDirectory() as folder:
        with av.open(path := Path(folder, "film.mp4"), "w", options={"movflags": "faststart"}) as video:
            video.metadata["comment"] = "scrimmage"
            stream = video.add_stream("libx264", pix_fmt="yuv420p", time_base=_TICK)
            for image, start in zip(images, starts, strict=True):
                if not start:
                    stream.width, stream.height = image.size
                picture = av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]
                picture.pts = start
                picture.time_base = _TICK
                video.mux(stream.encode(picture))
            video.mux(stream.encode())
        return path.read_bytes()


def _of_one_size(frames: Sequence[bytes], multiple: int) -> Iterator[Image.Image]:
    sizes = [Image.open(io.BytesIO(own)).size for own in frames]
    width, height = (multiple * math.ceil(max(sides) / multiple) for sides in zip(*sizes, strict=True))
    for own in frames:
        image = Image.open(io.BytesIO(own))
        padded = Image.new("RGB", (width, height), image.getpixel((0, 0)))
        padded.paste(image)
        yield padded
