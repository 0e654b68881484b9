"""Every learner and every built-in encoder on a real GPU. make gpu-check runs these."""

import numpy as np
import pytest
import tiny
import torch
from support import TINY, start, train, wait_for_rows
from test_devices import Awkward

import scrimmage
from scrimmage.core.protocols import Turn
from scrimmage.core.settings import EnvSettings
from scrimmage.recipes import agents
from scrimmage.recipes.context import Context

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

IMAGES = {"env": tiny.Spaces, "env_args": {"sees": "image, channels last"}}
PLANNING = {"learning_starts": 64, "minibatch": 16, "simulations": 4, "steps": 384}
CASES = {
    "ppo": ("ppo", {"env": tiny.Spaces, "steps": 6144}),
    "recurrent ppo": ("ppo", {"env": tiny.Spaces, "lstm": 16, "steps": 6144}),
    "ppo on images": ("ppo", {**IMAGES, "steps": 6144}),
    "own encoder": ("ppo", {**IMAGES, "env_args": {"sees": "small image"}, "encoder": Awkward, "steps": 6144}),
    "workers' gradients": ("ppo", {"env": tiny.Spaces, "compute": "gradients", "steps": 4096}),
    "dqn": ("dqn", {**IMAGES, "priority": 0.6, "success_reward": 0, "steps": 3072}),
    "sac": ("sac", {**IMAGES, "env_args": {"sees": "image, channels last", "acts": "scalar"}, "steps": 1536}),
    "mcq": ("mcq", {"env": tiny.Spaces, "steps": 6144}),
    "efficientzero": ("efficientzero", {"env": "Pendulum-v1", "priority": 1, **PLANNING}),
    "efficientzero on images": ("efficientzero", {**IMAGES, "encoder": "resnet", "value_prefix": 8, **PLANNING}),
    "ez-atari": ("ez-atari", {"steps": 512, "learning_starts": 128}),
    "alphazero": ("alphazero", {"env": "builtin:connect4", "envs": 32, "steps": 2048, "eval_every": 0}),
    "connect4": ("connect4-league", {"envs": 8, "horizon": 32, "steps": 1024}),
    "mahjong": ("mahjong", {"envs": 4, "horizon": 64, "steps": 1024}),
    "mortal": ("mortal", {"envs": 4, "horizon": 64, "offline_steps": 512, "steps": 1024}),
    "mortal-full": ("mortal", {"envs": 4, "horizon": 64, "encoder": "builtin:mortal-full", "steps": 768}),
    "primal2": ("primal2", {"envs": 2, "lanes": 2, "horizon": 16, "steps": 6000}),
    "survival": ("survival", {"envs": 2, "lanes": 2, "horizon": 32, "steps": 4000}),
    "neural-mmo": ("neural-mmo", {"inputs": [], "encoder": "builtin:neural-mmo", "whole_lives": 200, "steps": 4000}),
}


class Stop(Exception):
    pass


def stop(_):
    raise Stop


@pytest.mark.parametrize("case", CASES)
def test_a_run_resumes_exactly_and_goes_on_without_the_gpu(case):
    recipe, settings = CASES[case]
    settings = settings | {"device": "cuda", "eval_every": 0}
    whole = train(recipe, out="whole", **settings)
    with pytest.raises(Stop):
        train(recipe, out="broken", callback=stop, **settings)
    assert 0 < scrimmage.info("broken").steps < whole.steps
    assert train(recipe, out="broken", **settings).digest == whole.digest
    longer = scrimmage.resume(whole, steps=whole.steps * 2, device="cpu", workers=0, quiet=True)
    assert longer.updates > whole.updates > 0


@pytest.mark.parametrize("case", ["ppo on images", "efficientzero"])
def test_a_run_with_workers_that_is_killed_ends_on_the_digest_of_one_without(case):
    recipe, settings = CASES[case]
    settings = settings | {"env": f"{TINY}:Spaces" if case == "ppo on images" else settings["env"], "eval_every": 0}
    words = [f"{key}={value}" for key, value in settings.items()]
    process = start("train", recipe, *words, "--out=killed", "--device=cuda", "--workers=2", forked=False)
    wait_for_rows("killed", 1)
    process.kill()
    process.wait()
    assert scrimmage.resume("killed", workers=2, quiet=True).digest == train(recipe, settings, device="cuda").digest


@pytest.mark.parametrize("settings", [{}, {"lstm": 16}, IMAGES], ids=["mlp", "lstm", "cnn"])
def test_it_learns(settings):
    assert scrimmage.evaluate(train(**{"env": tiny.Spaces, "device": "cuda", "steps": 16384, **settings})).mean >= 3.6


@pytest.mark.parametrize("case", ["connect4", "mortal", "primal2", "neural-mmo", "efficientzero"])
def test_a_policy_plays_on_the_gpu_as_on_the_cpu(case):
    recipe, settings = CASES[case]
    stored, actions = agents.find(train(recipe, eval_every=0, **settings)), []
    for device in ("cpu", "cuda"):
        context = Context(EnvSettings(env=stored.settings["env"], env_args=stored.settings["env_args"]), {}, device)
        spec, (world, _), policy = (
            context.worlds.probe(),
            context.worlds.open(16),
            context.policy(stored.blob, sample=True),
        )
        world.reset(np.arange(16), np.arange(16))
        rows, view = np.flatnonzero(world.view.acting), world.view
        memory = np.zeros((len(rows), policy.memory_size), np.float32)
        turn = Turn(view.observation[rows], view.mask[rows], memory, rows % len(spec.seats), rows, rows * 0)
        actions.append(policy.act(turn).action)
    assert np.isclose(*actions, atol=1e-2).mean() > 0.8
