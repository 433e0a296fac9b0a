"""The server's side of alignment. It learns which of its IDs are shared, and never another party's other IDs."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import KEY_BYTES, keyed_tags, order_by_id, report_shared, with_look_of
from colonnade_common.alignment.matching import assign, locate, marks
from colonnade_common.arrays import Indices, Mask
from colonnade_common.data.tables import Table
from colonnade_common.errors import PeerError
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.plan import MAX_ROWS, JoinedTable
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.storage.state import State
from colonnade_common.wire.alignment_pb2 import Matches, Points, TagKey, Tags
from colonnade_server.attempt import Attempt
from colonnade_server.stages.linking import Linker


@dataclass(frozen=True)
class Cohort:
    """The rows of a job, and who holds which."""

    rows: Indices  # of the server's table, in ID order
    supplied: dict[str, Mask]  # over `rows`
    notes: Sequence[str] = ()  # on the server's other IDs
    held: Mapping[str, int] = field(default_factory=dict)  # how many of the server's IDs each client holds
    people: Indices | None = None  # over `rows`, rising: the rows of one ID have one number
    # In a hidden join: each client's table, and the place of each of `rows` in it.
    tables: Mapping[str, JoinedTable] = field(default_factory=dict)
    places: Mapping[str, Indices] = field(default_factory=dict)
    linker: Linker | None = None
    # Linked parties have no order by ID in common. So a client that is told its rows keeps them in that of its tags.
    told: Mapping[str, Indices] = field(default_factory=dict)

    @property
    def linkage(self) -> dict[str, object]:
        """The entry for a summary."""
        return {"linkage": self.linker.summary} if self.linker else {}

    @property
    def persons(self) -> Indices:
        return np.arange(len(self.rows)) if self.people is None else self.people

    def count(self, rows: Mask | slice = slice(None)) -> int:
        """Return how many people these rows have."""
        return len(np.unique(self.persons[rows]))

    @property
    def counts(self) -> dict[str, int]:
        """How many of these people each client holds."""
        return {name: self.count(rows) for name, rows in self.supplied.items()}


@dataclass(frozen=True)
class _Found:
    rows: Indices  # the row behind each stand-in
    usable: Mask
    places: Mapping[str, Indices]  # of each stand-in among a client's, if that client supplies it
    sizes: Mapping[str, int]
    held: Mapping[str, int]


async def align(attempt: Attempt, ids: pl.Series, table: Table, trained: State | None = None) -> Cohort:
    """An ID that several rows have is sent once. In scoring, `trained` is what the model keeps for linking."""
    await attempt.enter("align")
    linker = None
    distinct = ids if ids.n_unique() == len(ids) else ids.clone().scatter((~ids.is_first_distinct()).arg_true(), None)
    if helper := attempt.helper:
        await attempt.take_seed(helper)
        linker = Linker(attempt.links, helper, trained) if attempt.config.server.link else None
        with with_look_of(ids, linked=bool(linker)):
            sent = await (linker.send(table, distinct) if linker else _send_tags(distinct, attempt.links, helper))
            found = await _hear_matches(sent, attempt.links, helper, linker)
        await attempt.take_traffic_report(helper)
    else:
        found = await _without_helper(distinct, attempt.links, attempt.groups)
    shared = np.flatnonzero(found.usable)
    shared = shared[order_by_id(ids, found.rows[shared])]
    rows, people = found.rows[shared], np.arange(len(shared))
    if distinct is not ids:
        numbers = (
            ids.replace_strict(ids.gather(rows), people, default=-1, return_dtype=pl.Int64).fill_null(-1).to_numpy()
        )
        rows = np.argsort(numbers, kind="stable")[(numbers < 0).sum() :]
        people = numbers[rows]
    places = {name: own[shared][people] for name, own in found.places.items()}
    notes = report_shared(
        ids, rows, found.held, [name for name in attempt.config.optional_clients if name in places], linked=bool(linker)
    )
    cohort = Cohort(rows, {name: own >= 0 for name, own in places.items()}, notes, found.held, people)
    if linker:
        cohort = replace(cohort, linker=linker, told=dict(places))
    if not (attempt.study.joins_unseen and len(rows)):
        return cohort
    tables = {}
    for name, size in found.sizes.items():
        if is_optional := name in attempt.config.optional_clients:
            places[name] = np.where(cohort.supplied[name], places[name], size).astype(np.int32)
        tables[name] = JoinedTable(rows=max(size + is_optional, 1), optional=is_optional)
    return replace(cohort, tables=tables, places=places)


async def _send_tags(ids: pl.Series, clients: Mapping[str, Link], helper: Link) -> Indices:
    key = secrets.token_bytes(KEY_BYTES)
    await gather(link.send(TagKey(key=key)) for link in clients.values())
    tags, rows = await asyncio.to_thread(keyed_tags, ids, key)
    await helper.send(Tags(tags=pack(tags)))
    return rows


async def _hear_matches(rows: Indices, clients: Mapping[str, Link], helper: Link, linker: Linker | None) -> _Found:
    matches = await helper.receive(Matches)
    if len(matches.clients) != len(clients):
        raise helper.violation("matches for another number of clients")
    by_client = dict(zip(clients, matches.clients, strict=True))
    if linker:
        linker.hear(by_client)
    places = {name: helper.array(own.places, np.int32, rows.shape) for name, own in by_client.items()}
    if any(((own < NOWHERE) | (own >= by_client[name].rows)).any() for name, own in places.items()):
        raise helper.violation("places outside a client's table")
    sizes, held = ({name: getattr(own, key) for name, own in by_client.items()} for key in ("rows", "held"))
    if longest := [name for name, size in sizes.items() if size >= MAX_ROWS]:
        raise PeerError(f"the table of {longest[0]} has more than {MAX_ROWS:,} rows, which is the limit.")
    return _Found(rows, helper.array(matches.shared, np.bool_, rows.shape), places, sizes, held)


async def _without_helper(ids: pl.Series, clients: Mapping[str, Link], groups: Sequence[Sequence[str]]) -> _Found:
    """An ID that both hold gives the same point once both have blinded it. The server learns each overlap."""
    from colonnade_common.alignment.blinding import POINT_BYTES, Blinder

    blinder = Blinder()
    points, rows = await asyncio.to_thread(blinder.blind, ids)
    counts: dict[str, int] = {}

    async def compare(name: str, link: Link) -> Indices:
        await link.send(Points(points=pack(points)))
        theirs = link.array((await link.receive(Points)).points, np.uint8, (None, POINT_BYTES))
        try:
            theirs = await asyncio.to_thread(blinder.blind_again, theirs)
        except ValueError as fault:
            raise link.violation(str(fault)) from None
        ours = link.array((await link.receive(Points)).points, np.uint8, points.shape)
        counts[name] = len(theirs)
        return locate(ours.view(np.uint64), theirs.view(np.uint64))

    positions = dict(zip(clients, await gather(compare(*client) for client in clients.items()), strict=True))
    usable, supplied = assign(positions, groups)
    await gather(
        link.send(Matches(shared=pack(marks(positions[name][supplied[name]], counts[name]))))
        for name, link in clients.items()
    )
    places = {name: np.where(supplied[name], own, NOWHERE) for name, own in positions.items()}
    return _Found(rows, usable, places, counts, {name: int((own >= 0).sum()) for name, own in positions.items()})
