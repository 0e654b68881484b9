"""Collision-free plans for a user's own map."""

import contextlib
import itertools
import json
import logging
import math
import numbers
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scrimmage.api import outputs
from scrimmage.api.players import Player, find_player, open_context, whole
from scrimmage.core import typed
from scrimmage.core.errors import InputError
from scrimmage.core.seeds import derive, episode_seeds
from scrimmage.games.maze import lacam, league, manoeuvres, maps, movingai, refinement
from scrimmage.games.maze.bots import Bot, Lacam
from scrimmage.games.maze.fleet import Fleet, Rules
from scrimmage.games.maze.grid import Grid
from scrimmage.games.maze.journeys import Journeys
from scrimmage.games.maze.refinement import Plan
from scrimmage.games.maze.routes import SHORTEST, Routes
from scrimmage.games.maze.settings import MOST_AGENTS, MOST_STEPS, MazeSettings
from scrimmage.games.maze.world import Maze
from scrimmage.recipes import agents as stored_agents
from scrimmage.recipes.catalogue import make_bot
from scrimmage.rollout.driver import HERO, Driver

__all__ = ["Race", "Solution", "Throughput", "runners", "solve"]

PathLike = str | os.PathLike[str]
WORLD, RUNNERS = "builtin:maze", "builtin:runners"
MOST_POSITIONS = 2**27  # agents times steps
SEARCH_BYTES, RESTARTS = 2**30, 12
USUAL_ITERATIONS = 450
RACE_CHAINS, MOST_EFFORT = 120_000, 16  # a step of that takes about a quarter of the league's second
MOST_FRAMES = 500
LINE_SECONDS = 2.0

log = logging.getLogger("scrimmage")


class _Planned(msgspec.Struct, frozen=True, dict=True):
    @property
    def paths(self) -> np.ndarray | None:
        """[agent, step, 2] of x and y, or None without a plan. Robots that turn have a third: 0 to 3 for E, S, W, N."""
        journeys = vars(self).get("journeys")
        return journeys and journeys.paths


class Solution(_Planned, frozen=True):
    agents: int
    solved: bool
    makespan: int | None = None
    sum_of_costs: int | None = None  # each agent's steps until it is at its goal for good
    reason: str = ""  # why it is not solved
    sum_of_loss: int | None = None  # the steps that agents do not spend waiting at their goals
    lower_bound: int | None = None  # of both sums: each agent's steps if it were alone
    iterations: int = 0  # of refinement


class Throughput(_Planned, frozen=True):
    agents: int
    steps: int
    goals: int
    throughput: float  # goals a step


class Race(Throughput, frozen=True):
    preparation_seconds: float
    slowest_step_seconds: float


