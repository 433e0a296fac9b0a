"""The server's listener. It outlives a job: clients wait here, and each job takes a link of its own to each.

While `colonnade serve` has the port, another job dials it under the server's own certificate, and borrows those links.
"""

import asyncio
import logging
import math
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import SERVER
from colonnade_common.errors import AbsentError, ConfigError, PeerError
from colonnade_common.federation.schema import Federation, require
from colonnade_common.link.dialler import Dialler
from colonnade_common.link.link import Link, gather
from colonnade_common.link.listener import Caller, listen
from colonnade_common.link.watching import while_linked
from colonnade_server.lending import borrow, find_lender, lend

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, config: Federation, credentials: Credentials | None, stack: AsyncExitStack, *, lends: bool
    ) -> None:
        self.config, self.credentials = config, credentials
        self._stack, self._address = stack, ""
        self._lends = lends
        self._lender: Dialler | None = None
        self._waiting: dict[str, Link] = {}
        self._arrival = asyncio.Event()
        self.series = secrets.token_hex(16)  # the jobs of one command count as one job of their study

    async def listen(self) -> None:
        """A job calls this once it has found no fault in its own files, so that such a fault troubles no client."""
        if self._address:
            return
        server, network = self.config.server, self.config.network
        if not server.listen:
            require(self.config, "server.address")
        address = server.listen or server.address or ""
        listener = listen(address, name=SERVER, credentials=self.credentials, link_settings=network, admit=self._admit)
        try:
            await self._stack.enter_async_context(listener)
        except ConfigError:
            self._lender = None if self._lends else await find_lender(self.config, self.credentials, address)
            if not self._lender:
                raise
            log.info("Sharing %s with `colonnade serve`.", address)
        self._address = address

    async def take(self, roster: Sequence[str], *, seconds: float, remedy: str) -> dict[str, Link]:
        """Return a live link to every client on the roster, or name those that stay away."""
        await self.listen()
        if self._missing(roster) and not self._lends:
            log.info("Waiting for %s on %s.", ", ".join(roster), self._address)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while missing := self._missing(roster):
                    if self._lender:
                        self._waiting[missing[0]] = await borrow(self._lender, missing[0])
                        continue
                    self._arrival.clear()
                    await self._arrival.wait()
        if missing := self._missing(roster):
            raise AbsentError(f"{', '.join(missing)} did not join within {seconds:g} s. {remedy}")
        return {name: self._waiting.pop(name) for name in roster}

    async def give_back(self, links: Mapping[str, Link]) -> None:
        """Keep links that no job has begun on for the next. A borrowed one is closed, since the scorer may need it."""
        for name, link in links.items():
            if self._lender or self._waiting.setdefault(name, link) is not link:
                await link.close()
        self._arrival.set()

    async def dismiss(self, error: BaseException | None) -> None:
        await gather(link.close(error) for link in self._waiting.values())

    async def _admit(self, caller: Caller) -> None:
        name = caller.hello.name
        if name == SERVER and self._lends:
            return await self._lend(await caller.welcome(self.config.certificate_name(SERVER)), caller.hello.session)
        if name not in self.config.clients:
            raise PeerError(f"refused {name}, which is not on this job's roster.")
        link = await caller.welcome(self.config.certificate_name(name))
        older, self._waiting[name] = self._waiting.get(name), link
        self._arrival.set()
        if older:
            # A restarted client is back before its old link has timed out, or the client runs twice.
            await older.close(PeerError(f"took a newer link from {name}. Check that its site runs only one client."))

    async def _lend(self, job: Link, name: str) -> None:
        if not name:  # it only asks who has the port
            return await job.close()
        if name not in self.config.clients:
            raise PeerError(f"`colonnade serve` has the port, and {name} is not on the roster in its file.")
        client = (await while_linked(self.take([name], seconds=math.inf, remedy=""), [job]))[name]
        await lend(client, job)

    def _missing(self, roster: Sequence[str]) -> list[str]:
        return [name for name in roster if name not in self._waiting or self._waiting[name].failure]


@asynccontextmanager
async def start_service(
    config: Federation, credentials: Credentials | None, *, lends: bool = False
) -> AsyncIterator[Service]:
    async with AsyncExitStack() as stack:
        service = Service(config, credentials, stack, lends=lends)
        try:
            yield service
        except BaseException as error:
            await service.dismiss(error)
            raise
        await service.dismiss(None)
