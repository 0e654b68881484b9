"""The settings of every recipe, and the environments that they name."""

import dataclasses
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from scrimmage.core.curriculum import Level, arguments_at
from scrimmage.core.spec import Spec
from scrimmage.core.typed import (
    Points,
    Typed,
    about,
    merge,
)

DEFAULT_CAP = 10_000
LADDER = 10, 30, 100, 300, 1000  # simulations
MOST_RUNG_WORK = 12_000  # that a bot may do in a game, in moves of a game in Python
SELF_PLAY = "self", "league", "champion"
OWN_SIDES = *SELF_PLAY, "together"  # the opponents that name no agent
OF_ENVIRONMENT = "env", "env_args", "wrappers", "episode_cap", "mask", "keep_normalizers"  # the settings that make one
Wrappers = Annotated[tuple[str, ...], about("Such as TimeLimit(200) or file.py:Name, from the inside out.")]
LearningRate = Annotated[float, about("Adam's step size, or its schedule: [[steps, value], ...].", gt=0)] | Points


def scheduled(value: Any, steps: float, share: float = 1.0) -> float:
    """A schedule's value after so many steps. Of a plain number, it is the `share` that annealing leaves."""
    if not isinstance(value, tuple):
        return value * share
    for (start, first), (end, last) in pairwise(value):
        if steps < end:
            return first + (last - first) * max(steps - start, 0) / (end - start)
    return value[-1][1]


