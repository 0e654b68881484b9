"""Planning for robots that turn, which need several steps to get out of each other's way.

A *manoeuvre* is a few actions in a row, as in EPIBT (Yukhnevich and Andreychuk, 2025). Each robot holds one, and no two
of those collide. As in PIBT, a robot that takes a better one pushes out those in its way, who then choose again. Such a
chain of changes is kept if it lowers the fleet's weighted cost. Then all take the first action of theirs.
"""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from scrimmage.core.seeds import derive
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import FORWARD, NONE, STAY, Grid, Poses
from scrimmage.games.maze.routes import DEAREST, FAR, Roads, Routes, step_cost, to_go, tolls_of
from scrimmage.kernels.elementary import exp, exp_of, log, log_of
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import next_uniform

LENGTH = 4
CHAINS = 30  # that are tried in a step, for each robot and unit of effort
MOST_PUSHED = 2  # by one manoeuvre
LONGEST_CHAIN = 40
EAGERNESS = 0.06  # the weight of the cost to go after each step, without which a robot could put everything off
# These two are in steps of standing.
PUSH = 16.0  # what being pushed is guessed to cost a robot, at most
TEMPERATURE = 2.5  # of the annealing, at the start of a step
# These add to the logarithm of a robot's weight.
NEARNESS, DEAD_END, IMPATIENCE = 2.0, 3.0, 0.5
LUCKY_STEPS = 16
# A jam only grows while all press into it. So a robot backs away where robots are held up for this share of the time.
JAMMED, RETREAT = 0.9, -0.5


class _Options(NamedTuple):
    """Each robot's manoeuvres, from the cheapest. Of those that pass the same cells, only the cheapest is listed."""

    cells: np.ndarray  # [robot, option, step]: where it is, from now on
    cost: np.ndarray  # [robot, option]: beyond the cheapest's, and weighted. It is infinite past the last
    action: np.ndarray  # [robot, option]: the first


