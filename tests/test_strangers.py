"""A stranger's run or agent runs none of its code, writes nowhere outside it, and is refused if it is absurd."""

import json
import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, TINY, cli, train

import scrimmage
from scrimmage import InputError, ScrimmageError
from scrimmage.core import formats, trees
from scrimmage.core.blob import Blob
from scrimmage.engine.checkpoints import _checksum
from scrimmage.engine.folder import RunFolder

STORED = TESTS / "stored/1"
TERABYTE = 2**40


@pytest.fixture
def run():
    return Path(shutil.copytree(STORED / "dqn", "run"))


def resume(run="run"):
    return scrimmage.resume(run, workers=0, quiet=True)


def edit(path, change):
    body = json.loads(path.read_text())
    change(body)
    if body.pop("checksum", None):
        body["checksum"] = _checksum(body)
    path.write_text(json.dumps(body))


def forge(run, change):
    """A changed state, with hashes that are all in order."""
    checkpoints = RunFolder(run).checkpoints
    (state, summary), (honest,) = checkpoints.load(), checkpoints.paths()
    change(state)
    checkpoints.save(state, summary)
    honest.unlink()


@pytest.mark.slow
def test_code_is_imported_only_when_allowed(tmp_path, monkeypatch):
    Path("game.py").write_text(TINY.read_text() + "\nopen('imported', 'w').close()\n")
    cli("train", "ppo", "env=game.py:Cue", "steps=1", "--workers", 0, "--out", "run")
    cli("eval", "run")
    Path("imported").unlink()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "other"))
    for words in ("eval run", "resume run steps=5000", "reproduce run", "watch run --out a.gif", "tournament run run"):
        assert "--allow-env" in cli(*words.split(), status=2).stderr
    for words in ("info run", "report run --out a.html", "export run --out a.safetensors"):
        cli(*words.split())
    assert scrimmage.load("run").act([1, 0, 0]) in range(3)
    assert not Path("imported").exists()
    cli("eval", "run", "--allow-env")
    assert Path("imported").exists()


def test_arguments_that_could_name_a_file_need_trust(tmp_path, monkeypatch):
    train(env="FrozenLake-v1", env_args={"desc": ["SF", ".G"]}, steps=1, eval_every=0, out="run")
    agent = scrimmage.export("run", out="a.safetensors")
    assert scrimmage.evaluate("run", episodes=1) == scrimmage.evaluate(agent, episodes=1)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "other"))
    for attempt in (resume, scrimmage.reproduce, scrimmage.evaluate, lambda _: scrimmage.evaluate(agent)):
        with pytest.raises(InputError, match=r"may name files or code.*--allow-env"):
            attempt("run")
    assert scrimmage.evaluate("run", episodes=1, allow_env=True).episodes == 1


@pytest.mark.parametrize("name", [*formats.WRITTEN_IN_PLACE, "settings.toml", "run.json.partial"])
def test_no_link_leads_a_write_outside(run, name):
    inside, outside = run / name, Path("outside").absolute()
    inside.parent.mkdir(exist_ok=True)
    inside.rename(outside) if inside.exists() else outside.write_text("mine")
    inside.symlink_to(outside)

    def contents():
        return {path: path.read_bytes() for path in (outside, *outside.rglob("*")) if path.is_file()}

    before = contents()
    if name in formats.WRITTEN_IN_PLACE:
        with pytest.raises(InputError, match="is a link"):
            scrimmage.resume(run, steps=200, quiet=True)
    else:
        assert scrimmage.resume(run, steps=200, quiet=True).steps >= 200
    assert contents() == before


def make_endless(path, how):
    if how == "huge":
        os.truncate(path, TERABYTE)  # which takes no room
    else:
        path.unlink()
        os.mkfifo(path) if how == "pipe" else path.symlink_to("/dev/zero")


@pytest.mark.parametrize("how", ["huge", "pipe", "device"])
@pytest.mark.parametrize("pattern", ["run.json", "checkpoints/*", "blobs/*"])
def test_an_endless_file_is_refused_unread(run, pattern, how):
    for path in list(run.glob(pattern)):
        make_endless(path, how)
    for attempt in (scrimmage.info, scrimmage.load, resume):
        with pytest.raises(ScrimmageError, match=r"damaged|missing|GB of memory"):
            attempt(run)


@pytest.mark.parametrize("how", ["huge", "pipe", "device"])
def test_an_endless_log_is_read_as_far_as_it_is_sound(run, how):
    for name in (formats.METRICS, formats.JOURNAL):
        make_endless(run / name, how)
    assert scrimmage.report(run, out="a.html", pictures=False).bytes < 5e6


