"""One digest, whatever the workers and whatever is killed. Nothing is lost to a failure."""

import json
import os
import random
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tiny
from support import (
    TESTS,
    TINY,
    alive,
    children,
    cli,
    cli_json,
    descendants,
    rows,
    start,
    train,
    untimed,
    wait_for_rows,
    wait_until,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import scrimmage
from scrimmage import ScrimmageError

SMALL = "envs=6", "lanes=3", "horizon=20", "epochs=2", "eval_episodes=2"
RECIPES = {
    "compiled": ("cartpole", "steps=200000", "minibatch=1024", "lag=1"),
    "action log": ("ppo", "env=Pendulum-v1", "steps=5000", *SMALL),
    "global generators": ("ppo", f"env={TINY}:GlobalDraws", "env_args.after=30", "steps=5000", *SMALL),
    "own save": ("ppo", f"env={TINY}:Saving", "steps=5000", *SMALL),
    "recurrent": (
        "ppo",
        f"env={TINY}:Recall",
        "env_args.length=33",
        "lstm=8",
        "frames=2",
        "bptt=7",
        "steps=3000",
        *SMALL,
    ),
    "league": (
        *("ppo", "env=builtin:connect4", "opponent=league", "league_size=3", "opening=3", "steps=6000", "lag=1"),
        *("champion_seeds=20", *SMALL, "horizon=9"),
    ),
    "both memories, with priorities": (
        *("dqn", "env=Acrobot-v1", "episode_cap=30", "frames=3", "priority=0.6", "replay=1500", "success_replay=300"),
        *("success_return=-31", "success_window=5", "hidden=16", "learning_starts=200", "target_every=20"),
        *("steps=4000", "envs=6", "lanes=3", "horizon=20", "eval_episodes=2"),
    ),
    "twin critics and drifting noise": (
        *("sac", "env=Pendulum-v1", "episode_cap=30", "hidden=16", "minibatch=16", "replay=900", "learning_starts=200"),
        *("steps=3000", "envs=6", "lanes=3", "horizon=20", "eval_episodes=2", "priority=0.6"),
    ),
    "search in copies of a game with dice": (
        *(
            "alphazero",
            f"env={TESTS}/boards.py:GlobalDice",
            "env_args.players=3",
            "simulations=3",
            "play_simulations=4",
        ),
        *("hidden=8", "minibatch=16", "replay=600", "learning_starts=60", "steps=1200", "envs=6", "lanes=3"),
        *("horizon=5", "eval_episodes=1", "eval_against=bot:mcts:3"),
    ),
    "an averaged policy in OpenSpiel": (
        *("equilibrium", "env=open_spiel/kuhn_poker(players=3)", "steps=12000", "hidden=8", "frames=2", *SMALL),
    ),
    "populations with lives in progress": (
        *(
            "ppo",
            "env=builtin:survival",
            "env_args.cap=6",
            "env_args.side=12",
            "populations=2",
            "hidden=8",
            "steps=12000",
        ),
        *("compute=gradients", "whole_lives=60", "life_cap=40", "expert=bot:fighter", "imitation=0.3"),
        *("envs=3", "lanes=3", "horizon=8", "eval_episodes=1", "episode_cap=300"),
    ),
    "search, reanalysis and offline updates": (
        *("efficientzero", "env=Pendulum-v1", "episode_cap=20", "frames=2", "latent=8", "width=8", "value_prefix=4"),
        *("simulations=3", "minibatch=8", "unroll=2", "prefix_steps=2", "replay=150", "priority=1"),
        *("learning_starts=50", "steps=640"),
        *("updates_per_step=0.125", "offline_updates=6", "updates_per_job=2", "self_play_every=4", "reanalyse_every=8"),
        *("search_value_after=20", "recent_steps=40", "reanalyse=0.75", "lanes=2", "horizon=8", "eval_episodes=1"),
    ),
    "mahjong, offline and then against its champion": (
        *("mortal", "env_args.length=east", "steps=1800", "offline_steps=900", "envs=3", "lanes=3", "horizon=60"),
        *("eval_every=0", "keep_games=1"),
    ),
    "emulator": (
        *("tennis", "steps=900", "envs=2", "horizon=15", "learning_starts=100", "minibatch=16", "replay=400"),
        *("success_reward=-2", "eval_every=0"),
    ),
    "recurrent league on PettingZoo": (
        *("ppo", "env=classic/tictactoe-v3", "opponent=league", "lstm=8", "central_critic=true", "steps=900"),
        *("champion_seeds=20", *SMALL, "horizon=5"),
    ),
}


def outcome(run):
    info = scrimmage.info(run)
    assert (info.status, info.exact) == ("finished", True)
    kept = [path.read_bytes() for pattern in ("lives.csv", "games/*") for path in sorted(Path(run).glob(pattern))]
    return info.digest, info.best, info.steps, info.updates, kept, untimed(run)


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.slow
def test_one_result_for_any_workers_and_any_kills(name):
    words = "train", *RECIPES[name]
    cli(*words, "--workers", 0, "--out", "calm")
    expected = outcome("calm")
    cli(*words, "--workers", 3, "--out", "three")
    assert outcome("three") == expected

    # With a checkpoint after every round, a kill often lands inside one.
    chance, total = random.Random(name), len(expected[-1])
    for attempt, workers in enumerate((1, 2), 1):
        process = start(
            *words, "--workers", workers, "--out", "killed", "--checkpoint-every", 0.03 * (attempt % 2 == 0)
        )
        wait_for_rows("killed", attempt * total // 3)
        if workers:
            os.kill(chance.choice(children(process.pid)), signal.SIGKILL)
            wait_for_rows("killed", min(len(rows("killed")) + 2, total))
        time.sleep(chance.random() * 0.03)
        family = descendants(process.pid)
        process.kill()
        process.communicate()
        wait_until(lambda family=family: not alive(family), 10)
    cli("resume", "killed", "--workers", 0)
    assert outcome("killed") == expected

    events = EventAccumulator("killed/tensorboard", {"scalars": 0}, purge_orphaned_data=False).Reload()
    name = "loss/gradient_norm"
    logged = [(event.step, event.value) for event in events.Scalars(name)]
    assert logged == [(row["steps"], pytest.approx(row[name], rel=1e-6)) for row in expected[-1] if name in row]
    moments = [(row["steps"], row.get("train/offline_updates", 0)) for row in expected[-1] if name in row]
    assert moments == sorted(set(moments))


QUICK = "train", "cartpole", "steps=40000", "--workers", "0"


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    run = tmp_path_factory.mktemp("calm") / "run"
    cli(*QUICK, "--out", run)
    return outcome(run)


@pytest.mark.slow
def test_kills_between_the_writes_of_a_checkpoint(calm):
    """The process dies just before its n-th rename or removal, for one n after another."""
    script = (
        "import os, sys; from scrimmage.cli.main import main\n"
        "left = int(sys.argv.pop(1))\n"
        "def hook(event, arguments):\n"
        "    global left\n"
        "    if event in ('os.rename', 'os.remove') and 'partial' not in str(arguments[event == 'os.rename']):\n"
        "        if str(arguments[0]).startswith(os.getcwd()) and (left := left - 1) == 0: os._exit(9)\n"
        "sys.addaudithook(hook); main()"
    )
    for count in (1, 2, 3, 5, 8, 11, 14, 17, 21):
        words = [sys.executable, "-c", script, str(count), *QUICK, "--out", "run", "--checkpoint-every", "0"]
        assert subprocess.run(words, capture_output=True).returncode == 9
    cli(*QUICK, "--out", "run")
    assert outcome("run") == calm
    manifests = [json.loads(path.read_text()) for path in Path("run/checkpoints").iterdir()]
    assert len(manifests) == 2
    assert set(os.listdir("run/blobs")) == {name for manifest in manifests for name in manifest["blobs"]}


@pytest.mark.parametrize("settings", [("minibatch=2048",), ("lstm=8", "minibatch=2048", "epochs=1")], ids=str)
@pytest.mark.slow
def test_the_number_of_cores_changes_no_bits(settings):
    words = "train", "cartpole", "steps=6000", *settings, "--workers", 0
    one_core = cli_json(
        *words, "--out", "a", preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    )
    assert one_core["digest"] == cli_json(*words, "--out", "b")["digest"]


def test_seeds_differ():
    assert len({train("cartpole", steps=1, seed=seed).digest for seed in range(3)}) == 3


@pytest.fixture(scope="module")
def calm_pendulum(tmp_path_factory):
    return cli_json("train", *RECIPES["action log"], "--workers", 0, "--out", tmp_path_factory.mktemp("run"))["digest"]


@pytest.mark.parametrize(
    ("number", "status", "workers"), [(signal.SIGINT, 130, 0), (signal.SIGINT, 130, 2), (signal.SIGTERM, 143, 1)]
)
@pytest.mark.slow
def test_a_signal_saves_every_finished_round(calm_pendulum, number, status, workers):
    words = "train", *RECIPES["action log"]
    flags = "--out", "run", "--workers", workers, "--checkpoint-every", 1000
    process = start(*words, *flags, forked=workers < 2, start_new_session=True)
    wait_until(lambda: len(rows("run")) >= 5)
    family = descendants(process.pid)
    os.killpg(process.pid, number)  # as a terminal does
    errors = process.communicate()[1]
    assert "Traceback" not in errors and (number == signal.SIGTERM or "Carry on with: scrimmage resume" in errors)
    assert process.returncode == status
    assert not alive(family)
    info = scrimmage.info("run")
    assert (info.status, info.steps) == ("unfinished", rows("run")[-1]["steps"])
    assert scrimmage.resume("run", workers=0).digest == calm_pendulum


def test_a_second_process_is_refused_and_harms_nothing(calm):
    process = start(*QUICK, "--out", "run", "--checkpoint-every", 0)
    wait_until(lambda: rows("run"))
    process.send_signal(signal.SIGSTOP)
    for words in ((*QUICK, "--out", "run"), ("resume", "run", "steps=1e6")):
        assert "in use" in cli(*words, status=2).stderr
    assert cli_json("info", "run")["status"] == "unfinished"
    process.send_signal(signal.SIGCONT)
    process.communicate()
    assert outcome("run") == calm


@pytest.mark.parametrize("room", [300, 20_000, 60_000])
@pytest.mark.slow
def test_a_full_disk_loses_nothing(calm, room):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    if room > 300:
        process = start(*QUICK, "--out", "run", "--checkpoint-every", 0)
        wait_until(lambda: len(rows("run")) >= 2)
        process.terminate()
        process.communicate()
    before = scrimmage.info("run").steps if room > 300 else None
    message = cli(*QUICK, "--out", "run", "--checkpoint-every", 0, status=1, preexec_fn=fill).stderr
    assert "Cannot write the run" in message
    assert "Traceback" not in message
    assert not list(Path().rglob("*.partial"))
    assert before is None or scrimmage.info("run").steps == before
    cli(*QUICK, "--out", "run")
    assert outcome("run") == calm


@pytest.mark.parametrize("harm", ["flip", "truncate", "remove", "manifest"])
@pytest.mark.slow
def test_damage_is_named_and_the_checkpoint_before_is_used(calm, harm):
    cli(*QUICK, "--out", "run")
    newest = max(Path("run/checkpoints").iterdir())
    victim = newest if harm == "manifest" else Path("run/blobs", json.loads(newest.read_text())["summary"]["latest"])
    data = victim.read_bytes()
    victim.write_bytes(data[:100] if harm == "truncate" else data[:-20] + bytes([data[-20] ^ 1]) + data[-19:])
    if harm == "remove":
        victim.unlink()
    assert victim.name in cli("info", "run").stderr
    assert victim.name in cli("resume", "run").stderr
    assert "warning" not in cli("info", "run").stderr
    assert outcome("run") == calm


def test_with_no_sound_checkpoint_nothing_is_touched_and_the_settings_redo_the_run(calm):
    cli(*QUICK, "--out", "run")
    for blob in Path("run/blobs").iterdir():
        blob.write_bytes(b"")
    before = sorted(Path("run").rglob("*")), rows("run")
    assert "No checkpoint is sound" in cli("resume", "run", status=1).stderr
    assert (sorted(Path("run").rglob("*")), rows("run")) == before
    cli("train", "run/settings.toml", "--out", "again")
    assert outcome("again") == calm


def test_more_steps_are_recorded_with_their_round_and_survive_a_fallback():
    train("cartpole", steps=4096, out="run")
    longer = scrimmage.resume("run", steps=8192, workers=0, quiet=True)
    assert [(change["round"], change["steps"]) for change in longer.history] == [(0, 4096), (3, 8192)]
    max(Path("run/checkpoints").iterdir()).write_text("")
    assert scrimmage.resume("run", workers=0, quiet=True).digest == longer.digest
    with pytest.raises(scrimmage.InputError, match="already taken 8,192"):
        scrimmage.resume("run", steps=10)


@pytest.mark.slow
def test_without_annealing_an_extended_run_equals_a_longer_one():
    train(env="CartPole-v1", steps=4096, anneal=False, out="run")
    extended = scrimmage.resume("run", steps=8192, workers=0, quiet=True)
    assert extended.digest == train(env="CartPole-v1", steps=8192, anneal=False).digest


def test_resuming_with_other_code_says_so():
    Path("game.py").write_text(TINY.read_text())
    cli("train", "ppo", "env=game.py:Cue", "steps=1", "--out", "run", "--workers", 0)
    Path("game.py").write_text(TINY.read_text() + "# changed\n")
    assert "game.py was edited" in cli("resume", "run", "steps=4000", "--workers", 0).stderr


def faulty(fault, *more):
    return "train", "ppo", f"env={TINY}:Faulty", f"env_args.fault={fault}", "steps=8000", "eval_every=0", *more


@pytest.mark.parametrize("fault", ["raise", "exit", "segfault", "hang", "hang with the GIL"])
@pytest.mark.slow
def test_a_worker_that_fails_once_is_replaced(fault):
    words = faulty(fault, f"env_args.trigger={Path('trigger').absolute()}")
    expected = cli_json(*words, "--workers", 0)["digest"]
    Path("trigger").touch()
    done = cli(*words, "--workers", 1, "--patience", 5, "--out", "run", "--json")
    assert "Redoing the play job" in done.stderr
    assert json.loads(done.stdout)["digest"] == expected
    assert fault == "exit" or fault == "raise" or re.search(r'tiny.py", line \d+ in step', done.stderr)


@pytest.mark.slow
def test_a_frozen_worker_is_replaced(calm_pendulum):
    words = "train", *RECIPES["action log"]
    process = start(*words, "--workers", 1, "--patience", 5, "--out", "run")
    wait_until(lambda: len(rows("run")) >= 20)
    os.kill(children(process.pid)[0], signal.SIGSTOP)
    assert "hung for 5 s" in process.communicate()[1]
    assert scrimmage.info("run").digest == calm_pendulum


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.slow
def test_a_job_that_keeps_failing_shows_the_environments_traceback(workers):
    trigger = Path("trigger").absolute()
    trigger.touch()
    words = faulty("raise", f"env_args.trigger={trigger}", "env_args.lasting=true")
    message = cli(*words, "--workers", workers, "--out", "run", status=1).stderr
    assert re.search(
        r'Traceback.*:\n  File ".*tiny.py", line \d+, in step\n.*\nZeroDivisionError: the reactor', message
    )
    assert scrimmage.info("run").steps == 4096
    trigger.unlink()
    assert cli_json("resume", "run", "--workers", 0)["digest"] == cli_json(*words, "--workers", 0)["digest"]


@pytest.mark.slow
def test_a_worker_that_keeps_dying_stops_the_run():
    assert "exit status 3" in cli(*faulty("exit"), "--workers", 1, status=1).stderr


@pytest.mark.parametrize(
    "env", [(f"env={TINY}:Spawning",), faulty("hang with the GIL", "env_args.at=255")[2:]], ids=str
)
@pytest.mark.slow
def test_workers_and_their_children_die_with_the_learner(env):
    process = start("train", "ppo", *env, "--workers", 2, "--out", "run")
    wait_until(lambda: rows("run"))
    time.sleep(0.3)
    family = descendants(process.pid)
    assert len(family) >= 2
    process.kill()
    wait_until(lambda: not alive(family), 5)
    process.communicate()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan observation", r"NaN as its observation\[1\]"),
        ("nan reward", "NaN as its reward"),
        ("infinite reward", "infinite value as its reward"),
    ],
)
def test_nan_from_the_environment(fault, message):
    with pytest.raises(ScrimmageError, match=f"lane 0 for round 2: .*{message}.* step 300 of the episode with seed"):
        train(env=tiny.Faulty, env_args={"fault": fault}, steps=8000, out="run")
    assert scrimmage.info("run").steps == 4096
    assert scrimmage.load("run").act([0, 1, 0]) == 1


