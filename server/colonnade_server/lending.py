"""One port for `colonnade serve` and the jobs beside it. The scorer passes a job's messages on, unread."""

import asyncio
import errno
import math
import socket
from contextlib import suppress

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import SERVER, host_and_port
from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.federation.schema import Federation
from colonnade_common.link.dialler import Dialler
from colonnade_common.link.link import Link, gather
from colonnade_common.link.watching import while_linked
from colonnade_common.wire.online_pb2 import Lent

_ANSWER_SECONDS = 5.0
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


async def find_lender(config: Federation, credentials: Credentials | None, address: str) -> Dialler | None:
    """Return a dialler to the scorer that listens on `address`, if one does."""
    host, port = host_and_port(address)
    if not _is_taken(host, port):
        return None
    lender = Dialler(
        name=SERVER,
        peer="`colonnade serve`",
        address=f"{_LOOPBACK[host]}:{port}" if host in _LOOPBACK else address,
        certificate_name=config.certificate_name(SERVER),
        credentials=credentials,
        link_settings=config.network,
    )
    with suppress(PeerError, TimeoutError):
        await (await asyncio.wait_for(lender.dial(), _ANSWER_SECONDS)).close()
        return lender
    return None


def _is_taken(host: str, port: int) -> bool:
    """Otherwise the address is another machine's, which must not be dialled."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


async def borrow(lender: Dialler, client: str) -> Link:
    """Wait for a link to `client`, through any restarts of the scorer."""
    while True:
        link = await lender.keep_dialling(seconds=None, session=client)
        try:
            await link.receive(Lent, seconds=math.inf)
        except BaseException as error:
            await link.close()
            if not isinstance(error, LinkLostError):
                raise
        else:
            link.peer = client
            return link


async def lend(client: Link, job: Link) -> None:
    """Join the two links until either ends."""
    client.splice(job)
    try:
        with suppress(PeerError):
            await job.send(Lent())
            await while_linked(job.ended(), [client])
    finally:
        await gather(link.close() for link in (client, job))
