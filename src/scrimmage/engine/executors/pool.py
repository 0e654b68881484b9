"""The executor for jobs that run elsewhere: a board, and the crews whose workers claim from it."""

from typing import Protocol

from scrimmage.engine.executors.board import Board


class Crew(Protocol):
    def close(self) -> None: ...


class Pool(Board):
    def __init__(self) -> None:
        super().__init__()
        self.crews: list[Crew] = []

    def close(self) -> None:
        super().close()
        for crew in self.crews:
            crew.close()
