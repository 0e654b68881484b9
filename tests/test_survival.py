"""Survival's rules against a slow twin, its bots, and what is learned and logged in a world that never ends."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test
from PIL import Image, ImageColor
from support import cli, cli_json, rows, train

import scrimmage
from scrimmage.core.blob import Blob
from scrimmage.core.protocols import Turn
from scrimmage.games.survival import pictures, rules, senses, terrain
from scrimmage.games.survival.bots import Scripted
from scrimmage.games.survival.rules import AGE, CELL, DAMAGE, DRINK, FOOD, FREEZE, HEALTH, MAGE, MELEE, NUMBER, RANGE
from scrimmage.games.survival.terrain import FOREST, GRASS, LAVA, SCRUB, STONE, WATER
from scrimmage.games.survival.world import Survival
from scrimmage.nets.random import RandomPolicy
from scrimmage.rollout.driver import Driver

EAST = 1
SMALL = {"env": "builtin:survival", "env_args.cap": 8, "env_args.side": 12}


def world_of(seed=0, **arguments):
    world = Survival.maker(arguments)(1)
    world.reset(np.array([0]), np.array([seed]))
    return world


def meadow(*places, age=20, **arguments):
    """Only grass, and no room for anyone else. Places are rows and columns inside the ring."""
    world = world_of(cap=len(places), side=20, **arguments)
    world.tiles[world.tiles != LAVA] = GRASS
    for seat, (row, column) in enumerate(places):
        world.agents[0, seat] = (10 + row) * world.side + 10 + column, 100 + seat, age, 10, 15, 15, 0, 0
    world.show(0)
    return world


def step(world, *actions):
    world.step(np.array(actions, np.float32))
    return world.agents[0]


def test_terrain_has_the_published_shares_inside_a_ring_and_lava():
    maps = np.array([terrain.generate(seed, 60) for seed in range(6)])
    assert maps.shape == (6, 80, 80) and (maps[:, :9] == LAVA).all() and (maps[:, 9:71, [9, 70]] == GRASS).all()
    shares = np.bincount(maps[:, 10:70, 10:70].ravel()) / (6 * 3600)
    np.testing.assert_allclose(shares[[WATER, GRASS, FOREST, STONE]], [0.08, 0.45, 0.29, 0.19], atol=0.04)


def test_one_map_can_serve_every_world():
    def same(**arguments):
        one, other = (world_of(seed, **arguments) for seed in (1, 2))
        return (one.land(0) == STONE).tolist() == (other.land(0) == STONE).tolist()

    assert same(terrain=7) and not same()


def test_an_idle_agent_makes_35_decisions_and_the_seats_next_life_starts_clean():
    world = world_of(cap=1, side=8)
    world.tiles[world.tiles != LAVA] = GRASS
    world.agents[0, 0, DRINK], world.agents[0, 0, FREEZE], history = 31, 30, []
    for _ in range(75):
        acted = bool(world.view.acting[0])
        step(world, (0, 0, 0))
        history.append((acted, bool(world.view.terminated[0]), world.view.reward[0]))
        if not acted:
            assert world.agents[0, 0, AGE:].tolist() == [1, 10, 31, 31, 0, 0]
    life = [(True, False, 0)] * 34 + [(True, True, -1), (False, False, 0)]
    assert history == (life * 3)[:75] and not world.view.over[0]


@pytest.mark.parametrize(("style", "reach", "damage"), [(MELEE, 1, 10), (RANGE, 2, 2), (MAGE, 3, 1)])
@pytest.mark.parametrize("age", [14, 15])
def test_a_hit_hurts_and_pilfers_within_its_range_and_the_young_lose_no_health(style, reach, damage, age):
    for gap, hit in ((reach, damage), (reach + 1, 0)):
        world = meadow((5, 5), (5 - gap, 5 + gap), age=age)
        attacker, target = step(world, (0, style, 1), (EAST, 0, 0))  # it is chosen before anyone moves
        assert attacker[[FOOD, DRINK]].tolist() == [14 + hit] * 2
        assert world.view.terminated.tolist() == [False, killed := hit == 10 and age == 15]
        assert killed or target[[HEALTH, FOOD, DAMAGE]].tolist() == [10 - hit * (age == 15), 14 - hit, hit]


def test_a_bounty_is_paid_for_killing_strangers_alone():
    world = meadow((5, 5), (5, 6), (5, 7), bounty=0.25)
    world.kin[2], world.agents[0, 1, HEALTH] = 1, 4
    step(world, (0, RANGE, 1), (0, 0, 0), (0, RANGE, 1))
    assert world.view.reward.tolist() == [0, -1, 0.25]


def test_a_freeze_blocks_two_moves_but_no_attack():
    world, columns = meadow((5, 5), (5, 6)), []
    for tick in range(5):
        mage, other = step(world, (0, MAGE, tick == 0), (EAST, RANGE, tick == 1))
        columns.append(other[CELL] - mage[CELL])
    assert columns == [2, 2, 2, 3, 4] and mage[HEALTH] == 8


def test_any_candidate_can_be_the_target_and_its_row_shows_its_own_stats():
    places = [(8, 8)] + [(8 + down, 8 + right) for down in (-3, -1, 0, 2) for right in (-2, 0, 1, 3)]
    for choice in range(1, senses.ROWS):
        world = meadow(*places)
        world.agents[0, :, AGE] = 20 + np.arange(len(places))
        world.show(0)
        row = world.view.observation[0, : senses.COUNTS].reshape(senses.ROWS, -1)[choice].astype(int)
        seat = row[senses.AGE] - 20
        assert (
            places[seat] == (row[senses.DOWN] + 1, row[senses.RIGHT] + 1)
            and world.view.mask[0, senses.TARGETS + choice]
        )
        after = step(world, (0, MAGE, choice), *[(0, 0, 0)] * 16)
        assert np.flatnonzero(after[:, DAMAGE]).tolist() == [seat]


def slow_ways(crop):
    def around(y, x):
        return [(y, x), (y, x + 1), (y + 1, x), (y, x - 1), (y - 1, x)]

    tiles = dict(np.ndenumerate(crop))
    walkable = {cell for cell, tile in tiles.items() if tile in (GRASS, SCRUB, FOREST)}
    shores = {cell for cell in walkable if WATER in map(tiles.get, around(*cell))}
    for reached in ({cell for cell in walkable if tiles[cell] == FOREST}, shores):
        steps = dict.fromkeys(reached, 0)
        while (7, 7) not in steps and (
            new := {near for cell in steps for near in around(*cell)} & walkable - set(steps)
        ):
            steps |= dict.fromkeys(new, max(steps.values()) + 1)
        yield [steps.get(cell, 255) for cell in around(7, 7)]


def slow_view(world, seat):
    tiles, agents = world.tiles[0].reshape(world.side, -1), world.agents[0]
    places = {other: np.array(divmod(own[CELL], world.side)) for other, own in enumerate(agents) if own[CELL] >= 0}
    offsets = {other: place - places[seat] for other, place in places.items() if abs(place - places[seat]).max() <= 7}
    order = sorted(offsets, key=lambda o: (o != seat, *sorted(abs(offsets[o]))[::-1], *offsets[o], agents[o, NUMBER]))
    table, counts = np.zeros((17, 12), int), np.zeros((15, 15), int)
    for index, other in enumerate(order):
        counts[tuple(offsets[other] + 7)] += 1
        kin = world.kin[other] == world.kin[seat]
        table[index : index + 1] = (
            1,
            *agents[other, AGE:].clip(0, 255),
            *places[other] * 256 // world.side,
            *offsets[other] + 7,
            kin,
        )
    (y, x), in_range = places[seat], [abs(offsets[other]).max() <= 3 for other in order] + [False] * 16
    shown = np.concatenate(
        [table.ravel(), counts.ravel(), (crop := tiles[y - 7 : y + 8, x - 7 : x + 8]).ravel(), *slow_ways(crop)]
    )
    return shown.tolist(), [True] * 8 + in_range[:17], order


def slow_tick(world, actions):
    """Each agent afterwards, if it ate and if it did not, and the tile that it is then on."""
    agents, tiles, side = world.agents[0].copy(), world.tiles[0], world.side
    alive, hits, found = np.flatnonzero(agents[:, CELL] >= 0), [], {}
    for seat in alive:
        _, style, choice = actions[seat].astype(int)
        target = slow_view(world, seat)[2][choice]
        if (
            target != seat
            and abs(np.subtract(*np.transpose(np.divmod(agents[[seat, target], CELL], side)))).max() <= style + 1
        ):
            hits.append((seat, target, style))
    for seat in alive:
        cell, _, age, health, food, drink, freeze, _ = agents[seat].tolist()
        gained, lost = (sum((10, 2, 1)[hit[2]] for hit in hits if hit[role] == seat) for role in (0, 1))
        wanted = cell + [0, 1, side, -1, -side][int(actions[seat, 0])]
        cell = cell if freeze or tiles[wanted] in (WATER, STONE) else wanted
        health, freeze = health - lost * (age >= 15), 3 if any(hit[1:] == (seat, MAGE) for hit in hits) else freeze
        stores = np.minimum(np.maximum(np.array([food, drink]) - lost, 0) + gained, 32)
        found[seat] = [cell]
        for ate in (True, False):
            fed = np.minimum(
                stores + 5 * np.array([ate, WATER in tiles[[cell - 1, cell + 1, cell - side, cell + side]]]), 32
            )
            left = min(health + (fed > 16).all(), 10) - (fed <= 1).sum()
            dies = health <= 0 or left <= 0 or tiles[cell] == LAVA
            found[seat].append(
                None if dies else [cell, age + 1, left, *(fed - 1).clip(0), max(freeze - 1, 0), min(lost, 10)]
            )
    return found


@pytest.mark.slow
def test_ticks_and_observations_agree_with_their_twins():
    world, causes, regrown, scrub = world_of(3, cap=24, side=8, spawns=2), 0, 0, 0
    table = Driver(world, world.spec, [Scripted(True, True), RandomPolicy(world.spec)], 10**6)
    table.deal(np.array([0]), np.array([[3, 0, 0]]), 1)
    real_step = world.step

    def checked_step(actions):
        nonlocal causes, regrown, scrub
        for seat in np.flatnonzero(world.view.acting)[::3]:
            assert (world.view.observation[seat].tolist(), world.view.mask[seat].tolist()) == slow_view(world, seat)[:2]
        expected, before = slow_tick(world, actions), world.tiles[0].copy()
        real_step(actions)
        eaten = []
        for seat, (cell, if_fed, if_not) in expected.items():
            found = None if world.view.terminated[seat] else np.delete(world.agents[0, seat], NUMBER).tolist()
            assert found in (if_fed, if_not)
            eaten += [cell] * (found != if_not)
            assert found is None or world.tiles[0, cell] != FOREST
        assert len(set(eaten)) == len(eaten) and set(before[eaten]) <= {FOREST, SCRUB}
        idle = (before == SCRUB) & ~np.isin(np.arange(len(before)), world.agents[0, :, CELL])
        causes, regrown, scrub = (
            causes + world.view.tally.sum(0),
            regrown + (world.tiles[0, idle] == FOREST).sum(),
            scrub + idle.sum(),
        )

    world.step = checked_step
    for _ in range(250):
        table.step()
    assert causes.min() > 0 and regrown / scrub == pytest.approx(rules.REGROWTH, abs=0.012)


def test_no_seat_is_favoured_because_seats_do_not_matter():
    world, bot, generator = world_of(cap=40, side=10, spawns=3), Scripted(True, True), np.random.default_rng(0)
    world.kin[:] = np.arange(40)  # all are strangers

    def advance(own):
        view, numbers = own.view, own.agents[0, :, NUMBER]
        own.step(bot.act(Turn(view.observation, view.mask, None, None, numbers.copy(), None)).action)
        return sorted(own.agents[0, view.acting].tolist()), own.tiles.tolist()

    twin, deaths = Survival(1, world.settings), 0
    for _ in range(120):
        twin.restore(world.save())
        twin.agents[0] = generator.permutation(twin.agents[0])
        twin.show(0)
        assert advance(twin) == advance(world)
        deaths += world.view.terminated.sum()
    assert deaths > 100


def test_a_forged_world_is_refused():
    world = world_of(cap=4, side=6)
    saved, seat = world.save()[0].arrays(), int(world.view.acting.argmax())
    world.check(world.save())
    for name, index, value in [
        ("agents", (0, seat, CELL), 0),
        ("agents", (0, seat, FOOD), 99),
        ("tiles", (0, 0), GRASS),
        ("clocks", (0, 3), 5),
    ]:
        forged = saved[name].copy()
        forged[index] = value
        with pytest.raises(ValueError, match=r"land|stats|tile|cap"):
            world.check((Blob.of(saved | {name: forged}),))


def test_only_training_draws_its_cap_and_in_whole_quotas():
    world, drawn = Survival.maker({"cap": 12, "side": 4, "draw_cap": True})(1), {}
    world.kin[:] = np.arange(12) % 3
    for seed in (*range(5), *range(2**30, 2**30 + 25)):
        world.reset(np.array([0]), np.array([seed]))
        drawn.setdefault(seed >= 2**30, set()).add(world.save()[0].arrays()["clocks"][0, rules.CAP])
    assert drawn == {False: {12}, True: {3, 6, 9, 12}}


def test_the_mean_is_ticks_per_death_and_bots_rank_as_they_should():
    options = {"env": "builtin:survival", "episodes": 2, "episode_cap": 500, "env_args": {"cap": 16, "combat": False}}
    random, walker, forager = (scrimmage.evaluate(f"bot:{name}", **options) for name in ("random", "walker", "forager"))
    assert random.mean < 20 < 35 < walker.mean < 55 < 300 < forager.mean
    assert walker.tallies["lava"] == 0 and walker.mean == pytest.approx(
        walker.tallies["ticks"] / walker.tallies["starvation"]
    )

    merged = cli_json("tournament", "bot:fighter", "bot:forager", "--episodes", 4, "episode_cap=300")["means"]
    found = cli_json("eval", "bot:fighter", "--against", "bot:forager", "--episodes", 4, "episode_cap=300")
    assert merged == [[None, found["mean"]], [found["against"]["mean"], None]] and found["mean"] > 2 * merged[1][0]


def test_the_bundled_agent_outlives_the_fighter():
    assert scrimmage.evaluate("bot:walker", against="builtin:survival", episodes=1, env_args={"cap": 2}).length == 1000
    found = scrimmage.evaluate("builtin:survival", against="bot:fighter", episodes=4, episode_cap=400)
    assert found.mean > 1.2 * found.against.mean


@pytest.mark.filterwarnings("ignore:.*possible_agents")
@pytest.mark.parametrize("cap", [1, 6])
def test_it_is_a_pettingzoo_environment_whose_agents_die_once(cap):
    env = scrimmage.parallel_env("builtin:survival", cap=cap, side=8)
    parallel_api_test(env, 60)
    (observations, infos), dead = env.reset(seed=0), []
    for _ in range(200):
        assert env.agents and all(env.observation_space(name).contains(observations[name]) for name in env.agents)
        actions = {name: env.action_space(name).sample(infos[name]["action_mask"]) for name in env.agents}
        observations, rewards, terminated, _, infos = env.step(actions)
        assert all(rewards[name] == -ended for name, ended in terminated.items())
        dead += [name for name, ended in terminated.items() if ended]
    assert len(set(dead)) == len(dead) > 4 and not set(dead) & set(env.agents)


def read_lives(folder):
    with Path(folder, "lives.csv").open() as file:
        return list(csv.DictReader(file))


def test_every_life_is_logged_once_and_the_world_outlasts_an_evaluations_length():
    run = train(
        "ppo", SMALL | {"env_args.cap": 2}, populations=2, envs=1, lanes=1, horizon=700, steps=5000, eval_every=0
    )
    lives = read_lives(run)
    assert list(lives[0]) == ["steps", "population", "lifetime", "value", "tiles", "attacks", "kills", "cause"]
    assert {life["population"] for life in lives} == {"0", "1"} and "lava" in {life["cause"] for life in lives}
    assert 0 <= run.steps - sum(int(life["lifetime"]) for life in lives) < 150  # those still alive
    assert all(int(life["tiles"]) <= int(life["lifetime"]) for life in lives) and float(
        max(life["value"] for life in lives)
    )
    assert not any(row["train/episodes"] for row in rows(run)) and 1 < rows(run)[-1]["train/return"] < 100


def test_a_niche_is_drawn_only_where_one_population_has_most_of_the_visits():
    visits = np.array([[[9, 0], [40, 0]], [[1, 0], [30, 0]], [[1, 7], [30, 0]]])
    image = Image.open(io.BytesIO(pictures.niches(np.full((2, 2), terrain.GRASS), visits)))
    first, third, shared, empty = (image.getpixel((x, y)) for y in (0, 500) for x in (0, 500))
    assert (first, third) == tuple(map(ImageColor.getrgb, pictures.GROUPS[0:3:2]))
    assert shared == empty


@pytest.mark.slow
def test_a_study_logs_lives_and_draws_three_pictures_which_the_report_shows_too():
    options = {"envs": 2, "horizon": 32, "steps": 2000, "episode_cap": 200, "eval_every": 0}
    run = train("foraging", SMALL | {"env_args.combat": True}, populations=2, minibatch=64, out="run", **options)
    found = cli_json("survival", "study", run.path, "--out", "study", "--against", "bot:walker")
    assert [Path(name).name for name in found["files"]] == [
        "lives.csv",
        "exploration.png",
        "niches.png",
        "dependence.png",
    ]
    assert len(read_lives("study")) == found["lives"] > 0 and 0 < found["coverage"] <= 1 and 0 <= found["overlap"] < 1
    assert all(len(Image.open(name).getcolors(10**6)) > 20 for name in found["files"][1:])
    assert Path(scrimmage.report(run, out="report.html")).read_text().count('src="data:image/png') == 3
    assert "a file or a run" in cli("survival", "study", "bot:walker", "--out", "run", status=2).stderr
