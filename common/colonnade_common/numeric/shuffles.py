"""Putting shared rows in an order that one party knows, and sums over runs of them. Nobody else learns the order.

The owner and the dealer draw a uniform permutation π from their seed. With X = x + r public, the owner takes πX, and
−πr is dealt. The owner tells the data parties what remains of its order after π, which is uniform to them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from colonnade_common.arrays import Array, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.products import Factor, Switch, masked, switch
from colonnade_common.shares.engine import Engine, sums
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import NARROW, WIDE
from colonnade_common.shares.values import Shared, concatenate

_DISTINCT = "it adds up distinct rows"


@dataclass(frozen=True)
class Shuffle:
    engine: Engine
    owner: str
    hidden: Indices | None  # π, at the owner and the dealer
    rest: Indices | None  # at the data parties

    @classmethod
    async def of(cls, engine: Engine, order: Callable[[], Indices], count: int, *, owner: str = SERVER) -> Self:
        """Only the `owner` calls `order`, which gives the row for each of `count` places."""
        if engine.plain:
            return cls(engine, owner, order(), None)
        seed = engine.seed_of(owner)
        hidden = np.argsort(Masks(seed).words((count,), WIDE), kind="stable") if seed else None
        own = inverted(hidden)[order()].astype(NARROW) if hidden is not None and engine.holds(owner) else None
        heard = await engine.broadcast(owner, own, (count,), sums(NARROW))
        rest = heard if own is None else own
        return cls(engine, owner, hidden, None if rest is None else (rest % count).astype(np.intp))

    async def __call__(self, x: Factor) -> Shared:
        """A `Masked` x takes no round."""
        moved = await self._moved(x, self.hidden)
        return moved if self.rest is None else moved[self.rest]

    async def undo(self, x: Shared) -> Shared:
        back = x if self.rest is None else x[inverted(self.rest)]
        return await self._moved(back, None if self.hidden is None else inverted(self.hidden))

    async def _moved(self, x: Factor, order: Indices | None) -> Shared:
        engine, x = self.engine, await masked(x)
        if engine.plain:
            return x.value[order]
        mask = x.mask
        share = await engine.deal(lambda: -mask[order], x.shape, sums(x.value.ring))
        return replace(x.value, share=share + x.public[order] if engine.holds(self.owner) else share)


def inverted(order: Array) -> Indices:
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return places


@dataclass(frozen=True)
class Runs:
    """Rows that follow each other, in runs that only the server knows.

    The running sums at the runs' ends are moved to the front, where their differences are the runs' totals. Those are
    moved back, and added up again.
    """

    to_front: Shuffle
    to_firsts: Shuffle
    to_lasts: Shuffle
    is_total: Switch  # a column

    @classmethod
    async def of(cls, engine: Engine, firsts: Callable[[], Mask], count: int) -> Self:
        """`firsts` marks the rows that begin a run."""
        begins = cache(firsts)

        def front(shift: int) -> Indices:
            return np.argsort(~np.roll(begins(), shift), kind="stable")

        return cls(
            await Shuffle.of(engine, lambda: front(-1), count),
            await Shuffle.of(engine, lambda: inverted(front(0)), count),
            await Shuffle.of(engine, lambda: inverted(front(-1)), count),
            await switch(engine.input_bits(SERVER, lambda: np.arange(count)[:, None] < begins().sum(), (count, 1))),
        )

    async def sums(self, values: Shared, *, total: float | None = None) -> tuple[Shared, Shared]:
        """Return, for each row, the sums over all earlier runs and over its own. None is beyond `total`."""
        engine, bound = values.engine, values.bound * len(values) if total is None else total
        ends = await self.to_front(values.cumsum(0))
        totals = await masked(await self.is_total.times(concatenate([ends[:1], ends[1:] - ends[:-1]])))
        at_firsts, at_lasts = await engine.together(self.to_firsts(totals), self.to_lasts(totals))
        before = at_lasts.cumsum(0) - at_lasts
        return before.within(bound, because=_DISTINCT), (at_firsts.cumsum(0) - before).within(bound, because=_DISTINCT)


@dataclass(frozen=True)
class Groups:
    """Rows that belong together, wherever they stand. Only the server knows which."""

    order: Shuffle
    runs: Runs

    @classmethod
    async def of(cls, engine: Engine, keys: Callable[[], Array], count: int) -> Self:
        """The groups are ranked by their `keys`."""
        order = cache(lambda: np.argsort(keys(), kind="stable"))

        def firsts() -> Mask:
            ranked = keys()[order()]
            return np.append(True, ranked[1:] != ranked[:-1])

        return cls(await Shuffle.of(engine, order, count), await Runs.of(engine, firsts, count))

    async def totals(self, values: Shared) -> Shared:
        """Return each row's group's sums."""
        return await self.order.undo((await self.runs.sums(await self.order(values)))[1])

    async def earlier(self, values: Shared) -> Shared:
        """Return the sums over the rows of each row's group that stand before it."""
        ranked = await self.order(values)
        within = ranked.cumsum(0) - ranked - (await self.runs.sums(ranked))[0]
        return await self.order.undo(within.within(values.bound * len(values), because=_DISTINCT))

    async def ranks(self, marks: Shared) -> Shared:
        """Return the rank of each row's group among the marked rows, from ½. Those of one group share their mean."""
        before, own = await self.runs.sums(await self.order(marks))
        return await self.order.undo((before + own.scaled(-1)).within(len(marks), because=_DISTINCT))
