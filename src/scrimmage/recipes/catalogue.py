"""Everything that has a built-in name. A new algorithm, game or bot is registered here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scrimmage.algorithms.dqn.dqn import Dqn
from scrimmage.algorithms.ppo.ppo import Ppo
from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.protocols import Algorithm, Policy
from scrimmage.core.spec import Spec
from scrimmage.games.classic import connect4
from scrimmage.games.classic.cartpole import CartPole
from scrimmage.nets.random import RandomPolicy

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": Ppo, "dqn": Dqn}
WORLDS: dict[str, Any] = {"builtin:cartpole": CartPole, "builtin:connect4": connect4.ConnectFour}
# By where they are, since importing them takes PyTorch.
ENCODERS = {"builtin:connect4": "scrimmage.games.classic.connect4_encoder:OpenLines"}
RECIPES = {path.stem: path for path in sorted((Path(__file__).parent / "toml").glob("*.toml"))}
AGENTS = {f"builtin:{path.stem}": path for path in sorted((Path(__file__).parent / "agents").glob("*.safetensors"))}


def _random(spec: Spec, argument: str) -> Policy:
    if argument:
        raise InputError(f"bot:random takes no argument, but was given {argument!r}.")
    return RandomPolicy(spec)


def _alpha_beta(spec: Spec, depth: str) -> Policy:
    if not all(role.fits(connect4.ConnectFour.spec.roles[0]) for role in spec.roles):
        raise InputError("bot:alphabeta plays only Connect Four.")
    if depth and depth not in map(str, range(1, connect4.MOST_DEPTH + 1)):
        raise InputError(f"The depth in bot:alphabeta:{depth} must be a whole number from 1 to {connect4.MOST_DEPTH}.")
    return connect4.AlphaBeta(int(depth or 4))


# Each bot, and the environment that it is at home in.
BOTS: dict[str, tuple[Callable[[Spec, str], Policy], str]] = {
    "bot:random": (_random, ""),
    "bot:alphabeta": (_alpha_beta, "builtin:connect4"),
}


def look_up(table: dict[str, Any], name: str, what: str) -> Any:
    if not isinstance(name, str) or name not in table:
        raise InputError(f"Unknown {what} {name}.{suggestion(str(name), table)} There are: {', '.join(table)}.")
    return table[name]


def split_bot(name: str) -> tuple[str, str]:
    """bot:alphabeta:4 is the bot bot:alphabeta with the argument 4."""
    kind, _, argument = name.removeprefix("bot:").partition(":")
    look_up(BOTS, f"bot:{kind}", "bot")
    return f"bot:{kind}", argument
