"""The maze's rules, views and planners, against their slow twins and on the cases that trip other tools."""

from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.test import parallel_api_test
from slow_maze import Board, place

import scrimmage
from scrimmage.core.blob import Blob
from scrimmage.core.protocols import Turn
from scrimmage.games.maze import lacam, maps, pibt, routes, shield
from scrimmage.games.maze.bots import Lacam, Pibt
from scrimmage.games.maze.grid import Grid
from scrimmage.games.maze.routes import Routes
from scrimmage.games.maze.world import Maze

STAY, EAST, SOUTH, WEST, NORTH, SOUTH_EAST, SOUTH_WEST = range(7)


def world_of(seed=0, **arguments):
    world = Maze.maker(arguments)(1)
    world.reset(np.array([0]), np.array([seed]))
    return world


def drawn(rows, starts, goals, /, **arguments):
    """Starts and goals are (x, y)."""
    walls = np.array([[mark == "@" for mark in row] for row in rows])
    world = Maze.maker({"map": maps.pack(walls), "agents": len(starts), **arguments})(1)
    world.tasks = tuple(Grid(walls).cells(np.array(cells)) for cells in (starts, goals))
    world.reset(np.array([0]), np.array([0]))
    return world


def play(world, moves):
    world.step(np.array(moves, np.float32).reshape(len(moves), -1))
    return [tuple(cell) for cell in world.fleets[0].grid.xy(world.fleets[0].at).tolist()]


ROW, BLOCK = [(0, 0), (1, 0), (2, 0)], [(0, 0), (1, 0), (1, 1), (0, 1)]


@pytest.mark.parametrize(
    ("rows", "starts", "moves", "ends"),
    [
        ([".....", "....."], ROW, [EAST] * 3, [(1, 0), (2, 0), (3, 0)]),
        (["...@.", "....."], ROW, [EAST] * 3, ROW),
        ([".....", "....."], ROW, [EAST, EAST, STAY], ROW),
        ([".....", "....."], ROW, [EAST, EAST, WEST], ROW),
        ([".....", "....."], BLOCK, [EAST, SOUTH, WEST, NORTH], BLOCK[1:] + BLOCK[:1]),
        ([".....", "....."], BLOCK[:2], [SOUTH_EAST, SOUTH_WEST], BLOCK[:2]),
        ([".@...", "....."], BLOCK[:1], [SOUTH_EAST], BLOCK[:1]),
    ],
    ids=["train", "wall", "stayer", "swap", "rotation", "crossing", "corner"],
)
@pytest.mark.slow
def test_chains_move_or_stay_together_under_any_numbering(rows, starts, moves, ends):
    for order in permutations(range(len(starts))):
        own_starts, own_moves, own_ends = ([values[index] for index in order] for values in (starts, moves, ends))
        world = drawn(rows, own_starts, [(4, 1)] * len(starts), diagonal=max(moves) > NORTH)
        assert play(world, own_moves) == own_ends
        rewards = [
            -2 if move and start == end else -0.3
            for start, move, end in zip(own_starts, own_moves, own_ends, strict=True)
        ]
        assert world.view.reward.tolist() == pytest.approx(rewards)
        for (x, y), row in zip(own_ends, world.view.observation, strict=True):
            seen = np.argwhere(row[3:].reshape(11, 11, 11)[..., 0]) + np.array([y - 5, x - 5])
            assert {(x, y) for y, x in seen.tolist()} == set(ends)


def test_the_lowest_agent_wins_a_contested_cell():
    assert play(drawn(["...."], [(2, 0), (0, 0)], [(3, 0)] * 2), [WEST, EAST]) == [(1, 0), (0, 0)]


worlds = st.builds(
    world_of,
    st.integers(0, 10**6),
    agents=st.integers(1, 22),
    size=st.integers(5, 9),
    density=st.floats(0, 0.9),
    length=st.integers(1, 5),
    kinds=st.sampled_from(list(maps.KINDS)),
    diagonal=st.booleans(),
    goals=st.sampled_from(["apart", "uniform"]),
)


@given(worlds)
@pytest.mark.slow
def test_moves_and_pibt_agree_with_their_twins(world):
    fleet, generator = world.fleets[0], np.random.default_rng(0)
    for step in range(8):
        board, own = Board(fleet), Routes.of(fleet, routes.SHORTEST)
        if step % 2:
            moves = generator.integers(len(board.moves), size=len(board.at))
            expected = board.resolve(moves)
        else:
            regret = own.regret + step / 2 * generator.random(own.regret.shape, np.float32)
            moves = pibt.step(fleet, own.tables, regret, fleet.priorities)
            expected = board.pibt(regret, np.argsort(-fleet.priorities).tolist())
        failed, _ = fleet.advance(moves)
        assert Board(fleet).at == expected
        assert failed.tolist() == [move > 0 and a == b for move, a, b in zip(moves, board.at, expected, strict=True)]
        assert step % 2 or not failed.any()
        assert {place(fleet.grid, cell): fleet.occupant[cell] for cell in np.flatnonzero(fleet.occupant >= 0)} == {
            cell: agent for agent, cell in enumerate(expected)
        }


