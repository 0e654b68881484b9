"""Whatever is sent to the gateway, it answers 4xx, and the board stays as it was."""

import contextlib
import copy
import os
import socket
import time
import zlib

import httpx
import msgspec
import numpy as np
import pytest
import tiny
import tiny_zoo
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from msgspec.structs import replace
from support import TESTS, wait_until

from scrimmage.core import trees
from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.volunteers import messages
from scrimmage.engine.executors.volunteers.gateway import Gateway
from scrimmage.engine.executors.volunteers.leases import LeaseManager
from scrimmage.engine.executors.volunteers.tokens import BanList
from scrimmage.recipes import files
from scrimmage.recipes.context import Context
from scrimmage.recipes.worker import ResultChecker, Worker, setup_of, training_of

ENVS = {"callable:masked": lambda: tiny.Masked(actions=5), "callable:turns": tiny_zoo.Patience}


class Case:
    """A lane's second job, and its honest result."""

    def __init__(self, env):
        self.settings = files.parse({"env": env, "envs": 2, "lanes": 1, "horizon": 5, "frames": 2, "opening": 0})
        self.job_worker = Worker(ENVS)
        self.findings = self.job_worker.work(
            Job(kind="probe", seed=0, due=0, setup=setup_of(self.settings, None))
        ).metrics["findings"]
        job = replace(self.learner().plan(0)[0], id="0.0", setup=setup_of(self.settings, self.findings))
        self.job = replace(job, carry=self.job_worker.work(job).carry)
        self.result = self.job_worker.work(self.job)

    def learner(self):
        course = training_of(self.settings, Context(self.settings, ENVS), self.findings)
        course.load(None, "cpu")
        return course


@pytest.fixture(scope="module", params=["builtin:cartpole", "builtin:connect4", *ENVS])
def case(request):
    return Case(request.param)


class Site:
    def __init__(self, job_queue, gateway):
        self.job_queue, self.port, self.count = job_queue, int(gateway.url.rpartition(":")[2]), 0
        self.http = httpx.Client(base_url=gateway.url, timeout=20, trust_env=False)

    def call(self, method, path, content=None, **headers):
        own = {"authorization": f"Bearer {os.environ['SCRIMMAGE_TOKEN']}", messages.WORKER_HEADER: f"w{self.count}"}
        return self.http.request(method, path, content=content, headers=own | headers)

    def lease(self, job):
        """As a new worker, of a job that is alone on the board."""
        self.count += 1
        self.job_queue.cancel(job.id)
        self.job_queue.submit(job)
        return "/v1/leases/" + self.call("POST", "/v1/leases").headers[messages.LEASE_HEADER]

    def delivered(self, job):
        return self.job_queue._outcomes.get(job.id, (None, None))[1]


@contextlib.contextmanager
def open_site(lease_seconds):
    with contextlib.closing(JobQueue()) as job_queue:
        gateway = Gateway(
            LeaseManager(job_queue, ResultChecker(ENVS), BanList(TESTS), 0, lease_seconds),
            job_queue,
            "127.0.0.1:0",
            None,
            None,
        )
        job_queue.pools.append(gateway)
        yield Site(job_queue, gateway)


@pytest.fixture(scope="module")
def site():
    with open_site(60) as site:
        yield site


@pytest.fixture(scope="module")
def cartpole():
    return Case("builtin:cartpole")


def packed(case, result=None):
    return messages.pack_result(result or case.result, messages.pack_job(case.job)[1])


def test_an_honest_upload_counts_once(site, case):
    lease = site.lease(case.job)
    agent = case.job.inputs["agent"]
    assert site.call("GET", f"/v1/blobs/{agent.name}").content == agent.data
    assert site.call("PUT", f"{lease}/result", packed(case)).status_code == 204
    first = site.delivered(case.job)
    np.testing.assert_array_equal(first.arrays["reward"], case.result.arrays["reward"])
    assert site.call("PUT", f"{lease}/result", packed(case)).status_code == 204
    assert site.delivered(case.job) is first


@pytest.mark.slow
def test_a_full_learner_tells_workers_to_wait():
    with open_site(60) as site:
        assert site.call("POST", "/v1/leases").status_code == 204


@pytest.mark.slow
def test_a_lease_lives_on_heartbeats_and_is_reissued_without(cartpole):
    with open_site(1.5) as site:
        lease = site.lease(cartpole.job)
        for _ in range(10):
            time.sleep(0.2)
            assert site.call("POST", f"{lease}/heartbeat").status_code == 204
        wait_until(lambda: not site.job_queue.holds("shared/w1", cartpole.job))
        assert site.call("PUT", f"{lease}/result", packed(cartpole)).status_code == 404
        site.count += 1
        assert site.call("POST", "/v1/leases").status_code == 200


text = st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=30)


@settings(max_examples=150)
@given(
    st.sampled_from(["GET", "POST", "PUT", "DELETE"]),
    st.sampled_from(
        ["/", "/v1/blobs/{}", "/v1/leases/{}/result", "/v1/leases/{}/heartbeat", "/v1/leases/{}/failure", "/v2/leases"]
    ),
    text,
    st.binary(max_size=50),
    st.dictionaries(st.sampled_from(["authorization", messages.WORKER_HEADER, "content-type"]), text),
)
def test_any_request(site, cartpole, method, route, name, body, headers):
    site.lease(cartpole.job)
    assert 400 <= site.call(method, route.format("x" + name), body, **headers).status_code < 500
    assert site.job_queue.holds(f"shared/w{site.count}", cartpole.job)


