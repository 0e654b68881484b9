"""Everything that has a built-in name. A new algorithm, game or bot is registered here."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.algorithms.alphazero import AlphaZero
from scrimmage.algorithms.dqn import Dqn
from scrimmage.algorithms.efficientzero import EfficientZero
from scrimmage.algorithms.es import Es
from scrimmage.algorithms.mcq import Mcq
from scrimmage.algorithms.ppo import Ppo
from scrimmage.algorithms.sac import Sac
from scrimmage.core import typed
from scrimmage.core.arguments import as_plain, decode
from scrimmage.core.errors import InputError, suggestion
from scrimmage.core.protocols import Algorithm, Player, Policy
from scrimmage.core.spec import Spec
from scrimmage.games.classic import connect4
from scrimmage.games.classic.cartpole import CartPole
from scrimmage.games.mahjong import bots as mahjong_bots
from scrimmage.games.mahjong.world import Mahjong
from scrimmage.games.maze import routes
from scrimmage.games.maze.bots import Lacam, Pibt
from scrimmage.games.maze.world import Maze
from scrimmage.games.survival.bots import Scripted
from scrimmage.games.survival.world import Survival
from scrimmage.nets.planning.design import MOST_LOOKAHEAD
from scrimmage.nets.random import RandomPolicy
from scrimmage.rollout.lookahead import RolloutSearcher
from scrimmage.worlds.spiel import loading as spiel
from scrimmage.worlds.spiel.world import SpielWorld

ALGORITHMS: dict[str, type[Algorithm]] = {
    "ppo": Ppo,
    "dqn": Dqn,
    "sac": Sac,
    "mcq": Mcq,
    "alphazero": AlphaZero,
    "efficientzero": EfficientZero,
    "es": Es,
}
COMPILED_ALGORITHMS = "ppo", "dqn", "sac", "alphazero", "es"  # which train an MLP without PyTorch
WORLDS: dict[str, Any] = {
    "builtin:cartpole": CartPole,
    "builtin:connect4": connect4.ConnectFour,
    "builtin:mahjong": Mahjong,
    "builtin:maze": Maze,
    "builtin:survival": Survival,
}
# By where they are, since importing them takes PyTorch.
ENCODERS = {
    "builtin:linear": "scrimmage.nets.module:Linear",  # an actor
    "builtin:connect4": "scrimmage.games.classic.connect4_encoder:OpenLines",
    "builtin:mahjong": "scrimmage.games.mahjong.encoders:Options",
    "builtin:mahjong-outlook": "scrimmage.games.mahjong.encoders:Outlook",
    "builtin:mortal": "scrimmage.games.mahjong.encoders:ResNet",
    "builtin:mortal-full": "scrimmage.games.mahjong.encoders:published",
    "builtin:maze": "scrimmage.games.maze.encoders:Slots",
    "builtin:primal2": "scrimmage.games.maze.encoders:Small",
    "builtin:primal2-full": "scrimmage.games.maze.encoders:Published",
    "builtin:neural-mmo": "scrimmage.games.survival.encoders:Survivor",
    "builtin:survival": "scrimmage.games.survival.encoders:near_sighted",
}
# What watches an agent in a world, and gives `pictures` for a report. These take Pillow.
STUDIES = {"builtin:survival": "scrimmage.games.survival.study:observe"}
RECIPES = {path.stem: path for path in sorted((Path(__file__).parent / "toml").glob("*.toml"))}
AGENTS = {f"builtin:{path.stem}": path for path in sorted((Path(__file__).parent / "agents").glob("*.safetensors"))}


def _alpha_beta(spec: Spec, depth: str) -> Policy:
    if not all(role.fits(connect4.ConnectFour.spec.roles[0]) for role in spec.roles):
        raise InputError("bot:alphabeta plays only Connect Four.")
    if depth and depth not in map(str, range(1, connect4.MOST_DEPTH + 1)):
        raise InputError(f"The depth in bot:alphabeta:{depth} must be a whole number from 1 to {connect4.MOST_DEPTH}.")
    return connect4.AlphaBeta(int(depth or 4))


def _mcts(spec: Spec, simulations: str) -> Player:
    if simulations and not (re.fullmatch(r"[0-9]{1,9}", simulations) and 1 <= int(simulations) <= MOST_LOOKAHEAD):
        raise InputError(
            f"The simulations in bot:mcts:{simulations} must be a whole number from 1 to {MOST_LOOKAHEAD}."
        )
    return RolloutSearcher(spec, int(simulations or 100))


class Bot(NamedTuple):
    make: Callable[[Spec, str], Player]  # the text is what follows its name
    home: str = ""  # the environment, where none is named
    only_at_home: bool = False
    takes_argument: bool = False


BOTS = {
    "bot:random": Bot(lambda spec, _: RandomPolicy(spec)),
    "bot:mcts": Bot(_mcts, takes_argument=True),
    "bot:alphabeta": Bot(_alpha_beta, "builtin:connect4", takes_argument=True),
    "bot:greedy": Bot(lambda *_: mahjong_bots.Scripted(cautious=False), "builtin:mahjong", True),
    "bot:cautious": Bot(lambda *_: mahjong_bots.Scripted(cautious=True), "builtin:mahjong", True),
    "bot:pibt": Bot(lambda *_: Pibt(routes.SHORTEST), "builtin:maze", True),
    "bot:lanes": Bot(lambda *_: Pibt(routes.LANES), "builtin:maze", True),
    "bot:flow": Bot(lambda *_: Pibt(routes.FLOW), "builtin:maze", True),
    "bot:lacam": Bot(lambda *_: Lacam(), "builtin:maze", True),
    "bot:walker": Bot(lambda *_: Scripted(), "builtin:survival", True),
    "bot:forager": Bot(lambda *_: Scripted(forages=True), "builtin:survival", True),
    "bot:fighter": Bot(lambda *_: Scripted(forages=True, fights=True), "builtin:survival", True),
}


def look_up(table: dict[str, Any], name: str, what: str) -> Any:
    if not isinstance(name, str) or name not in table:
        raise InputError(f"Unknown {what} {name}.{suggestion(str(name), table)} There are: {', '.join(table)}.")
    return table[name]


def is_world(env: Any) -> bool:
    """Whether it steps many games by itself, with no code of the user's."""
    return isinstance(env, str) and env.startswith(("builtin:", spiel.PREFIX))


