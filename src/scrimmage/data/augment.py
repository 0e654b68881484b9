"""Small random changes to images, so that the model does not learn the few that it has by heart."""

import numpy as np

from scrimmage.nets.design import Blueprint


def augment(
    stacks: np.ndarray, blueprint: Blueprint, shift: int | None, intensity: float, generator: np.random.Generator
) -> np.ndarray:
    """The frames of one stack change alike. Edges repeat into the gap that a shift leaves."""
    count = len(stacks)
    layout = blueprint.role.observations
    frames = stacks.astype(np.float32).reshape(count, -1, layout.width)
    for field in layout.fields:
        if not field.image or field.name in blueprint.tables:
            continue
        channels, height, width, channels_last = field.image
        if most := min(height, width) // 24 if shift is None else shift:
            for own, (down, right) in zip(frames, generator.integers(-most, most + 1, (count, 2)), strict=True):
                pixels = own[:, field.columns].reshape(-1, height, width, channels if channels_last else 1)
                moved = pixels.take(np.arange(height) + down, 1, mode="clip").take(
                    np.arange(width) + right, 2, mode="clip"
                )
                own[:, field.columns] = moved.reshape(len(own), -1)
        frames[:, :, field.columns] *= 1 + intensity * generator.standard_normal((count, 1, 1), np.float32).clip(-2, 2)
    return frames.reshape(count, -1)
