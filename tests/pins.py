"""Short runs of every algorithm and game, whose trained weights are pinned in pinned.json.

A change that is meant to alter them pins them anew, in a commit of its own: python tests/pins.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import scrimmage
from scrimmage.recipes import agents
from scrimmage.trainer import machine

FILE = Path(__file__).with_name("pinned.json")
SMALL = {"envs": 2, "lanes": 2, "horizon": 16, "steps": 64, "hidden": [16], "eval_every": 0}
REPLAY = SMALL | {"learning_starts": 16, "minibatch": 16}
SEARCH = REPLAY | {"simulations": 4, "considered": 2, "updates_per_step": 0.1}
RUNS = {
    "ppo": ("ppo", SMALL | {"env": "builtin:cartpole"}),
    "ppo continuous": ("ppo", SMALL | {"env": "Pendulum-v1", "frames": 2}),
    "ppo lstm": ("ppo", SMALL | {"env": "CartPole-v1", "lstm": 8, "bptt": 4}),
    "ppo images": ("ppo", SMALL | {"env": "MinAtar/Breakout-v1", "encoder": "cnn", "image_features": 8}),
    "ppo gradients": ("ppo", SMALL | {"env": "builtin:cartpole", "compute": "gradients"}),
    "ppo central critic": ("ppo", SMALL | {"env": "mpe/simple_spread-v4", "central_critic": True}),
    "ppo connect4": ("ppo", SMALL | {"env": "builtin:connect4", "opponent": "league"}),
    "ppo maze": ("ppo", SMALL | {"env": "builtin:maze", "env_args": {"agents": 2}, "expert": "bot:pibt"}),
    "ppo valid": ("ppo", SMALL | {"env": "builtin:connect4", "valid_weight": 0.5}),
    "ppo survival": ("ppo", SMALL | {"env": "builtin:survival", "env_args": {"cap": 4}, "populations": 2}),
    "dqn": ("dqn", REPLAY | {"env": "builtin:cartpole", "priority": 0.6, "target_every": 2}),
    "dqn images": ("dqn", REPLAY | {"env": "MinAtar/Breakout-v1", "encoder": "cnn", "image_features": 8}),
    "dqn atari": ("dqn", REPLAY | {"env": "ALE/Tennis-v5", "env_args": {"obs_type": "ram"}, "dueling": False}),
    "mcq mahjong": ("mcq", SMALL | {"env": "builtin:mahjong", "expert": "bot:greedy", "offline_steps": 32}),
    "efficientzero": ("efficientzero", SEARCH | {"env": "builtin:cartpole"}),
    "alphazero": ("alphazero", REPLAY | {"env": "builtin:connect4", "simulations": 4, "hidden": [16, 16]}),
    "equilibrium": ("equilibrium", SMALL | {"env": "open_spiel/leduc_poker", "minibatch": 16}),
    "es": ("es", {"env": "builtin:cartpole", "steps": 100, "pairs": 2, "eval_every": 0}),
}
# These have one digest on every machine. Python's arithmetic in tiny.py is exact.
TINY = f"{Path(__file__).with_name('tiny.py')}:Unbounded"
RUNS |= {
    "ppo maze mlp": (
        "ppo",
        RUNS["ppo maze"][1] | {"encoder": "mlp", "env_args": {"agents": 2, "shield": True}, "expert": None},
    ),
    "ppo wide": ("ppo", SMALL | {"env": TINY, "hidden": [40, 40], "layer_norm": True, "residual": True, "steps": 256}),
    "sac": ("sac", REPLAY | {"env": f"{Path(__file__).with_name('tiny.py')}:Bounded", "pink_noise": True}),
    "cartpole": ("cartpole", {"steps": 8192}),
}
PORTABLE = [
    *("ppo", "ppo gradients", "ppo connect4", "ppo valid", "ppo survival", "ppo maze mlp", "ppo wide"),
    *("cartpole", "dqn", "sac", "alphazero", "es"),
]


def trained(name):
    """The run's digest, and the size of each array of weights, which other processors come close to."""
    recipe, settings = RUNS[name]
    with tempfile.TemporaryDirectory() as folder:
        run = scrimmage.train(recipe, settings, out=f"{folder}/run", workers=0, quiet=True)
        weights = agents.find(f"{run.path}:latest").blob.arrays()
    sizes = [float(f"{np.linalg.norm(array):.6g}") for _, array in sorted(weights.items())]
    return {"digest": run.digest, "sizes": sizes}


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(trained(name))}" for name in RUNS]
    FILE.write_text(f'{{"machine": {json.dumps(machine.describe())},\n' + ",\n".join(lines) + "}\n")
