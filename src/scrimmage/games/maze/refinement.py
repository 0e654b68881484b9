"""Improving a one-shot plan for as long as there is time: first by other plans with foresight, then group by group.

An *iteration* is a fixed amount of work for each of two threads. What it does depends on no clock and on no budget,
so a plan can be repeated from its number of iterations.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scrimmage.core.seeds import derive, stream
from scrimmage.core.shards import sharded
from scrimmage.games.maze import lacam, timetable
from scrimmage.games.maze.bots import toward
from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.foresight import Foresight, Outlook
from scrimmage.games.maze.routes import SHORTEST, Guide, Routes, Tolls
from scrimmage.games.maze.timetable import Changes, Ground, Timetable

THREADS = 2
NODES, WORDS = 200_000, 20_000_000  # of an iteration, by the two kinds of search. Either takes about 20 ms
FORESEEN = range(120, 300)  # iterations. A crowd that needs more for one plan goes without
NODES_FOR_A_STEP = 400  # of the lower bound, in one plan
SEVERAL = 8  # times that, where it is little. Such plans differ more than replanning can make up for
MOST_OUTLOOKS = 12  # for each thread
STALL = 15  # steps without progress, after which LaCAM finishes a plan
EPOCH = 25  # iterations between new timetables, which are as short as the plan has become
SPARE_STEPS = 8
MOST_CHANGES = 1024  # paths that a thread proposes in an iteration
MOST_BYTES = 2**30  # of a thread's timetable
TEMPERATURE, COOLING = 4.0, 60  # it has halved after so many iterations
PATIENCE = range(5, 150)  # iterations without a gain


class Plan(NamedTuple):
    poses: np.ndarray  # [agent, step]
    sum_of_costs: int  # each agent's steps until it is at its goal for good
    sum_of_loss: int  # the steps that are not spent at a goal

    @classmethod
    def of(cls, poses: np.ndarray, turning: bool) -> "Plan":
        cells = poses >> 2 * turning
        away = cells != cells[:, -1:]
        costs = np.logical_or.accumulate(away[:, ::-1], 1).sum(1)
        loss = (away[:, 1:] | away[:, :-1]).sum()
        return cls(poses[:, : costs.max() + 1].copy(), int(costs.sum()), int(loss))

    @property
    def price(self) -> int:
        return self.sum_of_costs + self.sum_of_loss


def lower_bound(fleet: Fleet) -> int:
    """The sum of each agent's steps if it were alone."""
    routes = Routes.of(fleet.copy(fleet.seed), Guide(faces=True)) if fleet.rules.turning else Routes.of(fleet, SHORTEST)
    return round(routes.costs_to_go(fleet.poses).sum())


def followed(fleet: Fleet, cells: np.ndarray) -> np.ndarray:
    """The [agent, step] poses of a fleet that passes these [step, agent] cells, with any turns that that takes."""
    if not fleet.rules.turning:
        return cells.T
    fleet = fleet.copy(fleet.seed)
    poses = [fleet.poses]
    for onward in cells:
        while (fleet.at != onward).any():
            fleet.advance(toward(fleet, onward))
            poses.append(fleet.poses)
    return np.stack(poses, 1)


