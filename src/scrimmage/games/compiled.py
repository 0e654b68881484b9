"""What compiled worlds share: all of their state is a few arrays."""

from typing import ClassVar

import numpy as np

from scrimmage.core.blob import Arrays, Blob
from scrimmage.core.jobs import Carry
from scrimmage.core.protocols import View
from scrimmage.core.spec import Spec


class CompiledWorld:
    spec: ClassVar[Spec]

    def __init__(self, games: int, **state: np.ndarray) -> None:
        self.view = view = View.blank(self.spec, games)
        shown = {"observation": view.observation, "mask": view.mask, "acting": view.acting, "over": view.over}
        self._saved: Arrays = {**shown, **state}

    def save(self) -> Carry:
        return (Blob.of(self._saved),)

    def restore(self, carry: Carry) -> bool:
        for blob in carry:
            for name, array in blob.arrays().items():
                self._saved[name][...] = array
        return True

    def close(self) -> None:
        pass
