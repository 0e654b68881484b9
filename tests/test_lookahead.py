"""Search by a game's own rules: the tree, the copies that it plays in, and which games are refused."""

import copy
import functools
import itertools
import math
import pickle

import boards
import numpy as np
import pettingzoo
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import train

import scrimmage
from scrimmage import InputError
from scrimmage.api.players import open_context
from scrimmage.core.protocols import Reached, Turn
from scrimmage.core.spaces import Box, discrete
from scrimmage.core.spec import Role, Rules, Seat, Spec
from scrimmage.games.classic.connect4 import ConnectFour
from scrimmage.kernels.tree import LEAST_PRIOR
from scrimmage.rollout.lookahead import RolloutSearcher, Searcher
from scrimmage.worlds.copies import copied

OPTIONS = 4


class Made:
    """A made-up game, in which all follows from a hash of the moves so far. It is its own world and positions."""

    def __init__(self, seats, depth, seed):
        self.seats, self.depth, self.seed = seats, depth, seed
        role, names = Role(Box((1,), "float32"), discrete(OPTIONS)), [Seat(str(own), "", 0) for own in range(seats)]
        self.spec = Spec((role,), tuple(names), rules=Rules(depth))

    @functools.cache  # noqa: B019
    def at(self, path):
        """The mover, the mask, the rewards for getting there, the logits, and the values from the mover on."""
        generator = np.random.default_rng([self.seed, len(path), *path])
        is_over = len(path) > self.depth or (len(path) > 1 and generator.random() < 0.2)
        mask = (generator.random(OPTIONS) < 0.6) | (np.arange(OPTIONS) == generator.integers(OPTIONS))
        rewards, values = generator.normal(0, 0.4, (2, self.seats))
        logits = generator.normal(0, 1, OPTIONS).astype(np.float32)
        return -1 if is_over else int(generator.integers(self.seats)), mask, rewards, logits, values

    def positions(self, games, slots):
        self.paths = {slot: (game,) for slot, game in enumerate(games.tolist())}
        return self

    def play(self, sources, moves, targets, keys):
        self.paths |= {new: (*self.paths[old], move) for old, move, new in zip(sources, moves, targets, strict=True)}
        return self.reached([self.paths[own] for own in targets])

    def reached(self, paths):
        mover, mask, reward, *_ = map(np.array, zip(*map(self.at, paths), strict=True))
        return Reached(mover, np.zeros((len(paths), 1)), mask, reward, np.zeros(len(paths), bool))

    def search(self, simulations, games, **style):
        class Judged(Searcher):
            def judge(_, positions, slots, reached, keys):
                return tuple(np.array([self.at(self.paths[slot])[part] for slot in slots]) for part in (3, 4))

        searcher = Judged(self.spec, "", simulations, 1.5, 0.2, float("sharpness" in style))
        searcher._style = searcher._style._replace(**style)
        mover, seen, mask, *_ = self.reached([(game,) for game in games])
        games = np.array(games)
        return searcher.search(self, games, Turn(seen, mask, seen, mover, games, games))

    def best(self, path):
        """Every seat's return when each does its best."""
        mover, mask, *_ = self.at(path)
        after = (self.at((*path, move))[2] + self.best((*path, move)) for move in np.flatnonzero(mask) if mover >= 0)
        return max(after, key=lambda own: own[mover], default=np.zeros(self.seats))


class SlowNode:
    def __init__(self, game, path):
        self.game, self.path, self.children, self.visits = game, path, {}, 1
        self.mover, mask, self.reward, logits, values = game.at(path)
        self.moves = np.flatnonzero(mask).tolist() if self.mover >= 0 else []
        weights = np.exp(logits.astype(float)) * mask
        self.prior = (1 - LEAST_PRIOR) * weights / weights.sum() + LEAST_PRIOR / mask.sum()
        self.guess = self.value = np.roll(values, self.mover) * (self.mover >= 0)
        self.is_proven = self.mover < 0

    q = property(lambda self: self.reward + self.value)

    def score(self, move):
        child, bonus = self.children.get(move), 1.5 * math.sqrt(self.visits) * self.prior[move]
        if not child:
            return self.value[self.mover] - 0.2 + bonus
        return -math.inf if child.is_proven else child.q[self.mover] + bonus / (1 + child.visits)

    def simulate(self, move=None):
        move = max(self.moves, key=self.score) if move is None else move
        if move in self.children:
            self.children[move].simulate()
        else:
            self.children[move] = SlowNode(self.game, (*self.path, move))
        self.visits += 1
        unproven = [own for own in self.children.values() if not own.is_proven]
        proven = [own.q for own in self.children.values() if own.is_proven]
        total = self.guess + sum(own.visits * own.q for own in unproven)
        self.is_proven = len(proven) == len(self.moves)
        mean = total / (1 + sum(own.visits for own in unproven))
        self.value = max(proven + [mean] * (not self.is_proven), key=lambda own: own[self.mover])


