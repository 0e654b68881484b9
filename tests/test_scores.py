"""The score that a run prints is what its agent is worth, in the way that it acts when it is delivered."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tiny
import tiny_zoo
from support import TESTS, cli, cli_json, rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.evaluation import statistics


class Luck(tiny.Cue):
    """Whatever is played is worth 0, but each way of playing has luck of its own."""

    def __init__(self):
        super().__init__(length=1)

    def score(self, action):
        return self.np_random.normal(size=3)[action]


LUCK = {"env": Luck, "steps": 640, "envs": 8, "lanes": 1, "horizon": 4, "learning_rate": 0.1, "eval_every": 32}


@pytest.mark.slow
def test_the_score_took_no_part_in_choosing():
    runs = [train(**LUCK, seed=seed) for seed in range(12)]
    luckiest = [max(row["eval/return"] for row in rows(run) if "eval/return" in row) for run in runs]
    assert abs(np.mean([run.best["score"] for run in runs])) < 0.1 and np.mean(luckiest) > np.mean(
        [run.best["score"] for run in runs]
    )
    assert sum(run.best["low"] < 0 < run.best["high"] for run in runs) >= 10
    best = runs[0].best
    assert (
        f"{best['score']:.4g} over {best['episodes']} fresh episodes (95% interval" in cli("info", runs[0].path).stdout
    )


@pytest.mark.slow
def test_luck_does_not_reach_a_target():
    assert not any(train(**LUCK, seed=seed, target=0.05).reached_target for seed in range(12))
    run = train(**LUCK, target=-1)
    assert run.reached_target and run.best["low"] > -1 and run.steps < 640


def test_tries_at_a_target_share_one_error_rate():
    assert sum(map(statistics.tail_of_try, range(1, 10_000))) == pytest.approx(0.025, abs=1e-5)
    assert [statistics.student_quantile(*own) for own in ((1, 0.001), (9, 0.005), (10**6, 0.0005))] == pytest.approx(
        [318.309, 3.2498, 3.2905], rel=1e-4
    )


@pytest.mark.slow
def test_noisy_returns_get_more_episodes():
    noisy, steady = (rows(train(env=env, steps=10_000))[-1]["eval/episodes"] for env in ("Blackjack-v1", tiny.Cue))
    assert steady == 10 and noisy > 1000


class Corridor(gym.Env):
    """Sutton and Barto's example 13.1. Only a policy that mixes gets through."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at = max(0, self.at + (1 if action else -1) * (-1 if self.at == 1 else 1))
        return 0, -1.0, self.at == 3, False, {}


@pytest.mark.slow
def test_an_agent_that_plays_better_by_sampling_keeps_to_that():
    run = train(env=f"{__file__}:Corridor", episode_cap=200, steps=20_000)
    exported = scrimmage.export(run, out="a.safetensors")
    assert run.best["samples"] and run.best["score"] > -16
    for name in (run.path, f"{run.path}:latest", exported.path):
        assert cli_json("eval", name)["mean"] > -16
        agent, twin = (scrimmage.load(name, seed=3) for _ in range(2))
        drawn = agent.act([0] * 4000)
        assert np.array_equal(drawn, twin.act([0] * 4000)) and not np.array_equal(drawn, agent.act([0] * 4000))
        assert drawn.mean() == pytest.approx(agent.probabilities(0)[1], abs=0.03)
        assert set(agent.act([0] * 50, sample=False)) == {agent.probabilities(0).argmax()}
    assert cli_json("eval", run.path, "--greedy")["mean"] == -200
    assert -16 < agent.value(0) < -6

    session = onnxruntime.InferenceSession(scrimmage.export(run, out="a.onnx").path)
    action, chances, value = session.run(["action", "probabilities", "value"], {"observation": np.zeros(4000, int)})
    assert (action.mean(), *chances[0], value[0]) == pytest.approx(
        (chances[0, 1], *agent.probabilities(0), agent.value(0)), abs=0.03
    )


