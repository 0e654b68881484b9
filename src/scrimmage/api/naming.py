"""Names for the objects and files that settings are given, so that a run can store them and find them again."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from scrimmage.api.agent import Agent
from scrimmage.api.exporting import export
from scrimmage.core import typed
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.settings import OWN_SIDES
from scrimmage.core.wrappers import WRAPPER_SETTINGS, Wrapper
from scrimmage.engine.store import user_folder
from scrimmage.recipes import agents, code, imports
from scrimmage.recipes.environments import registered_here

_SOURCES = (
    "logs",
    "data",
    "init",
    "fork",
    "replay_from",
    "opponent",
    "eval_against",
    "expert",
)  # may name a run or a file


def name_code(values: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> tuple[dict[str, Any], code.Code]:
    """Settings with names in place of objects, and the code that the user has thereby vouched for."""
    values = {key: _name_of_agent(own) if isinstance(own, Agent) else own for key, own in values.items()}
    named = dict(values)
    objects = {}
    for key in code.CODE_SETTINGS:
        earlier = (stored or {}).get(key) or ""
        value = values.get(key)
        if isinstance(value, str) and (key not in code.PLAYERS or code.is_player(value)):
            named[key] = name = code.anchored(value)
            if name != earlier and code.is_copy(name, earlier):
                named[key] = earlier
                objects[earlier] = code.from_running_script(name) or name
        elif callable(value):
            name = code.name_of(value)
            named[key] = earlier if earlier.startswith(code.IN_MEMORY) or code.is_copy(earlier, name) else name
            objects[named[key]] = value
        elif key in ("env", "eval_env") and hasattr(value, "reset"):
            raise InputError("env is one environment, but many are needed. Pass a function that makes one.")
    for key in WRAPPER_SETTINGS:
        if values.get(key) not in (None, "auto"):
            named[key] = _name_wrappers(typed.wrappers_in(values[key]), (stored or {}).get(key) or [], objects)
    for key in _SOURCES:
        if isinstance(value := values.get(key), str | os.PathLike) and is_path(name := os.fspath(value)):
            named[key] = os.path.abspath(os.path.expanduser(name))  # so that it means the same from any folder
    known = code.named_in(named) | objects
    for source in code.importable(known).values():
        imports.refresh(source)
    return named, known


def _name_wrappers(wrappers: list[Any], stored: list[str], objects: code.Code) -> list[str]:
    """Adds to `objects` those that were passed, and those that stand in for a run's own."""
    texts = []
    for wrapper, earlier in zip(wrappers, [*map(Wrapper.of, stored), *[None] * len(wrappers)], strict=False):
        own = Wrapper(code.name_of(wrapper), "") if callable(wrapper) else Wrapper.of(wrapper)
        name = code.anchored(own.name)
        is_again = earlier and (
            code.is_copy(name, earlier.name) or (callable(wrapper) and code.IN_MEMORY in earlier.name)
        )
        if callable(wrapper) or (earlier and is_again and name != earlier.name):
            thing = wrapper if callable(wrapper) else code.from_running_script(name) or name
            objects[name := earlier.name if earlier and is_again else name] = thing
        texts.append(name + own.call)
    return texts


def _name_of_agent(agent: Agent) -> str:
    """The name that it was loaded by, if that still means it. Or else a copy's, which is kept with the user's keys."""
    blob = agent._stored.blob
    with contextlib.suppress(ScrimmageError):
        if agents.find(agent.name, allow_env=False).blob.name == blob.name:
            return agent.name
    return export(agent, out=user_folder() / "agents" / f"{blob.name[:16]}.safetensors").path


def is_path(name: str) -> bool:
    is_word = name.lower() in ("", "auto", "none", *OWN_SIDES)
    return not (is_word or name.startswith(("bot:", "builtin:")) or code.is_player(name))


def with_players_code(chosen: dict[str, Any], known: code.Code, fresh: bool) -> code.Code:
    """Adds what workers cannot find by name: an id registered in this process, and opponents' own encoders."""
    envs = filter(None, (chosen["env"], chosen.get("eval_env")))
    found = {name: factory for name in envs if (factory := registered_here(name))}
    for name in (chosen["opponent"], chosen["eval_against"], chosen["init"], chosen.get("expert")):
        if name not in (None, *OWN_SIDES) and not code.is_player(name):
            with contextlib.suppress(*(() if fresh else (ScrimmageError,))):  # a resumed run has its own copy
                found |= agents.find(name).code
    return found | known
