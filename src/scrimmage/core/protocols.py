"""The pieces of the one loop, and what each offers the others."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from scrimmage.core.blob import Blob
from scrimmage.core.curriculum import Level
from scrimmage.core.jobs import Carry, Done, Job, Metrics, Result
from scrimmage.core.spec import Spec

State = dict[str, Any]  # nested dicts and lists of JSON values, arrays and blobs


@dataclass(frozen=True, slots=True)
class View:
    """What a world shows after a step. Seat `s` of game `g` is row `g * seats + s`.

    Rows are as wide as the widest role's. A world overwrites these arrays in place. Its user may
    end a game early, by setting `over` and clearing `acting`.
    """

    observation: np.ndarray  # current for rows that act or were truncated; else the last one shown
    mask: np.ndarray  # the legal options of those rows
    acting: np.ndarray  # whether the next step takes this row's action
    reward: np.ndarray  # what arrived in this step, whoever's turn it was
    tally: np.ndarray  # likewise, a column for each of the spec's tallies
    terminated: np.ndarray  # the row's life ended in this step
    truncated: np.ndarray  # the row's life was cut short in this step
    over: np.ndarray  # for each game: it waits for a reset, and steps leave it alone

    @classmethod
    def blank(cls, spec: Spec, games: int) -> Self:
        rows = games * len(spec.seats)
        return cls(
            observation=np.zeros((rows, spec.observation_width), spec.observation_dtype),
            mask=np.ones((rows, spec.mask_width), bool),
            acting=np.zeros(rows, bool),
            reward=np.zeros(rows, np.float32),
            tally=np.zeros((rows, len(spec.tallies)), np.float32),
            terminated=np.zeros(rows, bool),
            truncated=np.zeros(rows, bool),
            over=np.ones(games, bool),
        )


class World(Protocol):
    """Many games at once. All of them are over at first, and none resets by itself."""

    view: View

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None: ...

    def step(self, actions: np.ndarray) -> None:
        """Takes a row of actions for every row, and reads those that are acting."""

    def save(self) -> Carry:
        """May end games that it cannot save."""

    def restore(self, carry: Carry, lenient: bool = False) -> bool:
        """Returns False, with all games over, if the saved games could not be rebuilt.

        `lenient` accepts games that came out a little different, as those of another kind of machine do.
        """

    def picture(self, game: int) -> np.ndarray | str | None:
        """The game as RGB pixels or as text, if it can be drawn."""

    def text(self, game: int, seat: int) -> str:
        """What a seat may know of the game, for a person."""

    def close(self) -> None: ...


class Reached(NamedTuple):
    """Positions after a move, with one in each row."""

    mover: np.ndarray  # a seat, or -1 where the game is over
    observation: np.ndarray  # the mover's
    mask: np.ndarray
    reward: np.ndarray  # [rows, seats]
    by_chance: np.ndarray  # whether the same move could have led elsewhere


class Positions(Protocol):
    """Copies of turn-based games, in numbered slots."""

    def play(self, sources: np.ndarray, moves: np.ndarray, targets: np.ndarray, keys: np.ndarray) -> Reached:
        """Puts what follows each source's move into its target, which may be the source. The keys decide chance."""


class Searchable(Protocol):
    """A world whose spec has `rules`."""

    def positions(self, games: np.ndarray, slots: int) -> Positions:
        """The first of so many slots hold these games, which nothing that is played there can change."""


class Decisions(NamedTuple):
    """All that one seat may have to decide in a game, with parents before their children.

    A *sequence* is 0 before its first move, and after that 1 + its last decision * options + the move.
    """

    observation: np.ndarray
    mask: np.ndarray
    parent: np.ndarray  # the sequence that led to each
    depth: np.ndarray  # the seat's decisions before it


class GameTree(NamedTuple):
    """A whole game in sequence form. A world whose spec is `solvable` has a method `tree` that gives this."""

    decisions: list[Decisions]  # for each seat
    sequences: np.ndarray  # [endings, seats]
    chance: np.ndarray  # [endings]: the probability of the chance events on the way there
    returns: np.ndarray  # [endings, seats]


