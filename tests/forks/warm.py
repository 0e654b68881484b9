"""Imported once by the process that `support.Forked` forks commands from: it loads the usual modules and kernels."""

import gc
import os
import tempfile

import scrimmage
import scrimmage.cli.commands
from scrimmage.core.computer import ONE_THREAD

os.environ.update(ONE_THREAD)
for settings in ({"env": "builtin:cartpole"}, {"env": "CartPole-v1", "lstm": 2}):
    with tempfile.TemporaryDirectory() as folder:
        scrimmage.train("ppo", settings, steps=1, envs=1, horizon=8, eval_episodes=1, workers=0, quiet=True, out=folder)
gc.freeze()
