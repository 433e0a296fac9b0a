"""A client's side of linkage by fields. They leave only as salted tags."""

import asyncio

import numpy as np

from colonnade_common.alignment.ids import padded_size
from colonnade_common.alignment.linkage.tags import Fields, people_of, random_order
from colonnade_common.arrays import Indices
from colonnade_common.data.tables import Table
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.storage.state import State
from colonnade_common.wire.alignment_pb2 import LinkStart, Tags


class Linker:
    def __init__(self, table: Table, trained: State | None) -> None:
        self._table, self.state = table, trained  # what the model keeps, since a table to score may be short

    async def send(self, secret: bytes, helper: Link, *, padded: bool, online: bool) -> Indices:
        """Return the row behind each tag, or -1."""
        rows = people_of(self._table.ids)
        fields = await asyncio.to_thread(Fields, self._table.link[rows], at_server=False)
        if self.state is None:
            self.state = {"roles": fields.scheme.roles, "chance": (await asyncio.to_thread(fields.chance)).flat()}
        order = random_order(padded_size(len(rows)) if padded else len(rows))
        order[order >= len(rows)] = NOWHERE
        await helper.send(LinkStart(rows=len(order), chance=pack(self.state["chance"])))
        for key in fields.scheme.keys:
            await helper.send(Tags(tags=pack(await asyncio.to_thread(fields.tags, key, secret, order, online=online))))
        return np.append(rows, NOWHERE)[order]
