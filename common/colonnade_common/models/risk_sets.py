"""Sums over the people at risk at each event, at a cost in step with the rows.

The rows stand in the order of `FollowUp.order`, which only the server knows. A risk set's sum is then a running sum, up
to the end of the events that are tied with it, less the rows that are in another stratum or have yet to enter. As a
matrix that is A, and with Efron's ties the l-th of d tied events counts each of them as 1 − l / d at risk.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from colonnade_common.arrays import Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.comparisons import rounded
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.products import Masked, Switch, dot, masked, multiply, value_of
from colonnade_common.numeric.room import bits_left, joined, limbs, product
from colonnade_common.numeric.shuffles import Runs, Shuffle
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.values import Bits, Shared, concatenate
from colonnade_common.tasks.follow_up import FollowUp

_DISCOUNT_BITS, _PEOPLE_BITS = 20, 16
_ONCE = "no row counts more than once"


@dataclass(frozen=True)
class RiskSets:
    """Arrays are rows × columns, in the sorted order. A censored row has a set too, which counts for nothing."""

    follow_up: Callable[[], FollowUp]  # at the server, in that order
    order: Shuffle  # from the job's
    ties: Runs  # the events of one time and stratum; each censored row is a run of its own
    exits: Shuffle | None  # the rows at their entries, merged with the rows at their times
    discounts: Masked | None = None

    @classmethod
    async def of(cls, engine: Engine, follow_up: Callable[[], FollowUp], rows: int, *, staggered: bool) -> Self:
        """Unless they are `staggered`, all rows are in one stratum from the start."""
        order = cache(lambda: follow_up().order())
        ranked = cache(lambda: follow_up()[order()])

        def firsts() -> Mask:
            own = ranked()
            return np.append(True, ~own.events[:-1] | (np.diff(own.times) != 0) | (np.diff(own.strata) != 0))

        def merged() -> Indices:
            own = ranked()
            return np.lexsort((-np.append(own.entries, own.times), np.tile(own.strata, 2)))

        shuffle, ties = await Shuffle.of(engine, order, rows), await Runs.of(engine, firsts, rows)
        return cls(ranked, shuffle, ties, await Shuffle.of(engine, merged, 2 * rows) if staggered else None)

    def events(self, rows: int) -> Bits:
        return self.order.engine.input_bits(SERVER, lambda: self.follow_up().events[:, None], (rows, 1))

    async def tied(self, events: Shared) -> tuple[Shared, Shared]:
        """Return how many of these `events` are tied with each row and stand before it, and how many are in all."""
        before, count = await self.ties.sums(events)
        return (events.cumsum(0) - events - before).within(len(events), because=_ONCE), count

    async def efron(self, events: Switch) -> tuple[Self, Shared]:
        """Discount the ties among these `events`. Also return 1 over the number in each one's tie."""
        earlier, count = await self.tied(events.number())
        inverse = await events.times(await reciprocal(count, least=1, bits=22))
        inverse = inverse.within(1.02, because="a tie has at least one event")
        discounts = await product(earlier, inverse, bits=_DISCOUNT_BITS, within=1.01, because="l is less than d")
        return replace(self, discounts=await masked(discounts)), inverse

    async def members(self, values: Shared) -> Shared:
        """Return the sums without any discount."""
        return await replace(self, discounts=None).times(values)

    async def crowds(self, marks: Shared, people: Callable[[], Indices]) -> Shared:
        """Count, in each set, the people among the marked rows. The server numbers each sorted row's person."""
        weights = marks.engine.input(
            SERVER, lambda: self.follow_up().as_people(people())[:, None], (len(marks), 1), bits=_PEOPLE_BITS, bound=1
        )
        return await self.members(await multiply(weights, marks))

    async def times(self, values: Shared, *, total: float | None = None) -> Shared:
        """Return Av. No column's absolute values add up to more than `total`."""
        total = values.bound * len(values) if total is None else total
        (before, tied), gone = await values.engine.together(self.ties.sums(values, total=total), self._gone(values))
        sums = before + tied - gone
        if self.discounts:
            sums -= await product(self.discounts, tied, bits=values.bits)
        return sums.within(1.02 * total + 2.0 ** (2 - values.bits), because=_ONCE)

    async def weighted(self, weights: Masked, values: Masked, *, total: float, bits: int) -> Shared:
        """Return A(`weights` ∘ `values`), for a column of weights from 0 to 1."""
        return await self.times(await product(weights, values, bits=bits), total=total + len(values) * 2.0**-bits)

    async def transposed(self, values: Shared) -> Shared:
        """Return Aᵀv."""
        engine, width = values.engine, values.shape[1]
        both = values
        if self.discounts:
            both = concatenate([values, await product(self.discounts, values, bits=values.bits)], 1)
        (before, tied), gone = await engine.together(self.ties.sums(both), self._gone_from(values))
        sums = values.sum(0, keepdims=True) - before[:, :width] - gone
        sums = sums - tied[:, width:] if self.discounts else sums
        return sums.within(1.01 * both.bound * len(values), because=_ONCE)

    async def _gone(self, values: Shared) -> Shared:
        """Sum the rows that stand earlier, and yet are not at risk."""
        zeros = values.engine.zeros(values.shape, values.bits)
        if not self.exits:
            return zeros
        return (await self.exits.undo((await self.exits(concatenate([values, zeros]))).cumsum(0)))[len(values) :]

    async def _gone_from(self, values: Shared) -> Shared:
        zeros = values.engine.zeros(values.shape, values.bits)
        if not self.exits:
            return zeros
        merged = await self.exits(concatenate([zeros, values]))
        return (await self.exits.undo(merged[::-1].cumsum(0)[::-1]))[: len(values)]


@dataclass(frozen=True)
class CoarseSets:
    """Risk sets as if each block of sorted rows had one time. Their sums send next to nothing for each row."""

    rows: int
    size: int  # of a block

    def totals(self, values: Shared) -> Shared:
        """Sum each block."""
        return self._blocks(values).sum(1)

    def _blocks(self, values: Shared) -> Shared:
        padding = values.engine.zeros((-self.rows % self.size, values.shape[1]), values.bits)
        return concatenate([values, padding]).reshape(-1, self.size, values.shape[1])

    async def members(self, values: Shared) -> Shared:
        return self.totals(values).cumsum(0).within(values.bound * self.rows, because=_ONCE)

    times = members

    async def weighted(self, weights: Masked, values: Masked, *, total: float, bits: int) -> Shared:
        places = np.arange(self.rows + -self.rows % self.size).clip(max=self.rows - 1).reshape(-1, self.size)
        cells, room = values[places], bits_left(total, taken=value_of(values).bits)

        async def part(limb: Shared) -> Shared:
            return (await dot(self._blocks(limb), cells, 1)).cumsum(0).within(total * limb.bound, because=_ONCE)

        parts = await weights.value.engine.each(map(part, await limbs(weights.value, room)))
        return await rounded(await joined(parts, min(bits + 2, bits_left(2 * total))), bits)

    async def transposed(self, values: Shared) -> Shared:
        return values[::-1].cumsum(0)[::-1][np.arange(self.rows) // self.size]
