"""Times a world of many agents, with its observations, under random actions.

python crowds.py pogema MAP AGENTS | maze MAP AGENTS | nmmo | survival CAP SIDE
"""

import json
import os
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np

SECONDS = 4
generator = np.random.default_rng(0)


def pogema(path, agents):
    from pogema import GridConfig, pogema_v0

    rows = Path(path).read_text().split("map")[1].split()
    walls = [[int(mark not in ".GS") for mark in row] for row in rows]
    rules = {"on_target": "restart", "collision_system": "soft", "obs_radius": 5, "max_episode_steps": 10**6}
    env = pogema_v0(GridConfig(map=walls, num_agents=int(agents), seed=0, **rules))
    env.reset()
    for actions in cycle(generator.integers(5, size=(1000, int(agents))).tolist()):
        yield len(env.step(actions)[0])


def maze(path, agents):
    from scrimmage.games.maze.world import Maze

    world = Maze.maker(Maze.portable({"map": path, "agents": int(agents), "steps": 10**6, "goals": "uniform"}))(1)
    world.reset(np.array([0]), np.array([0]))
    for actions in cycle(generator.integers(5, size=(1000, int(agents), 1)).astype(np.float32)):
        world.step(actions)
        yield len(actions)


def nmmo():
    os.chdir(tempfile.mkdtemp())  # it writes its maps where it stood when it was imported
    import nmmo

    env = nmmo.Env()
    while True:
        env.reset()
        for _ in range(16):  # before hunger thins the crowd
            moves = {agent: {"Move": {"Direction": int(generator.integers(5))}} for agent in env.agents}
            yield None
            env.step(moves)
            yield len(moves)


def survival(cap, side):
    """Agents that move at random would not live to fill the world, so foragers play, off the clock."""
    from scrimmage.core.protocols import Turn
    from scrimmage.games.survival.bots import Scripted
    from scrimmage.games.survival.world import Survival

    world, bot = Survival.maker({"cap": int(cap), "side": int(side), "spawns": int(cap) // 32})(1), Scripted(True, True)
    world.reset(np.array([0]), np.array([0]))
    view = world.view
    while True:
        keys = generator.integers(2**62, size=int(cap))
        actions, alive = bot.act(Turn(view.observation, view.mask, None, None, keys, None)).action, view.acting.sum()
        yield None
        world.step(actions)
        yield int(alive)


if __name__ == "__main__":
    output, sys.stdout = sys.stdout, sys.stderr
    steps, seconds, counted = globals()[sys.argv[1]](*sys.argv[2:]), 0.0, 0
    for _ in range(200):
        next(steps)
    while seconds < SECONDS:
        began = time.perf_counter()
        if count := next(steps):  # None follows work that is not timed
            seconds, counted = seconds + time.perf_counter() - began, counted + count
    print(json.dumps({"steps_per_second": counted / seconds}), file=output)
