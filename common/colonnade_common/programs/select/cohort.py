"""The candidates as selection needs them: centred and of length 1 on the training rows.

The server can do that by itself. A joined table is centred and scaled on shares, and a column in which too few of the
training rows differ from the rest becomes all zeros there.
"""

import math
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context
from colonnade_common.models.plan import LearningPlan
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.functions import normalise
from colonnade_common.numeric.products import Factor, Masked, dot, masked, matmul, multiply, value_of, where
from colonnade_common.numeric.room import mean_of, product
from colonnade_common.programs.select.inputs import CandidateColumns, Targets
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.shares.ring import NARROW
from colonnade_common.shares.values import Shared

BITS = 30  # columns of length 1 then cannot overflow, at any number of rows
_LEAST_SQUARES = 2.0**-30  # below this, a column is constant in the cohort but for rounding
_BLOCK_CELLS = 1 << 21
_SHORT = "a table's column is no longer than 1, and centring shortens it"


@dataclass(frozen=True)
class Centred:
    values: Factor
    scale: Shared | None = None  # 1 over each column's length, unless that is 1

    async def correlations(self, targets: Masked) -> Shared:
        products = (await matmul(targets, self.values)).within(1.01, because=_SHORT)
        if self.scale is None:
            return await rounded(products, 28)
        return await product(
            await rounded(products, 44), self.scale[None], bits=28, within=1.01, because="they are cosines"
        )

    async def of_unit_length(self) -> Shared:
        if self.scale is None:
            return value_of(self.values)
        scaled = (await multiply(self.values, self.scale[None])).within(
            1.001, because="no cell is longer than its column"
        )
        return await rounded(scaled, BITS)


async def centred_columns(
    context: Context[LearningPlan, CandidateColumns, Targets], party: str, chosen: Mapping[str, Indices], width: int
) -> AsyncIterator[Centred]:
    """Yield `party`'s `chosen` candidates, some at a time."""
    for block in blocks(width, _BLOCK_CELLS // context.plan.train):
        yield await _centred(context, party, chosen, block)


async def _centred(
    context: Context[LearningPlan, CandidateColumns, Targets], party: str, chosen: Mapping[str, Indices], block: slice
) -> Centred:
    plan, rows, width = context.plan, context.rows(context.plan.train), block.stop - block.start
    shrink = 1 / math.sqrt(plan.repeats) if party in plan.tables else 1

    def own(part: slice) -> Floats:
        return context.own[party].values(part, chosen[party][block]) * shrink

    def unusual(part: slice) -> Mask:
        return context.own[party].unusual(part, chosen[party][block])

    values = await rows.numbers(party, own, width, bits=BITS, bound=1)
    if party not in plan.tables:
        return Centred(values)
    marks = await rows.numbers(party, unusual, 2 * width, bits=0, bound=1, ring=NARROW)
    if plan.repeats > 1:
        firsts = context.engine.input(
            SERVER, lambda: np.asarray(context.server_labels.firsts), (plan.train,), bits=0, bound=1
        )
        marks = await matmul(firsts.narrowed(NARROW)[None], marks)
    differing = marks.sum(0)
    sums = values.sum(0).within(1.01 * math.sqrt(plan.train), because=_SHORT)
    centred = await masked((values - await mean_of(sums, plan.train, bits=BITS)).within(1.01, because=_SHORT))
    squares = await normalise((await dot(centred, centred, 0)).within(1.01, because=_SHORT), least=_LEAST_SQUARES)
    scale = await multiply(await squares.refined_inverse_root(), squares.power(-1))
    is_common = await all_of(~(await negative(differing - RARE_ROWS)).reshape(2, width).T)
    return Centred(centred, await where(is_common, scale))
