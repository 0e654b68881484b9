"""Keeping a run's games as files, in the format of their world."""

import logging
from pathlib import Path

from scrimmage.core.errors import ScrimmageError
from scrimmage.engine.store import write_whole
from scrimmage.recipes.context import Context

log = logging.getLogger("scrimmage")


def keep_games(context: Context, folder: Path, steps: int, games: list[list[int]]) -> None:
    """For a round of training. A round that is redone writes the same files again."""
    archive = context.worlds.archive("The setting keep_games")
    folder.mkdir(exist_ok=True)
    for index, (own_seats, *record) in enumerate(games):
        names = ["learner" if own_seats >> seat & 1 else "opponent" for seat in range(len(context.spec.seats))]
        try:
            data = archive.write(record, names)
        except ScrimmageError as error:  # only a volunteer's record can be false
            log.warning("A game is not kept: %s", error)
        else:
            write_whole(folder / f"{steps:012}-{index}{archive.suffix}", data)
