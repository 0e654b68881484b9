"""Whose code a stored run or agent may import. Trust follows the code's place or its content, and never its name."""

import contextlib
import functools
import hmac
import json
import logging
import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scrimmage.core.arguments import as_plain, names_nothing, passed
from scrimmage.core.errors import InputError
from scrimmage.engine.folder import Environment
from scrimmage.engine.store import private_file
from scrimmage.recipes import code, identity, imports
from scrimmage.recipes.user_files import hash_of

_NEWER = "wrappers", "eval_env_args", "eval_wrappers", "curriculum"  # than format 1

log = logging.getLogger("scrimmage")


def signature(settings: Mapping[str, Any], environment: Environment | None) -> str:
    """A mark that only this user can make, of some code and arguments. Empty without need or means.

    Format 1 signed no `environment`.
    """
    is_needed = code.named_in(settings) or not _is_plain(settings) or (environment and environment.files)
    if not is_needed or not (key := _key()):
        return ""
    keys = (
        key for key in code.CODE_SETTINGS if key in code.CODE_SETTINGS[:4] or code.names_code(key, settings.get(key))
    )
    signed: list[Any] = [settings.get(name) for name in (*keys, "env_args")]
    signed += [[key, settings[key]] for key in _NEWER if settings.get(key)]
    signed += [environment.places, environment.files] if environment else []
    return hmac.new(key, json.dumps(signed, sort_keys=True).encode(), "sha256").hexdigest()


def is_own(settings: Mapping[str, Any], environment: Environment | None, mark: str) -> bool:
    return bool(mark) and hmac.compare_digest(signature(settings, environment).encode(), mark.encode())


def _key() -> bytes:
    with contextlib.suppress(OSError):
        path = private_file("key")
        if not path.stat().st_size:
            with path.open("ab") as file:  # of two processes that both append, the first one's key counts
                file.write(secrets.token_bytes(32))
        return path.read_bytes()[:32]
    return b""


def code_of(settings: Mapping[str, Any], environment: Environment, run: Path | None, allowed: bool) -> code.Code:
    """What may be imported for settings that are this user's own, or that they have `allowed`."""
    known = find_code(settings, environment, run, allowed)
    for name, source in code.importable(known).items():
        imports.refresh(source)
        if (file := imports.file_of(name)) and file.is_absolute() and (used := imports.file_of(source)) != file:
            _say_once(f"{file} {'has a copy beside the run' if file.exists() else 'has gone'}, so {used} is used.")
    return known


def find_code(settings: Mapping[str, Any], environment: Environment, run: Path | None, allowed: bool) -> code.Code:
    known: code.Code = {}
    for name, in_script in code.named_in(settings).items():
        file = imports.file_of(name)
        then = Path(environment.places[name]) if name in environment.places else None
        then = file.parent if file and not then else then
        now = next((place for place in _places(name, then, environment.home, run) if imports.holds(place, name)), None)
        if in_script or name.startswith(code.IN_MEMORY) or not now:  # without a place, it is installed or missing
            known[name] = (
                in_script if not file or in_script or file.is_absolute() else imports.located(name, Path.cwd())
            )
        elif allowed or (then and then.resolve() == now.resolve()):
            known[name] = imports.located(name, now)
        elif then and (same := _same_files(environment, then, now)) and (not file or now / file.name in same):
            known[name] = imports.located(name, now, same)
    return known


def _places(name: str, then: Path | None, home: str, run: Path | None) -> Iterator[Path]:
    """Where code is looked for, in order."""
    if then and home and run and run != Path(home):  # a project that was copied or moved, with its runs
        with contextlib.suppress(ValueError):  # they were on two drives
            yield Path(os.path.normpath(run / os.path.relpath(then, home)))
    if then and run:
        yield then
    if not imports.file_of(name) and (found := imports.place_of(name)):
        yield found
    if then:
        yield from [then] * then.is_absolute()
        yield from (Path(*then.parts[first:]).absolute() for first in range(1, len(then.parts) + 2))


def _same_files(environment: Environment, then: Path, now: Path) -> frozenset[Path]:
    """A project's files in their new place, or none if one of them is not as its owner trained with it."""
    found = {identity.moved(path, then, now): hash for path, hash in environment.files.items()}
    found = {path: hash for path, hash in found.items() if path not in environment.files}
    return frozenset(map(Path, found) if all(hash_of(path) == hash for path, hash in found.items()) else ())


@functools.cache
def _say_once(message: str) -> None:
    log.warning("%s", message)


def require_plain_arguments(settings: Mapping[str, Any], trusted: bool, remedy: str = "--allow-env") -> None:
    """An environment may open, write or import whatever its arguments name."""
    if not trusted and not _is_plain(settings):
        key = next(key for key, value in passed(settings).items() if not _is_plain_pair(key, value)).partition(".")[0]
        shown = json.dumps(settings[key])[:200]
        raise InputError(f"The run's {key}, {shown}, may name files or code. If you trust it, add {remedy}.")


def _is_plain(settings: Mapping[str, Any]) -> bool:
    return all(_is_plain_pair(*item) for item in passed(settings).items())


def _is_plain_pair(key: str, value: Any) -> bool:
    return names_nothing([key.partition(".")[2], as_plain(value)])
