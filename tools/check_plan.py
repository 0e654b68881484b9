"""Checks a plan of `scrimmage maze`, and recounts its figures. It shares no code with scrimmage.

python tools/check_plan.py MAP PLAN.txt GOALS [--diagonal]
python tools/check_plan.py MAP PLAN.json [--diagonal]
python tools/check_plan.py PROBLEM.json SOLUTION.json
"""

import json
import re
import sys
from itertools import pairwise
from pathlib import Path

AHEAD = {"E": (1, 0), "S": (0, 1), "W": (-1, 0), "N": (0, -1)}
RIGHT_OF = dict(zip("ESWN", "SWNE", strict=True))
LEFT_OF = dict(zip("SWNE", "ESWN", strict=True))


def read_map(path):
    words = Path(path).read_text().split()
    return words[words.index("map") + 1 :]


def read_plan(path):
    plan = []
    for step, line in enumerate(Path(path).read_text().splitlines()):
        if not re.fullmatch(rf"{step}:(\(\d+,\d+\),)+", line):
            raise ValueError(f"line {step + 1} is malformed")
        plan.append([(int(x), int(y)) for x, y in re.findall(r"\((\d+),(\d+)\)", line)])
    return plan


def acted(x, y, facing, action):
    across, down = AHEAD[facing]
    moved = {"F": (x + across, y + down, facing), "R": (x, y, RIGHT_OF[facing]), "C": (x, y, LEFT_OF[facing])}
    return (moved | {"W": (x, y, facing)})[action]


def check_turns(paths, facings):
    for path, own in zip(paths, facings, strict=True):
        poses = [(*cell, facing) for cell, facing in zip(path, own, strict=True)]
        for step, (before, after) in enumerate(pairwise([(*path[0], "E"), *poses])):
            if after not in [acted(*before, action) for action in ("FRCW" if step else "W")]:
                raise ValueError(f"at step {step}, a robot gets from {before} to {after}")


def check_moves(rows, plan, diagonal=False):
    free = {(x, y) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark in ".GSE"}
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


def check(map_path, plan_path, goals_path=None, diagonal=False):
    """Raises ValueError for a bad plan. The figures are a lifelong plan's, and a one-shot plan's if it is one."""
    if goals_path:
        plan, goals = read_plan(plan_path), json.loads(Path(goals_path).read_text())
    else:
        written = json.loads(Path(plan_path).read_text())
        plan, goals = [[*map(tuple, cells)] for cells in zip(*written["paths"], strict=True)], written["goals"]
        if "facings" in written:
            check_turns(written["paths"], written["facings"])
    check_moves(read_map(map_path), plan, diagonal)
    goals = [[tuple(goal) for goal in own] for own in goals]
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
        found["sum_of_loss"] = sum(not a == b == path[-1] for path in paths for a, b in pairwise(path))
    return found


def check_race(problem_path, solution_path):
    """Plays a solution for the League of Robot Runners again, and returns the errands that it finishes."""
    problem, solution = (json.loads(Path(path).read_text()) for path in (problem_path, solution_path))
    folder, team = Path(problem_path).parent, problem["teamSize"]
    rows = read_map(folder / problem["mapFile"])
    starts, errands = (
        [divmod(int(word), len(rows[0]))[::-1] for word in (folder / problem[name]).read_text().split()[1:]]
        for name in ("agentFile", "taskFile")
    )
    tasks, paths, finished = {task: (x, y) for task, y, x in solution["tasks"]}, [], 0
    for robot in range(team):
        pose, done = (*starts[robot], "E"), 0
        paths.append([pose[:2]])
        events = [(errands[robot % len(errands)], 0, "assigned")]
        for step, action in enumerate(solution["actualPaths"][robot].split(","), 1):
            pose = acted(*pose, action)
            paths[-1].append(pose[:2])
            if pose[:2] == events[-1][0]:
                done += 1
                following = errands[(done * team + robot) % len(errands)]
                events += [(pose[:2], step, "finished"), (following, step, "assigned")]
        if events != [(tasks[task], step, kind) for task, step, kind in solution["events"][robot]]:
            raise ValueError(f"the events of robot {robot} are not those of its path")
        finished += done
    check_moves(rows, list(zip(*paths, strict=True)))
    if finished != solution["numTaskFinished"] or solution["start"] != [[y, x, "E"] for x, y in starts[:team]]:
        raise ValueError("the count of errands or the starts are wrong")
    return {"goals": finished, "steps": len(paths[0]) - 1}


if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if word != "--diagonal"]
    if len(names) not in (2, 3):
        sys.exit(__doc__)
    is_race = names[0].endswith(".json")
    print(json.dumps(check_race(*names) if is_race else check(*names, diagonal="--diagonal" in sys.argv)))
