"""Each column's information value: Σ (share of the positives − share of the negatives) × log of their ratio, by bin."""

from collections.abc import Callable

import numpy as np

from colonnade_common.arrays import Array, Floats
from colonnade_common.data.fine_bins import MISSING
from colonnade_common.models.tabulation import bin_marks, log_odds, tabulated
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.products import both, dot, number, where
from colonnade_common.numeric.ranking import place_of_largest
from colonnade_common.numeric.room import product
from colonnade_common.programs.describe.groups import Members
from colonnade_common.shares.values import Bits, Shared, concatenate

_ROWS, _SHARES = "it counts rows", "the shares of each class add up to 1"
_FEW_BINS = 3  # up to here, the value and Table 1 could be solved for a small cell


async def information_values(
    rows: JobRows, party: str, slots: Callable[[], Array], columns: int, members: Members, rare_rows: Shared
) -> tuple[Shared, Bits]:
    """Return those of columns of numbers, and which may be shown. Only `party` calls `slots`, for its table.

    A bin of few people joins the largest, or it would tell of them.
    """

    async def marks_of(block: slice) -> Bits:
        own = slots if party in rows.tables else lambda: slots()[block]
        return await bin_marks(rows[block], party, own, (columns, MISSING + 1))

    has_repeats = members.subset.persons is not None
    weights = concatenate([members.rows.value[:, 1:], *[members.firsts.value] * has_repeats], 1)
    tallies = await tabulated(marks_of, weights, cells=columns * (MISSING + 1))
    people = tallies[3] if has_repeats else tallies[1] + tallies[2]
    few, largest = await rows.engine.together(negative(people - rare_rows), place_of_largest(people))
    moved = await where(few, tallies)
    tallies = (tallies - moved + await where(largest, moved.sum(2, keepdims=True))).within(len(rows), because=_ROWS)
    counts, is_small = tallies[1:3], await negative(tallies[-2:] - rare_rows)
    has_small = ~await all_of(~await both(~few, ~await both(~is_small[0], ~is_small[1])))
    is_solvable = await both(has_small, await negative((await number(~few)).sum(1) - (_FEW_BINS + 1)))
    inverses = await reciprocal(members.rows.value[:, 1:].sum(0), least=1, bits=22)
    shares = await product(counts, inverses[:, None, None], bits=28, within=1.01, because=_SHARES)
    # A class that a bin lacks counts as half a row in the logarithm.
    odds = await log_odds(counts + (await number(await negative(counts - 1))).scaled(-1))
    return (await dot(shares[1] - shares[0], odds, 1)).within(2.1 * odds.bound, because=_SHARES), ~is_solvable


def of_counts(counts: Floats) -> float:
    """Return the same from bins × classes that are open."""
    counts = counts[counts.any(axis=1)]
    shares, logarithms = counts / counts.sum(axis=0), np.log(counts.clip(0.5))
    return max(float((shares[:, 1] - shares[:, 0]) @ (logarithms[:, 1] - logarithms[:, 0])), 0)
