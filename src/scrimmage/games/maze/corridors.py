"""PRIMAL2's corridors: chains of two or more cells that each have at most two neighbours."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scrimmage.games.maze.grid import NONE, Grid


class Corridors(NamedTuple):
    number: np.ndarray  # for each cell: its corridor
    place: np.ndarray  # and how far along that it lies
    mouths: np.ndarray  # for each corridor: its first and its last cell
    endpoints: np.ndarray  # and the junction beyond each of those; none at a dead end


@lru_cache(1)  # a user's own map serves every episode
def find(grid: Grid) -> Corridors:
    narrow = grid.free[grid.degree[grid.free] <= 2]
    around = {row[0]: [cell for cell in row[1:] if cell != NONE] for row in grid.to[narrow].tolist()}
    number, place = np.full((2, len(grid.to)), NONE, np.int32)
    mouths: list[tuple[int, int]] = []
    endpoints = []
    for first, neighbours in around.items():
        # Only from an end, so a ring without any junction is no corridor.
        if number[first] != NONE or len(onward := [cell for cell in neighbours if cell in around]) != 1:
            continue
        chain = [first]
        while onward:
            chain.append(onward[0])
            onward = [cell for cell in around[chain[-1]] if cell in around and cell != chain[-2]]
        number[chain] = len(mouths)
        place[chain] = np.arange(len(chain))
        mouths.append((first, chain[-1]))
        endpoints.append([next((cell for cell in around[end] if cell not in around), NONE) for end in mouths[-1]])
    return Corridors(number, place, *(np.array(pairs, np.int32).reshape(-1, 2) for pairs in (mouths, endpoints)))
