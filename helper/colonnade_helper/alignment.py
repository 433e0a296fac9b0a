"""The helper's side of alignment. It matches tags under a key that it never sees, and learns only how many match."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.alignment.matching import Index, assign, locate, marks
from colonnade_common.alignment.notes import MAX_BATCH_ROWS, Notes
from colonnade_common.arrays import Array
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.shares.masks import Masks
from colonnade_common.wire.alignment_pb2 import Matches, Tags
from colonnade_common.wire.online_pb2 import Found, Lookup, Registered
from colonnade_helper.limits import ListLimits, check_permits

Groups = Sequence[Sequence[str]]


async def align(
    server: Link, clients: Mapping[str, Link], groups: Groups, optional: Sequence[str], limits: ListLimits
) -> None:
    wanted, *held = await gather(_tags(link) for link in (server, *clients.values()))
    positions = {name: locate(wanted, tags) for name, tags in zip(clients, held, strict=True)}
    usable, supplied = assign(positions, groups, optional)
    limits.check(len(wanted), supplied)
    await gather(
        link.send(Matches(shared=pack(marks(positions[name][supplied[name]], len(tags)))))
        for (name, link), tags in zip(clients.items(), held, strict=True)
    )
    await server.send(Matches(shared=pack(usable), supplied=[pack(supplied[name]) for name in clients]))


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