games = st.builds(Made, st.integers(1, 3), st.integers(1, 6), st.integers(0, 999))


@given(games, st.integers(1, 100))
def test_the_tree_is_its_slow_twin(game, simulations):
    root = SlowNode(game, (0,))
    for count in range(simulations):
        if count < len(root.moves) <= simulations // 2:
            root.simulate(root.moves[count])
        elif not root.is_proven:
            root.simulate()
    found = game.search(simulations, [0])
    np.testing.assert_allclose(found.value[0], np.roll(root.value, -root.mover), atol=1e-6)
    expected = [root.children[move].q[root.mover] if move in root.children else np.nan for move in range(OPTIONS)]
    np.testing.assert_allclose(found.q[0], expected, atol=1e-6)


@given(st.builds(Made, st.integers(1, 3), st.integers(1, 4), st.integers(0, 999)))
def test_enough_search_proves_the_best_move_for_any_number_of_players_in_any_order(game):
    found, mover = game.search(800, [0]), game.at((0,))[0]
    np.testing.assert_allclose(found.value[0], np.roll(game.best((0,)), -mover), atol=1e-6)
    assert found.q[0, found.move[0]] == pytest.approx(found.value[0, 0]) and found.policy[0, found.move[0]] == 1


@given(games, st.sampled_from([2, 16, 300]), st.sampled_from([{}, {"sharpness": 0.2}]))
def test_a_root_does_not_depend_on_the_others(game, simulations, style):
    together, alone = (game.search(simulations, roots, **style) for roots in ([3, 1, 2], [1]))
    for both, one in zip(together, alone, strict=True):
        np.testing.assert_array_equal(both[1], one[0])
    mask = game.at((1,))[1]
    assert mask[alone.move[0]] and alone.policy[0, mask].sum() == pytest.approx(1)


@given(games)
def test_the_policy_to_learn_is_the_logits_plus_the_weighted_values(game):
    _, mask, _, logits, _ = game.at((0,))
    found = game.search(int(mask.sum()), [0], sharpness=0.1)
    weights = np.where(mask, np.exp(logits + (50 + 1) * 0.1 * found.q[0]), 0)
    if all(game.at((0, move))[0] < 0 for move in np.flatnonzero(mask)):
        weights = np.arange(OPTIONS) == np.nanargmax(found.q[0])
    np.testing.assert_allclose(found.policy[0], weights / weights.sum(), atol=1e-5)


def searched(env, moves=(), simulations=400, seed=0, **arguments):
    with open_context([], {"env": env, "env_args": arguments}) as (context, _):
        world, one = context.worlds.open(1)[0], np.array([0])
        world.reset(one, np.array([seed]))
        for move in moves:
            world.step(np.full((len(world.view.acting), 1), move, np.float32))
        view, rows = world.view, np.flatnonzero(world.view.acting)
        turn = Turn(view.observation[rows], view.mask[rows], np.empty((1, 0)), rows, one, one)
        return RolloutSearcher(context.spec, simulations).search(world, one, turn)


@pytest.mark.parametrize("env", [boards.Race, boards.Pickled, boards.MaskedByMethod])
def test_a_users_game_is_solved(env):
    found = searched(env)
    assert (found.move[0], found.value[0].tolist()) == (1, [1, -1])


def test_moves_in_a_row_and_three_players():
    assert searched(boards.Again, goal=4).q[0].tolist() == [1, -1, -1]
    assert searched(boards.Race, [0], players=3, goal=4).value[0].tolist() == [1, -0.5, -0.5]


@pytest.mark.parametrize("env", [boards.Dice, boards.GlobalDice, boards.DiceInACup, boards.OpenMarket])
def test_chance_is_averaged_and_the_real_dice_are_not_known(env):
    first, *others = (searched(env, goal=4, simulations=1000, seed=seed) for seed in range(3))
    assert first.move[0] == 2 and first.q[0, 2] == pytest.approx(5 / 9, abs=0.15)  # if it fails, the other's is 1/3
    for other in others:
        np.testing.assert_array_equal(other.q, first.q)


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (boards.RolledAhead, "dice that were rolled ahead"),
        (boards.FaceUp, "a shuffled deck"),
        (boards.OneSecret, "such as a secret"),
        (boards.SecretMove, "does not see"),
        (boards.Closure, "a copy of it does not play as the game does"),
        (boards.Viewed, "no array that is a view"),
        (boards.Locked, "cannot be copied.*lock"),
        (boards.Declared, "hides information"),
        ("open_spiel/kuhn_poker", "hides information"),
        ("open_spiel/goofspiel", "not a game that is played in turns"),
        ("builtin:mahjong", "hides information"),
        ("CartPole-v1", "not a game that is played in turns"),
    ],
)
def test_a_game_that_cannot_be_searched_is_refused_with_the_reason(env, reason, tmp_path):
    with pytest.raises(InputError, match=f"alphazero looks ahead.*{reason}"):
        train("alphazero", env=env, steps=1)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match=f"bot:mcts looks ahead.*{reason}"):
        scrimmage.evaluate("bot:mcts", env=env)


