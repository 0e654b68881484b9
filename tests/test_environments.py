"""Any environment learns with default settings, or is refused with its reason."""

import re
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tiny
import tiny_zoo
import torch
from gymnasium import spaces
from support import TINY, cli, cli_json, rows, train

import scrimmage
from scrimmage import InputError, ScrimmageError


def learns(env, best, **settings):
    """Within 60,000 steps to 90% of the best return, on seeds that played no part in stopping."""
    options = {"steps": 60_000, "target": 0.97 * best, "eval_every": 2048, "eval_episodes": 30}
    run = train(env=env, out="run", **options | settings)
    assert scrimmage.evaluate(run, episodes=100).mean >= 0.9 * best
    return run


def plays_by_hand(run, env, best):
    """The loaded agent does as well in the environment's own spaces."""
    agent, total = scrimmage.load(run), 0.0
    for seed in range(30):
        agent.reset()
        (observation, info), over = env.reset(seed=seed), False
        while not over:
            mask = env.action_masks() if hasattr(env, "action_masks") else info.get("action_mask")
            observation, reward, over, _, info = env.step(agent.act(observation, mask=mask))
            total += reward
    assert total / 30 >= 0.85 * best


@pytest.mark.parametrize("name", tiny.OBSERVATIONS)
@pytest.mark.slow
def test_observation_spaces(name):
    run = learns(tiny.Spaces, 4, env_args={"sees": name})
    plays_by_hand(run, tiny.Spaces(sees=name), 4)
    show = tiny.OBSERVATIONS[name][1]
    batch = gym.vector.utils.create_empty_array(tiny.OBSERVATIONS[name][0], 3)
    batch = gym.vector.utils.concatenate(tiny.OBSERVATIONS[name][0], [show(cue) for cue in range(3)], batch)
    assert scrimmage.load(run).act(batch).tolist() == [0, 1, 2]
    assert scrimmage.load(run).act([show(2), show(0)]).tolist() == [2, 0]


@pytest.mark.parametrize("name", tiny.ACTIONS)
@pytest.mark.slow
def test_action_spaces(name):
    run = learns(tiny.Spaces, 4, env_args={"acts": name})
    plays_by_hand(run, tiny.Spaces(acts=name), 4)
    batch = scrimmage.load(run).act(np.eye(3, dtype=np.float32))
    assert gym.vector.utils.batch_space(tiny.ACTIONS[name][0], 3).contains(batch)


UNSUPPORTED = (
    spaces.Sequence(spaces.Discrete(2)),
    spaces.Graph(spaces.Discrete(2), None),
    spaces.OneOf([spaces.Discrete(2)]),
)


@pytest.mark.parametrize(
    ("space", "what"),
    [(spaces.Text(5), "action"), *((space, what) for space in UNSUPPORTED for what in ("observation", "action"))],
    ids=lambda own: own if isinstance(own, str) else type(own).__name__,
)
def test_unsupported_spaces_are_refused_by_name(space, what):
    env = type("Odd", (tiny.Cue,), {f"{what}_space": spaces.Dict({"inner": spaces.Tuple([space])})})
    with pytest.raises(InputError, match=re.escape(f"{what} space['inner'][0] is a {type(space).__name__}")):
        train(env=env, out="run")
    assert not Path("run").exists()


def test_absurd_spaces_are_refused():
    with pytest.raises(InputError, match="1,000,000,000,000 options"):
        train(env=type("Vast", (tiny.Cue,), {"action_space": spaces.Discrete(10**12)}))


@pytest.mark.parametrize("source", ["observation", "info", "method"])
@pytest.mark.slow
def test_a_thousand_actions_with_few_legal(source):
    plays_by_hand(learns(tiny.Masked, 4, env_args={"source": source}), tiny.Masked(source), 4)


def test_masks_for_several_choices():
    plays_by_hand(learns(tiny.MaskedPair, 4), tiny.MaskedPair(), 4)


@pytest.mark.slow
def test_masks_hold_with_a_general_network_and_in_random_openings():
    learns(tiny.Masked, 3, env_args={"actions": 20}, lstm=8, opening=1)


