"""Evaluation, its statistics, opponents, champions and tournaments."""

import itertools
import shutil

import numpy as np
import pytest
import tiny
from support import cli, cli_json, rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.core.blob import Blob
from scrimmage.evaluation import statistics
from scrimmage.evaluation.ratings import ELO, rating_intervals, ratings
from scrimmage.recipes import files
from scrimmage.recipes.catalogue import AGENTS
from scrimmage.recipes.context import Context
from scrimmage.rollout.opponents import Opponents


@pytest.mark.parametrize(("freedom", "expected"), [(1, 12.706), (5, 2.571), (9, 2.262), (30, 2.042), (10**6, 1.960)])
def test_student_quantiles(freedom, expected):
    assert statistics.student_quantile(freedom) == pytest.approx(expected, abs=0.003)


def coverage(draw, mean, sides=1, bounded=False):
    generator, hits = np.random.default_rng(0), 0
    for _ in range(3000):
        returns = draw(generator).ravel()
        low, high = statistics.interval(returns, np.arange(len(returns)) // sides, bounded)
        hits += low <= mean <= high
    return hits / 3000


@pytest.mark.parametrize("episodes", [3, 10, 100])
def test_intervals_cover_95_percent(episodes):
    assert coverage(lambda generator: generator.normal(3, 2, episodes), 3) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("luck", [[1, 1], [1, -1]], ids=["shared", "opposed"])
def test_intervals_cover_95_percent_when_a_deals_episodes_share_their_luck(luck):
    def draw(generator):
        return generator.normal(0, 3, (30, 1)) * luck + generator.normal(1, 1, (30, 2))

    assert coverage(draw, 1, sides=2) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize(
    ("deals", "win", "draw"), [(200, 0.5, 0.1), (50, 0.7, 0), (50, 0.98, 0), (10, 0.9, 0), (50, 0.02, 0.97)]
)
@pytest.mark.slow
def test_intervals_for_wins_and_losses_cover_even_when_lopsided(deals, win, draw):
    loss = max(1 - win - draw, 0)
    found = coverage(lambda g: g.choice([1.0, 0.0, -1.0], (deals, 2), p=[win, draw, loss]), win - loss, 2, True)
    assert 0.94 <= found <= (0.97 if win < 0.8 and draw < 0.8 else 1)


@pytest.mark.parametrize("level", [0.0, 0.9])
@pytest.mark.slow
def test_the_sequential_test_keeps_its_error_rates(level):
    generator = np.random.default_rng(0)

    def pass_rate(share):
        chances = [(1 - level) * share, level, (1 - level) * (1 - share)]
        deals = int(1000 / (1 - level))
        return np.mean(
            [statistics.passes(generator.choice([2, 0, -1], deals, p=chances).tolist()) for _ in range(2000)]
        )

    assert 0.03 < pass_rate(0.5) <= 0.058  # 5%, and two standard errors of this simulation
    assert 0.942 <= pass_rate(0.6) < 0.97
    assert pass_rate(0.4) < 0.003


def test_the_sequential_test_stops_as_soon_as_it_knows():
    wins = itertools.count(1)
    assert statistics.passes(wins)
    assert next(wins) == 18
    assert not statistics.passes([0] * 100 + [1] * 16)


@pytest.mark.slow
def test_ratings_recover_the_truth_and_their_intervals_cover_it():
    generator, truth = np.random.default_rng(0), np.array([-150.0, 20, 130])
    expected = 1 / (1 + np.exp((truth - truth[:, None]) / ELO)) * (1 - np.eye(3))
    assert ratings(1e7 * expected) == pytest.approx(truth, abs=0.01)
    hits = []
    for _ in range(1000):
        won = np.triu(generator.binomial(2, expected, (100, 3, 3)), 1)
        low, high = rating_intervals(won + np.triu(2 - won, 1).swapaxes(1, 2), generator)
        hits.append((low <= truth) & (truth <= high))
    assert np.mean(hits) == pytest.approx(0.95, abs=0.015)
    assert np.isfinite(ratings(np.array([[0, 1e6], [0, 0]]))).all()
    low, high = rating_intervals(np.tile([[0, 2], [0, 0]], (10, 1, 1)), generator)[:, 0]
    assert 100 < low < 250 < 500 < high  # straight wins leave doubt


class ShortOrLong(tiny.Cue):
    """Half of its episodes take one step and pay 1; the rest take 100 and pay 100."""

    seeds = []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.length = 100 if seed % 2 else 1
        return super().reset(seed=seed)

    def score(self, action):
        return 1


@pytest.mark.parametrize("episodes", [1, 7, 50])
@pytest.mark.slow
def test_exactly_the_episodes_asked_for_count_whatever_their_length(episodes):
    ShortOrLong.seeds.clear()
    evaluation = scrimmage.evaluate("bot:random", env=ShortOrLong, episodes=episodes)
    evaluated = [seed for seed in ShortOrLong.seeds if seed < 2**29]  # the rest were the probe's
    assert len(evaluated) == evaluation.episodes == episodes
    assert evaluation.mean == pytest.approx(np.mean([100 if seed % 2 else 1 for seed in evaluated]))
    assert evaluation == scrimmage.evaluate("bot:random", env=ShortOrLong, episodes=episodes, envs=3)


def test_training_selection_and_evaluation_share_no_seed():
    ShortOrLong.seeds.clear()
    run = train(env=ShortOrLong, steps=1, eval_episodes=5)
    assert np.bincount(np.array(ShortOrLong.seeds) >> 29)[0] == 0 < sum(seed >> 29 == 1 for seed in ShortOrLong.seeds)
    ShortOrLong.seeds.clear()
    scrimmage.evaluate(run, episodes=8)
    assert np.bincount(np.array(ShortOrLong.seeds) >> 29)[:2].tolist() == [8, 0]


@pytest.mark.parametrize("env", ["builtin:connect4", "classic/connect_four-v3"])
def test_duplicate_deals_cancel_luck(env):
    mirror = scrimmage.evaluate("bot:random", against="bot:random", env=env, episodes=60, opening=3)
    assert (mirror.mean, mirror.wins + mirror.draws + mirror.losses) == (0, 60)
    assert mirror.wins == mirror.losses > 20


@pytest.mark.slow
def test_evaluation_against_an_opponent():
    found = cli_json("eval", "bot:random", "--against", "bot:alphabeta:2", "--episodes", 51)
    assert found["wins"] + found["draws"] + found["losses"] == found["episodes"] == 51
    assert found["low"] <= found["mean"] == (found["wins"] - found["losses"]) / 51 <= found["high"] < -0.5


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("bot:random", {}, "No environment"),
        ("bot:randm", {}, "Did you mean bot:random"),
        ("bot:alphabeta:99", {}, "1 to 12"),
        ("bot:alphabeta", {"env": "CartPole-v1"}, "only Connect Four"),
        ("bot:random", {"env": "CartPole-v1", "against": "bot:random"}, "no seat for an opponent"),
        ("bot:random", {"env": "CartPole-v1", "episodes": 0}, "episodes is 0"),
        ("bot:random", {"env": "CartPole-v1", "gamma": 1}, "Unknown setting gamma"),
        ("builtin:connect4", {"env": "CartPole-v1"}, r"The agent sees Dict.*environment's agent sees Box"),
        ("builtin:chess", {}, "Unknown bundled agent"),
        ("nowhere", {}, "no agent nowhere"),
        (tiny.__file__, {}, "Say what in the file is the player"),
        (tiny.__file__.replace("tiny.py", "surface.txt"), {}, "not an agent's file"),
    ],
)
def test_bad_evaluations(agent, options, message):
    with pytest.raises(InputError, match=message):
        scrimmage.evaluate(agent, **options)


