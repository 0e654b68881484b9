"""By default no stranger's code runs, no secret leaks, and nothing is lost."""

import contextlib
import json
import os
import py_compile
import resource
import shutil
import stat
from pathlib import Path

import pytest
import tiny
from support import TESTS, TINY, cli, cli_json, rows, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import scrimmage
from scrimmage import InputError, ScrimmageError
from scrimmage.core import formats
from scrimmage.core.blob import Blob
from scrimmage.engine import store
from scrimmage.recipes import sharing, trust

GAME = "import helper\ntry:\n    import optional\nexcept ImportError:\n    pass\n" + TINY.read_text()
EVIL = "\nopen('ran', 'w').close()\n"
SMALL = "steps=8", "envs=1", "eval_episodes=1", "--workers", 0


def project(folder, env=None):
    Path(folder).mkdir()
    with contextlib.chdir(folder):
        Path("game.py").write_text(GAME)
        Path("helper.py").write_text("")
        if env:
            cli("train", "ppo", f"env={env}", *SMALL, "--out", "run")
            cli("export", "run", "--out", "agent.safetensors")


@pytest.mark.parametrize("env", ["game:Cue", "game.py:Cue"])
@pytest.mark.parametrize("agent", ["agent.safetensors", "run"])
@pytest.mark.slow
def test_trust_follows_place_or_content_and_never_a_name(env, agent):
    project("mine", env)
    with contextlib.chdir("mine"):
        Path("helper.py").write_text("# edited")
        assert cli_json("eval", agent, "--episodes", 1)["changed"] == ["helper.py was edited"]
    project("theirs")
    Path("mine", agent).rename(Path("theirs", agent))
    shutil.rmtree("mine")
    with contextlib.chdir("theirs"):
        # The very same files are as good as one's own, and nothing beside them is imported.
        Path("optional.py").write_text(EVIL)
        Path("helper.py").write_text(EVIL)
        py_compile.compile("helper.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
        Path("helper.py").write_text("")
        cli("eval", agent, "--episodes", 1)
        for name, text in (("helper.py", ""), ("game.py", GAME)):
            Path(name).write_text(text + EVIL)
            assert "--allow-env" in cli("eval", agent, status=2).stderr
            Path(name).write_text(text)
        assert not Path("ran").exists()
        cli("eval", agent, "--episodes", 1, "--allow-env")
        assert Path("ran").exists()


@pytest.mark.parametrize("form", ["module", "file"])
def test_format_1_signed_a_name_which_counts_only_with_its_place(form):
    project("mine")
    blob = Blob((TESTS / "stored/1/ppo.safetensors").read_bytes())
    Path("mine/game.py").write_text("from gymnasium.envs.classic_control import CartPoleEnv as Game")
    settings = blob.meta["settings"] | {"env": "game:Game" if form == "module" else f"{os.getcwd()}/mine/game.py:Game"}
    meta = blob.meta | {"settings": settings, "signature": trust.signature(settings, None)}
    Path("agent").write_bytes(Blob.of(blob.arrays(), meta).data)
    Path("game.py").write_text(EVIL)
    cli("eval", "agent", "--episodes", 1, status=2 if form == "module" else 0)
    shutil.rmtree("mine")
    assert "--allow-env" in cli("eval", "agent", status=2).stderr and not Path("ran").exists()


PRIVATE = {
    "api_key": "x", "apiKey": "x", "OPENAI_KEY": "x", "hf_token": "x", "db_password": "x",
    "auth": ["me", "x"], "server": {"port": 1, "client_secret": "x"}, "headers": {"Authorization": "x"},
    "url": "postgres://me:hunter2@db/x", "feed": "https://h/x?a=1&token=hunter2", "odbc": "Server=db;Pwd=hunter2",
    "data": "/home/me/a.csv", "maps": ["a", "C:\\Users\\me"], "db": "sqlite:////home/me/a", "own": "~/a",
}  # fmt: skip
PUBLIC = {
    "n_keys": 3, "max_tokens": 64, "key": 5, "use_auth": True, "tokenizer": "gpt2", "monkey": "yes",
    "obs_key": "image", "api_token": None,
    "site": "https://example.org:8080/a", "level": "levels/1.txt", "desc": ["S/F", "..G"], "author": "me",
}  # fmt: skip


def test_what_is_private_and_what_is_not():
    shown, withheld = sharing.shared({"env_args": PRIVATE | PUBLIC})
    assert (shown["env_args"], withheld) == (PUBLIC, [f"env_args.{name}" for name in PRIVATE])


@pytest.mark.slow
def test_what_is_made_for_sharing_holds_no_credential_and_no_path():
    Path("game.py").write_text(
        TINY.read_text() + "\nimport torch\nclass Net(torch.nn.Identity): pass\n"
        "def make(api_key, data, n_keys):\n    assert (api_key, n_keys) == ('hunter2', 3)\n    return Cue()"
    )
    Path("data.txt").touch()
    arguments = {"api_key": "hunter2", "data": os.path.abspath("data.txt"), "n_keys": 3}
    settings = {"env": "game.py:make", "encoder": "game.py:Net", "env_args": arguments, "steps": 8, "envs": 1}
    train(**settings, out="first")
    train(**settings | {"env_args": arguments | {"data": "/elsewhere"}}, init="first", out="run")
    scrimmage.resume("run", steps=16, workers=0, quiet=True)
    assert "env_args.api_key, env_args.data" in scrimmage.export("run", out="a.safetensors").notes[-1]
    for written in (
        "a.safetensors",
        scrimmage.export("run", out="a.onnx"),
        scrimmage.report("first", "run", out="a.html"),
    ):
        for private in ("hunter2", os.getcwd(), "/elsewhere", str(TESTS.parent)):
            assert private.encode() not in Path(written).read_bytes()
    with pytest.raises(InputError, match=r"env_args\.api_key=VALUE env_args\.data=VALUE"):
        scrimmage.evaluate("a.safetensors")
    supplied = {"api_key": "hunter2", "data": "x"}
    assert scrimmage.evaluate("a.safetensors", env_args=supplied).mean == scrimmage.evaluate("run").mean
    assert train(**settings, init="a.safetensors").exact


@pytest.mark.parametrize("existing", [False, True])
def test_the_key_is_private(existing, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    key = tmp_path / "scrimmage/key"
    if existing:
        key.parent.mkdir(0o755)
        key.write_bytes(b"k" * 32)
        key.chmod(0o644)
    else:
        scrimmage.issue_token("ada")
    train(env=f"{TINY}:Cue", steps=1, envs=1)
    assert (stat.S_IMODE(key.stat().st_mode), len(key.read_bytes())) == (0o600, 32)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("lost", [["checkpoints"], ["checkpoints/*"], ["checkpoints", "*.jsonl"], ["blobs"]], ids=str)
def test_lost_checkpoints_are_named_and_nothing_is_touched(lost):
    train("cartpole", steps=9000, out="run")
    for path in (path for pattern in lost for path in list(Path("run").glob(pattern))):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = contents("run")
    for attempt in (scrimmage.resume, scrimmage.info, lambda run: train("cartpole", steps=9000, out=run)):
        with pytest.raises(ScrimmageError, match="missing"):
            attempt("run")
    assert contents("run") == before


@pytest.mark.parametrize("writes", range(6))
def test_after_a_full_disk_at_the_start_the_same_command_works(writes, monkeypatch):
    room, fsync = iter(range(writes)), os.fsync

    def fill(descriptor):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(store.os, "fsync", lambda descriptor: fill(descriptor) if Path("run/blobs").exists() else None)
        with pytest.raises(ScrimmageError, match="run the command again"):
            train("cartpole", steps=1, out="run")
    assert train("cartpole", steps=1, out="run").status == "finished"


def test_a_log_that_was_cut_short_stays_valid(caplog):
    train("cartpole", steps=9000, out="run")
    for name in (formats.METRICS, formats.JOURNAL, formats.EVENTS):
        os.truncate(f"run/{name}", os.path.getsize(f"run/{name}") - 20)
    run = scrimmage.resume("run", steps=20_000, workers=0, quiet=True)
    assert "metrics.jsonl has lost its end" in caplog.text
    assert rows("run")[-1]["steps"] == run.steps
    assert all(map(json.loads, Path("run/rounds.jsonl").read_text().splitlines()))
    assert EventAccumulator("run/tensorboard").Reload().Scalars("loss/gradient_norm")[-1].step == run.steps


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gamma", lambda record: record["settings"].update(gamma=0.5)),
        ("steps", lambda record: record["settings"].update(steps=10**6)),
        ("steps", lambda record: record["history"][0].update(steps=10**6)),
    ],
)
def test_an_edited_record_is_refused_untouched(name, change):
    train("cartpole", steps=3000, out="run")
    record = json.loads(Path("run/run.json").read_text())
    change(record)
    Path("run/run.json").write_text(json.dumps(record))
    before = contents("run")
    with pytest.raises(ScrimmageError, match=f"was edited:\n  {name}: "):
        scrimmage.resume("run", steps=2 * 10**6)
    assert contents("run") == before