def test_a_copy_keeps_what_was_shared_within_the_game_and_shares_nothing_with_it():
    game = boards.Pickled()
    game.reset(seed=1)
    game.step(2)
    game.nested = {"a": [game.agents, np.zeros(2), (game.infos, {1})], "act": game.advance}
    assert not hasattr(copy.deepcopy(game), "count")
    twin = copied(game, 5)
    agents, array, (infos, numbers) = twin.nested["a"]
    assert agents is twin.agents is not game.agents and infos is twin.infos and twin.nested["act"].__self__ is twin
    assert (
        twin.count == 2 and not np.shares_memory(array, game.nested["a"][1]) and numbers is not game.nested["a"][2][1]
    )
    assert twin.np_random.random() == copied(game, 5).np_random.random() != game.np_random.random()


@given(st.lists(st.integers(0, 6), max_size=42))
def test_connect_fours_positions_are_its_worlds(moves):
    world, one = ConnectFour(1), np.array([0])
    world.reset(one, one)
    for move in moves:
        if world.view.over[0] or not world.view.mask[world.view.acting][0, move]:
            break
        seat = int(world.view.acting.argmax())
        sources = world, ConnectFour.showing(world.view.observation[[seat]], seat)
        found = [own.positions(one, 2).play(one, np.array([move]), one + 1, one) for own in sources]
        world.step(np.full((2, 1), move, np.float32))
        for reached in found:
            assert reached.reward[0].tolist() == world.view.reward.tolist()
            assert reached.mover[0] == (-1 if world.view.over[0] else 1 - seat)
            assert world.view.over[0] or (reached.observation[0] == world.view.observation[1 - seat]).all()


@pytest.mark.slow
def test_the_ladder_of_bots_climbs():
    for weaker, stronger in itertools.pairwise(["bot:random", "bot:mcts:16", "bot:mcts:128"]):
        assert scrimmage.evaluate(stronger, against=weaker, env="builtin:connect4", episodes=40, envs=40).low > 0


@pytest.mark.parametrize("name", ["bot:mcts:0", "bot:mcts:1e3", "bot:mcts:٣", "bot:mcts:9999999"])
def test_a_rung_is_a_whole_number(name):
    with pytest.raises(InputError, match="whole number from 1 to"):
        scrimmage.evaluate(name, env="builtin:connect4")


@pytest.mark.slow
def test_an_agent_of_ppo_is_scored_on_the_ladder_and_can_be_given_a_search():
    run = train("ppo", env=boards.Race, steps=64, envs=4, eval_episodes=2, eval_every=10**6)
    assert run.best["against"].startswith("bot:mcts:") and run.best["score"] < 0.5
    game = boards.Race()
    game.reset()
    assert scrimmage.load(run, simulations=300).act(game) == 2
    assert scrimmage.evaluate(run, against=boards.perfect, simulations=300, episodes=2).wins == 1
    with pytest.raises(InputError, match="no memory"):
        scrimmage.load(train("ppo", env=boards.Race, steps=8, frames=2, eval_every=0, out="frames"), simulations=8)


def test_a_live_game_is_searched_and_left_as_it_was():
    game, agent = pettingzoo.make("aec", "classic/connect_four-v3"), scrimmage.load("builtin:connect4")
    game.reset()
    for move in (3, 0, 3, 0, 3):
        game.step(move)
    before = pickle.dumps((game.unwrapped.board, game.agent_selection, np.random.get_state()))
    assert agent.act(game) == agent.act(game.last()[0]) == agent.probabilities(game).argmax() == 3
    assert pickle.dumps((game.unwrapped.board, game.agent_selection, np.random.get_state())) == before
    game.step(0)
    assert agent.value(game) == 1
    game.step(agent.act(game))
    with pytest.raises(InputError, match="No player has to move"):
        agent.act(game)
    (other := boards.Race()).reset()
    with pytest.raises(InputError, match="The agent sees"):
        agent.act(other)
