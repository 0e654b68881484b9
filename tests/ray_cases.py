"""Run by test_ray.py, through offline.sh."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import test_combinations
import test_examples
import test_executors
import toy
from support import (
    alive,
    cli,
    cli_json,
    descendants,
    finish,
    free_port,
    rows,
    start,
    started,
    wait_for_rows,
    wait_until,
)

from scrimmage import ScrimmageError
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job
from scrimmage.engine.executors import ray_actor
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.process import pickled
from scrimmage.engine.executors.worker_pool import WorkerPool
from scrimmage.engine.folder import RunFolder
from scrimmage.recipes import files
from scrimmage.recipes.abroad import RemoteWorker
from scrimmage.recipes.worker import setup_of

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through offline.sh"
os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32), PYTHONPATH=os.pathsep.join(sys.path))
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112  (or other tests would starve its workers)

import ray  # noqa: E402  (it reads those when it is imported)
from ray.cluster_utils import Cluster  # noqa: E402
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy  # noqa: E402

NODE = {"node_ip_address": "127.0.0.1", "num_gpus": 0, "object_store_memory": 200 * 2**20, "include_dashboard": False}

# The whole contract, with this module's executor.
globals().update({name: item for name, item in vars(test_executors).items() if name.startswith(("test_", "with_"))})


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=1, resources={"TPU": 0}, **NODE)
        cluster.add_node(num_cpus=1, resources={"TPU": 0}, **NODE)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(scope="module")
def executor(cluster):
    ray.init(cluster.address, _node_ip_address="127.0.0.1")
    group = ray_actor.Group(ray, ray_actor.BlobCache(ray), pickled(toy.Worker()), {"cpu": 0})
    with contextlib.closing(JobQueue()) as job_queue:
        job_queue.pools.append(
            WorkerPool(job_queue, partial(ray_actor.Actor, group), ["a", "b"], test_executors.PATIENCE)
        )
        yield job_queue


def test_weights_cross_the_object_store_once(executor, monkeypatch):
    sizes, put = [], ray.put
    monkeypatch.setattr(ray, "put", lambda data: sizes.append(len(data)) or put(data))
    weights = Blob.of({"w": np.arange(100_000)})
    for lane in range(6):
        executor.submit(toy.job(f"shared {lane}", lane=200 + lane, inputs={"agent": weights}))
    assert all(executor.take([f"shared {lane}"])[1].arrays["w"][-1] == 99_999 for lane in range(6))
    assert sizes == [len(weights.data)]


def test_an_environment_stays_on_its_thread(executor):
    for number in range(8):  # the pulse is asked for meanwhile, on Ray's other thread
        executor.submit(toy.job(f"thread {number}", "sleep", lane=300, seconds=1.2 * (number % 4 == 0), thread=True))
        assert executor.take([f"thread {number}"])[1].metrics["pid"]


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (ray.exceptions.OutOfMemoryError("the node is at 99%"), "ran out of memory.*99%"),
        (ray.exceptions.ObjectStoreFullError("no room"), "^Ray said ObjectStoreFullError"),
        (ray.exceptions.ActorUnavailableError("unplugged", None), "node was lost.*unplugged"),
    ],
)
def test_each_of_rays_errors_is_named_for_what_it_is(error, message):
    assert re.search(message, ray_actor._failure(ray.exceptions, error).brief())


@pytest.mark.parametrize("job_worker", [pickled(toy.Worker()), b"no pickle"], ids=["unschedulable", "broken"])
def test_an_actor_that_cannot_start_ends_the_run(executor, job_worker):
    group = ray_actor.Group(ray, ray_actor.BlobCache(ray), job_worker, {"cpu": 0})
    if job_worker != b"no pickle":
        nowhere = NodeAffinitySchedulingStrategy(ray.NodeID.from_random().hex(), soft=False)
        group.remote = ray.remote(ray_actor._Remote).options(scheduling_strategy=nowhere)
    actor = ray_actor.Actor(group)
    with pytest.raises(ScrimmageError, match="Ray cannot start a worker"):
        wait_until(actor.ready)


def test_a_ray_address(cluster):
    port = free_port()
    server = [sys.executable, "-m", "ray.util.client.server", "--address", cluster.address, "--mode", "legacy"]
    started.append(subprocess.Popen([*server, "--host", "127.0.0.1", "--port", str(port)]))
    wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    words = "train", "ppo", "env=CartPole-v1", "steps=3000"
    assert cli_json(*words, "--ray", f"ray://127.0.0.1:{port}", "--workers", 1)["digest"] == cli_json(*words)["digest"]


GAME = """
import os, time
import gymnasium, helper

