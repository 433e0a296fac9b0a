"""Counting the classes in each bin of each party's columns, on shares."""

from collections.abc import Awaitable, Callable

import numpy as np

from colonnade_common.arrays import Array, Mask, blocks
from colonnade_common.numeric.comparisons import truncate
from colonnade_common.numeric.functions import log
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.products import masked, switch
from colonnade_common.shares.ring import NARROW, WIDE
from colonnade_common.shares.values import Bits, Shared, stack

BLOCK_CELLS = 1 << 22
LOG_BITS = 16
ODDS_REACH = 32
_BLOCK_ROWS = 1 << 16  # whose sums fit 32-bit words
_NEARLY_NONE = 2.0**-8
_COUNTS = "it counts rows"


def block_rows(cells: int) -> int:
    """Return how many rows of so many `cells` are taken at a time."""
    return max(min(BLOCK_CELLS // max(cells, 1), _BLOCK_ROWS), 1)


async def bin_marks(rows: JobRows, party: str, slots: Callable[[], Array], shape: tuple[int, int]) -> Bits:
    """Return rows × columns × bins, one-hot. Only `party` calls `slots`: those of `rows`, or of its joined table."""

    def marks(block: slice = slice(None)) -> Mask:
        own = slots()[block]
        return np.asarray(own[:, :, None] == np.arange(shape[1], dtype=np.uint8)).reshape(len(own), -1)

    width = shape[0] * shape[1]
    if party in rows.tables and width:
        return (await rows.bits(party, marks, width)).reshape(len(rows), *shape)
    return rows.engine.input_bits(party, marks if width else bool, (len(rows), width)).reshape(len(rows), *shape)


async def tabulated(marks_of: Callable[[slice], Awaitable[Bits]], weights: Shared, *, cells: int) -> Shared:
    """Return the rows in each bin, and then the sums there of each column of `weights`, which are from 0 to 1."""
    engine, parts = weights.engine, []
    for rows in blocks(len(weights), block_rows(cells)):
        marks = await marks_of(rows)
        on, factors = await engine.together(switch(marks, NARROW), masked(weights[rows].narrowed()))
        sums = [(await on.times(factors[:, column, None, None])).sum(0) for column in range(weights.shape[1])]
        parts.append(stack([on.number().sum(0), *sums]))
    widened = await engine.each(truncate(part, part.bits, WIDE) for part in parts)
    return stack(widened).sum(0).within(len(weights), because=_COUNTS)


async def log_odds(counts: Shared) -> Shared:
    """Return the logarithm of the second count over the first. It is finite even where one is 0."""
    logarithms = await log(counts.padded(8) + _NEARLY_NONE, least=_NEARLY_NONE, bits=LOG_BITS)
    return (logarithms[1] - logarithms[0]).within(ODDS_REACH, because="no count is above 2^26")