def test_acting_without_the_mask_that_training_had_warns():
    agent = scrimmage.load(train(env=tiny.Masked, steps=1))
    with pytest.warns(UserWarning, match="masks"):
        agent.act(np.ones(3))
    with pytest.raises(InputError, match="mask is empty"):
        agent.act(np.ones(3), mask=np.zeros(1000))
    assert agent.act(np.ones((2, 3)), mask=np.eye(1000)[[7, 900]]).tolist() == [7, 900]


def test_a_discrete_observation_must_be_whole():
    agent = scrimmage.load(train(env=tiny.Spaces, env_args={"sees": "discrete with a start"}, steps=1))
    assert agent.act(-6.0) == agent.act(-6)
    with pytest.raises(InputError, match="is not whole"):
        agent.act(-5.5)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("empty mask", "mask is empty.*step 300 of the episode with seed"),
        ("short mask", "has 2 flags, but there are 3"),
        ("additive mask", "holds -inf"),
        ("misnamed mask", "has no 'move'"),
        ("wrong shape", r"observation does not fit its space, Box\(0, 1, \(3,\)"),
        ("old step", "step returned 4 values"),
    ],
)
def test_faults_are_named(fault, message):
    with pytest.raises(InputError, match=message):
        train(env=tiny.Faulty, env_args={"fault": fault})


@pytest.mark.parametrize("memory", [{"lstm": 32}, {"frames": 4}, {"lstm": 16, "frames": 2}], ids=str)
@pytest.mark.slow
def test_memory_solves_what_cannot_be_solved_without(memory):
    plays_by_hand(learns(tiny.Recall, 1, **memory), tiny.Recall(), 1)


@pytest.mark.slow
def test_without_memory_recall_stays_at_chance():
    assert scrimmage.evaluate(train(env=tiny.Recall, steps=30_000), episodes=300).mean < 0.45


@pytest.mark.parametrize(("env", "best"), [(tiny.Reusing, 4), (tiny.GlobalDraws, 50), (tiny.Sharing, 4)])
@pytest.mark.slow
def test_awkward_environments(env, best):
    assert learns(env, best).exact


@pytest.mark.slow
def test_an_environment_that_starts_subprocesses():
    assert learns(tiny.Spawning, 4, workers=2).exact


@pytest.mark.slow
def test_an_environment_that_never_ends():
    run = train(env=tiny.Endless, steps=20_000, eval_episodes=1)
    evaluation = scrimmage.evaluate(run, episodes=2)
    assert (evaluation.capped, evaluation.episode_cap, evaluation.length) == (2, 10_000, 10_000)
    assert evaluation.mean >= 9000


@pytest.mark.slow
def test_one_instance_per_process():
    words = "train", "ppo", f"env={TINY}:Single", "steps=20000", "lanes=3"
    inline, pooled = (cli_json(*words, "--workers", n, "--out", n) for n in (0, 2))
    assert inline["exact"]
    assert inline["digest"] == pooled["digest"]
    assert cli_json("eval", "2", "--episodes", 10)["mean"] >= 45


@pytest.mark.slow
def test_a_job_longer_than_the_patience_is_not_a_hang_while_it_steps():
    words = f"env={TINY}:Slow", "env_args.seconds=0.25", "envs=1", "horizon=28", "steps=28", "eval_every=0"
    done = cli("train", "ppo", *words, "--workers", 1, "--patience", 6)
    assert "Redoing" not in done.stderr


@pytest.mark.slow
def test_environments_that_exist_only_in_a_script_without_a_main_guard():
    Path("script.py").write_text(textwrap.dedent(f"""
        import sys
        sys.path.append({str(TINY.parent)!r})
        import gymnasium, scrimmage, tiny
        print("ran")
        class Mine(tiny.Cue):
            pass
        gymnasium.register("Mine-v0", Mine)
        for out, env in enumerate([lambda: Mine(), "Mine-v0", "script.py:Mine"]):
            run = scrimmage.train("ppo", env=env, steps=6000, workers=1, out=str(out), quiet=True)
            print(run.digest, scrimmage.evaluate(scrimmage.load(run), episodes=10).mean)
    """))  # fmt: skip
    ran, *results = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True).stdout.splitlines()
    assert ran == "ran"
    assert results == [results[0]] * 3
    assert results[0].endswith(" 4.0")
    assert "Pass it again" in cli("resume", "0", "steps=9000", status=2).stderr