@runtime_checkable
class NamesMoves(Protocol):
    def move_name(self, game: int, seat: int, move: int) -> str | None:
        """Of a legal move in the present position."""

    def shows_move(self, game: int, seat: int) -> bool:
        """Where information is hidden: whether this seat is sure to learn which move is made next."""


class Relabelled(NamedTuple):
    """Stretches of an episode under other goals, with an entry in each row, as in `Experience`."""

    observation: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    kind: np.ndarray
    age: np.ndarray  # the entry's step in its episode


class Reach(NamedTuple):
    """What play has shown of reaching goals. A shortfall is how much less a step earns than the very goal would."""

    ends: bool = True  # an episode
    near: float = 0.0  # the largest shortfall of a success
    far: float = 1e30  # the smallest of any other step

    def joined(self, other: "Reach") -> "Reach":
        return Reach(bool(self.ends and other.ends), max(self.near, other.near), min(self.far, other.far))

    def covers(self, shortfall: float) -> bool:
        return shortfall <= 0 or (shortfall <= self.near and shortfall < self.far)


class HasGoals(Protocol):
    """A world whose spec has `goals`. Both methods are about a game that has just ended."""

    def relabel(self, game: int, stretches: np.ndarray, reach: Reach) -> list[Relabelled]:
        """A row of `stretches` is a first step, the step after the last, and the step by which a goal was achieved.

        Its fourth number says whether it is told even if it begins at that goal.
        """

    def reach(self, game: int) -> Reach: ...


@runtime_checkable
class KnowsPlayers(Protocol):
    """A world whose rules depend on who plays each seat."""

    def seat_players(self, players: np.ndarray) -> None:
        """Is given a number for each row's present or next life. Those of one player and population are equal."""


class Turn(NamedTuple):
    """What a policy is shown: an entry for each row that it has to act for."""

    observation: np.ndarray
    mask: np.ndarray
    memory: np.ndarray  # zeros at the start of a life
    seat: np.ndarray
    key: np.ndarray  # 64 random bits: a policy draws from nothing else
    population: np.ndarray  # the one of the policy's populations that this life belongs to


class Choice(NamedTuple):
    action: np.ndarray
    log_prob: np.ndarray
    memory: np.ndarray
    note: np.ndarray | None = None  # what else a policy worked out, for its learner


class ValueUnits(NamedTuple):
    """A network's value, times `scale` and plus `offset`, is a discounted return in the environment's own rewards."""

    scale: float = 1.0
    offset: float = 0.0
    legal_mean: bool = False  # a dueling head's advantages are centred over the legal options alone


class Policy(Protocol):
    """A pure function from turns to choices. It reads the first columns of rows wider than it needs."""

    memory_size: int
    populations: int  # sets of weights, of which each life gets one

    def act(self, turn: Turn) -> Choice: ...


@runtime_checkable
class Critic(Protocol):
    """A policy that can also value what it is shown."""

    def values(self, turn: Turn) -> np.ndarray: ...


class Planner:
    """A player that is shown the whole world too. What it keeps between steps, the world holds."""

    memory_size = 0
    populations = 1
    work = 0.0  # so far, in moves of a game in Python

    def plan(self, world: World, rows: np.ndarray, turn: Turn) -> Choice:
        raise NotImplementedError  # not an ABC, whose isinstance is too slow for every step


Player = Policy | Planner


class Life(NamedTuple):
    """One seat's decisions in a game that was read from a file."""

    seat: int
    observation: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    ended: bool  # or else the file was cut short


class Recording(Protocol):
    """A world that has an archive."""

    def record(self, game: int) -> list[int]:
        """A finished game, as numbers that begin with its seed."""


class Archive(Protocol):
    """A world's games as files, in its own format. `write` takes what a `Recording` world gives."""

    suffix: str

    def write(self, record: Sequence[int], names: Sequence[str]) -> bytes: ...

    def files(self, folder: str) -> list[str]:
        """By their names within the folder."""

    def games(self, file: str) -> Iterator[tuple[int, bytes]]:
        """The first line and the text of each. This and `lives` raise InputError at what is malformed."""

    def lives(self, file: str, first_line: int, text: bytes) -> list[Life]: ...