def solve(
    map: PathLike,
    /,
    *,
    agents: int,
    scen: PathLike | None = None,
    lifelong: int | None = None,
    agent: Player | None = None,
    seed: int = 0,
    seconds: float | None = None,
    iterations: int | None = None,
    diagonal: bool = False,
    turning: bool = False,
    errands: PathLike | Sequence[Sequence[int]] | None = None,
    delay: float = 0.0,
    out: PathLike | None = None,
    goals_out: PathLike | None = None,
    force: bool = False,
    quiet: bool = False,
    allow_env: bool = False,
) -> Solution | Throughput:
    """Plans until all agents are at their goals at once, or for `lifelong` steps with a new goal at each arrival.

    For the first, LaCAM finds a plan, which is then refined: for a fixed amount of work, for `seconds`, or for so many
    `iterations`. The plan of an `agent` that is named is refined only if one of those two is given. For the second,
    the agent is builtin:maze, or builtin:runners for robots that turn. Without a scenario, starts and goals are random.
    """
    count = whole(agents, "agents", MOST_AGENTS)
    steps = None if lifelong is None else _checked_steps(lifelong, "lifelong", count)
    _check_budget(seconds, iterations, steps)
    if not steps and (errands is not None or delay):
        raise InputError("Errands and delays are for a lifelong game. Add --lifelong STEPS.")
    listed = errands if isinstance(errands, str | os.PathLike) else None
    plan_path, goals_path = _destinations({"plan": out, "goals": goals_out}, [map, scen, listed], force)
    given = {"diagonal": diagonal, "turning": turning, "delay": delay, "errands": None if listed else errands}
    game = typed.parse(MazeSettings, given)
    if game.turning and game.diagonal:
        raise InputError("Robots that turn have no diagonal moves.")
    grid = Grid(movingai.read_map(map), game.diagonal)
    named = movingai.read_errands(listed) if listed else game.numbered_errands()
    cells = movingai.connected_cells(grid, named) if named else None
    rules = Rules("lifelong" if steps else "stay", "uniform", game.turning, game.delay, cells)
    tasks = () if scen is None else movingai.read_scenario(scen, grid, count, bool(steps))
    if tasks and cells is not None and (apart := grid.region[tasks[0]] != grid.region[cells[0]]).any():
        raise InputError(f"Agent {apart.argmax()} of {scen} cannot reach the errands.")
    if not tasks and count > (room := len(rules.starts(grid))):
        raise InputError(f"There are {count:,} agents, but {os.fspath(map)} has room for only {room:,}.")
    usual = "bot:lacam" if not steps else RUNNERS if rules.turning else WORLD
    player = find_player(usual if agent is None else agent, allow_env)
    if seconds:
        _rehearse(rules, grid.diagonal)
    began = time.monotonic()
    fleet = _fleet(grid, rules, seed, count, *tasks[: 2 if cells is None else 1])

    found: Solution | Throughput
    if steps:
        journeys = _driven(fleet, player, steps, _Lines(quiet))[0]
        found = Throughput(count, steps, *_goals(journeys))
    else:
        poses, reason = _first_plan(fleet, player)
        if poses is None:
            return Solution(count, False, reason=reason)
        is_open = iterations is None and seconds is None
        iterations = USUAL_ITERATIONS * (agent is None) if is_open else iterations
        bound = refinement.lower_bound(fleet)
        plan = Plan.of(poses, rules.turning)
        plans = itertools.islice(refinement.refinements(fleet, plan, bound, insists=not is_open), iterations)
        plan, done = _last(plan, plans, bound, began + (seconds or math.inf), _Lines(quiet))
        journeys = Journeys.record(fleet, lambda: None, 0)._replace(poses=plan.poses)
        found = Solution(count, True, plan.poses.shape[1] - 1, plan.sum_of_costs, "", plan.sum_of_loss, bound, done)

    vars(found)["journeys"] = journeys
    if plan_path:
        outputs.write(plan_path, _as_file(journeys, found, plan_path.suffix.lower()), [])
    if goals_path:
        outputs.write(goals_path, json.dumps(journeys.goal_lists()).encode() + b"\n", [])
    return found


