"""An encoder for Connect Four: fixed patterns on the board as it stands. It tries no moves."""

import torch
from torch import Tensor, nn

from scrimmage.games.classic.connect4 import COLUMNS, ROWS


def _lines() -> Tensor:
    """[69, 42]: the cells of each line of four."""
    lines = []
    for row in range(ROWS):
        for column in range(COLUMNS):
            for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
                if row + 3 * down < ROWS and 0 <= column + 3 * right < COLUMNS:
                    lines.append([(row + k * down) * COLUMNS + column + k * right for k in range(4)])
    return torch.zeros(len(lines), ROWS * COLUMNS).scatter_(1, torch.tensor(lines), 1.0)


class OpenLines(nn.Module):
    """For each empty cell and each player: the lines through it that hold 2, or 3, of their discs and no other's.

    The same counts for each column's two lowest empty cells are repeated in places of their own.
    """

    lines: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("lines", _lines(), persistent=False)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        discs = observation["observation"].flatten(1, 2).transpose(1, 2).contiguous()  # [batch, player, cell]
        counts = discs @ self.lines.T
        pure = counts - 4 * counts.flip(1)
        empty = 1 - discs.sum(1, keepdim=True)
        open_lines = (torch.cat([0.5 * (pure == 2), 2.0 * (pure == 3)], 1) @ self.lines).clamp_(max=2.0) * empty
        empty = empty.view(-1, 1, ROWS, COLUMNS)
        cells = open_lines.view(-1, 4, ROWS, COLUMNS)
        lowest = empty - nn.functional.pad(empty[:, :, 1:], (0, 0, 0, 1))
        landing = (cells * lowest).sum(2)
        above = (cells[:, :, :-1] * lowest[:, :, 1:]).sum(2)
        return torch.cat([part.flatten(1) for part in (discs, open_lines, landing, above)], 1)
