"""The quartiles of one party's columns in each group, though that party does not know who is in a group.

The groups' marks are moved to the places of the owner's table, and then to the order of a column's values. There the
k-th member of a group stands where the running count of its marks passes k. That place is found first among blocks of
rows, and then within one.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from colonnade_common.arrays import Floats, blocks
from colonnade_common.numeric.comparisons import negative, truncate
from colonnade_common.numeric.grids import Steps
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.products import Masked, dot, masked, matmul, multiply, number
from colonnade_common.numeric.shuffles import Shuffle
from colonnade_common.shares.ring import NARROW, WIDE
from colonnade_common.shares.values import Shared, concatenate, stack

REACH = 8191  # in steps from a column's centre. A quartile that far out is not given.
GRID = Steps(-REACH, REACH, per_unit=1)
_BITS, _BLOCK_CELLS = 4, 1 << 20
# What stands for a cell beyond the reach: so far out that any quartile with a part of it is, even between these two.
_BELOW, _ABOVE = -8 * REACH, 12 * REACH


async def quartiles(rows: JobRows, party: str, values: Callable[[], Floats], groups: Shared, present: Shared) -> Shared:
    """Return groups × columns × 3, interpolated as R and pandas do. `present` counts the cells, as groups × columns.

    Only `party` calls `values`: its table, in steps and with NaN for a missing cell.
    """
    engine, members = rows.engine, await masked(await rows.scattered(party, groups.narrowed()))
    places = ((present - 1)[:, :, None] * np.arange(1, 4)).scaled(-2)
    lower = await truncate(places, 0)
    wanted = concatenate([lower, lower + 1], 2).narrowed()

    async def of(column: int) -> Shared:
        return await _order_statistics(
            party, partial(lambda: values()[:, column]), members, wanted[:, column], len(rows)
        )

    parts = blocks(present.shape[1], _BLOCK_CELLS // members.value.share.size)
    found = [own for part in parts for own in await engine.each(map(of, range(part.start, part.stop)))]
    cells = await truncate(stack(found, 1), _BITS, WIDE)
    fractions = (places - lower).within(1, because="it is what a floor dropped")
    return cells[..., :3] + await multiply(fractions, cells[..., 3:] - cells[..., :3])


async def _order_statistics(
    party: str, values: Callable[[], Floats], members: Masked, ranks: Shared, most: int
) -> Shared:
    """Return, for each group and each of its `ranks` from 0, that member's value."""
    engine, (count, groups) = ranks.engine, members.shape
    size = math.isqrt(count) + 1
    padding = -count % size
    order = await Shuffle.of(engine, lambda: np.argsort(values()), count, owner=party)
    marks = concatenate([await order(members), engine.zeros((padding, groups), ring=NARROW)])

    def ranked() -> Floats:
        own = np.nan_to_num(np.sort(values()))
        return np.pad(np.select([own < -REACH, own > REACH], [_BELOW, _ABOVE], own), (0, padding)).reshape(-1, size)

    running = marks.cumsum(0).within(most, because="it counts the job's rows").reshape(-1, size, groups)
    cells = engine.input(party, ranked, running.shape[:2], bits=_BITS, bound=_ABOVE, ring=NARROW)
    counts, table = await engine.together(masked(running), masked(cells))

    async def first_above(counts: Shared, ranks: Shared) -> Masked:
        above = await number(await negative(ranks[:, None] - counts), NARROW)
        return await masked(concatenate([above[:, :1], above[:, 1:] - above[:, :-1]], 1))

    async def of(group: int) -> Shared:
        block = await first_above(running[None, :, -1, group], ranks[group])
        within, own = await engine.together(matmul(block, counts[:, :, group]), matmul(block, table))
        place = await first_above(within.within(most, because="one block is picked"), ranks[group])
        return (await dot(place, own, 1)).within(_ABOVE, because="one row is picked")

    return stack(await engine.each(map(of, range(groups))))