def runners(
    problem: PathLike,
    /,
    *,
    steps: int,
    agent: Player | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    force: bool = False,
    quiet: bool = False,
    allow_env: bool = False,
) -> Race:
    """Plays a problem of the League of Robot Runners, and writes its solution in the league's format."""
    began = time.monotonic()
    grid, starts, errands, files = league.read_problem(problem)
    steps = _checked_steps(steps, "steps", len(starts))
    [path] = _destinations({".json": out}, [problem, *files], force)
    player = find_player(RUNNERS if agent is None else agent, allow_env)
    rules = Rules("lifelong", "uniform", turning=True, errands=errands, tours=False)
    _rehearse(rules)
    fleet = _fleet(grid, rules, seed, len(starts), starts)
    fleet.effort = min(max(RACE_CHAINS // (manoeuvres.CHAINS * len(starts)), 1), MOST_EFFORT)
    journeys, seconds = _driven(fleet, player, steps, _Lines(quiet))
    found = Race(len(starts), steps, *_goals(journeys), time.monotonic() - began - sum(seconds), max(seconds))
    if late := sum(own > 1 for own in seconds):
        log.warning("On this machine, %d steps took longer than the league's second.", late)
    vars(found)["journeys"] = journeys
    if path:
        outputs.write(path, league.solution(journeys, seconds), [])
    return found


class _Lines:
    """Progress, now and then."""

    def __init__(self, quiet: bool) -> None:
        self._began = time.monotonic()
        self._due = math.inf if quiet else self._began + LINE_SECONDS

    def show(self, line: str) -> None:
        if (now := time.monotonic()) > self._due:
            self._due = now + LINE_SECONDS
            print(f"{now - self._began:4.0f} s  {line}", file=sys.stderr)


def _checked_steps(steps: Any, name: str, agents: int) -> int:
    if agents * (count := whole(steps, name, MOST_STEPS)) > MOST_POSITIONS:
        raise InputError(f"A plan holds at most {MOST_POSITIONS:,} positions, which is agents times steps.")
    return count


def _check_budget(seconds: Any, iterations: Any, steps: int | None) -> None:
    if seconds is not None and not (isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf):
        raise InputError(f"seconds is {seconds!r}, but must be a number above 0.")
    if iterations is not None and not (isinstance(iterations, numbers.Integral) and 0 <= int(iterations) < 10**12):
        raise InputError(f"iterations is {iterations!r}, but must be a whole number, at least 0.")
    if steps and (seconds, iterations) != (None, None):
        raise InputError("A lifelong plan is not refined, so it takes neither --seconds nor --iterations.")


def _destinations(written: dict[str, PathLike | None], read: list[PathLike | None], force: bool) -> list[Path | None]:
    named = [Path(name).expanduser().resolve() for name in (*read, *written.values()) if name is not None]
    paths: list[Path | None] = []
    for kind, name in written.items():
        if name is not None and named.count(Path(name).expanduser().resolve()) > 1:
            raise InputError(f"{os.fspath(name)} is named twice, and writing it would lose the other file.")
        suffix = Path(name or "").suffix.lower()
        if kind == "plan" and suffix in (".mp4", ".png", ".svg", ".html", ".xlsx", ".npy"):
            raise InputError(f"A plan cannot be written as {suffix}. Use .json, .csv, .gif or .txt.")
        kind = suffix if kind == "plan" and suffix in (".json", ".csv", ".gif") else kind
        paths.append(None if name is None else outputs.destination(name, force, kind))
    return paths


def _fleet(grid: Grid, rules: Rules, seed: int, agents: int, *tasks: np.ndarray) -> Fleet:
    if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
        raise InputError(f"seed is {seed!r}, but must be a whole number, at least 0.")
    episode = int(episode_seeds(seed, "evaluate", 1)[0])
    fleet = Fleet(grid, rules, episode, np.empty((rules.fields, agents), np.int32))
    fleet.place(*tasks)
    return fleet


def _rehearse(rules: Rules, diagonal: bool = False) -> None:
    """Has the kernels compiled or loaded before a clock starts."""
    fleet = _fleet(Grid(np.zeros((3, 3), bool), diagonal), rules._replace(errands=None), 0, 4)
    if rules.mode == "lifelong":
        _driven(fleet, find_player(RUNNERS, False), 2, _Lines(quiet=True))
    elif (cells := lacam.search(fleet, 1000).cells) is not None:
        plan = Plan.of(refinement.followed(fleet, cells), rules.turning)
        list(refinement.refinements(fleet, plan, bound=0, insists=False))


def _bot(player: stored_agents.Stored) -> Any:
    name = player.blob.meta.get("bot")
    return name and make_bot(name, WORLD, Maze.maker({"agents": 1})(1).spec)


def _first_plan(fleet: Fleet, player: stored_agents.Stored) -> tuple[np.ndarray | None, str]:
    """Its poses, or why there is none."""
    count = len(fleet.at)
    farthest = int(Routes.of(fleet, SHORTEST).costs_to_go(fleet.at).max())
    if isinstance(_bot(player), Lacam):
        most = SEARCH_BYTES // (1500 + 12 * count)
        # A search that has gone astray rarely recovers, while one with other dice is soon done.
        for number, nodes in enumerate([*[min(1000 + 10 * farthest, most)] * RESTARTS, most]):
            cells, exhausted = lacam.search(fleet.copy(derive(fleet.seed, number)) if number else fleet, nodes)
            if cells is not None or exhausted:
                break
        reason = "no plan exists" if exhausted else "the search reached its limit"
        return None if cells is None else refinement.followed(fleet, cells), reason
    limit = min(1000 + 10 * farthest, MOST_STEPS, MOST_POSITIONS // count)
    journeys = _driven(fleet.copy(fleet.seed), player, limit, _Lines(quiet=True))[0]
    is_solved = (journeys.cells[:, -1] == fleet.goal).all()
    return journeys.poses if is_solved else None, f"not all agents were at their goals within {limit:,} steps"


def _last(first: Plan, plans: Iterator[Plan], bound: int, deadline: float, lines: _Lines) -> tuple[Plan, int]:
    """And its number. Ctrl-C keeps the best so far."""
    latest = first, 0
    with contextlib.suppress(KeyboardInterrupt):
        for number, plan in enumerate(plans, 1):
            latest = plan, number
            costs = f"sum of costs {plan.sum_of_costs:,}  sum of loss {plan.sum_of_loss:,}"
            lines.show(f"iteration {number:,}  {costs}  lower bound {bound:,}")
            if time.monotonic() > deadline:
                break
    return latest


def _driven(fleet: Fleet, player: stored_agents.Stored, steps: int, lines: _Lines) -> tuple[Journeys, list[float]]:
    """What the player does from where this fleet stands, and the seconds that each step took."""
    seconds = []
    with _stepping(fleet, player, steps) as (fleet, step):

        def timed_step() -> None:
            began = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - began)
            lines.show(f"step {fleet.age:,} of {steps:,}  {fleet.reached.sum():,} goals")

        return Journeys.record(fleet, timed_step, steps), seconds


@contextlib.contextmanager
def _stepping(fleet: Fleet, player: stored_agents.Stored, steps: int) -> Iterator[tuple[Fleet, Callable[[], Any]]]:
    """A fleet that starts like this one, and what makes it step. Planners need no observations, and so no world."""
    if isinstance(bot := _bot(player), Bot):
        yield fleet, lambda: fleet.advance(bot.moves(fleet))
        return
    if player.settings.get("env") not in (WORLD, ""):
        raise InputError(f"The agent was trained on {player.settings.get('env')}, not on {WORLD}.")
    rules = fleet.rules
    is_trained = "bot" not in player.blob.meta and player.settings["env"]
    if is_trained and typed.parse(MazeSettings, player.settings["env_args"]).turning != rules.turning:
        raise InputError(f"The agent was trained for robots that {'do not ' * rules.turning}turn, unlike these.")
    game = {
        "map": maps.pack(fleet.grid.walls),
        "diagonal": fleet.grid.diagonal,
        "agents": len(fleet.at),
        "steps": steps,
    }
    game |= {"mode": rules.mode, "turning": rules.turning, "errands": None}
    game |= {} if rules.mode == "lifelong" else {"goal_ends_life": False}
    with open_context([player], {"env": WORLD, "env_args": game}) as (context, _):
        world = context.worlds.open(1)[0]
        assert isinstance(world, Maze)
        world.rules = rules
        world.tasks = fleet.at, fleet.goal
        driver = Driver(world, context.spec, [context.policy(player.blob)], steps)
        driver.deal(np.array([0]), np.array([[fleet.seed, 0, 0]]), HERO)
        world.fleets[0].effort = fleet.effort
        yield world.fleets[0], driver.step


def _goals(journeys: Journeys) -> tuple[int, float]:
    """That were reached, in all and in a step."""
    goals = len(journeys.goals) - len(journeys.poses)
    return goals, goals / (journeys.poses.shape[1] - 1)


def _as_file(journeys: Journeys, found: Solution | Throughput, suffix: str) -> bytes:
    if suffix == ".json":
        return journeys.as_json(msgspec.structs.asdict(found))
    if suffix != ".gif":
        return journeys.as_csv() if suffix == ".csv" else journeys.as_text()
    from scrimmage.reporting import film

    steps = journeys.poses.shape[1]
    shown = np.linspace(0, steps - 1, min(steps, MOST_FRAMES)).round().astype(int).tolist()
    frames = [film.frame(journeys.picture(step), 1024) for step in shown]
    return film.gif(frames, [1 / Maze.frames_per_second] * (len(frames) - 1) + [1.5])
