"""The engine's three roles: a data party, the dealer, and plain integers."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np

from colonnade_common.arrays import Array, Indices
from colonnade_common.config.links import SERVER
from colonnade_common.link.link import Link
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.engine import Engine, Exchange, Form, Shape, draw
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import Ring, from_bytes, length_of, to_bytes
from colonnade_common.shares.rounds import Rounds
from colonnade_common.shares.transfer import Corrections, Outbox, receive_masked, send_masked, swap_masked
from colonnade_common.wire.shares_pb2 import Decision

# Programs work in blocks well below this. It stops a plan that the limits on shapes have let through.
MAX_DRAW_BYTES = 1 << 30
_WORK_BYTES = 1 << 22  # the dealer sends what it has after drawing this much, so that the server need not wait


class Client(Engine):
    """A data party that expands its masks, and its shares of dealt values, from its seed."""

    def __init__(
        self,
        name: str,
        parties: Sequence[str],
        disclosures: Disclosures,
        *,
        masks: Masks,
        server: Link,
        scratch: Path,
        rounds: Rounds | None = None,
    ) -> None:
        super().__init__(parties, disclosures, rounds)
        self._name, self._masks, self._server, self.scratch = name, masks, server, scratch

    def holds(self, party: str) -> bool:
        return party == self._name

    def random(self, shape: Shape, form: Form) -> Array:
        return _bounded_draw(self._masks, shape, form, self._server)

    def random_by_party(self, shape: Shape, form: Form) -> dict[str, Array]:
        return {self._name: self.random(shape, form)}

    def seed_of(self, party: str) -> bytes | None:
        return self._masks.seed() if party == self._name else None

    async def deal(self, value: Callable[[], Array], shape: Shape, form: Form) -> Array:
        return self.random(shape, form)

    async def broadcast(self, party: str, masked: Array | None, shape: Shape, form: Form) -> Array | None:
        if masked is not None:
            await send_masked([self._server], to_bytes(masked, form.size))
            return None
        return from_bytes(await receive_masked(self._server, length_of(shape, form.size)), shape, form.ring, form.size)

    async def to_server(self, party: str, masked: Array | None, shape: Shape, form: Form) -> Array | None:
        return None if masked is None else await self.broadcast(party, masked, shape, form)

    async def carry_out(self, exchanges: Sequence[Exchange]) -> None:
        received = _unpacked(exchanges, await swap_masked(self._server, _packed(exchanges)))
        for exchange, words in zip(exchanges, received, strict=True):
            exchange.words = exchange.form.plus(exchange.words, words) if _is_swap(exchange) else words

    async def _tell_dealer(self, numbers: Indices | None, *, count: int, most: int) -> Indices:
        return _plausible(numbers, count, most, self._server)


class Server(Engine):
    """The data party through which the others' messages pass, and to which the dealer sends its corrections."""

    leads = True

    def __init__(
        self,
        disclosures: Disclosures,
        *,
        masks: Masks,
        clients: Mapping[str, Link],
        dealt: Corrections,
        scratch: Path,
        rounds: Rounds | None = None,
    ) -> None:
        super().__init__([SERVER, *clients], disclosures, rounds)
        self._masks, self._clients, self.scratch = masks, clients, scratch
        self._corrections, self._helper = dealt, dealt.helper

    def holds(self, party: str) -> bool:
        return party == SERVER

    def random(self, shape: Shape, form: Form) -> Array:
        return draw(self._masks, shape, form)

    def random_by_party(self, shape: Shape, form: Form) -> dict[str, Array]:
        return {SERVER: self.random(shape, form)}

    def seed_of(self, party: str) -> bytes | None:
        return self._masks.seed() if party == SERVER else None

    async def deal(self, value: Callable[[], Array], shape: Shape, form: Form) -> Array:
        return from_bytes(await self._corrections.take(length_of(shape, form.size)), shape, form.ring, form.size)

    async def broadcast(self, party: str, masked: Array | None, shape: Shape, form: Form) -> Array | None:
        if masked is not None:
            await send_masked(self._clients.values(), to_bytes(masked, form.size))
            return None
        data = await receive_masked(self._clients[party], length_of(shape, form.size))
        await send_masked((link for name, link in self._clients.items() if name != party), [data])
        return from_bytes(data, shape, form.ring, form.size)

    async def to_server(self, party: str, masked: Array | None, shape: Shape, form: Form) -> Array | None:
        data = await receive_masked(self._clients[party], length_of(shape, form.size))
        return from_bytes(data, shape, form.ring, form.size)

    async def carry_out(self, exchanges: Sequence[Exchange]) -> None:
        by_link: dict[Link, list[Exchange]] = {}
        for exchange in exchanges:
            for link in cast(Server, exchange.engine)._clients.values():
                by_link.setdefault(link, []).append(exchange)
        if len(by_link) == 1:
            return _add(exchanges, await swap_masked(link, _packed(exchanges)))
        own = {exchange: exchange.words for exchange in exchanges if _is_swap(exchange)}
        alike: dict[tuple[Exchange, ...], list[Link]] = {}
        for link, theirs in by_link.items():
            _add(theirs, await receive_masked(link, sum(length_of(e.words.shape, e.form.size) for e in theirs)))
            alike.setdefault(tuple(theirs), []).append(link)
        for wanted, links in alike.items():
            await send_masked(links, [plane for e in wanted for plane in to_bytes(own.get(e, e.words), e.form.size)])
        return None

    async def _tell_dealer(self, numbers: Indices | None, *, count: int, most: int) -> Indices:
        numbers = _plausible(numbers, count, most, *self._clients.values(), self._helper)
        await self._helper.send(Decision(numbers=numbers.tolist()))
        return numbers

    async def finish(self) -> None:
        self._corrections.check_used_up()


