"""The cart and pole of Barto, Sutton and Anderson, with the constants and limits of Gymnasium's CartPole-v1."""

import math

import numpy as np

from scrimmage.core.blob import Arrays
from scrimmage.core.checks import check_range, require
from scrimmage.core.spaces import Box, discrete
from scrimmage.core.spec import Role, Spec
from scrimmage.games.compiled import CompiledWorld
from scrimmage.kernels.elementary import sine_and_cosine
from scrimmage.kernels.jit import kernel
from scrimmage.kernels.noise import uniform

GRAVITY, POLE_MASS, TOTAL_MASS, HALF_POLE, PUSH, TICK = 9.8, 0.1, 1.1, 0.5, 10.0, 0.02
TRACK_LIMIT = 2.4
ANGLE_LIMIT = 12 * 2 * math.pi / 360
TIME_LIMIT = 500

_HIGH = (float(np.float32(2 * TRACK_LIMIT)), None, float(np.float32(2 * ANGLE_LIMIT)), None)
_SEEN = Box((4,), "float32", tuple(bound and -bound for bound in _HIGH), _HIGH)


class CartPole(CompiledWorld):
    spec = Spec.single(Role(_SEEN, discrete(2)), TIME_LIMIT)
    frames_per_second = 1 / TICK

    def __init__(self, games: int) -> None:
        self.state = np.zeros((games, 4))
        self._ages = np.zeros(games, np.int64)
        super().__init__(games, state=self.state, ages=self._ages)

    def reset(self, games: np.ndarray, seeds: np.ndarray) -> None:
        view = self.view
        _reset(self.state, self._ages, games, seeds, view.observation, view.acting, view.over)

    def step(self, actions: np.ndarray) -> None:
        view = self.view
        _step(
            self.state, self._ages, actions,
            view.observation, view.acting, view.reward, view.terminated, view.truncated, view.over,
        )  # fmt: skip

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
        check_range("ages", saved["ages"], 0, TIME_LIMIT - 1)
        require((np.abs(saved["state"]) <= [TRACK_LIMIT, 100, ANGLE_LIMIT, 100]).all(), "a cart is out of range")
        require((saved["observation"] == saved["state"].astype(np.float32)).all(), "an observation is not its state")


@kernel
def _reset(
    state: np.ndarray,
    ages: np.ndarray,
    games: np.ndarray,
    seeds: np.ndarray,
    observation: np.ndarray,
    acting: np.ndarray,
    over: np.ndarray,
) -> None:
    for index, game in enumerate(games):
        for axis in range(4):
            observation[game, axis] = state[game, axis] = 0.1 * uniform(seeds[index], axis) - 0.05
        ages[game] = 0
        acting[game] = True
        over[game] = False


@kernel
def _step(
    state: np.ndarray,
    ages: np.ndarray,
    actions: np.ndarray,
    observation: np.ndarray,
    acting: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    over: np.ndarray,
) -> None:
    for game in range(len(state)):
        if over[game]:
            reward[game] = 0.0
            terminated[game] = False
            truncated[game] = False
            continue
        speed = state[game, 1]
        angle = state[game, 2]
        spin = state[game, 3]
        sine, cosine = sine_and_cosine(angle)
        force = PUSH if actions[game, 0] == 1 else -PUSH
        drive = (force + POLE_MASS * HALF_POLE * (spin * spin) * sine) / TOTAL_MASS
        inertia = HALF_POLE * (4.0 / 3.0 - POLE_MASS * (cosine * cosine) / TOTAL_MASS)
        turning = (GRAVITY * sine - cosine * drive) / inertia
        speeding = drive - POLE_MASS * HALF_POLE * turning * cosine / TOTAL_MASS
        for axis, rate in enumerate((speed, speeding, spin, turning)):
            state[game, axis] += TICK * rate
            observation[game, axis] = state[game, axis]
        ages[game] += 1
        reward[game] = 1.0
        terminated[game] = abs(state[game, 0]) > TRACK_LIMIT or abs(state[game, 2]) > ANGLE_LIMIT
        truncated[game] = ages[game] >= TIME_LIMIT and not terminated[game]
        over[game] = terminated[game] or truncated[game]
        acting[game] = not over[game]
