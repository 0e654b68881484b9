"""The DeepMind Control Suite from its state vectors, as a Gymnasium environment."""

import os
from typing import Any

import gymnasium
import numpy as np

from scrimmage.core.errors import InputError
from scrimmage.worlds.screenless import variables

PACKAGES = "dm_control", "mujoco"
SIMULATOR_STEPS = 1000


def suite() -> Any:
    with variables({"MUJOCO_GL": "disable"}):  # or the import looks for a display
        from dm_control import suite

    return suite


class Control(gymnasium.Env[np.ndarray, np.ndarray]):
    """An action is held for `repeat` steps of the simulator, whose rewards add up."""

    def __init__(self, domain: str, task: str, repeat: int = 2, render_mode: str | None = None) -> None:
        if type(repeat) is not int or not 1 <= repeat <= SIMULATOR_STEPS:
            raise InputError(f"env_args.repeat is {repeat!r:.40}, but must be a whole number from 1 to 1000.")
        if task == "escape" and os.environ.get("MUJOCO_GL", "disable") == "disable":
            raise InputError("This task draws its terrain, so it needs MUJOCO_GL=egl or MUJOCO_GL=osmesa.")
        self._env = suite().load(domain, task, {"random": 0}, {"flat_observation": True})
        self._repeat = repeat
        self._renderer: Any = None
        self.render_mode = render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / (repeat * self._env.control_timestep())}
        (seen,) = self._env.observation_spec().values()
        moves = self._env.action_spec()
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, seen.shape, np.float32)
        low, high = (np.broadcast_to(bound, moves.shape).astype(np.float32) for bound in (moves.minimum, moves.maximum))
        self.action_space = gymnasium.spaces.Box(low, high)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.task.random.seed(self.np_random.integers(2**32))
        return self._env.reset().observation["observations"].astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward = 0.0
        for _ in range(self._repeat):
            reward += float((step := self._env.step(action)).reward)
            if step.last():
                break
        ended = step.last() and step.discount == 0
        return step.observation["observations"].astype(np.float32), reward, ended, step.last() and not ended, {}

    def render(self) -> Any:
        """By Gymnasium's renderer, since dm-control's chose at its import that it would not draw."""
        if self.render_mode is None:
            return None
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        physics = self._env.physics
        if self._renderer is None or self._renderer.model is not physics.model.ptr:
            self.close()
            camera = 0 if physics.model.ncam else None
            self._renderer = MujocoRenderer(physics.model.ptr, physics.data.ptr, None, 480, 360, camera_id=camera)
        return self._renderer.render("rgb_array")

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
