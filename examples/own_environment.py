"""Your own environment: walk across a grid to a goal that moves with every episode.

python examples/own_environment.py
scrimmage train ppo env=examples/own_environment.py:Grid env_args.size=7
"""

import gymnasium as gym
import numpy as np

import scrimmage

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Grid(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5, "tallies": ["bumps"]}

    def __init__(self, size=5):
        self.size = size
        self.observation_space = gym.spaces.Box(-size, size, (2,))  # from the walker to the goal
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # Draw only from np_random, and a run can be repeated and resumed exactly.
        cells = self.np_random.choice(self.size**2, 2, replace=False)
        self.walker, self.goal = np.transpose(np.divmod(cells, self.size))
        self.steps = 0
        return np.float32(self.goal - self.walker), {}

    def step(self, action):
        wanted = self.walker + MOVES[action]
        self.walker, self.steps = wanted.clip(0, self.size - 1), self.steps + 1
        arrived, out_of_time = (self.walker == self.goal).all(), self.steps == 4 * self.size
        info = {"bumps": (wanted != self.walker).any()}
        return np.float32(self.goal - self.walker), 1.0 if arrived else -0.02, arrived, out_of_time, info

    def render(self):
        picture = np.full((self.size, self.size, 3), 240, np.uint8)
        picture[tuple(self.goal)], picture[tuple(self.walker)] = (240, 190, 70), (40, 90, 180)
        return picture


if __name__ == "__main__":
    print("valid:", scrimmage.check(Grid).valid)
    run = scrimmage.train("ppo", env=f"{__file__}:Grid", steps=20_000, workers=0, out="runs/grid")
    print("mean return:", scrimmage.evaluate(run).mean)
    print(scrimmage.watch(run, episodes=5, out="grid.gif").path)
