"""How well the engine keeps workers busy, with jobs that sleep in place of work, and the most that it can take in.

python benchmarks/scaling.py volunteers | confirming | ceiling
tests/offline.sh python benchmarks/scaling.py ray

Simulated volunteers are threads of a second process that speak the real protocol. Each has a token of
its own, which is a trusted one except in the part `confirming`.
"""

import contextlib
import http.client
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors import ray_actor, ray_cluster, wire
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.process import pickled
from scrimmage.engine.executors.volunteers import messages, tokens
from scrimmage.engine.executors.volunteers.gateway import Gateway
from scrimmage.engine.executors.volunteers.leases import LeaseManager
from scrimmage.engine.executors.worker_pool import WorkerPool
from scrimmage.engine.loop import Loop, LoopState
from scrimmage.engine.schedules import Async, Exact, ScheduleState

WEIGHTS = 10_000  # floats, as in the default network


def noise(count):
    return np.random.default_rng(0).random(count, np.float32)


class Training:
    """Publishes new weights every round, and learns nothing."""

    def __init__(self, lanes, lag):
        self.lanes, self.lag = lanes, lag

    def plan(self, round):
        self.weights = Blob.of({"weights": noise(WEIGHTS) + round})
        job = Job(kind="play", seed=0, due=round + self.lag, inputs={"agent": self.weights}, trust="sampled")
        return [replace(job, lane=lane, most_bytes=2**24) for lane in range(self.lanes)]

    def learn(self, done):
        self.results = len(done)

    def agent(self):
        return self.weights


class Sleeper:
    def __init__(self, seconds, floats):
        self.seconds, self.result = seconds, Result(arrays={"data": noise(floats)})

    def work(self, job):
        time.sleep(self.seconds)
        return self.result

    def shown(self, setup):
        return setup

    def check_result(self, job, result):
        assert np.isfinite(result.arrays["data"]).all()

    def close(self):
        pass


def volunteer(port, token, seconds, upload):
    connection, held = http.client.HTTPConnection("127.0.0.1", port), [None]
    headers = {"authorization": f"Bearer {token}", messages.WORKER_HEADER: "worker"}

    def call(method, path, body=None):
        connection.request(method, messages.ROUTES + path, body, headers)
        answer = connection.getresponse()
        return answer, answer.read()

    def fetch(blob_name):
        if not held[0] or held[0].name != blob_name:
            held[0] = Blob(call("GET", f"/blobs/{blob_name}")[1])
        return held[0]

    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            answer, message = call("POST", "/leases")
            if answer.status == 200:
                lease = f"/leases/{answer.headers[messages.LEASE_HEADER]}"
                wire.decode(message, Job, fetch)
                for second in range(int(seconds)):
                    if second and second % 2 == 0:
                        call("POST", f"{lease}/heartbeat")
                    time.sleep(1)
                call("PUT", f"{lease}/result", upload)


def crowd(port, secrets, durations, floats):
    upload = messages.pack_result(Sleeper(0, floats).result, {})
    threads = [
        threading.Thread(target=volunteer, args=(port, *own, upload)) for own in zip(secrets, durations, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def measure(job_queue, lanes, schedule, warm_up, seconds):
    """Results a second, and the trainer's processor time for each, over whole rounds."""
    training = Training(lanes, lag=int(schedule == "exact"))
    loop = Loop(
        training,
        Exact(job_queue, None, ScheduleState()) if schedule == "exact" else Async(job_queue, None, ScheduleState(), 16),
        LoopState(),
    )
    for span in (warm_up, seconds):
        began, used, results = time.perf_counter(), time.process_time(), 0
        while time.perf_counter() - began < span:
            loop.advance()
            results += training.results
    return results / (time.perf_counter() - began), (time.process_time() - used) / results


def with_volunteers(durations, schedule, floats=10_000, warm_up=6, seconds=20, trusted=True):
    with tempfile.TemporaryDirectory() as run, contextlib.closing(JobQueue()) as job_queue:
        os.environ["XDG_CONFIG_HOME"] = run
        secrets = [tokens.issue(f"v{number}", trusted) for number in range(len(durations))]
        lease_manager = LeaseManager(job_queue, Sleeper(0, 0), tokens.BanList(Path(run)), None, 10)
        job_queue.pools.append(gateway := Gateway(lease_manager, job_queue, "127.0.0.1:0", None, None))
        arguments = int(gateway.url.rpartition(":")[2]), secrets, durations, floats
        process = multiprocessing.get_context("spawn").Process(target=crowd, args=arguments)
        process.start()
        try:
            return measure(job_queue, len(durations), schedule, warm_up, seconds)
        finally:
            process.kill()
            process.join()


def with_actors(ray, durations, schedule):
    with contextlib.closing(JobQueue()) as job_queue:
        blob_cache = ray_actor.BlobCache(ray)
        for number, seconds in enumerate(durations):
            group = ray_actor.Group(ray, blob_cache, pickled(Sleeper(seconds, 10_000)), {})
            job_queue.pools.append(WorkerPool(job_queue, partial(ray_actor.Actor, group), [str(number)], 60))
        return measure(job_queue, len(durations), schedule, 20, 20)


def efficiencies(name, count, run):
    uneven = [10 if number % 10 == 5 else 1 for number in range(count)]
    for schedule, durations in (("exact", [1] * count), ("async", uneven), ("exact", uneven)):
        speed, ideal = run(durations, schedule)[0], sum(1 / seconds for seconds in durations)
        print(f"{count} {name}, {durations.count(10)} slow, {schedule}: {speed / ideal:.1%} of the ideal", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["volunteers"]:
            efficiencies("volunteers", 256, with_volunteers)
        case ["confirming"]:
            speed = with_volunteers([1] * 256, "exact", warm_up=10, seconds=30, trusted=False)[0]
            print(f"256 volunteers who confirm each other: {speed / 256:.1%} of the ideal")
        case ["ray"]:
            with ray_cluster.connected("local", 16, 0) as ray:
                efficiencies("actors", 16, partial(with_actors, ray))
        case ["ceiling"]:
            for floats in (250, 25_000, 250_000):
                speed, cost = with_volunteers([0] * 32, "exact", floats, 2, 6)
                pace = f"{speed:,.0f} jobs/s, {speed * floats * 4e-6:,.1f} MB/s"
                print(f"{floats / 250:,.0f} kB results: {pace}, {cost * 1e3:.2f} ms of the trainer's processor each")
        case _:
            sys.exit(__doc__)
