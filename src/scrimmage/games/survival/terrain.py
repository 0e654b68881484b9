"""The map: ridged noise inside a ring of grass, inside lava."""

import math
from itertools import product

import numpy as np

from scrimmage.core.seeds import stream

LAVA, WATER, GRASS, SCRUB, FOREST, STONE = range(6)
RING = 9  # its row and column, and so the depth of the lava
WAVELENGTH = 5.0  # of the first octave, in tiles
_STRETCH = (math.sqrt(1 / 3) - 1) / 2
_SQUISH = (math.sqrt(3) - 1) / 2
_GRADIENTS = np.array([(a * x, b * y) for x, y in ((5, 2), (2, 5)) for a, b in product((1, -1), repeat=2)])


def noise(points: np.ndarray, shuffle: np.ndarray) -> np.ndarray:
    """OpenSimplex's, between -1 and 1: a bump with a random slope around each corner of a triangular lattice."""
    base = np.floor(points + _STRETCH * points.sum(-1, keepdims=True)).astype(np.int64)
    total = 0.0
    for step in ((0, 0), (1, 0), (0, 1), (1, 1), (1, -1), (-1, 1), (2, 0), (0, 2)):
        corner = base + step
        away = points - corner - _SQUISH * (corner[..., :1] + corner[..., 1:])
        slope = _GRADIENTS[shuffle[(shuffle[corner[..., 0] & 255] + corner[..., 1]) & 255] & 7]
        down = away[..., 0]
        right = away[..., 1]
        bump = np.square(np.square(np.maximum(2 - down * down - right * right, 0)))
        total = total + bump * (slope[..., 0] * down + slope[..., 1] * right)
    return np.asarray(total) / 47


def generate(seed: int, side: int) -> np.ndarray:
    """Tiles, with `side` by `side` of them inside the ring."""
    generator = stream(seed, "terrain")
    points = np.moveaxis(np.indices((side + 2 * RING + 2,) * 2), 0, -1) / WAVELENGTH + generator.uniform(0, 256, 2)
    shuffle = generator.permutation(256)
    height = 1 - np.abs(noise(points, shuffle))
    for octave in range(1, 8):
        height += height / 2**octave * (1 - np.abs(noise(points * 2**octave, shuffle)))
    inside = height[RING + 1 : -RING - 1, RING + 1 : -RING - 1] / height.max()
    land = np.array([WATER, GRASS, FOREST, STONE], np.uint8)[np.digitize(inside, (0.3, 0.57, 0.715))]
    return np.pad(np.pad(land, 1, constant_values=GRASS), RING, constant_values=LAVA)