def claims(fleet: Fleet, routes: Routes) -> np.ndarray:
    """[robot, 3]: how near its goal it is beside the others, whether it is in a dead end, and how long it has taken.

    The last is times a luck that lasts a while, so that two who block each other do not stay equals.
    """
    far = routes.costs_to_go(fleet.poses)
    nearness = 1 - log_of(1 + 2 * far / (far.mean() + 1e-9))
    luck = fleet.fractions.take(np.arange(len(fleet.at)) + fleet.age // LUCKY_STEPS, mode="wrap")
    # In a crowd every trip is long, and all would count as late.
    room = max(1 - len(fleet.at) / len(fleet.grid.free), 0.05)
    lateness = np.minimum(luck * fleet.elapsed * room**3 / math.sqrt(len(fleet.grid.free)), 20)
    return np.stack([nearness, fleet.grid.degree[fleet.at] == 1, lateness], 1)


def step(fleet: Fleet, routes: Routes, bonus: np.ndarray | float = 0.0) -> np.ndarray:
    """Actions that never collide. A robot's `bonus` adds to the logarithm of its weight."""
    weights = exp_of(((claims(fleet, routes) * [NEARNESS, DEAD_END, IMPATIENCE]).sum(1) + bonus).clip(-12, 12))
    is_jammed = (routes.delay[fleet.at] > JAMMED) & (fleet.grid.degree[fleet.at] > 1)
    pulls = np.where(is_jammed, RETREAT, 1).astype(np.float32)  # of their goals
    robots = len(fleet.at)
    shapes = _shapes()
    size = robots, shapes.max() + 2
    options = _Options(np.empty((*size, 1 + LENGTH), np.int32), np.empty(size, np.float32), np.empty(size, np.int64))
    stays = fleet.mode == "stay"
    costs = routes.roads, routes.tolls, routes.tables, weights, pulls
    _list(routes.poses, shapes, *costs, fleet.poses, fleet.goal, stays, options)
    expected, held = fleet.plans.get("manoeuvres", (None, None))
    if held is None or ((expected != fleet.poses) & (fleet.at != NONE)).any():  # a robot was delayed
        held = fleet.at[:, None].repeat(1 + LENGTH, 1)
    chains = CHAINS * fleet.effort * robots
    dice = np.array([derive(fleet.seed, fleet.age), 0])
    chosen = _choose(options, held, fleet.at, weights * (1 + routes.tolls[:, -1]), len(fleet.grid.to), chains, dice)
    actions = np.asarray(options.action[np.arange(robots), chosen] * (fleet.at != NONE))
    rest = options.cells[np.arange(robots), chosen].take([*range(1, 1 + LENGTH), LENGTH], 1)
    fleet.plans["manoeuvres"] = routes.poses.after[fleet.poses, actions], rest
    return actions


@cache
def _shapes() -> np.ndarray:
    """For each sequence of actions, in order, a number that it shares with those that pass the same cells."""
    grid = Grid(np.zeros((2 * LENGTH + 1, 2 * LENGTH + 1), bool))
    poses = [4 * grid.cells(np.array([LENGTH, LENGTH]))]
    for actions in np.array([*product(range(4), repeat=LENGTH)]).T:
        poses.append(grid.poses(True).after[poses[-1], actions])
    return np.unique(np.transpose(poses[1:]) // 4, axis=0, return_inverse=True)[1].ravel()


@kernel
def _list(
    poses: Poses,
    shapes: np.ndarray,
    roads: Roads,
    tolls: np.ndarray,
    tables: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    at: np.ndarray,
    goal: np.ndarray,
    stays: bool,
    options: _Options,
) -> None:
    """Goes through the sequences of actions like an odometer, working out only the steps that have changed."""
    kinds = options.cost.shape[1]
    least = np.empty(kinds, np.float32)
    cells = np.empty((kinds, 1 + LENGTH), np.int32)
    firsts = np.empty(kinds, np.int64)
    order = np.empty(kinds, np.int64)
    pose = np.empty(1 + LENGTH, np.int64)
    spent = np.zeros(1 + LENGTH, np.float32)
    left = np.empty(1 + LENGTH, np.float32)
    for robot in range(len(at)):
        own = tolls_of(tolls, robot)
        least[:] = FAR
        pose[0] = at[robot]
        left[0] = to_go(tables, robot, at[robot]) + np.float32(1e-3)  # a goal counts only after a step
        sequence = 0 if at[robot] != NONE else len(shapes)
        while sequence < len(shapes):
            skipped = 1
            for step in range(LENGTH):
                span = 1 << 2 * (LENGTH - 1 - step)
                if sequence & (span - 1):
                    continue
                action = (sequence >> 2 * (LENGTH - 1 - step)) & 3
                pose[step + 1] = after = poses.after[pose[step], action]
                if after == NONE:
                    skipped = span
                    break
                cost = left[step + 1] = np.float32(0)
                if left[step] or (stays and (after >> 2 != goal[robot] or action != STAY)):
                    back = poses.backward[after & 3, FORWARD] if action == FORWARD else STAY
                    cost = step_cost(roads, own, after >> 2, back)
                    left[step + 1] = min(to_go(tables, robot, after), left[step] + DEAREST)
                spent[step + 1] = spent[step] + cost + np.float32(EAGERNESS) * pulls[robot] * left[step + 1]
            shape = shapes[sequence]
            if after != NONE and spent[LENGTH] + pulls[robot] * left[LENGTH] < least[shape]:
                least[shape] = spent[LENGTH] + pulls[robot] * left[LENGTH]
                firsts[shape] = sequence >> 2 * (LENGTH - 1)
                for step in range(1 + LENGTH):
                    cells[shape, step] = pose[step] >> 2
            sequence += skipped

        count = 0
        for shape in range(kinds):
            if least[shape] < FAR:
                slot = count
                while slot and least[order[slot - 1]] > least[shape]:
                    order[slot] = order[slot - 1]
                    slot -= 1
                order[slot] = shape
                count += 1
        options.cost[robot, count] = FAR
        for step in range(1 + LENGTH):
            options.cells[robot, 0, step] = NONE
        for slot in range(count):
            options.cost[robot, slot] = weights[robot] * (least[order[slot]] - least[order[0]])
            options.action[robot, slot] = firsts[order[slot]]
            for step in range(1 + LENGTH):
                options.cells[robot, slot, step] = cells[order[slot], step]


@kernel
def _choose(
    options: _Options, held: np.ndarray, at: np.ndarray, standing: np.ndarray, size: int, chains: int, dice: np.ndarray
) -> np.ndarray:
    """Each robot's option. It starts from those that pass the cells that are `held`.

    `standing` holds the weighted cost of a step of that, for each robot.
    """
    cells, cost, _ = options
    robots = len(at)
    chosen = np.zeros(robots, np.int64)
    holder = np.empty((size, 1 + LENGTH), np.int32)
    holder[:] = NONE
    chain = np.empty((LONGEST_CHAIN + MOST_PUSHED, 2), np.int64)  # a robot, and the option that it had
    latest = np.zeros(robots, np.int64)  # the last chain that it was in
    pushed = np.empty(2 * LENGTH, np.int64)

    def hold(robot: int, who: int) -> None:
        for step in range(1 + LENGTH):
            holder[cells[robot, chosen[robot], step], step] = who

    def in_the_way(robot: int, option: int, number: int) -> int:
        """Fills `pushed`, and returns how many there are. Any of this chain's are too many."""
        count = 0
        for step in range(1, 1 + LENGTH):
            cell = cells[robot, option, step]
            oncoming = holder[cell, step - 1]
            is_swap = oncoming == holder[cells[robot, option, step - 1], step]
            for other in (holder[cell, step], oncoming if is_swap else np.int32(NONE)):
                if other != NONE and (count < 1 or pushed[0] != other) and (count < 2 or pushed[1] != other):
                    if latest[other] == number or count == MOST_PUSHED:
                        return MOST_PUSHED + 1
                    pushed[count] = other
                    count += 1
        return count

    usual = 0.0
    for robot in range(robots):
        usual += log(standing[robot]) / robots
    usual = exp(usual)
    for robot in range(robots):
        step = 1 if at[robot] != NONE else 1 + LENGTH
        while step <= LENGTH:
            is_same = cells[robot, chosen[robot], step] == held[robot, step]
            chosen[robot] += not is_same
            step = step + 1 if is_same else 1
        if at[robot] != NONE:
            hold(robot, robot)

    for number in range(1, 1 + chains):
        first = int(next_uniform(dice) * robots)
        if not chosen[first]:
            continue
        allowance = -TEMPERATURE * usual * (1 - number / chains) * log(1 - next_uniform(dice))
        balance = cost[first, chosen[first]] + allowance
        hold(first, NONE)
        latest[first] = number
        chain[0, 0] = first
        chain[0, 1] = chosen[first]
        length = 1
        placed = 0
        while placed < length <= LONGEST_CHAIN:
            robot = chain[placed, 0]
            best = NONE
            bar = np.inf
            option = 0
            while cost[robot, option] <= balance and cost[robot, option] < bar:
                count = in_the_way(robot, option, number)
                if count <= MOST_PUSHED and (placed or option != chain[0, 1]):
                    guess = np.float64(cost[robot, option])
                    for index in range(count):
                        guess += PUSH * standing[pushed[index]] * next_uniform(dice)
                    if guess < bar:
                        best = option
                        bar = guess
                option += 1
            if best == NONE:
                break
            for index in range(in_the_way(robot, best, number)):
                other = pushed[index]
                hold(other, NONE)
                latest[other] = number
                balance += cost[other, chosen[other]]
                chain[length, 0] = other
                chain[length, 1] = chosen[other]
                length += 1
            balance -= cost[robot, best]
            chosen[robot] = best
            hold(robot, robot)
            placed += 1
        if placed < length:
            for index in range(placed):
                hold(chain[index, 0], NONE)
            for index in range(length):
                chosen[chain[index, 0]] = chain[index, 1]
                hold(chain[index, 0], chain[index, 0])
    return chosen
