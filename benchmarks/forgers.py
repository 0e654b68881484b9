"""Three honest volunteers and a forger, with tokens of their own, on loopback.

python benchmarks/forgers.py [TRIES]
"""

import os
import socket
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import scrimmage
from scrimmage.core.blob import Blob
from scrimmage.engine.executors.volunteers.client import Trainer
from scrimmage.recipes.abroad import Guest

SETTINGS = {"env": "builtin:cartpole", "steps": 16_000, "envs": 8, "horizon": 32, "eval_every": 0, "quiet": True}


def flip_rewards(result):
    result.arrays["reward"] = -result.arrays["reward"]


def forge_carry(result):
    """With one last bit moved, so as to pass for another processor."""
    head = result.carry[0].arrays()
    result.carry = (Blob.of(head | {"table/returns": head["table/returns"] + 1}, 0), *result.carry[1:])
    result.arrays["log_prob"] = np.nextafter(result.arrays["log_prob"], np.float32(0))


def volunteer(url, token, forge):
    trainer, guest = Trainer(url, token, None), Guest([], "cpu")
    jobs = 0
    while not trainer.closed:
        if job := trainer.claim("worker", bool):
            result = guest.work(job)
            jobs += 1
            if forge and jobs > 3:
                forge(result)
            trainer.finish("worker", job, result)


@cache
def calm_digest():
    with tempfile.TemporaryDirectory() as folder:
        return scrimmage.train("ppo", out=f"{folder}/run", workers=0, **SETTINGS).digest


def attempt(number):
    """Whether the run is exact with the calm digest, and whether the forger alone is barred."""
    calm = calm_digest()
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, XDG_CONFIG_HOME=folder):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = f"127.0.0.1:{listener.getsockname()[1]}"
        forgeries = {"forger": (flip_rewards, forge_carry)[number % 2], "a": None, "b": None, "c": None}
        for name, forge in forgeries.items():
            arguments = f"http://{address}", scrimmage.issue_token(name), forge
            threading.Thread(target=volunteer, args=arguments, daemon=True).start()
        run = scrimmage.train("ppo", out=f"{folder}/run", workers=0, listen=address, **SETTINGS)
        barred = Path(run.path, "barred.txt")
        return run.exact and run.digest == calm, barred.exists() and barred.read_text().split() == ["forger"]


if __name__ == "__main__":
    found = np.array([attempt(number) for number in range(int((sys.argv[1:] or [20])[0]))])
    print(f"Of {len(found)} tries, {found[:, 0].sum()} end on the calm digest, and {found[:, 1].sum()} bar the forger.")
    sys.exit(not found.all())