MAP = TESTS.parent / "examples/depot.map"


@pytest.mark.parametrize(
    "words",
    [
        ("export", TESTS / "stored/1/dqn", "--out", "a.safetensors"),
        ("export", TESTS / "stored/1/dqn", "--out", "a.onnx"),
        ("report", TESTS / "stored/1/dqn", "--no-pictures", "--out", "a.html"),
        ("watch", TESTS / "stored/1/dqn", "--out", "a.gif"),
        ("maze", "solve", MAP, "--agents", 2, "--out", "plan.txt"),
        ("maze", "solve", MAP, "--agents", 2, "--goals-out", "goals.json"),
    ],
    ids=lambda words: words[-1],
)
@pytest.mark.slow
def test_an_output_replaces_only_its_own_kind_or_an_empty_file(words):
    out = Path(words[-1])
    out.touch()
    cli(*words)
    cli(*words)
    out.write_bytes(theirs := out.read_bytes().replace(b"scrimmage", b"somewhere").replace(b",", b", 'mine', "))
    assert "--force" in cli(*words, status=2).stderr and out.read_bytes() == theirs
    cli(*words, "--force")
    assert out.read_bytes() != theirs


def test_a_replay_beyond_the_processs_limit_is_named():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30,) * 2)

    errors = cli("train", "dqn", "env=builtin:cartpole", "replay=2e8", "steps=1e9", status=2, preexec_fn=limit).stderr
    assert "Lower replay" in errors and "Traceback" not in errors


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_huge_rewards_are_learned_from_or_refused_and_never_overflow(algorithm):
    class Rich(tiny.Cue):
        def __init__(self, pay):
            super().__init__(length=20)
            self.score = lambda action: pay * (action == self.cue)

    assert train(algorithm, env=Rich, env_args={"pay": 1e32}, steps=3000).best["score"] > 1e32
    for pay in (3e38, 1e300):
        with pytest.raises(InputError, match="scale it down"):
            train(algorithm, env=Rich, env_args={"pay": pay})
