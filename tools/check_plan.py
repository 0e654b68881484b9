"""Checks a plan of `scrimmage maze solve`, and recounts its figures. It shares no code with scrimmage.

python tools/check_plan.py MAP PLAN GOALS [--diagonal]
"""

import json
import re
import sys
from itertools import pairwise
from pathlib import Path


def read_plan(path):
    plan = []
    for step, line in enumerate(Path(path).read_text().splitlines()):
        if not re.fullmatch(rf"{step}:(\(\d+,\d+\),)+", line):
            raise ValueError(f"line {step + 1} is malformed")
        plan.append([(int(x), int(y)) for x, y in re.findall(r"\((\d+),(\d+)\)", line)])
    return plan


def check_moves(rows, plan, diagonal=False):
    free = {(x, y) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark in ".GS"}
    for step, cells in enumerate(plan):
        if len(set(cells)) != len(plan[0]) or len(cells) != len(plan[0]) or not free.issuperset(cells):
            raise ValueError(f"at step {step}, an agent is on a wall or on another")
    for step, (before, after) in enumerate(pairwise(plan), 1):
        middles = set()  # two agents that swap, or cross, have the same one
        for (x, y), (u, v) in zip(before, after, strict=True):
            is_diagonal = diagonal and abs(u - x) == abs(v - y) == 1 and {(x, v), (u, y)} <= free
            if abs(u - x) + abs(v - y) > 1 and not is_diagonal:
                raise ValueError(f"at step {step}, an agent jumps from {x, y} to {u, v}")
            if (x + u, y + v) in middles:
                raise ValueError(f"at step {step}, two agents pass through each other near {x, y}")
            middles.add((x + u, y + v))


def check(map_path, plan_path, goals_path, diagonal=False):
    """Raises ValueError for a bad plan. The figures are a lifelong plan's, and a one-shot plan's if it is one."""
    words = Path(map_path).read_text().split()
    plan = read_plan(plan_path)
    check_moves(words[words.index("map") + 1 :], plan, diagonal)
    goals = [[tuple(goal) for goal in own] for own in json.loads(Path(goals_path).read_text())]
    paths, reached = list(zip(*plan, strict=True)), 0
    for path, own in zip(paths, goals, strict=True):
        left = own[::-1]
        for cell in path[1:]:
            if left and cell == left[-1]:
                reached += bool(left.pop())
    found = {"makespan": len(plan) - 1, "throughput": reached / max(len(plan) - 1, 1)}
    if all(own == [path[-1]] for path, own in zip(paths, goals, strict=True)):
        away = [[step for step, cell in enumerate(path) if cell != path[-1]] for path in paths]
        found["sum_of_costs"] = sum(steps[-1] + 1 for steps in away if steps)
    return found


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    print(json.dumps(check(*sys.argv[1:4], diagonal="--diagonal" in sys.argv)))