class Dealer(Engine):
    """The helper. It has every party's seed, sees no share, and runs ahead until the next decision."""

    deals = True

    def __init__(
        self, disclosures: Disclosures, *, masks: Mapping[str, Masks], outbox: Outbox, rounds: Rounds | None = None
    ) -> None:
        super().__init__(list(masks), disclosures, rounds)
        self._masks, self._outbox, self._server = masks, outbox, outbox.server
        self._clients = [stream for party, stream in masks.items() if party != SERVER]

    def holds(self, party: str) -> bool:
        return False

    def random(self, shape: Shape, form: Form) -> Array:
        return reduce(form.plus, (self._draw(masks, shape, form) for masks in self._masks.values()))

    def random_by_party(self, shape: Shape, form: Form) -> dict[str, Array]:
        return {party: self._draw(masks, shape, form) for party, masks in self._masks.items()}

    def seed_of(self, party: str) -> bytes | None:
        return self._masks[party].seed()

    async def deal(self, value: Callable[[], Array], shape: Shape, form: Form) -> Array:
        drawn = reduce(form.plus, (self._draw(masks, shape, form) for masks in self._clients))
        correction = (np.bitwise_xor if form.xor else np.subtract)(value(), drawn, out=drawn, casting="unsafe")
        self._outbox.unsent += to_bytes(correction, form.size)
        if self._outbox.work >= _WORK_BYTES:
            await self.finish()
        return _zeros(shape, form.ring)

    async def broadcast(self, party: str, masked: Array | None, shape: Shape, form: Form) -> Array | None:
        await asyncio.sleep(0)
        return None

    to_server = broadcast

    async def carry_out(self, exchanges: Sequence[Exchange]) -> None:
        pass

    async def _tell_dealer(self, numbers: Indices | None, *, count: int, most: int) -> Indices:
        await self.finish()
        decision = await self._server.receive(Decision, seconds=math.inf)
        return _plausible(np.array(decision.numbers, np.int64), count, most, self._server)

    async def finish(self) -> None:
        await self._outbox.send()

    def _draw(self, masks: Masks, shape: Shape, form: Form) -> Array:
        words = _bounded_draw(masks, shape, form, self._server)
        self._outbox.work += words.nbytes // len(self._masks)
        return words


class Plain(Engine):
    """The same program on whole integers: the server's model when it has no client, and the tests' oracle."""

    plain = leads = True

    def holds(self, party: str) -> bool:
        return True

    def _has_no_masks(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("The plain role has no masks.")

    random = random_by_party = seed_of = deal = broadcast = to_server = carry_out = _has_no_masks

    async def _tell_dealer(self, numbers: Indices | None, *, count: int, most: int) -> Indices:
        assert numbers is not None
        return numbers


@lru_cache(1024)
def _zeros(shape: Shape, ring: Ring) -> Array:
    return np.broadcast_to(ring.type(0), shape)


def _bounded_draw(masks: Masks, shape: Shape, form: Form, server: Link) -> Array:
    if math.prod(shape) * form.ring.itemsize > MAX_DRAW_BYTES:
        raise server.violation(f"a plan that needs over {MAX_DRAW_BYTES >> 30} GiB for one array")
    return draw(masks, shape, form)


def _is_swap(exchange: Exchange) -> bool:
    """Two parties send each other their shares. With more, the server sends the sum."""
    return len(exchange.engine.parties) == 2


def _packed(exchanges: Sequence[Exchange]) -> list[Array]:
    return [plane for exchange in exchanges for plane in to_bytes(exchange.words, exchange.form.size)]


def _unpacked(exchanges: Sequence[Exchange], data: Array) -> list[Array]:
    arrays, start = [], 0
    for exchange in exchanges:
        shape, form = exchange.words.shape, exchange.form
        stop = start + length_of(shape, form.size)
        arrays.append(from_bytes(data[start:stop], shape, form.ring, form.size))
        start = stop
    return arrays


def _add(exchanges: Sequence[Exchange], data: Array) -> None:
    for exchange, theirs in zip(exchanges, _unpacked(exchanges, data), strict=True):
        exchange.words = exchange.form.plus(exchange.words, theirs)


def _plausible(numbers: Indices | None, count: int, most: int, *peers: Link) -> Indices:
    """Wrong shares add up to uniform words, which no count can be."""
    if numbers is None or len(numbers) != count or ((numbers < 0) | (numbers > most)).any():
        raise peers[0].violation("shares or a decision that give no possible result", suspects=peers)
    return numbers
