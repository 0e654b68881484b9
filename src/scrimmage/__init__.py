"""Trains agents to play games, alone or in crowds, and ends with the same agent after any kill."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scrimmage import mahjong, maze, parts, survival
    from scrimmage.api.agent import Agent, load
    from scrimmage.api.callbacks import Round
    from scrimmage.api.checking import Checkup, check
    from scrimmage.api.comparing import Comparison
    from scrimmage.api.evaluating import Tournament, evaluate, tournament
    from scrimmage.api.exploiting import Exploitation, exploit
    from scrimmage.api.exporting import export
    from scrimmage.api.lending import parallel_env
    from scrimmage.api.outputs import Written
    from scrimmage.api.playing import Game, play
    from scrimmage.api.recording import Recorded, record
    from scrimmage.api.reporting import report
    from scrimmage.api.reproducing import Reproduction, reproduce
    from scrimmage.api.runs import Run, info
    from scrimmage.api.sweeping import sweep
    from scrimmage.api.training import resume, train
    from scrimmage.api.trials import Tuning
    from scrimmage.api.tuning import tune
    from scrimmage.api.volunteering import issue_token, join, list_tokens, revoke_token
    from scrimmage.api.watching import watch
    from scrimmage.core.errors import InputError, ScrimmageError
    from scrimmage.engine.executors.volunteers.messages import Contribution
    from scrimmage.evaluation.match import Evaluation
    from scrimmage.games.functions.game import CompiledGame, uniform

__all__ = [
    "Agent",
    "Checkup",
    "Comparison",
    "CompiledGame",
    "Contribution",
    "Evaluation",
    "Exploitation",
    "Game",
    "InputError",
    "Recorded",
    "Reproduction",
    "Round",
    "Run",
    "ScrimmageError",
    "Tournament",
    "Tuning",
    "Written",
    "check",
    "evaluate",
    "exploit",
    "export",
    "info",
    "issue_token",
    "join",
    "list_tokens",
    "load",
    "mahjong",
    "maze",
    "parallel_env",
    "parts",
    "play",
    "record",
    "report",
    "reproduce",
    "resume",
    "revoke_token",
    "survival",
    "sweep",
    "tournament",
    "train",
    "tune",
    "uniform",
    "watch",
]

# Each name is imported when it is first used, so that --help and workers start quickly.
_MODULES = {
    "api.agent": ("Agent", "load"),
    "api.callbacks": ("Round",),
    "api.checking": ("Checkup", "check"),
    "api.comparing": ("Comparison",),
    "api.evaluating": ("Tournament", "evaluate", "tournament"),
    "api.exploiting": ("Exploitation", "exploit"),
    "api.exporting": ("export",),
    "api.lending": ("parallel_env",),
    "api.outputs": ("Written",),
    "api.playing": ("Game", "play"),
    "api.recording": ("Recorded", "record"),
    "api.reporting": ("report",),
    "api.reproducing": ("Reproduction", "reproduce"),
    "api.runs": ("Run", "info"),
    "api.sweeping": ("sweep",),
    "api.training": ("resume", "train"),
    "api.trials": ("Tuning",),
    "api.tuning": ("tune",),
    "api.volunteering": ("issue_token", "join", "list_tokens", "revoke_token"),
    "api.watching": ("watch",),
    "evaluation.match": ("Evaluation",),
    "games.functions.game": ("CompiledGame", "uniform"),
    "core.errors": ("InputError", "ScrimmageError"),
    "engine.executors.volunteers.messages": ("Contribution",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"scrimmage.{module}"), name)
    if name in __all__:
        return import_module(f"scrimmage.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("scrimmage")
    raise AttributeError(f"module 'scrimmage' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
