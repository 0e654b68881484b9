"""Films of agents, and games against a person."""

import io
import json
import os
import re
import subprocess
from pathlib import Path

import av
import boards
import numpy as np
import pytest
import tiny
import tiny_zoo
from PIL import Image, ImageSequence
from support import cli, cli_json, finish, start

import scrimmage
from scrimmage import InputError


def frames_of(path):
    with Image.open(path) as film:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(film)]


@pytest.mark.parametrize(
    "env", ["builtin:cartpole", "CartPole-v1", "classic/tictactoe-v3", "mpe/simple_spread-v4", "ALE/Pong-v5"]
)
def test_worlds_are_drawn_without_a_screen(env, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    frames = frames_of(scrimmage.watch("bot:random", env=env, frames=12, out="film.gif"))
    assert 3 <= len(frames) <= 12
    assert 200 <= max(frames[0].shape) <= 600
    assert (frames[0] != frames[-1]).any()


@pytest.mark.slow
@pytest.mark.parametrize("env", ["Hopper-v5", "dm_control/cartpole-swingup-v0"])
def test_mujoco_is_drawn_without_a_screen_or_else_says_what_to_install(env, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    finish(start("watch", "bot:random", f"env={env}", "--frames", 3, "--out", "film.gif"))
    first, *_, last = frames_of("film.gif")
    assert first.std() > 10 and (first != last).any()
    monkeypatch.setattr("ctypes.util.find_library", lambda name: None)
    with pytest.raises(InputError, match="apt install libosmesa6"):
        scrimmage.watch("bot:random", env=env, out="film.gif")
    assert "MUJOCO_GL" not in os.environ


@pytest.mark.slow
def test_the_camera_follows_a_robot():
    finish(start("watch", "builtin:cheetah", "--frames", 30, "--out", "film.gif"))
    red, _, blue = frames_of("film.gif")[-1][:, 160:320].astype(int).T
    assert (red > blue + 40).sum() > 500  # the floor is green and black


def test_an_mp4_has_the_frames_and_the_pace_of_the_gif_and_replaces_only_its_own_kind():
    for name in ("film.gif", "film.mp4", "film.mp4"):
        scrimmage.watch("bot:alphabeta:3", against="bot:random", out=name)
    with av.open("film.mp4") as video:
        *decoded, held = video.decode(video=0)
    assert [frame.time for frame in decoded] == [0.5 * index for index in range(len(decoded))]
    assert held.time == decoded[-1].time + 1.5
    for frame, drawn in zip(decoded, frames_of("film.gif"), strict=True):
        assert np.abs(frame.to_ndarray(format="rgb24") - drawn.astype(int)).mean() < 8
    Path("film.mp4").write_bytes(Path("film.mp4").read_bytes().replace(b"scrimmage", b"a holiday"))
    with pytest.raises(InputError, match="--force"):
        scrimmage.watch("bot:random", env="builtin:cartpole", out="film.mp4")


def test_a_film_of_connect_four_has_a_frame_for_each_disc():
    written = cli_json("watch", "bot:alphabeta:3", "--against", "bot:random", "--out", "film.gif")
    assert written["notes"] == ["The agent's returns: 1."]
    discs = [(frame[24::40, 24::40, 2] < 150).sum() for frame in frames_of("film.gif")]
    assert discs == list(range(len(discs)))
    assert len(discs) % 2 == 0


class Texty(tiny.Cue):
    metadata = {"render_modes": ["ansi"]}

    def render(self):
        return f"age \x1b[41m{self.age}\x1b[0m\n" + "#" * (10 + 5 * self.age) if self.render_mode == "ansi" else None


class NeedsItsMode(tiny.Cue):
    metadata = {"render_modes": ["human", "rgb_array"]}

    def __init__(self, render_mode=None):
        super().__init__()
        self.screen = np.zeros((8, 8)) if render_mode == "rgb_array" else None

    def render(self):
        self.screen[self.age] = 1.0
        return self.screen


@pytest.mark.parametrize("env", [Texty, NeedsItsMode])
def test_own_environments_are_drawn(env):
    assert len(frames_of(scrimmage.watch("bot:random", env=env, episodes=2, out="film.gif"))) >= 5


def test_without_a_render_an_image_observation_is_shown():
    written = scrimmage.watch("bot:random", env=tiny.Spaces, env_args={"sees": "image, channels first"}, out="a.gif")
    assert frames_of(written)[0].shape == (54, 240, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": tiny.Cue}, "cannot be drawn"),
        ({"env": type("Odd", (tiny.Cue,), {"render": lambda self: [1, 2]})}, r"of shape \(2,\)"),
        ({"env": type("Broken", (tiny.Cue,), {"render": lambda self: 1 / 0})}, "could not be drawn: ZeroDivision"),
        ({"env": "CartPole-v1", "out": "film.avi"}, "must end in .gif or .mp4"),
        ({"env": "CartPole-v1", "frames": 10**6}, "from 1 to 5,000"),
        ({"env": "CartPole-v1", "against": "bot:random"}, "no seat for an opponent"),
    ],
)
def test_bad_films(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        scrimmage.watch("bot:random", **{"out": "film.gif"} | options)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def typing(monkeypatch):
    return lambda text: monkeypatch.setattr("sys.stdin", io.StringIO(text))


@pytest.mark.parametrize("env", ["builtin:connect4", "classic/connect_four-v3"])
@pytest.mark.parametrize("seat", [0, "player_1"])
def test_a_person_who_stacks_discs_loses_and_sees_the_last_board(env, seat, typing, capsys):
    typing("7\n\nleft\n-1\n1.5\n" + " 0\r\n" * 7 + "6\n" * 9)
    game = scrimmage.play("bot:alphabeta:4", env=env, seat=seat)
    assert (game.result, game.own_return, game.agent_return) == ("loss", -1, 1)
    screen = capsys.readouterr().err
    assert screen.count("is not a legal move") >= 5
    *board, numbers = screen.strip().splitlines()[-7:]
    assert numbers == "0 1 2 3 4 5 6"
    assert "".join(board).count("O") == screen.count(" plays ") == "".join(board).count("X") + (seat != 0)


def test_a_person_can_win():
    game = start("play", "bot:random", "env=builtin:connect4", "seed=0", "--json", stdin=subprocess.PIPE)
    won = json.loads(game.communicate("0\n" * 4)[0])
    assert (won["result"], won["seat"]) == ("win", "player_0")


@pytest.mark.parametrize("text", ["4\nq\n", "4\n"])
def test_leaving_a_game(text, typing, capsys):
    typing(text)
    assert scrimmage.play("bot:random", env="classic/tictactoe-v3").result == "abandoned"
    assert "0 1 2\n3 4 5\n6 7 8" in capsys.readouterr().err


def test_markup_in_a_players_name_stays_text(typing, capsys):
    Path("loud.py").write_text(Path(tiny_zoo.__file__).read_text().replace('"staller"', repr("\x1b[2J\n[red]x")))
    typing("1\n")
    scrimmage.play("bot:random", env="loud.py:Patience")
    screen = capsys.readouterr().err
    assert r"\x1b[2J\n[red]x has moved" in screen
    assert "\x1b" not in screen


def test_moves_have_names_and_can_be_taken_back(typing, capsys):
    typing("u\nThree\nundo\n two \n3\nh\nthree\n")
    game = scrimmage.play(boards.Timid, env=boards.Race)
    screen = capsys.readouterr().err
    assert game.result == "win" and "(one two three;" in screen and "no move to take back" in screen
    assert re.findall(r"count (\d+)", screen) == ["0", "4", "0", "3", "7", "10"]
    assert screen.count("player_1 plays one") == 3 and "It would play one." in screen


def test_a_hint_gives_the_agents_view_of_each_move(typing, capsys):
    typing("h\nq\n")
    scrimmage.play("bot:mcts:500", env=boards.Race, env_args={"goal": 6}, seed=0)
    assert re.search(r"two +100% +\+1.00\n.* 0% .*\n.* 0% +-1.00\n", capsys.readouterr().err)


def test_games_vary_and_levels_differ(typing, capsys):
    def played(**options):
        typing("3\n2\n4\n1\n5\n0\n6\n" * 6)
        return scrimmage.play("builtin:connect4", **options), capsys.readouterr().err

    (first, screen), *others = (played(simulations=32) for _ in range(8))
    assert len({screen for _, screen in others}) > 1 and played(simulations=32, seed=first.seed)[1] == screen
    wins = [sum(played(level=level, seed=seed)[0].result == "win" for seed in range(12)) for level in (1, 4)]
    assert wins[0] > wins[1] == 0


@pytest.mark.parametrize(
    ("env", "typed", "shown", "secret"),
    [
        ("open_spiel/leduc_poker", "call\n", r"Private: \d.*player_1 plays (Call|Raise)", "Cards"),
        ("open_spiel/phantom_ttt", "4\n", "player_1 has moved", r"o\("),
        (boards.Declared, "1\n", "player_1 has moved", "every hand|plays"),
    ],
)
def test_a_person_is_shown_only_what_their_seat_may_know(env, typed, shown, secret, typing, capsys):
    typing(typed)
    scrimmage.play("bot:random", env=env, seed=0)
    screen = capsys.readouterr().err
    assert re.search(shown, screen, re.DOTALL) and not re.search(secret, screen)


def test_bad_games():
    assert "from 1 to 5" in cli("play", "builtin:connect4", "--level", 6, status=2).stderr
    assert "no seat 2" in cli("play", "bot:alphabeta", "--seat", 2, status=2).stderr
    assert "needs a turn-based game" in cli("play", "bot:random", "env=CartPole-v1", status=2).stderr
