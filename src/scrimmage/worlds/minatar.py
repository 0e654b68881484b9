"""MinAtar's games with their minimal actions. Its own Gymnasium class carries a sticky action over a reset."""

from typing import Any

import gymnasium
import numpy as np

PACKAGES = ("minatar",)
GAMES = {
    name.title().replace("_", ""): name for name in ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
}
_COLOURS = 255 - np.random.default_rng(1).integers(200, size=(16, 3), dtype=np.uint8)


class MinAtar(gymnasium.Env[np.ndarray, np.int64]):
    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, game: str, sticky_action_prob: float = 0.1, render_mode: str | None = None) -> None:
        self._arguments = (game, float(sticky_action_prob))
        self.render_mode = render_mode
        self._game = self._make()
        self._moves = self._game.minimal_action_set()
        self.action_space = gymnasium.spaces.Discrete(len(self._moves))
        self.observation_space = gymnasium.spaces.Box(0, 1, self._game.state_shape(), np.uint8)

    def _make(self) -> Any:
        from minatar import Environment

        return Environment(*self._arguments)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._game = self._make()
        self._game.seed(self.np_random.integers(2**32))
        self._game.reset()
        return self._game.state().astype(np.uint8), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, ended = self._game.act(self._moves[action])
        return self._game.state().astype(np.uint8), float(reward), bool(ended), False, {}

    def render(self) -> Any:
        planes = self._game.state()
        return (planes[..., None] * _COLOURS[: planes.shape[2]]).max(2).repeat(24, 0).repeat(24, 1)
