"""Each column's information value: Σ (share of the positives − share of the negatives) × log of their ratio, by bin."""

from collections.abc import Callable

from colonnade_common.arrays import Array
from colonnade_common.data.fine_bins import MISSING
from colonnade_common.models.tabulation import bin_marks, log_odds, tabulated
from colonnade_common.numeric.comparisons import negative
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.products import dot, number, where
from colonnade_common.numeric.ranking import place_of_largest
from colonnade_common.numeric.room import product
from colonnade_common.programs.describe.groups import Members
from colonnade_common.shares.values import Bits, Shared, concatenate

_ROWS, _SHARES = "it counts rows", "the shares of each class add up to 1"


async def information_values(
    rows: JobRows, party: str, slots: Callable[[], Array], columns: int, members: Members, rare_rows: Shared
) -> Shared:
    """Only `party` calls `slots`, for its table. A bin of few people joins the largest, or it would tell of them."""

    async def marks_of(block: slice) -> Bits:
        own = slots if party in rows.tables else lambda: slots()[block]
        return await bin_marks(rows[block], party, own, (columns, MISSING + 1))

    has_repeats = members.subset.persons is not None
    weights = concatenate([members.rows.value[:, 1:], *[members.firsts.value[:, :1]] * has_repeats], 1)
    tallies = await tabulated(marks_of, weights, cells=columns * (MISSING + 1))
    counts, people = tallies[1:3], tallies[3] if has_repeats else tallies[1] + tallies[2]
    few, largest = await rows.engine.together(negative(people - rare_rows), place_of_largest(people))
    moved = await where(few, counts)
    counts = (counts - moved + await where(largest, moved.sum(2, keepdims=True))).within(len(rows), because=_ROWS)
    inverses = await reciprocal(members.rows.value[:, 1:].sum(0), least=1, bits=22)
    shares = await product(counts, inverses[:, None, None], bits=28, within=1.01, because=_SHARES)
    # A class that a bin lacks counts as half a row in the logarithm.
    odds = await log_odds(counts + (await number(await negative(counts - 1))).scaled(-1))
    return (await dot(shares[1] - shares[0], odds, 1)).within(2.1 * odds.bound, because=_SHARES)
