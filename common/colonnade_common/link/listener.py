"""The side of a link that listens, and decides who a caller is."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import grpc
from cryptography import x509
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from colonnade_common.certificates import Credentials, key_fingerprint_of, names_in
from colonnade_common.config.links import LinkSettings, is_party_name
from colonnade_common.errors import ColonnadeError, LinkLostError, PeerError
from colonnade_common.link import sockets
from colonnade_common.link.link import PROTOCOL_VERSION, Link
from colonnade_common.link.traffic import Meter
from colonnade_common.link.transport import IDENTIFY, METHOD, SERVICE, bind_server
from colonnade_common.wire.link_pb2 import Hello, Identity, Inquiry, Welcome

log = logging.getLogger(__name__)

_HELLO_SECONDS = 30.0
_STOP_SECONDS = 1.0


@dataclass(frozen=True)
class Caller:
    """Someone who has said hello. `names` are the DNS names in its certificate, or None without TLS."""

    link: Link
    hello: Hello
    names: frozenset[str] | None
    key: str | None = None  # its fingerprint

    async def welcome(self, certificate_name: str) -> Link:
        """Admit the caller if its certificate holds `certificate_name`."""
        if self.names is not None and certificate_name.lower() not in self.names:
            raise PeerError(
                f"refused a caller that claims to be {self.hello.name}: its certificate is not for {certificate_name}."
            )
        await self.link.send(Welcome())
        return self.link


@asynccontextmanager
async def listen(
    address: str,
    *,
    name: str,
    credentials: Credentials | None,
    link_settings: LinkSettings,
    admit: Callable[[Caller], Awaitable[None]],
) -> AsyncIterator[None]:
    """Serve links and the standard health service. `admit` takes over a caller's link, or raises to refuse it."""
    refusals: set[str] = set()

    async def answer(_: object, context: "grpc.aio.ServicerContext[bytes, bytes]") -> None:
        finished = asyncio.Event()

        async def hang_up() -> None:
            finished.set()

        meter = Meter(sockets.accepted_from(context.peer()))
        unrecorded = link_settings.model_copy(update={"transcripts": None})
        link = Link(context, local=name, peer="a caller", meter=meter, link_settings=unrecorded, hang_up=hang_up)
        try:
            hello = await _hello(link)
            link.peer, link.link_settings = hello.name, link_settings
            caller = Caller(link, hello, None)
            if credentials:
                caller = _certified(link, hello, next(iter(context.auth_context()["x509_pem_cert"])), credentials)
            await admit(caller)
            await finished.wait()
        except ColonnadeError as refusal:
            # A refused client keeps redialling, so say it once.
            if str(refusal) not in refusals and len(refusals) < 1000:
                refusals.add(str(refusal))
                log.info("%s", refusal)
            await link.close(refusal)
        finally:
            # gRPC cancels this task when the connection drops.
            await link.close()

    async def identify(_inquiry: Inquiry, _context: object) -> Identity:
        return Identity(certificate=credentials.public_chain if credentials else b"")

    server = bind_server(address, credentials=credentials, link_settings=link_settings)
    handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
        METHOD: grpc.stream_stream_rpc_method_handler(answer),
        IDENTIFY: grpc.unary_unary_rpc_method_handler(identify, Inquiry.FromString, Identity.SerializeToString),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    status = health.aio.HealthServicer()
    await status.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    await server.start()
    try:
        yield
    finally:
        await server.stop(_STOP_SECONDS)


def _certified(link: Link, hello: Hello, pem: bytes, credentials: Credentials) -> Caller:
    certificate = x509.load_pem_x509_certificate(pem)

    def check() -> None:
        # As after any lost link, a job waits for the party to come back, which it can with a new key.
        if credentials.has_revoked(certificate):
            raise LinkLostError(f"refused {hello.name}, whose certificate is revoked. It needs a new key.")

    check()
    link.keep_while(check)
    return Caller(link, hello, names_in(pem), key_fingerprint_of(certificate))


async def _hello(link: Link) -> Hello:
    hello = await link.receive(Hello, seconds=_HELLO_SECONDS)
    if hello.protocol_version != PROTOCOL_VERSION:
        raise PeerError(
            f"speaks protocol version {PROTOCOL_VERSION} and refused a caller with version {hello.protocol_version}. "
            "Install the same release at both."
        )
    if not is_party_name(hello.name):
        raise link.violation("a name that no party can have")
    return hello
