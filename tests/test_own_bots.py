"""A user's function or class as a player."""

import json
import shutil
from pathlib import Path

import boards
import gymnasium as gym
import numpy as np
import pytest
from support import cli, cli_json, rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.core.actions import Actions
from scrimmage.core.spaces import from_gymnasium

RACE = {"env": boards.Race}
BRIEF = {"steps": 128, "envs": 4, "lanes": 2, "horizon": 4, "hidden": [8], "eval_episodes": 2, "eval_every": 10**6}


def test_functions_classes_and_instances_play():
    players = [boards.perfect, boards.Timid, boards.Dicey(), f"{boards.__file__}:perfect"]
    found = scrimmage.tournament(players, RACE, episodes=20)
    assert found.agents[:2] == ["perfect", "Timid"]
    assert found.table[0][1] == 1 and found.table[0][3] == 0.5 and found.table[0][2] > 0.7
    assert scrimmage.tournament(players, RACE, episodes=20, envs=3).table == found.table


def test_each_life_has_an_instance_of_its_own():
    found = scrimmage.evaluate(boards.Counting, RACE, against=boards.Counting, episodes=12, envs=2)
    assert found.length == 8


def test_one_that_remembers_is_refused_in_training_only():
    assert train("ppo", RACE | BRIEF, eval_against=boards.Counting, out="judged").best
    with pytest.raises(InputError, match="Counting changes its attributes"):
        train("ppo", RACE | BRIEF, opponent=boards.Counting, out="played")


@pytest.mark.parametrize(
    ("bot", "message"),
    [
        (lambda seen: 3, "chose 3, which is not legal there"),
        (lambda seen: 0, r"chose 0, which is not in Discrete"),
        (lambda seen: None, "chose None, which is not in"),
        (lambda seen: 1.5, "chose 1.5, which is not in"),
        (lambda seen: seen["board"], r"failed: KeyError: 'board' \(test_own_bots.py, line"),
        (range, "needs no arguments"),
        (object, r"needs a method act"),
        (f"{boards.__file__}:perfekt", "has no perfekt"),
        (boards.__file__, "Say what in the file"),
        ("missing.py:bot", "There is no file"),
    ],
)
def test_a_faulty_player_is_named(bot, message):
    with pytest.raises(InputError, match=message):
        scrimmage.evaluate(bot, RACE, against=bot, episodes=2)


@pytest.mark.parametrize(
    "space",
    [
        gym.spaces.Dict(a=gym.spaces.Box(-3, 5, (2,)), b=gym.spaces.MultiDiscrete([2, 3], start=[1, -1])),
        gym.spaces.Tuple([gym.spaces.Box(0, np.inf, (1,)), gym.spaces.Discrete(3), gym.spaces.Box(-1e9, 1e9, (1,))]),
    ],
)
def test_an_action_is_encoded_as_it_is_decoded(space):
    actions = Actions(from_gymnasium(space, "action"), opens=True)
    row = np.where(np.arange(actions.width) < len(actions.choices), 1, 0.25).astype("f")
    np.testing.assert_allclose(actions.encode(actions.decode(row[None])[0]), row, atol=1e-5)


@pytest.mark.slow
def test_an_expert_teaches_an_agent_that_plays_alone():
    run = train("ppo", env="CartPole-v1", expert=lambda seen: int(seen[2] + seen[3] > 0), imitation=1, steps=6000)
    assert rows(run)[-1]["loss/imitation"] < 0.3 and run.best["score"] > 100 and run.exact


@pytest.mark.slow
def test_a_files_player_is_trusted_and_watched_as_an_environment_is(monkeypatch, tmp_path):
    shutil.copy(boards.__file__, "game.py")
    Path("bots.py").write_text("import random\n\ndef mine(seen, mask):\n    return 1 + random.randrange(mask.sum())\n")
    words = "ppo", "env=game.py:Race", "opponent=bots.py:mine", *(f"{k}={v}" for k, v in BRIEF.items())
    run = cli_json("train", *words, "--out", "run", "--workers", 2)
    assert run["digest"] == cli_json("train", *words, "--out", "alone", "--workers", 0)["digest"]
    assert run["exact"] and run["best"]["against"].endswith("bots.py:mine")
    assert cli_json("eval", "run", "--against", "bots.py:mine", "--episodes", 4)["episodes"] == 4
    cli("export", "run", "--out", "agent.safetensors")
    assert str(tmp_path).encode() not in Path("agent.safetensors").read_bytes()

    Path("bots.py").write_text("open('ran', 'w')\n\ndef mine(seen):\n    return 1\n")
    assert "bots.py was edited" in cli("train", *words, "--out", "run", status=2).stderr
    record = json.loads(Path("run/run.json").read_text())
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "a stranger"))
    assert record["signature"] and "--allow-env" in cli("resume", "run", "steps=256", status=2).stderr
    assert not Path("ran").exists()
