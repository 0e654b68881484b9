"""Running statistics of a network's inputs."""

import numpy as np

from scrimmage.core.spaces import Box
from scrimmage.nets.design import Blueprint

_LEFT_ALONE = 0
ADOPTED_ROWS = 100_000  # the weight of statistics that came with another run's weights


class Normaliser:
    """Columns share statistics in groups: an image's channel is one, and so is a number in each of its frames.

    Flags, one-hot columns and actions are left alone.
    """

    def __init__(self, blueprint: Blueprint, state: np.ndarray | None = None) -> None:
        layout = blueprint.role.observations
        groups = np.zeros(layout.width, np.int64)
        plain_scale = np.ones(layout.width)
        for field in layout.fields:
            leaf = field.leaf
            if not isinstance(leaf, Box) or (not leaf.dtype.startswith("float") and are_flags(leaf)):
                continue
            own = np.arange(field.width)
            if (image := field.image) and field.name not in blueprint.tables:
                own = (own if image.channels_last else own // (image.height * image.width)) % image.channels
            groups[field.columns] = groups.max() + 1 + own
            plain_scale[field.columns] = 1 / 255 if leaf.dtype == "uint8" else 1.0
        groups = np.tile(groups, blueprint.frames)
        plain_scale = np.tile(plain_scale, blueprint.frames)
        if blueprint.inputs:
            groups = 1 + np.arange(blueprint.actor_width)
            plain_scale = np.full(len(groups), plain_scale.min())
        actions = np.full(blueprint.acted, _LEFT_ALONE)
        self._groups = np.concatenate([groups, groups.max() + 1 + np.arange(blueprint.overview), actions])
        self._plain_scale = np.concatenate([plain_scale, np.ones(blueprint.overview + blueprint.acted)])
        self._sizes = np.bincount(self._groups).clip(1)
        self.state = np.zeros((3, len(self._sizes))) if state is None else state  # count, mean, variance

    def update(self, moments: np.ndarray, rows: int) -> None:
        """Takes each column's mean and variance over some more rows."""
        column_mean, column_variance = np.pad(moments, [(0, 0), (0, len(self._groups) - moments.shape[1])])
        mean = np.bincount(self._groups, column_mean) / self._sizes
        variance = np.bincount(self._groups, column_variance + (column_mean - mean[self._groups]) ** 2) / self._sizes
        count, old_mean, old_variance = self.state
        share = rows / (count + rows)
        shift = mean - old_mean
        merged = (1 - share) * old_variance + share * variance + share * (1 - share) * shift**2
        self.state = np.stack([count + rows, old_mean + share * shift, merged])

    def adopt(self, array: np.ndarray) -> None:
        """Carries on from a network's mean and scale, so that its weights keep their meaning."""
        mean, scale = array.astype(np.float64)
        self.update(np.stack([mean, 1 / (scale * scale)]), ADOPTED_ROWS)

    def array(self) -> np.ndarray:
        """The [2, columns] mean and scale that a network applies."""
        count, mean, variance = self.state[:, self._groups]
        measured = (self._groups != _LEFT_ALONE) & (count > 0)
        varied = measured & (variance > 1e-14 * mean**2 + 1e-60)  # by more than rounding could explain
        scale = np.where(varied, 1 / np.sqrt(np.maximum(variance, 1e-60)), self._plain_scale)
        return np.stack([np.where(measured, mean, 0.0), scale]).astype(np.float32)


def are_flags(box: Box) -> bool:
    return set(box.low + box.high) <= {0, 1}
