"""What compiled worlds share: all of their state is a few arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.checks import check_arrays, layout_of, require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import Archive, View
from scrimmage.core.sketch import sketch
from scrimmage.core.spec import Spec


class CompiledWorld(ABC):
    spec: Spec
    frames_per_second: float
    Arguments: ClassVar[Any] = None  # the settings that are its env_args
    archive: Archive | None = None  # its games' file format
    reborn = False  # a seat may have several lives in an episode

    def __init__(self, games: int, **state: np.ndarray) -> None:
        self.view = view = View.blank(self.spec, games)
        shown = {"observation": view.observation, "mask": view.mask, "acting": view.acting, "over": view.over}
        self._saved: Arrays = {**shown, **state}

    @classmethod
    def portable(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The user's arguments, with what any file holds in place of its name."""
        return dict(arguments)

    @classmethod
    def maker(cls, arguments: Mapping[str, Any]) -> Callable[[int], "CompiledWorld"]:
        """Checks portable arguments, and returns what makes a world of so many games with them."""
        if arguments:
            raise InputError(f"This world takes no env_args.{next(iter(arguments))}.")
        return cls

    @abstractmethod
    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None: ...

    @abstractmethod
    def step(self, actions: np.ndarray) -> None: ...

    @abstractmethod
    def picture(self, game: int) -> np.ndarray: ...

    def text(self, game: int, seat: int) -> str:
        role = self.spec.role(seat)
        row = game * len(self.spec.seats) + seat
        return sketch(role.observations.read_one(self.view.observation[row]), role.actions.options)

    def save(self) -> Carry:
        return (Blob.of(self._saved),)

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        for blob in carry:
            for name, array in blob.arrays().items():
                self._saved[name][...] = array
        return True

    def check(self, carry: Carry) -> None:
        """Raises ValueError unless the kernels can go on from this."""
        require(len(carry) == 1, "a compiled world's carry is one blob")
        saved = carry[0].arrays()
        check_arrays(saved, layout_of(self._saved))
        acting = saved["acting"].reshape(len(saved["over"]), -1).sum(1)
        require(
            not saved["over"].any() and ((acting >= (not self.reborn)) & (acting <= self.spec.movers)).all(),
            "a game is stuck",
        )
        require("mask" not in saved or saved["mask"][saved["acting"]].any(1).all(), "a mask is empty")
        self._check_state(saved)

    @abstractmethod
    def _check_state(self, saved: Arrays) -> None:
        """The rules of the game's own arrays, whose shapes are known to be right."""

    def close(self) -> None:
        self._saved = {}
