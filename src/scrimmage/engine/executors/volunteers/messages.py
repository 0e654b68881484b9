"""What the gateway and its volunteers agree on."""

import zlib
from collections.abc import Mapping

import msgspec

from scrimmage.core.blob import Blob
from scrimmage.core.jobs import Job, Result
from scrimmage.engine.executors import wire

ROUTES = "/v1"  # what they carry has a version of its own
WORKER_HEADER, LEASE_HEADER, LEASE_SECONDS_HEADER = "scrimmage-worker", "scrimmage-lease", "scrimmage-lease-seconds"
WAIT_SECONDS = 2.0  # that a request for a lease is held open
MOST_JOB_BYTES = 2**22  # without its blobs
UNREADABLE = zlib.error, msgspec.MsgspecError, ValueError, TypeError, KeyError, OverflowError, RecursionError


class Contribution(msgspec.Struct):
    jobs: int = 0  # that the trainer accepted
    seconds: float = 0.0  # spent on those
    megabytes_sent: float = 0.0
    megabytes_fetched: float = 0.0


class RefusalError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def pack_job(job: Job) -> tuple[bytes, dict[str, Blob]]:
    """A job with its blobs by name, and those blobs."""
    blobs: dict[str, Blob] = {}
    return wire.encode(job, lambda blob: bool(blobs.setdefault(blob.name, blob))), blobs


def pack_result(result: Result, known: Mapping[str, Blob]) -> bytes:
    return zlib.compress(wire.encode(result, lambda blob: blob.name in known), 1)


def unpack_result(data: bytes, known: Mapping[str, Blob], most_bytes: int) -> Result:
    decompressor = zlib.decompressobj()
    try:
        plain = decompressor.decompress(data, most_bytes + 1)
        if len(plain) > most_bytes:
            raise RefusalError(413, f"The result unpacks to more than this job's {most_bytes} bytes.")
        if not decompressor.eof or decompressor.unused_data:
            raise ValueError("the compressed stream is cut short, or goes on past its end")
        return wire.decode(plain, Result, lambda sent: known[sent] if isinstance(sent, str) else sent)
    except UNREADABLE as error:
        raise RefusalError(400, f"The result cannot be decoded: {error!r:.200}") from None
