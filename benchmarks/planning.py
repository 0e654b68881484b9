"""EfficientZero: learning from few steps, its ablation, the speed of its search, and its memory.

python benchmarks/planning.py learning|ablation|rival FOLDER [TASK...] | plot FOLDER | diagnosis RUN | search | memory

Runs in FOLDER carry on where they stopped. `plot` draws those of `learning` into FOLDER/steps.png.
`rival` tries settings of dqn, with a seed that `learning` does not use.
"""

import argparse
import copy
import json
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from timing import HERE, compare, peer_python, timed

import scrimmage
from scrimmage.recipes import files

TASKS = {
    "cartpole": ("ez-cartpole", {}),
    "pendulum": ("ez-pendulum", {}),
    "swingup": ("ez-control", {}),
    "reacher": ("ez-sparse", {}),
    "cup": ("ez-sparse", {"env": "dm_control/ball_in_cup-catch-v0"}),
    "breakout": ("ez-minatar", {}),
    "asterix": ("ez-minatar", {"env": "MinAtar/Asterix-v1"}),
    "seaquest": ("ez-minatar", {"env": "MinAtar/Seaquest-v1"}),
    "boxing": ("ez-atari", {}),
}
ABLATIONS = {"no-reanalysis": {"reanalyse": 0}, "no-consistency": {"consistency": 0}}
# For so few steps, the rivals get more updates than their usual settings make.
PPO = {"envs": 8, "horizon": 32, "epochs": 10, "minibatch": 64}
DQN = {"updates_per_step": 0.5, "learning_starts": 500}
PLAIN = {"normalize_observations": False, "explore_hold": 1, "minibatch": 32}
CNN = PLAIN | {"encoder": "cnn", "image_features": 64, "hidden": [], "layer_norm": False}
DQN_TRIALS = {
    "usual": {"updates_per_step": 0.125, "gamma": 0.99},
    "scaled": {"minibatch": 32, "explore_hold": 1},
    "plain": PLAIN,
    "short": PLAIN | {"gamma": 0.9},
    "decayed": PLAIN | {"gamma": 0.9, "weight_decay": 0.3},
    "long": PLAIN | {"n_step": 6, "learning_rate": 3e-4, "updates_per_step": 0.25},
    "prioritised": PLAIN | {"gamma": 0.9, "priority": 0.6, "n_step": 1},
    "cnn": CNN | {"gamma": 0.9, "weight_decay": 0.1},
}
DQN_BEST = {"cartpole": {}, "breakout": DQN_TRIALS["usual"], "asterix": DQN_TRIALS["usual"]}
DQN_BEST["seaquest"] = DQN_TRIALS["short"]
DQN_BEST["boxing"] = {"frames": 2, "minibatch": 32, "updates_per_step": 0.25, "learning_starts": 2000}
POINTS, EPISODES, TRIAL_SEED = 4, 30, 100


def settings_of(task):
    recipe, settings = TASKS[task]
    return files.read(recipe) | settings


def rival(task, name, settings):
    own = settings_of(task)
    return name, {
        key: own[key] for key in ("env", "env_args", "steps", "eval_episodes", "gamma") if key in own
    } | settings


def entrants(task):
    name, settings = ("dqn", DQN | DQN_BEST[task]) if task in DQN_BEST else ("ppo", PPO)
    return {"efficientzero": TASKS[task], name: rival(task, name, settings)}


def ablations(task):
    recipe, settings = TASKS[task]
    return {name: (recipe, settings | own) for name, own in ABLATIONS.items()}


def trials(task):
    return {f"dqn-{name}": rival(task, "dqn", DQN | own) for name, own in DQN_TRIALS.items()}


def one_run(folder, task, name, recipe, settings, seed):
    every = settings_of(task)["steps"] // POINTS
    out = folder / f"{task}-{name}-{seed}"
    run = scrimmage.train(recipe, settings, seed=seed, eval_every=every, out=out, workers=0, quiet=True)
    found = {"steps": run.steps, "seconds": round(run.seconds)}
    best, latest = (scrimmage.load(f"{out}:{which}")._stored.blob.name for which in ("best", "latest"))
    found["best"] = scrimmage.evaluate(run, episodes=EPISODES).mean
    found["latest"] = found["best"] if best == latest else scrimmage.evaluate(f"{out}:latest", episodes=EPISODES).mean
    if name == "efficientzero":
        found["unplanned"] = scrimmage.evaluate(run, episodes=EPISODES, simulations=0).mean
    return found


def train_all(chosen, seeds):
    with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as pool:
        started = {
            (task, name): pool.map(partial(one_run, arguments.folder, task, name, *entrant), seeds)
            for task in arguments.tasks or TASKS
            for name, entrant in chosen(task).items()
        }
        for names, runs in started.items():
            found = list(runs)
            print(*names)
            for key in found[0]:
                values = [own[key] for own in found]
                print(f"  {key:<10}{statistics.median(values):10,.1f}  ({', '.join(f'{own:,.1f}' for own in values)})")
            sys.stdout.flush()


