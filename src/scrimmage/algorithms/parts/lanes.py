"""Play jobs: each lane keeps some games going, a stretch of them in each round."""

from typing import Annotated

import numpy as np

from scrimmage.algorithms.parts.experience import Experience, Recorder
from scrimmage.algorithms.parts.opponents import Opponents, OpponentSettings
from scrimmage.arena.evaluation import lead
from scrimmage.arena.table import HERO, LENGTH, OWN_RETURN, RIVAL, Table
from scrimmage.core.blob import Blob, prefixed, under
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Stage
from scrimmage.core.seeds import derive, episode_seeds, stream
from scrimmage.core.settings import about
from scrimmage.core.shards import split

PLAY = "play"
USUAL_ROUND = 2048  # decisions
MOST_ROUND_BYTES = 2**33


class LaneSettings(OpponentSettings):
    lanes: (
        Annotated[int, about("Jobs that share a round's games, which caps the workers. auto: 4.", ge=1, le=2**16)]
        | None
    ) = None
    horizon: (
        Annotated[int, about("Steps of each game in a round. auto: 2048 decisions a round.", ge=1, le=2**24)] | None
    ) = None
    lag: Annotated[
        int, about("Rounds that play may run ahead of learning. 0: they alternate; 1: they overlap.", ge=0, le=16)
    ] = 0


class Lanes:
    def __init__(self, settings: LaneSettings, stage: Stage, overview: bool = False) -> None:
        self._settings, self._stage, self._overview = settings, stage, overview
        spec = stage.spec
        games = settings.envs or max(settings.games(spec), settings.lanes or 2)
        self.count = settings.lanes or (1 if spec.one_instance else min(games, 4))
        if self.count > games:
            raise InputError(f"lanes is {self.count}, but envs is only {games}, and each lane needs a game.")
        self._horizon = settings.horizon or max(USUAL_ROUND // (games * spec.movers), 32)
        self._games = [part.stop - part.start for part in split(games, self.count)]
        entry = spec.observation_width * spec.observation_dtype.itemsize * (1 + overview * len(spec.seats))
        if (size := games * spec.movers * self._horizon * (entry + spec.mask_width + 32)) > MOST_ROUND_BYTES:
            limit = MOST_ROUND_BYTES / 2**30
            raise InputError(f"A round would hold {size / 2**30:,.1f} GiB, over {limit:g}. Lower envs or horizon.")

    def plan(self, round: int, steps: int, agent: Blob, opponents: Opponents) -> list[Job]:
        jobs = []
        for lane in range(self.count):
            # Without lag the steps so far name a round, also in a run that finished and was extended.
            seed = derive(self._settings.seed, PLAY, steps, round if self._settings.lag or not steps else 0, lane)
            rival = opponents.pick(stream(seed, "rival"))
            inputs = {"agent": agent, "rival": rival} if rival else {"agent": agent}
            jobs.append(Job(kind=PLAY, seed=seed, due=round + self._settings.lag, lane=lane, inputs=inputs))
        return jobs

    def work(self, job: Job) -> Result:
        """A carry is the table, the rivals that its games are still being played against, then the world's."""
        assert job.lane is not None
        stage, spec, games, horizon = self._stage, self._stage.spec, self._games[job.lane], self._horizon
        if spec.one_instance:
            games, horizon = 1, games * horizon
        saved, rival_count = (job.carry[0].arrays(), job.carry[0].meta) if job.carry else ({}, 0)
        agents = [job.inputs["agent"], *job.carry[1 : 1 + rival_count]]
        rival = HERO
        if blob := job.inputs.get("rival"):
            if blob.name not in (names := [agent.name for agent in agents[1:]]):
                agents.append(blob)
            rival = 1 + [*names, blob.name].index(blob.name)
        players = [stage.policy(agent, greedy=False) for agent in agents]
        world, restored = stage.world(games, job.carry[1 + rival_count :])
        table = Table(world, spec, players, self._settings.cap(spec), under("table", saved))
        deals = self._deals(job.seed, (horizon + 1, games))

        opened = {} if world.view.over.any() else under("open", saved)
        if len(ended := np.flatnonzero(world.view.over)):
            table.deal(ended, deals[-1, ended], rival)
        recorder = Recorder(table, spec.action_width, players[HERO].memory_size, self._overview, opened)
        outcomes, rivals = [table.outcomes[:0]], [table.games[:0, RIVAL]]
        for tick in range(horizon):
            ended = table.step(recorder.decided)
            recorder.stepped()
            if len(ended):
                outcomes.append(table.outcomes[ended])
                rivals.append(table.games[ended, RIVAL])
                table.deal(ended, deals[tick, ended], rival)
        experience, opened = recorder.finish()

        seated = sorted({HERO, *table.games[:, RIVAL].tolist()})
        head = Blob.of(prefixed("table", table.save(seated)) | prefixed("open", opened), len(seated) - 1)
        return Result(
            arrays=experience._asdict(),
            metrics=_count(np.concatenate(outcomes), np.concatenate(rivals), agents),
            carry=(head, *(agents[index] for index in seated[1:]), *stage.park(job.lane, world)),
            inexact="" if restored else "an episode did not repeat from its seed and actions, and was begun anew",
        )

    def _deals(self, seed: int, shape: tuple[int, int]) -> np.ndarray:
        """A deal for every game at every tick, though few are used."""
        seeds, spec = episode_seeds(seed, "play", shape), self._stage.spec
        return np.stack([seeds, seeds % spec.side_count, self._settings.openings(spec, seeds)], -1)


def _count(outcomes: np.ndarray, rivals: np.ndarray, agents: list[Blob]) -> Metrics:
    points = (np.sign(lead(outcomes)) + 1) / 2
    return {
        "episodes": len(outcomes),
        "return": float(outcomes[:, OWN_RETURN].sum()),
        "length": float(outcomes[:, LENGTH].sum()),
        "scores": [
            (agents[index].name, float(points[rivals == index].sum()), int((rivals == index).sum()))
            for index in range(1, len(agents))
        ],
    }


def gather(done: Done) -> tuple[Experience, Metrics, list[tuple[str, float, int]]]:
    """A round's experience, its episodes' metrics, and the learner's scores against rivals."""
    counts = [result.metrics for _, result in done]
    metrics: Metrics = {"train/episodes": (episodes := sum(count["episodes"] for count in counts))}
    if episodes:
        metrics |= {f"train/{name}": sum(count[name] for count in counts) / episodes for name in ("return", "length")}
    scores = [score for count in counts for score in count["scores"]]
    return Experience.join([result.arrays for _, result in done]), metrics, scores
