"""Hex on a small board, as a plain PettingZoo game: scrimmage train alphazero env=examples/hex.py:Hex"""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

EMPTY = -1
NEIGHBOURS = (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0)


class Hex(AECEnv):
    """Players put stones on empty cells. player_0 has to join the top to the bottom, and player_1 the two sides."""

    metadata = {"render_modes": ["ansi"]}

    def __init__(self, side=5, render_mode=None):
        self.side = side
        self.render_mode = render_mode
        self.possible_agents = ["player_0", "player_1"]
        planes = spaces.Box(0, 1, (side, side, 3), np.int8)
        self.seen = spaces.Dict(observation=planes, action_mask=spaces.MultiBinary(side * side))
        self.moves = spaces.Discrete(side * side)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.board = np.full((self.side, self.side), EMPTY)
        self.agents = self.possible_agents[:]
        self.agent_selection = "player_0"
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        """Own stones, the other's, and which way the player has to go."""
        seat = self.possible_agents.index(agent)
        planes = np.full((self.side, self.side, 3), seat, np.int8)
        planes[..., 0] = self.board == seat
        planes[..., 1] = self.board == 1 - seat
        return {"observation": planes, "action_mask": np.int8(self.board == EMPTY).ravel()}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        seat = self.possible_agents.index(self.agent_selection)
        cell = divmod(action, self.side)
        self.board[cell] = seat
        if self.joins(seat, cell):
            self.rewards = {agent: 1 if agent == self.agent_selection else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        self.agent_selection = self.possible_agents[1 - seat]

    def joins(self, seat, cell):
        """Whether the group of stones around a cell touches both of the seat's edges."""
        board = self.board.tolist()
        group = [cell]
        for row, column in group:
            for down, right in NEIGHBOURS:
                near = row + down, column + right
                is_own = 0 <= min(near) <= max(near) < self.side and board[near[0]][near[1]] == seat
                if is_own and near not in group:
                    group.append(near)
        return {0, self.side - 1} <= {stone[seat] for stone in group}

    def move_name(self, action):
        row, column = divmod(action, self.side)
        return f"{chr(ord('a') + column)}{row + 1}"

    def render(self):
        letters = " ".join(chr(ord("a") + column) for column in range(self.side))
        rows = (
            " " * row + f"{row + 1:2} " + " ".join("XO."[own] for own in self.board[row]) for row in range(self.side)
        )
        return "\n".join([f"  {letters}", *rows, "X joins top and bottom, and O left and right."])


def central(observation):
    """A scripted player, which takes the empty cell that is nearest to the centre."""
    side = len(observation["observation"])
    rows, columns = np.divmod(empty := np.flatnonzero(observation["action_mask"]), side)
    return empty[(abs(rows - side // 2) + abs(columns - side // 2)).argmin()]
