"""Play jobs: each lane keeps some games going, a stretch of them in each round."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Arrays, Blob, prefixed, under
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Carry, Done, Job, Metrics, Result, Trust
from scrimmage.core.protocols import Context, Player
from scrimmage.core.seeds import derive, episode_seeds
from scrimmage.core.shards import split
from scrimmage.core.spec import Spec
from scrimmage.core.state import Stored
from scrimmage.core.typed import about
from scrimmage.nets.design import Blueprint, NetworkSettings
from scrimmage.rollout import life_log
from scrimmage.rollout.collector import Collector, Widths
from scrimmage.rollout.driver import CAPPED, HERO, LENGTH, OWN_RETURN, RIVAL, Driver, lead, side_tallies
from scrimmage.rollout.imitation import IMITATE, ImitationSettings, Teacher
from scrimmage.rollout.observers import GameLog, Stakes, StepObserver, as_numbers, checked
from scrimmage.rollout.opponents import Opponents, OpponentSettings
from scrimmage.rollout.own_bots import OwnBot

PLAY = "play"
ROW_BYTES = 2**16  # room in a carry for each seat's share of the world, and a rival's memory
MOST_ROUND_BYTES = 2**33
NEVER = 2**62

Lag = Annotated[
    int, about("Rounds that play may run ahead of learning. 0: they alternate; 1: they overlap.", ge=0, le=16)
]


class LaneSettings(OpponentSettings, ImitationSettings, NetworkSettings):
    usual_lanes: ClassVar[int] = 4

    lanes: (
        Annotated[
            int,
            about("Jobs that share a round's games, which caps the workers. auto: 4, or 2 for sac.", ge=1, le=2**16),
        ]
        | None
    ) = None
    horizon: (
        Annotated[
            int,
            about("Steps of each game in a round. auto: the algorithm's usual round, or all steps.", ge=1, le=2**24),
        ]
        | None
    ) = None
    lag: Lag = 0
    keep_games: Annotated[float, about("Share of the games to keep in the run's folder, as logs.", ge=0, le=1)] = 0.0

    @property
    def useful_workers(self) -> int:
        return (self.lanes or self.usual_lanes) + self.spare_workers


_Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
_Sum = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]


class PlayCounts(Stored, forbid_unknown_fields=True, rename={"total": "return"}):
    """The metrics of a job of play. Its arrays are an `Experience`, and the `moves` that the world was given."""

    decisions: _Count
    own_decisions: _Count  # that were not played by an expert
    episodes: _Count
    capped: _Count
    total: _Sum  # the episodes' returns
    length: _Sum
    tallies: list[_Sum]
    scores: list[tuple[str, _Sum, _Count]]  # for each rival: its name, and the learner's points in so many games
    # From step observers:
    stakes: _Sum
    lives: list[list[_Sum]]
    games: list[Annotated[list[_Count], msgspec.Meta(min_length=2)]]
    observed: Annotated[dict[str, _Sum], msgspec.Meta(max_length=1000)] = {}

    @classmethod
    def of(cls, decisions: int, outcomes: np.ndarray, rivals: np.ndarray, agents: list[Blob]) -> "PlayCounts":
        """From the driver's outcomes of the episodes that ended, and the number of each one's rival."""
        points = (np.sign(lead(outcomes)) + 1) / 2
        return cls(
            decisions=decisions,
            own_decisions=decisions,
            episodes=len(outcomes),
            capped=int(outcomes[:, CAPPED].sum()),
            total=float(outcomes[:, OWN_RETURN].sum()),
            length=float(outcomes[:, LENGTH].sum()),
            tallies=side_tallies(outcomes)[:, 0].sum(0).tolist(),
            scores=[
                (agents[index].name, float(points[rivals == index].sum()), int((rivals == index).sum()))
                for index in range(1, len(agents))
            ],
            stakes=0.0,
            lives=[],
            games=[],
        )


class Lanes:
    def __init__(
        self,
        settings: LaneSettings,
        context: Context,
        networks: Sequence[Blueprint],
        usual_round: int,
        make_observers: Callable[[], list[StepObserver]],
    ) -> None:
        """`usual_round` is the decisions in a round, where the settings leave that open."""
        self._make_observers = make_observers
        self._settings = settings
        self.context = context
        self.spec = spec = context.spec
        lesson = 1 + spec.action_width if settings.is_taught else 0
        memory = max(own.memory_size for own in networks)
        note = max(own.note_size for own in networks)
        self.widths = Widths(spec.action_width, memory, networks[0].overview, lesson, note)
        # A league's members are seated when a game begins, so there it has to end now and then.
        endless = spec.persistent and not settings.episode_cap and settings.rival(spec) not in ("league", "champion")
        self.cap = NEVER if endless else settings.cap(spec)
        self.populations = settings.populations
        self.keeps_games = settings.keep_games > 0
        if self.keeps_games:
            context.worlds.archive("The setting keep_games")
        if settings.schedule == "async":
            settings.refuse_unused("schedule=async always plays while it learns", "lag")
        games = settings.envs or max(settings.games(spec), settings.lanes or 2)
        self.count = settings.lanes or (1 if spec.one_instance else min(games, settings.usual_lanes))
        if self.count > games:
            raise InputError(f"lanes is {self.count}, but envs is only {games}, and each lane needs a game.")
        movers = games * spec.movers
        usual_horizon = max(usual_round // movers, usual_round // 64)
        self._horizon = settings.horizon or min(usual_horizon, -(-settings.steps // movers))
        self._parts = split(games, self.count)
        self.row_count = games * len(spec.seats)
        seen = (spec.observation_width + self.widths.overview) * spec.observation_dtype.itemsize
        self.entry_bytes = seen + spec.mask_width + 4 * (spec.action_width + lesson + note) + 40
        self.decisions = movers * self._horizon  # in a round
        if (size := self.decisions * self.entry_bytes) > MOST_ROUND_BYTES:
            limit = MOST_ROUND_BYTES / 2**30
            raise InputError(f"A round would hold {size / 2**30:,.1f} GiB, over {limit:g}. Lower envs or horizon.")

    def shape(self, job: Job) -> tuple[int, int]:
        """The games that a job plays at once, and its steps."""
        assert job.lane is not None
        games = self._parts[job.lane].stop - self._parts[job.lane].start
        return (1, games * self._horizon) if self.spec.one_instance else (games, self._horizon)

    def rows(self, job: Job) -> slice:
        """A job's rows, among those of all lanes."""
        assert job.lane is not None
        games = self._parts[job.lane]
        seats = len(self.spec.seats)
        return slice(games.start * seats, games.stop * seats)

    def most_entries(self, job: Job) -> int:
        """Each decision might be its life's last, and leave an observation to bootstrap from."""
        games, horizon = self.shape(job)
        return games * (horizon + 2) * (self.spec.movers + len(self.spec.seats))

    def plan(
        self, round: int, number: int, steps: int, agent: Blob, opponents: Opponents, expert: Blob | None
    ) -> list[Job]:
        """`number` counts the plans, so that a run's seeds do not depend on the rounds that it spent evaluating."""
        spec = self.spec
        jobs = []
        imitating = self._settings.imitating(steps, number, self.count)
        # An audit needs an environment that repeats, and nothing else can vouch for the state that one saved.
        trust: Trust = "trusted" if not spec.repeats else "audited" if spec.saves else "sampled"
        for lane in range(self.count):
            seed = derive(self._settings.seed, PLAY, number, lane)
            named = {
                "agent": agent,
                "rival": opponents.pick(seed, steps),
                "expert": expert if lane < imitating else None,
            }
            kind = IMITATE if lane < imitating else PLAY
            inputs = {name: blob for name, blob in named.items() if blob}
            job = Job(kind=kind, seed=seed, due=round + self._settings.lag, lane=lane, inputs=inputs, trust=trust)
            jobs.append(replace(job, most_bytes=self.most_bytes(job)))
        return jobs

    def most_bytes(self, job: Job, held: int = 0) -> int:
        """Of a result, whose carry may hold so many decisions of each row."""
        rows = self.shape(job)[0] * len(self.spec.seats)
        memories = 12 * rows * self.widths.memory + self.spec.persistent * 256 * self.most_entries(job)
        return (
            (2 * self.most_entries(job) + rows * held) * self.entry_bytes
            + memories
            + rows * ROW_BYTES
            + (2**26 if self.spec.saves else 2**16)
        )

    def work(
        self,
        job: Job,
        explore: Callable[[Any], Player] | None = None,
        watch: Callable[[Driver], StepObserver] | None = None,
    ) -> Result:
        """Plays a job from its carry. `explore` wraps the learner's policy, and `watch` makes one more observer."""
        assert job.lane is not None
        context = self.context
        spec = self.spec
        games, horizon = self.shape(job)
        saved, seated_rivals, world_carry = split_carry(job.carry)

        agents, rival = _seat_agents(job, seated_rivals)
        players = [context.policy(agent, sample=True) for agent in agents]
        hero = players[HERO]
        if explore:
            players[HERO] = explore(hero)
        world, restored = context.worlds.open(games, world_carry, lenient=bool(job.script))
        driver = Driver(world, spec, players, self.cap, under("table", saved))
        deals = self._deals(job.seed, (horizon + 1, games))
        opened = {} if world.view.over.any() else under("open", saved)
        if len(ended := np.flatnonzero(world.view.over)):
            driver.deal(ended, deals[-1, ended], rival)

        expert = job.inputs.get("expert")
        teacher = Teacher(self._settings, context, expert, job.seed, driver) if expert else None
        is_own_play = not (teacher and teacher.plays)  # the expert's returns are not the learner's
        life_sums = saved["census"] if saved and restored else life_log.blank(spec, len(driver.seats))
        observers: list[StepObserver] = [life_log.LifeLog(driver, life_sums, hero)] if spec.persistent else []
        observers += [Stakes(driver)] if spec.undecided else []
        observers += [GameLog(driver, self._settings.keep_games)] if self.keeps_games else []
        observers += [watch(driver)] if watch else []
        users = checked(self._make_observers())
        collector = Collector(driver, self.widths, opened, teacher, observers + users)

        outcomes = [driver.outcomes[:0]]
        rivals = [driver.games[:0, RIVAL]]
        script = job.script.arrays()["moves"] if job.script else [None] * horizon
        moves = np.empty((horizon, *driver.actions.shape), np.float32)
        for tick in range(horizon):
            ended = driver.step(collector.decided, script[tick])
            moves[tick] = driver.actions
            collector.stepped(ended)
            if len(ended):
                if is_own_play:
                    outcomes.append(driver.outcomes[ended])
                    rivals.append(driver.games[ended, RIVAL])
                driver.deal(ended, deals[tick, ended], rival)
        experience, opened = collector.finish()
        for player in (*players, teacher and teacher.expert):
            if isinstance(player, OwnBot):
                player.require_no_memory()

        decisions = int(experience.decided.sum())
        counts = PlayCounts.of(decisions, np.concatenate(outcomes), np.concatenate(rivals), agents).save()
        arrays = experience._asdict() | {"moves": moves}
        for observer in observers:
            counts |= observer.metrics()
            arrays |= observer.arrays()
        if not is_own_play:
            counts |= {"own_decisions": 0, "lives": [], "stakes": 0.0}
        if users:
            counts["observed"] = means(as_numbers([own.metrics() for own in users], "An observer's metrics()"))
        seated = sorted({HERO, *driver.games[:, RIVAL].tolist()})
        head = prefixed("table", driver.save(seated)) | prefixed("open", opened) | {"census": life_sums}
        return Result(
            arrays=arrays,
            metrics=counts,
            carry=(
                Blob.of(head, len(seated) - 1),
                *(agents[index] for index in seated[1:]),
                *context.worlds.park(job.lane, world),
            ),
            inexact="" if restored else "an episode did not repeat from its seed and actions, and was begun anew",
        )

    def _deals(self, seed: int, shape: tuple[int, int]) -> np.ndarray:
        """A deal for every game at every tick, though few are used."""
        seeds = episode_seeds(seed, "play", shape)
        spec = self.spec
        return np.stack([seeds, seeds % spec.side_count, self._settings.openings(spec, seeds)], -1)


