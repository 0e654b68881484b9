"""Trains recipes from nothing, and scores their best agents on seeds that training never sees.

python benchmarks/learning.py [TASK...] [--seeds N] [--out FOLDER]
"""

import argparse
import functools
import itertools
import json
import os
import runpy
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pettingzoo
import yardsticks

import scrimmage

PARKING = {"env": "highway_env:parking-v0", "steps": 100_000}
MAZE = {"env": "gymnasium_robotics:PointMaze_UMaze-v3", "steps": 50_000}
LARGER_MAZE = {"env": "gymnasium_robotics:PointMaze_Medium-v3", "steps": 300_000, "updates_per_step": 0.25}
HOLDEM = {"env": "classic/texas_holdem-v4", "steps": 400_000}
HEX = Path(__file__).parents[1] / "examples/hex.py"
THREES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def alone(run, episodes=100, **settings):
    found = scrimmage.evaluate(run, episodes=episodes, **settings)
    return {"score": found.mean, "interval": [found.low, found.high]}


def robot(run):
    found = scrimmage.evaluate(run, episodes=20)
    return {"score": found.mean, "interval": [found.low, found.high]}


def successes(run):
    return {"score": scrimmage.evaluate(run, episodes=100).tallies["success_rate"]}


def atari(run, games=30):
    found = scrimmage.evaluate(run, episodes=games)
    won, lost = found.tallies["points_won"], found.tallies["points_lost"]
    points = {"won": won, "lost": lost, "share": won / (won + lost or 1), "length": found.length, "cut": found.capped}
    return {"score": found.mean} | points


def beside_random(run):
    found = scrimmage.evaluate("bot:random", env=run.settings["env"], episodes=100)
    return alone(run) | {"random": [found.low, found.mean, found.high]}


def match(run, against, episodes, **settings):
    found = scrimmage.evaluate(run, against=against, episodes=episodes, **settings)
    share = (found.wins + found.draws / 2) / episodes
    return {
        "score": share,
        "record": [found.wins, found.draws, found.losses],
        "return": [found.low, found.mean, found.high],
    }


def league(run):
    return match(run, "bot:alphabeta:4", 2000, opening=4, envs=200)


def connect4(run):
    """CONNECT4_POSITIONS names a file of solved positions, if there is one."""
    agent = scrimmage.load(run)

    def act(state):
        return agent.act(yardsticks.connect_four(state.history()))

    found = match(run, "bot:alphabeta:8", 200, envs=50)
    found["with openings"] = match(run, "bot:alphabeta:8", 200, opening=4, envs=50)
    found["mcts"] = yardsticks.against_mcts(act, "connect_four", 10_000, 100)
    if positions := os.environ.get("CONNECT4_POSITIONS"):
        found["mistakes"] = yardsticks.mistakes(agent, positions)
    return found


def own_hex(run):
    act = yardsticks.mirrored(scrimmage.load(run), runpy.run_path(HEX)["Hex"]())
    return yardsticks.against_mcts(act, "hex(board_size=5)", 1000, 100)


def othello(run):
    return yardsticks.against_mcts(scrimmage.load(run).act, "othello", 1000, 40)


def searched_tictactoe(run):
    return {
        "score": yardsticks.losing_lines(scrimmage.load(run), pettingzoo.make("aec", "classic/tictactoe-v3").unwrapped)
    }


def exploitable(run):
    return {"score": yardsticks.exploitability(scrimmage.load(run), run.settings["env"].removeprefix("open_spiel/"))}


def each_throw(run):
    """The most that can be won in a round of rock, paper, scissors, whatever the round before was."""
    shares = scrimmage.load(run).probabilities([0, 1, 2, 3])
    return {"score": float((shares - np.roll(shares, 1, 1)).max())}


def responded(run):
    found = scrimmage.exploit(run, steps=run.steps, quiet=True, workers=0)
    return {"score": found.exploitability, "interval": [found.low, found.high]}


def battle(run):
    random_side = scrimmage.evaluate("bot:random", against=run, episodes=20)
    return match(run, "bot:random", 20) | {"random's return": random_side.mean, "length": random_side.length}


def tictactoe(run):
    """Counts the lines of play, of all that any opponent could choose, in which the agent loses."""
    agent = scrimmage.load(run)

    def won(cells):
        return any(cells.issuperset(three) for three in THREES)

    @functools.cache
    def losses(own, other, to_move):
        if won(own) or won(other) or len(own | other) == 9:
            return int(won(other))
        if not to_move:
            return sum(losses(own, other | {cell}, True) for cell in set(range(9)) - own - other)
        board = np.array([[cell in own, cell in other] for cell in range(9)], np.int8)
        move = agent.act({"observation": board.reshape(3, 3, 2), "action_mask": 1 - board.sum(1)})
        return losses(own | {move}, other, False)

    return {"score": sum(losses(frozenset(), frozenset(), first) for first in (True, False))}


