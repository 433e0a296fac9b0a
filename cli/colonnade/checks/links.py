"""Checks that this party can listen where it must, and reach whom it dials. They start no job."""

import asyncio
import errno
import socket
from collections.abc import Iterator

from colonnade.checks.credentials import check_validity
from colonnade.checks.findings import Finding
from colonnade_common.certificates import Credentials
from colonnade_common.config.links import HELPER, SERVER, host_and_port, is_loopback
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.peers import dialler
from colonnade_common.federation.schema import Federation
from colonnade_common.link.diagnosis import NotListeningError
from colonnade_common.link.link import gather
from colonnade_common.link.proxies import proxy_for


def check_port(config: Federation, party: str) -> Iterator[Finding]:
    settings = config.server if party == SERVER else config.helper
    if not (address := settings.listen or settings.address):
        return
    host, port = host_and_port(address)
    try:
        socket.create_server((host, port), family=socket.getaddrinfo(host, port)[0][0]).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            yield Finding("warning", f"{address} is taken. That is right only if the {party} is running.")
        else:
            remedy = f'Set listen under [{party}] to an address of this machine, such as "0.0.0.0:{port}".'
            yield Finding("fault", f"cannot listen on {address}. {remedy}")
    else:
        only_here = ", where only this machine can reach it" if is_loopback(host) else ""
        yield Finding("ok", f"the {party} can listen on {address}{only_here}.")


def check_peers(config: Federation, party: str, credentials: Credentials | None, *, insecure: bool) -> list[Finding]:
    """Without usable `credentials`, only see whether each address answers."""
    peers = {SERVER: config.server.address if party != SERVER else None, HELPER: config.helper_address}
    findings = asyncio.run(
        gather(
            _reach(config, party, peer, address, credentials)
            if credentials or insecure
            else _knock(config, peer, address)
            for peer, address in peers.items()
            if address
        )
    )
    if not config.helper_address:
        findings.append([Finding("note", "No helper is set, so only open jobs can run.")])
    return [finding for group in findings for finding in group]


async def _knock(config: Federation, peer: str, address: str) -> list[Finding]:
    try:
        if proxy_for(address):
            return [Finding("note", f"Whether the proxy reaches the {peer} shows once the keys are usable.")]
        async with asyncio.timeout(config.network.silence_seconds):
            (await asyncio.open_connection(*host_and_port(address)))[1].close()
    except ColonnadeError as error:
        return [Finding("fault", str(error))]
    except OSError:
        return [Finding("warning", f"nothing answers at {address}, where the {peer} should be.")]
    return [Finding("ok", f"something answers at {address}. Whether it is the {peer} shows once the keys are usable.")]


async def _reach(
    config: Federation, party: str, peer: str, address: str, credentials: Credentials | None
) -> list[Finding]:
    try:
        caller = dialler(config, credentials, name=party, peer=peer)
        certificate = await caller.identify()
    except ColonnadeError as error:
        if peer == SERVER and isinstance(error, NotListeningError):
            return [Finding("warning", f"{error} That is usual between jobs; check again while one is waiting.")]
        return [Finding("fault", str(error))]
    if certificate is None:
        return [Finding("ok", f"the {peer} answers at {address}, without TLS.")]
    pinned = " It is the pinned one." if caller.fingerprint else ""
    reached = Finding("ok", f"the {peer} answers at {address} and trusts this party's certificate.{pinned}")
    return [reached, *check_validity(certificate, f"the {peer}'s certificate")]
