"""Tiny PettingZoo environments."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv


class Comings(ParallelEnv):
    """Each agent answers its own cue. One leaves early, one joins late, one never comes.

    With `different`, the late one has other spaces. With `contrary`, it has to answer otherwise than the rest.
    """

    metadata = {}
    possible_agents = ["red_0", "red_1", "blue_0", "blue_1"]
    stays = {"red_0": range(6), "red_1": range(2), "blue_0": range(3, 6), "blue_1": range(0)}
    best = (6 + 2 + 3) / 3

    def __init__(self, different=False, contrary=False):
        self.different, self.contrary = different, contrary

    def observation_space(self, agent):
        return Box(0, 2, (1,)) if self.different and agent == "blue_0" else Discrete(3)

    def action_space(self, agent):
        return Discrete(5, start=-2) if self.different and agent == "blue_0" else Discrete(3)

    def show(self, agents):
        self.cues = {agent: int(self.generator.integers(3)) for agent in agents}
        boxed = [agent for agent in agents if isinstance(self.observation_space(agent), Box)]
        return self.cues | {agent: np.array([self.cues[agent]], np.float32) for agent in boxed}

    def reset(self, seed=None, options=None):
        self.generator, self.age, self.agents = np.random.default_rng(seed), 0, ["red_0", "red_1"]
        return self.show(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        shifts = {agent: self.contrary and agent == "blue_0" for agent in actions}
        rewards = {agent: float(action == (self.cues[agent] + shifts[agent]) % 3) for agent, action in actions.items()}
        self.age += 1
        self.agents = [agent for agent in self.possible_agents if self.age in self.stays[agent]]
        everyone = list(dict.fromkeys([*actions, *self.agents]))
        gone = {agent: agent not in self.agents for agent in everyone}
        return self.show(everyone), rewards, gone, dict.fromkeys(everyone, False), {agent: {} for agent in everyone}


class Patience(AECEnv):
    """The asker answers a cue once. It is paid only after the other has had `turns` turns, on the last of them."""

    metadata = {}
    possible_agents = ["asker", "staller", "absent"]
    best = 1

    def __init__(self, turns=3):
        super().__init__()
        self.turns = turns

    def observation_space(self, agent):
        return Discrete(3)

    def action_space(self, agent):
        return Discrete(3) if agent == "asker" else Discrete(2)

    def observe(self, agent):
        return self.cue if agent == "asker" else 0

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.age = ["asker", "staller"], "asker", 0
        self.cue = int(np.random.default_rng(seed).integers(3))
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {"asker": {}, "staller": {"action_mask": np.array([0, 1], np.int8)}}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[self.agent_selection] = 0
        if self.age == 0:
            self.right = action == self.cue
        else:
            assert action == 1, "illegal action"
        self.age, self.agent_selection = self.age + 1, "staller"
        if self.age > self.turns:
            self.rewards = dict.fromkeys(self.agents, float(self.right))
            self.terminations = dict.fromkeys(self.agents, True)
        self._accumulate_rewards()


class Blind(ParallelEnv):
    """The first agent's reward follows from what only the second sees, whatever either does."""

    metadata = {}
    possible_agents = ["agent_0", "agent_1"]

    def observation_space(self, agent):
        return Discrete(2)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.luck = self.possible_agents[:], int(np.random.default_rng(seed).integers(2))
        return {"agent_0": 0, "agent_1": self.luck}, {}

    def step(self, actions):
        self.agents = []
        return {}, dict.fromkeys(actions, self.luck), dict.fromkeys(actions, True), {}, {}


class HighCard(AECEnv):
    """Each is dealt a card and bets or not. The higher card wins 1, and 1 more for each bet."""

    metadata = {}
    possible_agents = ["player_0", "player_1"]

    def __init__(self, cards=3, open=False, secret_bet=False):
        super().__init__()
        self.cards, self.open, self.secret_bet = cards, open, secret_bet

    def observation_space(self, agent):
        return Box(0, 1, (2 * self.cards + 1,))

    def action_space(self, agent):
        return Discrete(2)

    def observe(self, agent):
        seat, cards = self.possible_agents.index(agent), np.eye(self.cards)[self.hands]
        bet = sum(self.bets) * (not self.secret_bet)
        return np.float32([*cards[seat], *cards[1 - seat] * self.open, min(bet, 1)])

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.bets = self.possible_agents[:], "player_0", []
        self.hands = np.random.default_rng(seed).integers(self.cards, size=2)
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.bets.append(action)
        self.agent_selection = self.possible_agents[len(self.bets) % 2]
        if len(self.bets) == 2:
            won = int(np.sign(self.hands[0] - self.hands[1])) * (1 + sum(self.bets))
            self.rewards, self.terminations = {"player_0": won, "player_1": -won}, dict.fromkeys(self.agents, True)
        self._accumulate_rewards()
