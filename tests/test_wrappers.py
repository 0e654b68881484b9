"""Wrappers, and scoring in another environment."""

import json
import os
from functools import partial
from pathlib import Path

import gymnasium
import pytest
from support import cli, cli_json, finish, free_port, rows, start, train

import scrimmage
from scrimmage.api.planning import plan_of
from scrimmage.cli.words import settings_in
from scrimmage.recipes import commands

SMALL = {"env": "CartPole-v1", "steps": 128, "envs": 2, "lanes": 2, "horizon": 32, "eval_every": 10**6}
MINE = """
import gymnasium

class Shape(gymnasium.RewardWrapper):
    def __init__(self, env, bonus=10, token=None):
        super().__init__(env)
        self.bonus = bonus

    def reward(self, reward):
        return reward + self.bonus

class Double(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation
"""
LIMIT = "TimeLimit(max_episode_steps=4)"


@pytest.fixture(autouse=True)
def mine():
    Path("mine.py").write_text(MINE)


@pytest.mark.parametrize(
    "typed",
    [
        '["ResizeObservation((8, 8))", "mine.py:Shape(2, token=\'a,b\')"]',
        "[ResizeObservation((8, 8)), mine.py:Shape(2, token='a,b')]",
        "ResizeObservation((8, 8)),mine.py:Shape(2, token='a,b')",
    ],
)
def test_a_list_reads_alike_however_a_shell_left_it(typed):
    chosen = plan_of("ppo", settings_in(["env=CartPole-v1", f"wrappers={typed}"])).chosen
    assert chosen["wrappers"] == ["ResizeObservation((8, 8))", f"{Path.cwd()}/mine.py:Shape(2, token='a,b')"]
    assert (
        plan_of("ppo", settings_in([f"wrappers={commands.typed('wrappers', chosen['wrappers'])}"])).chosen["wrappers"]
        == chosen["wrappers"]
    )


def test_wrappers_apply_in_order_and_travel_with_the_agent():
    wrappers = [LIMIT, "mine.py:Shape(bonus=2)", "ClipReward(0, 2.5)", "FrameStackObservation(2)"]
    run = train(**SMALL, wrappers=wrappers)
    assert rows(run)[-1]["train/return"] == run.best["score"] == 10
    exported = scrimmage.export(run, out="agent.safetensors")
    assert scrimmage.evaluate(exported, episodes=3).returns == [10] * 3
    assert scrimmage.evaluate(run, wrappers=[LIMIT, wrappers[-1]], episodes=2).lengths == [4, 4]
    assert str(Path.cwd()).encode() not in Path(exported).read_bytes()


@pytest.mark.slow
def test_every_executor_gives_the_same_run():
    settings = SMALL | {"wrappers": [LIMIT, "mine.py:Shape(token='hush')"], "eval_env": "CartPole-v1"}
    digest = train("ppo", settings).digest
    assert train("ppo", settings, workers=2).digest == digest
    address = f"127.0.0.1:{free_port()}"
    words = [f"{key}={json.dumps(value) if key == 'wrappers' else value}" for key, value in settings.items()]
    trainer = start("train", "ppo", *words, "--workers=0", "--listen", address, "--json")
    assert "Add wrappers=VALUE" in cli("join", address, "--workers=1", status=2).stderr
    cli("join", address, "--workers=1", words[-2])
    assert json.loads(finish(trainer)[0])["digest"] == digest


def test_objects_are_passed_again():
    shape = partial(gymnasium.wrappers.TransformReward, func=lambda reward: 3 * reward)
    run = train(**SMALL, wrappers=[LIMIT, shape], out="run")
    assert run.best["score"] == 12
    assert scrimmage.resume(run, steps=256, wrappers=[LIMIT, shape], workers=0, quiet=True).steps == 256
    assert "was passed from Python" in cli("eval", "run", status=2).stderr


