"""Keeping games as files, in the format of their world."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from scrimmage.api import outputs
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.recipes.stage import Stage

log = logging.getLogger("scrimmage")


def keeper(stage: Stage, folder: str | os.PathLike[str], has_rival: bool) -> Callable[[int, int, list[int]], None]:
    """For an evaluation, whose games are numbered from 1."""
    archive, path = stage.archive("games_out"), Path(folder).expanduser().absolute()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} is in use. The games need a new or empty folder.")

    def keep(episode: int, side: int, record: list[int]) -> None:
        names = ["opponent" if has_rival and own != side else "agent" for own in stage.spec.sides]
        outputs.write(path / f"{episode + 1:06}{archive.suffix}", archive.write(record, names), [])

    return keep


def keep_games(stage: Stage, folder: Path, steps: int, games: list[list[int]]) -> None:
    """For a round of training. A round that is redone writes the same files again."""
    archive = stage.archive("The setting keep_games")
    for index, (own_seats, *record) in enumerate(games):
        names = ["learner" if own_seats >> seat & 1 else "opponent" for seat in range(len(stage.spec.seats))]
        try:
            data = archive.write(record, names)
        except ScrimmageError as error:  # only a volunteer's record can be false
            log.warning("A game is not kept: %s", error)
        else:
            outputs.write(folder / f"{steps:012}-{index}{archive.suffix}", data, [])
