"""The server's side of alignment. It learns which of its IDs are shared, and never another party's other IDs."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from colonnade_common.alignment.ids import KEY_BYTES, keyed_tags, order_by_id, report_shared
from colonnade_common.alignment.matching import assign, locate, marks
from colonnade_common.arrays import Indices, Mask
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.wire.alignment_pb2 import Matches, Points, TagKey, Tags
from colonnade_server.attempt import Attempt

_Found = tuple[Indices, Mask, dict[str, Mask]]  # the row behind each stand-in; which are usable; who supplies which


@dataclass(frozen=True)
class Cohort:
    """The rows of a job, and who holds which."""

    rows: Indices  # of the server's table, in ID order
    supplied: dict[str, Mask]  # over `rows`
    notes: Sequence[str] = ()  # on the server's other IDs


async def align(attempt: Attempt, ids: pl.Series) -> Cohort:
    await attempt.enter("align")
    if helper := attempt.helper:
        await attempt.take_seed(helper)
        rows, usable, supplied = await _with_helper(ids, attempt.links, helper)
        await attempt.take_traffic_report(helper)
    else:
        rows, usable, supplied = await _without_helper(ids, attempt.links, attempt.groups)
    shared = np.flatnonzero(usable)
    shared = shared[order_by_id(ids, rows[shared])]
    supplied = {name: mask[shared] for name, mask in supplied.items()}
    return Cohort(rows[shared], supplied, report_shared(ids, rows[shared]))


async def _with_helper(ids: pl.Series, clients: Mapping[str, Link], helper: Link) -> _Found:
    key = secrets.token_bytes(KEY_BYTES)
    await gather(link.send(TagKey(key=key)) for link in clients.values())
    tags, rows = await asyncio.to_thread(keyed_tags, ids, key)
    await helper.send(Tags(tags=pack(tags)))
    matches = await helper.receive(Matches)
    if len(matches.supplied) != len(clients):
        raise helper.violation("matches for another number of clients")
    usable, *supplied = (helper.array(bits, np.bool_, rows.shape) for bits in (matches.shared, *matches.supplied))
    return rows, usable, dict(zip(clients, supplied, strict=True))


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
    return rows, usable, supplied
