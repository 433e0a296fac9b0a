"""The callers' connections. Each has a deadline, and those without the token give way to newcomers.

uvicorn would accept any number, and times only the silence after a reply.
"""

import asyncio
import logging
import math
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

log = logging.getLogger(__name__)

STRANGER_SECONDS, CALLER_SECONDS = 10.0, 60.0  # to send a request and take its reply, without and with the token
_MOST_STRANGERS = 512  # under TLS, each has a buffer of 256 KiB
_GRACE_SECONDS = 0.5  # for a newcomer to show the token before it must give way
_COMPLAINT_SECONDS = 60.0


class Connection(socket.socket):
    """It is ended beneath TLS and HTTP, so that this works alike in a handshake, a header or an unread reply."""

    def __init__(self, accepted: socket.socket, owner: "Connections") -> None:
        super().__init__(accepted.family, accepted.type, accepted.proto, accepted.detach())
        self._owner = owner
        self._timer = asyncio.get_running_loop().call_later(STRANGER_SECONDS, self.end)

    def vouch(self) -> None:
        """Its caller has shown the token."""
        self._owner.strangers.pop(self, None)
        self.renew()

    def renew(self) -> None:
        """Give it the time for one more request."""
        self._timer.cancel()
        if self in self._owner.open:
            seconds = STRANGER_SECONDS if self in self._owner.strangers else CALLER_SECONDS
            self._timer = asyncio.get_running_loop().call_later(seconds, self.end)

    @contextmanager
    def kept_waiting(self) -> Iterator[None]:
        """The time that scoring takes is not the caller's."""
        self._timer.cancel()
        try:
            yield
        finally:
            self.renew()

    def end(self) -> None:
        """Its transport notices, and closes it."""
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)
        self._forget()

    def close(self) -> None:
        self._forget()
        super().close()

    def _forget(self) -> None:
        self._timer.cancel()
        self._owner.open.discard(self)
        self._owner.strangers.pop(self, None)


class Connections:
    def __init__(self, protocol: Callable[[Connection], asyncio.Protocol], tls: ssl.SSLContext | None) -> None:
        self._protocol, self._tls = protocol, tls
        self.open: set[Connection] = set()
        self.strangers: dict[Connection, float] = {}  # when each came, the oldest first
        self._most, self._complained = _descriptors() // 2, -math.inf  # links, models and logs need some too

    async def accept(self, listener: socket.socket) -> None:
        """Run until cancelled."""
        listener.setblocking(False)
        async with asyncio.TaskGroup() as handshakes:
            while True:
                try:
                    accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError as error:
                    self._complain(f"Cannot accept a connection: {error.strerror}.")
                    await asyncio.sleep(0.1)
                    continue
                self.open.add(connection := Connection(accepted, self))
                self.strangers[connection] = time.monotonic()
                handshakes.create_task(self._begin(connection))
                await self._make_room()

    async def _begin(self, connection: Connection) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: self._protocol(connection), connection, ssl=self._tls
            )
        except OSError:  # a failed handshake
            connection.end()

    async def _make_room(self) -> None:
        """Newcomers wait in the kernel's queue meanwhile."""
        while len(self.open) > self._most or len(self.strangers) > _MOST_STRANGERS:
            oldest, came = next(iter(self.strangers.items()), (None, math.inf))
            if oldest and time.monotonic() - came >= _GRACE_SECONDS:
                self._complain(f"{len(self.open):,} connections are open. Closing the oldest that have shown no token.")
                oldest.end()
                await asyncio.sleep(0)
                continue
            if len(self.open) - len(self.strangers) > self._most:
                self._complain(f"{len(self.open):,} callers are connected, so others wait. Raise `ulimit -n`.")
            await asyncio.sleep(0.01)

    def _complain(self, trouble: str) -> None:
        if time.monotonic() >= self._complained + _COMPLAINT_SECONDS:
            log.warning("%s", trouble)
            self._complained = time.monotonic()


def _descriptors() -> int:
    """How many this process may have open."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 0
    return limit if limit > 0 else 8192
