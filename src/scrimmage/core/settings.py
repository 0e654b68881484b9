"""Typed settings: those of every recipe, and reading any of them from what users type."""

import contextlib
import copyreg
import dataclasses
import math
import os
import re
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar, dataclass_transform

import msgspec
import msgspec.inspect as types
import numpy as np
from msgspec import Meta

from scrimmage.core import arguments
from scrimmage.core.curriculum import Level, arguments_at
from scrimmage.core.errors import InputError, UnusedError, suggestion
from scrimmage.core.literals import FLAGS, evaluate, has_dotted_thousands, number, split_at_commas
from scrimmage.core.spec import Spec
from scrimmage.core.wrappers import WRAPPER_SETTINGS, Wrapper

MOST_NESTING, MOST_WRAPPERS = 16, 64
DEFAULT_CAP = 10_000
LADDER = 10, 30, 100, 300, 1000  # simulations
MOST_RUNG_WORK = 12_000  # that a bot may do in a game, in moves of a game in Python
SELF_PLAY = "self", "league", "champion"
OWN_SIDES = *SELF_PLAY, "together"  # the opponents that name no agent
# What other trainers call a setting, where that is too unlike ours for a guess.
_OTHERS_NAMES = {
    "lr": "learning_rate", "total_timesteps": "steps", "n_steps": "horizon", "batch_size": "minibatch",
    "ent_coef": "entropy", "vf_coef": "value_weight", "clip_range": "clip", "net_arch": "hidden",
    "buffer_size": "replay", "target_update_interval": "target_every", "train_freq": "updates_per_step",
}  # fmt: skip


def about(description: str, **limits: Any) -> Meta:
    """Describes a setting, as in `Annotated[int, about("...", ge=1)]`. Its limits are ge, gt, le, lt and max_length."""
    return Meta(description=description, **limits)


Points = Annotated[
    tuple[tuple[Annotated[float, Meta(ge=0)], Annotated[float, Meta(ge=0)]], ...], Meta(min_length=2, max_length=1000)
]  # the other form of a number that may follow a schedule: [[steps, value], ...]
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


def _meta(fields: dict[str, Any]) -> Meta:
    return Meta(**fields)


# A class that is defined in a script or a notebook reaches workers by value, with its annotations.
copyreg.pickle(Meta, lambda meta: (_meta, (dict(meta.__rich_repr__()),)))


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,))
class Typed:
    """Settings are flat: a recipe's class inherits the settings of each part that it uses."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def strict(self, given: frozenset[str]) -> Self:
        """Names the settings that the user chose. A recipe's own may lose their effect to those."""
        object.__setattr__(self, "_given", given)
        return self

    def refuse_unused(self, reason: str, *names: str) -> None:
        for name in names:
            if name in getattr(self, "_given", ()) and getattr(self, name) != getattr(type(self), name):
                raise UnusedError(name, reason)

    def refuse_unused_arguments(self) -> None:
        """For a built-in world's."""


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
    named = {
        key: values[key] for key in ("env", "wrappers", "episode_cap", "mask", "keep_normalizers") if key in values
    }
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


T = TypeVar("T", bound=Typed)


class Field(NamedTuple):
    name: str
    description: str
    type: types.Type
    optional: bool
    annotation: Any
    schedules: bool = False  # it may be Points


def fields(kind: Any) -> dict[str, Field]:
    return _fields(kind)


@cache
def _fields(kind: Any) -> dict[str, Field]:
    found = {}
    for field in dataclasses.fields(kind):
        described: Any = types.type_info(field.type)
        first, *others = described.types if isinstance(described, types.UnionType) else [described]
        described = first
        optional = any(isinstance(own, types.NoneType) for own in others)
        description = (getattr(described, "extra_json_schema", None) or {}).get("description", "")
        bare = described.type if isinstance(described, types.Metadata) else described
        found[field.name] = Field(field.name, description, bare, optional, field.type, len(others) > optional)
    return found


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win. Dotted keys and tables reach inside the tables of earlier layers."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if not isinstance(layer, Mapping):
            raise InputError(f"{layer!r:.80} is not a dict of settings. Pass it by name, such as env= or against=.")
        for dotted, value in layer.items():
            key, *inner = str(dotted).split(".")
            if len(inner) > MOST_NESTING:
                raise InputError(f"The setting {key} is nested more than {MOST_NESTING} deep.")
            _put(merged, [key.replace("-", "_"), *inner], value, 0)
    return merged


def _put(table: dict[Any, Any], path: list[Any], value: Any, depth: int) -> None:
    if depth > MOST_NESTING:
        raise InputError(f"A setting is nested more than {MOST_NESTING} deep.")
    key, *rest = path
    if not rest and (not isinstance(value, Mapping) or arguments.is_python(value)):
        table[key] = value
        return
    if not isinstance(table.get(key), dict) or arguments.is_python(table[key]):
        table[key] = {}
    for inner, item in [(rest, value)] if rest else [([name], item) for name, item in value.items()]:
        _put(table[key], inner, item, depth + 1)


