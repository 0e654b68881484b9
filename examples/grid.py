"""A compiled game: fetch the coins and avoid the ghost.

scrimmage train ppo env=examples/grid.py:make
"""

import numpy as np
from gymnasium import spaces

import scrimmage

SIDE = 5
WAYS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
PLAYER, GHOST, COIN = range(3)


def show(game):
    """The observation is where each of the three stands. Moves off the grid are masked."""
    for thing in range(3):
        for axis in range(2):
            game.observation[thing, axis] = game.places[thing, axis] - game.places[PLAYER, axis] * (thing != PLAYER)
    for way in range(4):
        row, column = game.places[PLAYER, 0] + WAYS[way, 0], game.places[PLAYER, 1] + WAYS[way, 1]
        game.mask[way] = 0 <= row < SIDE and 0 <= column < SIDE


def meets(game, thing):
    return game.places[thing, 0] == game.places[PLAYER, 0] and game.places[thing, 1] == game.places[PLAYER, 1]


def scatter(game, thing):
    """To a random cell other than the player's."""
    cell = game.places[PLAYER, 0] * SIDE + game.places[PLAYER, 1] + 1 + int(scrimmage.uniform(game) * (SIDE**2 - 1))
    game.places[thing, 0], game.places[thing, 1] = divmod(cell % SIDE**2, SIDE)


def reset(game):
    scatter(game, GHOST)
    scatter(game, COIN)
    show(game)


def step(game, action):
    for axis in range(2):
        game.places[PLAYER, axis] += WAYS[action, axis]
    if meets(game, COIN):
        game.reward = 1.0
        scatter(game, COIN)
    if scrimmage.uniform(game) < game.ghost_speed:
        axis = int(2 * scrimmage.uniform(game))
        game.places[GHOST, axis] += np.sign(game.places[PLAYER, axis] - game.places[GHOST, axis])
    game.over = meets(game, GHOST)
    show(game)


def make(ghost_speed=0.3):
    state = {"places": np.zeros((3, 2), np.int64), "ghost_speed": float(ghost_speed)}
    seen = spaces.Box(-SIDE, SIDE, (3, 2))
    return scrimmage.CompiledGame(
        reset, step, state=state, observation_space=seen, action_space=spaces.Discrete(4), time_limit=50
    )
