"""The paths that a GPU takes, on a stand-in for one. test_cuda.py needs a real one."""

import gc
import os

import pytest
import stand_in_gpu
import tiny
import torch
from support import rows, train
from torch import nn

import scrimmage
from scrimmage import InputError
from scrimmage.nets.module import PolicyModule
from scrimmage.trainer import machine

pytestmark = pytest.mark.filterwarnings("ignore:.*non-meta parameter")

SHORT = {"env": tiny.Spaces, "envs": 2, "lanes": 1, "horizon": 4, "steps": 16, "eval_every": 0}
PPO = SHORT | {"epochs": 1}
REPLAY = SHORT | {"learning_starts": 8, "minibatch": 4}
PLANNING = REPLAY | {"simulations": 2, "updates_per_step": 0.125, "unroll": 2}
IMAGES = {"env_args": {"sees": "small image"}}
CONTINUOUS = {"env_args": {"acts": "scalar"}}
GAME = {"envs": 1, "lanes": 1, "horizon": 2, "steps": 2, "epochs": 1, "eval_every": 0}
GAME_SEARCH = {"envs": 1, "horizon": 8, "steps": 16, "simulations": 2, "learning_starts": 4, "minibatch": 4}
GAME_SEARCH |= {"hidden": [8], "updates_per_step": 0.25, "opening": 0, "eval_every": 0}


class Awkward(nn.Module):
    """All that a GPU is fussy about."""

    def __init__(self):
        super().__init__()
        self.convolution, self.gru = nn.Conv2d(3, 2, 3), nn.GRU(3, 4, 2, dropout=0.5, batch_first=True)

    def forward(self, image):
        planes = nn.functional.interpolate(self.convolution(image.movedim(-1, 1)), (4, 4), mode="bilinear")
        planes = nn.AdaptiveAvgPool2d(3)(planes) + nn.AdaptiveMaxPool2d(3)(planes)
        return self.gru(planes.flatten(1, 2))[0][:, -1]


# Each has the parts of its work that should reach the device.
BOTH = {"learning", "acting"}
CASES = {
    "ppo": ("ppo", PPO | CONTINUOUS, {"learning"}),
    "gradients": ("ppo", SHORT | {"compute": "gradients"}, {"learning"}),
    "lstm": ("ppo", PPO | {"lstm": 4}, BOTH),
    "cnn": ("ppo", PPO | IMAGES | {"encoder": "cnn"}, BOTH),
    "own encoder": ("ppo", PPO | IMAGES | {"encoder": Awkward}, BOTH),
    "dqn": ("dqn", REPLAY | {"priority": 0.6, "weight_decay": 0.1}, {"learning"}),
    "sac": ("sac", REPLAY | {"env_args": {"sees": "small image", "acts": "scalar"}, "encoder": "cnn"}, BOTH),
    "mcq": ("mcq", SHORT, {"learning"}),
    "efficientzero": ("efficientzero", PLANNING | CONTINUOUS | {"priority": 1}, BOTH),
    "resnet": ("efficientzero", PLANNING | IMAGES | {"encoder": "resnet", "value_prefix": 4, "prefix_steps": 2}, BOTH),
    "sprites": ("ez-atari", {"steps": 64, "horizon": 2, "learning_starts": 32, "minibatch": 4, "eval_every": 0}, BOTH),
    "grid": ("ez-minatar", {"steps": 64, "horizon": 2, "learning_starts": 32, "minibatch": 4, "eval_every": 0}, BOTH),
    "alphazero": ("alphazero", GAME_SEARCH | {"env": "builtin:connect4", "encoder": "builtin:connect4"}, BOTH),
    "averaged": ("equilibrium", GAME | {"env": "open_spiel/kuhn_poker", "lstm": 4, "horizon": 8, "hidden": [8]}, BOTH),
    "connect4": ("connect4-league", GAME, BOTH),
    "mortal": ("mortal", GAME | {"horizon": 16, "offline_steps": 0, "steps": 16}, BOTH),
    "survival": ("survival", GAME, BOTH),
    "primal2": ("primal2", GAME, BOTH),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_it_learns_and_acts_on_the_device_as_on_the_cpu(case):
    recipe, settings, work = CASES[case]
    with stand_in_gpu.as_cuda():
        far = train(recipe, settings, out="far", device="cuda")
    assert far.updates and set(stand_in_gpu.operations) == work
    assert far.history[0]["machine"].items() >= {"gpu": "stand-in", "tf32": "off", "acting": "on the GPU"}.items()
    train(recipe, settings, out="near")
    losses = [{k: v for k, v in rows(run)[-1].items() if k.startswith("loss/")} for run in ("far", "near")]
    assert losses[0] == pytest.approx(losses[1], rel=0.05, abs=0.01)


@pytest.mark.slow
def test_an_encoder_that_is_on_the_device_is_taken_and_left_there():
    with stand_in_gpu.as_cuda() as device:
        encoder = nn.Linear(3, 2).to(device)
        assert train("ppo", PPO, encoder=encoder, device="cuda").updates
        assert encoder.weight.device == device


def pytorchs_settings():
    precisions = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    modes = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
    return *precisions, *modes, os.environ.get("CUBLAS_WORKSPACE_CONFIG")


@pytest.mark.slow
def test_pytorchs_settings_are_pinned_for_the_run_and_then_given_back(request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    request.addfinalizer(lambda: setattr(torch.backends.cudnn, "benchmark", False))
    torch.set_float32_matmul_precision("medium")
    torch.backends.cudnn.benchmark = True
    during = set()

    def look(_):
        scrimmage.evaluate("bot:random", env=tiny.Cue, episodes=1)
        during.add(pytorchs_settings())

    with stand_in_gpu.as_cuda():
        train("ppo", PPO, device="cuda", callback=look)
    assert during == {("highest", False, True, False, ":4096:8")}
    assert pytorchs_settings() == ("medium", True, False, True, None)


def test_a_worker_keeps_its_modules_between_versions_of_the_weights(monkeypatch):
    built, build = [], PolicyModule.__init__
    monkeypatch.setattr(PolicyModule, "__init__", lambda *arguments: built.append(build(*arguments)))
    gc.disable()  # so that nothing but the end of its use can free one
    try:
        run = train("ppo", PPO, lstm=4, steps=8 * 20)
    finally:
        gc.enable()
    assert run.updates == 20 and len(built) <= 7


def test_a_device_that_is_not_here_is_named():
    with pytest.raises(InputError, match="mps is not available"):
        train("ppo", PPO, device="mps")
    with pytest.raises(InputError, match="cuda:63 is not available"):
        machine.describe("cuda:63")
