"""The trainer's HTTP server. docs/distributed.md lists its routes."""

import asyncio
import contextlib
import logging
import socket
import ssl
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from scrimmage.core.errors import InputError
from scrimmage.engine.executors.addresses import is_loopback, split_address
from scrimmage.engine.executors.job_queue import JobQueue
from scrimmage.engine.executors.volunteers import messages
from scrimmage.engine.executors.volunteers.acceptor import Acceptor
from scrimmage.engine.executors.volunteers.leases import REFUSAL_COST, LeaseManager, Volunteer
from scrimmage.engine.executors.volunteers.messages import RefusalError

TICK = 0.1
MOST_HEAD_BYTES = 2**16
LEAST_UPLOAD_SPEED = 10_000  # bytes a second

log = logging.getLogger("scrimmage")


async def _lease(lease_manager: LeaseManager, volunteer: Volunteer, _: Request) -> Response:
    if not (lease := await lease_manager.lease(volunteer)):
        return Response(status_code=204, headers={"retry-after": "0"})
    headers = {messages.LEASE_HEADER: lease.id, messages.LEASE_SECONDS_HEADER: str(lease_manager.lease_seconds)}
    return Response(lease.message, headers=headers, media_type="application/msgpack")


async def _blob(lease_manager: LeaseManager, volunteer: Volunteer, request: Request) -> Response:
    if not (blob := volunteer.lease and volunteer.lease.blobs.get(request.path_params["name"])):
        raise RefusalError(404, "No job that is on lease to this worker names that blob.")
    return Response(blob.data, media_type="application/octet-stream")


async def _heartbeat(lease_manager: LeaseManager, volunteer: Volunteer, request: Request) -> Response:
    lease_manager.held(volunteer, request.path_params["id"])
    return Response(status_code=204)


async def _failure(lease_manager: LeaseManager, volunteer: Volunteer, request: Request) -> Response:
    lease_manager.give_up(volunteer, request.path_params["id"])
    return Response(status_code=204)


async def _result(lease_manager: LeaseManager, volunteer: Volunteer, request: Request) -> Response:
    if request.path_params["id"] == volunteer.counted:
        return Response(status_code=204)  # a repeat counts once
    lease = lease_manager.held(volunteer, request.path_params["id"])
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or "transfer-encoding" in request.headers:
        raise RefusalError(411, "An upload must state its length.")
    if len(length) > 20 or int(length) > lease.job.most_bytes:
        raise RefusalError(413, f"The upload is larger than this job's {lease.job.most_bytes} bytes.")
    if lease.uploading:
        raise RefusalError(429, "An upload for this lease is under way.")
    lease.uploading = True
    try:
        await lease_manager.deliver(volunteer, lease, await _body(request, lease_manager.lease_seconds, int(length)))
    finally:
        lease.uploading = False
    return Response(status_code=204)


async def _body(request: Request, patience: float, length: int) -> bytes:
    chunks = []
    now = asyncio.get_running_loop().time
    end = now() + patience + length / LEAST_UPLOAD_SPEED
    try:
        async with asyncio.timeout(patience) as limit:
            async for chunk in request.stream():
                chunks.append(chunk)
                limit.reschedule(min(now() + patience, end))
    except (TimeoutError, ClientDisconnect):
        raise RefusalError(408, "The upload stalled or was cut off.") from None
    return b"".join(chunks)


