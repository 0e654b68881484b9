"""Monte-Carlo Q: its arithmetic, what it learns online and offline, and mahjong's additions to it."""

import gzip
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from gymnasium.wrappers import TransformReward
from hypothesis import given
from hypothesis import strategies as st
from mahjong_support import wild_games
from support import TINY, cli, rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.algorithms.mcq import McqSettings
from scrimmage.core.jobs import Job
from scrimmage.games.mahjong import encoders
from scrimmage.games.mahjong.archive import MjaiArchive
from scrimmage.games.mahjong.coach import WORTHS, Coach, _history
from scrimmage.games.mahjong.settings import MahjongSettings
from scrimmage.games.mahjong.standings import NUMBER, PLACE, POINTS
from scrimmage.kernels.returns import CONTINUES, TERMINAL
from scrimmage.nets.dueling import dueling
from scrimmage.rollout.boltzmann import nucleus
from scrimmage.rollout.dataset import Dataset

QUICK = {"steps": 3000, "horizon": 16, "hidden": [32], "learning_rate": 5e-3, "eval_every": 0}
EAST = {"env_args.length": "east", "envs": 2, "eval_every": 0}


def test_the_dueling_head_centres_the_legal_options_alone():
    value, (own,) = dueling(torch.tensor([[1.0, 50.0, 5.0, 10.0]]), [3], torch.tensor([[True, False, True]]))
    assert value.tolist() == [10] and own[0, ::2].tolist() == [-2, 2] and own[0, 1] < -1e8


@given(st.integers(0, 10**6), st.lists(st.integers(1, 6), min_size=1, max_size=3), st.floats(0.01, 0.99))
def test_the_nucleus_agrees_with_its_twin(seed, choices, top_p):
    generator, starts = np.random.default_rng(seed), np.cumsum([0, *choices])
    logits, mask = generator.normal(0, 2, (1, starts[-1])).astype(np.float32), generator.random((1, starts[-1])) < 0.7
    mask[0, starts[:-1]] = True
    for share, wanted in (1.0, top_p), (0.0, 0.0):
        expected = []
        for start, stop in pairwise(starts):
            weights = np.exp(logits[0, start:stop].astype(float)) * mask[0, start:stop]
            order = np.argsort(-weights)
            expected += (start + order[: 1 + np.searchsorted(weights[order].cumsum() / weights.sum(), wanted)]).tolist()
        found = nucleus(logits, mask, np.array(choices), np.array([seed]), share, top_p)
        assert np.flatnonzero(found).tolist() == sorted(expected)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Cue", {"return_lambda": 1.0, "temperature": 0.3, "top_p": 0.9}),
        ("Masked", {"env_args.actions": 9}),
        ("MaskedPair", {"explore": 0.5, "temperature": 0.5}),
        ("Spaces", {"env_args.sees": "nested", "env_args.acts": "multidiscrete matrix", "gamma": 0.0}),
        ("Recall", {"env_args.length": 2, "frames": 2}),
    ],
)
@pytest.mark.slow
def test_it_learns(env, settings):
    run = train("mcq", QUICK | settings, env=f"{TINY}:{env}")
    assert scrimmage.evaluate(run, episodes=20).mean > (0.95 if env == "Recall" else 3.8)


@pytest.mark.slow
def test_offline_the_conservative_term_keeps_it_to_what_the_expert_did():
    # The expert always answers right, at a cost. Its games say nothing of the wrong answers, which cost more.
    env = {"env": lambda: TransformReward(tiny.Masked(actions=9), lambda reward: reward - 2)}
    expert = train("ppo", env, steps=4000, horizon=16, eval_every=0, learning_rate=5e-3)
    taught = QUICK | env | {"expert": str(expert.path), "offline_steps": 3000}
    careful, careless = (train("mcq", taught, conservative=weight) for weight in (5, 0))
    careful_return, careless_return = (scrimmage.evaluate(run, episodes=30, **env).mean for run in (careful, careless))
    assert careful_return == -4 and careless_return < -5
    assert all(row["train/imitation"] == 1 for row in rows(careful))

    settings = McqSettings(steps=500, offline_steps=100, conservative=4, conservative_steps=200, learning_rate=1)
    assert [(settings.caution(at), settings.rate(at)) for at in (0, 50, 100, 300)] == [
        (4, 1),
        (3, 0.5),
        (2, 1),
        (0, 0.5),
    ]


def test_the_offline_stage_ends_with_an_evaluation():
    taught = QUICK | {"env": f"{TINY}:Cue", "expert": "bot:random", "offline_steps": 500, "steps": 1500, "envs": 4}
    run = train("mcq", taught, eval_every=10**6, eval_episodes=2)
    assert [row["eval/steps"] for row in rows(run) if "eval/steps" in row] == [512, 1536]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mcq", "env=Pendulum-v1"], "needs discrete actions"),
        (["mcq", "env=CartPole-v1", "offline_steps=9"], "Add data=DATA, logs=FOLDER or expert=AGENT"),
        (["mcq", "env=CartPole-v1", "offline_steps=9", "logs=."], "file format"),
        (["mcq", "env=CartPole-v1", "conservative=2"], "no logs and no expert"),
        (["mortal", "logs=nowhere"], "no folder or zip file with logs"),
    ],
)
@pytest.mark.slow
def test_refusals(words, message):
    assert message in cli("train", *words, "--out", "run", status=2).stderr and not Path("run").exists()