def test_ways_of_naming_an_environment():
    Path("my game.py").write_text(
        f"import sys; sys.path.append({str(TINY.parent)!r})\nimport gymnasium\nfrom tiny import Cue\n"
        "gymnasium.register('Named-v0', Cue)\ndef make(length=4): return Cue(length)\n"
    )
    Path("mine.py").write_text(Path("my game.py").read_text())
    names = "my game.py:make", "mine:make", "mine:Named-v0"
    assert len({cli_json("train", "ppo", f"env={name}", "steps=1", "--workers", 0)["digest"] for name in names}) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "No environment is named"),
        ({"env": "CartPol-v1"}, "Did you mean CartPole-v1"),
        ({"env": "nowhere.py:Env"}, "no file .*nowhere.py"),
        ({"env": "nowhere:Env"}, "No module named 'nowhere'"),
        ({"env": f"{TINY}:Cuee"}, "Did you mean Cue"),
        ({"env": f"{TINY}:Faulty"}, "needs env_args.fault"),
        ({"env": "Pendulum-v1", "env_args": {"gg": 3}}, "takes no env_args.gg. Did you mean g"),
        ({"env": "builtin:cartpole", "env_args": {"g": 3}}, "takes no env_args.g"),
        ({"env": tiny.Cue()}, "Pass a function"),
        ({"env": dict}, "no environment"),
        ({"env": lambda: gym.make_vec("CartPole-v1", 2)}, "vector environment"),
    ],
)
def test_bad_environments(settings, message):
    with pytest.raises(InputError, match=message):
        train(**settings)


def test_training_leaves_the_users_generators_alone():
    np.random.seed(5)
    expected = np.random.random()
    np.random.seed(5)
    train(env=tiny.GlobalDraws, steps=1)
    assert np.random.random() == expected


