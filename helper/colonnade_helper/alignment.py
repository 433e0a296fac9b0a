"""The helper's side of alignment. It matches tags under a key that it never sees, and learns only how many match."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.alignment.matching import Index, assign, locate, marks
from colonnade_common.alignment.notes import MAX_BATCH_ROWS, Notes
from colonnade_common.arrays import Array, Indices, Mask
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.plan import Plan, ScoringPlan
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.shares.masks import Masks
from colonnade_common.wire.alignment_pb2 import Matches, Places, Tags
from colonnade_common.wire.online_pb2 import Found, Lookup, Registered
from colonnade_helper.limits import ListLimits, check_permits

Groups = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Matched:
    """For each client, the rows of the table that it brings which the server holds too."""

    rows: Mapping[str, Mask]

    async def receive_places(self, plan: Plan, server: Link) -> dict[str, Indices]:
        """The server may take a matched row, in any period, an optional client's last row, or none."""
        if not plan.joined:
            return {}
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
        return found


async def align(
    server: Link,
    clients: Mapping[str, Link],
    groups: Groups,
    optional: Sequence[str],
    limits: ListLimits,
    *,
    tell: bool,
) -> Matched:
    """If it is to `tell` the clients which rows are shared, each brings only those."""
    wanted, *held = await gather(_tags(link) for link in (server, *clients.values()))
    positions = {name: locate(wanted, tags) for name, tags in zip(clients, held, strict=True)}
    usable, supplied = assign(positions, groups, optional)
    limits.check(len(wanted), supplied)
    tell = tell or not usable.any()  # its size says as much, and each site can then check its IDs
    shared = {name: marks(positions[name][supplied[name]], len(tags)) for name, tags in zip(clients, held, strict=True)}
    await gather(link.send(Matches(shared=pack(shared[name]) if tell else None)) for name, link in clients.items())
    brought = {name: own[own] if tell else own for name, own in shared.items()}

    def of_client(name: str) -> Matches.Client:
        places = np.full(len(wanted), NOWHERE, np.int32)
        own = positions[name][supplied[name]]
        places[supplied[name]] = shared[name].cumsum()[own] - 1 if tell else own
        return Matches.Client(places=pack(places), rows=len(brought[name]), held=int((positions[name] >= 0).sum()))

    await server.send(Matches(shared=pack(usable), clients=map(of_client, clients)))
    return Matched(brought)


@dataclass(frozen=True)
class Directory:
    """The clients' tags, kept for an online session."""

    indexes: Mapping[str, Index]
    notes: Mapping[str, Notes]
    permits: Mapping[str, Notes]  # from the clients that limit the IDs tried
    groups: Groups
    optional: Sequence[str]

    @classmethod
    async def register(
        cls,
        clients: Mapping[str, Link],
        masks: Mapping[str, Masks],
        groups: Groups,
        optional: Sequence[str],
        limits: ListLimits,
    ) -> Self:
        indexes = dict(zip(clients, map(Index, await gather(map(_tags, clients.values()))), strict=True))
        await gather(link.send(Registered()) for link in clients.values())
        notes, permits = ({name: Notes(masks[name]) for name in names} for names in (clients, limits.limiting))
        return cls(indexes, notes, permits, groups, optional)

    def look_up(self, lookup: Lookup, server: Link) -> Found:
        if len(wanted := server.array(lookup.tags, np.uint64, (None, 2))) > MAX_BATCH_ROWS:
            raise server.violation(f"a batch of more than {MAX_BATCH_ROWS:,} rows")
        check_permits(len(wanted), lookup.permits, self.permits, server)
        positions = {name: index.locate(wanted) for name, index in self.indexes.items()}
        usable, supplied = assign(positions, self.groups, self.optional)
        return Found(
            usable=pack(usable),
            supplied=[pack(supplied[name][usable]) for name in positions],
            notes=[self.notes[name].seal(np.where(supplied[name], at, -1)[usable]) for name, at in positions.items()],
        )


async def _tags(link: Link) -> Array:
    return link.array((await link.receive(Tags, seconds=math.inf)).tags, np.uint64, (None, 2))
