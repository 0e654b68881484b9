"""Priority inheritance with backtracking (Okumura et al., 2022), with the swap of LaCAM* (Okumura, 2023)."""

from typing import Any

import numpy as np

from scrimmage.games.maze.fleet import Fleet
from scrimmage.games.maze.grid import BACK, NONE, STAY, STRAIGHT, crosser
from scrimmage.games.maze.routes import to_go
from scrimmage.kernels.jit import kernel


def step(fleet: Fleet, tables: np.ndarray, regret: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Moves that never collide, as low in regret as the priorities allow."""
    moves = np.full(len(fleet.at), NONE, np.int64)
    order = np.argsort(-priorities, kind="stable")
    plan(fleet.grid.to, fleet.grid.degree, fleet.at, fleet.goal, fleet.occupant, tables, regret, order, moves)
    return moves


@kernel
def plan(
    to: np.ndarray,
    degree: np.ndarray,
    at: np.ndarray,
    goal: np.ndarray,
    occupant: np.ndarray,
    tables: np.ndarray,
    regret: np.ndarray,
    order: np.ndarray,
    moves: np.ndarray,
) -> bool:
    """Fills in the moves that are NONE. False if those that were given lead to a collision."""
    count, kinds = regret.shape
    target = np.empty(count, np.int32)
    reserved = np.zeros(len(to), np.bool_)
    ranked = np.empty((count, kinds), np.int64)  # the last is tried first
    left = np.empty(count, np.int64)
    stack = np.empty(count, np.int64)
    partner = np.empty(count, np.int64)

    def is_open(agent: int, move: int) -> bool:
        cell = to[at[agent], move]
        return not (
            reserved[cell]
            or (move != STAY and occupant[cell] != NONE and target[occupant[cell]] == at[agent])
            or (move >= STRAIGHT and crosser(to, occupant, target, at[agent], move) != NONE)
        )

    def take(agent: int, move: int) -> None:
        moves[agent] = move
        target[agent] = to[at[agent], move]
        reserved[target[agent]] = True

    def way_on(behind: int, front: int) -> tuple[int, int]:
        """How many exits there are, and one of them. A dead end that holds an agent at its goal is none."""
        exits = 0
        found = NONE
        for move in range(1, kinds):
            cell = to[front, move]
            is_parked = degree[cell] == 1 and occupant[cell] != NONE and goal[occupant[cell]] == cell
            if NONE < cell != behind and not is_parked:
                exits += 1
                found = cell
        return exits, found

    def has_room(start: Any, front: Any) -> bool:
        """Whether backing off leads to a junction."""
        behind = start
        while front != start:
            exits, cell = way_on(behind, front)
            if exits != 1:
                return exits > 1
            behind = front
            front = cell
        return False

    def must_swap(pusher: int, pushed: int, behind: Any, front: Any) -> bool:
        while to_go(tables, pusher, front) < to_go(tables, pusher, behind):
            exits, cell = way_on(behind, front)
            if exits > 1:
                return False
            if exits == 0:
                break
            behind = front
            front = cell
        is_stuck = to_go(tables, pusher, behind) == 0 or to_go(tables, pusher, front) < to_go(tables, pusher, behind)
        # Two that share a goal would give way to each other for ever.
        return bool(
            to_go(tables, pushed, behind) < to_go(tables, pushed, front) and is_stuck and goal[pusher] != goal[pushed]
        )

    target[:] = NONE
    for agent in range(count):
        if at[agent] == NONE:
            moves[agent] = STAY
        elif moves[agent] != NONE:
            if not is_open(agent, moves[agent]):
                return False
            take(agent, moves[agent])

    for first in order:
        depth = 0 if moves[first] == NONE else -1
        stack[0] = first
        while depth >= 0:
            agent = stack[depth]
            here = np.int64(at[agent])
            if moves[agent] == NONE:  # else it is back from pushing in vain
                left[agent] = 0
                for move in range(kinds):
                    if to[here, move] != NONE:
                        slot = left[agent]
                        while slot and regret[agent, ranked[agent, slot - 1]] <= regret[agent, move]:
                            ranked[agent, slot] = ranked[agent, slot - 1]
                            slot = slot - 1
                        ranked[agent, slot] = move
                        left[agent] += 1

                # `partner` is the move to an agent that this one has to change places with.
                best = ranked[agent, left[agent] - 1]
                partner[agent] = NONE
                ahead = np.int64(to[here, best])
                for index in range(kinds if best != STAY else 0):
                    move = index or best
                    other = NONE if to[here, move] == NONE else occupant[to[here, move]]
                    if other == NONE or index == best or (index == 0 and moves[other] != NONE):
                        continue
                    if must_swap(other if index else agent, agent if index else other, here, ahead):
                        partner[agent] = move if has_room(ahead, here) else NONE
                        break
                for slot in range(left[agent] // 2 if partner[agent] != NONE else 0):
                    mirror = left[agent] - 1 - slot
                    ranked[agent, slot], ranked[agent, mirror] = ranked[agent, mirror], ranked[agent, slot]

            while left[agent] and not is_open(agent, ranked[agent, left[agent] - 1]):
                left[agent] -= 1
            if not left[agent]:
                if depth == 0 and reserved[here]:
                    return False
                take(agent, STAY)
                depth -= 1
                continue
            left[agent] -= 1
            take(agent, ranked[agent, left[agent]])
            other = occupant[target[agent]]
            if other != NONE and moves[other] == NONE:
                depth += 1
                stack[depth] = other
                continue
            while depth >= 0:  # the whole chain has its way, and those that back off pull their partners along
                agent = stack[depth]
                depth = depth - 1
                if partner[agent] != NONE and left[agent] == degree[at[agent]]:
                    other = occupant[to[at[agent], partner[agent]]]
                    move = BACK[partner[agent]]
                    if moves[other] == NONE and is_open(other, move):
                        take(other, move)
    return True
