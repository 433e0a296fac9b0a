"""The helper as a long-running process. It keeps nothing from one session to the next."""

import asyncio
import logging

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.federation.schema import Federation, require
from colonnade_common.link.listener import Caller, listen
from colonnade_common.wire.session_pb2 import StartSession
from colonnade_helper import metrics
from colonnade_helper.session import Session

log = logging.getLogger(__name__)

MAX_SESSIONS = 64


async def serve(config: Federation, credentials: Credentials | None) -> None:
    """Serve sessions until cancelled."""
    if not config.helper.listen:
        require(config, "helper.address")
    address = config.helper.listen or config.helper.address or ""
    sessions: dict[str, Session] = {}

    async def host(caller: Caller) -> None:
        certificate_name = config.certificate_name(SERVER)
        server = await caller.welcome(certificate_name)
        session = Session(server, await server.receive(StartSession), server_certificate_name=certificate_name)
        if len(sessions) >= MAX_SESSIONS:
            raise PeerError(f"is serving its limit of {MAX_SESSIONS} jobs at once. Try again later.")
        sessions[session.id] = session
        log.info("Session %s opened.", session.id[:8])
        status = "failed"
        try:
            with metrics.OPEN.track_inprogress():
                await session.run(cluster=config.helper.cluster)
            status = "finished"
        finally:
            metrics.SESSIONS.labels(status).inc()
            metrics.DEALT.inc(sum(flow.payload_bytes for flow in server.flows() if flow.sender == HELPER))
            del sessions[session.id]
            log.info("Session %s closed.", session.id[:8])
        await server.close()

    async def admit(caller: Caller) -> None:
        if caller.hello.name == SERVER:
            await host(caller)
        elif session := sessions.get(caller.hello.session):
            await session.admit(caller)
        else:
            raise LinkLostError("does not know this job. Check that every party dials the same helper.")

    async with listen(address, name=HELPER, credentials=credentials, link_settings=config.network, admit=admit):
        log.info("Listening on %s.", address)
        await asyncio.Future()
