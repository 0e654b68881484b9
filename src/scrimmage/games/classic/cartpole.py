"""The cart and pole of Barto, Sutton and Anderson, with the constants and limits of Gymnasium's CartPole-v1."""

import math
from typing import Any

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.checks import require
from scrimmage.core.spaces import Box, discrete
from scrimmage.core.spec import Spec
from scrimmage.games.functions.compiling import our_kernels
from scrimmage.games.functions.game import CompiledGame, uniform
from scrimmage.games.functions.world import FunctionWorld
from scrimmage.kernels.elementary import sine_and_cosine

GRAVITY, POLE_MASS, TOTAL_MASS, HALF_POLE, PUSH, TICK = 9.8, 0.1, 1.1, 0.5, 10.0, 0.02
TRACK_LIMIT = 2.4
ANGLE_LIMIT = 12 * 2 * math.pi / 360
TIME_LIMIT = 500

_HIGH = (float(np.float32(2 * TRACK_LIMIT)), None, float(np.float32(2 * ANGLE_LIMIT)), None)
_SEEN = Box((4,), "float32", tuple(bound and -bound for bound in _HIGH), _HIGH)


def reset(game: Any) -> None:
    for axis in range(4):
        game.observation[axis] = game.state[axis] = 0.1 * uniform(game) - 0.05


def step(game: Any, action: int) -> None:
    speed = game.state[1]
    angle = game.state[2]
    spin = game.state[3]
    sine, cosine = sine_and_cosine(angle)
    force = PUSH if action == 1 else -PUSH
    drive = (force + POLE_MASS * HALF_POLE * (spin * spin) * sine) / TOTAL_MASS
    inertia = HALF_POLE * (4.0 / 3.0 - POLE_MASS * (cosine * cosine) / TOTAL_MASS)
    turning = (GRAVITY * sine - cosine * drive) / inertia
    speeding = drive - POLE_MASS * HALF_POLE * turning * cosine / TOTAL_MASS
    for axis, rate in enumerate((speed, speeding, spin, turning)):
        game.state[axis] += TICK * rate
        game.observation[axis] = game.state[axis]
    game.reward = 1.0
    game.over = abs(game.state[0]) > TRACK_LIMIT or abs(game.state[2]) > ANGLE_LIMIT


_GAME = CompiledGame(
    reset, step, state={"state": np.zeros(4)}, observation_space=_SEEN, action_space=discrete(2), time_limit=TIME_LIMIT
)
_KERNELS = our_kernels(_GAME)


class CartPole(FunctionWorld):
    spec = Spec.single(_GAME.role, TIME_LIMIT)
    frames_per_second = 1 / TICK

    def __init__(self, games: int) -> None:
        super().__init__(lambda _: _GAME, _KERNELS, self.spec, games)
        self.state = self.records.all["state"]

    def picture(self, game: int) -> np.ndarray:
        from scrimmage.games.canvas import BLUE, FAINT, INK, RED, Canvas

        canvas = Canvas(400, 240)
        place, _, angle, _ = self.state[game]
        x = 200 + 170 * place / TRACK_LIMIT
        y = 180
        pole = 120
        canvas.line((0, y + 12, 400, y + 12), 2, FAINT)
        canvas.line((x - 28, y, x + 28, y), 22, BLUE)
        canvas.line((x, y, x + pole * math.sin(angle), y - pole * math.cos(angle)), 7, RED)
        canvas.disc(x, y, 5, INK)
        return canvas.pixels()

    def _check_state(self, saved: Arrays) -> None:
        super()._check_state(saved)
        require((np.abs(saved["state"]) <= [TRACK_LIMIT, 100, ANGLE_LIMIT, 100]).all(), "a cart is out of range")
        require((saved["observation"] == saved["state"].astype(np.float32)).all(), "an observation is not its state")
