"""How a player places in a game that ranks its seats: in the last batch of games, and over a moving window."""

from collections import deque
from collections.abc import Sequence

WINDOW = 2000  # the fewest latest batches that hold so many placings


class Placings:
    def __init__(self, points: Sequence[int]) -> None:
        self._points = points
        self._batches = deque[Sequence[float]]()
        self.evaluation: Sequence[float] = ()

    def add(self, counts: Sequence[float]) -> None:
        """Of each place."""
        if sum(counts) > 0:
            self._batches.append(counts)
            while sum(map(sum, self._batches)) - sum(self._batches[0]) >= WINDOW:
                self._batches.popleft()

    def lines(self) -> list[str]:
        batches = list(self._batches)
        window = [sum(place) for place in zip(*batches, strict=True)]
        rows = {"last batch": batches[-1] if batches else (), "window": window, "evaluation": self.evaluation}
        return [f"{name:<10}  {self._line(counts)}" for name, counts in rows.items() if sum(counts) > 0]

    def _line(self, counts: Sequence[float]) -> str:
        shares = [count / sum(counts) for count in counts]
        rank = sum(place * share for place, share in enumerate(shares, 1))
        points = sum(worth * share for worth, share in zip(self._points, shares, strict=True))
        placed = " ".join(f"{share:4.0%}" for share in shares)
        return f"placings {placed}   average rank {rank:.2f}   rank points {points:+6.1f}   of {sum(counts):,.0f}"
