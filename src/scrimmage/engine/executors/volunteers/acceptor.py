"""Accepting connections, so that strangers can use up neither this process's files nor the volunteers' room."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import Callable
from typing import Any

from scrimmage.core.computer import allow_open_files

MOST_CONNECTIONS = 10_000
STRANGER_SECONDS = 5.0  # that a connection has for showing a token

log = logging.getLogger("scrimmage")


class Acceptor:
    """When it is full, the connection that has been without a token for longest makes room."""

    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._listener = listener
        self._tls = tls
        self._open: set[asyncio.Task[None]] = set()
        self._strangers: dict[Any, asyncio.Task[None]] = {}  # by their addresses, oldest first
        self._room = min(allow_open_files(2 * MOST_CONNECTIONS) // 2, MOST_CONNECTIONS)  # the rest is the run's
        if self._room < MOST_CONNECTIONS:
            log.warning("This system's limit on open files leaves room for %s connections.", f"{self._room:,}")

    def welcome(self, address: Any) -> None:
        """It has shown a token."""
        self._strangers.pop(address, None)

    async def serve(self, make_protocol: Callable[[asyncio.Event], asyncio.Protocol]) -> None:
        """A protocol sets the event when its connection is lost."""
        self._listener.setblocking(False)
        while True:
            try:
                connection, address = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:
                await asyncio.sleep(0.01)
                continue
            if len(self._open) >= self._room and self._strangers:
                await self._drop(next(iter(self._strangers)))
            if len(self._open) >= self._room:
                connection.close()
            else:
                task = asyncio.create_task(self._hold(connection, address[:2], make_protocol))
                self._open.add(task)
                self._strangers[address[:2]] = task
            await asyncio.sleep(0)  # so that a flood holds up nobody who is inside

    async def _drop(self, address: Any) -> None:
        (task := self._strangers.pop(address)).cancel()
        await asyncio.wait([task])

    async def _hold(
        self, connection: socket.socket, address: Any, make_protocol: Callable[[asyncio.Event], asyncio.Protocol]
    ) -> None:
        task = asyncio.current_task()
        lost = asyncio.Event()
        transport = None
        try:
            with contextlib.suppress(OSError):  # which a time-out is too
                async with asyncio.timeout(STRANGER_SECONDS):
                    connect = asyncio.get_running_loop().connect_accepted_socket
                    transport, _ = await connect(lambda: make_protocol(lost), connection, ssl=self._tls)
                    await lost.wait()
            if transport and self._strangers.get(address) is not task:
                await lost.wait()
        finally:
            if transport:
                transport.abort()
            else:
                connection.close()
            self._open.discard(task)
            if self._strangers.get(address) is task:
                del self._strangers[address]
