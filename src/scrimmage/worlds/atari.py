"""Atari 2600 games on ale-py, as a Gymnasium environment that restores exactly.

ALE's own sticky actions are off, since its saved state leaves out the previous action. They are applied here
in the same way: in each frame, the last action carries on with some probability.
"""

from typing import Any

import ale_py
import gymnasium
import numpy as np
from ale_py import roms

from scrimmage.core.errors import InputError

SHAPES = {"pixels": (84, 84), "rgb": (96, 96, 3), "ram": (128,)}
PLAYING_AREA = slice(34, 194)  # the lines of the screen that a crop keeps
MOST_FRAMES = 108_000  # half an hour


def _shrinker(size: int, side: int) -> np.ndarray:
    """[side, size]: the share that each line of the screen has in each line of the picture."""
    edges = np.arange(side + 1) * size
    lines = np.arange(size) * side
    return (np.minimum(edges[1:, None], lines + side) - np.maximum(edges[:-1, None], lines)).clip(0).astype(np.float32)


def _checked(name: str, value: Any, kinds: tuple[type, ...], least: float, most: float) -> Any:
    if type(value) not in kinds or not least <= value <= most:
        kind = "a number" if float in kinds else "a whole number"
        raise InputError(f"env_args.{name} is {value!r:.40}, but must be {kind} from {least} to {most}.")
    return value


class Atari(gymnasium.Env[np.ndarray, np.int64]):
    metadata: dict[str, Any] = {
        "render_modes": ["rgb_array"],
        "render_fps": 25,
        "tallies": ["points_won", "points_lost"],
    }

    def __init__(
        self,
        game: str,
        obs_type: str = "pixels",
        repeat_action_probability: float = 0.25,
        frameskip: int = 4,
        noop_max: int = 30,
        full_action_space: bool = False,
        life_ends_episode: bool = False,
        mode: int | None = None,
        difficulty: int | None = None,
        crop: bool = False,
        render_mode: str | None = None,
    ) -> None:
        obs_type = "pixels" if obs_type == "grayscale" else obs_type  # ALE's name
        if not isinstance(obs_type, str) or obs_type not in SHAPES:
            raise InputError(f"env_args.obs_type is {obs_type!r:.40}, but must be pixels, rgb or ram.")
        self._pixels = obs_type != "ram"
        if crop and not self._pixels:
            raise InputError("env_args.crop has no effect on obs_type=ram. Leave it out.")
        self.render_mode = render_mode
        shape = SHAPES[obs_type]
        self._one_life = bool(life_ends_episode)
        self._stickiness = _checked("repeat_action_probability", repeat_action_probability, (int, float), 0, 1)
        self._frames = _checked("frameskip", frameskip, (int,), 1, 1000)
        self._noops = noop_max
        _checked("noop_max", noop_max, (int,), 0, 10_000)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale = ale = ale_py.ALEInterface()
        ale.setInt("random_seed", 0)
        ale.setFloat("repeat_action_probability", 0.0)
        ale.loadROM(str(roms.get_rom_path(game)))
        for name, value, offered, choose in (
            ("mode", mode, ale.getAvailableModes(), ale.setMode),
            ("difficulty", difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
        ):
            if value is not None:
                if type(value) is not int or value not in offered:
                    raise InputError(f"env_args.{name} is {value!r:.40}, but {game} has {offered}.")
                choose(value)
        ale.reset_game()
        self._power_on = ale.cloneState()  # ALE's own reset leaves traces of the game before

        self._moves = ale.getLegalActionSet() if full_action_space else ale.getMinimalActionSet()
        self.action_space = gymnasium.spaces.Discrete(len(self._moves))
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        height, width = ale.getScreenDims()
        self._screens = np.zeros((2, height, width, *shape[2:]), np.uint8)
        self._draw = ale.getScreenRGB if obs_type == "rgb" else ale.getScreenGrayscale
        self._lines = PLAYING_AREA if crop else slice(None)
        self._down = _shrinker(len(range(height)[self._lines]), shape[0])
        self._across = _shrinker(width, shape[0]).T.copy()
        self._held = ale_py.Action.NOOP

    @property
    def time_limit(self) -> int:
        return MOST_FRAMES // self._frames

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        # A saved state leaves out whether a frame is half drawn, so any such frame is finished first.
        self._ale.restoreState(self._power_on)
        self._ale.act(ale_py.Action.NOOP)
        self._ale.restoreState(self._power_on)
        self._held = ale_py.Action.NOOP
        # A saved state holds no picture, so two frames are always drawn.
        self._play(self._held, 2 + int(self.np_random.integers(max(self._noops - 1, 1))))
        return self._observation(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        lives = self._ale.lives()
        won, lost = self._play(self._moves[action], self._frames)
        ended = self._ale.game_over() or (self._one_life and self._ale.lives() < lives)
        info = {"points_won": won, "points_lost": lost}
        return self._observation(), float(won - lost), ended, False, info

    def _play(self, move: ale_py.Action, frames: int) -> tuple[int, int]:
        won = lost = 0
        for frame, draw in enumerate(self.np_random.random(frames).tolist(), 2 - frames):
            if draw >= self._stickiness:
                self._held = move
            if reward := self._ale.act(self._held):
                won = won + max(reward, 0)
                lost = lost + max(-reward, 0)
            if self._pixels and frame >= 0:
                self._draw(self._screens[frame])
        return won, lost

    def _observation(self) -> np.ndarray:
        if not self._pixels:
            return self._ale.getRAM()
        # Games draw some sprites only in every other frame. The sums are whole numbers, and exact in any order.
        screen = (self._screens.max(0) if self._frames > 1 else self._screens[1])[self._lines]
        planes = np.moveaxis(screen, (0, 1), (-2, -1))
        shrunk = np.rint(self._down @ planes @ self._across / (screen.shape[0] * screen.shape[1])).astype(np.uint8)
        return np.moveaxis(shrunk, (-2, -1), (0, 1))

    def render(self) -> Any:
        return self._ale.getScreenRGB()

    def save(self) -> tuple[bytes, int]:
        return self._ale.cloneState().serialize(), self._held.value

    def restore(self, state: tuple[bytes, int]) -> None:
        self._ale.restoreState(ale_py.ALEState(state[0]))
        self._held = ale_py.Action(state[1])


def timed(game: str, **arguments: Any) -> gymnasium.Env[Any, Any]:
    env = Atari(game, **arguments)
    return gymnasium.wrappers.TimeLimit(env, env.time_limit)
