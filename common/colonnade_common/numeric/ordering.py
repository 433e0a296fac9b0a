"""Putting shared values in order, by counting them in bins. Bin 0 holds the highest, and a bin's rows count as tied."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import blocks
from colonnade_common.numeric.comparisons import below, clamp, negative, truncate
from colonnade_common.numeric.grids import Digits
from colonnade_common.numeric.lookups import one_hot
from colonnade_common.numeric.products import Masked, Switch, both, dot, masked, matmul, number, switch
from colonnade_common.shares.engine import Branch
from colonnade_common.shares.ring import NARROW, WIDE, ceil_log2
from colonnade_common.shares.values import Shared, concatenate, stack

BLOCK_CELLS = 1 << 13
REACH, FINEST = 128, 14  # how far from their centre many values are told apart, and to how many fractional bits
_ALL_PAIRS = 1 << 16
_COARSE = 32
_ALL_ROWS = "no bins together hold more than all the rows"


def is_exact(rows: int, outputs: int) -> bool:
    """Whether the rows are so few that each distinct value gets a bin of its own."""
    return rows * rows * outputs <= _ALL_PAIRS


def row_blocks(x: Shared) -> list[slice]:
    return list(blocks(len(x), BLOCK_CELLS * len(x) // x.share.size))


async def by_blocks(function: Callable[[slice], Branch[Shared]], x: Shared) -> Shared:
    """Join what `function` makes of each block of x's rows."""
    return concatenate([await function(rows) for rows in row_blocks(x)])


async def in_order(x: Shared, centres: Shared, *, fine: bool = False) -> "Order":
    """Order each column of rows × outputs. Where rows are many, the bins are narrowest near the `centres`."""
    return await (_Ranks.of(x) if is_exact(*x.shape) else _Octaves.of(x, centres, fine=fine))


@dataclass(frozen=True)
class Order(ABC):
    bins: Shared  # rows × outputs
    size: int

    @abstractmethod
    async def levels(self) -> tuple[Shared, Shared]:
        """Return the first output's value in each bin, and one just under all of that bin's rows."""

    async def histogram(self, kinds: Shared, count: int) -> Shared:
        """Return outputs × `count` × bins. A bin's number has two halves, whose one-hot rows multiply to its own."""
        engine, (rows, outputs) = kinds.engine, self.bins.shape
        counts = engine.zeros((outputs, count * _COARSE, self.size // _COARSE), ring=NARROW)
        for part in row_blocks(self.bins):
            first, second = await self._halves(part, kinds, count)
            counts += stack(await engine.each(matmul(first[:, k].T, second[:, k]) for k in range(outputs)))
        return await truncate(counts.within(rows, because=_ALL_ROWS).reshape(outputs, count, self.size), 0, WIDE)

    async def looked_up(self, kinds: Shared, table: Shared) -> Shared:
        """Return each row's entry in a `table` that is shaped as a histogram."""
        engine, (outputs, count, _), found = kinds.engine, table.shape, []
        entries = await masked(table.narrowed().reshape(outputs, count * _COARSE, -1))
        for part in row_blocks(self.bins):
            first, second = await self._halves(part, kinds, count)
            picked = stack(await engine.each(matmul(first[:, k], entries[k]) for k in range(outputs)), 1)
            found.append(await dot(picked, second, 2))
        return await truncate(concatenate(found).within(table.bound, because="one is picked"), table.bits, WIDE)

    async def _halves(self, rows: slice, kinds: Shared, count: int) -> list[Masked]:
        engine, fine = kinds.engine, self.size // _COARSE
        upper = await truncate(self.bins[rows].scaled(-ceil_log2(fine)), 0) + kinds[rows] * _COARSE
        halves = await engine.together(one_hot(upper, count * _COARSE, NARROW), one_hot(self.bins[rows], fine, NARROW))
        return await engine.each(map(masked, halves))


def running(counts: Shared) -> Shared:
    """Return the rows in each bin and above it."""
    return counts.cumsum(-1).within(counts.bound, because=_ALL_ROWS)


@dataclass(frozen=True)
class _Ranks(Order):
    """A row's bin is the number of rows above it."""

    values: Masked
    higher: Shared  # rows × rows × outputs: whether the second is above the first

    @classmethod
    async def of(cls, x: Shared) -> Self:
        values = await masked(x)
        higher = await number(await negative(values[:, None] - values[None]), NARROW)
        return cls(higher.sum(1), 1 << max(ceil_log2(len(x)), 6), values, higher)

    async def levels(self) -> tuple[Shared, Shared]:
        higher, earlier = self.higher[:, :, 0], np.tri(len(self.bins), k=-1)
        # Of tied rows, the earlier comes first.
        places = (higher * earlier.T + (1 - higher.T) * earlier).sum(1)
        values = await dot(await one_hot(places, self.size, WIDE), self.values[:, :1], 0)
        values = values.within(self.values.value.bound, because="one row has each place")
        return values, values - 2.0 ** (1 - FINEST)


@dataclass(frozen=True)
class _Octaves(Order):
    """Bins are the floating-point numbers around a centre, so they suit a spread of any size."""

    grid: Digits
    centres: Shared

    @classmethod
    async def of(cls, x: Shared, centres: Shared, *, fine: bool) -> Self:
        grid = Digits(REACH, octaves=15, significant=6 + fine)

        async def bins(rows: slice) -> Shared:
            places = await grid.places(await clamp(x[rows] - centres, -REACH, REACH, bits=FINEST))
            return (grid.span[1] - places.narrowed()).within(1 << grid.bits, because="it numbers a bin")

        return cls(await by_blocks(bins, x), 1 << grid.bits, grid, centres)

    async def levels(self) -> tuple[Shared, Shared]:
        values, centre = self.grid.values(self.grid.span[1] - np.arange(self.size + 1)), self.centres[:1]
        return centre + values[:-1], centre + ((values[:-1] + values[1:]) / 2 - 2.0 ** (1 - FINEST))


@dataclass(frozen=True)
class StepEnds:
    """Where a curve's steps end. An end that would leave a step of too few rows is dropped, and its sums are 0."""

    above: Masked  # ends × bins
    kept: Switch
    rows: Shared  # above each end

    @classmethod
    async def of(cls, shares: Shared, counts: Shared, *, ends: Sequence[float], rows: int, least: int) -> Self:
        """`shares` says how much of the whole, from 0 to 1, lies above each bin, and `ends` where the steps end."""
        edges = [end - 2.0**-18 for end in ends]
        above = await masked(await number(await below(shares, edges)))
        reached = (await dot(above, counts[None], 1)).within(rows, because=_ALL_ROWS)
        sizes = stack([reached - concatenate([counts.engine.zeros((1,)), reached[:-1]]), rows - reached])
        enough = ~await negative(sizes - least)
        kept, factor = await counts.engine.together(switch(await both(enough[0], enough[1])), masked(reached))
        return cls(above, kept, await kept.times(factor))

    async def sums(self, values: Shared) -> Shared:
        """Add up a value for each bin, above each cut."""
        return await self.kept.times(await dot(self.above, values[None], 1))

    async def last(self, values: Shared) -> Shared:
        """Return the value of the last bin above each cut."""
        rises = values - concatenate([values.engine.zeros((1,)), values[:-1]])
        return (await self.sums(rises)).within(values.bound, because="the rises up to a bin add up to its value")
