"""The helper's side of linkage. It sees how two rows compare if they share a key, and no field."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.alignment.linkage.chance import Chance
from colonnade_common.alignment.linkage.pairs import KeyIndex, Nominations
from colonnade_common.alignment.linkage.scheme import Key, Scheme
from colonnade_common.alignment.linkage.weighing import Judge, Links, Weights, fit
from colonnade_common.arrays import Array, Indices
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.plan import MAX_ROWS
from colonnade_common.wire.alignment_pb2 import LinkStart, Matches, Tags


@dataclass(frozen=True)
class _Party:
    link: Link
    scheme: Scheme
    rows: int
    chance: Array
    weights: list[Weights]  # from a server that scores: for each client

    @classmethod
    async def receive(cls, link: Link, scheme: Scheme) -> Self:
        start, fields = await link.receive(LinkStart, seconds=math.inf), len(scheme.roles)
        chance = link.array(start.chance, np.float64, (Chance.size(fields),))
        if start.rows > MAX_ROWS or chance.min() < 0:
            raise link.violation("impossible counts of its rows")
        weights = [Weights.from_flat(link.array(own, np.int32, (Weights.size(fields),))) for own in start.weights]
        return cls(link, scheme, start.rows, chance, weights)

    async def tags(self, key: Key) -> Array:
        sent = await self.link.receive(Tags, seconds=math.inf)
        return self.link.array(sent.tags, np.uint8, (self.rows, self.scheme.width(key)))

    def chance_with(self, other: Self) -> Chance:
        return Chance.from_flat(self.chance + other.chance, len(self.scheme.roles))


async def _meet(
    scheme: Scheme, server: Link, clients: Mapping[str, Link], *, online: bool
) -> tuple[_Party, list[_Party], list[Judge]]:
    """In training there are no judges yet."""
    ours, *theirs = await gather(_Party.receive(link, scheme) for link in (server, *clients.values()))
    if (online or ours.weights) and len(ours.weights) != len(theirs):
        raise server.violation("weights for another number of clients")
    pairs = zip(ours.weights, theirs, strict=False)
    return ours, theirs, [Judge(weights, ours.chance_with(own), own.rows) for weights, own in pairs]


async def link_tables(
    scheme: Scheme, server: Link, clients: Mapping[str, Link]
) -> tuple[dict[str, Indices], dict[str, Matches.Client]]:
    """Return where each of the server's rows stands among each client's, and that client's rows and figures."""
    ours, theirs, judges = await _meet(scheme, server, clients, online=False)
    nominations = [Nominations(scheme) for _ in theirs]
    for key in scheme.keys:
        for client, found in zip(theirs, nominations, strict=True):
            index = await asyncio.to_thread(KeyIndex, await client.tags(key))
            await asyncio.to_thread(found.add, key, await ours.tags(key), index)

    def weigh(number: int) -> tuple[Links, Weights | None]:
        pairs, client = nominations.pop(0).pairs(), theirs[number]
        if judges:
            return judges[number].link(pairs, ours.rows, one_to_one=True), None
        return fit(pairs, ours.chance_with(client), ours.rows, client.rows)

    positions, figures = {}, {}
    for number, name in enumerate(clients):
        links, weights = await asyncio.to_thread(weigh, number)
        positions[name] = links.positions
        figures[name] = Matches.Client(
            rows=theirs[number].rows,
            ambiguous=links.ambiguous,
            expected_false=round(links.expected_false, 1),
            weights=pack(weights.flat()) if weights else None,
        )
    return positions, figures


@dataclass(frozen=True)
class LinkIndex:
    """A client's tags, kept for an online session."""

    scheme: Scheme
    keys: Sequence[KeyIndex]
    judge: Judge

    @classmethod
    async def register(cls, scheme: Scheme, server: Link, clients: Mapping[str, Link]) -> list[Self]:
        _, theirs, judges = await _meet(scheme, server, clients, online=True)

        async def of(client: _Party, judge: Judge) -> Self:
            return cls(
                scheme, [await asyncio.to_thread(KeyIndex, await client.tags(key)) for key in scheme.keys], judge
            )

        return await gather(map(of, theirs, judges))

    def locate(self, wanted: Array) -> Indices:
        """`wanted` has all keys side by side."""
        found, start = Nominations(self.scheme), 0
        for key, index in zip(self.scheme.keys, self.keys, strict=True):
            found.add(key, wanted[:, start : (start := start + self.scheme.width(key))], index)
        return self.judge.link(found.pairs(), len(wanted), one_to_one=False).positions
