"""A fixed computation whose bits tell one kind of machine from another, as far as a run depends on them."""

import hashlib
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from scrimmage.algorithms.ppo.ppo import GRADIENT
from scrimmage.arena.table import HERO, Table
from scrimmage.core.seeds import stream
from scrimmage.core.settings import Settings
from scrimmage.kernels import mlp, simd
from scrimmage.kernels.sampling import sample
from scrimmage.nets.design import NetworkSettings, design
from scrimmage.nets.random import RandomPolicy
from scrimmage.recipes.stage import Stage

STEPS = 4


def fingerprint(settings: Settings, stage: Stage) -> str:
    digest = hashlib.sha256()
    for array in (*_kernels(settings, stage), *_environment(stage), *_pytorch(settings, stage)):
        digest.update(np.ascontiguousarray(array).data.cast("B") if array.size else b"")
    return digest.hexdigest()


def _numbers(*shape: int) -> np.ndarray:
    return stream("self-test").random(shape, np.float32) - 0.5


def _kernels(settings: Settings, stage: Stage) -> Iterator[np.ndarray]:
    outputs = mlp.evaluate(_numbers(9 * 32 + 33 * 6), np.array([8, 32, 6]), False, _numbers(2, 8), _numbers(256, 8))
    yield from sample(outputs, np.ones((256, 4), bool), np.array([4]), _numbers(2), np.arange(256), False)
    if GRADIENT in stage.algorithm(settings.algorithm).job_kinds(settings):
        yield np.array([simd.WIDTH])


def _environment(stage: Stage) -> Iterator[np.ndarray]:
    with closing(stage.world(1)[0]) as world:
        table = Table(world, stage.spec, [RandomPolicy(stage.spec)], STEPS)
        table.deal(np.array([0]), np.array([[2**30, 0, 0]]), HERO)
        while stage.spec.repeats and not world.view.over[0]:
            yield world.view.observation.copy()
            table.step()
            yield world.view.reward.copy()


def _pytorch(settings: Settings, stage: Stage) -> Iterator[np.ndarray]:
    if isinstance(settings, NetworkSettings) and not all(net.is_mlp for net in design(settings, stage.spec).networks):
        import torch

        torch.set_num_threads(1)
        x = torch.from_numpy(_numbers(64, 256)).to(stage.device)
        image = torch.nn.functional.conv2d(x.view(4, 4, 32, 32), x[:2].view(8, 4, 4, 4))
        for tensor in (x @ x.T, image, x.tanh(), x.sigmoid(), x.log_softmax(1), x.sum(1)):
            yield tensor.cpu().numpy()
