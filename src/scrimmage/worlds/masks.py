"""Finding the legal actions, under any of the names that environments give them."""

import contextlib
import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.actions import Actions
from scrimmage.core.errors import ContractError
from scrimmage.core.spaces import Path, located

OFF = "off", "none", "no", "false"
_SURE = "action_mask", "action_masks"
_USUAL = re.compile(
    r"(get)?((legal|valid|avail|available|allowed)(actions?|moves?)(masks?)?|(actions?|moves?|legal|valid)masks?|masks?)"
)
_DOUBTFUL = re.compile(r"mask|legal|(valid|avail|allow|forbid).*(action|move)")


class Source(NamedTuple):
    where: str  # observation, info or env
    path: Path
    is_sure: bool  # or else it is a mask only where it fits the actions

    def __str__(self) -> str:
        return f"env.{self.path[0]}" if self.where == "env" else located(self.where, self.path)


_IN_OBSERVATION = Source("observation", _SURE[:1], True)


def _is_plain(mask: Any, actions: Actions) -> bool:
    """The usual mask of a board game, which a search reads for each position."""
    if type(mask) is not np.ndarray or mask.shape != (actions.options,) or mask.itemsize != 1 or actions.width != 1:
        return False
    flags = mask.tobytes()
    return 0 < flags.count(1) == len(flags) - flags.count(0)


def key_in(setting: str) -> str:
    """The key or attribute that the setting `mask` names, if it names one."""
    return "" if setting.lower() in ("auto", *OFF) else re.sub(r"^(observation|info|env)\.|\(\)$", "", setting)


def _letters(name: Any) -> str:
    return re.sub(r"[^a-z]", "", str(name).lower())


@lru_cache(1024)
def is_usual(name: Any) -> bool:
    return not str(name).startswith("_") and bool(_USUAL.fullmatch(_letters(name)))


