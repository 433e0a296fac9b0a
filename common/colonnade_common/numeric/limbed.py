"""The parties' own matrices, in products that make their own room.

A Gram matrix has twice the bits of its columns. So owners may cut their cells into two limbs, which stand side by side.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Indices, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.columns import Columns, Layout, group_rows
from colonnade_common.numeric.comparisons import rounded
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.room import bits_left, joined, limbs
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.ring import ROOM, ceil_log2, on_grid
from colonnade_common.shares.values import Shared, concatenate

_GRAM_CELLS = 1 << 20
_BY_REACH, _BY_LENGTH = "a row's absolute values add up to at most its reach", "by Cauchy-Schwarz"


@dataclass(frozen=True)
class _Limb:
    places: Indices  # among the columns that were shared
    shift: int  # it was shared as 2 to this power times itself
    reach: float
    length: float


@dataclass(frozen=True)
class Limbed:
    """Slicing it gives a range of its rows."""

    columns: Columns
    layout: Layout
    extra_bits: int  # of the second limb, if there is one
    reach: float  # no row's absolute values add up to more
    length: float  # no column is longer, over any rows that are summed

    @classmethod
    async def share(
        cls,
        engine: Engine,
        layout: Layout,
        values: Callable[[str, slice], Floats],
        *,
        rows: int | JobRows,
        bits: int,
        extra_bits: int = 0,
        reach: float,
        length: float = math.inf,
        added: Shared | None = None,
    ) -> Self:
        """`reach` and `length` must allow for the rounding to `bits`. Shares may be `added` to the server's zeros."""

        def both(party: str, block: slice) -> Floats:
            high = on_grid(own := values(party, block), bits)
            return np.hstack([high, np.ldexp(own - high, extra_bits)])

        doubled = Layout(layout.groups, {party: 2 * width for party, width in layout.widths.items()})
        shared, cells = (doubled, both) if extra_bits else (layout, values)
        bound = max(reach, 2.0 ** (extra_bits - bits))
        job = rows if isinstance(rows, JobRows) else JobRows.of(engine, rows)

        async def computed(group: Sequence[str], block: slice) -> Shared:
            own = await group_rows(job[block], shared, group, cells, bits=bits, bound=bound)
            if added is None or group[0] != SERVER:
                return own
            high, fine = await engine.each(rounded(added[block], kept) for kept in (bits, bits + extra_bits))
            return own + (concatenate([high, (fine - high).scaled(extra_bits)], 1) if extra_bits else high)

        unowned = [SERVER] * (added is not None)
        columns = await Columns.share(
            engine, shared, cells, rows=job, bits=bits, bound=bound, computed=computed, unowned=unowned
        )
        return cls(columns, layout, extra_bits, reach, length)

    @property
    def bits(self) -> int:
        return self.columns.bits + self.extra_bits

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, columns=self.columns[rows])

    def of(self, groups: Sequence[Sequence[str]]) -> Self:
        return replace(self, columns=self.columns.of(groups), layout=self.layout.of(groups))

    @property
    def _limbs(self) -> list[_Limb]:
        width, length = self.layout.width, min(self.length, self.reach * math.sqrt(len(self)))
        if not self.extra_bits:
            return [_Limb(np.arange(width), 0, self.reach, length)]
        widths = [self.layout.widths[group[0]] for group in self.layout.groups]
        low, most = (
            np.repeat(np.tile([False, True], len(widths)), np.repeat(widths, 2)),
            2.0 ** -(self.columns.bits + 1),
        )
        return [
            _Limb(np.flatnonzero(~low), 0, self.reach, length),
            _Limb(np.flatnonzero(low), self.extra_bits, width * most, math.sqrt(len(self)) * most),
        ]

    async def _fitting(self, v: Shared, gain: Callable[[_Limb], float], *, factors: int = 1) -> list[Shared]:
        """Cut v as far as it takes for a product with so many `factors` of a limb, which is `gain` times as large."""
        words = max(1.001 * gain(limb) * 2.0 ** (factors * (self.columns.bits + limb.shift)) for limb in self._limbs)
        return [v] if words * v.bound * 2.0**v.bits < 2.0**ROOM else await limbs(v, ROOM - ceil_log2(words))

    async def times(self, v: Shared) -> Shared:
        """Return Mv, with as many fractional bits as it has room for."""
        engine, own, outputs = v.engine, self._limbs, v.shape[1]
        # Each limb gets outputs of its own, for which the other's columns meet a row of zeros.
        sources = np.full((self.columns.layout.width, len(own)), len(v))
        for number, limb in enumerate(own):
            sources[limb.places, number] = np.arange(len(v))

        async def parts(factor: Shared) -> list[Shared]:
            spread = concatenate([factor, engine.zeros((1, outputs), factor.bits)])[sources]
            found = await self.columns.times(spread.reshape(len(sources), len(own) * outputs))
            found = found.reshape(len(self), len(own), outputs)
            return [
                found[:, number].scaled(-limb.shift).within(limb.reach * factor.bound, because=_BY_REACH)
                for number, limb in enumerate(own)
            ]

        found = _flat(await engine.each(map(parts, await self._fitting(v, lambda limb: limb.reach))))
        if len(found) == 1:
            return found[0]
        bound = 1.01 * self.reach * v.bound
        return (await joined(found, min(bits_left(bound), self.bits + v.bits))).within(bound, because=_BY_REACH)

    async def premultiplied(self, v: Shared, *, bits: int) -> Shared:
        """Return vM."""
        rows = math.sqrt(len(self))

        async def parts(factor: Shared) -> list[Shared]:
            found, length = await self.columns.premultiplied(factor), rows * factor.bound
            return [
                found[:, limb.places].scaled(-limb.shift).within(limb.length * length, because=_BY_LENGTH)
                for limb in self._limbs
            ]

        factors = await self._fitting(v, lambda limb: limb.length * rows)
        return await joined(_flat(await v.engine.each(map(parts, factors))), bits)

    async def grams(self, v: Shared, *, bits: int) -> Shared:
        """As `Columns.grams`."""
        engine, width = v.engine, self.columns.layout.width

        async def parts(factor: Shared) -> list[Shared]:
            sums = engine.zeros((len(v), width, width))
            for rows in blocks(len(self), _GRAM_CELLS // (len(v) * width)):
                sums += await self.columns[rows].grams(factor[:, rows])
            return [
                sums[:, a.places[:, None], b.places]
                .scaled(-a.shift - b.shift)
                .within(a.length * b.length * factor.bound, because=_BY_LENGTH)
                for a, b in product(self._limbs, repeat=2)
            ]

        factors = await self._fitting(v, lambda limb: limb.length**2, factors=2)
        return await joined(_flat(await engine.each(map(parts, factors))), bits)

    async def weighted(self, v: Shared) -> Shared:
        """Return M with each row times its entry of the vector v, which has few bits."""
        found = (await self.columns.weighted(v[None]))[0].T
        first, *others = (found[:, limb.places].scaled(-limb.shift) for limb in self._limbs)
        return sum(others, first).within(self.reach * v.bound, because=_BY_REACH)


def _flat(nested: list[list[Shared]]) -> list[Shared]:
    return [part for parts in nested for part in parts]
