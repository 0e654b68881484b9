"""Sweeps, their statistics, and callbacks."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import tiny
from support import TINY, cli, cli_json, finish, free_port, rows, start, train, wait_for_rows

import scrimmage
from scrimmage import InputError
from scrimmage.evaluation.comparison import bootstrap, improvement, interquartile_mean

QUIET = {"workers": 0, "quiet": True, "episodes": 5}
WORDS = "sweep", "cartpole", "steps=20000", "learning_rate=1e-6,3e-3", "lag=1", "--seeds", 3, "--episodes", 10


def test_the_statistics_by_hand():
    assert interquartile_mean(np.array([100, 1, 2, 3, -50, 4, 5, 9.0])) == 3.5
    assert interquartile_mean(np.array([1, 2, 30.0])) == 11
    assert improvement(np.array([1, 3.0]), np.array([0, 1, 5.0])) == pytest.approx(3.5 / 6)


def test_the_bootstrap_agrees_with_listing_every_resample():
    scores = np.array([1.0, 2.5, 4, 8, 9.5])
    every = interquartile_mean(np.array(list(itertools.product(scores, repeat=5))))
    np.testing.assert_allclose(bootstrap(interquartile_mean, scores), np.percentile(every, [2.5, 97.5]), atol=0.17)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return cli_json(*WORDS, "--out", tmp_path_factory.mktemp("calm") / "sweep")


@pytest.mark.slow
def test_a_sweep_compares_the_runs_that_train_would_make(calm):
    slow, quick = calm["rows"]
    assert [slow["settings"], quick["name"]] == [{"learning_rate": 1e-6}, "learning_rate=0.003"]
    run = train("cartpole", steps=20_000, lag=1, seed=2)
    assert quick["scores"][2] == scrimmage.evaluate(run, episodes=10).mean
    assert slow["interval"][0] <= slow["iqm"] <= slow["interval"][1] < quick["interval"][0]
    assert (slow["improvement"], quick["improvement"]) == (None, 1)
    assert "Too few seeds" in calm["notes"][0]


@pytest.mark.slow
def test_a_sweep_killed_midway_ends_with_the_same_table(calm):
    process = start(*WORDS, "--out", "sweep", "--workers", 2, "--checkpoint-every", 0)
    wait_for_rows("sweep/learning_rate=0.003/seed-0", 3)
    process.kill()
    finish(process, -9)
    assert not Path("sweep/learning_rate=0.003/seed-2/score.json").exists()
    assert cli_json(*WORDS, "--out", "sweep") == calm


@pytest.mark.slow
def test_volunteers_stay_for_the_whole_sweep(calm):
    address = f"127.0.0.1:{free_port()}"
    helper = start("join", address, "--workers", 1, "--json")
    assert cli_json(*WORDS, "--out", "sweep", "--listen", address, "--workers", 0) == calm
    assert json.loads(finish(helper)[0])["jobs"] >= 6 * 20


@pytest.mark.slow
def test_lists_environments_and_odd_text_in_a_grid():
    grid = "hidden=[4,4],8", "env=builtin:cartpole,Acrobot-v1", "steps=1", "episode_cap=5", "seed=7"
    text = cli("sweep", "ppo", *grid, "--seeds", 1, "--episodes", 1, "--out", "sweep", "--workers", 1).stdout
    assert "hidden=[4,4] env=Acrobot-v1 " in text
    assert "with 1, there are no intervals" in text
    assert len(list(Path("sweep").glob("*/seed-7/run.json"))) == 4
    found = scrimmage.sweep(
        "ppo", {"env_args.name": ["../..", "A", "a"]}, env=lambda name: tiny.Cue(), steps=1, seeds=1, out="odd", **QUIET
    )
    assert len({path.parent.parent.name.lower() for path in Path("odd").glob("*/*/run.json")}) == len(found.rows) == 3


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_failed_run_is_shown_and_the_rest_go_on():
    words = "ppo", "env=Pendulum-v1", "activation=relu", "steps=2048", "eval_every=0", "learning_rate=1e30,1e-3"
    found = cli_json("sweep", *words, "--seeds", 1, "--episodes", 1, "--workers", 0, "--out", "sweep", status=1)
    assert [row["iqm"] is None for row in found["rows"]] == [True, False]
    assert "seed 0 failed" in found["notes"][0]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"gamma": [0.9, 7]}, {}, "gamma is 7"),
        ({"gamma": [0.9, "9e-1"]}, {}, "gamma=0.9 twice"),
        ({"gamma": 0.9}, {}, "must be a list"),
        ({"seed": [1, 2]}, {}, "with --seeds"),
        ({"steps": range(1, 10**6)}, {}, "the limit is 10,000"),
        ({"opponent": ["self", "bot:alphabeta"]}, {}, "different opponents"),
        ({"only_actions": [[1], [9]]}, {}, "names action 9"),
        ({"bptt": [32, 8]}, {}, "bptt has no effect"),
        ({}, {"seeds": 0}, "seeds is 0"),
    ],
)
def test_a_bad_sweep_trains_nothing(grid, options, message):
    with pytest.raises(InputError, match=message):
        scrimmage.sweep("cartpole", grid, out="sweep", **options)
    assert not Path("sweep").exists()


@pytest.mark.slow
def test_a_sweep_of_an_environment_with_one_instance():
    found = cli_json("sweep", "ppo", f"env={TINY}:Single", "steps=1", "--seeds", 2, "--workers", 1, "--out", "sweep")
    assert None not in found["rows"][0]["scores"]


def test_algorithms_keep_their_own_general_settings_and_a_setting_may_matter_in_only_some_runs():
    small = {"env": "builtin:cartpole", "steps": 1, "seeds": 1, "eval_every": 0} | QUIET
    scrimmage.sweep("ppo", {"algorithm": ["ppo", "dqn"]}, out="both", **small)
    assert scrimmage.info("both/algorithm=dqn/seed-0").settings["replay"] == 40_000
    assert len(scrimmage.sweep("dqn", {"priority": [0.6, 0]}, importance=0.5, out="ablation", **small).rows) == 2


def test_a_sweep_can_grow_but_not_change():
    told = []
    scrimmage.sweep("cartpole", {"gamma": [0.5, 0.6]}, steps=1, seeds=1, out="sweep", **QUIET)
    scrimmage.sweep("cartpole", {"gamma": [0.5, 0.6]}, steps=1, seeds=2, out="sweep", callback=told.append, **QUIET)
    assert [Path(row["run"]).name for row in told] == ["seed-1"] * 2
    with pytest.raises(InputError, match="steps: 1 there, 2 here"):
        scrimmage.sweep("cartpole", {"gamma": [0.4, 0.6]}, steps=2, seeds=2, out="sweep", **QUIET)
    assert not Path("sweep/gamma=0.4").exists()


def test_a_callback_gets_every_row_and_its_failure_loses_nothing():
    told = []

    def tracker(metrics):
        told.append(dict(metrics))
        metrics.clear()
        if len(told) == 3:
            raise ConnectionError("the tracker is down")

    with pytest.raises(ConnectionError, match="tracker is down"):
        train("cartpole", steps=12_000, out="run", callback=tracker)
    assert scrimmage.resume("run", callback=tracker, quiet=True).digest == train("cartpole", steps=12_000).digest
    assert told == rows("run")
