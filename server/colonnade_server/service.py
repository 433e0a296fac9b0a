"""Where clients wait between dialling in and an attempt at the job."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from colonnade_common.certificates import Credentials
from colonnade_common.config.federation import Federation, require
from colonnade_common.config.network import SERVER
from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.link.link import Link, gather
from colonnade_common.link.listener import Caller, listen

log = logging.getLogger(__name__)


class Service:
    def __init__(self, config: Federation, roster: Sequence[str]) -> None:
        self._config, self._roster = config, roster
        self._links: dict[str, Link] = {}
        self._arrival = asyncio.Event()

    async def admit(self, caller: Caller) -> None:
        name = caller.hello.name
        if name not in self._roster:
            raise PeerError(f"refused {name}, which is not on this job's roster.")
        link = await caller.welcome(self._config.certificate_name(name))
        older, self._links[name] = self._links.get(name), link
        self._arrival.set()
        if older and not older.failure:
            # A restarted client is back before its old link has timed out.
            older.fail(LinkLostError(f"{name} dialled again."))
            await older.close()

    async def assemble(self, seconds: float, remedy: str) -> dict[str, Link]:
        """Return a live link to every client on the roster, or name those that stay away."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._missing():
                    self._arrival.clear()
                    await self._arrival.wait()
        if missing := self._missing():
            raise PeerError(f"{', '.join(missing)} did not join within {seconds:g} s. {remedy}")
        return {name: self._links[name] for name in self._roster}

    async def close(self, error: BaseException | None) -> None:
        await gather(link.close(error) for link in self._links.values())

    def _missing(self) -> list[str]:
        return [name for name in self._roster if name not in self._links or self._links[name].failure]


@asynccontextmanager
async def open_service(
    config: Federation, credentials: Credentials | None, roster: Sequence[str]
) -> AsyncIterator[Service]:
    if not config.server.listen:
        require(config, "server.address")
    address = config.server.listen or config.server.address or ""
    service = Service(config, roster)
    async with listen(address, name=SERVER, credentials=credentials, network=config.network, admit=service.admit):
        log.info("Waiting for %s on %s.", ", ".join(roster), address)
        try:
            yield service
        except BaseException as error:
            await service.close(error)
            raise
        await service.close(None)
