"""What is made for sharing holds no credential and no absolute path. Whoever runs it supplies those."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from scrimmage.core.arguments import passed
from scrimmage.core.errors import InputError
from scrimmage.core.literals import TABLES
from scrimmage.core.wrappers import WRAPPER_SETTINGS, renamed
from scrimmage.engine.folder import Environment

_CREDENTIAL = re.compile(
    r"secret|passw|passphrase|passcode|credential|(api|access|auth|private|session)(key|token)"
    r"|(\b|_)(keys?|tokens?|pass|pwd?|pin|creds|auth|authori[sz]ation|bearer|cookies?|jwt|dsn|webhook)(\b|_|\d)"
)
# Keys of dicts and keyboards, and the tokens of language models and board games.
_HARMLESS = re.compile(
    r"(\w+_)?(obs|observation|state|action|reward|goal|info|mask|image|sort|group|index|id|pad|eos|bos|unk|sep|stop"
    r"|start|end|player|first|quit|fire|jump)_(key|token)s?|\w+_pass_\w+|pass_(action|move)"
)
_PASSWORD_IN_TEXT = re.compile(
    r"://[^/\s]*:[^\s]*@|https?://[^/\s]+@|^[\w.-]+:[^\s/]+@[\w.(-]+|^(bearer|basic) \S", re.I
)
_NAMED_IN_TEXT = re.compile(r"([\w-]{1,64})(?:=|['\"]?: )['\"]?\S")
_ABSOLUTE = re.compile(r"""(^|[\s=,;:'"(\[])(~\w*[/\\]\w|/\.?\w|[A-Za-z]:[/\\][^/]|\\\\\w)|:///""")


def _names_credential(name: Any) -> bool:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W]+", "_", str(name)).lower()
    return bool(_CREDENTIAL.search(words)) and not _HARMLESS.fullmatch(words)


def is_private(value: Any, is_credential: bool = False) -> bool:
    if isinstance(value, Mapping):
        return any(
            is_private(key) or is_private(item, is_credential or _names_credential(key)) for key, item in value.items()
        )
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "U" and is_private(value.tolist(), is_credential)
    if isinstance(value, list | tuple | set | frozenset):
        return any(is_private(item, is_credential) for item in value)
    if not isinstance(value, str | bytes | os.PathLike) or not (text := os.fsdecode(value)):
        return False
    if is_credential or _PASSWORD_IN_TEXT.search(text) or _ABSOLUTE.search(text):
        return True
    return any(map(_names_credential, _NAMED_IN_TEXT.findall(text)))


def short(name: str) -> str:
    """A setting that names a file, a run or code, without the folders in front."""
    return PureWindowsPath(name).name if _ABSOLUTE.match(name) else name


def shared(settings: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The settings that others may see, and the keys that are withheld, such as env_args.token or wrappers."""
    withheld = [
        key for key, own in passed(settings).items() if is_private(own, _names_credential(key.partition(".")[2]))
    ]
    found: dict[str, Any] = {key: short(value) if isinstance(value, str) else value for key, value in settings.items()}
    for key in found.keys() & TABLES:
        found[key] = {name: value for name, value in found[key].items() if f"{key}.{name}" not in withheld}
    for key in found.keys() & WRAPPER_SETTINGS:
        found[key] = found[key] and ([] if key in withheld else renamed(found[key], short))
    return found, withheld


def shared_environment(environment: Environment, names: Iterable[str]) -> Environment:
    """Enough to tell whether an environment is the same: the files beside its code, by their relative paths."""
    places = {short(name): Path(place) for name in names if (place := environment.places.get(name))}
    return Environment(
        places=dict.fromkeys(places, "."),
        files={path: hash for place in places.values() for path, hash in _relative(environment.files, place)},
        packages=environment.packages,
        trace=environment.trace,
    )


def _relative(files: Mapping[str, str], folder: Path) -> Iterator[tuple[str, str]]:
    for path, hash in files.items():
        if path.endswith(".py") and Path(path).is_relative_to(folder):  # a hash of data could give a password away
            yield Path(path).relative_to(folder).as_posix(), hash


def require_supplied(withheld: Iterable[str], given: Mapping[str, Any], whose: str) -> None:
    supplied = {*given, *(f"{table}.{name}" for table in TABLES for name in given.get(table, ()))}
    if missing := [f"{key}=VALUE" for key in withheld if key not in supplied]:
        raise InputError(
            f"{whose} holds no credential and no absolute path, so you supply those. Add {' '.join(missing)}"
        )