def test_the_coach_pays_each_hand_its_change_in_predicted_worth():
    life, coach = MjaiArchive(MahjongSettings(length="east")).lives("log", 1, wild_games()[0][0])[1], Coach(8)
    whole = np.append(np.full(len(life.reward) - 1, CONTINUES, np.uint8), np.uint8(TERMINAL))
    reward, kind, labels = coach.review(life.observation, life.reward, whole)
    now, final = _history(life.observation)[:, -1], POINTS.index(life.reward.sum())
    lasts = np.flatnonzero(np.diff(now[:, NUMBER], append=0))
    assert np.flatnonzero(kind == TERMINAL).tolist() == lasts.tolist() and not np.delete(reward, lasts).any()
    assert reward.sum() == pytest.approx(WORTHS[final] - np.mean(WORTHS), abs=1e-5)
    assert labels[lasts, 0].tolist() == [*now[lasts[1:], PLACE], final] and labels[-1, 1] == final

    inputs, optimiser = torch.from_numpy(life.observation), torch.optim.Adam(coach.parameters(), 0.02)
    for _ in range(25):
        optimiser.zero_grad()
        coach.loss(inputs, torch.ones(len(inputs), 8), torch.from_numpy(labels)).backward()
        optimiser.step()
    assert abs(coach.review(life.observation, life.reward, whole)[0]).max() < 0.2 * abs(reward).max()  # foreseen


def test_the_published_network_has_the_published_size():
    assert 10e6 < sum(own.numel() for own in encoders.published().parameters()) < 11e6


def write_logs(folder, count):
    Path(folder).mkdir()
    for index in range(count):
        Path(folder, f"{index}.json.gz").write_bytes(gzip.compress(wild_games()[index % 12][0], 1))


@pytest.mark.slow
def test_a_shelf_reads_each_game_once_a_pass_and_holds_no_more_for_many():
    def peak(count):
        write_logs(folder := f"logs-{count}", count)
        tracemalloc.start()
        dataset = Dataset(MjaiArchive(MahjongSettings(length="east")), folder, 0, None)
        read = {hash(dataset.assign(Job(kind="", seed=0, due=0), 1).arguments["sources"][0][0]) for _ in range(count)}
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(read) == count
        return most

    peak(1)  # which imports what reading needs
    assert peak(400) - peak(40) < 360 * 500  # a name, where a game's text takes 60,000 bytes


@pytest.mark.slow
def test_mortal_learns_from_a_folder_that_has_bad_games_and_resumes_within_it(caplog):
    write_logs("logs", 3)
    Path("logs/bad.jsonl").write_bytes(wild_games()[3][0].replace(b'"dahai"', b'"tsumo"', 1))
    settings = EAST | {"logs": "logs", "log_games": 1, "offline_steps": 2000, "steps": 2700, "horizon": 100}
    calm = train("mortal", settings, out="calm")
    assert "bad.jsonl, line 4" in caplog.text and max(row.get("logs/skipped", 0) for row in rows(calm)) >= 1
    assert "logs/read" not in rows(calm)[-1] and "opponents/win_rate" in rows(calm)[-1]

    with pytest.raises(ZeroDivisionError):
        train("mortal", settings, out="stopped", callback=lambda row: 1 / 0)
    Path("logs/new.jsonl").touch()
    with pytest.raises(InputError, match="have changed"):
        scrimmage.resume("stopped", workers=0)
    Path("logs/new.jsonl").unlink()
    assert scrimmage.resume("stopped", workers=0, quiet=True).digest == calm.digest

    for index in range(3):
        Path(f"logs/{index}.json.gz").write_text("{}")
    with pytest.raises(InputError, match=r"No game in .* could be used"):
        train("mortal", settings, log_games=50)


def test_the_learner_plays_its_champion_and_a_worse_agent_is_not_crowned():
    ruinous = {"init": "builtin:connect4-league", "learning_rate": 0.2, "anneal": False, "max_grad_norm": 1e3}
    settings = ruinous | {"opponent": "champion", "steps": 600, "envs": 8, "horizon": 8, "eval_every": 1}
    run = train("connect4-league", settings, eval_against="bot:random", eval_episodes=2, champion_seeds=20, epochs=1)
    improved = [row["eval/improved"] for row in rows(run) if "eval/improved" in row]
    assert improved[0] == 1 and len(improved) > 3 and not any(improved[1:])
    assert run.best["steps"] < 100 and "opponents/win_rate" in rows(run)[-1]
