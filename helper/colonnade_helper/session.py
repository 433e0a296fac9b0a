"""One attempt at a job, as the helper sees it: seeds, alignment, then dealing."""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import asdict

from colonnade_common.alignment.linkage.scheme import Scheme
from colonnade_common.config.links import HELPER, MAX_CLIENTS, SERVER, is_party_name
from colonnade_common.config.table import MOST_LINK_FIELDS
from colonnade_common.errors import LinkLostError, PeerError
from colonnade_common.link.link import Link, gather
from colonnade_common.link.listener import Caller
from colonnade_common.link.watching import while_linked
from colonnade_common.shares.masks import SEED_BYTES, Masks
from colonnade_common.wire.session_pb2 import MaskSeed, SessionStarted, StartSession, TrafficReport
from colonnade_helper.alignment import Directory, Matched, align
from colonnade_helper.dealer import deal
from colonnade_helper.limits import ListLimits


class Session:
    def __init__(self, server: Link, opening: StartSession, *, server_certificate_name: str) -> None:
        self.id = secrets.token_hex(16)
        self._server, self._online, self._tell = server, opening.online, opening.tell_clients
        self._members = {member.name: member for member in opening.members}
        certificate_names = {member.certificate_name.lower() for member in opening.members}
        if not (
            0 < len(opening.members) == len(self._members) == len(certificate_names) <= MAX_CLIENTS
            and all(is_party_name(name) and name not in (SERVER, HELPER) for name in self._members)
            # The server would get that member's seed.
            and server_certificate_name.lower() not in certificate_names
        ):
            raise server.violation("a roster that no job can have")
        if opening.link and not 2 <= len(set(opening.link)) == len(opening.link) <= MOST_LINK_FIELDS:
            raise server.violation("fields that no job can link by")
        self._scheme = Scheme(opening.link) if opening.link else None
        self._joined: dict[str, Link] = {}
        self._complete = asyncio.Event()

    async def admit(self, caller: Caller) -> None:
        name = caller.hello.name
        if name not in self._members:
            raise PeerError(f"refused {name}, which is not on this job's roster.")
        link = await caller.welcome(self._members[name].certificate_name)
        # A client dials again if its link dropped before the welcome reached it.
        if self._complete.is_set():
            raise LinkLostError(f"began this attempt on an earlier link from {name}.")
        older, self._joined[name] = self._joined.get(name), link
        if len(self._joined) == len(self._members):
            self._complete.set()
        if older:
            await older.close(PeerError(f"took a newer link from {name}. Check that its site runs only one client."))

    async def run(self, *, cluster: str | None) -> None:
        try:
            await self._server.send(SessionStarted(session=self.id))
            streams, rows = await while_linked(self._meet(), [self._server])
        except BaseException as error:
            await gather(link.close(error) for link in self._joined.values())
            raise
        await deal(self._server, streams, rows, cluster=cluster)

    async def _meet(self) -> tuple[Mapping[str, Masks], Directory | Matched]:
        """Align the parties and give each its seed. The clients need nothing more from the helper."""
        await self._complete.wait()
        clients = {name: self._joined[name] for name in self._members}
        parties = {SERVER: self._server, **clients}
        for link in parties.values():
            link.meter.enter("align")
        seeds = {name: secrets.token_bytes(SEED_BYTES) for name in parties}
        await gather(link.send(MaskSeed(seed=seeds[name])) for name, link in parties.items())
        groups: dict[int, list[str]] = {}
        for name, member in self._members.items():
            groups.setdefault(member.group, []).append(name)
        optional = [name for name, member in self._members.items() if member.optional]
        streams = {name: Masks(seed) for name, seed in seeds.items()}
        rows: Directory | Matched
        limits = await ListLimits.receive(clients)
        if self._online:
            rows = await Directory.register(
                self._server, clients, streams, list(groups.values()), optional, limits, self._scheme
            )
        else:
            rows = await align(
                self._server, clients, list(groups.values()), optional, limits, self._scheme, tell=self._tell
            )
        await gather(link.ended() for link in clients.values())
        flows = [asdict(flow) for link in clients.values() for flow in link.flows()]
        await gather(link.close() for link in clients.values())
        await self._server.send(TrafficReport(flows=flows))
        return streams, rows
