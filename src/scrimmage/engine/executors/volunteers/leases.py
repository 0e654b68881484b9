"""The gateway's books: who is there, and which job each has on lease. It lives on the server's event loop."""

import asyncio
import logging
import secrets
import time
from dataclasses import dataclass, field
from functools import lru_cache, partial

from msgspec.structs import replace

from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.volunteers import tokens
from scrimmage.engine.executors.volunteers.audits import Auditor, ResultChecker
from scrimmage.engine.executors.volunteers.messages import WAIT_SECONDS, RefusalError, pack_job, unpack_result

FORGET_SECONDS = 120
START_GAP = 0.0025  # seconds between the first jobs of newcomers
PROBATION = 20  # first results that the trainer redoes itself, after a bar under the same token
SMALL_UPLOAD = 2**16  # bytes, which are checked sooner than they are handed to a thread
REFUSAL_COST = 20  # requests

log = logging.getLogger("scrimmage")


class Bucket:
    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second = per_second
        self._burst = burst
        self._level = burst
        self._time = time.monotonic()

    def spend(self, amount: float = 1) -> bool:
        now = time.monotonic()
        self._level = min(self._level + (now - self._time) * self._per_second, self._burst)
        self._time = now
        allowed = self._level > 0
        self._level -= amount * allowed
        return allowed


@dataclass
class Lease:
    job: Job
    message: bytes
    blobs: dict[str, Blob]
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    uploading: bool = False


@dataclass
class Volunteer:
    name: str  # TOKEN/WORKER
    trusted: bool
    probation: int
    seen: float = 0.0
    requests: Bucket = field(default_factory=lambda: Bucket(1000, 2000))
    lease: Lease | None = None
    counted: str = ""  # its last lease that ended in a result
    delivered: int = 0
    is_new: bool = True
    told: bool = False  # that the run is over


