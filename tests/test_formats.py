"""What any release stored or sent is still read, and what a newer one did is refused."""

import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from store_fixtures import RUNS, scores
from support import TESTS, cli, rows

import scrimmage
from scrimmage import InputError
from scrimmage.core import formats
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job
from scrimmage.engine.executors import wire
from scrimmage.engine.executors.volunteers import messages
from scrimmage.recipes.abroad import Guest
from scrimmage.recipes.catalogue import ALGORITHMS, WORLDS
from scrimmage.recipes.worker import ResultChecker

RELEASES = sorted((TESTS / "stored").iterdir())
LATEST = RELEASES[-1]


def expected(release):
    return json.loads((release / "expected.json").read_text())


def stored_job(release):
    blobs = {path.name: Blob(path.read_bytes()) for path in (release / "wire").glob("?" * 64)}
    return wire.decode((release / "wire/job").read_bytes(), Job, blobs.get), blobs


def test_the_latest_fixtures_have_todays_formats_and_every_algorithm_and_world():
    records = [json.loads(path.read_text()) for path in LATEST.glob("*/run.json")]
    assert {record["settings"]["algorithm"] for record in records} == set(ALGORITHMS)
    assert {record["settings"]["env"] for record in records} >= set(WORLDS)
    assert {record["format"] for record in records} == {formats.RUN}
    assert Blob((LATEST / "ppo.safetensors").read_bytes()).meta["format"] == formats.AGENT
    assert stored_job(LATEST)[0].setup.meta["format"] == formats.WIRE


@pytest.mark.parametrize(("release", "name"), [(own, name) for own in RELEASES for name in expected(own)])
@pytest.mark.slow
def test_a_stored_run_opens_plays_and_resumes(release, name):
    shutil.copytree(release / name, "run")
    then, before, log = expected(release)[name], scrimmage.info("run"), rows("run")
    assert (before.digest, before.status) == (then.pop("digest"), "unfinished")
    assert scores("run") == pytest.approx(then, rel=0.01)
    after = scrimmage.resume("run", workers=0, quiet=True)
    assert after.status == "finished" and after.updates > before.updates > 0
    assert rows("run")[: len(log)] == log != rows("run")


@pytest.mark.parametrize("recipe", ["dqn", "ppo"])
@pytest.mark.slow
def test_the_command_that_began_a_run_carries_it_on_though_the_defaults_have_changed(recipe):
    shutil.copytree(RELEASES[0] / recipe, "run")
    with pytest.raises(InputError, match="keep_normalizers: true there"):
        scrimmage.train(*RUNS[recipe], out="run", keep_normalizers=False)
    run = scrimmage.train(*RUNS[recipe], out="run", workers=0, quiet=True)
    assert run.status == "finished" and not run.settings.get("layer_norm")
    assert run.settings["explore_hold"] == 64 if recipe == "dqn" else run.settings["entropy"] == 0.01


@pytest.mark.parametrize("key", ["init", "fork"])
def test_a_new_run_starts_from_one_whose_layers_are_not_todays(key):
    run = scrimmage.train(*RUNS["dqn"], out="run", workers=0, quiet=True, **{key: RELEASES[0] / "dqn"})
    assert run.updates and not run.settings["layer_norm"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_agent_plays(release):
    assert scrimmage.evaluate(release / "ppo.safetensors", episodes=2).mean == expected(release)["ppo"]["mean"]


def test_a_stored_job_is_done_and_its_stored_result_is_accepted():
    (job, blobs), checker = stored_job(LATEST), ResultChecker({})
    result = messages.unpack_result((LATEST / "wire/result").read_bytes(), blobs, job.most_bytes)
    checker.check_result(job, result)
    assert checker.agrees(job, result, Guest([], "cpu").work(job))


def test_a_newer_run_is_refused_untouched():
    shutil.copytree(LATEST / "dqn", "run")
    Path("run/run.json").write_text(json.dumps({"format": formats.RUN + 1}))
    before = sorted(Path().rglob("*"))
    for command in ("info", "resume", "eval", "reproduce"):
        assert "needs a newer scrimmage" in cli(command, "run", status=2).stderr
    assert sorted(Path().rglob("*")) == before


def test_a_newer_agent_and_a_newer_job_are_refused():
    Path("agent").write_bytes(Blob.of({}, {"format": formats.AGENT + 1}).data)
    with pytest.raises(InputError, match="needs a newer scrimmage"):
        scrimmage.load("agent")
    job, _ = stored_job(LATEST)
    with pytest.raises(InputError, match="needs a newer scrimmage"):
        Guest([], "cpu").work(replace(job, setup=Blob.of({}, job.setup.meta | {"format": formats.WIRE + 1})))