def test_a_huge_agent_is_refused_unread():
    os.truncate(shutil.copy(STORED / "ppo.safetensors", "padded"), TERABYTE)
    header = json.dumps({"a": {"dtype": "U8", "shape": [TERABYTE], "data_offsets": [0, TERABYTE]}}).encode()
    Path("honest").write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate("honest", 8 + len(header) + TERABYTE)
    for name, message in (("padded", "not what its header says"), ("honest", "GB of memory")):
        with pytest.raises(InputError, match=message):
            scrimmage.load(name)


BOX = {"type": "Box", "shape": [10**6, 10**6], "dtype": "float64", "low": [1], "high": [2]}
CHOICE = {"type": "Choices", "kind": "Discrete", "shape": [], "dtype": "int64", "counts": [10**12], "starts": [0]}


@pytest.mark.parametrize(
    "change",
    [
        {"hidden": [10**9]},
        {"hidden": [16384] * 32},
        {"hidden": [16384] * 32, "lstm": 0},
        {"lstm": 8192},
        {"frames": 10**9},
        {"overview": 10**12},
        {"encoder": "os"},
        {"observation": BOX},
        {"observation": BOX | {"shape": [4], "dtype": "object"}},
        {"observation": CHOICE},
        {"action": BOX | {"dtype": "int8"}},
        {"action": CHOICE},
        {"action": CHOICE | {"counts": [1000]}},
        {"seats": [["agent", 7]]},
        {"populations": 3},
    ],
    ids=str,
)
def test_an_absurd_design_is_refused_before_it_is_built(change):
    blob = Blob((STORED / "ppo.safetensors").read_bytes())
    design = json.loads(blob.meta["design"])
    (network,) = design["networks"]
    for key, value in change.items():
        (network["role"] if key in network["role"] else design if key in ("seats", "populations") else network)[key] = (
            value
        )
    Path("agent").write_bytes(Blob.of(blob.arrays(), blob.meta | {"design": json.dumps(design)}).data)
    with pytest.raises(InputError):
        scrimmage.load("agent")


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record["settings"].update(replay=10**14),
        lambda record: record["settings"].update(envs=2**20, horizon=2**24),
        lambda record: record["settings"].update(hidden=[16384] * 32),
        lambda record: record["settings"].update(env=["a"]),
        lambda record: record["settings"].update(env_args={"a": json.loads("[" * 500 + "]" * 500)}),
        lambda record: record["history"][0].update(device="meta"),
        lambda record: record.update(history=[]),
    ],
)
def test_an_absurd_record_is_refused(run, change):
    edit(run / "run.json", change)
    with pytest.raises(ScrimmageError, match=r"damaged|GB of memory|GiB, over|the limit is"):
        resume()


@pytest.mark.parametrize(
    "change",
    [
        lambda body: body["summary"].update(steps="many"),
        lambda body: body["summary"]["logs"].update({formats.METRICS: -1}),
        lambda body: body.update(state="../run.json"),
        lambda body: body.update(state=body["summary"]["latest"]),
    ],
)
def test_a_false_manifest_is_called_damaged(run, change):
    edit(next(run.glob("checkpoints/*")), change)
    with pytest.raises(ScrimmageError, match=r"damaged|missing"):
        resume()


def overfill_a_column(state):
    *head, world = state["loop"]["schedule"]["carries"][0]
    arrays = {name: array + 100 if array.dtype.kind in "iu" else array for name, array in world.arrays().items()}
    state["loop"]["schedule"]["carries"][0] = *head, Blob.of(arrays)


def seat_an_absent_rival(state):
    head, *rest = state["loop"]["schedule"]["carries"][0]
    arrays = head.arrays()
    arrays["table/rows"][:, 0] = 10**9
    state["loop"]["schedule"]["carries"][0] = Blob.of(arrays, head.meta), *rest


def rename_a_seat(state):
    state["findings"]["spec"]["seats"][0]["name"] = "other"


@pytest.mark.parametrize("change", [overfill_a_column, seat_an_absent_rival, rename_a_seat, dict.popitem])
def test_a_forged_state_never_reaches_a_kernel(change):
    forge(shutil.copytree(STORED / "mcq", "run"), change)
    with pytest.raises(ScrimmageError, match=r"stored state is damaged|other spaces or agents"):
        resume()


def test_a_small_state_cannot_unpack_to_a_large_one():
    blob = Blob.of({"0": np.zeros(2**20, np.uint8)}, {"list": [{"bytes": "0"}] * 200})
    tracemalloc.start()
    try:
        with pytest.raises(KeyError):
            trees.unpack(blob)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
