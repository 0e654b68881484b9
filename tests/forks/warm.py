"""Imported once by the process that `support.cli` forks commands from: it loads the usual modules and kernels."""

import tempfile

import scrimmage
import scrimmage.cli.commands

for env in ("CartPole-v1", "builtin:cartpole"):
    with tempfile.TemporaryDirectory() as folder:
        scrimmage.train("ppo", env=env, steps=1, envs=1, eval_episodes=1, workers=0, quiet=True, out=folder)
