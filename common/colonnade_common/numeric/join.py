"""The hidden join: shares of some rows of a client's table, though the client does not know which.

The client sends the server its whole table under a mask T, from a seed that only it and the dealer have. The server and
the dealer know the places of the job's rows. So the server picks (M + T)[places], and −T[places] is dealt.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.comparisons import floors_of
from colonnade_common.numeric.products import masked
from colonnade_common.shares.engine import Engine, Form, sums, xors
from colonnade_common.shares.matrices import Drawn, row_blocks
from colonnade_common.shares.ring import BYTE, SPARE_BITS, WIDE, Ring, RingOverflowError, bytes_for, encode
from colonnade_common.shares.values import Bits, Shared

NOWHERE = -1  # the place of a row that a client does not supply, which is then all zeros
_LONG_TABLE = 4  # times the job's rows. From here on, sending short words and widening the picked ones is cheaper.


@dataclass(frozen=True)
class JobRows:
    """Some of a job's rows. Each client in `tables` has its whole table in their place, of that many rows.

    Slices of one `JobRows` send each table only once. So they must all be given the same values.
    """

    engine: Engine
    span: range
    total: int
    tables: Mapping[str, int]
    places: Mapping[str, Indices]  # of all `total` rows in each table; a client has none
    _picked: dict[tuple[str, Form, int], Array] = field(default_factory=dict)
    _picked_apart: dict[tuple[str, Form, int], Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        engine: Engine,
        count: int,
        tables: Mapping[str, int] | None = None,
        places: Mapping[str, Indices] | None = None,
    ) -> Self:
        return cls(engine, range(count), count, tables or {}, places or {})

    def __len__(self) -> int:
        return len(self.span)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, span=self.span[rows])

    def apart(self) -> Self:
        """Return the same rows, for other values of the same width."""
        return replace(self, _picked=self._picked_apart)

    async def numbers(
        self,
        party: str,
        values: Callable[[slice], Floats | Mask],
        width: int,
        *,
        bits: int,
        bound: float,
        ring: Ring = WIDE,
    ) -> Shared:
        """Return rows × `width`. Only `party` calls `values`, for a block at a time of its table, or of these rows."""

        def words(rows: slice) -> Array:
            return encoded(values(rows), bits, bound, ring, party).astype(ring, copy=False)

        engine, shape = self.engine, (len(self), width)
        if party not in self.tables:
            own = words(slice(self.span.start, self.span.stop)) if engine.holds(party) else np.zeros(shape, ring)
            return Shared(engine, own, bits, rounded_bound(bound, bits))
        result = Shared(engine, np.empty(0, ring), bits, rounded_bound(bound, bits))
        size = bytes_for(result.width + SPARE_BITS)
        is_short = self.tables[party] >= _LONG_TABLE * self.total and size < ring.itemsize
        result = replace(result, share=await self.words(party, words, width, sums(ring, size if is_short else None)))
        return (await floors_of(result, [bits], ring))[0][0] if is_short else result

    async def scattered(self, party: str, values: Shared) -> Shared:
        """Undo the join: add each row of `values` to its place in `party`'s table, which learns nothing of it."""
        if party not in self.tables:
            return values
        engine, shape, x = self.engine, (self.tables[party], values.shape[1]), await masked(values)

        def spread(words: Array) -> Array:
            np.add.at(
                table := np.zeros(shape, words.dtype), self.places[party][self.span.start : self.span.stop], words
            )
            return table

        share = spread(x.public) if engine.holds(SERVER) else np.zeros(shape, values.ring)
        if not engine.plain:
            share += await engine.deal(lambda: -spread(x.mask), shape, sums(values.ring))
        return Shared(engine, share, values.bits, values.bound * len(values))

    async def bits(self, party: str, values: Callable[[slice], Mask], width: int) -> Bits:
        """As `numbers`, for a party in `tables`."""
        packed = await self.words(party, lambda rows: np.packbits(values(rows), axis=1), -(-width // 8), xors(BYTE))
        return Bits(self.engine, np.unpackbits(packed, axis=1, count=width))

    async def words(self, party: str, values: Callable[[slice], Array], width: int, form: Form) -> Array:
        """Return bare shares of these rows of `party`'s table."""
        engine, key = self.engine, (party, form, width)
        if key not in self._picked:
            self._picked[key] = await self._pick(party, values, width, form)
        picked = self._picked[key][self.span.start : self.span.stop]
        if engine.plain:
            return picked
        dealt = await engine.deal(lambda: picked if form.xor else -picked, (len(self), width), form)
        return form.plus(picked, dealt) if engine.holds(SERVER) else dealt

    async def _pick(self, party: str, values: Callable[[slice], Array], width: int, form: Form) -> Array:
        """Return (M + T)[places] at the server, and T[places] at the dealer."""
        engine, size = self.engine, self.tables[party]
        seed = None if engine.plain else engine.seed_of(party)
        mask = Drawn([seed], (size, width), form.ring) if seed else None
        places = self.places.get(party, np.empty(0, np.int32))
        order = np.argsort(places)
        ranked, picked = places[order], np.zeros((len(places), width), form.ring)
        for block in row_blocks(size, max(width, 1), form.ring):
            words = values(block) if engine.holds(party) else None
            if mask:
                words = mask[block] if words is None else form.plus(words, mask[block])
            if not engine.plain:
                sent = await engine.to_server(party, words, (block.stop - block.start, width), form)
                words = words if engine.deals else sent
            if len(wanted := order[slice(*np.searchsorted(ranked, [block.start, block.stop]))]):
                picked[wanted] = cast(Array, words)[places[wanted] - block.start]
        return picked


def encoded(values: Floats | Mask, bits: int, bound: float, ring: Ring, party: str) -> Array:
    if values.dtype == np.bool_ and not bits:
        return values
    if not np.abs(values).max(initial=0) <= bound:
        raise RingOverflowError(f"an input of {party} is beyond its bound of {bound:g}, or is not finite.")
    return encode(values, bits, ring)


def rounded_bound(bound: float, bits: int) -> float:
    return bound + 2.0**-bits if bits else bound
