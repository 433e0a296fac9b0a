"""One attempt at a job: its links, its phases, its programs on shares, and the count of what they took."""

import copy
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from colonnade_common.alignment.key_check import KeyCheck
from colonnade_common.certificates import Credentials
from colonnade_common.config.events import Every
from colonnade_common.config.links import HELPER, SERVER
from colonnade_common.data.periods import LENGTHS
from colonnade_common.federation.peers import dialler
from colonnade_common.federation.schema import Federation
from colonnade_common.link.link import Link, gather
from colonnade_common.link.traffic import Flow, summarise
from colonnade_common.link.watching import while_linked
from colonnade_common.progress import observer
from colonnade_common.shares.disclosure import Disclosures, Opening
from colonnade_common.shares.masks import SEED_BYTES, Masks
from colonnade_common.shares.rounds import Rounds
from colonnade_common.shares.transfer import Corrections
from colonnade_common.shares.witness import witness
from colonnade_common.wire.job_pb2 import Accept, Phase
from colonnade_common.wire.session_pb2 import CloseSession, MaskSeed, SessionStarted, StartSession, TrafficReport
from colonnade_server.studies.study import Study

if TYPE_CHECKING:
    from colonnade_server.studies.budget import Budget


class Tally:
    """Seconds, bytes and opened values, over all attempts."""

    def __init__(self, config: Federation, declared: Iterable[Opening]) -> None:
        self.disclosures = Disclosures(declared, witness(config.network.transcripts, SERVER))
        self.attempts: list[list[Link]] = []  # the links of each
        self.reported: list[Flow] = []  # by the helper, of its links to the clients
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._phase, self._since = "join", time.perf_counter()

    def enter(self, phase: str) -> None:
        now = time.perf_counter()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now
        observer.get()(phase, 0, 0)

    def seconds(self, *phases: str) -> dict[str, float]:
        self.enter(self._phase)
        return {phase: round(self._seconds[phase], 4) for phase in phases}

    def wire(self) -> dict[str, Any]:
        flows = [flow for links in self.attempts for link in links for flow in link.flows()]
        rounds = sum(max(link.meter.rounds for link in links) for links in self.attempts)
        return summarise([*flows, *self.reported], rounds=rounds)


class Attempt:
    def __init__(
        self,
        config: Federation,
        links: Mapping[str, Link],
        groups: Sequence[Sequence[str]],
        optional: Sequence[str],
        tally: Tally,
        study: Study,
    ) -> None:
        self.links, self.groups, self.tally, self.study = links, groups, tally, study
        self._optional = optional
        self.helper: Link | None = None
        self.masks: Masks | None = None
        self.dealt: Corrections | None = None
        self.rounds = Rounds()
        self.memory_bytes = 0.0  # the least that a client allows
        self.budget: Budget | None = None  # once a study's job has its cohort
        self.every: dict[str, Every] = {}  # of the clients that bring a row for each period
        self.config, self._session = config, ""
        self._counted = list(links.values())
        if links:
            tally.attempts.append(self._counted)

    async def call_helper(self, credentials: Credentials | None, *, seconds: float, online: bool = False) -> None:
        """Open a session at the helper, if the federation has one."""
        if self.config.helper_address is None:
            return
        self.helper = await dialler(self.config, credentials, name=SERVER, peer=HELPER).keep_dialling(seconds=seconds)
        self._counted.append(self.helper)
        self.dealt = Corrections(self.helper)
        numbers = {name: number for number, group in enumerate(self.groups) for name in group}
        members = [
            StartSession.Member(
                name=name,
                certificate_name=self.config.certificate_name(name),
                group=numbers[name],
                optional=name in self._optional,
            )
            for name in self.links
        ]
        tell, roles = self.study.tells_cohort, sorted(self.config.server.link)
        await self.helper.send(StartSession(members=members, online=online, tell_clients=tell, link=roles))
        self._session = (await self.helper.receive(SessionStarted)).session

    async def offer(self) -> list[Accept]:
        """Return once every client has accepted, and makes its IDs as the server does."""
        check = KeyCheck(self.config.server)

        async def ask(name: str, link: Link) -> Accept:
            offer = self.study.offer(name)
            offer.session, offer.key_question = self._session, check.question
            await link.send(offer)
            check.verify((answer := await link.receive(Accept)).key_answer, client=name)
            if every := next((every for every in LENGTHS if every == answer.every), None):
                self.every[name] = every
            elif answer.every:
                raise link.violation("a period that this release does not know")
            return answer

        # Clients join the helper's session before they answer, and would dial in vain for one that is gone.
        answers = await while_linked(gather(ask(*client) for client in self.links.items()), filter(None, [self.helper]))
        self.study.accepted({name: answer.grant for name, answer in zip(self.links, answers, strict=True)})
        self.memory_bytes = min((answer.memory_bytes for answer in answers), default=0)
        return answers

    def without(self, clients: Sequence[str]) -> "Attempt":
        """Return a view of this attempt for a fit that `clients` sit out."""
        view = copy.copy(self)
        view.links = {name: link for name, link in self.links.items() if name not in clients}
        view.groups = [group for group in self.groups if group[0] not in clients]
        return view

    def count_as(self, phase: str) -> None:
        self.tally.enter(phase)
        for link in filter(None, (*self.links.values(), self.helper)):
            link.meter.enter(phase)

    async def enter(self, phase: str) -> None:
        self.count_as(phase)
        await gather(link.send(Phase(name=phase)) for link in self.links.values())

    async def take_seed(self, helper: Link) -> None:
        if len(seed := (await helper.receive(MaskSeed)).seed) != SEED_BYTES:
            raise helper.violation("a seed of the wrong length")
        self.masks = Masks(seed)

    async def take_traffic_report(self, helper: Link) -> None:
        for flow in (await helper.receive(TrafficReport)).flows:
            measured = flow.socket_bytes if flow.HasField("socket_bytes") else None
            self.tally.reported.append(
                Flow(flow.sender, flow.receiver, flow.phase, flow.payload_bytes, measured, flow.messages)
            )

    async def dismiss_helper(self) -> None:
        """From here on, the job outlives the helper."""
        if self.helper:
            await self.helper.send(CloseSession())
            await self.helper.close()
            self.helper = None

    async def close(self, error: BaseException | None = None) -> None:
        await gather(link.close(error) for link in filter(None, (*self.links.values(), self.helper)))
