"""Cutting stretches of experience into the chunks that an LSTM is unrolled over."""

from typing import NamedTuple

import numpy as np


class Chunks(NamedTuple):
    start: np.ndarray  # [chunks]: its first row
    length: np.ndarray  # [chunks]
    depth: np.ndarray  # [chunks]: how many chunks of its stretch come before it
    memory: np.ndarray  # [chunks, 2 * lstm]: the state before it. `Network.values` fills in all but those of depth 0
    in_loss: np.ndarray  # [rows]: whether the loss is about this row

    @classmethod
    def of(
        cls, starts: np.ndarray, lengths: np.ndarray, memory: np.ndarray, in_loss: np.ndarray, most: int
    ) -> "Chunks":
        """From each stretch's first row, length and memory, in chunks of at `most` so many rows."""
        counts = -(-lengths // most)
        stretch = np.arange(len(starts)).repeat(counts)
        depth = places(counts)
        length = np.minimum(lengths[stretch] - depth * most, most)
        return cls(starts[stretch] + depth * most, length, depth, memory[stretch], in_loss)

    def rows(self, chunks: np.ndarray) -> np.ndarray:
        lengths = self.length[chunks]
        return np.asarray(self.start[chunks].repeat(lengths) + places(lengths))


def places(lengths: np.ndarray) -> np.ndarray:
    """For lengths 2 and 3: 0, 1, 0, 1, 2."""
    return np.asarray(np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths))
