"""An observation as text for a person, where the game has no text of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

MOST_SIDE = 26


def sketch(observation: Any, options: int) -> str:
    """Planes of flags are drawn as a board, with the numbers of the moves if there is one for each cell or column."""
    if isinstance(observation, Mapping):
        parts = {key: sketch(part, options) for key, part in observation.items() if key != "action_mask"}
        return "\n".join(text if len(parts) == 1 else f"{key}:\n{text}" for key, text in parts.items())
    if isinstance(observation, tuple):
        return "\n".join(sketch(part, options) for part in observation)
    planes = np.asarray(observation)
    is_board = planes.ndim == 3 and 2 <= planes.shape[2] <= 3 and max(planes.shape) <= MOST_SIDE
    if not is_board or not np.isin(planes, (0, 1)).all():
        return np.array2string(planes, precision=3, threshold=2000)
    rows, columns, _ = planes.shape
    numbered = options - rows * columns in (0, 1)  # perhaps with a pass
    empty = np.arange(rows * columns).reshape(rows, columns).astype(str) if numbered else "."
    cells = np.where(planes[..., 0], "X", np.where(planes[..., 1], "O", empty)).tolist()
    cells += [[str(column) for column in range(columns)]] if options == columns and not numbered else []
    return "\n".join(" ".join(cell.rjust(len(str(options - 1))) for cell in row) for row in cells)
