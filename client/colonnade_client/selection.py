"""A client's side of feature selection. It learns which of its columns stay.

The server learns their correlations, without names, and only as many as the site's policy allows.
"""

import asyncio
import logging
from collections.abc import Sequence

import numpy as np

from colonnade_client.products import OwnMatrix
from colonnade_client.session import Session
from colonnade_client.site.disclosure import Disclosure
from colonnade_common.arrays import Indices
from colonnade_common.data.tables.cells import count, quote_some
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.statistics.candidates import MAX_SURVIVORS, CandidateColumns, inner_products
from colonnade_common.tags import TAG_BYTES, column_tags
from colonnade_common.wire.link_pb2 import Tensor
from colonnade_common.wire.selection_pb2 import (
    Candidates,
    Consent,
    Eliminate,
    Kept,
    OwnGram,
    Screen,
    Survivors,
    SurvivorTags,
)

log = logging.getLogger(__name__)


async def select(session: Session) -> Indices:
    """Return the columns that stay."""
    link, policy = session.link, session.site.policy
    candidates = await asyncio.to_thread(
        CandidateColumns, np.asarray(session.features.train), rare_rows=policy.rare_rows
    )
    if len(candidates.withheld):
        log.info(
            "Withheld %s from selection, in which fewer than %d rows differ from the commonest value: %s",
            count(len(candidates.withheld), "column"),
            policy.rare_rows,
            quote_some([session.names[column] for column in candidates.withheld], 4),
        )
    screen = await link.receive(Screen)
    targets = _checked(link, screen.tags, least=1, most=len(session.ids.train))
    if not len(candidates):
        await link.send(Candidates(count=0))
        return candidates.positions

    disclosure = Disclosure(
        session.ledger,
        job=session.job,
        table=session.site.data.name if session.site.data else "",
        columns=session.preparation.cleaner.columns if session.preparation else [],
        ids=session.ids.train.to_list(),
        limit=policy.max_disclosure,
    )
    disclosure.record_screen(targets, classes=screen.classes)
    await link.send(Candidates(count=len(candidates)))
    matrix = await session.products.offer(candidates.fixed)
    await matrix.reveal_product(len(targets))

    message = await link.receive_any(Survivors, Kept)
    if isinstance(message, Survivors):
        survivors = _chosen(link, message.passed, candidates)
        message = await _eliminate(session, disclosure, candidates, survivors, matrix)
    return candidates.positions[_chosen(link, message.kept, candidates)]


async def _eliminate(
    session: Session, disclosure: Disclosure, candidates: CandidateColumns, survivors: Indices, matrix: OwnMatrix
) -> Kept:
    """Answer for the survivors of the screen, if the limit allows it and the server goes on."""
    link = session.link
    if not 0 < len(survivors) <= MAX_SURVIVORS:
        raise link.violation(f"{len(survivors)} survivors of the screen")
    columns = await asyncio.to_thread(candidates.subset, survivors)
    own = await asyncio.to_thread(column_tags, columns, session.ledger.path.parent)
    await link.send(SurvivorTags(tags=own))
    others = _checked(link, (await link.receive(SurvivorTags)).tags, least=0, most=MAX_SURVIVORS)
    granted = disclosure.allows(own + others)
    await link.send(Consent(granted=granted, room=disclosure.room))

    order = await link.receive_any(Eliminate, Kept) if granted else await link.receive(Kept)
    if isinstance(order, Kept):
        return order
    if order.server_columns + sum(partner.columns for partner in order.partners) != len(others):
        raise link.violation("a request for other products than those that it announced")
    disclosure.record_elimination(own + others)
    if len(survivors) < len(candidates):
        matrix = await session.products.offer(columns)
    if order.server_columns:
        await matrix.reveal_product(order.server_columns)
    for partner in order.partners:
        await matrix.reveal_cross_product(partner.columns, first=partner.first)
    await link.send(OwnGram(gram=pack(await asyncio.to_thread(inner_products, columns, columns))))
    return await link.receive(Kept)


def _checked(link: Link, tags: Sequence[bytes], *, least: int, most: int) -> list[bytes]:
    if not least <= len(tags) <= most or any(len(tag) != TAG_BYTES for tag in tags):
        raise link.violation("tags of the wrong number or length")
    return list(tags)


def _chosen(link: Link, bits: Tensor, candidates: CandidateColumns) -> Indices:
    return np.flatnonzero(link.array(bits, np.bool_, (len(candidates),)))