def _entries(table: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in (
        table.items() if isinstance(table, Mapping) else enumerate(table) if isinstance(table, tuple) else ()
    ):
        yield (*path, key), value
        if len(path) < 2 and isinstance(value, Mapping):
            yield from _entries(value, (*path, key))


class Masks:
    """Of one environment. The `name` is auto, off, or a key or attribute of the user's."""

    def __init__(self, layers: list[Any], name: str, has_agents: bool) -> None:
        self._layers = layers
        self._has_agents = has_agents
        self.is_off = name.lower() in OFF
        self.name = key_in(name)
        self._attributes: dict[str, Any] | None = None  # with their owners, which have them only after a reset
        self.looks_at_attributes = True  # which leaves an object's own code some percent slower
        self.only_in_tables = False  # it is known that only an observation or an info could hold a mask
        self.hidden: Callable[[], Any] | None = None  # gives the observation as it was before a wrapper flattened it

    @property
    def has_attributes(self) -> bool:
        """That could be masks, as far as is known."""
        return self._attributes != {}

    def of(self, layers: list[Any]) -> "Masks":
        """For a copy of the environment."""
        new = copy.copy(self)
        new._layers = layers
        if self._attributes:
            depths = {id(layer): depth for depth, layer in enumerate(self._layers)}
            new._attributes = {name: layers[depths[id(owner)]] for name, owner in self._attributes.items()}
        return new

    def _may_hold(self, table: Any) -> bool:
        """A quick look, since most environments have no mask."""
        if type(table) is dict and not self.name:
            return any(is_usual(key) or isinstance(value, Mapping) for key, value in table.items())
        return type(table) is not np.ndarray

    def _is_meant(self, path: Path) -> bool:
        if self.name:
            return self.name in (".".join(map(str, path)), str(path[-1]))
        return is_usual(path[-1])

    def _find_attributes(self, is_meant: Callable[[str], bool]) -> dict[str, Any]:
        """A plain attribute that is called mask is the environment's own business."""
        layers = reversed(self._layers) if self.looks_at_attributes else ()
        found = {name: layer for layer in layers for name in dir(layer) if is_meant(name)}
        bare = [name for name, owner in found.items() if _letters(name) in ("mask", "masks") and name in vars(owner)]
        return {name: owner for name, owner in found.items() if self.name or name not in bare}

    def _attribute(self, owner: Any, name: str, agent: Any) -> Any:
        """A method may take the agent, give a mask for each agent, or mean the agent to move."""
        value = getattr(owner, name)
        if callable(value):
            value = (
                value(agent)
                if self._has_agents and _takes_any(getattr(value, "__func__", value), inspect.ismethod(value))
                else value()
            )
        return value[agent] if self._has_agents and isinstance(value, dict) and agent in value else value

    def _candidates(
        self, agent: Any, observation: Any, info: Any, is_meant: Callable[[Path], bool], attributes: dict[str, Any]
    ) -> list[tuple[Source, Callable[[], Any]]]:
        tables = [("observation", observation), ("info", info)]
        tables += [("the inner observation", self.hidden())] if self.hidden else []
        found: list[tuple[str, Path, Callable[[], Any]]] = [
            (where, path, partial(lambda own: own, value))
            for where, table in tables
            for path, value in _entries(table)
            if is_meant(path)
        ]
        found += [("env", (name,), partial(self._attribute, owner, name, agent)) for name, owner in attributes.items()]
        sources = [(Source(where, path, bool(self.name) or path[-1] in _SURE), get) for where, path, get in found]
        return sorted(sources, key=lambda own: not own[0].is_sure) if len(sources) > 1 else sources

    def write(self, agent: Any, observation: Any, info: Any, actions: Actions, row: np.ndarray) -> Source | None:
        """Returns where the mask was found. Without one, the row is left alone."""
        if self.is_off:
            return None
        if self._attributes is None:
            self._attributes = self._find_attributes(lambda name: self._is_meant((name,)))
            self.only_in_tables = not (self._attributes or self.hidden)
        if self.only_in_tables and not (self._may_hold(observation) or self._may_hold(info)):
            return None
        if not self.name and type(observation) is dict and _is_plain(mask := observation.get(_SURE[0]), actions):
            row[: actions.options] = mask
            return _IN_OBSERVATION
        for source, get in self._candidates(agent, observation, info, self._is_meant, self._attributes):
            try:
                mask = get()
            except TypeError:
                if source.is_sure and source.path[-1] != "action_mask":  # Taxi's takes a state
                    raise
                continue
            if mask is not None and (source.is_sure or _fits(_as_flags(mask, source, actions), actions)):
                try:
                    actions.write_mask(_as_flags(mask, source, actions), row)
                except ContractError as error:
                    raise ContractError(f"{error} It is {source}; if that is no mask, set mask=off.") from None
                return source
        return None

    def doubtful(self, agent: Any, observation: Any, info: Any, actions: Actions) -> Source | None:
        """Something under another name that bars some actions, as a mask would."""

        def is_doubtful(name: Any) -> bool:
            return not str(name).startswith("_") and bool(_DOUBTFUL.search(_letters(name)))

        methods = self._find_attributes(
            lambda name: (
                is_doubtful(name) and "mask" in name and not name.startswith(("set", "update", "reset", "apply"))
            )
        )
        methods = {name: owner for name, owner in methods.items() if hasattr(type(owner), name)}
        for source, get in self._candidates(agent, observation, info, lambda path: is_doubtful(path[-1]), methods):
            with contextlib.suppress(Exception):
                if (
                    _fits(mask := _as_flags(get(), source, actions), actions)
                    and len(np.unique(actions.flatten(mask))) == 2
                ):
                    return source
        return None


@lru_cache(64)
def _takes_any(function: Callable[..., Any], is_method: bool) -> bool:
    return len(inspect.signature(function).parameters) > is_method


def _as_flags(mask: Any, source: Source, actions: Actions) -> Any:
    """A list of legal_actions holds the actions themselves."""
    name = _letters(source.path[-1])
    if (
        "mask" in name
        or actions.width != 1
        or not isinstance(mask, list | tuple | set | frozenset | range | np.ndarray)
    ):
        return mask
    values = np.array(sorted(mask) if isinstance(mask, set | frozenset) else mask, dtype=None if len(mask) else int)
    if values.ndim != 1 or values.dtype.kind not in "iu":
        return mask
    options = values - actions.starts[0]
    is_a_list = len(np.unique(options)) == len(options) and ((options >= 0) & (options < actions.options)).all()
    could_be_flags = len(values) == actions.options and np.isin(values, (0, 1)).all()
    if could_be_flags and (isinstance(mask, np.ndarray) or values.tolist() != [0, 1]):
        return mask
    return np.isin(np.arange(actions.options), options) if is_a_list else mask


def _fits(mask: Any, actions: Actions) -> bool:
    with contextlib.suppress(ValueError, TypeError, LookupError):
        values = actions.flatten(mask)
        return len(values) == actions.options and bool(((values == 0) | (values == 1)).all())
    return False
