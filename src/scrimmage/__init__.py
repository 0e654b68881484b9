"""Trains agents to play games, alone or in crowds, and ends with the same agent after any kill."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scrimmage.api.agent import Agent, load
    from scrimmage.api.checking import Report, check
    from scrimmage.api.evaluating import Tournament, evaluate, tournament
    from scrimmage.api.reproducing import Reproduction, reproduce
    from scrimmage.api.runs import Run, info
    from scrimmage.api.training import resume, train
    from scrimmage.api.volunteering import issue_token, join, list_tokens, revoke_token
    from scrimmage.arena.evaluation import Evaluation
    from scrimmage.core.errors import InputError, ScrimmageError
    from scrimmage.engine.executors.volunteers.messages import Contribution

__all__ = [
    "Agent",
    "Contribution",
    "Evaluation",
    "InputError",
    "Report",
    "Reproduction",
    "Run",
    "ScrimmageError",
    "Tournament",
    "check",
    "evaluate",
    "info",
    "issue_token",
    "join",
    "list_tokens",
    "load",
    "reproduce",
    "resume",
    "revoke_token",
    "tournament",
    "train",
]

# Each name is imported when it is first used, so that --help and workers start quickly.
_MODULES = {
    "api.agent": ("Agent", "load"),
    "api.checking": ("Report", "check"),
    "api.evaluating": ("Tournament", "evaluate", "tournament"),
    "api.reproducing": ("Reproduction", "reproduce"),
    "api.runs": ("Run", "info"),
    "api.training": ("resume", "train"),
    "api.volunteering": ("Contribution", "issue_token", "join", "list_tokens", "revoke_token"),
    "arena.evaluation": ("Evaluation",),
    "core.errors": ("InputError", "ScrimmageError"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"scrimmage.{module}"), name)
    raise AttributeError(f"module 'scrimmage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
