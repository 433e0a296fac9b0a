"""Standardising a long table's columns again on the cohort, which may lie in a corner of it.

The network trains on those. The shift and the scale are then folded into its first layers, so scoring knows nothing of
them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from colonnade_common.arrays import blocks
from colonnade_common.models.context import Fitting
from colonnade_common.models.network.layers import Network
from colonnade_common.models.plan import INPUT_REACH
from colonnade_common.numeric.columns import Columns, group_rows
from colonnade_common.numeric.comparisons import clamp, rounded
from colonnade_common.numeric.functions import inverse_root
from colonnade_common.numeric.products import Masked, dot, masked, matmul, multiply
from colonnade_common.numeric.room import mean_of
from colonnade_common.shares.values import Shared, concatenate

INPUT_BITS = 9
_LONG_TABLE = 2  # times the training rows
_LEAST_VARIANCE, _SCALE_BITS = 2.0**-10, 10
_BIAS_REACH = 1024
_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class _Standard:
    mean: Shared
    scale: Masked


@dataclass(frozen=True)
class CohortInputs:
    columns: Columns  # the training rows, then the validation rows
    standards: Mapping[str, _Standard]  # by the first member of each group

    @classmethod
    async def share(cls, context: Fitting) -> Self:
        plan, rows, standards = context.plan, context.rows(context.plan.joined_rows), dict[str, _Standard]()

        async def picked(group: Sequence[str], block: slice) -> Shared:
            return await group_rows(
                rows[block], context.layout, group, context.fitted_rows, bits=INPUT_BITS, bound=INPUT_REACH
            )

        async def standard(group: Sequence[str]) -> _Standard:
            sums = squares = context.engine.zeros((plan.widths[group[0]],))
            for block in blocks(plan.train, _BLOCK_CELLS // len(sums)):
                values = await masked(await picked(group, block))
                sums, squares = sums + values.value.sum(0), squares + await dot(values, values, 0)
            mean, mean_square = await context.engine.each(
                mean_of(part, plan.train, bits=20) for part in (sums, squares)
            )
            variance = mean_square - await multiply(factor := await masked(mean), factor)
            scale = await inverse_root(variance + _LEAST_VARIANCE, least=_LEAST_VARIANCE / 2, bits=_SCALE_BITS)
            scale = (await rounded(scale, _SCALE_BITS)).within(34, because="the variance has a floor")
            return _Standard(await rounded(mean, INPUT_BITS), await masked(scale))

        async def computed(group: Sequence[str], block: slice) -> Shared:
            values = await picked(group, block)
            if own := standards.get(group[0]):
                return await clamp(
                    await multiply(values - own.mean, own.scale), -INPUT_REACH, INPUT_REACH, bits=INPUT_BITS
                )
            return values

        for group in plan.groups[1:] if plan.tables else ():
            if sum(plan.tables[party].rows for party in group) > _LONG_TABLE * plan.train and plan.widths[group[0]]:
                standards[group[0]] = await standard(group)
        columns = await Columns.share(
            context.engine,
            context.layout,
            context.fitted_rows,
            rows=rows,
            bits=INPUT_BITS,
            bound=INPUT_REACH,
            computed=computed,
        )
        return cls(columns, standards)

    async def folded(self, network: Network, weights: Shared) -> Shared:
        """Return the weights that do the same on the columns as their owners have them."""
        trained = weights
        for party, own in self.standards.items():
            layer, first = network.reading(party)
            cells = slice(layer.start + first * layer.outputs, layer.start + (first + len(own.mean)) * layer.outputs)
            matrix = trained[cells].reshape(-1, layer.outputs)
            matrix = await rounded(await multiply(matrix, own.scale[:, None]), trained.bits)
            biases = weights[layer.biases] - (await matmul(own.mean[None], matrix))[0]
            biases = await clamp(biases, -_BIAS_REACH, _BIAS_REACH, bits=trained.bits)
            weights = _with(_with(weights, cells, matrix.reshape(-1)), layer.biases, biases)
        return weights


def _with(whole: Shared, place: slice, part: Shared) -> Shared:
    return concatenate([whole[: place.start], part, whole[place.stop :]])
