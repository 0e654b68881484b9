"""The compiled games against the environments that they stand in for."""

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest

from scrimmage.core.protocols import Turn
from scrimmage.games.classic.cartpole import CartPole
from scrimmage.games.classic.connect4 import AlphaBeta, ConnectFour
from scrimmage.worlds.gym import GymAdapter
from scrimmage.worlds.zoo import TurnAdapter


def test_cartpole_matches_gymnasium_step_for_step():
    world, generator = CartPole(40), np.random.default_rng(0)
    envs = [gym.make("CartPole-v1") for _ in range(40)]
    assert world.spec == GymAdapter(envs[0], "auto", False).spec
    world.reset(np.arange(40), np.arange(40))
    assert 0.045 < np.abs(world.state).max() <= 0.05
    assert abs(world.state.mean()) < 0.01
    for env, state in zip(envs, world.state, strict=True):
        env.reset()
        env.unwrapped.state = state.copy()
    view, endings = world.view, set()
    while not view.over.all():
        # Some balance until the time limit, some balance but leave the track, and the rest fall.
        balancing = world.state @ [0.1, 0.3, 3, 1] > np.arange(40) % 2 * 0.35
        actions = np.where(np.arange(40) < 20, balancing, generator.integers(2, size=40))
        playing = np.flatnonzero(~view.over)
        world.step(actions[:, None].astype(np.float32))
        for game in playing:
            observation, *rest, _ = envs[game].step(int(actions[game]))
            np.testing.assert_allclose(view.observation[game], observation, rtol=0, atol=1e-6)
            assert [view.reward[game], view.terminated[game], view.truncated[game]] == rest
            if view.over[game]:
                endings.add("time" if rest[2] else "track" if abs(observation[0]) > 2.4 else "fall")
            # Balancing is unstable, so a last bit of a sine must not be left to grow.
            np.testing.assert_allclose(world.state[game], envs[game].unwrapped.state, rtol=0, atol=1e-14)
            envs[game].unwrapped.state = world.state[game].copy()
    assert endings == {"time", "track", "fall"}


def test_connect_four_matches_pettingzoo_move_for_move():
    env, world, generator = pettingzoo.make("aec", "classic/connect_four-v3"), ConnectFour(1), np.random.default_rng(0)
    spec, view, results = TurnAdapter(env, "auto").spec, world.view, set()
    assert (spec.roles, spec.seats) == (world.spec.roles, world.spec.seats)
    for game in range(150):
        env.reset()
        world.reset(np.array([0]), np.array([game]))
        while not view.over[0]:
            seat, seen = env.possible_agents.index(env.agent_selection), env.last()[0]
            assert view.acting.tolist() == [seat == 0, seat == 1]
            assert view.observation[seat].tolist() == [*seen["action_mask"], *seen["observation"].ravel()]
            assert view.mask[seat].tolist() == seen["action_mask"].tolist()
            move = generator.choice(np.flatnonzero(seen["action_mask"]))
            if game % 3 == 0:  # careful players fill the board
                move = (
                    best_move(4, view.observation[seat], generator.integers(2**62))
                    if seen["observation"].sum() > 4
                    else move
                )
            env.step(int(move))
            world.step(np.full((2, 1), move, np.float32))
            assert view.reward.tolist() == list(env.rewards.values())
            assert view.terminated.tolist() == list(env.terminations.values())
        results.add(view.reward[0])
    assert results == {-1, 0, 1}


def best_move(depth, observation, key):
    return int(AlphaBeta(depth).act(Turn(observation[None], None, None, None, np.array([key]), None)).action[0, 0])


LINES = [
    tuple(zip(*[(row + k * down, column + k * right) for k in range(4)], strict=True))
    for row in range(6)
    for column in range(7)
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
    if row + 3 * down < 6 and 0 <= column + 3 * right < 7
]
ROWS, COLUMNS = np.array(LINES).swapaxes(0, 1)


def minimax(board, column, depth):
    """The worth of a move, without pruning. The mover's discs are 1, the other's -1."""
    board = board.copy()
    board[np.flatnonzero(board[:, column] == 0)[-1], column] = 1
    lines = board[ROWS, COLUMNS].sum(1)
    if lines.max() == 4:
        return 1000 + depth
    if board.all():
        return 0
    if depth == 1:
        return lines.sum()
    return -max(minimax(-board, reply, depth - 1) for reply in np.flatnonzero(board[0] == 0))


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_alpha_beta_picks_among_exactly_the_best_moves_of_minimax(depth):
    world, generator = ConnectFour(1), np.random.default_rng(depth)
    for _ in range(40):
        if world.view.over[0]:
            world.reset(np.array([0]), np.array([0]))
        observation = world.view.observation[world.view.acting][0]
        board = observation[7:].reshape(6, 7, 2) @ [1, -1]
        worth = {column: minimax(board, column, depth) for column in np.flatnonzero(observation[:7])}
        best = {column for column in worth if worth[column] == max(worth.values())}
        assert {best_move(depth, observation, key) for key in range(60)} == best
        world.step(np.full((2, 1), generator.choice(list(worth)), np.float32))
