"""Making an environment in this process, and finding out how it behaves."""

import contextlib
from collections.abc import Iterator
from itertools import islice, takewhile

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.settings import EnvSettings
from scrimmage.engine.executors.failures import Failure
from scrimmage.recipes import code
from scrimmage.recipes.context import Context
from scrimmage.recipes.world_factory import LEAST_PROBED
from scrimmage.trainer import machine


@contextlib.contextmanager
def probed(settings: EnvSettings, known: code.Code, steps: int) -> Iterator[Context]:
    with machine.borrowed_process(), contextlib.closing(Context(settings, known)) as context:
        try:
            _probe(context, steps)
            yield context
        except SystemExit as error:
            raise ScrimmageError(f"The environment called exit({error.code!r}).") from error


def first_observations(settings: EnvSettings, known: code.Code) -> list[bytes]:
    """Of an episode of random play, if that repeats."""
    from scrimmage.worlds.repeats import random_play  # which imports Gymnasium

    with probed(settings, known, LEAST_PROBED) as context, contextlib.closing(context.worlds.open(1)[0]) as world:
        steps = islice(random_play(world, context.spec, [0]), 20 * context.spec.repeats)
        return [world.view.observation.tobytes() for _ in takewhile(lambda _: not world.view.over[0], steps)]


def _probe(context: Context, steps: int) -> None:
    """An environment that fails shows its own traceback, as in training."""
    try:
        context.worlds.probe(steps)
    except ScrimmageError:
        raise
    except Exception as error:
        raise ScrimmageError(f"The environment failed.\n{Failure.of(error).text}") from error
