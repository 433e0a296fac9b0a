"""A client's side of alignment. Its IDs leave only as keyed tags or blinded points."""

import asyncio
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_client.stages.linking import Linker
from colonnade_common.alignment.ids import KEY_BYTES, keyed_tags, order_by_id, padded_size, with_look_of
from colonnade_common.arrays import Array, Indices
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.models.plan import JoinedTable
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.wire.alignment_pb2 import Matches, Points, TagKey, Tags
from colonnade_common.wire.session_pb2 import Limits


@dataclass(frozen=True)
class Brought:
    """The rows that this client brings to a job."""

    rows: Indices  # of its table, in ID order; linked rows to score stand as their tags did
    is_told: bool  # they are the shared ones
    order: Indices | None = None  # in a hidden join: which of `rows` stands at each place, or -1 in the padding
    table: JoinedTable | None = None  # what the others know of those places
    notes: Sequence[str] = ()


async def align(
    ids: pl.Series, server: Link, helper: Link | None, limits: Limits, linker: Linker | None, *, unseen: bool
) -> Brought:
    """With `unseen`, it is a hidden join, in which this client may or may not be told the shared rows."""
    rows = await (
        send_tags(ids, server, helper, linker, padded=unseen) if helper else _without_helper(ids, server, limits)
    )
    judge = helper or server
    with with_look_of(ids, linked=bool(linker)):
        matches = await judge.receive(Matches)
    if is_told := matches.HasField("shared") or not unseen:
        rows = rows[judge.array(matches.shared, np.bool_, rows.shape)]
    own = rows[rows != NOWHERE]
    by_id = order_by_id(ids, own)
    if not unseen:
        return Brought(own if linker else own[by_id], is_told)
    order = np.full(len(rows), NOWHERE)
    order[np.flatnonzero(rows != NOWHERE)[by_id]] = np.arange(len(own))
    return Brought(own[by_id], is_told, order)


async def send_tags(
    ids: pl.Series, server: Link, helper: Link, linker: Linker | None, *, padded: bool = False, online: bool = False
) -> Indices:
    """Return the row behind each tag, or -1. In their own order, the server could tell which IDs lie between two."""
    key = (await server.receive(TagKey)).key
    if len(key) != KEY_BYTES:
        raise server.violation("a tag key of the wrong length")
    if linker:
        return await linker.send(key, helper, padded=padded, online=online)
    tags, rows = await asyncio.to_thread(keyed_tags, ids, key)
    padding = (padded_size(len(rows)) - len(rows)) * padded
    tags, rows = np.vstack([tags, _random_words(padding, 2)]), np.append(rows, np.full(padding, NOWHERE))
    order = np.argsort(_random_words(len(rows)))
    await helper.send(Tags(tags=pack(tags[order])))
    return rows[order]


def _random_words(*shape: int) -> Array:
    return np.frombuffer(secrets.token_bytes(8 * math.prod(shape)), np.uint64).reshape(shape)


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
