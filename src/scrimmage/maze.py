"""Collision-free plans for a user's own map."""

import json
import numbers
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scrimmage.api import outputs
from scrimmage.api.evaluating import Player, find_player, open_context, whole
from scrimmage.core.errors import InputError
from scrimmage.core.seeds import episode_seeds
from scrimmage.games.maze import lacam, maps, movingai
from scrimmage.games.maze.bots import Bot, Lacam
from scrimmage.games.maze.fleet import FIELDS, Fleet
from scrimmage.games.maze.grid import Grid
from scrimmage.games.maze.routes import SHORTEST, Routes
from scrimmage.games.maze.settings import MOST_AGENTS, MOST_STEPS, check_tables
from scrimmage.games.maze.world import Maze
from scrimmage.recipes import agents as stored_agents
from scrimmage.recipes.catalogue import make_bot
from scrimmage.rollout.driver import HERO, Driver

__all__ = ["Solution", "Throughput", "solve"]

PathLike = str | os.PathLike[str]
WORLD = "builtin:maze"
MOST_POSITIONS = 2**27  # agents times steps
SEARCH_BYTES = 2**30


class Solution(msgspec.Struct, frozen=True):
    agents: int
    solved: bool
    makespan: int | None = None
    sum_of_costs: int | None = None  # each agent's steps until it is at its goal for good
    reason: str = ""  # why it is not solved


class Throughput(msgspec.Struct, frozen=True):
    agents: int
    steps: int
    goals: int
    throughput: float  # goals a step


def solve(
    map: PathLike,
    /,
    *,
    agents: int,
    scen: PathLike | None = None,
    lifelong: int | None = None,
    agent: Player | None = None,
    seed: int = 0,
    diagonal: bool = False,
    out: PathLike | None = None,
    goals_out: PathLike | None = None,
    force: bool = False,
    allow_env: bool = False,
) -> Solution | Throughput:
    """Plans until all agents are at their goals at once, or for `lifelong` steps with a new goal at each arrival.

    The `agent` that plans is LaCAM for the first, and builtin:maze for the second. Without a scenario, starts and
    goals are random.
    """
    count = whole(agents, "agents", MOST_AGENTS)
    steps = None if lifelong is None else whole(lifelong, "lifelong", MOST_STEPS)
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
        raise InputError(f"seed is {seed!r}, but must be a whole number, at least 0.")
    if count * (steps or 0) > MOST_POSITIONS:
        raise InputError(f"A plan holds at most {MOST_POSITIONS:,} positions, which is agents times steps.")
    plan_path, goals_path = _destinations({"plan": out, "goals": goals_out}, [map, scen], force)
    grid = Grid(movingai.read_map(map), diagonal)
    tasks = () if scen is None else movingai.read_scenario(scen, grid, count, bool(steps))
    if not tasks and count > len(grid.roomy):
        raise InputError(f"There are {count:,} agents, but {os.fspath(map)} has room for only {len(grid.roomy):,}.")
    check_tables(count, len(grid.to))
    player = find_player((WORLD if steps else "bot:lacam") if agent is None else agent, allow_env)

    episode = int(episode_seeds(seed, "evaluate", 1)[0])
    fleet = Fleet(grid, "lifelong" if steps else "stay", "uniform", episode, np.empty((FIELDS, count), np.int32))
    fleet.place(*tasks)
    goals = [[cell] for cell in fleet.goal.tolist()]
    reason = ""
    name = player.blob.meta.get("bot")
    bot = name and make_bot(name, WORLD, Maze.maker({"agents": 1})(1).spec)
    if isinstance(bot, Lacam) and not steps:
        cells, exhausted = lacam.search(fleet, SEARCH_BYTES // (1500 + 12 * count))
        reason = "" if cells is not None else "no plan exists" if exhausted else "the search reached its limit"
    else:
        limit = steps or _patience(fleet)
        with _driven(fleet, player, bot, limit) as (fleet, step):
            cells = _record(fleet, step, limit, goals)
        reason = "" if steps or fleet.finished else f"not all agents were at their goals within {limit:,} steps"

    if cells is None or reason:
        return Solution(count, False, reason=reason)
    if plan_path:
        outputs.write(plan_path, movingai.plan_text(grid, cells), [])
    if goals_path:
        outputs.write(goals_path, json.dumps([grid.xy(np.array(own)).tolist() for own in goals]).encode() + b"\n", [])
    if steps:
        return Throughput(count, steps, int(fleet.reached.sum()), int(fleet.reached.sum()) / steps)
    costs = np.logical_or.accumulate((cells != cells[-1])[::-1]).sum()
    return Solution(count, True, len(cells) - 1, int(costs))


def _destinations(written: dict[str, PathLike | None], read: list[PathLike | None], force: bool) -> list[Path | None]:
    named = [Path(name).expanduser().resolve() for name in (*read, *written.values()) if name is not None]
    for name in written.values():
        if name is not None and named.count(Path(name).expanduser().resolve()) > 1:
            raise InputError(f"{os.fspath(name)} is named twice, and writing it would lose the other file.")
    return [None if name is None else outputs.destination(name, force, kind) for kind, name in written.items()]


def _patience(fleet: Fleet) -> int:
    """The steps that anything but LaCAM has for a one-shot plan."""
    farthest = Routes.of(fleet, SHORTEST).tables[np.arange(len(fleet.at)), fleet.at].max()
    return min(1000 + 10 * int(farthest), MOST_STEPS, MOST_POSITIONS // len(fleet.at))


@contextmanager
def _driven(
    fleet: Fleet, player: stored_agents.Stored, bot: Any, steps: int
) -> Iterator[tuple[Fleet, Callable[[], Any]]]:
    """A fleet that starts like this one, and what makes it step. Planners need no observations, and so no world."""
    if isinstance(bot, Bot):
        yield fleet, lambda: fleet.advance(bot.moves(fleet))
        return
    if player.settings.get("env") not in (WORLD, ""):
        raise InputError(f"The agent was trained on {player.settings.get('env')}, not on {WORLD}.")
    fleet.plans.clear()
    game = {
        "map": maps.pack(fleet.grid.walls),
        "diagonal": fleet.grid.diagonal,
        "agents": len(fleet.at),
        "steps": steps,
    }
    rules = {"mode": fleet.mode, "goals": fleet.goals} | ({} if fleet.mode == "lifelong" else {"goal_ends_life": False})
    with open_context([player], {"env": WORLD, "env_args": game | rules}) as (context, _):
        world = context.worlds.open(1)[0]
        assert isinstance(world, Maze)
        world.tasks = fleet.at, fleet.goal
        driver = Driver(world, context.spec, [context.policy(player.blob)], steps)
        driver.deal(np.array([0]), np.array([[fleet.seed, 0, 0]]), HERO)
        yield world.fleets[0], driver.step


def _record(fleet: Fleet, step: Callable[[], Any], steps: int, goals: list[list[int]]) -> np.ndarray:
    """The cells at each step. New goals are added to the lists."""
    cells = [fleet.at.copy()]
    while len(cells) <= steps and not fleet.finished:
        earlier = fleet.goal.copy()
        step()
        cells.append(fleet.at.copy())
        for agent in np.flatnonzero(fleet.goal != earlier).tolist():
            goals[agent].append(int(fleet.goal[agent]))
    return np.array(cells)