def application(lease_manager: LeaseManager, job_queue: JobQueue, welcome: Callable[[Any], None]) -> Starlette:
    """`welcome` is told the address of each connection that shows a token."""

    def route(
        method: str, path: str, handle: Callable[[LeaseManager, Volunteer, Request], Awaitable[Response]]
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            volunteer = None
            headers = request.headers
            try:
                volunteer = lease_manager.identify(
                    headers.get("authorization", ""), headers.get(messages.WORKER_HEADER, "")
                )
                welcome(request.scope["client"])
                return await handle(lease_manager, volunteer, request)
            except RefusalError as refusal:
                if volunteer:
                    volunteer.requests.spend(REFUSAL_COST)
                return PlainTextResponse(str(refusal), refusal.status)

        return Route(messages.ROUTES + path, endpoint, methods=[method])

    async def keep_ticking() -> None:
        try:
            while True:
                lease_manager.tick()
                await asyncio.sleep(TICK)
        except Exception as error:
            job_queue.abort(error)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        ticking = asyncio.create_task(keep_ticking())
        job_queue.on_offer = lambda: loop.call_soon_threadsafe(lease_manager.dispatch_soon)
        yield
        job_queue.on_offer = lambda: None
        ticking.cancel()

    routes = [
        route("POST", "/leases", _lease),
        route("GET", "/blobs/{name}", _blob),
        route("POST", "/leases/{id}/heartbeat", _heartbeat),
        route("PUT", "/leases/{id}/result", _result),
        route("POST", "/leases/{id}/failure", _failure),
    ]
    unknown = PlainTextResponse(f"There is no such route. This trainer speaks {messages.ROUTES}.", 404)
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers={404: lambda *_: unknown})
    app.router.redirect_slashes = False
    return app


class _Protocol(HttpToolsProtocol):
    """uvicorn's fast parser would gather headers without end, from anyone."""

    _head_bytes: int | None = 0  # None while a body is being read
    lost: asyncio.Event

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > MOST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if "transfer-encoding" in (name.decode("latin-1") for name, _ in self.headers):
            self._head_bytes = 0  # no route reads such a body, and it could end in more headers
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


class _Server(uvicorn.Server):
    """uvicorn would accept any number of connections, and keep a silent one for ever."""

    acceptor: Acceptor

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._accepting = asyncio.create_task(self.acceptor.serve(self._protocol))

    def _protocol(self, lost: asyncio.Event) -> _Protocol:
        protocol = _Protocol(self.config, self.server_state, self.lifespan.state)
        protocol.lost = lost
        return protocol

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await super().shutdown()


class Gateway:
    def __init__(
        self, lease_manager: LeaseManager, job_queue: JobQueue, address: str, certificate: str | None, key: str | None
    ) -> None:
        self._lease_manager = lease_manager
        host, port = split_address(address, "--listen")
        config = uvicorn.Config(
            application(lease_manager, job_queue, lambda address: self._server.acceptor.welcome(address)),
            log_config=None,
            log_level="critical",  # strangers must not be able to fill the terminal
            access_log=False,
            http=_Protocol,
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=1,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        try:
            config.load()
        except (OSError, ssl.SSLError) as error:
            raise InputError(f"Cannot use {certificate} and {key or 'the key in it'} for TLS: {error}.") from None
        try:
            family: Any = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            raise InputError(f"Cannot listen on {address}: {error.strerror or error}.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        self.url = f"http{'s' * bool(certificate)}://{address.rpartition(':')[0]}:{self._socket.getsockname()[1]}"
        if not certificate and not is_loopback(host):
            log.warning("Listening on %s without TLS: anyone on the way can read tokens. Add --tls-cert.", self.url)
        self._server: _Server = _Server(config)
        self._server.acceptor = Acceptor(self._socket, config.ssl)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()
        print(f"Volunteers can join with: scrimmage join {self.url}", file=sys.stderr)

    def say_farewell(self) -> None:
        """Stays until those who were here lately have heard that the run is over, and those who keep trying too."""
        self._lease_manager.finished = True
        began = time.monotonic()
        time.sleep(1.0)
        while time.monotonic() - began < 2 * messages.WAIT_SECONDS + 1 and any(
            not volunteer.told and began - volunteer.seen < 2 * messages.WAIT_SECONDS
            for volunteer in list(self._lease_manager.volunteers.values())
        ):
            time.sleep(TICK)

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()
        self._lease_manager.auditor.close()
