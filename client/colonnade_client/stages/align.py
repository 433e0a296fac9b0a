"""A client's side of alignment. Its IDs leave only as keyed tags or blinded points, and it learns the shared ones."""

import asyncio

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import KEY_BYTES, keyed_tags, order_by_id
from colonnade_common.arrays import Indices
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.wire.alignment_pb2 import Matches, Points, TagKey, Tags
from colonnade_common.wire.session_pb2 import Limits


async def align(ids: pl.Series, server: Link, helper: Link | None, limits: Limits) -> Indices:
    """Return the rows of the table that this client supplies, in ID order."""
    rows = await (send_tags(ids, server, helper) if helper else _without_helper(ids, server, limits))
    judge = helper or server
    shared = rows[judge.array((await judge.receive(Matches)).shared, np.bool_, rows.shape)]
    return shared[order_by_id(ids, shared)]


async def send_tags(ids: pl.Series, server: Link, helper: Link) -> Indices:
    """Return the row behind each tag."""
    key = (await server.receive(TagKey)).key
    if len(key) != KEY_BYTES:
        raise server.violation("a tag key of the wrong length")
    tags, rows = await asyncio.to_thread(keyed_tags, ids, key)
    await helper.send(Tags(tags=pack(tags)))
    return rows


async def _without_helper(ids: pl.Series, server: Link, limits: Limits) -> Indices:
    from colonnade_common.alignment.blinding import POINT_BYTES, Blinder

    blinder = Blinder()
    points, rows = await asyncio.to_thread(blinder.blind, ids)
    await server.send(Points(points=pack(points)))
    theirs = server.array((await server.receive(Points)).points, np.uint8, (None, POINT_BYTES))
    if limits.HasField("most_ids") and len(theirs) > limits.most_ids:
        raise server.violation("a longer list than this site approved")
    try:
        theirs = await asyncio.to_thread(blinder.blind_again, theirs)
    except ValueError as fault:
        raise server.violation(str(fault)) from None
    await server.send(Points(points=pack(theirs)))
    return rows