class WorldFactory(Protocol):
    """Makes a run's worlds."""

    level: Level  # of the curriculum, at which the worlds that it opens begin their next episodes

    def open(self, games: int, carry: Carry = (), lenient: bool = False) -> tuple[World, bool]:
        """A world where the carry left off, and whether that worked. If not, its games are over."""

    def check(self, games: int, carry: Carry) -> None:
        """Raises unless a stranger's carry is safe to restore."""

    def archive(self, purpose: str) -> Archive:
        """Refuses the `purpose`, if the world has no format for its games."""

    def park(self, lane: int, world: World) -> Carry:
        """Saves a world, and keeps it alive for the lane's next job."""


class Context(Protocol):
    """What an algorithm is given: a run's worlds, and the agents, runs and code that its settings name."""

    device: str  # where policies compute

    @property
    def spec(self) -> Spec: ...

    @property
    def worlds(self) -> WorldFactory: ...

    @property
    def for_evaluation(self) -> "Context":
        """That of the environment in which agents are scored, which is usually this one."""

    def agent(self, name: str) -> Blob:
        """A stored agent or a bot that can play here."""

    def policy(self, agent: Blob, sample: bool | None = None) -> Player:
        """By default it samples or not as the agent's run found best."""

    def run(self, name: str) -> tuple[str, State]:
        """Another run's algorithm, and the last state of that."""

    def code(self, name: str) -> Any:
        """The encoder or function of that name."""

    def public_name(self, name: str) -> str:
        """A name of code without its folder, for an agent to hold."""


class Algorithm(Protocol):
    """Plans jobs and learns from their results. `work` runs on a worker, where `load` was never called."""

    Settings: ClassVar[type[Any]]
    steps: int
    updates: int

    @property
    def busy(self) -> bool:
        """Whether it has updates left to make after its last step."""

    def __init__(self, settings: Any, context: Context) -> None: ...

    @staticmethod
    def job_kinds(settings: Any) -> dict[str, bool]:
        """The kinds of job that it will plan, and whether a stranger's result of each can be audited."""

    def plan(self, round: int) -> list[Job]: ...

    def work(self, job: Job) -> Result: ...

    def learn(self, done: Done) -> Metrics: ...

    def discard(self, done: Done) -> None:
        """In place of `learn`, for play that ran on past the end of the run. The run may yet be lengthened."""

    def agent(self) -> Blob:
        """The latest weights."""

    def crown(self, agent: Blob, steps: int) -> None:
        """With opponent=champion: this agent, of so many steps, has beaten the last one."""

    def value_units(self) -> list[ValueUnits]:
        """For each of their networks."""

    def state(self) -> State:
        """Called after every round, so it is cheap, and shares no array that later rounds change."""

    def load(self, state: State | None, device: str) -> None:
        """Becomes the learner: from a state, or afresh."""

    def check_job(self, job: Job) -> None:
        """On a volunteer, before `work`: raises if the job's data could lead a kernel astray."""

    def check_result(self, job: Job, result: Result) -> None:
        """The same for a volunteer's result, before `learn`. It uses nothing that `load` made."""

    def agrees(self, claim: Result, replay: Result) -> bool:
        """Whether a result is close enough to that of the same job with its moves as the script."""


class Worker(Protocol):
    """Does any job that it is given, in whatever process it finds itself. It can be pickled until then."""

    def work(self, job: Job) -> Result: ...

    def close(self) -> None:
        """Lets go of everything live, so that the next job starts clean."""


class Executor(Protocol):
    def submit(self, job: Job) -> None: ...

    def take(self, ids: Collection[str]) -> tuple[str, Result]:
        """Waits for the first of these jobs to be done, redoing each as often as is reasonable."""

    def cancel(self, id: str) -> None: ...

    def close(self) -> None: ...
