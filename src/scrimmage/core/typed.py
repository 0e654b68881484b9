"""Typed settings, and reading them from what users type."""

import contextlib
import copyreg
import dataclasses
import math
import os
import re
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self, TypeVar, dataclass_transform

import msgspec
import msgspec.inspect as types
from msgspec import Meta

from scrimmage.core import arguments
from scrimmage.core.errors import InputError, UnusedError, suggestion
from scrimmage.core.literals import FLAGS, evaluate, has_dotted_thousands, number, split_at_commas
from scrimmage.core.wrappers import WRAPPER_SETTINGS, Wrapper

MOST_NESTING, MOST_WRAPPERS = 16, 64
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

    def is_default(self, name: str) -> bool:
        field = self.__dataclass_fields__[name]  # type: ignore[attr-defined]
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        return bool(getattr(self, name) == default)

    def refuse_unused(self, reason: str, *names: str) -> None:
        for name in names:
            if name in getattr(self, "_given", ()) and not self.is_default(name):
                raise UnusedError(name, reason)

    def refuse_unused_arguments(self) -> None:
        """For a built-in world's."""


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
