"""The maze's kernels, slowly and obviously, on (row, column) pairs."""

import heapq
import math
from itertools import product

import numpy as np

STEPS = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)]


class Board:
    def __init__(self, fleet):
        self.free = set(map(tuple, np.argwhere(~fleet.grid.walls).tolist()))
        self.moves = range(9 if fleet.grid.diagonal else 5)
        fields = fleet.at, fleet.goal, fleet.before, fleet.came_from
        self.at, self.goal, self.before, self.came_from = ([place(fleet.grid, cell) for cell in own] for own in fields)

    def go(self, cell, move):
        (y, x), (down, right) = cell, STEPS[move]
        return (y + down, x + right) if {(y + down, x + right), (y + down, x), (y, x + right)} <= self.free else None

    def around(self, cell):
        return [found for move in self.moves[1:] if (found := self.go(cell, move))]

    def distances(self, goal, cost=lambda start, end: 1):
        found, queue = {}, [(0, goal)]
        while queue:
            distance, cell = heapq.heappop(queue)
            if cell not in found:
                found[cell] = distance
                for other in self.around(cell):
                    heapq.heappush(queue, (distance + cost(other, cell), other))
        return found

    def resolve(self, moves):
        """Where everyone ends up."""
        at, agents = self.at, range(len(self.at))
        wanted = [self.go(cell, move) or cell for cell, move in zip(at, moves, strict=True)]
        middles = [tuple(np.add(*ends)) for ends in zip(at, wanted, strict=True)]
        wanted = [at[i] if middles.count(middles[i]) > 1 else wanted[i] for i in agents]
        while losers := [
            i
            for i, j in product(agents, agents)
            if i != j and at[i] != wanted[i] == wanted[j] and (j < i or wanted[j] == at[j])
        ]:
            wanted = [at[i] if i in losers else wanted[i] for i in agents]
        return wanted

    def pibt(self, regret, order):
        """As the papers have it, by recursion."""
        at, tables, going = self.at, [self.distances(goal) for goal in self.goal], {}
        standing = {cell: agent for agent, cell in enumerate(at)}

        def exits(behind, front):
            parked = {cell for cell, goal in zip(at, self.goal, strict=True) if cell == goal}
            return [c for c in self.around(front) if c != behind and not (c in parked and len(self.around(c)) == 1)]

        def need(pusher, pushed, behind, front):
            own, other = tables[pusher], tables[pushed]
            while own[front] < own[behind] and (ways := exits(behind, front)):
                if len(ways) > 1:
                    return False
                behind, front = front, ways[0]
            distinct = self.goal[pusher] != self.goal[pushed]
            return distinct and other[behind] < other[front] and (own[behind] == 0 or own[front] < own[behind])

        def room(start, front):
            behind = start
            while front != start and len(ways := exits(behind, front)) == 1:
                behind, front = front, ways[0]
            return front != start and len(ways) > 1

        def is_open(agent, cell):
            passed = (
                np.add(at[other], end) == np.add(at[agent], cell) for other, end in going.items() if other != agent
            )
            return cell not in going.values() and not any(both.all() for both in passed)

        def plan(agent):
            here = at[agent]
            cells = [
                cell
                for move in np.argsort(regret[agent], kind="stable")[: len(self.moves)]
                if (cell := self.go(here, move))
            ]
            ahead, partners = standing.get(cells[0]), []
            if cells[0] != here and room(cells[0], here):
                partners = [ahead] if ahead not in (None, *going) and need(agent, ahead, here, cells[0]) else []
                others = [standing[cell] for cell in self.around(here) if cell in standing and cell != cells[0]]
                partners += [other for other in others if need(other, agent, here, cells[0])]
            for index, cell in enumerate(cells[::-1] if partners else cells):
                if is_open(agent, cell):
                    going[agent] = cell
                    if standing.get(cell, agent) in going or plan(standing[cell]):
                        if partners and not index and partners[0] not in going and is_open(partners[0], here):
                            going[partners[0]] = here
                        return True
            going[agent] = here
            return False

        for agent in order:
            if agent not in going:
                plan(agent)
        return [going[agent] for agent in range(len(at))]

    def corridor(self, cell):
        """The cells of its corridor from one end to the other, if it is in one."""
        found, queue = set(), [cell]
        while queue:
            if (own := queue.pop()) not in found and len(self.around(own)) <= 2:
                found.add(own)
                queue += self.around(own)
        chain = [own for own in sorted(found) if len(found.intersection(self.around(own))) == 1][:1]
        while 0 < len(chain) < len(found):
            chain += found.intersection(self.around(chain[-1])) - set(chain)
        return chain

    def endpoint(self, chain):
        """Beyond its first cell."""
        return next((cell for cell in self.around(chain[0]) if cell not in chain), None)

    def comes_towards(self, agent, chain):
        """Towards its first cell."""
        last, index = self.came_from[agent], chain.index(self.at[agent])
        return last is None or (chain.index(last) > index if last in chain else index > 0)

    def marks(self, agent, mouth):
        chain = self.corridor(mouth)
        if not chain or mouth not in (chain[0], chain[-1]) or self.at[agent] in chain:
            return 0, 0, 0
        chain = chain if chain[0] == mouth else chain[::-1]
        near, far = self.endpoint(chain), self.endpoint(chain[::-1])
        if not near:  # a dead end's tip is no mouth
            return 0, 0, 0
        inside = [other for other, cell in enumerate(self.at) if cell in chain]
        barred = any(self.at[other] == mouth or not far or self.comes_towards(other, chain) for other in inside)
        blocking = 1 if barred else -1 if far in self.at and far != self.at[agent] else 0
        return blocking, *(np.subtract(near, far) if far else (0, 0))

    def valid(self, agent):
        here, last, chain = self.at[agent], self.came_from[agent], self.corridor(self.at[agent])
        cells, may_stay = set(self.around(here)) - set(self.at), True
        for cell in list(cells):
            blocking, down, right = self.marks(agent, cell)
            if blocking == 1 or (blocking == -1 and (right, down) <= (0, 0)):
                cells.remove(cell)
        if not chain:
            cells.discard(self.before[agent])
        elif last:
            (ahead,) = set(self.around(here)) - {last} or {None}
            blocker = self.at.index(ahead) if ahead in self.at else None
            may_stay = bool(ahead) and (ahead not in chain or blocker is not None)
            head_on = blocker is not None and ahead in chain
            if head_on:
                facing = chain if chain.index(here) < chain.index(ahead) else chain[::-1]
                head_on = self.comes_towards(blocker, facing)
            if ahead and last in chain and not head_on:
                cells.discard(last)
        return [may_stay or not cells or here == self.goal[agent], *(self.go(here, m) in cells for m in self.moves[1:])]

    def observation(self, agent):
        (y, x), window = self.at[agent], np.zeros((11, 11, 11), np.float32)
        cells = {(y + i - 5, x + j - 5): (i, j) for i in range(11) for j in range(11)}
        distances = self.distances(self.goal[agent])
        values = sorted({distances[cell] for cell in cells if cell in distances})
        for cell, index in cells.items():
            rank = (
                -1 if cell not in distances else distances[cell] and (1 + values.index(distances[cell])) / len(values)
            )
            window[index][[0, 1, 3, 4]] = cell in self.at, cell == self.goal[agent], cell not in self.free, rank
        for cell in {second for first in self.around((y, x)) for second in (first, *self.around(first))}:
            window[cells[cell]][5:8] = self.marks(agent, cell)
        for other, cell in enumerate(self.at):
            if other != agent and cell in cells:
                window[(*np.clip(np.subtract(self.goal[other], (y - 5, x - 5)), 0, 10), 2)] = 1
                own = self.distances(self.goal[other])
                for step in range(3):
                    cell = min([cell, *self.around(cell)], key=own.get)
                    if cell in cells:
                        window[cells[cell]][8 + step] = 1
        way = np.subtract(self.goal[agent], (y, x))
        return np.array([*way / max(math.hypot(*way), 1), min(math.hypot(*way) / 60, 1), *window.ravel()])


def place(grid, cell):
    return None if cell < 0 else tuple(grid.xy(cell).tolist()[::-1])
