"""Outside measures of players of board and card games: solved positions, and OpenSpiel's search and exploitability."""

import copy
import statistics
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyspiel
from open_spiel.python import policy


def connect_four(columns):
    """What the player to move sees after these moves."""
    board, heights = np.zeros((6, 7, 2), np.int8), np.zeros(7, int)
    for count, column in enumerate(columns):
        board[5 - heights[column], column, (len(columns) - count) % 2] = 1
        heights[column] += 1
    return {"observation": board, "action_mask": np.int8(heights < 6)}


def mistakes(agent, positions, every=1):
    """The share of moves whose outcome is worse than the best.

    A line of the file has a set's name, the columns so far from 1, and each column's outcome: W, D, L or -.
    """
    errs, seconds = defaultdict(list), []
    for line in Path(positions).read_text().splitlines()[::every]:
        name, played, outcomes = line.split()
        seen, began = connect_four([int(own) - 1 for own in played]), time.perf_counter()
        move = agent.act(seen)
        seconds.append(time.perf_counter() - began)
        errs[name].append(outcomes[move] != max(outcomes, key="-LDW".index))
    sets = {name: statistics.fmean(own) for name, own in errs.items()}
    median, slow = (1000 * np.percentile(seconds, [50, 99])).round(1).tolist()
    return {"score": statistics.fmean(sets.values()), "sets": sets, "ms": median, "ms, 99th percentile": slow}


def against_mcts(act, name, rollouts, games):
    """`act` is given an OpenSpiel state. It moves first in every other game."""
    game, points = pyspiel.load_game(name), ([], [])
    for seed in range(games):
        bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, seed), 2.0, rollouts, 1000, True, seed, False)
        state, seat = game.new_initial_state(), seed % 2
        while not state.is_terminal():
            state.apply_action(act(state) if state.current_player() == seat else bot.step(state))
        points[seat].append((state.returns()[seat] + 1) / 2)
    first, second = map(statistics.fmean, points)
    return {"score": (first + second) / 2, "first": first, "second": second}


def mirrored(agent, env):
    """An `act` for the same game in PettingZoo, with the same numbers for its moves."""

    def act(state):
        env.reset()
        for move in state.history():
            env.step(move)
        return agent.act(env)

    return act


def losing_lines(agent, env):
    """Of all the lines that any opponent could choose, from either seat."""

    def count(game, seat):
        if any(game.terminations.values()):
            return int(game.rewards[seat] < 0)
        is_own = game.agent_selection == seat
        moves = [agent.act(game)] if is_own else np.flatnonzero(game.last()[0]["action_mask"]).tolist()
        following = [copy.deepcopy(game) for _ in moves]
        return sum(own.step(move) or count(own, seat) for own, move in zip(following, moves, strict=True))

    env.reset()
    return sum(count(env, seat) for seat in env.possible_agents)


def exploitability(agent, name):
    """OpenSpiel's own figure, for an agent without a memory."""
    game = pyspiel.load_game(name)
    if game.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS:  # a matrix game of two
        state = game.new_initial_state()
        first, second = (agent.probabilities(state, seat=f"player_{seat}") for seat in (0, 1))
        return float((game.row_utilities() @ second).max() + (first @ game.col_utilities()).max()) / 2
    table = policy.TabularPolicy(game)
    for state in table.states:
        shares = agent.probabilities(state).astype(float)
        table.policy_for_key(state.information_state_string())[:] = shares / shares.sum()
    return pyspiel.exploitability(game, policy.python_policy_to_pyspiel_policy(table))
