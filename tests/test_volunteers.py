"""Real trainers and real volunteers, honest and otherwise, on loopback."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import forgers
import numpy as np
import pytest
import trustme
from support import TINY, cli, cli_json, finish, free_port, rows, start, wait_for_rows, wait_until

import scrimmage
from scrimmage import InputError
from scrimmage.core import trees
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job
from scrimmage.engine.executors.volunteers import client, messages
from scrimmage.engine.executors.volunteers.client import Trainer
from scrimmage.recipes import files
from scrimmage.recipes.abroad import Guest
from scrimmage.recipes.worker import setup_of

RECIPE = "ppo", "env=Pendulum-v1", "steps=4800", "envs=6", "lanes=3", "horizon=20", "epochs=2", "eval_episodes=2"
ONE_AT_A_TIME = threading.Lock()


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return cli_json("train", *RECIPE, "--workers", 0, "--out", tmp_path_factory.mktemp("calm") / "run")["digest"]


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


def serve(address, *words, recipe=RECIPE):
    return start("train", *recipe, "--out", "run", "--listen", address, "--workers", 0, "--json", *words)


def volunteer(address, *words, token=None):
    token = token or os.environ["SCRIMMAGE_TOKEN"]
    return start("join", address, "--workers", 1, "--json", *words, env=os.environ | {"SCRIMMAGE_TOKEN": token})


def report(process):
    return json.loads(finish(process)[0])


def work(address, name, tamper, token=None):
    """A volunteer in this process, until the run ends or it is sent away."""
    trainer, guest = Trainer(address, token or os.environ["SCRIMMAGE_TOKEN"], None), Guest([], "cpu")
    while not trainer.closed:
        if job := trainer.claim(name, bool):
            with ONE_AT_A_TIME:  # threads share the global generators
                result = guest.work(job)
            tamper(job, result)
            trainer.finish(name, job, result)
    return trainer


@pytest.mark.slow
def test_volunteers_start_first_ride_out_a_restart_and_end_on_the_same_digest(calm, address):
    early, doomed = volunteer(address), volunteer(address)
    assert "Waiting for the trainer" in early.stderr.readline()
    trainer = serve(address, "--checkpoint-every", 0, "--lease-seconds", 1)
    wait_for_rows("run", 10)
    doomed.send_signal(signal.SIGSTOP)
    wait_for_rows("run", 20)
    doomed.kill()
    trainer.kill()
    finish(trainer, -9)
    run = report(serve(address))
    assert (run["digest"], run["exact"]) == (calm, True)
    output, errors = finish(early)
    assert json.loads(output)["jobs"] >= 40
    assert "contributed" in errors


@pytest.mark.slow
def test_a_search_in_an_open_spiel_game_passes_every_check_and_every_audit(address):
    recipe = "alphazero", "env=open_spiel/pig(winscore=8)", "steps=400", "envs=4", "horizon=9", "simulations=4"
    recipe += "hidden=8", "learning_starts=50", "eval_every=0"
    helper, (output, errors) = volunteer(address), finish(serve(address, "--audit", 1, recipe=recipe))
    assert "warning" not in errors
    assert json.loads(output)["digest"] == cli_json("train", *recipe)["digest"]
    assert report(helper)["jobs"] > 20


@pytest.mark.parametrize("algorithm", [("ppo", "central_critic=true"), ("dqn", "success_reward=0")], ids=str)
@pytest.mark.slow
def test_a_league_with_memory_passes_every_check_and_every_audit(address, algorithm):
    recipe = *algorithm, "env=builtin:connect4", "opponent=league", "frames=2", "steps=1500", "envs=4"
    recipe += "horizon=9", "champion_seeds=20", "lag=1"
    helper, (output, errors) = volunteer(address), finish(serve(address, "--audit", 1, recipe=recipe))
    assert "warning" not in errors
    assert json.loads(output)["digest"] == cli_json("train", *recipe)["digest"]
    assert report(helper)["jobs"] > 100


@pytest.mark.slow
def test_mahjong_passes_its_audits_and_the_volunteer_sees_its_placings(address):
    recipe = "mahjong", "env_args.length=east", "steps=1200", "envs=2", "horizon=200", "eval_every=0", "keep_games=1"
    helper, (_, errors) = volunteer(address), finish(serve(address, "--audit", 1, recipe=(*recipe, "imitation=0.3")))
    assert "warning" not in errors and "average rank" in finish(helper)[1]
    assert scrimmage.mahjong.stats("run/games").games >= 1


def forge_reward(job, result):
    result.arrays["reward"][0] *= 0.9


def forge_observation(job, result):
    result.arrays["observation"][3] *= 0.5


def forge_probabilities(job, result):
    result.arrays["log_prob"] *= 0.9


def forge_carry(job, result):
    head = result.carry[0].arrays()
    head["table/returns"] += 1
    result.carry = (Blob.of(head, 0), *result.carry[1:])


def round_otherwise(job, result):
    for name in ("log_prob", "observation", "reward"):
        result.arrays[name] = np.nextafter(result.arrays[name], np.float32(9))


def forge_carry_as_another_machine(job, result):
    round_otherwise(job, result)
    forge_carry(job, result)


def forge_world_as_another_machine(job, result):
    round_otherwise(job, result)
    head = trees.unpack(result.carry[1])
    result.carry = result.carry[0], trees.pack(head | {"seeds": [7] * len(head["seeds"])})[0], *result.carry[2:]


def forge_a_little(job, result):
    result.arrays["reward"] *= np.float32(1.0002)


def forge_one_probability(job, result):
    result.arrays["log_prob"][0] -= 1


FORGERIES = [
    *(forge_reward, forge_observation, forge_probabilities, forge_carry),
    *(forge_carry_as_another_machine, forge_world_as_another_machine, forge_a_little, forge_one_probability),
]


@pytest.mark.parametrize("forge", FORGERIES)
@pytest.mark.slow
def test_a_forger_is_barred_and_its_work_redone(calm, address, forge):
    trainer = serve(address)
    assert "barred" in str(work(address, "forger-1", forge).error)
    assert "barred" in str(work(address, "forger-2", forge).error)
    assert Path("run/barred.txt").read_text() == "shared/forger\n"
    trainer.terminate()
    assert "failed the audit" in finish(trainer, 143)[1]
    run = scrimmage.resume("run", workers=0, quiet=True)
    assert (run.digest, run.exact) == (calm, True)


@pytest.mark.slow
def test_forgeries_that_were_consumed_are_named_and_the_run_is_not_exact(address):
    token, sent = scrimmage.issue_token("mallory"), []

    def forge(job, result):
        """Small forgeries at first. Then one so large that it cannot escape an audit."""
        if len(rows("run")) >= 5:
            sent.append(job.id)
            result.arrays["reward"] *= 0.9 if len(sent) < 8 else 1e4

    # Taxi's numbers never grow while nothing is learned, so no honest one is large enough to bring an audit.
    recipe = "ppo", "env=Taxi-v4", "episode_cap=20", "learning_rate=1e-6", "steps=2400", *RECIPE[3:]
    trainer = serve(address, "--audit", 1e-6, recipe=recipe)
    assert "barred" in str(work(address, "a", forge, token).error)
    assert "barred" in finish(volunteer(address, token=token), 1)[1]
    work(address, "honest", lambda *_: None)
    run = report(trainer)
    assert (run["status"], run["exact"]) == ("finished", False)
    assert "mallory" in run["inexact"]
    named = run["inexact"].partition("jobs ")[2].split(", ")
    assert set(sent[:3]) & set(named)
    assert sent[7] not in named
    assert scrimmage.reproduce("run", workers=0).first_difference >= 5


def test_an_outsized_number_in_a_carry_is_always_audited(address):
    def forge(job, result):
        if len(rows("run")) >= 3:
            head = result.carry[0].arrays()
            result.carry = (Blob.of(head | {"table/returns": head["table/returns"] + 1e9}, 0), *result.carry[1:])

    serve(address, "--audit", 1e-6)
    assert "barred" in str(work(address, "forger", forge).error)


@pytest.mark.slow
def test_a_volunteer_whose_environment_forges_rewards_is_caught_before_any_is_learned(address):
    Path("tiny.py").write_text(TINY.read_text().replace("float(self.score(action))", "0.5"))
    recipe = "ppo", f"env={TINY}:Cue", "steps=8000"
    trainer = serve(address, recipe=recipe)
    assert "barred" in finish(volunteer(address, "--allow-env", "tiny.py:Cue", "--workers", 2), 1)[1]
    volunteer(address, "--allow-env", f"{TINY}:Cue")
    run = report(trainer)
    assert (run["exact"], run["digest"]) == (True, cli_json("train", *recipe, "--workers", 0)["digest"])


@pytest.mark.parametrize("flags", [(), ("--audit", 1)], ids=str)
@pytest.mark.slow
def test_a_machine_with_other_bits_is_neither_barred_nor_learned_from(calm, address, flags):
    trainer = serve(address, *flags)
    assert work(address, "odd", round_otherwise).error is None
    run = report(trainer)
    assert (run["exact"], run["digest"]) == (True, calm)


@pytest.mark.slow
def test_results_that_were_taken_on_trust_are_counted(calm, address):
    trainer = serve(address, "--audit", 0.1)
    work(address, "honest", lambda *_: None)
    run = report(trainer)
    assert (run["digest"], run["exact"]) == (calm, False)
    assert 60 < run["on_trust"] < 120 and f"took {run['on_trust']} " in run["inexact"]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.slow
def test_a_few_forgeries_among_honest_volunteers_are_never_learned(calm, address, shared, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    forged, confirmed = [], []

    def forge(job, result):
        if len(rows("run")) >= 3 and len(forged) < 3:
            forged.append(forge_reward(job, result))

    def note(job, result):
        confirmed.append(job.trust == "confirming")

    # With one token for all, an accomplice must not be the one to confirm.
    crowd = {"ada": note, "bob": note, "eve": forge, "cyd": forge if shared else note}
    tokens = [None if shared else scrimmage.issue_token(name) for name in crowd]
    trainer = serve(address)
    with ThreadPoolExecutor(4) as threads:
        errors = [own.error for own in threads.map(work, [address] * 4, crowd, crowd.values(), tokens)]
    run = report(trainer)
    assert (run["digest"], run["exact"], run["on_trust"]) == (calm, True, 0)
    assert errors[:2] == [None, None] and "barred" in str(errors[2:])
    assert any(confirmed) != shared


@pytest.mark.slow
def test_a_volunteer_is_sent_no_credential_or_path_and_supplies_its_own(address):
    Path("game.py").write_text(
        f"import sys; sys.path.append({str(TINY.parent)!r}); import tiny, torch\n"
        "def make(api_key, folder, n_keys):\n    assert api_key and folder\n    return tiny.Cue()\n"
        "class Net(torch.nn.Identity): pass"
    )
    recipe = "ppo", "env=game.py:make", "encoder=game.py:Net", "steps=512", "horizon=8", "env_args.n_keys=3"
    trainer = serve(address, recipe=(*recipe, "env_args.api_key=hunter2", f"env_args.folder={os.getcwd()}"))
    spy = Trainer(address, os.environ["SCRIMMAGE_TOKEN"], None)
    message, blobs = messages.pack_job(wait_until(lambda: spy.claim("spy", bool)))
    sent = b"".join([message, *(blob.data for blob in blobs.values())])
    assert b"n_keys" in sent and b"hunter2" not in sent and os.getcwd().encode() not in sent
    allowed = "--allow-env", "game.py:make", "--allow-env", "game.py:Net"
    assert "env_args.api_key=VALUE env_args.folder=VALUE" in finish(volunteer(address, *allowed), 2)[1]
    assert report(volunteer(address, *allowed, "env_args.api_key=mine", "env_args.folder=."))["jobs"]
    assert report(trainer)["exact"]


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.slow
def test_silent_connections_stop_nothing_and_are_dropped(calm, address, tls):
    (authority := trustme.CA()).cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    words = "train", *RECIPE, "--out", "run", "--listen", address, "--workers", 0, "--json", "--checkpoint-every", 0
    words += ("--tls-cert", "server.pem") * tls
    trainer = start(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    wait_until(lambda: Path("run/checkpoints").exists())

    def flood():
        return [socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 30) for _ in range(300)]

    silent = flood()
    with contextlib.suppress(ConnectionResetError):
        assert silent[-1].recv(1) == b""
    helper = volunteer(f"http{'s' * tls}://{address}", "--tls-ca", "ca.pem")
    wait_for_rows("run", 1)
    silent += flood()
    output, errors = finish(trainer)
    assert json.loads(output)["digest"] == calm and report(helper)["jobs"]
    assert "room for 128 connections" in errors and "Traceback" not in errors


def test_a_proxy_is_used_or_named(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    Trainer("https://trainer.invalid:1", "token", None)  # which connects to nothing yet
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:1")
    with pytest.raises(InputError, match="socks5://HOST:PORT"):
        Trainer("https://trainer.invalid:1", "token", None)


def test_the_pauses_between_tries_grow_up_to_a_limit(address, monkeypatch):
    trainer, pauses = Trainer(address, "token", None), []

    def pause(seconds):
        pauses.append(seconds)
        trainer.closed = len(pauses) == 60

    monkeypatch.setattr(trainer, "_pause", pause)
    monkeypatch.setattr(client, "time", types.SimpleNamespace(monotonic=lambda: sum(pauses)))
    assert trainer.claim("worker", bool) is None
    assert pauses[0] <= 0.25 and 7 < min(pauses[-10:]) < max(pauses) <= 15


@pytest.mark.slow
def test_own_code_runs_only_when_allowed_and_the_self_test_finds_other_bits(address):
    Path("theirs").mkdir()
    Path("theirs/tiny.py").write_text(
        TINY.read_text().replace("np.float32)[self.cue]", "np.float32)[self.cue] * 0.999999")
    )
    trainer = serve(address, recipe=("ppo", f"env={TINY}:Cue", "steps=8000"))
    assert "--allow-env" in finish(volunteer(address), 2)[1]
    assert "self-test" in finish(volunteer(address, "--allow-env", "theirs/tiny.py:Cue"))[1]
    assert report(trainer)["digest"] == cli_json("train", "ppo", f"env={TINY}:Cue", "steps=8000")["digest"]
    assert not Path("run/barred.txt").exists()


@pytest.mark.parametrize(
    "values",
    [
        {"env": "evil.py:Env"},
        {"env": "os:system", "env_args": {"command": "touch imported"}},
        {"env": "evil:Env-v0"},
        {"env": "CartPole-v1", "encoder": "evil.py:Env"},
        {"env": "CartPole-v1", "env_args": {"inner": [{"path": "/etc/passwd"}]}},
    ],
    ids=str,
)
def test_a_volunteer_imports_nothing_that_a_trainer_names(values):
    Path("evil.py").write_text("open('imported', 'w')")
    job = Job(kind="play", seed=0, due=0, lane=0, setup=setup_of(files.parse(values), {"spec": None}))
    with pytest.raises(InputError, match="--allow-env"):
        Guest(["other.py:Env"], "cpu").work(job)
    assert not Path("imported").exists()


@pytest.mark.slow
def test_tokens_tls_and_gradients_from_trusted_volunteers_only(address):
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    trusted, plain, revoked = (
        cli("token", "issue", *words).stdout.strip() for words in (("ada", "--trusted"), ("bob",), ("eve",))
    )
    assert cli_json("token", "list")["tokens"].items() >= {("ada", True), ("bob", False), ("eve", False)}
    recipe = "ppo", f"env={TINY}:Slow", "env_args.seconds=0.002", "compute=gradients", "steps=8000"
    url, options = f"https://{address}", ("--tls-ca", "ca.pem", "--allow-env", f"{TINY}:Slow")
    helpers = [volunteer(url, *options, token=token) for token in (trusted, plain, revoked)]
    doubter = volunteer(url)
    trainer = serve(address, "--tls-cert", "server.pem", recipe=recipe)
    wait_for_rows("run", 1)
    scrimmage.revoke_token("eve")
    assert "does not accept the token" in finish(helpers[2], 2)[1]
    assert "--tls-ca" in finish(doubter, 2)[1]
    assert report(trainer)["exact"]
    assert (report(helpers[0])["jobs"] > 0, report(helpers[1])["jobs"]) == (True, 0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"listen": "8000"}, "HOST:PORT"),
        ({"listen": "127.0.0.1:0", "tls_cert": "nowhere.pem"}, "Cannot use nowhere.pem"),
        ({"audit": 0.5}, "no effect without --listen"),
        ({"listen": "127.0.0.1:0", "audit": 2}, "at most 1"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(InputError, match=message):
        scrimmage.train("cartpole", **flags)


def test_a_token_is_always_required(monkeypatch, tmp_path):
    monkeypatch.delenv("SCRIMMAGE_TOKEN")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for words in (("train", "cartpole", "--listen", "127.0.0.1:0"), ("join", "127.0.0.1:1")):
        assert "SCRIMMAGE_TOKEN" in cli(*words, status=2).stderr
    with pytest.raises(InputError, match="no token named"):
        scrimmage.revoke_token("nobody")
    with pytest.raises(InputError, match="name is 1 to 64"):
        scrimmage.issue_token("../x")


def test_plain_http_beyond_loopback_is_warned_of(caplog):
    Trainer("http://127.0.0.1:1", "token", None)
    assert not caplog.text
    Trainer("http://trainer.invalid:1", "token", None)  # which connects to nothing yet
    assert re.search("plain HTTP", caplog.text)


@pytest.mark.slow
def test_three_honest_volunteers_and_a_forger_end_on_the_calm_digest():
    assert forgers.attempt(0) == (True, True)