def refinements(fleet: Fleet, best: Plan, bound: int, insists: bool) -> Iterator[Plan]:
    """The best plan after each iteration.

    It ends at the lower bound, or if the map is too large, and unless it `insists`, when the plan no longer improves.
    """
    if best.sum_of_costs > bound and (needed := bound * NODES_FOR_A_STEP // NODES) < FORESEEN.stop:
        searches = [_foreseen(fleet, thread) for thread in range(THREADS)]
        several = min(SEVERAL * needed, FORESEEN.stop) if needed < FORESEEN.start / 2 else needed
        for _ in range(max(several, FORESEEN.start)):
            found = sharded(lambda part: next(searches[part.start], None), THREADS, 1)
            best = min([best, *(plan for plans in found for plan in plans or ())], key=lambda plan: plan.price)
            yield best
            if best.sum_of_costs == bound or all(plans is None for plans in found):
                break
    vain = 0
    for plan in _replanned(fleet, best) if best.sum_of_costs > bound else ():
        vain = vain + 1 if plan is best else 0
        yield (best := plan)
        if plan.sum_of_costs == bound or (not insists and vain > min(PATIENCE.start + bound // 50, PATIENCE.stop)):
            return


def _foreseen(start: Fleet, thread: int) -> Iterator[list[Plan]]:
    """The plans that it finishes in each iteration, each with an outlook that it draws."""
    distances = Routes.of(start, SHORTEST).tables
    agents = np.arange(len(start.at))
    plans: list[Plan] = []
    work = 0
    for number in range(MOST_OUTLOOKS):
        fleet = start.copy(derive(start.seed, "outlook", thread, number), turning=False)
        foresight = Foresight(fleet, _outlook(fleet))
        cells = [fleet.at.copy()]
        least = distances[agents, fleet.at].sum(dtype=float), 0
        while least[0] and fleet.age - least[1] < STALL:
            fleet.advance(foresight.moves())
            cells.append(fleet.at.copy())
            least = min(least, (distances[agents, fleet.at].sum(dtype=float), fleet.age))
            work += foresight.work
            while work > NODES:
                yield plans
                plans = []
                work -= NODES
        fleet.at[:] = cells[least[1]]
        if (rest := lacam.search(fleet, 1000, distances).cells) is not None:
            whole = np.concatenate([np.array(cells)[: least[1]], rest])
            plans.append(Plan.of(followed(start, whole), start.rules.turning))
    yield plans


def _outlook(fleet: Fleet) -> Outlook:
    shares = stream(fleet.seed).uniform(0.5, 1.5, 6)
    tolls = Tolls(oncoming=0.1 * shares[0], oncoming_narrow=0.1 * shares[1], crowding=0.02 * shares[2])
    refresh = min(max(len(fleet.grid.free) // 200, 4), 64)
    guide = Guide(tolls._replace(standing=shares[3]), refresh, noise=0.1)
    return Outlook(guide, steps=round(10 + 10 * shares[4]), fine=1.2 + shares[5])


def _replanned(fleet: Fleet, best: Plan) -> Iterator[Plan]:
    turning = fleet.rules.turning
    ground = Ground.of(fleet.grid, turning, Routes.of(fleet, SHORTEST).tables)
    dice = [np.array([derive(fleet.seed, "groups", thread), 0]) for thread in range(THREADS)]
    latest = best
    iteration = 0
    while ground.bytes_for(latest.poses.shape[1]) <= MOST_BYTES:
        paths = np.pad(latest.poses, ((0, 0), (0, SPARE_STEPS)), mode="edge").astype(np.int32, order="C")
        tables = [Timetable.of(ground, paths) for _ in range(THREADS)]
        changes = [Changes.blank(MOST_CHANGES, paths.shape[1]) for _ in range(THREADS)]
        for _ in range(EPOCH):
            iteration += 1
            _iterate(ground, tables, changes, dice, iteration)
            if tables[0].prices.sum() < best.price:
                best = Plan.of(tables[0].paths, turning)
            yield best
        latest = Plan.of(tables[0].paths, turning)


def _iterate(
    ground: Ground, tables: list[Timetable], changes: list[Changes], dice: list[np.ndarray], number: int
) -> None:
    """Each thread proposes changes, and then each makes all of them in its own table."""
    temperature = TEMPERATURE / (1 + number / COOLING)

    def propose(part: slice) -> int:
        thread = part.start
        return timetable.propose(ground, tables[thread], WORDS, temperature, dice[thread], changes[thread])

    def adopt(part: slice) -> None:
        for own, count in zip(changes, filled, strict=True):
            timetable.adopt(ground, tables[part.start], own, count)

    filled = sharded(propose, THREADS, 1)
    sharded(adopt, THREADS, 1)
