"""Small turn-based games as users write them, sound and unsound, and players for them."""

import collections
import dataclasses
import random
import threading

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle
from pettingzoo import AECEnv


class Race(AECEnv):
    """Players add 1, 2 or 3 to a count, and whoever reaches the goal wins. Two players should leave a multiple of 4."""

    metadata = {"render_modes": ["ansi"]}

    def __init__(self, players=2, goal=10, render_mode=None):
        self.possible_agents = [f"player_{seat}" for seat in range(players)]
        self.goal, self.render_mode = goal, render_mode
        seen = {"observation": gym.spaces.MultiBinary(goal + players), "action_mask": gym.spaces.MultiBinary(3)}
        self.spaces = gym.spaces.Dict(seen), gym.spaces.Discrete(3, start=1)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.np_random, self.count = np.random.default_rng(seed), 0
        self.agents, self.agent_selection = self.possible_agents[:], "player_0"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def legal(self):
        return np.int8(self.count + np.arange(1, 4) <= self.goal)

    def observe(self, agent):
        flags = np.zeros(self.goal + len(self.possible_agents), np.int8)
        flags[[min(self.count, self.goal - 1), self.goal + self.possible_agents.index(agent)]] = 1
        return {"observation": flags, "action_mask": self.legal()}

    def advance(self, action):
        """Returns whether the same player moves again."""
        self.count += action

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        assert self.legal()[action - 1]
        again, players = self.advance(action), len(self.agents)
        if self.count >= self.goal:
            self.rewards = {agent: 1 if agent == mover else -1 / (players - 1) for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.agents[(self.agents.index(mover) + (not again)) % players]

    def move_name(self, action):
        return ("one", "two", "three")[action - 1]

    def render(self):
        return f"count {self.count}"


class Pickled(Race, EzPickle):
    """deepcopy makes a new game of it."""

    def __init__(self):
        EzPickle.__init__(self)
        Race.__init__(self)


class MaskedByMethod(Race):
    def action_masks(self):
        return self.legal()

    def observation_space(self, agent):
        return self.spaces[0]["observation"]

    def observe(self, agent):
        return super().observe(agent)["observation"]


class Again(Race):
    """Adding 1 earns another move, so whoever is to move wins by that alone."""

    def advance(self, action):
        self.count += action
        return action == 1


class Dice(Race):
    """A 3 wins at once two times in three, and otherwise adds 1."""

    def roll(self):
        return self.np_random.integers(3)

    def advance(self, action):
        self.count += action if action < 3 else self.goal if self.roll() else 1


class GlobalDice(Dice):
    def roll(self):
        return random.randrange(3)


class RolledAhead(Dice):
    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.rolls = self.np_random.integers(3, size=20).tolist()

    def roll(self):
        return self.rolls.pop()


class FaceUp(RolledAhead):
    """No two games begin alike, and the deck is no less of a secret."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.market = self.np_random.integers(2, size=self.goal)

    def observe(self, agent):
        seen = super().observe(agent)
        seen["observation"][: self.goal] ^= self.market.astype(np.int8)
        return seen


class OpenMarket(FaceUp):
    def reset(self, seed=None, options=None):
        super().reset(seed)
        del self.rolls

    roll = Dice.roll


class OneSecret(Race):
    """The first player alone sees a coin, which doubles the second's steps."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.coin = int(self.np_random.integers(2))

    def observe(self, agent):
        seen = super().observe(agent)
        seen["observation"][-1] |= self.coin
        return seen

    def advance(self, action):
        self.count += action * (1 + self.coin * (self.agent_selection == "player_1"))


class SecretMove(Race):
    """The third and the fourth move are made face down, and count only with the next."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.moves = self.held = 0

    def advance(self, action):
        self.moves += 1
        self.held += action
        if self.moves not in (3, 4):
            self.count, self.held = self.count + self.held, 0


@dataclasses.dataclass(slots=True)
class Cup:
    generators: collections.deque


class DiceInACup(Dice):
    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.cup = Cup(collections.deque([random.Random(seed).randrange]))

    def roll(self):
        return self.cup.generators[0](3)


class Closure(Race):
    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.advance = lambda action: Race.advance(self, action)


class Viewed(Race):
    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.cells = np.zeros(2, int)
        self.first = self.cells[:1]

    def advance(self, action):
        self.first += action
        self.count = int(self.cells[0])


class Locked(Race):
    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.lock = threading.Lock()


class Declared(Race):
    metadata = Race.metadata | {"hidden_information": True}

    def render(self):
        return "every hand"


def perfect(observation):
    """For two players."""
    flags = observation["observation"]
    return int(len(flags) - 2 - flags.argmax()) % 4 or 1


class Timid:
    def act(self, observation):
        return 1


class Dicey:
    def __init__(self):
        self.generator = np.random.default_rng()

    def __call__(self, observation, mask):
        return 1 + (self.generator if random.random() < 0.5 else np.random).choice(np.flatnonzero(mask))


class Counting:
    """Its first move is 2, and the rest are 1."""

    def __init__(self):
        self.moves = []

    def act(self, observation):
        self.moves.append(1 if self.moves else 2)
        return self.moves[-1]
