"""The side of a link that dials."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import grpc
from cryptography import x509

from colonnade_common.certificates import Credentials, certificate_pem, fingerprint_of
from colonnade_common.config.links import LinkSettings, host_and_port, plain_fingerprint
from colonnade_common.errors import AbsentError, ConfigError, LinkLostError, PeerError
from colonnade_common.link import sockets
from colonnade_common.link.diagnosis import failed_dial
from colonnade_common.link.link import PROTOCOL_VERSION, Link
from colonnade_common.link.proxies import first_hop
from colonnade_common.link.traffic import Meter
from colonnade_common.link.transport import IDENTIFY, METHOD, SERVICE, make_channel
from colonnade_common.trust import UntrustedError, certified
from colonnade_common.wire.link_pb2 import Hello, Identity, Inquiry, Welcome

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.02
_HANG_UP_SECONDS = 2.0
_QUIET_SECONDS = 3.0  # parties that start together find each other sooner than this


class Dialler:
    """Dials one peer as `name`, and accepts it only if its certificate holds exactly `certificate_name`.

    With a `fingerprint`, that one certificate is accepted and no other, whoever signed it.
    """

    def __init__(
        self,
        *,
        name: str,
        peer: str,
        address: str,
        certificate_name: str,
        credentials: Credentials | None,
        link_settings: LinkSettings,
        fingerprint: str | None = None,
    ) -> None:
        if fingerprint and credentials is None:
            raise ConfigError(f"the fingerprint of {peer} cannot be checked without TLS. Leave out --insecure.")
        self.fingerprint = fingerprint and plain_fingerprint(fingerprint)
        self.name, self.peer, self.address = name, peer, address
        self.certificate_name, self.credentials, self.link_settings = certificate_name, credentials, link_settings

    async def keep_dialling(self, *, seconds: float | None, session: str = "") -> Link:
        """Dial with backoff until the peer answers, for `seconds` or for ever."""
        return await keep_dialling(lambda: self, seconds=seconds, session=session)

    async def dial(self, *, session: str = "") -> Link:
        """Dial once. Raise LinkLostError if the peer cannot be reached, and PeerError if it refuses."""
        credentials = self.credentials
        certificate = await self.identify() if credentials else None
        if credentials and certificate:
            # gRPC would take a wildcard or a common name too, and hides what it took. As the only trust anchor,
            # the certificate that was checked binds the very connection that carries the link.
            credentials = replace(credentials, authority=certificate_pem(certificate))
        older = sockets.local_ends()
        channel = self._channel(credentials)
        call: grpc.aio.StreamStreamCall[bytes, bytes] = channel.stream_stream(f"/{SERVICE}/{METHOD}")()

        async def hang_up() -> None:
            # Let the peer read what was sent before the connection goes.
            with suppress(TimeoutError, grpc.RpcError):
                async with asyncio.timeout(_HANG_UP_SECONDS):
                    await call.done_writing()
                    await call.code()
            await channel.close()

        try:
            await call.wait_for_connection()
        except BaseException as error:
            await channel.close()
            if isinstance(error, grpc.aio.AioRpcError):
                raise self._unreachable(error, "the pinned one" if self.fingerprint else "the one it named") from None
            raise
        meter = Meter(sockets.dialled_to(host_and_port(first_hop(self.address))[1], older=older))
        link = Link(
            call, local=self.name, peer=self.peer, meter=meter, link_settings=self.link_settings, hang_up=hang_up
        )
        try:
            await link.send(Hello(protocol_version=PROTOCOL_VERSION, name=self.name, session=session))
            await link.receive(Welcome)
        except BaseException:
            await link.close()
            raise
        if certificate:
            link.keep_while(lambda: self._check_revocation(certificate))
        return link

    async def identify(self) -> x509.Certificate | None:
        """Return the certificate that the peer says it has (None without TLS), if that would prove its role."""
        async with self._channel(self.credentials) as channel:
            ask = channel.unary_unary(f"/{SERVICE}/{IDENTIFY}", Inquiry.SerializeToString, Identity.FromString)
            try:
                identity = await ask(Inquiry(), timeout=2 * self.link_settings.silence_seconds)
            except grpc.aio.AioRpcError as error:
                raise self._unreachable(error, "from the authority under [tls]") from None
        if self.credentials is None:
            return None
        chain = identity.certificate if identity else b""  # gRPC hands over None for an answer that it cannot parse
        try:
            certificate = certified(
                chain, name=self.certificate_name, purpose="serverAuth", authority=self.credentials.authority
            )
        except UntrustedError as fault:
            raise LinkLostError(f"cannot reach {self.peer} at {self.address}: its certificate {fault}.") from None
        self._check_revocation(certificate)
        if self.fingerprint and fingerprint_of(certificate) != self.fingerprint:
            raise PeerError(
                f"refused {self.peer} at {self.address}: its certificate is not the one pinned by fingerprint "
                f"under [{self.peer}]. If it has a new one, ask its operator for the fingerprint."
            )
        return certificate

    def _check_revocation(self, certificate: x509.Certificate) -> None:
        if self.credentials and self.credentials.has_revoked(certificate):
            raise LinkLostError(f"refused {self.peer}, whose certificate is revoked. It needs a new key.")

    def _channel(self, credentials: Credentials | None) -> grpc.aio.Channel:
        return make_channel(
            self.address,
            certificate_name=self.certificate_name,
            credentials=credentials,
            link_settings=self.link_settings,
        )

    def _unreachable(self, error: grpc.aio.AioRpcError, trusted: str) -> LinkLostError:
        return failed_dial(
            error.details() or "",
            peer=self.peer,
            address=self.address,
            certificate_name=self.certificate_name if self.credentials else None,
            trusted=trusted,
        )


async def keep_dialling(make_dialler: Callable[[], Dialler], *, seconds: float | None, session: str = "") -> Link:
    """Dial with backoff. Each attempt has a new dialler, so that a long wait picks up a renewed certificate."""
    start, pause, reported = time.monotonic(), _FIRST_PAUSE_SECONDS, ""
    while True:
        dialler = make_dialler()
        try:
            return await dialler.dial(session=session)
        except LinkLostError as error:
            waited = time.monotonic() - start
            if seconds is not None and waited >= seconds:
                raise AbsentError(f"{error} Gave up after {seconds:g} s.") from None
            if waited > _QUIET_SECONDS and str(error) != reported:
                log.info("%s Still trying.", reported := str(error))
        await asyncio.sleep(min(pause, dialler.link_settings.redial_seconds))
        pause = min(pause * 1.3, dialler.link_settings.redial_seconds)
