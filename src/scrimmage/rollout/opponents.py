"""Whom the learner plays: itself, a frozen agent or bot, its champion, or a league of its past versions."""

from typing import Annotated

import numpy as np

from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Metrics
from scrimmage.core.protocols import Context
from scrimmage.core.seeds import stream
from scrimmage.core.settings import OWN_SIDES, Settings
from scrimmage.core.state import Stored
from scrimmage.core.typed import about
from scrimmage.kernels.elementary import power

REMEMBERED_GAMES = 200  # older results fade, since the learner keeps changing
LEAST_WEIGHT = 0.01  # so that a beaten member is still checked now and then


class OpponentSettings(Settings):
    league_size: Annotated[int, about("Past versions kept; the easiest one leaves first.", ge=1, le=10_000)] = 20
    league_every: (
        Annotated[int, about("Steps between additions to the league. auto: a fiftieth of the run.", ge=1)] | None
    ) = None
    league_share: Annotated[
        float, about("Share of jobs played against the league; the rest are self-play.", gt=0, le=1)
    ] = 0.5


class Member(Stored):
    """A frozen opponent."""

    agent: Blob
    steps: int  # that it joined at
    points: float = 0.0  # the learner's, in recent games
    games: float = 0.0


class League(Stored):
    members: list[Member] = []


class Opponents:
    def __init__(self, settings: OpponentSettings, context: Context, saved: League | None) -> None:
        rival = settings.rival(context.spec)
        self._settings = settings
        self._is_league = rival == "league"
        if not self._is_league:
            settings.refuse_unused("opponent is not league", "league_size", "league_every", "league_share")
        self.league = saved or League()
        self._members = self.league.members
        if not saved and rival and rival not in OWN_SIDES:
            self._members.append(Member(context.agent(rival), 0))

    def crown(self, agent: Blob, steps: int) -> None:
        if not self._settings.is_offline(steps):
            self._members[:] = [Member(agent, steps)]

    def _win_rates(self) -> np.ndarray:
        return np.array([(member.points + 0.5) / (member.games + 1) for member in self._members])

    def pick(self, seed: int, steps: int) -> Blob | None:
        """None means self-play. Hard members are picked more, by the square of the learner's losing rate."""
        if not self._members or self._settings.is_offline(steps):
            return None
        generator = stream(seed, "rival")
        if self._is_league and generator.random() >= self._settings.league_share:
            return None
        weights = (1 - self._win_rates()) ** 2 + LEAST_WEIGHT
        return self._members[generator.choice(len(weights), p=weights / weights.sum())].agent

    def update(self, scores: list[tuple[str, float, int]], latest: Blob, steps: int) -> Metrics:
        """Takes the learner's points in some games against each rival, by the name of its blob."""
        by_name = {member.agent.name: member for member in self._members}
        for name, points, games in scores:
            if member := by_name.get(name):
                kept = float(power(1 - 1 / REMEMBERED_GAMES, games))
                member.points = member.points * kept + points
                member.games = member.games * kept + games
        metrics = {"opponents/win_rate": float(self._win_rates().mean())} if self._members else {}
        if self._settings.opponent == "champion" and not self._members:
            self.crown(latest, steps)
        if self._is_league:
            every = self._settings.league_every or self._settings.steps / 50
            if not self._members or steps >= self._members[-1].steps + every:
                if len(self._members) == self._settings.league_size:
                    del self._members[self._win_rates().argmax()]
                self._members.append(Member(latest, steps))
            metrics["opponents/league_size"] = len(self._members)
        return metrics
