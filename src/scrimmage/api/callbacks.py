"""What a user's callback is given after each round, and what it can do."""

import contextlib
import logging
from collections.abc import Callable
from typing import Any

import cloudpickle

from scrimmage.api.agent import Agent, load
from scrimmage.core.errors import InputError
from scrimmage.engine.folder import RunFolder
from scrimmage.recipes.code import Code
from scrimmage.trainer.session import Listener

CHANGED = (
    "The callback has changed something that the environment uses. That has no effect on workers, which have copies of "
    "their own, and a resumed run would not repeat it. Use the setting curriculum."
)

log = logging.getLogger("scrimmage")


class Round(dict[str, Any]):
    """A round's metrics, by name. Its two methods work while the callback is running."""

    _load: Callable[[], Agent] | None = None
    _stops = False

    def agent(self) -> Agent:
        """The agent as it is now. This writes a checkpoint."""
        return self._loader()()

    def stop(self) -> None:
        """Has `train` save and return. The run is then unfinished, and `resume` carries it on exactly."""
        self._loader()
        self._stops = True

    def _loader(self) -> Callable[[], Agent]:
        if not self._load:
            raise InputError("This round is over. Ask for the agent, or stop the run, from within the callback.")
        return self._load


Callback = Callable[[Round], object]


def listener(callback: Callback, folder: RunFolder, known: Code) -> Listener:
    objects = [thing for thing in known.values() if callable(thing)]
    rounds = 0
    has_hinted = False

    def listen(metrics: dict[str, Any], save: Callable[[], None]) -> bool:
        nonlocal rounds, objects, has_hinted

        def saved_agent() -> Agent:
            save()
            return load(f"{folder.path}:latest", allow_env=True)

        rounds += 1
        before = _pickled(objects) if objects and rounds.bit_count() <= 2 else b""  # ever more rarely
        round = Round(metrics)
        round._load = saved_agent
        try:
            if callback(round) is False and not has_hinted:
                log.warning("The callback returned False, which has no effect. To stop the run, call round.stop().")
                has_hinted = True
        finally:
            del round._load  # a round that is kept must not keep the whole run in memory
        if before and before != _pickled(objects):
            log.warning(CHANGED)
            objects = []
        return round._stops

    return listen


def _pickled(objects: list[Any]) -> bytes:
    with contextlib.suppress(Exception):
        return bytes(cloudpickle.dumps(objects))
    return b""