TASKS = {
    "cartpole": ("cartpole", {}, functools.partial(alone, env="CartPole-v1")),
    "gradients": ("cartpole-gradients", {}, functools.partial(alone, env="CartPole-v1")),
    "acrobot": ("acrobot", {}, alone),
    "pendulum": ("pendulum", {}, alone),
    "lunarlander": ("lunarlander", {}, alone),
    "tictactoe": ("tictactoe", {}, tictactoe),
    "connect4-league": ("connect4-league", {}, league),
    "connect4": ("connect4", {}, connect4),
    "az-tictactoe": ("alphazero", {"env": "classic/tictactoe-v3"}, searched_tictactoe),
    "az-hex": ("alphazero", {"env": f"{HEX}:Hex"}, own_hex),
    "az-othello": ("alphazero", {"env": "open_spiel/othello"}, othello),
    "rps": ("equilibrium", {"env": "open_spiel/matrix_rps"}, exploitable),
    "rps-rounds": ("equilibrium", {"env": "classic/rps-v2"}, each_throw),
    "kuhn": ("equilibrium", {"env": "open_spiel/kuhn_poker"}, exploitable),
    "leduc": ("equilibrium", {"env": "open_spiel/leduc_poker"}, exploitable),
    "liars-dice": ("equilibrium", {"env": "open_spiel/liars_dice"}, exploitable),
    # These need rlcard.
    "holdem": ("equilibrium", HOLDEM, responded),
    "holdem-unmixed": ("ppo", HOLDEM | {"mixing": 0, "opening": 4}, responded),
    "spread": ("ppo", {"env": "mpe/simple_spread-v4", "steps": 400_000}, beside_random),
    "battle": ("ppo", {"env": "magent2/battle-v4"}, battle),
    "dqn-cartpole": ("dqn", {"env": "CartPole-v1"}, alone),
    "dqn-acrobot": ("dqn", {"env": "Acrobot-v1"}, alone),
    "dqn-mountaincar": ("dqn", {"env": "MountainCar-v0"}, alone),
    "sac-pendulum": ("sac", {"env": "Pendulum-v1", "steps": 10_000}, alone),
    "sac-mountaincar": ("sac", {"env": "MountainCarContinuous-v0", "steps": 50_000}, alone),
    "sac-bipedal": ("sac", {"env": "BipedalWalker-v3"}, robot),
    "sac-cheetah": ("sac", {"env": "HalfCheetah-v5"}, robot),
    "sac-hopper": ("sac", {"env": "Hopper-v5"}, robot),
    "sac-walker": ("sac", {"env": "Walker2d-v5"}, robot),
    "sac-ant": ("sac", {"env": "Ant-v5"}, robot),
    "sac-humanoid": ("sac", {"env": "Humanoid-v5", "steps": 1_000_000}, robot),
    # These need highway-env and gymnasium-robotics.
    "parking": ("sac", PARKING, successes),
    "parking-plain": ("sac", PARKING | {"hindsight": 0}, successes),
    "pointmaze": ("sac", MAZE, successes),
    "pointmaze-plain": ("sac", MAZE | {"hindsight": 0}, successes),
    "pointmaze-medium": ("sac", LARGER_MAZE, successes),
    "pointmaze-medium-plain": ("sac", LARGER_MAZE | {"hindsight": 0}, successes),
    "tennis": ("tennis", {}, atari),
    "tennis-ram": ("tennis-ram", {}, functools.partial(atari, games=12)),
    "boxing": ("atari-ram", {"env": "ALE/Boxing-v5"}, atari),
}
TEXTBOOK = "CartPole-v1 Acrobot-v1 MountainCar-v0 MountainCarContinuous-v0 Pendulum-v1 LunarLander-v3"
TEXTBOOK += " LunarLanderContinuous-v3 BipedalWalker-v3 FrozenLake-v1 Taxi-v4 CliffWalking-v1 Blackjack-v1 Hopper-v5"
TEXTBOOK += " HalfCheetah-v5 MiniGrid-DoorKey-5x5-v0 MinAtar/Breakout-v1 mpe/simple_spread-v4"
# With nothing but env=, as in auto-CartPole, and with the defaults of ppo and dqn.
for recipe, env in itertools.product(("auto", "ppo", "dqn"), TEXTBOOK.split()):
    judge = functools.partial(alone, episodes=200_000 if "Blackjack" in env else 1000 if env[:4] in "FrozTaxi" else 100)
    TASKS[f"{recipe}-{env.rpartition('/')[2].rpartition('-')[0]}"] = recipe, {"env": env}, judge
TASKS["auto-tictactoe"] = "auto", {"env": "classic/tictactoe-v3"}, searched_tictactoe
TASKS["auto-kuhn"] = "auto", {"env": "open_spiel/kuhn_poker"}, exploitable

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", help="keep the runs here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for task in arguments.tasks:
            (recipe, settings, judge), scores = TASKS[task], []
            for seed in range(arguments.seeds):
                out = Path(arguments.out or scratch, f"{task}-{seed}")
                run = scrimmage.train(recipe, settings, seed=seed, out=out, quiet=True, workers=arguments.workers)
                found = {"task": task, "seed": seed, "seconds": round(run.seconds), "steps": run.steps} | judge(run)
                print(json.dumps(found), flush=True)
                scores.append(found["score"])
            print(json.dumps({"task": task, "median": statistics.median(scores), "range": [min(scores), max(scores)]}))
