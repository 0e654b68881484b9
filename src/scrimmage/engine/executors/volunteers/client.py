"""A volunteer's side: a trainer across the network, as a source of jobs for a pool of local processes."""

import contextlib
import logging
import random
import secrets
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx
import socksio

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError, ScrimmageError
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors import wire
from scrimmage.engine.executors.addresses import is_loopback
from scrimmage.engine.executors.failures import Failure
from scrimmage.engine.executors.job_queue import Takes
from scrimmage.engine.executors.volunteers import messages
from scrimmage.engine.executors.volunteers.tokens import NAME
from scrimmage.engine.store import BLOB_NAME

LEAST_PAUSE, MOST_PAUSE = 0.25, 15.0  # seconds between tries
_UNREACHED = httpx.TransportError, socksio.SOCKSError
MOST_BLOB_BYTES = 2**31  # of all of one job's
SILENCE_SECONDS = 10  # after which a connection is given up, and tried again

log = logging.getLogger("scrimmage")


@dataclass
class _Lease:
    id: str
    beat_seconds: float
    began: float
    last_beat: float


class _GoneError(Exception):
    """The lease has run out, or the run has ended."""


class Trainer:
    def __init__(self, url: str, token: str, authority: str | None) -> None:
        try:
            self.url = httpx.URL(url if "://" in url else f"http://{url}")
            if self.url.scheme not in ("http", "https") or not self.url.host or (self.url.port or 0) > 65535:
                raise ValueError
        except (httpx.InvalidURL, ValueError):
            raise InputError(f"{url!r} is not a trainer's address, such as https://HOST:PORT.") from None
        try:
            trusted = ssl.create_default_context(cafile=authority)
        except OSError as error:
            raise InputError(f"Cannot read the certificate {authority}: {error}.") from None
        remote = not is_loopback(self.url.host)
        if remote and self.url.scheme == "http":
            log.warning("%s is plain HTTP: anyone on the way can read your token.", self.url)
        try:
            self._http = httpx.Client(
                base_url=str(self.url).rstrip("/") + messages.ROUTES,
                headers={"authorization": f"Bearer {token}", "accept-encoding": "identity"},
                verify=trusted,
                trust_env=remote,  # a proxy could not reach this machine's loopback
                timeout=SILENCE_SECONDS,
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
            )
        except (ValueError, httpx.InvalidURL):  # whose message may quote a password
            raise InputError(
                "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. "
                "Write it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT."
            ) from None
        self.session = secrets.token_hex(4)  # tells the trainer nothing about the machine
        self._leases: dict[str, _Lease] = {}
        self._blobs = dict[object, dict[str, Blob]]()  # of each lane's last job and result
        self._lock = threading.Lock()
        self._reached: bool | None = None
        self._warned = False
        self.error: BaseException | None = None
        self.on_accepted: Callable[[Job, Result], None] = lambda *_: None
        self.contribution = messages.Contribution()
        self.closed = False

    def abort(self, error: BaseException) -> None:
        if not self.closed:
            self.error = error
            self.closed = True

    def _request(self, worker: str, method: str, path: str, most: int = 0, body: bytes | None = None) -> httpx.Response:
        """One try. The answer's body is read only up to `most` bytes."""
        with self._http.stream(method, path, content=body, headers={messages.WORKER_HEADER: worker}) as answer:
            data = bytearray()
            most = most if answer.status_code == 200 else 1000
            for chunk in answer.iter_raw():
                data += chunk
                if len(data) > most:
                    if answer.status_code == 200:
                        raise ScrimmageError(f"The trainer sent more than the {most:,} bytes that are allowed.")
                    break
        status = answer.status_code
        reason = data[:200].decode(errors="replace")
        if status == 410:
            self.closed = True
        elif status == 401:
            self.abort(InputError(f"The trainer at {self.url} does not accept the token in SCRIMMAGE_TOKEN."))
        elif status == 403:
            self.abort(ScrimmageError(f"The trainer refuses this worker: {reason}"))
        self._reached = True
        kept = {name: answer.headers.get(name, "") for name in (messages.LEASE_HEADER, messages.LEASE_SECONDS_HEADER)}
        return httpx.Response(status, headers=kept, content=bytes(data))

    def _insist(self, worker: str, method: str, path: str, most: int = 0, body: bytes | None = None) -> httpx.Response:
        """Tries until the trainer answers, which rides out its restarts. The pauses grow with the wait."""
        began = time.monotonic()
        while not self.closed:
            try:
                answer = self._request(worker, method, path, most, body)
                if answer.status_code not in (408, 429) and answer.status_code < 500 and not self.closed:
                    return answer
            except _UNREACHED as error:
                if any(word in str(error) for word in ("CERTIFICATE_VERIFY_FAILED", "WRONG_VERSION_NUMBER")):
                    hint = "For a certificate of its own, add --tls-ca FILE; if it has none, use http://."
                    self.abort(InputError(f"No secure connection to {self.url}: {error}. {hint}"))
                elif self._reached is not False:
                    self._reached = False
                    log.warning("Waiting for the trainer at %s: %s", self.url, str(error) or type(error).__name__)
            pause = min(LEAST_PAUSE + (time.monotonic() - began) / 4, MOST_PAUSE)
            self._pause(pause * random.SystemRandom().uniform(0.5, 1))  # so that a crowd does not come back at once
        raise _GoneError

    def _pause(self, seconds: float) -> None:
        for _ in range(round(seconds / 0.05)):
            time.sleep(0 if self.closed else 0.05)

    def claim(self, worker: str, takes: Takes) -> Job | None:
        self._leases.pop(worker, None)
        with contextlib.suppress(_GoneError):
            answer = self._insist(worker, "POST", "/leases", messages.MOST_JOB_BYTES)
            now = time.monotonic()
            if answer.status_code == 204:
                time.sleep(0.01)
                return None
            if answer.status_code != 200:
                said = f"{answer.status_code} {answer.text!r:.100}"
                raise InputError(f"{self.url} is no trainer of this version: it answered {said}.")
            try:
                if not NAME.fullmatch(id := answer.headers[messages.LEASE_HEADER]) or "." in id:
                    raise ValueError("its lease has no proper name")
                beat = min(float(answer.headers[messages.LEASE_SECONDS_HEADER]) / 4, messages.WAIT_SECONDS)
                self._leases[worker] = _Lease(id, beat, now, now)
                return self._read_job(worker, answer.content)
            except messages.UNREADABLE as error:
                raise ScrimmageError(f"The trainer sent a job that cannot be read: {error!r:.200}") from None
        return None

    def _read_job(self, worker: str, message: bytes) -> Job:
        with self._lock:
            held = {name: blob for blobs in self._blobs.values() for name, blob in blobs.items()}
        used: dict[str, Blob] = {}

        def find(name: Blob | str) -> Blob:
            if not isinstance(name, str) or not BLOB_NAME.fullmatch(name):
                raise ValueError("a blob has no proper name")
            if name not in held:
                room = MOST_BLOB_BYTES - sum(len(blob.data) for blob in used.values())
                if (answer := self._insist(worker, "GET", f"/blobs/{name}", room)).status_code != 200:
                    raise _GoneError
                held[name] = Blob(answer.content)
                if held[name].name != name:
                    raise ValueError("a blob does not match its hash")
                self.contribution.megabytes_fetched += len(answer.content) / 1e6
            return used.setdefault(name, held[name])

        job = wire.decode(message, Job, find)
        self._keep((worker, job.lane), used)
        return job

    def _keep(self, topic: object, blobs: dict[str, Blob]) -> None:
        with self._lock:
            self._blobs.pop(topic, None)
            self._blobs[topic] = blobs
            while len(self._blobs) > 16 * (len(self._leases) + 1):
                del self._blobs[next(iter(self._blobs))]

    def finish(self, worker: str, job: Job, result: Result) -> None:
        lease = self._leases[worker]
        known = messages.pack_job(job)[1]
        self._keep((worker, job.lane), known | {blob.name: blob for blob in result.carry})
        if result.inexact and not self._warned:
            self._warned = True
            log.warning("The trainer may have to redo this computer's work: %s.", result.inexact)
        upload = messages.pack_result(result, known)
        seconds = time.monotonic() - lease.began
        with contextlib.suppress(_GoneError):
            answer = self._insist(worker, "PUT", f"/leases/{lease.id}/result", body=upload)
            with self._lock:
                self.contribution.megabytes_sent += len(upload) / 1e6
                self.contribution.jobs += answer.status_code == 204
                self.contribution.seconds += seconds * (answer.status_code == 204)
                if answer.status_code == 204:
                    self.on_accepted(job, result)
            if answer.status_code not in (204, 404):
                log.warning("The trainer refused a result: %.200s", answer.text)
                self._insist(worker, "POST", f"/leases/{lease.id}/failure")

    def fail(self, worker: str, job: Job, failure: Failure) -> None:
        lease = self._leases.pop(worker)
        if failure.cause == "input":  # this machine can do none of the run's jobs
            self.abort(InputError(failure.text))
        elif not self.closed:
            log.warning("Giving up %s: %s", job, failure.brief())
        if failure.cause != "killed":  # after which the next request for a lease frees the job for anyone
            with contextlib.suppress(*_UNREACHED):
                self._request(worker, "POST", f"/leases/{lease.id}/failure")

    def beat(self) -> None:
        """Called often: keeps alive the leases that are due for it."""
        for worker, lease in list(self._leases.items()):
            if time.monotonic() - lease.last_beat > lease.beat_seconds and not self.closed:
                lease.last_beat = time.monotonic()
                with contextlib.suppress(*_UNREACHED):
                    self._request(worker, "POST", f"/leases/{lease.id}/heartbeat")

    def close(self) -> None:
        self._http.close()