class EnvSettings(Typed):
    env: Annotated[str, about("A Gymnasium or PettingZoo id, module:Id, module:factory or file.py:factory.")] = ""
    env_args: Annotated[dict[str, Any], about("Arguments of the environment's constructor: env_args.NAME=VALUE.")] = (
        dataclasses.field(default_factory=dict)
    )
    wrappers: Wrappers = ()
    mask: Annotated[str, about("The key or attribute that flags legal actions, or off. auto: the usual names.")] = (
        "auto"
    )
    keep_normalizers: Annotated[bool, about("Keep Gymnasium's NormalizeObservation and NormalizeReward.")] = False
    seed: Annotated[int, about("Every random draw follows from it.", ge=0, le=2**63 - 1)] = 0
    envs: Annotated[int, about("Games played at once. auto: 16, or what suits the game.", ge=1, le=2**20)] | None = None
    episode_cap: (
        Annotated[int, about("Steps after which an episode is cut. auto: its own limit, or 10000.", ge=1, le=10**8)]
        | None
    ) = None
    opening: (
        Annotated[
            int,
            about(
                "Random steps that open an episode; in training, 0 to this. auto: 4 in self-play of a board game.",
                ge=0,
                le=10**6,
            ),
        ]
        | None
    ) = None

    def arguments(self, level: Level = ()) -> dict[str, Any]:
        """Of the environment, at a level of any curriculum."""
        return self.env_args

    def games(self, spec: Spec) -> int:
        return self.envs or max(spec.usual_games // spec.movers, 1)

    def cap(self, spec: Spec) -> int:
        return self.episode_cap or spec.time_limit or DEFAULT_CAP


class Settings(EnvSettings):
    spare_workers: ClassVar[int] = 0  # that have jobs beside those of the lanes
    looks_first: ClassVar[bool] = False  # at the environment, for `suited`

    algorithm: Annotated[str, about("A built-in algorithm, or your own as file.py:Class.")] = "ppo"
    steps: Annotated[int, about("Agent decisions, rounded up to a whole round.", ge=1, le=10**15)] = 1_000_000
    target: Annotated[float, about("Stop once the score is sure to be this much. auto: never.")] | None = None
    plateau: (
        Annotated[int, about("Stop after so many evaluations in a row without a gain. auto: never.", ge=1, le=10**6)]
        | None
    ) = None
    curriculum: Annotated[
        dict[str, Any], about('Arguments that change: curriculum.NAME=[[0, 2.0], [1e5, 10.0]], or by "return>=150".')
    ] = dataclasses.field(default_factory=dict)
    init: Annotated[str, about("Start from this agent's weights.")] | None = None
    fork: Annotated[str, about("Start from this run's last weights, optimiser and replay.")] | None = None
    schedule: Annotated[
        Literal["exact", "async"], about("exact waits for every lane; async takes results as they arrive.")
    ] = "exact"
    staleness: Annotated[int, about("async: the most rounds by which weights may be behind.", ge=0, le=1000)] = 4
    eval_every: (
        Annotated[int, about("Steps between evaluations; 0 for none. auto: a tenth of the run or more.", ge=0)] | None
    ) = None
    eval_episodes: Annotated[
        int, about("Episodes in each evaluation; more where returns are noisy.", ge=1, le=10**6)
    ] = 10
    eval_env: Annotated[str, about("The environment that agents are scored in. auto: env.")] | None = None
    eval_env_args: Annotated[dict[str, Any], about("Its arguments. Where it is env, they change the env_args.")] = (
        dataclasses.field(default_factory=dict)
    )
    eval_wrappers: (
        Annotated[tuple[str, ...], about("auto: the wrappers; with eval_env, those that keep rewards as they are.")]
        | None
    ) = None
    eval_against: (
        Annotated[str, about("Opponent in evaluations. auto: a frozen opponent, or bot:mcts in self-play.")] | None
    ) = None
    acting: (
        Annotated[Literal["greedy", "sample"], about("How the trained agent acts. auto: the run finds out.")] | None
    ) = None
    opponent: (
        Annotated[str, about("self, league, champion, an agent or bot, or together. auto: self if zero-sum.")] | None
    ) = None
    champion_seeds: Annotated[
        int, about("Self-play: the most duplicate deals in which a challenger can prove itself.", ge=20, le=10**6)
    ] = 1000
    champion_share: Annotated[
        float, about("Self-play: a challenger that wins this share of the decisive deals should pass.", gt=0.5, le=0.9)
    ] = 0.6

    def arguments(self, level: Level = ()) -> dict[str, Any]:
        return self.env_args | arguments_at(self.curriculum, level)

    @property
    def scores_elsewhere(self) -> bool:
        return scores_elsewhere(vars(self))

    @property
    def useful_workers(self) -> int:
        """The jobs that can run at once."""
        return 1

    @property
    def work_of_decision(self) -> int:
        """In training, in moves of the game."""
        return 1

    def suited(self, spec: Spec) -> dict[str, Any]:
        """Values for settings that the user may have left open. The run stores them as if they had been given."""
        return {}

    def rival(self, spec: Spec) -> str | None:
        """The opponent in training, or None where all seats learn together."""
        if self.opponent is None:
            return "self" if spec.competitive else None
        return None if self.opponent == "together" else self.opponent

    def is_offline(self, steps: int) -> bool:
        """While a run learns from the games of others, it has no opponent."""
        return False

    def is_self_play(self, spec: Spec) -> bool:
        return self.rival(spec) in SELF_PLAY

    def has_champion(self, spec: Spec) -> bool:
        """Or else in self-play the newest agent is the best. Where players must mix, a winner need not be better."""
        return self.is_self_play(spec) and not (self.rival(spec) == "self" and spec.needs_mixing)

    def scores_exactly(self, spec: Spec) -> bool:
        """By minus the exploitability."""
        return spec.solvable and spec.needs_mixing and self.is_self_play(spec) and not self.eval_against

    def samples(self, spec: Spec) -> bool | None:
        """Whether the trained agent draws its actions, or None where evaluations have to find out."""
        if self.acting:
            return self.acting == "sample"
        if self.is_self_play(spec):
            return spec.hidden or not spec.turn_based  # there a player that can be foreseen can be beaten
        return None

    def lengthened(self, shortest: int) -> dict[str, Any]:
        """The settings that keep the pace of the `shortest` length that the run has had."""
        return {}

    def judge(self, spec: Spec) -> str | None:
        """The opponent in evaluations."""
        return self.eval_against or (rung(spec) if self.is_self_play(spec) else self.rival(spec))

    def usual_opening(self, spec: Spec) -> int:
        """Without random moves, self-play would settle into a few lines of a board game. They would decide a hand."""
        return 4 if spec.turn_based and not (spec.dealt or spec.hidden) and self.is_self_play(spec) else 0

    def openings(self, spec: Spec, seeds: np.ndarray) -> np.ndarray:
        """For each episode of training."""
        return np.mod(
            seeds // spec.side_count, 1 + (self.usual_opening(spec) if self.opening is None else self.opening)
        )


def scores_elsewhere(values: Mapping[str, Any]) -> bool:
    return bool(values.get("eval_env") or values.get("eval_env_args")) or values.get("eval_wrappers") is not None


def trained_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """Of a run's settings: those that make its environment, as that is at the end of any curriculum."""
    named = {key: values[key] for key in OF_ENVIRONMENT if key in values}
    return named | {"env_args": values.get("env_args", {}) | arguments_at(values.get("curriculum", {}))}


def scored_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same, for the environment that its agents are scored in."""
    found = trained_in(values)
    if values.get("eval_env") not in (None, found["env"]):
        found |= {"env": values["eval_env"], "env_args": {}}
    wrappers = {} if values.get("eval_wrappers") is None else {"wrappers": values["eval_wrappers"]}
    return merge(found, wrappers, {"env_args": values.get("eval_env_args", {})})


def rung(spec: Spec) -> str:
    """The strongest bot that a run can afford to be scored against."""
    rules = spec.rules
    rungs = [count for count in LADDER if rules and count * rules.length**2 / 4 * rules.effort <= MOST_RUNG_WORK]
    return f"bot:mcts:{rungs[-1]}" if rungs else "bot:random"