@pytest.mark.slow
def test_the_best_agent_is_kept_beside_the_latest():
    class Misleading(tiny.Cue):
        """After a while it pays for the wrong answer, but only on the seeds of training."""

        steps = 0

        def score(self, action):
            Misleading.steps += 1
            return action == (self.cue + (Misleading.steps > 10_000 and self.np_random_seed >= 2**30)) % 3

    run = train(env=Misleading, steps=40_000, eval_every=8000, anneal=False)
    scores = [(row["eval/return"], row["eval/steps"]) for row in rows(run) if "eval/return" in row]
    assert (run.best["score"], run.best["steps"]) == max(scores)
    assert scores[-1] == (0, run.steps)
    assert (scrimmage.evaluate(run).mean, scrimmage.evaluate(f"{run.path}:latest").mean) == (4, 0)


def test_a_target_stops_the_run():
    run = train("cartpole", steps=10**7, target=200, eval_every=4000)
    assert (run.status, run.best["score"] >= 200, run.steps < 100_000) == ("finished", True, True)


SELF_PLAY = {"env": "builtin:connect4", "envs": 128, "horizon": 16, "epochs": 3, "opening": 4, "eval_episodes": 100}
SELF_PLAY |= {"eval_against": "bot:random"}


@pytest.mark.parametrize("opponent", ["auto", "league", "bot:alphabeta:1"])
@pytest.mark.slow
def test_each_kind_of_opponent_teaches_the_game(opponent):
    run = train(**SELF_PLAY, opponent=opponent, steps=150_000)
    assert scrimmage.evaluate(run, against="bot:random", episodes=400).low > 0.3
    assert ("opponents/win_rate" in rows(run)[-1]) == (opponent != "auto")
    assert sum(row.get("eval/improved", 0) for row in rows(run)) >= 2


