"""The helper's side of alignment. It matches tags under a key that it never sees, and learns only how many match."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from colonnade_common.alignment.linkage.scheme import Scheme
from colonnade_common.alignment.matching import Index, assign, locate, marks
from colonnade_common.alignment.notes import MAX_BATCH_ROWS, Notes
from colonnade_common.arrays import Array, Indices, Mask
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.plan import JoiningPlan, Plan, ScoringPlan
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.shares.masks import Masks
from colonnade_common.wire.alignment_pb2 import Matches, Places, Tags
from colonnade_common.wire.online_pb2 import Found, Lookup, Registered
from colonnade_helper.limits import ListLimits, check_permits
from colonnade_helper.linkage import LinkIndex, link_tables

Groups = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Matched:
    """For each client, the rows of the table that it brings which the server holds too."""

    rows: Mapping[str, Mask] = field(default_factory=dict)
    people: int = 0  # in the cohort
    limits: ListLimits = field(default_factory=lambda: ListLimits({}))

    async def receive_places(self, plan: Plan, server: Link) -> dict[str, Indices]:
        """The server may take a matched row, in any period, an optional client's last row, or none.

        No client can check what a plan says of those rows, so the helper does.
        """
        if not plan.joined:
            return {}
        if plan.people > self.people and not isinstance(plan, ScoringPlan):
            raise server.violation("a plan for more people than are matched")
        sent, found = (await server.receive(Places)).places, {}
        if len(sent) != len(plan.joined):
            raise server.violation("places for another number of clients")
        for (name, table), tensor in zip(plan.joined.items(), sent, strict=True):
            found[name] = places = server.array(tensor, np.int32, (plan.joined_rows,))
            people = places // table.periods
            if isinstance(plan, ScoringPlan):
                if not np.array_equal(people, np.arange(plan.test)):
                    raise server.violation("places of other people than those to score")
                continue
            matched = self.rows.get(name, np.empty(0, np.bool_))
            allowed, size = np.append(matched, True), len(matched) * table.periods + table.optional
            if size != table.rows or places.min() < NOWHERE or places.max() >= table.rows:
                raise server.violation("places outside a client's table")
            if not allowed[people[places != NOWHERE]].all():
                raise server.violation("places of rows that are not matched")
            if isinstance(plan, JoiningPlan) and plan.counted_rows:
                train = people[: plan.counted_rows]
                uses = np.bincount(train[(train != NOWHERE) & (train < len(matched))])
                if uses.max(initial=0) > plan.repeats:
                    raise server.violation("places that take a row more often than its plan says")
                self.limits.check_training(name, uses)
        return found


async def align(
    server: Link,
    clients: Mapping[str, Link],
    groups: Groups,
    optional: Sequence[str],
    limits: ListLimits,
    scheme: Scheme | None,
    *,
    tell: bool,
) -> Matched:
    """If it is to `tell` the clients which rows are shared, each brings only those."""
    positions, found = await (link_tables(scheme, server, clients) if scheme else _match_ids(server, clients))
    usable, supplied = assign(positions, groups, optional)
    shared = {name: marks(positions[name][supplied[name]], found[name].rows) for name in clients}
    limits.check(len(usable), shared)
    tell = tell or not usable.any()  # its size says as much, and each site can then check its IDs
    await gather(link.send(Matches(shared=pack(shared[name]) if tell else None)) for name, link in clients.items())
    brought = {name: own[own] if tell else own for name, own in shared.items()}

    def of_client(name: str) -> Matches.Client:
        places = np.full(len(usable), NOWHERE, np.int32)
        own = positions[name][supplied[name]]
        places[supplied[name]] = shared[name].cumsum()[own] - 1 if tell else own
        found[name].places.CopyFrom(pack(places))
        found[name].rows, found[name].held = len(brought[name]), int((positions[name] >= 0).sum())
        return found[name]

    await server.send(Matches(shared=pack(usable), clients=map(of_client, clients)))
    return Matched(brought, int(usable.sum()), limits)


async def _match_ids(server: Link, clients: Mapping[str, Link]) -> tuple[dict[str, Indices], dict[str, Matches.Client]]:
    wanted, *held = await gather(_tags(link) for link in (server, *clients.values()))
    positions = {name: locate(wanted, tags) for name, tags in zip(clients, held, strict=True)}
    return positions, {name: Matches.Client(rows=len(tags)) for name, tags in zip(clients, held, strict=True)}


@dataclass(frozen=True)
class Directory:
    """The clients' tags, kept for an online session."""

    indexes: Mapping[str, Index | LinkIndex]
    notes: Mapping[str, Notes]
    permits: Mapping[str, Notes]  # from the clients that limit the IDs tried
    groups: Groups
    optional: Sequence[str]
    scheme: Scheme | None

    @classmethod
    async def register(
        cls,
        server: Link,
        clients: Mapping[str, Link],
        masks: Mapping[str, Masks],
        groups: Groups,
        optional: Sequence[str],
        limits: ListLimits,
        scheme: Scheme | None,
    ) -> Self:
        kept: Sequence[Index | LinkIndex]
        if scheme:
            kept = await LinkIndex.register(scheme, server, clients)
        else:
            kept = [Index(tags) for tags in await gather(map(_tags, clients.values()))]
        await gather(link.send(Registered()) for link in clients.values())
        notes, permits = ({name: Notes(masks[name]) for name in names} for names in (clients, limits.limiting))
        return cls(dict(zip(clients, kept, strict=True)), notes, permits, groups, optional, scheme)

    def look_up(self, lookup: Lookup, server: Link) -> Found:
        if self.scheme:
            width = sum(map(self.scheme.width, self.scheme.keys))
            wanted = [server.array(own, np.uint8, (None, width)) for own in lookup.keys]
        else:
            wanted = [server.array(lookup.tags, np.uint64, (None, 2))] * len(self.indexes)
        if len(wanted) != len(self.indexes) or len(set(map(len, wanted))) > 1:
            raise server.violation("a batch that differs between its clients")
        if len(wanted[0]) > MAX_BATCH_ROWS:
            raise server.violation(f"a batch of more than {MAX_BATCH_ROWS:,} rows")
        check_permits(len(wanted[0]), lookup.permits, self.permits, server)
        positions = {name: index.locate(own) for (name, index), own in zip(self.indexes.items(), wanted, strict=True)}
        usable, supplied = assign(positions, self.groups, self.optional)
        return Found(
            usable=pack(usable),
            supplied=[pack(supplied[name][usable]) for name in positions],
            notes=[self.notes[name].seal(np.where(supplied[name], at, -1)[usable]) for name, at in positions.items()],
        )


async def _tags(link: Link) -> Array:
    return link.array((await link.receive(Tags, seconds=math.inf)).tags, np.uint64, (None, 2))