@pytest.mark.slow
def test_greedy_stays_unless_sampling_is_better():
    assert not any(train(**LUCK | {"eval_every": 320}, seed=seed).best["samples"] for seed in range(8))
    run = train("cartpole", steps=20_000)
    assert not scrimmage.load(run).samples
    assert cli_json("eval", run.path, "--sample")["mean"] != cli_json("eval", run.path)["mean"]
    assert not scrimmage.load(TESTS / "stored/1/ppo").samples


@pytest.mark.parametrize(
    ("env", "arguments", "samples"),
    [
        ("classic/rps-v2", {}, True),
        (tiny_zoo.HighCard, {}, True),
        (tiny_zoo.HighCard, {"cards": 52}, True),
        (tiny_zoo.HighCard, {"cards": 1, "secret_bet": True}, True),
        (tiny_zoo.HighCard, {"open": True}, False),
        ("classic/tictactoe-v3", {}, False),
        ("builtin:connect4", {}, False),
    ],
)
@pytest.mark.slow
def test_self_play_samples_where_it_could_be_foreseen(env, arguments, samples):
    assert scrimmage.load(train(env=env, env_args=arguments, steps=64, opening=0)).samples == samples


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "mcq"])
@pytest.mark.slow
def test_a_value_is_in_the_environments_own_rewards(algorithm):
    class Paying(tiny.Cue):
        def score(self, action):
            return 5 * (self.cue + 1) * (action == self.cue)

    agent = scrimmage.load(train(algorithm, env=Paying, env_args={"length": 1}, steps=20_000))
    assert agent.value(np.eye(3)) == pytest.approx([5, 10, 15], rel=0.1)
    assert agent.probabilities(np.eye(3)) == pytest.approx(np.eye(3), abs=0.1)
    assert agent.probabilities([1, 0, 0], [0, 1, 0]).tolist() == [0, 1, 0]


def test_what_an_agent_cannot_tell_is_refused():
    with pytest.raises(InputError, match="no probabilities to sample by"):
        scrimmage.load(TESTS / "stored/1/dqn").act([0] * 4, sample=True)
    with pytest.raises(InputError, match="no critic"):
        scrimmage.load(TESTS / "stored/1/es").value([0] * 4)
    with pytest.raises(InputError, match="Only discrete actions"):
        scrimmage.load(TESTS / "stored/1/efficientzero").probabilities([0] * 3)
    with pytest.warns(match="without the scale"):
        scrimmage.load(TESTS / "stored/1/ppo").value([0] * 4)


def test_a_games_hands_are_counted_once():
    alone, against = (scrimmage.evaluate("bot:greedy", against=other, episodes=4) for other in (None, "bot:greedy"))
    assert 4 <= alone.tallies["hands"] <= 16 and 4 <= against.tallies["hands"] <= 16


def test_more_steps_go_on_past_a_target():
    run = train("cartpole", steps=10**6, target=30, eval_every=4000, out="run")
    assert "reached its target already" in cli("resume", "run").stderr
    done = cli("resume", "run", f"steps={run.steps + 20_000}")
    assert "had reached its target" in done.stderr and scrimmage.info("run").steps >= run.steps + 20_000
    assert scrimmage.reproduce("run", workers=0).identical


@pytest.mark.slow
def test_a_longer_run_explores_no_more_and_shows_its_learning_rate():
    cli("train", "dqn", "env=builtin:cartpole", "steps=3000", "anneal=true", "learning_starts=100", "--out", "run")
    assert "the learning rate goes from" in cli("resume", "run", "steps=60000", "--workers", 0).stderr
    epsilons = [row["train/epsilon"] for row in rows("run")]
    assert epsilons == sorted(epsilons, reverse=True)


@pytest.mark.parametrize(
    "settings",
    [
        ("eval_every=0", "episode_cap=20"),
        ("steps=1", "eval_episodes=1"),
        ("algorithm=es", "episode_cap=5", "eval_every=0"),
    ],
)
@pytest.mark.slow
def test_cut_episodes_are_named(settings):
    done = cli("train", "ppo", f"env={tiny.__file__}:Endless", "steps=500", *settings, "--workers", 0)
    assert "episode_cap=" in done.stderr and "were cut at the episode_cap" in done.stdout