@pytest.mark.parametrize("lstm", [0, 4])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_from_the_loss(lstm):
    with pytest.raises(ScrimmageError, match=r"In round 0: NaN .* in the loss .* of update \d"):
        train(env="Pendulum-v1", learning_rate=1e30, activation="relu", lstm=lstm, out="run")
    assert scrimmage.evaluate("run", episodes=2).mean < 0


@pytest.mark.slow
def test_an_environment_that_does_not_repeat_trains_but_is_not_exact():
    done = cli("train", "ppo", f"env={TINY}:Unrepeatable", "steps=10000", "--workers", 2, "--json")
    assert done.stderr.count("not exact") == 1
    assert json.loads(done.stdout)["exact"] is False
    assert json.loads(done.stdout)["best"]["score"] == 500


def test_a_failed_restore_goes_on_from_a_new_episode():
    with pytest.raises(ZeroDivisionError):
        train(env=tiny.Unrepeatable, env_args={"after": 100}, steps=3000, out="run", callback=lambda _: 1 / 0)
    assert scrimmage.info("run").exact
    run = scrimmage.resume("run", workers=0, quiet=True)
    assert (run.status, run.steps) == ("finished", 4096) and "was begun anew" in run.inexact


@pytest.mark.slow
def test_a_save_that_does_not_work_is_not_relied_on():
    settings = {"env": tiny.Saving, "env_args": {"forgetful": True}, "anneal": False}
    train(**settings, steps=2048, out="run")
    extended = scrimmage.resume("run", steps=4096, workers=0, quiet=True)
    assert extended.exact
    assert extended.digest == train(**settings, steps=4096).digest
