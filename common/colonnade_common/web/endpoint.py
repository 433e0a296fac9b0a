"""Where an HTTP interface or a console listens."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from colonnade_common.config.links import is_loopback, parse_address
from colonnade_common.errors import ConfigError
from colonnade_common.web.connections import Connections

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 5


@dataclass(frozen=True)
class Endpoint:
    address: str
    certificate: Path | None = None
    key: Path | None = None
    insecure: bool = False
    option: str = "--listen"  # that gave the address
    waiver: str = "--insecure"  # that sets `insecure`

    def bind(self) -> socket.socket:
        """Take the port, before any partner is troubled."""
        host, port = parse_address(self.address, option=self.option)
        if (self.certificate is None) != (self.key is None):
            raise ConfigError("--tls-certificate and --tls-key go together. Give both.")
        if self.certificate:
            try:
                ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(
                    self.certificate, self.key, lambda: ""
                )
            except OSError as error:
                raise ConfigError(
                    f"{self.certificate} and {self.key} are no certificate with its key: {error}."
                ) from None
        elif not is_loopback(host):
            if not self.insecure:
                raise ConfigError(
                    f"on {self.address}, tokens and results would cross the network in the clear. "
                    f"Give --tls-certificate and --tls-key for TLS, or accept that with {self.waiver}."
                )
            log.warning("Serving plain HTTP on %s. Anyone on the network can read tokens and results.", self.address)
        try:
            listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, port))
        except OSError as error:
            raise ConfigError(
                f"cannot listen on {self.address}: {error.strerror}. Choose another {self.option}."
            ) from None
        return listener

    async def serve(self, app: ASGIApp, listener: socket.socket, *, saying: str = "") -> None:
        """Serve until cancelled, and then finish the requests at hand. A request's state has its `connection`.

        `saying` is logged once it listens, with its URL in place of each {}.
        """

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            await app(scope, receive, send)
            scope["state"]["connection"].renew()

        config = uvicorn.Config(
            timed,
            lifespan="off",
            ws="none",
            log_level="error",  # anyone could fill the log with its warnings of malformed requests
            server_header=False,
            ssl_certfile=self.certificate,
            ssl_keyfile=self.key,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        config.load()
        server = _Server(config)
        connections = Connections(
            lambda connection: H11Protocol(config, server.server_state, {"connection": connection}), config.ssl
        )
        listener.listen(config.backlog)  # so that a caller who comes at the next line is not refused
        task = asyncio.create_task(server.serve([]))
        log.info("%s", saying.replace("{}", f"{'https' if self.certificate else 'http'}://{self.address}"))
        try:
            await connections.accept(listener)
        finally:
            listener.close()
            for stranger in list(connections.strangers):
                stranger.end()
            server.should_exit = True
            await task


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The party's own handlers stay."""
        yield
