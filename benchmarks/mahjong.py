"""Mahjong: strength, style, calibration, legality, speed and memory.

python benchmarks/mahjong.py strength | style | calibration | people LOG... | mortal FOLDER | legality | speed | memory
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import show, train

import scrimmage
from scrimmage.core.protocols import Turn
from scrimmage.games.mahjong.review import costs
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.world import Mahjong

GAMES = 4000
AGENT = "builtin:mahjong"
PLAIN = Path(__file__).parents[1] / "tests/data/plain-mahjong.safetensors"  # the first one that had that name


def row(name, agent, against):
    """The world raises on an illegal action."""
    found = scrimmage.evaluate(agent, against=against, episodes=GAMES)
    rank = f"{found.average_rank:.3f} ({found.rank_low:.3f} to {found.rank_high:.3f})"
    print(f"| {name} | `{Path(against).name}` | {rank} | {found.mean:+.1f} |", flush=True)


def strength():
    for against in (PLAIN, "bot:cautious", "bot:greedy"):
        row(f"`{AGENT}`", AGENT, against)


def style():
    with tempfile.TemporaryDirectory() as folder:
        scrimmage.evaluate(AGENT, episodes=400, games_out=folder)
        table = scrimmage.mahjong.stats(folder).table
    print({name: round(table[f"{name}_rate"], 3) for name in ("win", "deal_in", "call", "riichi")})


def people():
    for agent in (AGENT, PLAIN):
        reviews = [
            scrimmage.mahjong.review(log, seat=seat, agent=agent) for log in arguments.paths for seat in range(4)
        ]
        agrees = [own.played == own.choice for review in reviews for own in review.decisions]
        print(f"{agent} agrees with {np.mean(agrees):.1%} of {len(agrees):,} decisions")


def calibration(games=256, forks=100):
    """In self-play a game is forked, and in the copy one seat makes one mistake. Both are played to the hand's end.

    The loss in expected rank points is set beside the cost that a review would give. So are the points that a review
    expects beside those that the game ends with.
    """
    agent = scrimmage.load(AGENT)
    network = agent._policy(False).member(0)
    generator = np.random.default_rng(arguments.seed)
    world, copy = (Mahjong(games, MahjongSettings(outlook=True)) for _ in range(2))
    mistakes, forecasts, open_forecasts = [], [], [[] for _ in range(games)]
    points = np.zeros(4 * games)

    def turn_of(view):
        rows = np.flatnonzero(view.acting)
        return rows, Turn(view.observation[rows], view.mask[rows], np.zeros((len(rows), 0)), rows % 4, rows, 0 * rows)

    def finish_hands(own, rows, first):
        """Returns those rows' rewards until then. The copy's games stop there."""
        hands, earned, actions = own._games.hands.copy(), np.zeros(games), np.zeros((4 * games, 1))
        actions[rows, 0] = first
        goes_on = np.ones(games, bool)
        while goes_on.any():
            own.step(actions)
            earned += own.view.reward[rows] * goes_on
            points[:] += own.view.reward * (own is world)
            goes_on &= (own._games.hands == hands) & ~own.view.over
            own.view.acting.reshape(-1, 4)[~goes_on] &= own is world
            if own.view.acting.any():
                acting, turn = turn_of(own.view)
                actions[acting] = network.act(turn, None, None).action
        return earned

    for _ in range(forks):
        for game in np.flatnonzero(world.view.over):
            forecasts += [(to_come, points[row] - then, then) for row, to_come, then in open_forecasts[game]]
            open_forecasts[game] = []
            points[4 * game : 4 * game + 4] = 0
            world.reset(np.array([game]), generator.integers(2**31, size=1))
        copy.restore(world.save())
        rows, turn = turn_of(world.view)
        for row, to_come in zip(rows, network.returns(turn, agent._stored.units[0]), strict=True):
            open_forecasts[row // 4].append((row, to_come, points[row]))
        logits = np.log(network.probabilities(turn).astype(float).clip(1e-37))
        gaps = logits.max(1, keepdims=True) - logits
        others = np.where(turn.mask & (gaps > 0), generator.gumbel(size=gaps.shape) - gaps / 4, -np.inf).argmax(1)
        others = np.where(turn.mask[np.arange(games), others], others, gaps.argmin(1))
        loss = finish_hands(world, rows, gaps.argmin(1)) - finish_hands(copy, rows, others)
        mistakes += zip(costs(gaps[np.arange(games), others], gaps.argmin(1)), loss, strict=True)

    _beside("cost", *np.array(mistakes).T, (0.5, 2, 5, 15))
    to_come, came, then = np.array(forecasts).T
    _beside("points", then + to_come, then + came, (-60, -20, 0, 20, 50))


def _beside(name, foretold, found, edges):
    groups = np.digitize(foretold, edges)
    for own in (groups == group for group in np.unique(groups)):
        error = found[own].std() / np.sqrt(own.sum())
        print(f"{name} {foretold[own].mean():6.1f}, found {found[own].mean():6.1f} ± {error:.1f}, of {own.sum():,}")


def mortal():
    """The offline stage alone is a run that stops where that stage ends."""
    (folder,) = arguments.paths or [Path("runs/mortal-stages")]
    whole = scrimmage.train("mortal", out=folder / "whole")
    offline = scrimmage.train("mortal", steps=whole.settings["offline_steps"], out=folder / "offline")
    row("`mortal`, offline", offline, "bot:greedy")
    row("`mortal`", whole, "bot:greedy")


def legality():
    """jansou replays the logs, and scores every win again."""
    with tempfile.TemporaryDirectory() as folder:
        scrimmage.evaluate(AGENT, episodes=200, games_out=folder)
        subprocess.run([Path(sys.executable).with_name("jansou-validate"), "-q", f"{folder}/*"], check=True)


def speed():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    scrimmage.evaluate(AGENT, episodes=8)
    rates = []
    for seed in range(3):
        began = time.perf_counter()
        scrimmage.evaluate(AGENT, episodes=256, seed=seed)
        rates.append(256 / (time.perf_counter() - began))
    show("hanchan a second", rates, 1)


def memory():
    """The large folder links to the same games again and again."""
    with tempfile.TemporaryDirectory() as name:
        scrimmage.evaluate("bot:cautious", episodes=100, games_out=(made := Path(name, "made")))
        games = sorted(made.iterdir())
        for count in (1000, 100_000):
            (folder := Path(name, str(count))).mkdir()
            for index in range(count):
                os.link(games[index % len(games)], folder / f"{index}.json.gz")
            found = train("mortal", f"logs={folder}", "steps=6e4", "eval_every=0", "--workers", 0)
            print(f"{count:,} games: {found['peak_mb']} MB, {found['steps_per_second']:,.0f} steps a second")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (strength, style, calibration, people, mortal, legality, speed, memory)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("paths", type=Path, nargs="*")
    parser.add_argument("--seed", type=int, default=0, help="of calibration")
    arguments = parser.parse_args()
    parts[arguments.part]()