@settings(max_examples=20)
@given(worlds)
def test_observations_and_masks_agree_with_their_twins(world):
    generator = np.random.default_rng(0)
    for step in range(12):
        board = Board(world.fleets[0])
        assert world.view.mask.tolist() == [board.valid(agent) for agent in range(len(board.at))]
        agent = step % len(board.at)
        np.testing.assert_allclose(world.view.observation[agent], board.observation(agent), atol=1e-6)
        valid = (generator.random(world.view.mask.shape) * world.view.mask).argmax(1)
        play(world, valid if step < 6 else Pibt(routes.SHORTEST).moves(world.fleets[0]))


@given(worlds)
def test_guides_give_the_cheapest_costs(world):
    fleet, board = world.fleets[0], Board(world.fleets[0])

    def lane(start, end):
        against = (end[1] - start[1]) * (-1) ** end[0] < 0 or (end[0] - start[0]) * (-1) ** end[1] < 0
        return 3 if against else 1

    def table(guide, agent):
        own = Routes.of(fleet, guide).tables[agent]
        return {place(fleet.grid, cell): own[cell] for cell in np.flatnonzero(own < np.inf)}

    assert table(routes.SHORTEST, 0) == board.distances(board.goal[0])
    assert table(routes.LANES, 0) == board.distances(board.goal[0], lane)
    # The last agent to plan saw everyone else's path, and its own adds nothing to the way that it goes.
    traffic = Routes.of(fleet, routes.FLOW).traffic
    back = {
        (place(fleet.grid, fleet.grid.to[c, m]), place(fleet.grid, c)): traffic[c, m]
        for c, m in np.argwhere(traffic)
        if m
    }
    expected = board.distances(board.goal[-1], lambda *edge: 1 + 0.3 * back.get(edge, 0))
    assert table(routes.FLOW, -1)[board.at[-1]] == pytest.approx(expected[board.at[-1]], abs=1e-3)
    assert (
        traffic[:, 1:].sum()
        == traffic[:, 0].sum()
        >= sum(board.distances(g)[a] for a, g in zip(board.at, board.goal, strict=True))
    )


def test_mazes_are_bordered_connected_and_as_dense_as_asked():
    shares = []
    for density, seed in product((0, 0.1, 0.3, 0.75), range(5)):
        walls = maps.maze(np.random.default_rng(seed), 20, density, 10)
        assert walls.shape == (23, 23) and walls[[0, -1]].all() and walls[:, [0, -1]].all()
        assert len(Grid(walls).bounds) == 2 and (maps.unpack(maps.pack(walls)) == walls).all()
        shares.append(walls[1:-1, 1:-1].mean())
    assert shares[0] == 0 and (np.diff(np.reshape(shares, (4, 5)).mean(1)) > 0.05).all()


def test_goals_are_apart_or_uniform_and_a_corridor_has_one_start():
    world = world_of(agents=24, size=20, density=0.5)
    fleet, bot = world.fleets[0], Pibt(routes.SHORTEST)
    inside = fleet.corridors.number[fleet.at]
    assert 0 < len(set(inside[inside >= 0])) == (inside >= 0).sum()
    for _ in range(200):
        _, arrived = fleet.advance(bot.moves(fleet))
        assert len(set(fleet.goal)) == 24
        assert (np.abs(fleet.grid.xy(fleet.goal) - fleet.grid.xy(fleet.at)).max(1)[arrived] > 2).all()
    assert fleet.reached.sum() > 50

    fleet, pairs = drawn(["....@.."], [(0, 0)], [(1, 0)], goals="uniform").fleets[0], []
    while len(pairs) < 1200:
        if fleet.advance(bot.moves(fleet))[1][0]:
            pairs.append((fleet.at[0], fleet.goal[0]))
    counts = np.unique(pairs, axis=0, return_counts=True)[1]
    assert len(counts) == 12 and counts.min() > 65


def test_one_shot_removes_arrivals_and_ends_with_the_last():
    world = drawn(["...."], [(1, 0), (0, 0)], [(2, 0), (3, 0)], mode="one-shot")
    view, seen = world.view, []
    for _ in range(3):
        play(world, [EAST, EAST])
        seen.append((view.reward.round(1).tolist(), view.terminated.tolist(), view.acting.tolist(), view.over[0]))
    step = pytest.approx(-0.3)
    assert seen == [([5, step], [1, 0], [0, 1], 0), ([0, step], [0, 0], [0, 1], 0), ([0, 5], [0, 1], [0, 0], 1)]


def solvable(board):
    seen, queue, goal = {tuple(board.at)}, [board.at], tuple(board.goal)
    while queue:
        board.at = queue.pop()
        for moves in product(board.moves, repeat=len(goal)):
            if (after := tuple(board.resolve(moves))) not in seen:
                seen.add(after)
                queue.append(after)
    return goal in seen


