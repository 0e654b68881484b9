"""Path finding: throughput, scale and speed. Every plan goes through tools/check_plan.py.

python benchmarks/maze.py table --maps FOLDER | unseen | primal2 --agent RUN | imitation | scale | speed --maps FOLDER
python benchmarks/maze.py quality --maps FOLDER | spread --maps FOLDER | runners --problems FOLDER

FOLDER holds the MovingAI maps that TABLE names, with their first random scenarios, or the problems of RACES.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from timing import HERE, OURS, compare, peer_python, timed

import scrimmage

sys.path.append(str(HERE.parent / "tools"))
from check_plan import check, check_race

STEPS = 512
TABLE = {
    "random-32-32-20": (64, 128, 256),
    "maze-32-32-2": (64, 128),
    "room-32-32-4": (64, 128, 256),
    "warehouse-10-20-10-2-1": (256, 1024),
    "den312d": (128, 512),
}
CROWDS = {"random-32-32-20": 409, "maze-32-32-2": 333, "room-32-32-4": 341, "warehouse-10-20-10-2-1": 1000}
RACES = {"MR23-I-04": (500, 1741), "MR23-I-03": (500, 3042), "MR23-I-05": (1000, 7432), "MR23-I-07": (1000, 5914)}
PUBLISHED = {"agents": 64, "size": 40, "density": 0.3, "length": 10}


def caves(generator, height, width):
    walls = generator.random((height, width)) < 0.42
    for _ in range(4):
        walls = np.lib.stride_tricks.sliding_window_view(np.pad(walls, 1, constant_values=1), (3, 3)).sum((2, 3)) >= 5
    return walls


def city(generator, height, width):
    """Blocks of many sizes, between streets of one or two lanes."""
    streets = [np.zeros(side, bool) for side in (height, width)]
    for own in streets:
        for start in np.cumsum(generator.integers(4, 10, len(own))) - 4:
            own[start : start + generator.integers(1, 3)] = True
    return ~(streets[0][:, None] | streets[1])


def boulders(generator, height, width):
    y, x = np.indices((height, width))
    discs = generator.random((height * width // 90, 3)) * [height, width, 3.5]
    return np.any([np.hypot(y - row, x - column) < 1 + radius for row, column, radius in discs], 0)


def shelves(generator, height, width):
    """Upright ones, with aisles of two lanes."""
    y, x = np.indices((height, width))
    return (x % 4 >= 2) & (y % 8 >= 1) & (x < width - 2) & (y < height - 1)


def empty(generator, height, width):
    return np.zeros((height, width), bool)


UNSEEN = [
    (caves, 64, 64, 300),
    (city, 72, 72, 400),
    (boulders, 20, 96, 200),
    (shelves, 17, 66, 180),
    (empty, 16, 16, 100),
]


def write_map(path, walls):
    rows = "\n".join(map("".join, np.where(walls, "@", ".")))
    path.write_text(f"type octile\nheight {len(walls)}\nwidth {walls.shape[1]}\nmap\n{rows}\n")
    return path


def throughput(path, agents, agent, seed):
    with tempfile.TemporaryDirectory() as folder:
        plan, goals = Path(folder, "plan"), Path(folder, "goals")
        found = scrimmage.maze.solve(
            path, agents=agents, lifelong=STEPS, agent=agent, seed=seed, out=plan, goals_out=goals
        )
        assert check(path, plan, goals)["throughput"] == found.throughput
    return found.throughput


def untrained(recipe):
    options = {"steps": 1, "pairs": 1, "learning_rate": 1e-12, "eval_every": 0, "workers": 0, "quiet": True}
    return scrimmage.train(recipe, out=scratch / "run", **options).path


def one_shot(name, agents, **options):
    """The sums of costs and of loss, over the lower bound."""
    path, scenario = arguments.maps / f"{name}.map", arguments.maps / f"{name}-random-1.scen"
    found = scrimmage.maze.solve(path, scen=scenario, agents=agents, out=scratch / "plan.json", quiet=True, **options)
    assert found.solved, found.reason
    recount = check(path, scratch / "plan.json")
    assert (recount["sum_of_costs"], recount["sum_of_loss"]) == (found.sum_of_costs, found.sum_of_loss)
    return (np.array([found.sum_of_costs, found.sum_of_loss]) / found.lower_bound).round(3)


def quality():
    for name, agents in CROWDS.items():
        print(name, agents, "first:", one_shot(name, agents, iterations=0), "30 s:", one_shot(name, agents, seconds=30))
        print(name, 100, "10 s:", one_shot(name, 100, seconds=10), flush=True)


def spread():
    for name, agents in CROWDS.items():
        found = np.array([one_shot(name, agents, seed=seed) for seed in seeds])
        print(name, agents, "best:", found.min(0), "worst:", found.max(0), flush=True)


def runners():
    """The league's problems, and then what the guidance adds there."""
    for agent in ("builtin:runners", untrained("runners")):
        for name, (steps, best) in RACES.items():
            problem, out = arguments.problems / f"{name}.json", scratch / "solution.json"
            found = scrimmage.maze.runners(problem, steps=steps, agent=agent, out=out, quiet=True)
            assert check_race(problem, out) == {"goals": found.goals, "steps": steps}
            print(agent, name, f"{found.goals / best:.1%} of {best}:", found, flush=True)