class Encoder(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(space["cue"].n, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout()
        )
        self.unused = torch.nn.Linear(1, 1)

    def forward(self, observation):
        assert observation["pixels"].shape[1:] == (20, 20, 3)
        return self.layers(observation["cue"])


@pytest.mark.slow
def test_a_users_own_encoder():
    run = learns(tiny.Spaces, 4, env_args={"sees": "image and vector"}, encoder=Encoder, epochs=3)
    plays_by_hand(run, tiny.Spaces(sees="image and vector"), 4)
    with pytest.raises(InputError, match="encoder fails on a batch"):
        train(env=tiny.Cue, encoder=torch.nn.Linear(9, 9))


@pytest.mark.parametrize("settings", [{}, {"different": True}], ids=str)
@pytest.mark.slow
def test_agents_that_join_late_leave_early_or_never_act(settings):
    learns(tiny_zoo.Comings, tiny_zoo.Comings.best, env_args=settings)


@pytest.mark.parametrize("policies", ["team", "agent"])
@pytest.mark.slow
def test_separate_policies_learn_what_a_shared_one_cannot(policies):
    run = learns(tiny_zoo.Comings, tiny_zoo.Comings.best, env_args={"contrary": True}, policies=policies)
    agent = scrimmage.load(run)
    assert (agent.act(1, seat="red_0"), agent.act(1, seat="blue_0")) == (1, 2)
    with pytest.raises(InputError, match="seat="):
        agent.act(1)
    shared = train(env=tiny_zoo.Comings, env_args={"contrary": True}, steps=10_000)
    assert scrimmage.evaluate(shared).mean < 0.8 * tiny_zoo.Comings.best


def test_rewards_that_arrive_on_anothers_turn():
    learns(tiny_zoo.Patience, 1)


def test_a_reward_that_arrives_jobs_after_its_decision():
    learns(tiny_zoo.Patience, 1, env_args={"turns": 9}, envs=128, horizon=4)


class Dropping(tiny_zoo.Patience):
    def step(self, action):
        super().step(action)
        self.agents = [agent for agent in self.agents if not self.terminations[agent]]


class Paying(tiny_zoo.Patience):
    def step(self, action):
        self.rewards = {"asker": 1, "staller": 1}
        super().step(action)


def test_rewards_count_when_agents_get_no_last_turn():
    proper = scrimmage.evaluate("bot:random", env=tiny_zoo.Patience).mean
    assert scrimmage.evaluate("bot:random", env=Dropping).mean == proper > 0.2
    assert scrimmage.evaluate("bot:random", env=Paying, episode_cap=2).mean == 2


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"step": lambda self, actions: ({}, 1.0, {}, {}, {})}, "rewards are a float"),
        ({"step": lambda self, actions: ({}, {}, True, False, {})}, "terminations are a bool"),
        ({"show": lambda self, agents: {agent.upper(): 0 for agent in agents}}, "observations are for 'RED_0'"),
        ({"reset": lambda self, seed: ({}, {})}, "set self.agents"),
        ({"action_space": {}}, "must be methods"),
        (
            {"show": lambda self, agents: {}, "step": lambda self, actions: ({}, {}, {}, {}, {})},
            "No agent has been asked",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_in_parallel_environments_are_named(members, message):
    with pytest.raises(ScrimmageError, match=message):
        train(env=type("Sloppy", (tiny_zoo.Comings,), members), steps=1, envs=1, horizon=2)


def test_different_callables_are_different_runs():
    def maker(length):
        return lambda: tiny.Cue(length)

    envs = maker(2), maker(3), lambda: tiny.Cue(2), lambda: tiny.Cue(3), partial(tiny.Cue, 2), partial(tiny.Cue, 3)
    runs = [train(env=env, steps=1) for env in envs]
    assert len({run.settings["env"] for run in runs}) == 6
    assert train(env=maker(3), steps=1, out=runs[1]) == runs[1]


@pytest.mark.slow
def test_a_central_critic_explains_what_only_another_agent_sees():
    plain, central = (
        rows(train(env=tiny_zoo.Blind, steps=10_000, central_critic=flag))[-1]["loss/explained_variance"]
        for flag in (False, True)
    )
    assert plain < 0.5
    assert central > 0.9


@pytest.mark.parametrize("env", ["mpe2/simple_spread-v4", "mpe2:simple_speaker_listener_v4", "classic/tictactoe_v3"])
@pytest.mark.slow
def test_published_games_train_from_their_ids(env):
    run = train(env=env, steps=500, eval_episodes=2)
    assert run.exact
    assert 500 <= run.steps < 1100


def test_battle_trains_from_its_id():
    run = train(env="magent2/battle-v4", env_args={"map_size": 16, "max_cycles": 20}, steps=1, eval_episodes=1)
    assert run.exact
    assert scrimmage.evaluate(run, against="bot:random", episodes=2).episodes == 2


def test_check_passes_a_good_environment():
    report = cli_json("check", "CartPole-v1")
    assert (report["valid"], report["repeatable"], report["problems"], report["advice"]) == (True, True, [], [])
    assert report["steps_per_second"] > 0
    assert scrimmage.check("builtin:connect4").agents == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("out of bounds", "holds [56], outside its bounds"),
        ("nan reward", "NaN as its reward"),
        ("raise", "melted"),
        ("old step", "4 values"),
        ("sys.exit", "called exit"),
    ],
)
def test_check_finds_problems(fault, message):
    report = cli_json("check", f"{TINY}:Faulty", f"env_args.fault={fault}", "env_args.at=3", status=1)
    assert not report["valid"]
    assert re.search(message, "".join(report["problems"]))


def test_check_gives_advice():
    for after in (0, 100):
        report = scrimmage.check(tiny.Unrepeatable, env_args={"after": after})
        assert not report.repeatable
        assert "self.np_random" in report.advice[0]
    assert "episode_cap" in scrimmage.check(tiny.Endless).advice[0]
    assert "one instance" in scrimmage.check(tiny.Sharing).advice[0]
