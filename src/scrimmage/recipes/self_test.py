"""A fixed computation whose bits tell one kind of machine from another, as far as a run depends on them."""

import hashlib
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from scrimmage.core.seeds import stream
from scrimmage.core.settings import OWN_SIDES, Settings
from scrimmage.kernels.sampling import sample
from scrimmage.nets.design import NetworkSettings, design
from scrimmage.nets.mlp import Mlp
from scrimmage.nets.random import RandomPolicy
from scrimmage.recipes import code
from scrimmage.recipes.catalogue import COMPILED_ALGORITHMS, WORLDS
from scrimmage.recipes.context import Context
from scrimmage.rollout.driver import HERO, Driver

STEPS = 4


def fingerprint(settings: Settings, context: Context) -> str:
    digest = hashlib.sha256()
    for array in (*_environment(context), *_kernels(), *_pytorch(settings, context)):
        digest.update(np.ascontiguousarray(array).data.cast("B") if array.size else b"")
    return digest.hexdigest()


def is_portable(settings: Settings, context: Context) -> bool:
    """Whether all that the run computes is our own kernels' work, which has the same bits on every machine."""
    values = vars(settings)
    players = (values.get(name) for name in ("opponent", "eval_against", "expert"))
    return (
        settings.env in WORLDS
        and settings.algorithm in COMPILED_ALGORITHMS
        and not code.named_in(values)
        and not _needs_pytorch(settings, context)
        and all(not name or name in OWN_SIDES or name.startswith("bot:") for name in players)
    )


def _needs_pytorch(settings: Settings, context: Context) -> bool:
    networks = design(settings, context.spec).networks if isinstance(settings, NetworkSettings) else ()
    return not all(network.is_mlp for network in networks)


def _numbers(*shape: int) -> np.ndarray:
    return stream("self-test").random(shape, np.float32) - 0.5


def _kernels() -> Iterator[np.ndarray]:
    outputs = Mlp([8, 32, 6], _numbers(9 * 32 + 33 * 6), _numbers(2, 8), "tanh")(_numbers(256, 8))
    yield from sample(outputs, np.ones((256, 4), bool), np.array([4]), _numbers(2), np.arange(256), False)


def _environment(context: Context) -> Iterator[np.ndarray]:
    with closing(context.worlds.open(1)[0]) as world:
        driver = Driver(world, context.spec, [RandomPolicy(context.spec)], STEPS)
        driver.deal(np.array([0]), np.array([[2**30, 0, 0]]), HERO)
        while context.spec.repeats and not world.view.over[0]:
            yield world.view.observation.copy()
            driver.step()
            yield world.view.reward.copy()


def _pytorch(settings: Settings, context: Context) -> Iterator[np.ndarray]:
    if _needs_pytorch(settings, context):
        import torch

        from scrimmage.nets.devices import exact_device

        torch.set_num_threads(1)
        x = torch.from_numpy(_numbers(64, 256)).to(exact_device(context.device))
        image = torch.nn.functional.conv2d(x.view(4, 4, 32, 32), x[:2].view(8, 4, 4, 4))
        for tensor in (x @ x.T, image, x.tanh(), x.sigmoid(), x.log_softmax(1), x.sum(1)):
            yield tensor.cpu().numpy()
