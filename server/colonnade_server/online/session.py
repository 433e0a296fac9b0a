"""One model, online with its clients and the helper, until a link fails or something changes."""

import secrets
from contextlib import suppress
from typing import Self

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import KEY_BYTES, keyed_tags
from colonnade_common.data.tables import Table
from colonnade_common.errors import PeerError
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.link.watching import while_linked
from colonnade_common.wire.alignment_pb2 import TagKey
from colonnade_common.wire.online_pb2 import Answer, Ask, Batch, Found, Lookup, Permit, Try
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.jobs.retry import take_leave
from colonnade_server.scorer import Scorer
from colonnade_server.service import Service
from colonnade_server.stages.linking import Linker
from colonnade_server.stages.reasons import Published
from colonnade_server.studies.waiting import ask_once

_JOIN_SECONDS = 3.0  # then the caller reports who is missing, and tries again


class Session:
    def __init__(self, scorer: Scorer, attempt: Attempt) -> None:
        self.scorer, self._attempt = scorer, attempt
        self.stale = False  # a client has a newer table or newer settings
        self._key = secrets.token_bytes(KEY_BYTES)
        self._clients: dict[str, Published] = {}
        self._lookups = 0
        self._linker: Linker | None = None

    @classmethod
    async def start(cls, service: Service, scorer: Scorer, *, deadline: float) -> Self:
        """`deadline` bounds each later wait for a partner."""
        roster, tally = (
            [name for group in scorer.groups for name in group],
            Tally(service.config, scorer.request.openings),
        )
        study, remedy = (
            scorer.study(service.config, secrets.token_hex(16)),
            "Check that it runs and can reach this address.",
        )
        links = await ask_once(service, study, roster, seconds=_JOIN_SECONDS, remedy=remedy)
        session = cls(scorer, Attempt(service.config, links, scorer.groups, scorer.optional, tally, study))
        try:
            await while_linked(session._begin(service), links.values())
        except BaseException as error:
            await session.close(error)
            raise
        for link in session._links:
            link.link_settings = link.link_settings.model_copy(update={"reply_seconds": deadline})
        return session

    async def _begin(self, service: Service) -> None:
        attempt = self._attempt
        await attempt.call_helper(service.credentials, seconds=_JOIN_SECONDS, online=True)
        self._clients = await self.scorer.offer(attempt)
        await attempt.enter("align")
        await attempt.take_seed(self._helper)
        if self.scorer.linkage:
            self._linker = await Linker.online(attempt.links, self._helper, self.scorer.linkage)
        else:
            await gather(link.send(TagKey(key=self._key)) for link in attempt.links.values())
        await attempt.take_traffic_report(self._helper)

    @property
    def _helper(self) -> Link:
        assert self._attempt.helper is not None
        return self._attempt.helper

    @property
    def _links(self) -> list[Link]:
        return [*self._attempt.links.values(), self._helper]

    @property
    def shifted(self) -> list[str]:
        return self._attempt.study.shifted

    @property
    def rounds(self) -> int:
        """The waits so far that could not overlap: those for the clients, and each lookup."""
        return max(link.meter.rounds for link in self._attempt.links.values()) + self._lookups

    async def score(self, table: Table) -> pl.DataFrame:
        helper, links, scorer = self._helper, self._attempt.links, self.scorer
        tags, rows = keyed_tags(table.ids, self._key)
        # Clients have the key, so in the order of the tags, the rows that one holds would bracket those that it lacks.
        order = secrets.SystemRandom().sample(range(len(rows)), len(rows))
        permits = await self._permits(len(rows))
        tried = min([len(rows), *(permit.ids for permit in permits.values())])
        tags, rows, untried = tags[order[:tried]], rows[order[:tried]], rows[order[tried:]]
        sealed = {name: permit.sealed for name, permit in permits.items()}
        if self._linker:
            await helper.send(Lookup(keys=map(pack, self._linker.tags(table, rows)), permits=sealed))
        else:
            await helper.send(Lookup(tags=pack(tags), permits=sealed))
        found = await helper.receive(Found)
        self._lookups += 1
        if not len(found.supplied) == len(found.notes) == len(links):
            raise helper.violation("matches for another number of clients")
        rows = rows[helper.array(found.usable, np.bool_, rows.shape)]
        supplied, limited = {}, np.zeros(len(rows), np.bool_)
        for (name, link), held, answer in zip(
            links.items(), found.supplied, await self._ask([*found.notes], tried), strict=True
        ):
            refused = link.array(answer.refused, np.bool_, rows.shape)
            supplied[name] = helper.array(held, np.bool_, rows.shape) & ~refused
            limited |= refused & (name not in scorer.optional)
        for link in links.values() if len(rows) else ():
            await link.send(Batch(kept=pack(~limited)))
        scored, supplied = [], {name: held[~limited] for name, held in supplied.items()}
        if not limited.all():
            scored.append(await scorer.score(self._attempt, table, rows[~limited], supplied, self._clients))
        return await scorer.results(table, scored, limited=np.concatenate([rows[limited], untried]))

    async def _permits(self, ids: int) -> dict[str, Permit]:
        """A client that limits the IDs tried counts them before the helper will look them up."""
        links = {name: self._attempt.links[name] for name in self._attempt.study.limiting}
        for link in links.values():
            await link.send(Try(ids=ids))
        return {name: await link.receive(Permit) for name, link in links.items()}

    async def check(self) -> None:
        """Raise if a partner has gone, and note whether one has changed."""
        if self._helper.failure:
            raise self._helper.failure
        await self._ask([b""] * len(self._attempt.links))

    async def _ask(self, notes: list[bytes], tried: int = 0) -> list[Answer]:
        links = self._attempt.links.values()
        for link, note in zip(links, notes, strict=True):
            await link.send(Ask(note=note, tried=tried))
        answers = [await link.receive(Answer) for link in links]
        self.stale |= any(answer.stale for answer in answers)
        return answers

    async def close(self, error: BaseException | None = None) -> None:
        with suppress(OSError):  # the clients' ledgers have it too, and the links must close
            self._attempt.study.end(error, self._attempt.tally.disclosures)
        if error:
            return await self._attempt.close(error)
        with suppress(PeerError):
            await self._attempt.dismiss_helper()
        return await take_leave(self._attempt)