def test_another_workers_lease_and_a_wrong_token_are_refused(site, cartpole):
    lease = site.lease(cartpole.job)
    assert site.call("PUT", f"{lease}/result", packed(cartpole), **{messages.WORKER_HEADER: "other"}).status_code == 404
    assert site.call("PUT", f"{lease}/result", packed(cartpole), authorization="Bearer").status_code in (401, 429)
    assert not site.delivered(cartpole.job)


def test_size_and_rate_are_capped_before_reading(site, cartpole):
    lease = site.lease(cartpole.job)
    assert site.call("PUT", f"{lease}/result", zlib.compress(bytes(10**8))).status_code == 413
    assert site.call("PUT", f"{lease}/result", iter([b"no length"])).status_code == 411
    with socket.create_connection(("127.0.0.1", site.port), 20) as connection:
        headers = f"authorization: Bearer {os.environ['SCRIMMAGE_TOKEN']}\r\n{messages.WORKER_HEADER}: w{site.count}"
        connection.sendall(
            f"PUT {lease}/result HTTP/1.1\r\nhost: x\r\n{headers}\r\ncontent-length: {10**12}\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    with socket.create_connection(("127.0.0.1", site.port), 20) as connection:
        connection.sendall(b"POST /v1/leases HTTP/1.1\r\nendless: " + b"x" * 2**16)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert any(site.call("POST", "/v1/leases/x/heartbeat").status_code == 429 for _ in range(5000))


plain = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
)


@settings(max_examples=100)
@given(st.data())
@pytest.mark.slow
def test_bytes_that_are_no_result(site, cartpole, data):
    honest = packed(cartpole)
    extension = st.builds(
        msgspec.msgpack.Ext, st.integers(0, 4), st.binary(max_size=30) | plain.map(msgspec.msgpack.encode)
    )
    message = st.fixed_dictionaries(
        {}, optional={"arrays": st.dictionaries(text, extension), "carry": st.lists(extension), "metrics": plain}
    )
    upload = data.draw(
        st.binary(max_size=50)
        | st.integers(0, len(honest) - 1).map(lambda length: honest[:length])
        | (
            st.binary() | message.map(msgspec.msgpack.encode) | st.just(b"\x81\xa7metrics\x81\xa1a" + b"\x91" * 50_000)
        ).map(zlib.compress)
    )
    assert site.call("PUT", f"{site.lease(cartpole.job)}/result", upload).status_code in (400, 422)
    assert not site.delivered(cartpole.job)


def spoil(data, named):
    """Changes one of some arrays in one way."""
    name = data.draw(st.sampled_from(sorted(named)))
    array, way = (
        named[name].copy(),
        data.draw(st.sampled_from(["value", "value", "value", "shape", "dtype", "drop", "add"])),
    )
    if way == "value" and array.size:
        array.flat[data.draw(st.integers(0, array.size - 1))] = data.draw(arrays.from_dtype(array.dtype))
    named[name] = array[1:] if way == "shape" else array.astype(np.float16) if way == "dtype" else array
    if way == "drop":
        del named[name]
    if way == "add":
        named["extra"] = array


@settings(max_examples=120)
@given(st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_a_spoilt_result_is_refused_or_harms_neither_the_learner_nor_its_lane(site, case, data):
    result, part = copy.deepcopy(case.result), data.draw(st.integers(-2, len(case.result.carry) - 1))
    if part == -2:
        result.metrics[data.draw(st.sampled_from([*result.metrics, "extra"]))] = data.draw(plain)
    elif part == -1:
        spoil(data, result.arrays)
    else:
        named, meta = result.carry[part].arrays(), result.carry[part].meta
        if isinstance(meta, dict):
            head = trees.unpack(result.carry[part])
            head[data.draw(st.sampled_from(sorted(head)))] = data.draw(
                plain | st.lists(st.integers(-1, 20), min_size=2, max_size=2)
            )
            blob = trees.pack(head)[0]
        else:
            spoil(data, named)
            blob = Blob.of(named, data.draw(st.just(meta) | plain))
        result.carry = (*result.carry[:part], blob, *result.carry[part + 1 :])

    status = site.call("PUT", f"{site.lease(case.job)}/result", packed(case, result)).status_code
    if not (accepted := site.delivered(case.job)):
        assert status == 422
        return
    assert status == 204
    # Finite numbers that are absurdly large are left to the audits, which always pick them.
    numbers = [*accepted.arrays.values(), *(array for blob in accepted.carry for array in blob.arrays().values())]
    if all(np.abs(array).max(initial=0) < 20 for array in numbers if array.dtype.kind == "f"):
        assert case.learner().learn([(case.job, accepted)])["steps"] > 0
        onward = replace(case.job, carry=accepted.carry)
        case.learner().check_result(onward, case.job_worker.work(onward))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("reward", np.nan, "reward is not finite"),
        ("action", 2, "out of range"),
        ("action", 0.5, "out of range"),
        ("mask", False, "illegal by its own mask"),
        ("kind", 0, "continues into nothing"),
        ("row", 99, "row must lie between"),
        ("recalls", 99, "recalls must lie between"),
        ("moves", -1, "out of range"),
    ],
)
def test_ranges_are_checked(site, cartpole, name, value, message):
    result = copy.deepcopy(cartpole.result)
    result.arrays[name][:] = value
    answer = site.call("PUT", f"{site.lease(cartpole.job)}/result", packed(cartpole, result))
    assert answer.status_code == 422
    assert message in answer.text


def test_a_volunteer_checks_the_trainers_carry_as_well(cartpole):
    world = cartpole.job.carry[1].arrays() | {"state": np.zeros((1, 4))}
    with pytest.raises(ValueError, match="state must be float64 of shape"):
        cartpole.learner().check_job(replace(cartpole.job, carry=(cartpole.job.carry[0], Blob.of(world))))