def plot():
    from matplotlib.figure import Figure

    figure = Figure((12, 8.5), dpi=90, layout="constrained")
    for task, axes in zip(TASKS, figure.subplots(3, len(TASKS) // 3).flat, strict=True):
        axes.set(title=settings_of(task)["env"], xlabel="steps", ylabel="return")
        for name, colour in {"efficientzero": "C0", "dqn": "C1", "ppo": "C2"}.items():
            curves = []
            for path in sorted(arguments.folder.glob(f"{task}-{name}-[0-9]*/metrics.jsonl")):
                rows = [row for row in map(json.loads, path.read_text().splitlines()) if "eval/return" in row]
                curves.append(([row["eval/steps"] for row in rows], [row["eval/return"] for row in rows]))
            if curves:
                returns = np.array([np.interp(steps := curves[0][0], *curve) for curve in curves])
                axes.plot(curves[0][0], np.median(returns, 0), colour, label=name)
                axes.fill_between(steps, returns.min(0), returns.max(0), color=colour, alpha=0.15, linewidth=0)
        axes.locator_params("x", nbins=3)
        axes.legend()
    figure.savefig(arguments.folder / "steps.png")


def diagnosis(episodes=48):
    """Of a run on MinAtar: its model's error, and its search with the true game in the model's place."""
    from scrimmage.kernels.search import Rules, search
    from scrimmage.worlds.minatar import GAMES, MinAtar

    run = arguments.folder
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    for name in sorted({name for row in rows for name in row if name.startswith("model/")}):
        print(f"{name}: {statistics.median(row[name] for row in rows[-len(rows) // 4 :] if name in row):.2f}")
    agent = scrimmage.load(f"{run}:latest")
    settings = agent._stored.settings
    model = agent._policy(False).member(0)._actor.model
    generator = np.random.default_rng(0)

    def judge(games):
        import torch

        with torch.no_grad():
            pictures = torch.tensor(np.array([own._game.state().ravel() for own in games], np.uint8))
            values, logits = model.predict(model.represent(pictures))
        return model.number(values, model.limits[1].item()), logits.numpy()

    def choose(games, simulations):
        nodes = [games]
        has_ended = np.zeros((simulations + 1, len(games)), bool)

        def expand(node, parents, actions):
            nodes.append([copy_of(nodes[parent][root]) for root, parent in enumerate(parents)])
            _, reward, ended, *_ = zip(*map(MinAtar.step, nodes[node], actions), strict=True)
            was_over = has_ended[parents, np.arange(len(games))]
            has_ended[node] = was_over | np.array(ended)
            return np.array(reward) * ~was_over, settings["gamma"] * ~has_ended[node], *judge(nodes[node])

        values, logits = judge(games)
        rules = Rules(simulations, settings["considered"], settings["c_visit"], settings["c_scale"])
        return search(expand, values, logits, logits > -np.inf, 0.0 * logits, rules).action

    def copy_of(game):
        """With other chances than the real game will have."""
        return copy.deepcopy(game, {id(game._game.random): chances, id(game.np_random): None} | shared)

    def with_true_game(simulations):
        games = [MinAtar(GAMES[settings["env"].split("/")[1].split("-")[0]]) for _ in range(episodes)]
        for game in games:
            game.reset(seed=int(generator.integers(2**31)))
            shared.update({id(own): own for own in (game.action_space, game.observation_space)})
        total = 0
        while games:
            steps = [*map(MinAtar.step, games, choose(games, simulations))]
            total += sum(own[1] for own in steps)
            games = [game for game, own in zip(games, steps, strict=True) if not own[2]]
        return total / episodes

    chances, shared = np.random.RandomState(0), {}
    for simulations in (0, settings["simulations"], 16):
        learned = scrimmage.evaluate(f"{run}:latest", episodes=episodes, simulations=simulations).mean
        print(
            f"{simulations} simulations: {learned:.1f} in the model, {with_true_game(simulations):.1f} in the true game"
        )


def search():
    python = arguments.peer_python or peer_python("mctx", ["mctx==0.0.71", "jax==0.10.2"])
    for model in ("tabular", "mlp"):
        for batch in (16, 256):
            sides = (sys.executable, "scrimmage"), (python, "mctx")
            once = partial(timed, OPENBLAS_NUM_THREADS="1")
            pairs = [
                [once(own, HERE / "peers/searches.py", name, model, batch) for own, name in sides] for _ in range(3)
            ]
            compare(f"{model}, {batch} roots: simulations a second", "simulations_per_second", 0, pairs, "mctx")


def memory():
    """The replay is full after a tenth of the run."""
    sizes, settings = [], {"steps": 40_000, "replay": 4000, "updates_per_step": 0.02, "priority": 1, "eval_every": 0}

    def measure(_):
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6)

    with tempfile.TemporaryDirectory() as folder:
        scrimmage.train("ez-minatar", settings, out=folder, workers=0, quiet=True, callback=measure)
    print("Most resident MB in each tenth:", *(round(own.max()) for own in np.array_split(sizes, 10)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=["learning", "ablation", "rival", "plot", "diagnosis", "search", "memory"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/planning"))
    parser.add_argument("tasks", nargs="*", help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2, help="runs at once")
    parser.add_argument("--peer-python", type=Path, help="of an environment with mctx")
    arguments = parser.parse_args()
    if arguments.part == "rival":
        train_all(trials, [TRIAL_SEED])
    elif arguments.part in ("learning", "ablation"):
        train_all(entrants if arguments.part == "learning" else ablations, range(arguments.seeds))
    else:
        {"plot": plot, "diagnosis": diagnosis, "search": search, "memory": memory}[arguments.part]()
