"""Large neighbourhood search (Li et al., 2021): plan a few agents anew around the rest, and keep what is better.

A *timetable* holds a plan as sets of cells, with a bit for each cell. For each step it has the cells that are taken,
and for each move, those which that move may not enter. So a search for a path moves whole words of cells at once.
"""

from typing import NamedTuple

import numpy as np

from scrimmage.games.maze.grid import BACK, MOVES, NONE, STAY, STRAIGHT, Grid
from scrimmage.kernels.elementary import log
from scrimmage.kernels.jit import helper, kernel
from scrimmage.kernels.noise import next_uniform

MOST_GROUP = 5
ONE = np.uint64(1)


class Ground(NamedTuple):
    """A map, and what follows from the agents' goals. Sets have `pad` empty words at each end."""

    to: np.ndarray
    offsets: np.ndarray  # that each move adds to a cell
    entries: np.ndarray  # [move, word]: the cells that it can lead to
    ways: np.ndarray  # rows of a facing, the next facing, and the move between them
    pad: int
    shift: int  # the bits of a pose that hold its facing
    distances: np.ndarray  # [agent, cell]

    @classmethod
    def of(cls, grid: Grid, turning: bool, distances: np.ndarray) -> "Ground":
        moves = range(grid.to.shape[1])
        pad = grid.stride // 64 + 2
        entries = np.zeros((len(moves), 64 * (len(grid.to) // 64 + 1 + 2 * pad)), bool)
        entries[:, 64 * pad :][:, : len(grid.to)] = grid.to[:, BACK[: len(moves)]].T != NONE
        ways = [(0, 0, move) for move in moves]
        if turning:
            ways = [(own, (own + turn) % 4, STAY) for own in range(4) for turn in (0, 1, -1)]
            ways += [(own, own, 1 + own) for own in range(4)]
        words = np.packbits(entries, 1, bitorder="little").view(np.uint64)
        return cls(grid.to, MOVES[moves] @ [grid.stride, 1], words, np.array(ways), pad, 2 * turning, distances)

    def bytes_for(self, steps: int) -> int:
        return int(steps * self.entries[0].nbytes * (len(self.entries) + (1 << self.shift)))


class Timetable(NamedTuple):
    paths: np.ndarray  # [agent, step] of poses
    barred: np.ndarray  # [step, move, word]. Those of STAY are taken
    prices: np.ndarray  # each agent's cost plus its loss
    reached: np.ndarray  # [step, facing, word]: where a search has got to

    @classmethod
    def of(cls, ground: Ground, paths: np.ndarray) -> "Timetable":
        steps = paths.shape[1]
        barred = np.zeros((steps, *ground.entries.shape), np.uint64)
        reached = np.zeros((steps, 1 << ground.shift, barred.shape[2]), np.uint64)
        table = cls(paths.copy(), barred, np.zeros(len(paths), np.int64), reached)
        _fill(ground, table)
        return table


class Changes(NamedTuple):
    """New paths for groups of agents, with one group after another."""

    agents: np.ndarray  # NONE ends a group
    paths: np.ndarray
    allowances: np.ndarray  # at the end of a group: by how much it may be dearer than what it replaces

    @classmethod
    def blank(cls, rows: int, steps: int) -> "Changes":
        return cls(np.empty(rows, np.int64), np.empty((rows, steps), np.int32), np.empty(rows))


@helper
def _has(words: np.ndarray, pad: int, cell: int) -> bool:
    return bool(words[np.uint64(pad + (cell >> 6))] >> np.uint64(cell & 63) & ONE)


@helper
def _flip(barred: np.ndarray, step: int, move: int, pad: int, cell: int) -> None:
    barred[step, move, np.uint64(pad + (cell >> 6))] ^= ONE << np.uint64(cell & 63)


@helper
def _move_between(offsets: np.ndarray, cell: int, onward: int) -> int:
    move = 0
    while cell + offsets[move] != onward:
        move += 1
    return move


@kernel
def _toggle(ground: Ground, barred: np.ndarray, path: np.ndarray) -> None:
    """Enters a path, or takes it out. No two paths of a plan bar the same thing."""
    pad = ground.pad
    cell = path[0] >> ground.shift
    for step in range(1, len(path)):
        onward = path[step] >> ground.shift
        _flip(barred, step, STAY, pad, onward)
        if onward != cell:
            move = _move_between(ground.offsets, cell, onward)
            _flip(barred, step, BACK[move], pad, cell)
            for side in range(2 if move >= STRAIGHT else 0):  # both ways along the other diagonal
                one = cell + MOVES[move, 1]
                other = onward - MOVES[move, 1]
                one, other = (one, other) if side else (other, one)
                _flip(barred, step, _move_between(ground.offsets, one, other), pad, other)
        cell = onward


@kernel
def _price(path: np.ndarray, shift: int) -> int:
    """The steps until it is at its goal for good, plus those that it does not spend there."""
    goal = path[-1] >> shift
    cost = loss = 0
    for step in range(1, len(path)):
        if path[step] >> shift != goal or path[step - 1] >> shift != goal:
            cost = step
            loss += 1
    return cost + loss


@kernel
def _fill(ground: Ground, table: Timetable) -> None:
    for agent in range(len(table.paths)):
        _toggle(ground, table.barred, table.paths[agent])
        table.prices[agent] = _price(table.paths[agent], ground.shift)


@kernel
def _search(ground: Ground, table: Timetable, agent: int, latest: int, dice: np.ndarray, path: np.ndarray) -> int:
    """Fills in the path that is soonest at its goal for good, if that is by the step `latest`.

    Returns the words of work that it took, negative if there is no such path.
    """
    _, offsets, entries, ways, pad, shift, distances = ground
    _, barred, _, reached = table
    start = table.paths[agent, 0]
    goal = table.paths[agent, -1] >> shift
    free_from = len(path) - 1
    while free_from and not _has(barred[free_from, STAY], pad, goal):
        free_from -= 1
    free_from += free_from > 0
    latest = min(latest, len(path) - 1)
    if max(free_from, distances[agent, start >> shift]) > latest:
        return -len(path)

    # Forward, the sets of all poses that it can have, within the rows that it can reach and get back from in time.
    span = abs(offsets[-1]) + 2
    work = len(path)
    step = 0
    pose = NONE
    while pose == NONE:
        low = max(0, (start >> shift) - span * step, goal - span * (latest - step)) // 64 + pad
        high = min((start >> shift) + span * step, goal + span * (latest - step), len(ground.to)) // 64 + pad + 1
        work += (high - low + 8) * len(ways)
        for facing in range(1 << shift):
            for word in range(reached.shape[2]):
                reached[step, facing, word] = 0
        if not step:
            _flip(reached, 0, start & ((1 << shift) - 1), pad, start >> shift)
        found = np.uint64(step == 0)
        for way in range(len(ways) if step else 0):
            move = ways[way, 2]
            source = reached[step - 1, ways[way, 0], low - (offsets[move] >> 6) - 1 :]
            bits = np.uint64(offsets[move] & 63)
            target = reached[step, ways[way, 1], low:]
            allowed = entries[move, low:]
            crossed = barred[step, move, low:]
            taken = barred[step, STAY, low:]
            for word in range(high - low):
                moved = source[word + 1] << bits | source[word] >> ONE >> (np.uint64(63) - bits)
                target[word] |= moved & allowed[word] & ~(crossed[word] | taken[word])
                found |= target[word]
        for facing in range(1 << shift if step >= free_from else 0):
            pose = (goal << shift) + facing if _has(reached[step, facing], pad, goal) else pose
        if pose == NONE and (not found or step == latest):
            return -work
        step += 1

    # Back again, keeping near the goal, so that it spends what time it has to spare there.
    for later in range(step - 1, len(path)):
        path[later] = pose
    for earlier in range(step - 1, 0, -1):
        cell = pose >> shift
        facing = pose & ((1 << shift) - 1)
        least = np.inf
        for way in range(len(ways)):
            move = ways[way, 2]
            back = cell - offsets[move]
            is_open = ways[way, 1] == facing and _has(entries[move], pad, cell)
            if is_open and _has(reached[earlier - 1, ways[way, 0]], pad, back):
                rank = distances[agent, back] + next_uniform(dice) + 0.5 * (way > 0 and shift > 0)
                if rank < least and not _has(barred[earlier, move], pad, cell):
                    least = rank
                    pose = (back << shift) + ways[way, 0]
        path[earlier - 1] = pose
    return work + 40 * step


@helper
def _wander(ground: Ground, agent: int, cell: int, steps: int, dice: np.ndarray) -> int:
    """A next cell from which the goal is at most so many steps away, and most likely a nearer one."""
    least = np.inf
    chosen = NONE
    for move in range(ground.to.shape[1]):
        onward = ground.to[cell, move]
        rank = ground.distances[agent, onward] + 2.5 * next_uniform(dice)
        if rank < least and ground.distances[agent, onward] <= steps:
            least = rank
            chosen = onward
    return chosen


@kernel
def _gather(ground: Ground, table: Timetable, size: int, dice: np.ndarray, group: np.ndarray) -> int:
    """A delayed agent, and those in the way of a better path for one of the group. Returns how many there are."""
    paths = table.paths
    shift = ground.shift
    for _ in range(8):
        group[0] = first = int(next_uniform(dice) * len(paths))
        delay = table.prices[first] / 2 - ground.distances[first, paths[first, 0] >> shift]
        if delay > 8 * next_uniform(dice):
            break
    count = 1
    for _ in range(2 * size):
        agent = group[int(next_uniform(dice) ** 2 * count)]
        arrival = paths.shape[1] - 1
        while arrival and paths[agent, arrival - 1] == paths[agent, -1]:
            arrival -= 1
        step = int(next_uniform(dice) * arrival)
        cell = paths[agent, step] >> shift
        while step < arrival and count < size:
            step += 1
            cell = _wander(ground, agent, cell, arrival - step, dice)
            if cell == NONE:
                break
            if _has(table.barred[step, STAY], ground.pad, cell):
                group[count] = 0
                while paths[group[count], step] >> shift != cell:
                    group[count] += 1
                is_new = True
                for index in range(count):
                    is_new &= group[index] != group[count]
                count += is_new
    return count


@kernel
def propose(ground: Ground, table: Timetable, work: int, temperature: float, dice: np.ndarray, changes: Changes) -> int:
    """Tries groups for so much work, and leaves the table as it was. Returns the rows of `changes` that it filled."""
    paths, barred, prices, _ = table
    group = np.empty(MOST_GROUP, np.int64)
    filled = 0
    while work > 0 and filled + MOST_GROUP < len(changes.agents):
        size = 2 + int(next_uniform(dice) * (MOST_GROUP - 1))
        count = _gather(ground, table, size, dice, group)
        changes.allowances[filled + count] = spare = -temperature * log(1 - next_uniform(dice))
        for index in range(count):
            other = index + int(next_uniform(dice) * (count - index))
            group[index], group[other] = group[other], group[index]
            agent = changes.agents[filled + index] = group[index]
            spare += prices[agent] - 2 * ground.distances[agent, paths[agent, 0] >> ground.shift]
            _toggle(ground, barred, paths[agent])
        placed = 0
        while placed < count:
            agent = group[placed]
            path = changes.paths[filled + placed]
            shortest = ground.distances[agent, paths[agent, 0] >> ground.shift]
            effort = _search(ground, table, agent, int(shortest + spare), dice, path)
            work -= abs(effort)
            spare -= _price(path, ground.shift) - 2 * shortest
            if effort < 0 or spare < 0:
                break
            _toggle(ground, barred, path)
            placed += 1
        for index in range(placed):
            _toggle(ground, barred, changes.paths[filled + index])
        for index in range(count):
            _toggle(ground, barred, paths[group[index]])
        work -= count * (40 * paths.shape[1] + 4 * len(paths))
        if placed == count:
            changes.agents[filled + count] = NONE
            filled += count + 1
    return filled


@kernel
def adopt(ground: Ground, table: Timetable, changes: Changes, filled: int) -> None:
    """Makes each change that is still an improvement, and collides with none that was made before it."""
    paths, barred, prices, _ = table
    shift = ground.shift
    first = 0
    for end in range(filled):
        if changes.agents[end] != NONE:
            continue
        gain = changes.allowances[end]
        for row in range(first, end):
            gain += prices[changes.agents[row]] - _price(changes.paths[row], shift)
            _toggle(ground, barred, paths[changes.agents[row]])
        fits = gain >= 0
        for row in range(first, end):
            path = changes.paths[row]
            for step in range(1, len(path) if fits else 0):
                cell = path[step] >> shift
                move = _move_between(ground.offsets, path[step - 1] >> shift, cell)
                fits &= not _has(barred[step, STAY], ground.pad, cell) and not _has(
                    barred[step, move], ground.pad, cell
                )
        for row in range(first, end):
            agent = changes.agents[row]
            for step in range(paths.shape[1] if fits else 0):
                paths[agent, step] = changes.paths[row, step]
            prices[agent] = _price(paths[agent], shift)
            _toggle(ground, barred, paths[agent])
        first = end + 1
