"""Mahjong's games as files: mjai logs, written from records and read as experience."""

import gzip
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from scrimmage.core.protocols import Life
from scrimmage.games.mahjong import logs, mjai, sources
from scrimmage.games.mahjong.decisions import decisions
from scrimmage.games.mahjong.engine import transcript
from scrimmage.games.mahjong.payments import settled
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.standings import POINTS, expected_points, places


class MjaiArchive:
    suffix = ".json.gz"

    def __init__(self, settings: MahjongSettings) -> None:
        self._settings = settings

    def write(self, record: Sequence[int], names: Sequence[str]) -> bytes:
        return gzip.compress(transcript(record, self._settings.rounds, names), 6, mtime=0)

    def files(self, folder: str) -> list[str]:
        names, others = sources.files_in(folder)
        if others:
            logging.getLogger("scrimmage").warning(
                "Files in %s that are no logs, and are passed over: %s.", folder, others
            )
        return names

    def games(self, file: str) -> Iterator[tuple[int, bytes]]:
        return ((log.first_line, log.text) for log in logs.games_in(file))

    def lives(self, file: str, first_line: int, text: bytes) -> list[Life]:
        log = logs.Log(file, first_line, text)
        ledger = mjai.Ledger()
        is_whole = False
        lives = []
        for _, event in settled(log):
            ledger.follow(event)
            is_whole |= isinstance(event, mjai.EndGame)
        made = list(decisions(log, range(4), self._settings))
        for seat, place in enumerate(places(ledger.scores)):
            if own := [decision for decision in made if decision.seat == seat]:
                observation, mask = (np.stack([decision.prompt[part] for decision in own]) for part in range(2))
                expected = expected_points(np.stack([decision.prompt.boards["history"][0, -1] for decision in own]))
                reward = np.diff(expected, append=POINTS[place] if is_whole else expected[-1]).astype(np.float32)
                action = np.array([[decision.action] for decision in own], np.float32)
                lives.append(Life(seat, observation, mask, action, reward, is_whole))
        return lives