def test_an_edited_wrapper_is_another_environment():
    train(**SMALL, wrappers="mine.py:Shape", out="run")
    Path("mine.py").write_text(MINE.replace("bonus=10", "bonus=5"))
    with pytest.raises(scrimmage.InputError, match=r"mine\.py was edited"):
        train(**SMALL, wrappers="mine.py:Shape", out="run")
    assert "mine.py was edited" in scrimmage.evaluate("run", episodes=1).changed


@pytest.mark.parametrize("wrapper", ["mine.py:Shape", "FilterObservation(['a/b'])", "RecordVideo('films')"])
def test_a_strangers_wrappers_need_trust(wrapper, monkeypatch):
    train(**SMALL, wrappers=LIMIT, out="run")
    monkeypatch.setenv("XDG_CONFIG_HOME", os.getcwd())
    assert scrimmage.evaluate("run", episodes=1).mean == 4
    record = json.loads(Path("run/run.json").read_text())
    record["settings"]["wrappers"] = [wrapper]
    Path("run/run.json").write_text(json.dumps(record))
    with pytest.raises(scrimmage.InputError, match="add --allow-env"):
        scrimmage.evaluate("run")


def test_a_secret_of_a_wrapper_is_withheld():
    wrappers = ["mine.py:Shape(token='hush-hush')"]
    run = train(**SMALL, wrappers=wrappers)
    for written in (scrimmage.export(run, out="a.safetensors"), scrimmage.report(run, out="a.html", pictures=False)):
        assert b"hush" not in Path(written).read_bytes()
    with pytest.raises(scrimmage.InputError, match="Add wrappers=VALUE"):
        scrimmage.evaluate("a.safetensors")
    assert scrimmage.evaluate("a.safetensors", wrappers=wrappers, episodes=1).mean > 50


def test_scores_come_from_the_environment_without_shaping():
    wrappers = f"wrappers=[{LIMIT}, mine.py:Shape, mine.py:Double]"
    words = [f"{key}={value}" for key, value in SMALL.items()]
    run = cli_json("train", "ppo", *words, wrappers, "eval_env=CartPole-v1", "--out=run", "--workers=0")
    assert run["settings"]["eval_wrappers"] == [LIMIT, f"{Path.cwd()}/mine.py:Double"]
    assert (rows("run")[-1]["train/return"], run["best"]["score"], cli_json("eval", "run")["mean"]) == (44, 4, 4)


def test_arguments_for_evaluations_change_the_others():
    arguments = {"max_episode_steps": 3, "sutton_barto_reward": True}
    run = train(**SMALL, env_args=arguments, eval_env_args={"sutton_barto_reward": False})
    assert (rows(run)[-1]["train/return"], run.best["score"], scrimmage.evaluate(run, episodes=1).mean) == (0, 3, 3)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"wrappers": "TimeLimt(5)"}, "no wrapper TimeLimt. Did you mean TimeLimit"),
        ({"wrappers": "TimeLimit(steps=5)"}, "TimeLimit failed.*steps"),
        ({"wrappers": "TimeLimit(__import__('os'))"}, "must be literals"),
        ({"wrappers": "TimeLimit(5)(6)"}, "must be literals"),
        ({"wrappers": "TimeLimit(5"}, "must be written like"),
        ({"wrappers": "mine.py:Missing"}, "has no Missing"),
        ({"wrappers": LIMIT, "env": "builtin:cartpole"}, "takes neither wrappers"),
        ({"wrappers": LIMIT, "env": "classic/tictactoe-v3"}, "for one agent"),
        ({"eval_env": "Acrobot-v1"}, r"In training an agent sees .*\(4,\).* but in evaluations it sees .*\(6,\)"),
    ],
)
def test_mistakes_are_named(settings, complaint):
    with pytest.raises(scrimmage.InputError, match=complaint):
        train("ppo", SMALL | settings)


def test_no_wrapper_is_left_out_of_evaluations_if_the_agent_would_then_see_otherwise():
    class Flip(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return -observation, reward - 0.1, *rest

    with pytest.raises(scrimmage.InputError, match="changes what the agent sees"):
        train(**SMALL, wrappers=[Flip], eval_env="CartPole-v1")