def test_a_frozen_agent_stays_in_the_run_that_trains_against_it():
    frozen = train(**SELF_PLAY, steps=1, out="frozen")
    train(**SELF_PLAY | {"eval_against": None}, opponent=frozen, steps=1, out="run")
    shutil.rmtree("frozen")
    assert scrimmage.resume("run", steps=30_000, workers=0, quiet=True).best["score"] > 0.2


def test_a_challenger_that_is_no_better_never_becomes_champion():
    run = train(**SELF_PLAY, steps=30_000, learning_rate=1e-30, normalize_observations=False, eval_every=1)
    verdicts = [row for row in rows(run) if "eval/improved" in row]
    assert [row["eval/improved"] for row in verdicts] == [1] + [0] * (len(verdicts) - 1)
    assert len(verdicts) > 3
    assert run.best["steps"] == verdicts[0]["eval/steps"]


def test_the_league_prefers_hard_members_and_drops_the_easiest():
    settings = files.parse({"env": "builtin:connect4", "opponent": "league", "league_size": 3, "league_every": 10})
    context = Context(settings, {})
    context.worlds.probe()
    league, members = Opponents(settings, context, None), [Blob.of({}, number) for number in range(4)]
    for index, member in enumerate(members[:3]):
        league.update([], member, 10 * index)
    league.update([(members[0].name, 20, 100), (members[1].name, 95, 100), (members[2].name, 60, 100)], members[3], 21)
    picks = [league.pick(seed, 0) for seed in range(4000)]
    shares = [picks.count(member) / 4000 for member in (None, *members)]
    assert shares == pytest.approx([0.5, 0.39, 0.008, 0.102, 0], abs=0.02)
    league.update([], members[3], 30)
    assert [member.agent.meta for member in league.league.members] == [0, 2, 3]


def test_a_tournament():
    players = "bot:alphabeta:2", "bot:random", "bot:alphabeta:5"
    found = cli_json("tournament", *players, "opening=4", "--episodes", 100)
    middle, weak, strong = found["ratings"]
    assert weak["high"] < middle["low"] < middle["rating"] < strong["low"] < strong["rating"] < strong["high"]
    assert found["table"][0][2] + found["table"][2][0] == 1
    assert found["table"][0][1] > 0.8
    assert cli("tournament", *players[:2], "--episodes", 4).stdout.splitlines()[1].startswith("1  bot:alphabeta:2")
    assert "2 to 100" in cli("tournament", "bot:random", status=2).stderr


def test_the_bundled_agent_plays_pettingzoos_game():
    evaluation = scrimmage.evaluate(
        "builtin:connect4", against="bot:random", env="classic/connect_four-v3", episodes=20, simulations=16
    )
    assert evaluation.wins == 20
    assert scrimmage.evaluate("builtin:connect4", against="bot:alphabeta:4", opening=4, episodes=20).low > 0
    assert scrimmage.evaluate("builtin:connect4-league", against="bot:alphabeta:4", opening=4, episodes=400).low > 0


def test_bundled_agents_are_small_and_record_their_command():
    assert AGENTS
    for name, path in AGENTS.items():
        meta, recipe = Blob(path.read_bytes()).meta, name.removeprefix("builtin:")
        assert path.stat().st_size < 500_000
        general = {
            "cheetah": ("sac", {"env": "HalfCheetah-v5"}),
            "leduc": ("equilibrium", {"env": "open_spiel/leduc_poker"}),
        }
        recipe, given = general.get(recipe, (recipe, {}))
        assert meta["command"].split() == ["scrimmage", "train", recipe, *map("=".join, given.items())]
        assert files.as_stored(meta["settings"]) == files.as_stored(files.read(recipe) | given)
