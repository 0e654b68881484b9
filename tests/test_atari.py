"""The Atari world, against ALE's own environment and against itself."""

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from support import rows, train

import scrimmage
from scrimmage import InputError
from scrimmage.worlds.atari import Atari


def play(env, actions):
    return [(seen.tobytes(), reward, over) for seen, reward, over, *_ in map(env.step, actions)]


def actions(env, count):
    return np.random.default_rng(0).integers(env.action_space.n, size=count)


@pytest.mark.parametrize(("game", "obs_type"), [("tennis", "ram"), ("boxing", "pixels"), ("breakout", "rgb")])
@pytest.mark.slow
def test_an_episode_follows_from_its_seed_and_is_restored_in_another_emulator(game, obs_type):
    one, other = Atari(game, obs_type), Atari(game, obs_type)
    other.reset(seed=5), play(other, actions(other, 100))
    assert (one.reset(seed=1)[0] == other.reset(seed=1)[0]).all()
    for _ in range(8):
        play(one, actions(one, 7))
        other.reset(seed=2), other.restore(one.save())
        other.np_random.bit_generator.state = one.np_random.bit_generator.state
        assert play(one, actions(one, 10)) == play(other, actions(one, 10))


def test_without_stickiness_it_is_ales_own_game():
    ours = Atari("boxing", "ram", repeat_action_probability=0, noop_max=0)
    theirs = gym.make("ALE/Boxing-v5", obs_type="ram", repeat_action_probability=0)
    ours.reset(seed=0), theirs.reset(seed=0)
    theirs.unwrapped.ale.restoreState(ale_py.ALEState(ours.save()[0]))
    played = play(ours, actions(ours, 300))
    assert played == play(theirs, actions(ours, 300))
    assert any(reward for _, reward, _ in played)


def test_a_lost_life_can_end_the_episode():
    envs = [Atari("breakout", "ram", life_ends_episode=flag) for flag in (True, False)]
    ends = [[over for _, _, over in (env.reset(seed=0) and play(env, [1] * 200))].index(True) for env in envs]
    assert 0 < 3 * ends[0] < ends[1]


def test_a_quarter_of_the_frames_repeat_the_action_before():
    env, stuck = Atari("pong", "ram", frameskip=1), 0
    env.reset(seed=0)
    for _ in range(2000):
        before = env.save()[1]
        env.step(2 if before == 0 else 0)
        stuck += env.save()[1] == before
    assert stuck / 2000 == pytest.approx(0.25, abs=0.03)


def test_a_picture_is_the_maximum_of_two_grey_frames_shrunk_by_area():
    env, twin = Atari("space_invaders", repeat_action_probability=0), Atari("space_invaders")
    env.reset(seed=0), play(env, [1] * 50)
    twin.restore(env.save())
    frames = [(twin._ale.act(env._moves[1]), twin._ale.getScreenGrayscale())[1] for _ in range(4)]
    assert (frames[2] != frames[3]).any()
    fine = np.maximum(frames[2], frames[3]).repeat(2, 0).repeat(21, 1)
    assert np.abs(env.step(1)[0] - fine.reshape(84, 5, 84, 40).mean((1, 3))).max() <= 0.5


def test_a_crop_keeps_the_playing_area():
    env = Atari("boxing", frameskip=1, crop=True)
    picture = env.reset(seed=0)[0]
    fine = env._ale.getScreenGrayscale()[34:194].repeat(21, 0).repeat(21, 1)
    assert np.abs(picture - fine.reshape(84, 40, 84, 40).mean((1, 3))).max() <= 0.5


@pytest.mark.slow
def test_points_and_length_are_reported_and_never_serving_shows():
    settings = {"env": "ALE/Tennis-v5", "env_args": {"obs_type": "ram"}, "envs": 1, "episode_cap": 400}
    found = scrimmage.evaluate("bot:random", settings, episodes=1)
    assert found.tallies["points_won"] - found.tallies["points_lost"] == found.mean < 0
    idle = train("ppo", settings, only_actions=[0], steps=400, eval_episodes=1, epochs=1)
    last = rows(idle)[-1]
    assert [last[f"eval/{name}"] for name in ("return", "points_won", "points_lost", "length")] == [0, 0, 0, 400]


@pytest.mark.parametrize("recipe", ["tennis", "tennis-ram", "atari-ram", "atari"])
@pytest.mark.slow
def test_recipes_make_updates(recipe):
    small = {"envs": 1, "lanes": 1, "steps": 48, "learning_starts": 32, "replay": 1000, "eval_every": 0}
    run = train(recipe, small, **{"env": "ALE/Pong-v5"} if "atari" in recipe else {})
    assert run.exact
    assert run.updates


def test_the_bundled_agent_wins_in_ales_own_environment():
    env, agent = gym.make("ALE/Tennis-v5", obs_type="ram"), scrimmage.load("builtin:tennis")
    (seen, _), points = env.reset(seed=0), []
    for _ in range(1000):
        seen, reward, *_ = env.step(agent.act(seen))
        points += [reward] if reward else []
    assert sum(points) >= 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"obs_type": "ram", "crop": True}, "crop has no effect"),
        ({"obs_type": "colour"}, "must be pixels, rgb or ram"),
        ({"frameskip": 0}, "from 1 to 1000"),
        ({"repeat_action_probability": "a lot"}, "a number from 0 to 1"),
        ({"mode": 77}, "pong has"),
        ({"frame_skip": 2}, "Did you mean frameskip"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        scrimmage.check("ALE/Pong-v5", env_args=arguments)
