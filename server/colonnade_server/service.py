"""The server's listener. It outlives a job: clients wait here, and each job takes a link of its own to each.

While `colonnade serve` has the port, a job joins its queue, and takes its links from there.
"""

import asyncio
import datetime
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from colonnade_common.certificates import Credentials
from colonnade_common.config.links import SERVER
from colonnade_common.errors import AbsentError, ConfigError, PeerError
from colonnade_common.federation.schema import Federation, require
from colonnade_common.link.link import Link, gather
from colonnade_common.link.listener import Caller, listen
from colonnade_server.standing.store import now
from colonnade_server.standing.visit import Visit

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_REDIAL = datetime.timedelta(seconds=3)  # a client between two links is still online


class Service:
    def __init__(
        self, config: Federation, credentials: Credentials | None, stack: AsyncExitStack, *, lasting: bool
    ) -> None:
        self.config, self.credentials = config, credentials
        self._stack, self._address, self._lasting = stack, "", lasting
        self.visit: Visit | None = None  # to the `colonnade serve` that has the port
        self._waiting: dict[str, Link] = {}
        self._links: list[Link] = []  # those in use too
        self._arrival = asyncio.Event()
        self.last_seen: dict[str, datetime.datetime] = {}
        self.keys: dict[str, str | None] = {}  # the fingerprint that each client last came with
        self.series = secrets.token_hex(16)  # the jobs of one command count as one job of their study
        self.person = ""  # who submitted them, if not the operator

    async def listen(self) -> None:
        """A job calls this once it has found no fault in its own files, so that such a fault troubles no client."""
        if self._address or self.visit:
            return
        server, network = self.config.server, self.config.network
        if not server.listen:
            require(self.config, "server.address")
        address = server.listen or server.address or ""
        listener = listen(address, name=SERVER, credentials=self.credentials, link_settings=network, admit=self._admit)
        try:
            await self._stack.enter_async_context(listener)
        except ConfigError:
            self.visit = None if self._lasting else await Visit.find(self.config)
            if not self.visit:
                raise
        self._address = address

    async def take(self, roster: Sequence[str], *, seconds: float, remedy: str) -> dict[str, Link]:
        """Return a live link to every client on the roster, or name those that stay away."""
        await self.listen()
        if self.visit:
            return await self.visit.take(roster, seconds=seconds, remedy=remedy)
        if self._missing(roster) and not self._lasting:
            log.info("Waiting for %s on %s.", ", ".join(roster), self._address)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._missing(roster):
                    self._arrival.clear()
                    await self._arrival.wait()
        if missing := self._missing(roster):
            raise AbsentError(f"{', '.join(missing)} did not join within {seconds:g} s. {remedy}")
        return {name: self._waiting.pop(name) for name in roster}

    async def give_back(self, links: Mapping[str, Link]) -> None:
        """Keep links that no job has begun on for the next. One from `serve` is closed, since that may need it."""
        for name, link in links.items():
            if self.visit or self._waiting.setdefault(name, link) is not link:
                await link.close()
        self._arrival.set()

    async def dismiss(self, error: BaseException | None) -> None:
        await gather(link.close(error) for link in self._waiting.values())

    def is_online(self, name: str) -> bool:
        """It is known only under `follow`."""
        return name in self.last_seen and now() - self.last_seen[name] < _REDIAL

    async def follow(self, read_config: Callable[[], Federation]) -> None:
        """Until cancelled, keep to the roster in the server's file, and note who is online."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            with suppress(ConfigError):  # while the file is being edited, the last roster holds
                self.config = read_config()
            self._links = [link for link in self._links if not link.failure]
            self.last_seen |= {link.peer: now() for link in self._links}
            for link in [link for link in self._links if link.peer not in self.config.clients]:
                link.fail(removal := PeerError(f"has taken {link.peer} off its roster."))
                await link.close(removal)

    async def _admit(self, caller: Caller) -> None:
        name = caller.hello.name
        if name not in self.config.clients:
            raise PeerError(f"refused {name}, which is not on this job's roster.")
        link = await caller.welcome(self.config.certificate_name(name))
        older, self._waiting[name] = self._waiting.get(name), link
        self._links = [*(other for other in self._links if not other.failure), link]
        self.last_seen[name], self.keys[name] = now(), caller.key
        self._arrival.set()
        if older:
            # A restarted client is back before its old link has timed out, or the client runs twice.
            await older.close(PeerError(f"took a newer link from {name}. Check that its site runs only one client."))

    def _missing(self, roster: Sequence[str]) -> list[str]:
        return [name for name in roster if name not in self._waiting or self._waiting[name].failure]


@asynccontextmanager
async def start_service(
    config: Federation, credentials: Credentials | None, *, lasting: bool = False
) -> AsyncIterator[Service]:
    async with AsyncExitStack() as stack:
        service = Service(config, credentials, stack, lasting=lasting)
        try:
            yield service
        except BaseException as error:
            await service.dismiss(error)
            raise
        await service.dismiss(None)
