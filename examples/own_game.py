"""Your own two-player game, learned by self-play: take 1 to 3 stones, and whoever takes the last one wins.

python examples/own_game.py
scrimmage play runs/nim
"""

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv

import scrimmage

MOST_STONES = 13


class Nim(AECEnv):
    metadata = {"render_modes": ["ansi"]}
    possible_agents = ["player_0", "player_1"]

    def observation_space(self, agent):
        return gym.spaces.Dict(stones=gym.spaces.Discrete(MOST_STONES + 1), action_mask=gym.spaces.MultiBinary(4))

    def action_space(self, agent):
        return gym.spaces.Discrete(4)  # how many stones to take

    def observe(self, agent):
        return {"stones": self.stones, "action_mask": np.int8([0 < take <= self.stones for take in range(4)])}

    def reset(self, seed=None, options=None):
        self.stones = int(np.random.default_rng(seed).integers(5, MOST_STONES + 1))
        self.agents, self.agent_selection = self.possible_agents[:], "player_0"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.stones -= action
        self.agent_selection = next(agent for agent in self.agents if agent != mover)
        if not self.stones:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

    def render(self):
        return f"{self.stones:2} stones: " + "o " * self.stones


if __name__ == "__main__":
    run = scrimmage.train("dqn", env=f"{__file__}:Nim", steps=10_000, eval_every=0, workers=0, out="runs/nim")
    print("mean return against random play:", scrimmage.evaluate(run, against="bot:random").mean)
    agent = scrimmage.load(run)
    takes = {stones: agent.act({"stones": stones, "action_mask": [0, 1, 1, 1]}) for stones in (5, 6, 7)}
    print("it leaves a multiple of four:", takes)
