"""A user's project over time: its environment has faults, is edited, and moves."""

import contextlib
import io
import shutil
from pathlib import Path

import pytest
import tiny
from support import TESTS, TINY, cli, cli_json, train

import scrimmage
from scrimmage import InputError, ScrimmageError

SMALL = "steps=64", "envs=2", "horizon=8", "eval_every=0", "--workers", 0
NIM = (TESTS.parent / "examples/own_game.py").read_text()


@pytest.fixture
def project():
    Path("old/games").mkdir(parents=True)
    shutil.copy(TINY, "old/games/cue.py")
    Path("old/cue.toml").write_text('env = "games/cue.py:Cue"\nenv_args.length = 7')
    with contextlib.chdir("old"):
        cli("train", "cue.toml", *SMALL)
    return Path("old")


@pytest.mark.slow
def test_a_project_that_has_moved_goes_on_as_if_it_had_not(project):
    shutil.copytree("old/runs/cue", "calm")
    expected = cli_json("resume", "calm", "steps=128", "--workers", 0)["digest"]
    project.rename("new")
    shutil.copytree("new/runs/cue", "apart")
    assert "work in its new folder" in cli("resume", "apart", "steps=128", status=2).stderr
    assert scrimmage.info("new/runs/cue").status == "finished"
    assert cli_json("eval", "new/runs/cue", "env=new/games/cue.py:Cue")["length"] == 7
    done = cli("resume", "new/runs/cue", "steps=128", "env=new/games/cue.py:Cue", "--workers", 1)
    assert expected in done.stdout and "not exact" not in done.stderr
    with contextlib.chdir("new"):
        assert cli_json("eval", "runs/cue")["length"] == 7
        assert "new/games/cue.py is used" in cli("reproduce", "runs/cue", "--workers", 0).stderr


def test_a_strangers_missing_file_is_not_looked_for(project, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("someone else").absolute()))
    with contextlib.chdir(project.rename("new")):
        assert "--allow-env" in cli("eval", "runs/cue", status=2).stderr


def test_an_edited_environment_gets_a_new_run(project):
    with contextlib.chdir(project):
        assert "had finished already" in cli("train", "cue.toml", *SMALL, "--out", "runs/cue").stderr
        Path("games/cue.py").write_text(TINY.read_text().replace("action == self.cue", "action != self.cue"))
        assert "cue.py was edited" in cli("train", "cue.toml", *SMALL, "--out", "runs/cue", status=2).stderr
        assert "finished before its environment changed" in cli("resume", "runs/cue").stderr
        assert cli_json("train", "cue.toml", *SMALL)["path"].endswith("cue-2")


def test_arguments_follow_the_same_environment_and_no_other(caplog):
    run = train(env=f"{TINY}:Cue", env_args={"length": 7}, steps=1, envs=1)
    assert scrimmage.evaluate(run, env=tiny.Cue, episodes=1).length == 7 and not caplog.text
    assert scrimmage.evaluate(run, env=lambda: tiny.Cue(), episodes=1).length == 4
    assert "not given the run's env_args: length" in caplog.text


def test_a_class_from_python_is_named_on_the_command_line():
    run = train(env=tiny.Cue, steps=1, envs=1, horizon=8)
    assert cli_json("resume", run.path, "steps=64", f"env={TINY}:Cue", "--workers", 0)["steps"] >= 64


@pytest.mark.parametrize(
    ("right", "wrong", "valid", "message"),
    [
        ("self._accumulate_rewards()", "pass", False, "Call self._accumulate_rewards()"),
        ("if agent != mover", "if agent == mover", True, "player_1 never acted"),
        ("self.agent_selection: -1", "self.agent_selection: 0", True, "set opponent=self"),
    ],
)
@pytest.mark.slow
def test_check_finds_the_usual_faults_of_a_turn_based_game(right, wrong, valid, message):
    faulty = NIM.replace(right, wrong).replace("self.agent_selection: -1", "self.agents[mover == 'player_0']: -1")
    for name, text in (("sound.py", NIM), ("faulty.py", faulty)):
        Path(name).write_text(text)
    sound, found = (scrimmage.check(f"{name}.py:Nim") for name in ("sound", "faulty"))
    assert (sound.valid, sound.advice, found.valid) == (True, [], valid)
    assert message in " ".join(found.problems + found.advice)


def test_moves_are_typed_and_shown_as_the_game_numbers_them(monkeypatch, capsys):
    Path("shifted.py").write_text(
        NIM.replace("Discrete(4)", "Discrete(4, start=10)").replace("-= action", "-= action - 10")
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("11\n" * 13))
    assert scrimmage.play("bot:random", env="shifted.py:Nim").result in ("win", "loss")
    screen = capsys.readouterr().err
    assert "(11 12 13; q quits)" in screen and "player_1 plays 1" in screen and "not a legal move" not in screen


def test_a_failing_environment_shows_its_own_traceback_and_where_it_was():
    class Failing(tiny.Cue):
        def score(self, action):
            return 1 / (self.age - 2)

    with pytest.raises(ScrimmageError, match=r"(?s)in step 3 of the episode with seed \d+.*ZeroDivision") as found:
        scrimmage.evaluate("bot:random", env=Failing)
    assert "probe.py" not in str(found.value)


def test_near_misses_get_the_hint_that_they_need():
    Path("cue.toml").write_text(f"env = '{TINY}:Cue'\n[env_args]\nlength = 7")
    Path("below.toml").write_text(Path("cue.toml").read_text() + "\nsteps = 9")
    assert cli_json("check", "cue.toml")["valid"]
    for words, hint in {
        "train cue.tml": "Did you mean cue.toml",
        "train cue.toml length=5": "Did you mean env_args.length",
        "train below.toml --workers 0": "steps goes above",
        "train dqn cue.toml": "cue.toml algorithm=NAME",
        "train ppo cue.py:Cue": "Did you mean env=cue.py:Cue",
        "eval bot:random episodes=5": "Did you mean --episodes",
    }.items():
        assert hint in cli(*words.split(), status=2).stderr
    with pytest.raises(InputError, match="must be a run, an agent's file"):
        scrimmage.evaluate("bot:alphabeta", against=7)
    with pytest.raises(InputError, match="is a tuple, but must be a dict"):
        scrimmage.load("builtin:connect4").act(({}, {}))
