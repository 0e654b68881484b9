"""The kinds of failure that are reported without a traceback of ours."""

import difflib
import importlib.util
from collections.abc import Iterable


class ScrimmageError(Exception):
    """A failure whose message says all that a user needs. The command exits with status 1."""


class InputError(ScrimmageError, ValueError):
    """A setting, file or environment that cannot be used. The command exits with status 2."""


class ContractError(InputError):
    """An environment returned something that its interface, or its own spaces, do not allow."""


class UnusedError(InputError):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"The setting {name} has no effect, because {reason}. Leave it out.")
        self.setting = name


class ChangedError(InputError):
    """A run's environment is not what it was."""


class DamageError(ScrimmageError):
    """A stored file is missing, or is not what was written."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence naming the closest known word, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f'{what} needs an extra: pip install "scrimmage[{extra}]"')


def require_extra(what: str, extra: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise missing_extra(what, extra)
