"""The server's side of feature selection. It learns correlations, never a client's rows or column names."""

import asyncio
import logging
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.network import SERVER
from colonnade_common.errors import DataError
from colonnade_common.link.link import gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.selection.settings import SelectSettings
from colonnade_common.ring import Fixed, decode
from colonnade_common.statistics.candidates import BITS, MAX_SURVIVORS, CandidateColumns, inner_products
from colonnade_common.tags import TAG_BYTES, column_tags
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
from colonnade_server.products import MaskedMatrix
from colonnade_server.session import Client, Session
from colonnade_server.statistics.f_tests import default_keep, eliminate, orthonormal_targets, ranking

log = logging.getLogger(__name__)

_ROUNDING = 1e-4  # how far past 1 an honest correlation can be, with a wide margin


@dataclass(frozen=True)
class Selection:
    own: Indices  # the server's columns that stay
    counts: dict[str, int]  # how many stay at each client
    summary: dict[str, Any]


@dataclass
class _Offer:
    """A client's candidates."""

    client: Client
    matrix: MaskedMatrix
    correlations: Floats  # candidates × targets
    passed: Mask = field(init=False)

    @property
    def survivors(self) -> int:
        return int(self.passed.sum())


async def select(session: Session) -> Selection:
    settings, rows = session.config.select or SelectSettings(), len(session.labels.train)
    targets = Fixed(orthonormal_targets(session.labels.train), BITS)
    if not targets.columns:
        raise DataError("the label has one value in all training rows, so no column can be selected. Check the label.")
    screen = Screen(tags=column_tags(targets, session.lasting), classes=session.task != "regression")
    await gather(link.send(screen) for link in session.links)
    own = await asyncio.to_thread(CandidateColumns, session.features.train)
    offers = [offer for offer in await gather(_screen(session, client, targets) for client in session.clients) if offer]

    # From here on, all parties' candidates stand end to end, the server's first.
    correlations = np.vstack([inner_products(own.fixed, targets), *(offer.correlations for offer in offers)])
    parties = np.repeat(
        [SERVER, *(offer.client.name for offer in offers)], [len(own), *(len(offer.correlations) for offer in offers)]
    )
    if not len(correlations):
        raise DataError(
            "no party has a column to select from: each is constant, or withheld under a site's rare_rows. "
            "Remove [select], or train on more rows."
        )
    columns = session.features.train.shape[1] + sum(client.columns for client in session.clients)
    keep = settings.keep or default_keep(rows=rows, columns=columns)
    kept = passed = np.isin(np.arange(len(parties)), ranking(correlations)[:keep])
    for offer in offers:
        offer.passed = passed[parties == offer.client.name]

    asked = [offer for offer in offers if offer.survivors]
    note, statistics = None, None
    if settings.eliminate:
        survivors = await asyncio.to_thread(own.subset, np.flatnonzero(passed[: len(own)]))
        note = _too_many(int(passed.sum()), rows=rows, targets=targets.columns)
        note = note or await _ask_consent(session, survivors, asked)
        if note:
            log.warning("%s", note)
        else:
            gram = await _joint_gram(session, survivors, asked)
            result = await asyncio.to_thread(eliminate, gram, correlations[passed], rows=rows, alpha=settings.alpha)
            kept = np.isin(np.arange(len(parties)), np.flatnonzero(passed)[result.kept])
            first = np.full(len(gram), None)
            first[result.independent] = result.first
            statistics = {str(name): first[parties[passed] == name].tolist() for name in dict.fromkeys(parties)}
    if not kept.any():
        raise DataError(
            f"no column passes the F test at alpha = {settings.alpha:g}, so none has a clear linear bearing on the "
            "label. Raise alpha under [select], set eliminate = false there, or remove [select].",
            public="found no column that passes selection.",
        )
    await gather(offer.client.link.send(Kept(kept=pack(kept[parties == offer.client.name]))) for offer in offers)
    await gather(offer.matrix.release() for offer in offers)

    def counts(among: Mask) -> dict[str, int]:
        return {name: int(among[parties == name].sum()) for name in (SERVER, *(c.name for c in session.clients))}

    summary = {
        "alpha": settings.alpha,
        "keep": keep,
        "eliminated": statistics is not None,
        "note": note,
        "counts": {"candidates": counts(np.ones_like(kept)), "screened": counts(passed), "kept": counts(kept)},
        "f_statistics": statistics,
    }
    clients = {name: count for name, count in counts(kept).items() if name != SERVER}
    return Selection(own.positions[kept[: len(own)]], clients, summary)