def world_maker(env: str, arguments: Mapping[str, Any]) -> Callable[[int], Any]:
    if env.startswith(spiel.PREFIX):
        return partial(SpielWorld, spiel.load(env, as_plain(decode(arguments))))
    return look_up(WORLDS, env, "world").maker(arguments)


def find_bot(name: str) -> tuple[Bot, str]:
    """bot:alphabeta:4 is the bot bot:alphabeta with the argument 4."""
    kind, _, argument = name.removeprefix("bot:").partition(":")
    bot = look_up(BOTS, f"bot:{kind}", "bot")
    if argument and not bot.takes_argument:
        raise InputError(f"bot:{kind} takes no argument, but was given {argument!r}.")
    return bot, argument


def make_bot(name: str, env: str, spec: Spec) -> Player:
    bot, argument = find_bot(name)
    if bot.only_at_home and env != bot.home:
        raise InputError(f"{name} plays only env={bot.home}.")
    return bot.make(spec, argument)


def portable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that name no file of a built-in world's, so that they mean the same anywhere and at any time."""
    found = dict(settings)
    for key, env in (("env_args", settings["env"]), ("eval_env_args", settings.get("eval_env") or settings["env"])):
        if key in settings and (world := WORLDS.get(env)):
            found[key] = world.portable(as_plain(decode(settings[key])))
    return found


def views_for(env: Any, players: Iterable[Mapping[str, Any]]) -> dict[str, bool]:
    """The arguments that have a built-in world show more, where any player with these settings learned with that."""
    views = getattr(WORLDS.get(env), "views", ()) if isinstance(env, str) else ()
    at_home = [own.get("env_args", {}) for own in (players if views else ()) if own.get("env") == env]
    return {view: True for view in views if any(own.get(view) for own in at_home)}


def refuse_unused_arguments(settings: Mapping[str, Any], given: Iterable[str]) -> None:
    """Of a built-in world's arguments, those that the user has `given` must have an effect."""
    if (world := WORLDS.get(settings["env"])) and (kind := world.Arguments):
        typed.parse(kind, settings["env_args"], "env_args.").strict(frozenset(given)).refuse_unused_arguments()
