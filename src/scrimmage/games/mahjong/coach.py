"""What `mcq` learns beside Q in mahjong: where a seat will finish, and where it will stand at the next hand."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from scrimmage.games.mahjong.features import OPTIONS_AT, SHAPES
from scrimmage.games.mahjong.standings import CHANCES, NUMBER, PLACE, POINTS, expected_points
from scrimmage.kernels.returns import CONTINUES, TERMINAL

WORTHS = (6.0, 4.0, 2.0, 0.0)  # of the places
NEXT_RANK_WEIGHT = 0.2
_SIZES = (8, 8, 4, 4, 2, *[60] * 4, *[128] * 4)
_UNKNOWN = -1


class Coach(nn.Module):
    """A GRU reads the standings at each hand's start, and corrects the chances that the world gave them."""

    sizes: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("sizes", torch.tensor(_SIZES), persistent=False)
        self.gru = nn.GRU(len(_SIZES), 64, 2, batch_first=True)
        self.correction = nn.Linear(64, 4)
        self.next_rank = nn.Linear(features, 4)
        nn.init.zeros_(self.correction.weight)
        nn.init.zeros_(self.correction.bias)

    def final_places(self, history: Tensor) -> Tensor:
        """Logits, after each hand's start."""
        with torch.backends.cudnn.flags(enabled=False):  # whose GRU has no gradient in evaluation mode
            return (history[..., CHANCES:] + 0.5).log() + self.correction(self.gru(history / self.sizes)[0])

    @torch.no_grad()
    def review(self, inputs: np.ndarray, reward: np.ndarray, kind: np.ndarray) -> tuple[np.ndarray, ...]:
        """Ends a return with each hand, whose reward is the change in the predicted worth of the seat's place.

        Also returns labels: the place at the next hand's start, and with a game's last decision, the final place.
        """
        history = _history(inputs)
        now = history[:, -1].astype(np.int64)
        follows = kind == CONTINUES
        ends_hand = follows & (np.diff(now[:, NUMBER], append=0) != 0)
        lasts = np.flatnonzero(ends_hand | ~follows)  # of each hand, as far as it is here
        hands = np.searchsorted(lasts, np.arange(len(kind)))
        logits = self.final_places(torch.from_numpy(history[lasts]).to(self.sizes.device).float())[:, -1]
        worth = logits.softmax(1).cpu().numpy() @ np.array(WORTHS, np.float32)

        is_final = kind[lasts] == TERMINAL
        goes_on = ends_hand[lasts]
        final = np.abs((expected_points(now[lasts]) + reward[lasts])[:, None] - POINTS).argmin(1)
        after = np.where(is_final, np.take(WORTHS, final), np.where(goes_on, np.roll(worth, -1), worth))
        next_place = np.where(is_final, final, np.where(goes_on, np.roll(now[lasts, PLACE], -1).clip(0, 3), _UNKNOWN))
        rewards = np.zeros_like(reward)
        labels = np.full((len(kind), 2), _UNKNOWN)
        rewards[lasts] = after - worth
        labels[:, 0] = next_place[hands]
        labels[lasts[is_final], 1] = final[is_final]
        return rewards, np.where(ends_hand, np.uint8(TERMINAL), kind), labels

    def loss(self, inputs: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        """Summed over the decisions."""
        logits = self.next_rank(features[:, : self.next_rank.in_features])
        total = NEXT_RANK_WEIGHT * cross_entropy(logits, labels[:, 0], ignore_index=_UNKNOWN, reduction="sum")
        if len(history := _history(inputs)[ended := labels[:, 1] != _UNKNOWN].float()):
            final = torch.where(history[..., NUMBER] > 0, labels[ended, 1:], _UNKNOWN)
            logits = self.final_places(history).flatten(0, 1)
            total = total + cross_entropy(logits, final.flatten(), ignore_index=_UNKNOWN, reduction="sum")
        return total


def _history(inputs: Any) -> Any:
    return inputs[:, :OPTIONS_AT].reshape(-1, *SHAPES["history"])