async def _screen(session: Session, client: Client, targets: Fixed) -> _Offer | None:
    count = (await client.link.receive(Candidates)).count
    if count > client.columns:
        raise client.link.violation("more candidates than it has columns")
    if not count:
        return None
    matrix = await session.products.receive(client.name, client.link, rows=targets.rows, columns=count)
    return _Offer(client, matrix, await _correlations(matrix, targets))


async def _correlations(matrix: MaskedMatrix, vectors: Fixed) -> Floats:
    """Open the inner products of a client's columns with the server's `vectors`."""
    product = decode(await matrix.learn_product(vectors), 2 * BITS)
    if np.abs(product).max() > 1 + _ROUNDING:
        raise matrix.link.violation("a share that gives no correlations")
    return product


def _too_many(survivors: int, *, rows: int, targets: int) -> str | None:
    most = min(rows - targets - 1, MAX_SURVIVORS)
    if survivors <= most:
        return None
    return (
        f"Selection keeps the screen's {survivors:,} columns: on {rows:,} training rows, the joint elimination takes "
        f"at most {max(most, 0):,}. Lower keep under [select] to run it, or set eliminate = false."
    )


async def _ask_consent(session: Session, own: Fixed, offers: list[_Offer]) -> str | None:
    """Return why the elimination cannot run, if it does not fit some client's disclosure limit."""

    async def tags_of(offer: _Offer) -> list[bytes]:
        link = offer.client.link
        await link.send(Survivors(passed=pack(offer.passed)))
        tags = list((await link.receive(SurvivorTags)).tags)
        if len(tags) != offer.survivors or any(len(tag) != TAG_BYTES for tag in tags):
            raise link.violation("tags of the wrong number or length")
        return tags

    async def consent_of(offer: _Offer, place: int) -> Consent:
        others = [tag for party, some in enumerate(tags) if party != place for tag in some]
        await offer.client.link.send(SurvivorTags(tags=others))
        return await offer.client.link.receive(Consent)

    tags = await gather([asyncio.to_thread(column_tags, own, session.lasting), *map(tags_of, offers)])
    consents = await gather(consent_of(offer, place) for place, offer in enumerate(offers, start=1))
    rooms = {offer.client.name: c.room for offer, c in zip(offers, consents, strict=True) if not c.granted}
    if not rooms:
        return None
    limits = " and ".join(f"{room:,} at {name}" for name, room in rooms.items())
    return (
        f"Selection keeps the screen's {sum(map(len, tags)):,} columns: the joint elimination does not fit the "
        f"disclosure limit, which leaves room for {limits}. Lower keep under [select] to run it, "
        "or ask for a higher max_disclosure."
    )


async def _joint_gram(session: Session, own: Fixed, offers: list[_Offer]) -> Floats:
    """Return the inner products among all parties' survivors. One exchange serves the whole elimination."""
    ends = np.cumsum([own.columns, *(offer.survivors for offer in offers)])
    gram = np.empty((ends[-1], ends[-1]))
    ours, spans = slice(0, own.columns), [slice(start, end) for start, end in pairwise(ends)]

    def fill(first: slice, second: slice, block: Floats) -> None:
        gram[first, second], gram[second, first] = block, block.T

    async def with_server(place: int, offer: _Offer) -> None:
        client = offer.client
        partners = [
            Eliminate.Partner(columns=partner.survivors, first=place < other)
            for other, partner in enumerate(offers)
            if other != place
        ]
        await client.link.send(Eliminate(server_columns=own.columns, partners=partners))
        if not offer.passed.all():
            await offer.matrix.release()
            offer.matrix = await session.products.receive(
                client.name, client.link, rows=own.rows, columns=offer.survivors
            )
        if own.columns:
            fill(spans[place], ours, await _correlations(offer.matrix, own))

    await gather(with_server(place, offer) for place, offer in enumerate(offers))
    # This order meets each client's partners in the order in which it was told of them.
    for first, second in combinations(range(len(offers)), 2):
        product = await offers[first].matrix.learn_cross_product(offers[second].matrix)
        fill(spans[first], spans[second], decode(product, 2 * BITS))
    fill(ours, ours, await asyncio.to_thread(inner_products, own, own))
    for span, offer in zip(spans, offers, strict=True):
        link = offer.client.link
        block = link.array((await link.receive(OwnGram)).gram, np.float64, (offer.survivors,) * 2)
        if max(np.abs(np.diag(block) - 1).max(), np.abs(block).max() - 1, np.abs(block - block.T).max()) > _ROUNDING:
            raise link.violation("inner products that are not correlations")
        fill(span, span, block)
    return gram