class LeaseManager:
    def __init__(
        self,
        job_queue: JobQueue,
        checker: ResultChecker,
        bans: tokens.BanList,
        audit: float | None,
        lease_seconds: float,
    ) -> None:
        self._job_queue = job_queue
        self._checker = checker
        self._bans = bans
        self.lease_seconds = lease_seconds
        self._shown = lru_cache(4)(checker.shown)
        self._tokens = tokens.Tokens()
        self.auditor = Auditor(job_queue, checker, bans, audit)
        self.volunteers: dict[str, Volunteer] = {}
        self._waiting: dict[str, asyncio.Future[Lease]] = {}
        self._newcomers: dict[str, Bucket] = {}  # by token
        self._guesses = Bucket(20, 100)
        self._dispatch_is_due = False
        self._next_start = 0.0
        self.finished = False

    def identify(self, authorization: str, worker: str) -> Volunteer:
        if not (token := self._tokens.identify(authorization.removeprefix("Bearer "))):
            raise RefusalError(*(401, "The token is not accepted.") if self._guesses.spend() else (429, "Slow down."))
        if not tokens.NAME.fullmatch(worker):
            raise RefusalError(400, "The worker's name must be 1 to 64 letters, digits, dots or dashes.")
        name = f"{token.name}/{worker}"
        self._refuse_if_barred(name)
        if name not in self.volunteers:
            if not self._newcomers.setdefault(token.name, Bucket(20, 2000)).spend():
                raise RefusalError(429, "Too many workers are joining with this token.")
            suspect = any(barred.startswith(f"{token.name}/") for barred in self._bans.names)
            self.volunteers[name] = Volunteer(name, token.trusted, PROBATION * suspect)
        volunteer = self.volunteers[name]
        if not volunteer.requests.spend():
            raise RefusalError(429, "Slow down.")
        volunteer.trusted = token.trusted
        volunteer.seen = time.monotonic()  # any request is a heartbeat
        self._refuse_if_finished(volunteer)
        return volunteer

    def _refuse_if_barred(self, name: str) -> None:
        if self._bans.covers(name):
            raise RefusalError(403, "This volunteer failed an audit, and is barred from the run.")

    def _refuse_if_finished(self, volunteer: Volunteer) -> None:
        if self.finished:
            volunteer.told = True
            self._refuse_if_barred(volunteer.name)  # it may have been barred while it waited for a job
            raise RefusalError(410, "The run has finished.")

    async def lease(self, volunteer: Volunteer) -> Lease | None:
        """None tells it to ask again: the learner has all the results that it can use for now."""
        if volunteer.is_new:
            # Volunteers that start together, as all do after a restart, would stay in step and queue in every round.
            now = time.monotonic()
            volunteer.is_new = False
            self._next_start = min(max(self._next_start + START_GAP, now), now + WAIT_SECONDS)
            await asyncio.sleep(self._next_start - now)
        self._end_lease(volunteer)  # a worker has one job at a time, so it has lost any earlier one
        self._waiting[volunteer.name] = future = asyncio.get_running_loop().create_future()
        self.dispatch_soon()
        try:
            await asyncio.wait([future], timeout=WAIT_SECONDS)
        finally:
            if self._waiting.get(volunteer.name) is future:
                del self._waiting[volunteer.name]
        self._refuse_if_finished(volunteer)
        return future.result() if future.done() else None

    def dispatch_soon(self) -> None:
        if not self._dispatch_is_due:
            self._dispatch_is_due = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self, copies: bool = False) -> None:
        self._dispatch_is_due = False
        if not self._waiting:
            return
        idle = {
            name: partial(self._takes, self.volunteers[name]) for name in self._waiting if not self._bans.covers(name)
        }
        for name, job in self._job_queue.assign(idle, copies).items():
            volunteer = self.volunteers[name]
            lease = Lease(job, *pack_job(replace(job, setup=job.setup and self._shown(job.setup))))
            volunteer.lease = lease
            volunteer.seen = time.monotonic()
            self._waiting.pop(name).set_result(lease)
            if job.trust == "sampled" and not volunteer.trusted:
                self.auditor.expect(name, job)

    def _takes(self, volunteer: Volunteer, job: Job) -> bool:
        if job.trust == "confirming":
            return self.auditor.may_confirm(volunteer.name, job)
        return job.trust in ("sampled", "audited") or (volunteer.trusted and job.trust == "trusted")

    def tick(self) -> None:
        now = time.monotonic()
        for volunteer in list(self.volunteers.values()):
            silence = now - volunteer.seen
            if volunteer.lease and (silence > self.lease_seconds or self._bans.covers(volunteer.name)):
                self._end_lease(volunteer)
            if not volunteer.lease and silence > FORGET_SECONDS:
                del self.volunteers[volunteer.name]
        self.auditor.prune()
        self._dispatch(copies=True)

    def _end_lease(self, volunteer: Volunteer, take_back: bool = False) -> None:
        if lease := volunteer.lease:
            volunteer.lease = None
            self._job_queue.release(volunteer.name, lease.job, take_back)

    def held(self, volunteer: Volunteer, id: str) -> Lease:
        if not (lease := volunteer.lease) or lease.id != id:
            raise RefusalError(404, "There is no such lease. It may have run out.")
        return lease

    def give_up(self, volunteer: Volunteer, id: str) -> None:
        """A volunteer's word cannot stop a run. If the job is at fault, our own worker will find that out."""
        self.held(volunteer, id)
        self._end_lease(volunteer, take_back=True)

    async def deliver(self, volunteer: Volunteer, lease: Lease, upload: bytes) -> None:
        try:
            small = len(upload) <= SMALL_UPLOAD
            result = self._read(lease, upload) if small else await asyncio.to_thread(self._read, lease, upload)
        except RefusalError as refusal:
            if refusal.status == 422 and volunteer.lease is lease:
                log.warning("Refused a result from %s: %s", volunteer.name, refusal)
                self._end_lease(volunteer, take_back=True)
            raise
        self.held(volunteer, lease.id)
        volunteer.lease = None
        volunteer.counted = lease.id
        result.inexact = (
            result.inexact and f"the volunteer {volunteer.name} computes other bits, or could not restore its games"
        )
        is_final = volunteer.trusted and lease.job.trust != "confirming"
        result.source = "" if is_final else volunteer.name
        result.files = {}
        if is_final or lease.job.trust == "confirming":
            self._job_queue.finish(volunteer.name, lease.job, result)
        elif self._job_queue.set_aside(volunteer.name, lease.job):
            self.auditor.admit(lease.job, result, volunteer.delivered < volunteer.probation)
            volunteer.delivered += 1

    def _read(self, lease: Lease, upload: bytes) -> Result:
        result = unpack_result(upload, lease.blobs, lease.job.most_bytes)
        try:
            self._checker.check_result(lease.job, result)
        except Exception as error:  # whatever a check trips over in a stranger's data is the data's fault
            reason = str(error) if type(error) is ValueError else repr(error)
            raise RefusalError(422, f"The result is not valid: {reason:.200}.") from None
        return result
