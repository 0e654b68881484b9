"""Starting a run from another's weights, optimiser or memories."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from support import rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.core.blob import Blob
from scrimmage.engine.folder import RunFolder
from scrimmage.recipes import agents

CARTPOLE = {"env": "builtin:cartpole", "eval_every": 0}
MEMORIES = CARTPOLE | {"success_return": 20, "priority": 0.5, "frames": 2}


def network(run):
    return RunFolder(run).checkpoints.load()[0]["loop"]["course"]["algorithm"]["networks"][0]


@pytest.mark.parametrize("key", ["init", "fork"])
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.slow
def test_a_new_run_plays_as_well_from_its_first_round(algorithm, key):
    """The observations are far from zero, so the weights mean nothing without their statistics."""
    task = {"env": tiny.Spaces, "env_args": {"sees": "infinite"}, "eval_every": 0}
    first = train(algorithm, task, steps=10_000, out="first")
    greedy = {"epsilon_start": 0} if algorithm == "dqn" else {}
    second = train(algorithm, task | greedy | {key: first}, steps=2048, learning_rate=1e-4, seed=1)
    assert rows(second)[0]["train/return"] > 2.8  # random play gets 1.3
    assert scrimmage.evaluate(second).mean > 3.9
    assert second.steps == 2048
    assert network(second)["age"] == second.updates + (first.updates if key == "fork" else 0)


def test_a_fork_keeps_the_optimiser_and_both_memories():
    first = train("dqn", MEMORIES, steps=3000, out="first")
    fork = train("dqn", MEMORIES, fork="first", steps=1, envs=2, horizon=1, updates_per_step=0.1, gamma=0.5)
    assert (fork.digest, fork.updates) == (first.digest, 0)
    assert (network(fork)["moments"] == network(first)["moments"]).all()
    for name in ("replay/size", "replay/successes"):
        assert 0 < rows(first)[-1][name] <= rows(fork)[0][name] <= rows(first)[-1][name] + 2


@pytest.mark.parametrize("changes", [{}, {"replay": 500, "frames": 3, "hidden": [7], "priority": 0, "dueling": False}])
def test_memories_are_reused_with_fresh_weights(changes):
    first = train("dqn", MEMORIES, steps=3000, out="first")
    fresh, reusing = (train("dqn", MEMORIES | changes | more, steps=512) for more in ({}, {"replay_from": "first"}))
    assert fresh.updates == 0 < reusing.updates or changes
    assert rows(reusing)[0]["replay/successes"] > rows(fresh)[0]["replay/successes"]
    assert rows(reusing)[0]["replay/size"] > min(rows(first)[-1]["replay/size"], 0.8 * changes.get("replay", np.inf))
    weights = [agents.find(run).blob.arrays()["0/actor.0.weight"].ravel() for run in (fresh, reusing)]
    assert np.corrcoef(weights)[0, 1] > 0.97


def test_a_bundled_agent_without_a_critic_can_be_trained_on():
    run = train(
        "connect4-league", init="builtin:connect4-league", steps=1, envs=16, horizon=8, learning_rate=1e-5, eval_every=0
    )
    assert scrimmage.evaluate(run, against="bot:random", episodes=100, envs=100).mean > 0.9


def test_what_does_not_fit_is_refused_with_the_settings_that_would():
    train("dqn", CARTPOLE, steps=1, hidden=[5, 6], dueling=False, out="first")
    for recipe, settings, message in [
        ("dqn", {"init": "first"}, r"needs these settings: hidden=\[5,6\] dueling=false"),
        ("ppo", {"init": "first"}, "trained by another algorithm"),
        ("ppo", {"fork": "first"}, "is a run of dqn"),
        ("dqn", {"replay_from": "first", "env": "builtin:connect4"}, "replay_from=.*first does not fit"),
    ]:
        with pytest.raises(InputError, match=message):
            train(recipe, CARTPOLE | settings)


def test_weights_of_other_shapes_than_their_design_are_refused():
    blob = Blob(Path(scrimmage.export(train("ppo", CARTPOLE, steps=1), out="a.safetensors")).read_bytes())
    Path("a.safetensors").write_bytes(Blob.of(blob.arrays() | {"0/critic.1.weight": np.ones((1, 1))}, blob.meta).data)
    with pytest.raises(InputError, match="do not have the shapes of their design"):
        train("ppo", CARTPOLE, init="a.safetensors")


def test_a_run_resumes_without_its_origin_and_is_redone_only_with_it():
    train("dqn", MEMORIES, steps=1500, out="first")
    train("dqn", MEMORIES, fork="first", steps=1000, out="fork")
    assert scrimmage.reproduce("fork", workers=0).identical
    scrimmage.resume("first", steps=2500, workers=0, quiet=True)
    with pytest.raises(InputError, match=r"began from the run .*first, which has changed"):
        scrimmage.reproduce("fork", workers=0)
    shutil.rmtree("first")
    assert scrimmage.resume("fork", steps=2000, workers=0, quiet=True).steps == 2048
