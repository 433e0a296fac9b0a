"""One attempt at a job: its links, its phases, and the count of their seconds and bytes."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from colonnade_common.certificates import Credentials
from colonnade_common.config.federation import Federation
from colonnade_common.config.network import HELPER, SERVER
from colonnade_common.config.request import Request
from colonnade_common.link.link import Link, gather
from colonnade_common.link.peers import dialler
from colonnade_common.link.traffic import Flow, summarise
from colonnade_common.wire.job_pb2 import Accept, Offer, Phase
from colonnade_common.wire.session_pb2 import CloseSession, MaskSeed, OpenSession, SessionOpened, TrafficReport
from colonnade_server.stages.align import Alignment, align


class Tally:
    """Seconds and bytes over all attempts."""

    def __init__(self) -> None:
        self.links: list[Link] = []
        self.reported: list[Flow] = []  # by the helper, of its links to the clients
        self.attempts = 0
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._phase, self._since = "join", time.perf_counter()

    def enter(self, phase: str) -> None:
        now = time.perf_counter()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now

    def seconds(self, *phases: str) -> dict[str, float]:
        self.enter(self._phase)
        return {phase: round(self._seconds[phase], 4) for phase in phases}

    def wire(self) -> dict[str, Any]:
        return summarise([*(flow for link in self.links for flow in link.flows()), *self.reported])


class Meeting:
    def __init__(
        self, config: Federation, links: Mapping[str, Link], groups: Sequence[Sequence[str]], tally: Tally
    ) -> None:
        self.links, self.groups, self.tally = links, groups, tally
        self.helper: Link | None = None
        self.mask_seed = b""
        self._config, self._session = config, ""
        tally.links += links.values()
        tally.attempts += 1

    async def call_helper(self, credentials: Credentials | None, *, seconds: float) -> None:
        """Open a session at the helper, if the federation has one."""
        if self._config.helper_address is None:
            return
        self.helper = await dialler(self._config, credentials, name=SERVER, peer=HELPER).keep_dialling(seconds=seconds)
        self.tally.links.append(self.helper)
        numbers = {name: number for number, group in enumerate(self.groups) for name in group}
        members = [
            OpenSession.Member(name=name, certificate_name=self._config.certificate_name(name), group=numbers[name])
            for name in self.links
        ]
        await self.helper.send(OpenSession(members=members))
        self._session = (await self.helper.receive(SessionOpened)).session

    async def offer(
        self, job: str, requests: Mapping[str, Request], *, checkpoints: Mapping[str, int], model_job: str = ""
    ) -> None:
        """Return once every client has accepted."""

        async def ask(name: str, link: Link) -> None:
            request = requests[name].model_dump_json()
            await link.send(
                Offer(job=job, request=request, session=self._session, checkpoints=checkpoints, model_job=model_job)
            )
            await link.receive(Accept)

        await gather(ask(*client) for client in self.links.items())

    async def enter(self, phase: str) -> None:
        self.tally.enter(phase)
        for link in filter(None, (*self.links.values(), self.helper)):
            link.meter.enter(phase)
        await gather(link.send(Phase(name=phase)) for link in self.links.values())

    async def align(self, ids: pl.Series) -> Alignment:
        await self.enter("align")
        if not self.helper:
            return await align(ids, self.links, self.groups, None)
        self.mask_seed = (await self.helper.receive(MaskSeed)).seed
        alignment = await align(ids, self.links, self.groups, self.helper)
        for flow in (await self.helper.receive(TrafficReport)).flows:
            measured = flow.socket_bytes if flow.HasField("socket_bytes") else None
            self.tally.reported.append(
                Flow(flow.sender, flow.receiver, flow.phase, flow.payload_bytes, measured, flow.messages)
            )
        return alignment

    async def dismiss_helper(self) -> None:
        """From here on, the job outlives the helper."""
        if self.helper:
            await self.helper.send(CloseSession())
            await self.helper.close()
            self.helper = None

    async def close(self, error: BaseException | None = None) -> None:
        await gather(link.close(error) for link in filter(None, (*self.links.values(), self.helper)))
