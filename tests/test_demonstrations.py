"""Recording what was played, and learning from it."""

import io
import json
import tracemalloc
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import tiny
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from support import cli, cli_json, rows, train
from test_curricula import stop_at

import scrimmage
from scrimmage.data import recordings
from scrimmage.nets.distributions import QValues

SMALL = {"steps": 400, "envs": 2, "lanes": 2, "horizon": 20, "hidden": [8], "eval_every": 0}


def balance(observation):
    return int(observation @ [0.1, 0.3, 3, 1] > 0)


def episodes(folder):
    return list(minari.MinariDataset(Path(folder, "data")))


def demonstrate(out="demos", count=12, **options):
    arguments = {"max_episode_steps": 60}
    return scrimmage.record(balance, env="CartPole-v1", env_args=arguments, episodes=count, out=out, **options)


@pytest.mark.parametrize("env", ["CartPole-v1", "Hopper-v5", "Taxi-v4", "MiniGrid-Empty-5x5-v0"])
def test_minari_reads_what_was_played_without_loss(env, monkeypatch):
    found = scrimmage.record("bot:random", env=env, episodes=3, out="mine/played-v1")
    monkeypatch.setenv("MINARI_DATASETS_PATH", "mine")
    data = minari.load_dataset("played-v1")
    assert (data.total_episodes, data.total_steps) == (3, found.steps)
    twin = gymnasium.make(env)
    for episode, about in zip(data, data.storage.get_episode_metadata(range(3)), strict=True):
        steps = [twin.reset(seed=about["seed"]), *map(twin.step, episode.actions)]
        seen, *_, infos = ([step[index] for step in steps] for index in (0, -1))
        if isinstance(episode.observations, dict):
            seen = {key: [own[key] for own in seen] for key in seen[0]}
        np.testing.assert_equal(episode.observations, seen)
        assert [step[1:4] for step in steps[1:]] == list(
            zip(episode.rewards, episode.terminations, episode.truncations, strict=True)
        )
        if "action_mask" in infos[0]:
            np.testing.assert_equal(episode.infos["action_mask"][:-1], [own["action_mask"] for own in infos[:-1]])
    assert train("clone", SMALL, data="played-v1").settings["env"] == env


def test_large_images_are_kept_as_they_were():
    def make():
        return gymnasium.wrappers.TransformObservation(gymnasium.make("CartPole-v1"), lambda _: image, space)

    space = gymnasium.spaces.Box(0, 255, (40, 40, 3), np.uint8, seed=0)
    image = space.sample()
    assert (episodes(scrimmage.record("bot:random", env=make, episodes=1, out="data"))[0].observations == image).all()


def test_each_seat_has_its_own_episodes():
    found = cli_json("record", "bot:alphabeta:2", "--episodes=3", "--out=both")
    lives = episodes("both")
    assert (found["episodes"], found["lives"]) == (3, 6) and sum(own.rewards.sum() for own in lives) == 0
    assert sorted((own.infos["game"][0], own.infos["seat"][0]) for own in lives) == [divmod(n, 2) for n in range(6)]
    assert all((own.infos["action_mask"] == own.observations["action_mask"])[:-1].all() for own in lives)
    assert scrimmage.record("bot:alphabeta:2", against="bot:random", episodes=4, out="one").lives == 4


def test_a_persons_games_are_added_without_what_was_taken_back(monkeypatch):
    for _ in range(2):
        monkeypatch.setattr("sys.stdin", io.StringIO("6\nundo\n" + "0\n1\n2\n3\n4\n5\n6\n" * 6))
        game = scrimmage.play("bot:alphabeta:4", record="mine", seed=1)
    first, second = episodes("mine")
    assert first.actions[:2].tolist() == second.actions[:2].tolist() == [0, 1] and first.rewards[-1] == game.own_return


def test_recording_replaces_nothing_unasked():
    demonstrate(count=2)
    Path("notes").mkdir()
    Path("notes/a.txt").touch()
    for out, complaint in (("demos", "holds a data set already"), ("notes", "is in use")):
        with pytest.raises(scrimmage.InputError, match=complaint):
            demonstrate(out, force=out == "notes")
    assert demonstrate(count=3, force=True) and len(episodes("demos")) == 3
    assert sorted(own.name for own in Path().iterdir()) == ["demos", "notes"]


def test_data_names_no_secret_and_no_code_is_run_for_it():
    scrimmage.record("bot:random", env=tiny.Spaces, episodes=1, out="own")
    with pytest.raises(scrimmage.InputError, match="Say which environment"):
        train("clone", data="own")
    scrimmage.record("bot:random", env=lambda token: tiny.Spaces(), env_args={"token": "hush"}, episodes=1, out="keyed")
    path = Path("keyed/data/metadata.json")
    assert "hush" not in path.read_text()
    path.write_text(json.dumps({key: own for key, own in json.loads(path.read_text()).items() if "space" not in key}))
    with pytest.raises(scrimmage.InputError, match="does not state its spaces"):
        train("clone", data="keyed", env=tiny.Spaces)