def test_lacam_finds_a_plan_exactly_when_there_is_one():
    verdicts = []
    for rows, count in ((["@.@", "..."], 2), (["@.@", "..."], 3), (["...."], 2), (["..", ".."], 3), ([".@", ".."], 2)):
        free = [(x, y) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark == "."]
        for goals in list(permutations(free, count))[::2]:
            fleet = drawn(rows, free[:count], goals, mode="stay").fleets[0]
            cells, exhausted = lacam.search(fleet, 10**5)
            verdicts.append(solvable(Board(fleet)))
            assert (cells is not None, exhausted) == (verdicts[-1], not verdicts[-1])
            for _ in range(len(cells) if verdicts[-1] else 0):
                assert not fleet.advance(Lacam().moves(fleet))[0].any()
            assert fleet.finished == verdicts[-1]
    assert 10 < sum(verdicts) < len(verdicts) - 10


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("mode", ["lifelong", "one-shot", "stay"])
@pytest.mark.slow
def test_the_shield_never_collides_and_keeps_the_teams_reward(diagonal, mode):
    world, generator = (
        world_of(agents=40, size=9, shield=True, credit=1, diagonal=diagonal, mode=mode),
        np.random.default_rng(0),
    )
    for step in range(60):
        acting = world.view.acting.sum()
        world.step(generator.normal(0, [0.1, 1e30][step % 2], (40, 11)).astype(np.float32))
        goals, _, collisions = world.view.tally.sum(0)
        assert not collisions and np.isfinite(world.view.observation).all()
        assert world.view.reward.sum() == pytest.approx(5 * goals - 0.3 * (acting - goals), abs=1e-3)


def test_the_shield_obeys_bonuses_and_shows_who_is_in_the_way():
    world = drawn([".....", "@@.@@"], [(1, 0), (2, 0)], [(4, 0), (0, 0)], shield=True)
    slots = world.view.observation[:, shield.OWN :].reshape(2, shield.SLOTS, -1)
    assert slots[..., 0].tolist() == [[1, 1, 1, 0, 0], [1, 1, 1, 1, 0]]  # waiting, the way on, then the others
    assert slots[:, :, [9, 11]].sum(2).tolist() == [[0, 2, 0, 0, 0]] * 2  # there stands one who wants my cell
    assert play(world, [[8] + [0] * 10] * 2) == [(1, 0), (2, 0)]
    assert play(world, world.controls.actions(world.fleets[0], np.array([EAST, SOUTH]))) == [(2, 0), (2, 1)]


@pytest.mark.parametrize("arguments", [{}, {"shield": True}, {"mode": "one-shot"}])
def test_a_restored_world_goes_on_alike_and_a_forged_one_is_refused(arguments):
    world, bot = world_of(agents=12, size=10, **arguments), Pibt(routes.FLOW)
    everyone = np.arange(len(world.view.acting)), Turn(*[None] * 6)
    for _ in range(7):
        world.step(bot.plan(world, *everyone).action)
    twin, carry = Maze(1, world.settings), world.save()
    twin.check(carry)
    twin.restore(carry)
    for _ in range(20):
        for own in (world, twin):
            own.step(bot.plan(own, *everyone).action)
        assert (world.view.observation == twin.view.observation).all()
    assert len(carry[0].data) < 2000
    saved, agent = carry[0].arrays(), int(carry[0].arrays()["acting"].argmax())
    for field, value in ((0, 0), (0, 10**6), (1, -1), (3, -7), (0, saved["agents"][0, 0].max()), (4, -1)):
        forged = saved["agents"].copy()
        forged[0, field, agent] = value
        with pytest.raises(ValueError, match=r"cell|goal|count"):
            twin.check((Blob.of(saved | {"agents": forged}),))


@pytest.mark.parametrize("arguments", [{}, {"shield": True}, {"mode": "one-shot"}, {"goal_ends_life": True}])
@pytest.mark.filterwarnings("ignore:.*possible_agents")
def test_it_is_a_pettingzoo_environment(arguments):
    env = scrimmage.parallel_env("builtin:maze", agents=5, size=4, steps=40, render_mode="rgb_array", **arguments)
    parallel_api_test(env, 100)
    first, again = (env.reset(seed=1)[0]["agent_0"] for _ in range(2))
    assert env.observation_space("agent_0").contains(first) and str(first) == str(again)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 6
    with pytest.raises(scrimmage.InputError, match="action of agent_0"):
        env.step(dict.fromkeys(env.agents, 7))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"agnets": 3}, "env_args.agnets. Did you mean agents"),
        ({"agents": 0}, "env_args.agents is 0"),
        ({"agents": 26, "size": [5, 40]}, "room for only 25"),
        ({"agents": 10_000, "size": 1000}, "GiB"),
        ({"map": "missing.map"}, "Cannot read missing.map"),
        ({"map": "cut 32x32 eJz"}, "not a whole packed map"),
        ({"shield": True, "conventions": False}, "conventions has no effect"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(scrimmage.InputError, match=complaint):
        scrimmage.evaluate("bot:pibt", env_args=arguments)


def test_planners_play_only_the_maze():
    with pytest.raises(scrimmage.InputError, match="plays only env=builtin:maze"):
        scrimmage.evaluate("bot:flow", env="builtin:cartpole")
