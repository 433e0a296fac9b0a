"""One attempt at a job, from the client's side: what training and scoring have in common."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from google.protobuf.message import Message

from colonnade_client.site.bits import BitLimit
from colonnade_client.site.entry import JobEntry
from colonnade_client.site.site import Site
from colonnade_client.site.study import Study
from colonnade_client.site.tables import needed_columns, read_for
from colonnade_client.site.watch import TrafficLimit
from colonnade_client.stages.align import Brought, align, send_tags
from colonnade_client.stages.events import events_to_score
from colonnade_client.stages.linking import Linker
from colonnade_common.alignment.ids import nothing_shared, report_shared
from colonnade_common.alignment.key_check import answer_key_check
from colonnade_common.arrays import Indices
from colonnade_common.config.links import HELPER
from colonnade_common.data.custom import encoded
from colonnade_common.data.events import Events
from colonnade_common.data.scoring import compare_with_training
from colonnade_common.data.signals import SignalProfile, Signals, read_signals
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import count
from colonnade_common.data.tables.cleaner import kinds_of
from colonnade_common.errors import DataError, LinkLostError, PeerError
from colonnade_common.federation.peers import dialler
from colonnade_common.federation.schema import Federation, require
from colonnade_common.interruption import FEW_ROWS, in_thread
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.study import today
from colonnade_common.link.link import Link
from colonnade_common.link.watching import while_linked
from colonnade_common.models.plan import Forecast, JoinedTable
from colonnade_common.seeds import fresh_seed
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.masks import SEED_BYTES, Masks
from colonnade_common.shares.rounds import Rounds
from colonnade_common.shares.witness import witness
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Accept, Checkpoint, Done, Offer, Phase
from colonnade_common.wire.online_pb2 import Registered
from colonnade_common.wire.session_pb2 import MaskSeed

log = logging.getLogger(__name__)

T = TypeVar("T")
_HELPER_SECONDS = 10.0


class Attempt:
    def __init__(self, site: Site, config: Federation, link: Link, offer: Offer, entry: JobEntry, study: Study) -> None:
        self.site, self.config, self.link, self.offer = site, config, link, offer
        self.settings = config.clients[site.name]
        self.folder = site.job_folder(offer.job)
        self.credentials = site.read_credentials(config)
        self.entry, self.study = entry, study
        self.bits = BitLimit(site.name, self.settings.policy, study)
        self.masks: Masks | None = None
        self.rounds = Rounds()
        self.running: list[Forecast] = []  # of the programs that are under way
        self._helper: Link | None = None
        self.linker: Linker | None = None
        self.joined: JoinedTable | None = None  # what the others know of its table, in a hidden join
        self.events: Events | None = None
        self.by_period = False  # it brings a row for each person and period
        self.seed = next(seed for seed in (self.settings.seed, study.seed, fresh_seed()) if seed is not None)
        self._published, self._shifted, self._computed = False, False, dict[object, object]()
        self._section = f"clients.{site.name}"
        self.limit_traffic()

    def limit_traffic(self) -> None:
        """Count from here against the site's limit."""
        self.link.on_message = TrafficLimit(self.settings.policy).count

    async def read_data(self) -> Table:
        """Return the copy that was locked for the study, unless the site approves every job.

        Events become one row for each person, which `stages.periods` may later turn into one for each period.
        """
        require(self.config, f"{self._section}.data", f"{self._section}.id")
        table = await self.study.read_table()
        for note in table.notes:
            log.warning("%s", note)
        if self.settings.when:
            self.events, self.by_period = Events(table, self.settings), bool(self.study.proposal.years)
            table = await in_thread(self.events.on, self.settings.before or today(), everyone=self.by_period)
        self.linker = Linker(table, None) if self.settings.link else None
        return table

    async def read_to_score(self, part: State, *, is_study: bool) -> tuple[Table, dict[str, Any]]:
        """Return the table for a saved model, and its entries in the summary. A study has locked it."""
        site, section = self.settings, self._section
        require(self.config, f"{section}.predict_data", f"{section}.id")
        table = await (self.study.read_table() if is_study else in_thread(read_for, site, self.site.name, part))
        if site.custom_encoder:
            table, _ = await self.compute(partial(encoded, table, site.custom_encoder, part["custom_encoder"]))
        if site.when:
            events, read = await in_thread(events_to_score, table, site, part, needed_columns(part), section=section)
            self.events, self.by_period = events, part["events"]["by_period"]
            table = await in_thread(events.on, today(), everyone=self.by_period)
        else:
            read = await in_thread(compare_with_training, table, part, section=section, accept=site.accept_drift)
        self.linker, self._shifted = Linker(table, part["linkage"]) if site.link else None, read["shifted"]
        return table, read

    async def signals(self, table: Table, rows: Indices, known: SignalProfile | None) -> Signals:
        site = self.settings
        assert site.signal is not None
        references = table.text[site.signal.column].gather(rows).to_list()
        return await in_thread(
            read_signals, site.signal, references, scratch=self.folder, trained=known, accept_drift=site.accept_drift
        )

    async def compute(self, work: Callable[[], T], *, rows: float = math.inf) -> T:
        """Do long local work, which ends if the server leaves. Give `rows` if it grows with them alone."""
        return work() if rows <= FEW_ROWS else await while_linked(in_thread(work), [self.link])

    async def accept(
        self,
        request: Request,
        checkpoints: Iterable[tuple[str, int]] = (),
        *,
        explained: int = 0,
        texts: Iterable[str] = (),
        table: Table | None = None,
    ) -> None:
        answer = answer_key_check(self.settings, self.offer.key_question)
        if request.warning:
            log.warning("%s", request.warning)
        if self.offer.session:
            calling = dialler(self.config, self.credentials, name=self.site.name, peer=HELPER)
            seconds = max(self.config.network.rejoin_seconds, _HELPER_SECONDS)
            self._helper = await while_linked(
                calling.keep_dialling(seconds=seconds, session=self.offer.session), [self.link]
            )
            self._helper.on_message = self.link.on_message
            self.entry.links.append(self._helper)
        grant = self.study.admit()
        grant.shifted = self._shifted
        self.entry.decide("accepted", request)
        self.entry.disclosures = Disclosures(request.openings, witness(self.config.network.transcripts, self.site.name))
        log.info("Accepted job %s: %s, %s.", self.offer.job, request.kind, request.model)
        held = [Checkpoint(stage=stage, serial=serial) for stage, serial in checkpoints]
        await self.link.send(
            Accept(
                checkpoints=held,
                grant=grant,
                key_answer=answer,
                explained_columns=explained,
                reasons=texts,
                columns=kinds_of(table.features) if table and self.settings.policy.publish else {},
                memory_bytes=1e9 * self.settings.policy.max_memory_gb,
                every=self.events.recipe.every if self.events and self.by_period else "",
            )
        )

    async def enter(self, *due: str) -> str:
        """Return which of the phases that may be `due` the server begins."""
        # Other parties may take any time over the phase before. A dead link still shows, through its pings.
        if (phase := (await self.link.receive(Phase, seconds=math.inf)).name) not in due:
            raise self.link.violation(f"another phase where {due[0]} was due")
        self.link.meter.enter(phase)
        return phase

    async def bring(self, table: Table, request: Request) -> Brought:
        """Align. A sealed job on the cohort joins this client's table unseen."""
        await self._begin_alignment()
        unseen = not (request.scores or request.protocol)
        if unseen and not self._helper:
            raise self.link.violation("a sealed job without a helper")
        if (linked := bool(self.linker)) and (request.protocol or not self._helper):
            raise self.link.violation("linkage in a job that is not sealed")
        brought = await align(table.ids, self.link, self._helper, self.study.limits, self.linker, unseen=unseen)
        await self.leave_helper()
        self.entry.rows, self.entry.rows_are_known = len(brought.rows), brought.is_told
        if brought.is_told:
            brought = replace(brought, notes=report_shared(table.ids, brought.rows, linked=linked))
        else:
            log.info("Brought %s, without being told which are shared.", count(len(brought.rows), "row"))
        if not (len(brought.rows) or request.scores):
            raise (
                nothing_shared(table.ids, linked=linked) if not brought.is_told else await self._explain_no_rows(table)
            )
        if brought.order is not None:
            self.joined = JoinedTable(rows=len(brought.order) + request.optional, optional=request.optional)
        return replace(brought, table=self.joined)

    async def compute_once(self, key: object, work: Callable[[], T]) -> T:
        """As `compute`. What is fitted on a joined table is the same for each of the job's fits."""
        if self.joined is None:
            return await self.compute(work)
        if key not in self._computed:
            self._computed[key] = await self.compute(work)
        return cast(T, self._computed[key])

    async def register(self, table: Table) -> Indices:
        """Leave the tags of all IDs with the helper, for an online session. Return the row behind each."""
        await self._begin_alignment()
        if not self._helper:
            raise self.link.violation("an online session without a helper")
        rows = await send_tags(table.ids, self.link, self._helper, self.linker, online=True)
        await self._helper.receive(Registered, seconds=math.inf)
        await self.leave_helper()
        return rows

    async def _begin_alignment(self) -> None:
        await self.enter("align")
        if self._helper:
            self._helper.meter.enter("align")
            await self._helper.send(self.study.limits)
            if len(seed := (await self._helper.receive(MaskSeed)).seed) != SEED_BYTES:
                raise self._helper.violation("a seed of the wrong length")
            self.masks = Masks(seed)

    async def _explain_no_rows(self, table: Table) -> DataError:
        """Let the server speak first, so that it too gives its own hint, and not merely this client's leaving."""
        with suppress(PeerError):
            await self.link.receive(Phase)
        return nothing_shared(table.ids, linked=bool(self.linker))

    def record_published(self, *, what: list[str]) -> None:
        self._published = True
        self.site.ledger.append("published", job=self.offer.job, what=what)

    async def finish(self, request: Request, entries: Mapping[str, Any], *, last_word: Message | None = None) -> None:
        """Write the summary, and wait to hear that the job is done. The server does not wait for that to arrive."""
        self._write_summary(request, entries, status=folders.UNCONFIRMED)
        try:
            if last_word:
                await self.link.send(last_word)
            await self.link.receive(Done)
        except LinkLostError:
            log.warning("This client's work is saved in %s, but the server has not confirmed its own.", self.folder)
            raise
        self._write_summary(request, entries, status="finished")
        if self.site.write_report:
            await in_thread(self.site.write_report, self.folder)

    def _write_summary(self, request: Request, entries: Mapping[str, Any], *, status: str) -> None:
        summary = {
            "format": folders.SUMMARY_FORMAT,
            "job": self.offer.job,
            "status": status,
            "model": request.model,
            "protection": request.protection,
            "asked": self.entry.asked,
            **entries,
            "rows_are_known": self.entry.rows_are_known,
            "published": self._published,
            "opened": self.entry.disclosures.summary(),
            "wire": self.entry.wire(),
        }
        write_json(self.folder / folders.SUMMARY, summary)

    async def leave_helper(self, error: BaseException | None = None) -> None:
        if self._helper:
            await self._helper.close(error)