def parse(kind: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """`prefix` is what the user wrote before each name."""
    known = fields(kind)
    checked = {}
    for name, value in values.items():
        if name not in known:
            usual = _OTHERS_NAMES.get(name, name)
            hint = suggestion(usual, known) or suggestion(name.rpartition("_")[2], known)
            if isinstance(given := values.get("env_args"), Mapping) and name in given:
                hint = f" Did you mean env_args.{name}?"
            raise InputError(f"Unknown setting {prefix}{name}.{hint or ' The settings are: ' + ', '.join(known) + '.'}")
        checked[name] = _convert(known[name]._replace(name=prefix + name), value)
    return kind(**checked)


def _convert(field: Field, value: Any) -> Any:
    if field.name == "mask" and (value is None or value is False):
        return "off"
    if field.optional and (value is None or (isinstance(value, str) and value.lower() in ("auto", "none"))):
        return None
    if field.name in WRAPPER_SETTINGS:
        try:
            return tuple(wrappers_in(value))
        except InputError as error:
            raise InputError(f"In {field.name}: {error}") from None
    if field.schedules and (isinstance(value, list | tuple) or str(value).lstrip().startswith(("[", "("))):
        return _points(field.name, value)
    try:
        return msgspec.convert(_coerce(field.type, value), field.annotation)
    except _AmbiguousError as error:
        raise InputError(f"The setting {field.name} is {value!r:.80}, which {error}") from None
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError):
        hint = suggestion(str(value), map(str, field.type.values)) if isinstance(field.type, types.LiteralType) else ""
        shown = repr(value) if len(repr(value)) < 80 else repr(value)[:77] + "..."
        raise InputError(f"The setting {field.name} is {shown}, but must be {_expected(field.type)}.{hint}") from None


def _items(text: str) -> list[Any]:
    """Of a list as it is typed, from which a shell may have taken the quotes."""
    text = text.strip()
    with contextlib.suppress(ValueError):
        if isinstance(items := evaluate(text), list | tuple):
            return list(items)
    inner = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
    return [own[1:-1] if own[0] == own[-1] in "\"'" else own for own in split_at_commas(inner) if own]


def wrappers_in(value: Any) -> list[Any]:
    """Texts, or from Python, what wraps."""
    if isinstance(value, str):
        value = [] if value.strip().lower() in ("none", "auto") else _items(value)
    wrappers = list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
    if len(wrappers) > MOST_WRAPPERS:
        raise InputError(f"There are {len(wrappers):,} wrappers; the limit is {MOST_WRAPPERS}.")
    for own in wrappers:
        if not callable(own):
            Wrapper.of(own).arguments()
    return [own.strip() if isinstance(own, str) else own for own in wrappers]


def _points(name: str, value: Any) -> Any:
    with contextlib.suppress(ValueError, TypeError):
        pairs = [
            _items(own) if isinstance(own, str) else own for own in (_items(value) if isinstance(value, str) else value)
        ]
        points = msgspec.convert([[_coerce(types.FloatType(), own) for own in pair] for pair in pairs], Points)
        if all(earlier[0] < later[0] for earlier, later in pairwise(points)) and points[-1][0] > 1:
            return points
    complaint = "a number, or a schedule with rising steps, not shares of the run, such as [[0, 0.001], [1e5, 0.0001]]"
    raise InputError(f"The setting {name} is {value!r:.80}, but must be {complaint}.")


class _AmbiguousError(ValueError):
    pass


def _coerce(wanted: types.Type, value: Any) -> Any:
    """Bridges the spellings that people use: 1e6 or 1M for an integer, a quoted number, 64,64 for a list."""
    if isinstance(wanted, types.DictType):
        return arguments.encode(value)
    value = arguments.as_plain(value)
    if isinstance(wanted, types.VarTupleType):
        if isinstance(value, str) and isinstance(wanted.item_type, types.VarTupleType):
            value = _items(value)
        elif isinstance(value, str):
            _refuse_parted_thousands(value)
            value = [item.strip().strip("\"'") for item in value.strip("[]()").split(",") if item.strip()]
        return [_coerce(wanted.item_type, item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(wanted, types.LiteralType):
        return {str(own).lower(): own for own in wanted.values}.get(str(value).strip().lower(), value)
    if isinstance(wanted, types.StrType):
        return str(os.fspath(value))
    if isinstance(wanted, types.BoolType):
        return (FLAGS | {"1": True, "0": False}).get(str(value).strip().lower(), value)
    if isinstance(value, str):
        value = _number(value, is_whole=isinstance(wanted, types.IntType))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError
    return int(value) if isinstance(wanted, types.IntType) and isinstance(value, float) and value % 1 == 0 else value


def _refuse_parted_thousands(items: str) -> None:
    if found := re.search(r"(?<![\d.])\d{1,3},0\d\d(?![\d.])", items):
        raise _AmbiguousError(f"could be one number or two. Write {found[0].replace(',', '')} without its comma.")


def _number(text: str, is_whole: bool) -> int | float:
    if is_whole and has_dotted_thousands(text):
        raise _AmbiguousError(f"could mean {float(text):g} or {text.replace('.', '')}. Write the one that you mean.")
    if not is_whole and re.fullmatch(r"[+-]?\d+,\d+|.*\dm", text.strip()):
        raise _AmbiguousError("could mean several things. It must be a number, with a point before any decimals.")
    return number(text)


def _expected(wanted: Any) -> str:
    if isinstance(wanted, types.LiteralType):
        return "one of " + ", ".join(map(str, wanted.values))
    if isinstance(wanted, types.VarTupleType):
        return f"a list of at most {wanted.max_length} values, each {_expected(wanted.item_type)}"
    if isinstance(wanted, types.IntType | types.FloatType):
        limits = {"at least": wanted.ge, "above": wanted.gt, "at most": wanted.le, "below": wanted.lt}
        stated = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if limit is not None)
        return ("a whole number" if isinstance(wanted, types.IntType) else "a number") + (stated and f", {stated}")
    if isinstance(wanted, types.DictType):
        return "a table of Python's literals, paths and arrays of up to 1 MB; for other objects, pass a function as env"
    return "true or false" if isinstance(wanted, types.BoolType) else "text"