def make(log):
    with open(log, "a") as file:
        print(__file__, os.environ.get("RAY_NODE_ID") or os.getppid(), file=file)
    pause = 0.003 * os.path.exists(log + ".slow")
    return gymnasium.wrappers.TransformReward(gymnasium.make(helper.ID), lambda reward: time.sleep(pause) or reward)
"""


def recipe():
    Path("own").mkdir()
    Path("own/game.py").write_text(GAME)
    Path("own/helper.py").write_text("ID = 'Pendulum-v1'")
    small = "steps=7200", "envs=6", "lanes=3", "horizon=20", "epochs=2", "eval_episodes=2"
    return "train", "ppo", "env=own/game.py:make", f"env_args.log={os.path.abspath('made')}", *small


def test_the_users_files_reach_nodes_that_do_not_have_them(executor):
    recipe()
    name = os.path.abspath("own/game.py:make")
    group = ray_actor.Group(ray, ray_actor.BlobCache(ray), pickled(RemoteWorker({name: None}, "cpu")), {"cpu": 0})
    shutil.rmtree("own")
    settings = files.parse({"env": name, "env_args": {"log": os.path.abspath("made")}})
    with contextlib.closing(JobQueue()) as job_queue:
        job_queue.pools.append(WorkerPool(job_queue, partial(ray_actor.Actor, group), ["a"], 60))
        job_queue.submit(Job(id="probe", kind="probe", seed=0, due=0, setup=setup_of(settings, None)))
        assert job_queue.take(["probe"])[1].metrics["findings"]["spec"]["time_limit"] == 200


def test_one_digest_on_two_nodes_and_when_moved_between_all_four_executors(cluster):
    words = recipe()
    calm = cli_json(*words, "--workers", 0, "--out", "calm")["digest"]
    Path("made.slow").touch()

    def stint(*flags):
        process = start(*words, "--out", "moved", "--checkpoint-every", 0, *flags)
        wait_for_rows("moved", len(rows("moved")) + 10)
        return process

    process = stint("--workers", 2)
    process.kill()
    finish(process, -9)

    Path("made").unlink()
    process = stint("--ray", cluster.address)
    while len({line.split()[1] for line in Path("made").read_text().splitlines()}) < 2:  # both nodes
        assert process.poll() is None
        time.sleep(0.1)
    process.terminate()
    finish(process, 143)

    address = f"127.0.0.1:{free_port()}"
    helper, process = (
        start("join", address, f"env_args.log={os.path.abspath('made')}", "--allow-env", "own/game.py:make"),
        stint("--listen", address, "--workers", 0),
    )
    helper.kill()
    process.kill()
    finish(process, -9)
    Path("made.slow").unlink()
    run = cli_json("resume", "moved", "--workers", 0)
    assert (run["digest"], run["exact"]) == (calm, True)


def test_an_own_algorithm_and_a_sweep_run_on_ray(cluster):
    words = "sweep", test_examples.REINFORCE, "env=builtin:cartpole", "steps=4000", "gamma=0.5,0.9", "--seeds", 1
    assert cli_json(*words, "--out", "a", "--ray", cluster.address, "--workers", 1) == cli_json(*words, "--out", "b")


def test_a_sweeps_runs_go_side_by_side_on_nodes_that_share_the_disk_and_the_key(cluster):
    words = "sweep", *recipe()[1:4], "steps=400", "envs=2", "horizon=20", "eval_every=0", "--seeds", 2, "--episodes", 2
    calm = cli_json(*words, "--out", "calm", "--workers", 0)

    def helped_by_actors(out):
        summary = RunFolder(f"{out}/ppo/seed-0").checkpoints.read(dict)
        return any(name.startswith("ray") for name in summary["workers"])

    assert cli_json(*words, "--out", "shared", "--ray", cluster.address) == calm
    assert not helped_by_actors("shared")
    assert cli_json("eval", "shared/ppo/seed-1", "--episodes", 2)["mean"] == calm["rows"][0]["scores"][1]

    other_user = os.environ | {"XDG_CONFIG_HOME": os.path.abspath("config")}
    done = cli(*words, "--out", "apart", "--ray", cluster.address, "--json", env=other_user)
    assert json.loads(done.stdout) == calm
    assert "one after another" in done.stderr
    assert helped_by_actors("apart")


def test_every_algorithm_on_either_schedule(cluster):
    test_combinations.check_rows("Ray", ray=cluster.address, workers=1)


def test_a_lost_node_is_replaced_by_one_that_joins(cluster):
    words, special = ("train", "cartpole", "steps=200000"), {"num_cpus": 2, "resources": {"TPU": 0, "special": 2}}
    node = cluster.add_node(**special, **NODE)
    flags = "--ray", cluster.address, "--resources", "play:special=1,cpu=0.5,actors=2"
    process = start(*words, "--out", "run", "--json", *flags)
    wait_for_rows("run", 3)
    cluster.remove_node(node, allow_graceful=False)
    time.sleep(1)
    stalled = len(rows("run"))
    time.sleep(1)
    assert len(rows("run")) == stalled < 97  # no other node has what play asks for
    cluster.add_node(**special, **NODE)
    assert json.loads(finish(process)[0])["digest"] == cli_json(*words)["digest"]


def test_a_closed_port_and_a_wrong_token_are_clear_errors(cluster):
    assert "No Ray cluster answers" in cli("train", "cartpole", "--ray", f"127.0.0.1:{free_port()}", status=2).stderr
    wrong = os.environ | {"RAY_AUTH_TOKEN": "0" * 64}
    assert "refused the token" in cli("train", "cartpole", "--ray", cluster.address, status=2, env=wrong).stderr
    assert (
        "Did you mean play" in cli("train", "cartpole", "--ray", "local", "--resources", "ply:cpu=1", status=2).stderr
    )


def test_a_ray_that_we_start_has_its_reports_off_and_leaves_nothing_running(tmp_path):
    # Without the switches that offline.sh sets, so that the product has to set them.
    bare = {name: value for name, value in os.environ.items() if not name.startswith("RAY_") or name == "RAY_TMPDIR"}
    words = "train", "cartpole", "steps=1e5", "--ray", "local", "--workers", 1, "--out", "run", "--json"
    process = start(*words, forked=False, env=bare | {"HOME": str(tmp_path)})
    wait_for_rows("run", 1)
    family = descendants(process.pid)
    (head,) = (pid for pid in family if "gcs_server" in Path(f"/proc/{pid}/comm").read_text())
    variables = dict(line.partition("=")[::2] for line in Path(f"/proc/{head}/environ").read_text().split("\0"))
    switches = "RAY_USAGE_STATS_ENABLED", "RAY_USAGE_STATS_REPORT_URL", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    assert [variables[name] for name in switches] == ["0", "off", "0"]
    assert Path(variables["HOME"], "ray_bootstrap_config.yaml").read_text() == "{}"
    assert json.loads(finish(process)[0])["digest"] == cli_json("train", "cartpole", "steps=1e5")["digest"]
    time.sleep(1)
    assert not alive(family)


def test_listening_beyond_loopback_without_tls_is_warned_of():
    """Here, because in this namespace every address is loopback."""
    assert "without TLS" in cli("train", "cartpole", "steps=1", "--listen", "0.0.0.0:0", "--workers", 1).stderr
