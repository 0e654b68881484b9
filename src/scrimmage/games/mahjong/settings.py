"""Mahjong's arguments, and what a seat is shown under them."""

from typing import Annotated, Literal

import numpy as np

from scrimmage.core.spaces import Box, Group, discrete
from scrimmage.core.spec import Role
from scrimmage.core.typed import Typed, about
from scrimmage.games.mahjong import features, outlook
from scrimmage.games.mahjong.shanten import TABLE
from scrimmage.games.mahjong.tiles import ACTIONS

_OUTLOOK_SHAPES = {"table": (outlook.TABLE_COLUMNS,), "worths": (features.MOST_OPTIONS, outlook.WORTH_COLUMNS)}


def _role(shapes: dict[str, tuple[int, ...]], optional: int) -> Role:
    boxes = tuple(Box(shape, "uint8", (0,), (255,)) for shape in shapes.values())
    return Role(Group("Dict", tuple(shapes), boxes), discrete(ACTIONS), optional=optional)


_ROLES = _role(features.SHAPES, 0), _role(features.SHAPES | _OUTLOOK_SHAPES, len(_OUTLOOK_SHAPES))


class MahjongSettings(Typed):
    length: Annotated[Literal["hanchan", "east"], about("hanchan, or east for the east round alone.")] = "hanchan"
    outlook: Annotated[bool, about("Also show the chances and the worth of winning and of dealing in.")] = False

    @property
    def rounds(self) -> int:
        return 4 if self.length == "east" else 8

    @property
    def role(self) -> Role:
        return _ROLES[self.outlook]

    def observe(self, boards: np.ndarray, rows: np.ndarray, mask: np.ndarray, observation: np.ndarray) -> None:
        features.observe(boards, TABLE, rows, mask, observation)
        if self.outlook:
            outlook.observe(boards, TABLE, rows, mask, observation[:, features.WIDTH :])