def _seat_agents(job: Job, seated_rivals: Carry) -> tuple[list[Blob], int]:
    """The learner's agent, the rivals in games under way and the job's own rival; and who gets new games."""
    agents = [job.inputs["agent"], *seated_rivals]
    if not (rival := job.inputs.get("rival")):
        return agents, HERO
    names = [agent.name for agent in seated_rivals]
    return ([*agents, rival], len(agents)) if rival.name not in names else (agents, 1 + names.index(rival.name))


def means(tables: list[dict[str, float]]) -> Metrics:
    """The mean of each name, over the tables that have it."""
    values = defaultdict(list)
    for table in tables:
        for name, value in table.items():
            values[name].append(value)
    return {name: sum(own) / len(own) for name, own in values.items()}


def split_carry(carry: Carry) -> tuple[Arrays, Carry, Carry]:
    """The driver with its open decisions, the rivals that its games are still being played against, and the world."""
    if not carry:
        return {}, (), ()
    rivals = carry[0].meta
    return carry[0].arrays(), carry[1 : 1 + rivals], carry[1 + rivals :]


def gather(done: Done, spec: Spec) -> tuple[int, Metrics, list[tuple[str, float, int]]]:
    """A round's count of decisions, its episodes' metrics, and the learner's scores against rivals."""
    counts = [result.metrics for _, result in done]
    metrics: Metrics = {"train/episodes": (episodes := sum(count["episodes"] for count in counts))}
    if lives := [life for count in counts for life in count["lives"]]:
        per_life = dict(zip(spec.tallies, life_log.tallies(lives).mean(0).tolist(), strict=True))
        metrics |= {"train/return": sum(count["own_decisions"] for count in counts) / len(lives)} | {
            f"train/{name}": mean for name, mean in per_life.items()
        }
        metrics["lives"] = [life_log.describe(life, spec) for life in lives]
    elif episodes and not spec.persistent:
        metrics |= {f"train/{name}": sum(count[name] for count in counts) / episodes for name in ("return", "length")}
        totals = np.sum([count["tallies"] for count in counts], 0) / episodes
        metrics |= {f"train/{name}": mean for name, mean in zip(spec.tallies, totals.tolist(), strict=True)}
        if capped := sum(count["capped"] for count in counts):
            metrics["train/capped"] = capped
    if games := [game for count in counts for game in count["games"]]:
        metrics["games"] = games
    metrics = means([count.get("observed", {}) for count in counts]) | metrics
    scores = [score for count in counts for score in count["scores"]]
    return sum(count["decisions"] for count in counts), metrics, scores
