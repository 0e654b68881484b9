"""Who may join: the shared token from the environment, and named ones, of which only hashes are kept."""

import contextlib
import hashlib
import hmac
import os
import re
import secrets
from pathlib import Path

import msgspec

from scrimmage.core.checks import reading
from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.formats import BARRED
from scrimmage.engine.store import private_file, read_text, user_folder, write_whole

VARIABLE = "SCRIMMAGE_TOKEN"
SHARED = "shared"
NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class Token(msgspec.Struct, frozen=True):
    name: str
    trusted: bool = False  # may send gradients and evaluations, and needs no confirming


def from_environment() -> str:
    secret = os.environ.get(VARIABLE, "").strip()
    if not re.fullmatch(r"[ -~]{0,512}", secret):
        raise InputError(f"{VARIABLE} must be at most 512 plain ASCII characters.")
    return secret


def _path(secret: str) -> Path:
    return user_folder() / "tokens" / hashlib.sha256(secret.encode()).hexdigest()


def _read(path: Path) -> Token | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Token)
    return None


def issued() -> dict[Path, Token]:
    return {path: token for path in sorted(_path("").parent.glob("?" * 64)) if (token := _read(path))}


def issue(name: str, trusted: bool) -> str:
    if not NAME.fullmatch(name) or name == SHARED:
        raise InputError(f"A token's name is 1 to 64 letters, digits, dots or dashes, and not {SHARED!r}.")
    if any(token.name == name for token in issued().values()):
        raise InputError(f"There already is a token named {name}. Revoke it first.")
    path = _path(secret := secrets.token_hex(24))
    try:
        private_file("key")  # which makes the user's folder private too
        path.parent.mkdir(exist_ok=True, mode=0o700)
        write_whole(path, msgspec.json.encode(Token(name, trusted)))
    except OSError as error:
        raise InputError(f"Cannot keep a token in {path.parent}: {error.strerror}.") from None
    return secret


def revoke(name: str) -> None:
    paths = {token.name: path for path, token in issued().items()}
    if name not in paths:
        raise InputError(f"There is no token named {name}.{suggestion(name, paths)}")
    paths[name].unlink()


class Tokens:
    """Looks at the disk for each request, so that issuing and revoking act on a running trainer."""

    def __init__(self) -> None:
        self._shared = from_environment()
        self._seen: dict[str, tuple[str, Token]] = {}  # by secret: its file, which is dear to name and read again

    def identify(self, secret: str) -> Token | None:
        if self._shared and hmac.compare_digest(secret.encode(), self._shared.encode()):
            return Token(SHARED)
        if secret not in self._seen and (token := _read(path := _path(secret))):
            self._seen[secret] = str(path), token
        file, known = self._seen.get(secret, ("", None))
        return known if os.path.exists(file) else None


def party(worker: str) -> str:
    """The name of its token. All who hold one token may be one person."""
    return worker.partition("/")[0]


def _culprit(worker: str) -> str:
    """Whom to bar for TOKEN/SESSION-NUMBER: a named token, or that session, since the shared token is everyone's."""
    token, _, name = worker.partition("/")
    return f"{token}/{name.partition('-')[0]}" if token == SHARED else token


class BanList:
    """Those who failed an audit. A file in the run outlasts restarts."""

    def __init__(self, run: Path) -> None:
        self._path = run / BARRED
        with reading(self._path):
            self.names = read_text(self._path).decode(errors="replace").split() if self._path.is_file() else []

    def add(self, worker: str) -> None:
        if not self.covers(worker):
            names = [*self.names, _culprit(worker)]
            write_whole(self._path, "".join(f"{name}\n" for name in names).encode())
            self.names = names

    def covers(self, worker: str) -> bool:
        return _culprit(worker) in self.names
