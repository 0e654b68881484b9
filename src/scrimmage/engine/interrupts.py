"""Ctrl-C and SIGTERM, which stop a run at once unless it is writing something down."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Self


class Terminated(SystemExit):
    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


class Interrupts:
    def __enter__(self) -> Self:
        self._caught: int | None = None
        self._held = False
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        self._before = {number: signal.getsignal(number) for number in numbers}
        self.listen()
        return self

    def listen(self) -> None:
        for number in self._before:
            signal.signal(number, self._catch)

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if not isinstance(error, KeyboardInterrupt | Terminated):  # a library may have turned it into another error
            self._raise()

    def _catch(self, number: int, _: Any) -> None:
        self._caught = number
        if not self._held:
            self._raise()

    def _raise(self) -> None:
        if self._caught:
            raise (KeyboardInterrupt if self._caught == signal.SIGINT else Terminated) from None

    @contextlib.contextmanager
    def held(self, last: bool = False) -> Iterator[None]:
        """Puts signals off until the end. Only a run's `last` words are written after one was caught."""
        if not last:
            self._raise()  # an environment may have swallowed it, and its results cannot be trusted
        self._held = True
        try:
            yield
        finally:
            self._held = False
        if not last:  # the error that is on its way has notes
            self._raise()
