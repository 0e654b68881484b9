"""What is known about an environment: its seats, their spaces, and how it behaves."""

from functools import cached_property, lru_cache
from typing import Literal, Self

import msgspec
import numpy as np

from scrimmage.core.actions import Actions
from scrimmage.core.errors import InputError
from scrimmage.core.observations import Observations
from scrimmage.core.spaces import Group, Path, Space, describe

MASK_PATH: Path = ("action_mask",)
MOST_AT_A_TABLE = 8
NOT_IN_TURNS = "it is not a game that is played in turns"
HIDES = "it hides information from a player, and a search would see that"
SUCCESS_RATE = "success_rate"  # a tally: whether an episode's last info said that it succeeded


class Role(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """A pair of spaces, and their layouts as rows."""

    observation: Space
    action: Space
    opens: bool = False  # its actions have wide bounds, which are taken for none
    optional: int = 0  # the last parts of its Dict of observations, which a policy may have been made without

    @cached_property
    def observations(self) -> Observations:
        return _observations(self.observation)

    @cached_property
    def actions(self) -> Actions:
        return _actions(self.action, self.opens)

    def fits(self, other: "Role") -> bool:
        """Whether a policy made for this one can play the other."""
        sees = any(self.observations.same_layout(own) for own in (other.observations, other._least_observations))
        return sees and (self.action, self.opens) == (other.action, other.opens)

    @property
    def _least_observations(self) -> Observations:
        if not self.optional or not isinstance(space := self.observation, Group):
            return self.observations
        return _observations(Group(space.kind, space.keys[: -self.optional], space.members[: -self.optional]))

    def __str__(self) -> str:
        return (
            f"sees {describe(self.observation)} and acts in {describe(self.action)}" + ", as if unbounded" * self.opens
        )


_observations = lru_cache(64)(Observations)
_actions = lru_cache(64)(Actions)


def cancel_out(total: float, size: float) -> bool:
    """Takes the sum of the seats' returns, and the sum of their sizes."""
    return bool(abs(total) <= 1e-5 * size)


class Seat(msgspec.Struct, frozen=True):
    name: str
    team: str
    role: int  # an index into the spec's roles


class Rules(msgspec.Struct, frozen=True):
    """What is known of a game whose positions a search may copy and play on."""

    length: float  # of a random game, in moves
    effort: float = 1.0  # that a move takes, where one of a game in Python takes 1
    chance: bool = False
    stakes: float = 1.0  # the size of a large return
    win: float | None = None  # the highest return, in a game that pays only at its end
    zero_sum: bool = False
    same_view: bool = False  # every seat is shown the same, so an observation need not tell whose it is


class Spec(msgspec.Struct, frozen=True, dict=True):
    roles: tuple[Role, ...]
    seats: tuple[Seat, ...]
    turn_based: bool = False
    competitive: bool = False  # one side's gain was seen to be the others' loss
    undecided: bool = False  # no reward was seen, so that is a guess
    masked: bool = False  # masks were seen outside the observation
    mask_attributes: bool = True  # the environment may have attributes that are named like masks
    mask_path: Path = MASK_PATH  # where an observation holds its mask; empty if none is to be used
    tables: tuple[str, ...] = ()  # the parts of observations that have an image's axes, but columns of unlike scales
    time_limit: int | None = None
    repeats: bool = True  # an episode follows from its seed and its actions
    saves: bool = False  # the environment offers a working save and restore
    one_instance: bool = False  # a process can hold only one
    tallies: tuple[str, ...] = ()  # what it counts besides rewards, such as points won
    deaths: tuple[str, ...] = ()  # in a persistent world: the tallies that are causes of death
    places: tuple[int, ...] = ()  # in a game that ranks its seats: each place's points. The first tallies count them
    usual_games: int = 16  # that are worth playing at once
    dealt: bool = False  # chance makes each game different, so none needs a random opening
    goals: bool = False  # its observations hold a goal, and it can tell the reward under another
    hidden: bool = False  # it is played in turns, and keeps a deal or a move from a player
    game_tallies: tuple[str, ...] = ()  # those that count for a whole game, so that each side has the same total
    solvable: bool = False  # its world can list its whole tree
    rules: Rules | None = None
    unsearchable: str = NOT_IN_TURNS  # why it has no rules
    kind: Literal["", "vector", "functions"] = ""  # of a user's environment that steps many games by itself
    resets_all: bool = False  # a vector environment that cannot reset one game alone

    @classmethod
    def single(cls, role: Role, time_limit: int | None = None, tallies: tuple[str, ...] = ()) -> Self:
        return cls((role,), (Seat("agent", "agent", 0),), time_limit=time_limit, tallies=tallies)

    @property
    def persistent(self) -> bool:
        """Lives come and go, and the world never ends. Its first tally is ticks lived, and its score is lifetime."""
        return bool(self.deaths)

    def has_layout_of(self, other: "Spec") -> bool:
        return (self.roles, self.seats, self.tallies) == (other.roles, other.seats, other.tallies)

    def suits(self, run: "Spec") -> bool:
        """Whether this environment can play a run's games, as that reads them."""
        pairs = zip(self.roles, run.roles, strict=False)
        same = (own.observations.same_layout(other.observations) and own.action == other.action for own, other in pairs)
        return self.seats == run.seats and len(self.roles) == len(run.roles) and all(same)

    @property
    def needs_mixing(self) -> bool:
        """Whether a player can be beaten for being foreseeable: with cards, or moves at once among a few."""
        is_table = 1 < self.side_count == len(self.seats) <= MOST_AT_A_TABLE and not self.persistent
        is_guessing = is_table and not self.turn_based and not any(own.actions.continuous for own in self.roles)
        return (self.hidden or is_guessing) and not self.dealt  # where no situation ever comes twice

    def require_rules(self, what: str) -> Rules:
        if not self.rules:
            raise InputError(f"{what} looks ahead by the game's rules, which it cannot do here: {self.unsearchable}.")
        return self.rules

    def count_deaths(self, tallies: np.ndarray) -> np.ndarray:
        return tallies[..., [self.tallies.index(cause) for cause in self.deaths]].sum(-1)

    def role(self, seat: int) -> Role:
        return self.roles[self.seats[seat].role]

    @cached_property
    def seat_roles(self) -> np.ndarray:
        return np.array([seat.role for seat in self.seats])

    def check_actions(self, actions: np.ndarray) -> None:
        """For any number of steps' actions, with a row for each seat of each game."""
        by_seat = actions.reshape(-1, len(self.seats), self.action_width)
        for index, role in enumerate(self.roles):
            role.actions.check(by_seat[:, self.seat_roles == index].reshape(-1, self.action_width))

    @cached_property
    def sides(self) -> np.ndarray:
        """Each seat's side in a match: its team, or itself where there is only one team."""
        teams = list(dict.fromkeys(seat.team for seat in self.seats))
        if len(teams) == 1:
            return np.arange(len(self.seats))
        return np.array([teams.index(seat.team) for seat in self.seats])

    @cached_property
    def side_count(self) -> int:
        return int(self.sides.max()) + 1

    @property
    def movers(self) -> int:
        """The most seats that act in one step."""
        return 1 if self.turn_based else len(self.seats)

    @cached_property
    def observation_width(self) -> int:
        return max(role.observations.width for role in self.roles)

    @cached_property
    def observation_dtype(self) -> np.dtype:
        return np.result_type(*(role.observations.dtype for role in self.roles))

    @cached_property
    def mask_width(self) -> int:
        return max(role.actions.options for role in self.roles)

    @cached_property
    def action_width(self) -> int:
        return max(role.actions.width for role in self.roles)


class Remarks(msgspec.Struct, frozen=True):
    """What a user should know of an environment."""

    refusals: list[str] = []  # training would lose or misread something
    faults: list[str] = []  # against its interface, but harmless here
    advice: list[str] = []
    notes: list[str] = []  # how it is read
