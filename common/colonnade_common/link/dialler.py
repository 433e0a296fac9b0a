"""The side of a link that dials."""

import asyncio
import logging
import time
from contextlib import suppress

import grpc

from colonnade_common.certificates import Credentials
from colonnade_common.config.network import NetworkSettings, host_and_port
from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.link import sockets
from colonnade_common.link.link import PROTOCOL_VERSION, Link
from colonnade_common.link.traffic import Meter
from colonnade_common.link.transport import METHOD, SERVICE, open_channel
from colonnade_common.wire.link_pb2 import Frame, Hello, Welcome

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.02
_HANG_UP_SECONDS = 2.0
_QUIET_SECONDS = 3.0  # parties that start together find each other sooner than this


class Dialler:
    """Dials one peer as `name`, and accepts it only if its certificate holds `certificate_name`."""

    def __init__(
        self,
        *,
        name: str,
        peer: str,
        address: str,
        certificate_name: str,
        credentials: Credentials | None,
        network: NetworkSettings,
    ) -> None:
        self.name, self.peer, self.address = name, peer, address
        self.certificate_name, self.credentials, self.network = certificate_name, credentials, network

    async def keep_dialling(self, *, seconds: float | None, session: str = "") -> Link:
        """Dial with backoff until the peer answers, for `seconds` or for ever."""
        start, pause, reported = time.monotonic(), _FIRST_PAUSE_SECONDS, ""
        while True:
            try:
                return await self.dial(session=session)
            except LinkLostError as error:
                waited = time.monotonic() - start
                if seconds is not None and waited >= seconds:
                    raise PeerError(f"{error} Gave up after {seconds:g} s.") from None
                if waited > _QUIET_SECONDS and str(error) != reported:
                    log.info("%s Still trying.", reported := str(error))
            await asyncio.sleep(min(pause, self.network.redial_seconds))
            pause = min(pause * 1.3, self.network.redial_seconds)

    async def dial(self, *, session: str = "") -> Link:
        """Dial once. Raise LinkLostError if the peer cannot be reached, and PeerError if it refuses."""
        older = sockets.local_ends()
        channel = open_channel(
            self.address, certificate_name=self.certificate_name, credentials=self.credentials, network=self.network
        )
        call = channel.stream_stream(f"/{SERVICE}/{METHOD}", Frame.SerializeToString, Frame.FromString)()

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
                raise LinkLostError(self._unreachable(error.details() or "")) from None
            raise
        meter = Meter(sockets.dialled_to(host_and_port(self.address)[1], older=older))
        link = Link(call, local=self.name, peer=self.peer, meter=meter, network=self.network, hang_up=hang_up)
        try:
            await link.send(Hello(protocol_version=PROTOCOL_VERSION, name=self.name, session=session))
            await link.receive(Welcome)
        except BaseException:
            await link.close()
            raise
        return link

    def _unreachable(self, details: str) -> str:
        """Turn gRPC's account of a failed connection into a cause and a remedy."""
        details = details.lower()
        if "refused" in details:
            cause = "nothing listens there"
        elif "dns" in details or "resolv" in details or "lookup" in details:
            cause = "the host name is unknown"
        elif "hostname verification" in details or "peer name" in details:
            cause = f"its certificate is not for {self.certificate_name}"
        elif "certificate_verify_failed" in details:
            cause = "its certificate has expired, or is not from the authority under [tls]"
        elif "timed out" in details or "timeout" in details or "unreachable" in details or "no route" in details:
            cause = "there is no answer; check the address and firewalls"
        elif self.credentials is None:
            cause = "it hung up; if it uses TLS, leave out --insecure"
        else:
            cause = "it hung up during the TLS handshake; check that it uses TLS and trusts this party's certificate"
        return f"cannot reach {self.peer} at {self.address}: {cause}."
