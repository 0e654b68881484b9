"""Survival: Neural MMO's three experiments, the lifetimes of its recipe, and speed.

python benchmarks/survival.py experiments FOLDER [--recipe NAME] [--steps N] | niches FOLDER | combat FOLDER | speed

Runs carry on where they stopped. The pictures are left in FOLDER.
"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from timing import HERE, compare, peer_python, show, timed, train

import scrimmage
from scrimmage.recipes import files

CAPS = (16, 32, 64, 128)
SEATS = 2048  # in all of a run's worlds together, so that rounds are alike at every cap
TILE = 256
WAYS = ["ways[:, 0] within 12", "ways[:, 1:] - ways[:, :1] within 1"]


def at_each_cap(arguments, seed):
    folder = arguments.folder / f"seed-{seed}"

    def trained(name, cap, **settings):
        usual = {"env_args.cap": cap, "envs": SEATS // cap, "steps": arguments.steps, "populations": 1, "eval_every": 0}
        return scrimmage.train(arguments.recipe, usual | settings, seed=seed, out=folder / name, workers=0, quiet=True)

    runs = {f"cap-{cap}": trained(f"cap-{cap}", cap) for cap in CAPS}
    means = [
        scrimmage.tournament(
            list(runs.values()), {"env_args.cap": cap}, episodes=episodes, envs=episodes, seed=seed
        ).means
        for cap, episodes in ((CAPS[0], 8), (CAPS[-1], 2))
    ]
    return np.array(means, float), study(folder, runs, seed)


def study(folder, runs, seed):
    return {name: scrimmage.survival.study(run, out=folder / f"study-{name}", seed=seed) for name, run in runs.items()}


def apart_and_copied(arguments, seed):
    """Each seed has a map of its own. The first also shows what niches depend on."""
    folder = arguments.folder / f"seed-{seed}"

    def trained(name, **settings):
        usual = {"env_args.terrain": seed, "eval_every": 0}
        return scrimmage.train("niches", usual | settings, seed=seed, out=folder / name, workers=0, quiet=True)

    # Eight copies of one policy show how far visits differ by chance alone.
    one = trained("one", populations=1, minibatch=4096)
    runs = {"copies": trained("copies", init=one.path, steps=1, learning_rate=1e-12), "eight": trained("eight")}
    if not seed:
        runs["many-maps"] = trained("many-maps", **{"env_args.terrain": "auto"})
        runs["with-ways"] = trained("with-ways", inputs=files.read("niches")["inputs"] + WAYS)
    return study(folder, runs, seed)


def fighting(arguments, seed):
    out = arguments.folder / f"seed-{seed}/combat"
    run = scrimmage.train("neural-mmo", seed=seed, out=out, workers=0, quiet=True)
    return [scrimmage.evaluate(run, against=other, episodes=8) for other in (None, "bot:walker")]


def each_seed(function, arguments):
    with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as pool:
        return list(pool.map(partial(function, arguments), range(arguments.seeds)))


def tabulate(studies):
    print("| Run | Lifetime | Coverage | Overlap |")
    for name in studies[0]:
        styles = {"lifetime": ".0f", "coverage": ".0%", "overlap": ".0%"}
        found = {key: [getattr(own[name], key) for own in studies if name in own] for key in styles}
        cells = (
            ", ".join(format(value, styles[key]) for value in own if value is not None) for key, own in found.items()
        )
        print(f"| {name} |", " | ".join(cells), "|")


def sheet(folder, seeds, picture, columns):
    """A row for each seed."""
    image = Image.new("RGB", (len(columns) * (TILE + 4), 20 + seeds * (TILE + 4)), "white")
    for column, (name, title) in enumerate(columns.items()):
        ImageDraw.Draw(image).text(((column + 0.5) * (TILE + 4), 10), title, "black", anchor="mm", font_size=14)
        for seed in range(seeds):
            own = Image.open(folder / f"seed-{seed}/study-{name}/{picture}.png")
            tile = own.crop((0, 0, own.width, own.width)).resize((TILE, TILE), Image.Resampling.NEAREST)
            image.paste(tile, (2 + column * (TILE + 4), 20 + seed * (TILE + 4)))
    image.quantize(128).save(folder / f"{picture}.png", optimize=True)


def experiments(arguments):
    tables, studies = zip(*each_seed(at_each_cap, arguments), strict=True)
    for index, cap in enumerate((CAPS[0], CAPS[-1])):
        print(f"Lifetimes at cap {cap}, for each seed, of the row's agent when merged with the column's")
        for row, trained_at in enumerate(CAPS):
            cells = (", ".join(f"{own[index, row, column]:.0f}" for own in tables) for column in range(len(CAPS)))
            print(f"| {trained_at} |", " | ".join("" if "nan" in cell else cell for cell in cells), "|")
    tabulate(studies)
    sheet(arguments.folder, arguments.seeds, "exploration", {f"cap-{cap}": f"cap {cap}" for cap in CAPS})


def niches(arguments):
    tabulate(each_seed(apart_and_copied, arguments))
    sheet(arguments.folder, arguments.seeds, "niches", {"copies": "8 copies of one policy", "eight": "8 populations"})


def combat(arguments):
    from matplotlib.figure import Figure

    world = {key: files.read("neural-mmo")[key] for key in ("env", "env_args", "episode_cap")}
    walkers = scrimmage.evaluate("bot:walker", world, episodes=8)
    print("Walkers alone:", walkers)
    figure = Figure((6, 3.2), dpi=90, layout="constrained")
    axes = figure.subplots(subplot_kw={"title": "neural-mmo", "xlabel": "million steps", "ylabel": "lifetime"})
    for seed, (alone, with_walkers) in enumerate(each_seed(fighting, arguments)):
        print(f"Seed {seed} alone: {alone}\n  with walkers: {with_walkers}")
        rows = map(json.loads, (arguments.folder / f"seed-{seed}/combat/metrics.jsonl").read_text().splitlines())
        curve = np.array([(row["steps"] / 1e6, row["train/return"]) for row in rows if "train/return" in row])
        axes.plot(*np.array([part.mean(0) for part in np.array_split(curve, 60)]).T, label=f"seed {seed}")
    axes.axhline(walkers.mean, color="grey", linestyle="--", label="walkers")
    axes.legend()
    figure.savefig(arguments.folder / "lifetimes.png")


def speed(arguments):
    python = arguments.peer_python or peer_python("nmmo", ["wheel", "setuptools", "numpy==1.23.3"], ["nmmo==2.1.1"])
    ours, repeats = partial(timed, sys.executable, HERE / "peers/crowds.py", "survival"), range(3)
    found = [(ours(128, 60), timed(python, HERE / "peers/crowds.py", "nmmo"), ours(1280, 190)) for _ in repeats]
    compare("The world: agent-steps a second", "steps_per_second", 0, [own[:2] for own in found], "nmmo")
    show("1,280 agents", [own[2]["steps_per_second"] for own in found])
    show("  ratio to 128", [own[2]["steps_per_second"] / own[0]["steps_per_second"] for own in found], 2)
    print("Training: steps a second")
    for recipe in ("foraging", "survival", "neural-mmo"):
        words = recipe, "steps=3e6", "eval_every=0", "env_args.draw_cap=false"
        pairs = [[train(*words, f"populations={count}")["steps_per_second"] for count in (1, 8)] for _ in repeats]
        show(recipe, [one for one, _ in pairs])
        show("  8 populations, ratio", [eight / one for one, eight in pairs], 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=["experiments", "niches", "combat", "speed"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/experiments"))
    parser.add_argument("--recipe", default="foraging")
    parser.add_argument("--steps", type=lambda text: int(float(text)), default=2_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2, help="seeds at once")
    parser.add_argument("--peer-python", type=Path, help="of an environment with nmmo")
    arguments = parser.parse_args()
    {"experiments": experiments, "niches": niches, "combat": combat, "speed": speed}[arguments.part](arguments)
