"""Standardising a long table's columns again on the cohort, which may lie in a corner of it.

The means and the scales stay in shares. They are part of the model, so that scoring clamps a cell as training did.
"""

from collections.abc import Callable, Mapping, Sequence

from colonnade_common.arrays import Array, blocks
from colonnade_common.models.context import Fitting, Scoring
from colonnade_common.models.network.inputs import input_bits
from colonnade_common.numeric.columns import Columns, group_rows
from colonnade_common.numeric.comparisons import clamp, rounded
from colonnade_common.numeric.functions import inverse_root
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.products import dot, masked, multiply
from colonnade_common.numeric.room import mean_of
from colonnade_common.shares.values import Shared, stack

_LONG_TABLE = 2  # times the training rows
_LEAST_VARIANCE, _SCALE_BITS = 2.0**-10, 10
_BLOCK_CELLS = 1 << 20


async def fit_standards(context: Fitting, rows: JobRows) -> dict[str, Shared]:
    """Return the model's shares for each group with a long table: a row of means, and one of scales."""
    plan = context.plan
    return {
        _name(number): await _standard(context, rows, group)
        for number, group in enumerate(plan.groups)
        if group[0] in plan.tables
        and plan.widths[group[0]]
        and sum(plan.tables[party].rows for party in group) > _LONG_TABLE * plan.train
    }


def _name(group: int) -> str:
    return f"standard_{group}"


async def _standard(context: Fitting, rows: JobRows, group: Sequence[str]) -> Shared:
    engine, plan, reach = context.engine, context.plan, context.plan.input_reach
    sums = squares = engine.zeros((plan.widths[group[0]],))
    for block in blocks(plan.train, _BLOCK_CELLS // len(sums)):
        picked = await group_rows(
            rows[block], context.layout, group, context.fitted_rows, bits=input_bits(reach), bound=reach
        )
        values = await masked(picked)
        sums, squares = sums + picked.sum(0), squares + await dot(values, values, 0)
    mean, mean_square = await engine.each(mean_of(part, plan.train, bits=20) for part in (sums, squares))
    variance = mean_square - await multiply(factor := await masked(mean), factor)
    scale = await inverse_root(variance + _LEAST_VARIANCE, least=_LEAST_VARIANCE / 2, bits=_SCALE_BITS)
    mean, scale = await engine.each(rounded(part, _SCALE_BITS) for part in (mean, scale))
    return stack([mean, scale.within(34, because="the variance has a floor")])


async def standard_columns(
    context: Fitting | Scoring, values: Callable[[str, slice], Array], rows: JobRows, shares: Mapping[str, Shared]
) -> Columns:
    plan, reach = context.plan, context.plan.input_reach
    bits = input_bits(reach)
    standards = {group[0]: shares[_name(n)] for n, group in enumerate(plan.groups) if _name(n) in shares}

    async def computed(group: Sequence[str], block: slice) -> Shared:
        # The values of a table that is not joined are counted from the first of these rows.
        counted = rows if group[0] in rows.tables else JobRows.of(context.engine, len(rows))
        picked = await group_rows(counted[block], context.layout, group, values, bits=bits, bound=reach)
        if (own := standards.get(group[0])) is None:
            return picked
        return await clamp(await multiply(picked - own[0], own[1]), -reach, reach, bits=bits)

    return await Columns.share(
        context.engine,
        context.layout,
        values,
        rows=rows,
        bits=bits,
        bound=reach,
        computed=computed,
        unowned=standards,
    )