def table(cases):
    players, means = ["bot:pibt", "bot:lanes", "bot:flow", untrained("maze"), arguments.agent], []
    print(f"| Map | Agents | pibt | lanes | flow | untrained | {arguments.agent} |")
    with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as pool:
        for path, agents in cases:
            found = np.array([list(pool.map(partial(throughput, path, agents, player), seeds)) for player in players])
            means.append(found.mean(1))
            cells = " | ".join(f"{own.mean():.2f} ({own.min():.2f})" for own in found)
            print(f"| {path.stem} | {agents} | {cells} |", flush=True)
    ratios = np.array(means) / np.array(means)[:, :1]
    print("| Times pibt | |", " | ".join(f"{ratio:.3f}" for ratio in np.exp(np.log(ratios).mean(0))), "|")
    print("Times the best of the three in each row:", np.round(over := ratios[:, -1] / ratios[:, :3].max(1), 2))
    print(f"Their geometric mean: {np.exp(np.log(over).mean()):.3f}")


def published(agent, steps):
    play = partial(scrimmage.evaluate, agent, episodes=1, env_args=PUBLISHED | {"steps": steps})
    return np.array([play(seed=seed).tallies["goals"] / steps for seed in seeds])


def imitation():
    for steps in (200_000, 1_000_000):
        for share in (0.44, 0.0):
            options = {"steps": steps, "imitation": share, "eval_every": 0, "workers": arguments.workers, "quiet": True}
            runs = (
                scrimmage.train("primal2", seed=seed, out=scratch / f"{steps}-{share}-{seed}", **options)
                for seed in range(3)
            )
            print(
                f"{steps:,} steps, imitation={share}:",
                *(f"{published(run, 256).mean():.2f}" for run in runs),
                flush=True,
            )


def scale():
    path = write_map(scratch / "large.map", np.random.default_rng(0).random((256, 256)) < 0.2)
    for agents in (10, 1000, 10_000):  # the first fills the caches
        files = "--out", scratch / "plan", "--goals-out", scratch / "goals"
        found = timed(
            *OURS,
            "maze",
            "solve",
            path,
            "--agents",
            agents,
            "--lifelong",
            STEPS,
            "--agent",
            arguments.agent,
            *files,
            "--json",
        )
        assert check(path, files[1], files[3])["throughput"] == found["throughput"]
        print(found, flush=True)


def speed():
    python = arguments.peer_python or peer_python("pogema", ["pogema==1.4.0"])
    for agents in (64, 256):
        words = arguments.maps / "random-32-32-20.map", agents
        sides = (sys.executable, "maze"), (python, "pogema")
        pairs = [[timed(own, HERE / "peers/crowds.py", name, *words) for own, name in sides] for _ in range(3)]
        compare(f"{agents} agents: agent-steps a second", "steps_per_second", 0, pairs, "pogema")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parts = {part.__name__: part for part in (imitation, scale, speed, quality, spread, runners)}
    parser.add_argument("part", choices=["table", "unseen", "primal2", *parts])
    parser.add_argument("--maps", type=Path, required=bool({"table", "speed", "quality", "spread"} & {*sys.argv}))
    parser.add_argument("--problems", type=Path, required="runners" in sys.argv)
    parser.add_argument("--agent", default="builtin:maze")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--peer-python", type=Path, help="of an environment with pogema")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, seeds = Path(folder), range(arguments.seeds)
        if arguments.part == "table":
            table([(arguments.maps / f"{name}.map", agents) for name, counts in TABLE.items() for agents in counts])
        elif arguments.part == "unseen":
            drawn = ((make.__name__, make(np.random.default_rng(0), *sides), agents) for make, *sides, agents in UNSEEN)
            table([(write_map(scratch / f"{name}.map", walls), agents) for name, walls, agents in drawn])
        elif arguments.part == "primal2":
            for agent in (arguments.agent, "bot:pibt"):
                found = {steps: published(agent, steps) for steps in (128, 256, 512)}
                print(agent, *(f"{steps} steps: {own.mean():.3f} ({own.min():.2f})" for steps, own in found.items()))
        else:
            parts[arguments.part]()