@pytest.mark.slow
def test_a_clone_does_as_its_teacher_and_serves_as_init():
    demonstrate(count=40)
    assert (
        "% on held-out episodes"
        in cli("train", "clone", "data=demos", "steps=40000", "--out=run", "--workers=0").stdout
    )
    assert (run := scrimmage.info("run")).accuracy > 0.9 and run.best["score"] == 60
    assert scrimmage.evaluate(train("ppo", env="CartPole-v1", init="run", steps=1), episodes=5).mean > 150


def write_foreign(out, actions, data_format="hdf5"):
    """Each episode has one observation, and always the same action."""
    storage = MinariStorage.new(
        Path(out).absolute(), gymnasium.spaces.Box(-9, 9, (4,)), gymnasium.spaces.Discrete(2), None, data_format
    )
    ends = np.arange(20) == 19
    storage.update_episodes(
        EpisodeBuffer(
            None, 0, None, np.zeros((21, 4), np.float32), np.full(20, own), np.ones(20), ends, ends & False, {}
        )
        for own in actions
    )


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_held_out_episodes_are_not_learned_from(data_format):
    write_foreign("data", [0] * 9 + [1], data_format)
    run = train("clone", SMALL, env="CartPole-v1", data="data", steps=4000)
    assert run.accuracy == 0 and scrimmage.load(run).probabilities(np.zeros(4))[0] > 0.97


@pytest.mark.parametrize("algorithm", ["ppo", "mcq", "dqn", "sac"])
@pytest.mark.slow
def test_learning_from_data_is_exact(algorithm):
    env = "Pendulum-v1" if algorithm == "sac" else "CartPole-v1"
    found = scrimmage.record("bot:random", env=env, episodes=3, out="data")
    settings = SMALL | {"env": env, "data": found}
    settings |= {"learning_starts": 20, "minibatch": 8, "priority": 0.6} if algorithm in ("dqn", "sac") else {}
    settings |= {"offline_steps": 200} if algorithm == "ppo" else {}
    whole = train(algorithm, settings)
    train(algorithm, settings, out="run", callback=stop_at(100))
    assert scrimmage.resume("run", workers=2 * (algorithm == "ppo"), quiet=True).digest == whole.digest
    if algorithm in ("dqn", "sac"):
        assert rows(whole)[-1]["replay/demonstrations"] == found.steps
    else:
        assert [row["train/episodes"] > 0 for row in rows(whole)[:2]] == [False] * 2 and whole.accuracy is not None
        assert any("train/return" in row for row in rows(whole))


def test_changed_data_is_refused():
    demonstrate()
    train("clone", SMALL, data="demos", out="run", callback=stop_at(1))
    demonstrate(seed=1, force=True)
    with pytest.raises(scrimmage.InputError, match="has changed since this run began"):
        scrimmage.resume("run", workers=0)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"env": "Acrobot-v1"}, r"its observation is Box\(.*\(4,\).*, but the environment's is Box\(.*\(6,\)"),
        ({"env": "CartPole-v1", "data": "nothing"}, "There is no data set in nothing"),
    ],
)
@pytest.mark.parametrize("recipe", ["clone", "dqn"])
def test_other_data_is_refused(recipe, settings, complaint):
    demonstrate(count=1)
    with pytest.raises(scrimmage.InputError, match=complaint):
        train(recipe, {"data": "demos"} | settings)


@pytest.mark.slow
def test_ten_times_the_episodes_take_the_same_memory(monkeypatch):
    monkeypatch.setattr(recordings, "KEPT_BYTES", 10**4)
    peaks = []
    for count in (20, 20, 200):
        write_foreign(out := f"data{len(peaks)}", [0] * count)
        tracemalloc.start()
        train("clone", SMALL, env="builtin:cartpole", data=out, steps=4000, horizon=200, epochs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_a_clone_needs_data():
    with pytest.raises(scrimmage.InputError, match="Say what to learn from"):
        scrimmage.train("clone", env="CartPole-v1")


def test_a_run_that_ruins_the_agent_it_started_from_delivers_that_agent():
    options = {"workers": 0, "quiet": True, "eval_every": 4096}
    good = scrimmage.train("cartpole", steps=16_384, out="good", **options)
    ruined = scrimmage.train("cartpole", init=good, steps=8192, learning_rate=1.0, out="ruined", **options)
    assert ruined.best["steps"] == 0 and ruined.best["score"] > 100 > scrimmage.evaluate("ruined:latest").mean


def test_the_margin_pushes_only_where_another_option_is_too_close():
    values = QValues(np.array([2, 3]), np.array([[5, 0, 1, 0.5, 0], [0, 1, 0, 0, 9]], np.float32))
    gradient = values.margin_gradient(np.array([[0, 0], [0, 2]], np.float32), 0.8)
    assert gradient.tolist() == [[0, 0, -1, 1, 0], [-1, 1, 0, 0, 0]]
