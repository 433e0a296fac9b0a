"""Statistics of each party's columns in each class, with small cells suppressed before anything is opened.

Every statistic is a sum over a class's rows, or a ratio of two. Its owner
says which counts *guard* it: if any of those is small in any class, the statistic is opened as 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self, cast

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context
from colonnade_common.models.plan import MAX_ROWS, Forecast, LearningPlan, Outputs
from colonnade_common.models.spec import TABLE_ONE
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.columns import Columns, Layout
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.functions import normalise
from colonnade_common.numeric.products import both, masked, multiply, number, where
from colonnade_common.programs.program import Program
from colonnade_common.shares.disclosure import RARE_ROWS, Opening
from colonnade_common.shares.grid import Unrounded
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Shared

REMEDY = "Leave some columns out with `exclude`."
MAX_TERMS = 4096  # at one party
_BITS = 16
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True)
class Statistics:
    """One party's own. No column of `terms` has absolute values that add up to more than the rows."""

    terms: Floats  # rows × terms
    numerators: Indices  # among the terms, one for each statistic
    denominators: Indices  # term 0 is 1 in every row, and over it the sum itself is opened
    guards: Mask  # statistics × terms
    rare_rows: int


@dataclass(frozen=True)
class ByClass:
    values: Floats  # statistics × classes
    shown: Mask  # by statistic


class Describe(LearningPlan, Program[Statistics, Floats, dict[str, ByClass]]):
    """The server puts in rows × classes. `columns` counts each party's statistics, and `widths` their terms."""

    program: Literal["describe"] = "describe"
    outputs: Outputs  # the classes

    @property
    def openings(self) -> tuple[Opening, ...]:
        return (TABLE_ONE,)

    @property
    def _remedy(self) -> str:
        return REMEDY

    def _cost(self) -> Forecast:
        if (width := max(self.widths.values())) > MAX_TERMS:
            return Forecast(math.inf, math.inf)
        matrix = 8 * self.train * width
        memory = 2 * min(matrix, 1e9) + 80 * width * width + 3e3 * width * self.outputs
        return Forecast(memory, len(self.shown) * (matrix + 24 * width * width), matrix)

    async def _run(self, context: Context[Self, Statistics, Floats]) -> dict[str, ByClass]:
        """Return the statistics of each party here."""
        shape, found = (self.outputs, self.train), {}
        classes = context.engine.input(SERVER, lambda: context.server_labels.T, shape, bits=0, bound=1)
        for party in (party for party in self.shown if self.columns[party]):
            if own := await _by_class(context, party, classes):
                found[party] = own
        return found


async def _by_class(context: Context[Describe, Statistics, Floats], party: str, classes: Shared) -> ByClass | None:
    engine, plan, layout = context.engine, context.plan, Layout([[party]], context.plan.widths)
    own = cast(Statistics, context.own.get(party))  # only its owner reads it
    terms = await Columns.share(
        engine, layout, lambda _, rows: own.terms[rows], rows=plan.train, bits=_BITS, bound=plan.train
    )
    parts = [
        await terms[rows].premultiplied(classes[:, rows]) for rows in blocks(plan.train, _BLOCK_CELLS // plan.outputs)
    ]
    sums = sum(parts[1:], parts[0]).within(1.01 * plan.train + 1, because="no term is above 1").T

    async def picked(marks: Callable[[slice], Mask], values: Shared) -> Shared:
        matrix = await Columns.share(
            engine, layout, lambda _, rows: marks(rows), rows=plan.columns[party], bits=0, bound=1
        )
        return await matrix.times(values)

    def one_hot(places: Indices) -> Mask:
        marks: Mask = places[:, None] == np.arange(plan.widths[party])
        return marks

    above = (await picked(lambda rows: one_hot(own.numerators[rows]), sums)).within(sums.bound, because="one is picked")
    below = await picked(lambda rows: one_hot(own.denominators[rows]), sums)
    below = below.within(sums.bound, because="one is picked")
    # A site may ask for larger cells than the labels need, but not for smaller.
    more = engine.input(party, lambda: np.clip(own.rare_rows - RARE_ROWS, 0, MAX_ROWS), (1,), bits=0, bound=MAX_ROWS)
    small = await number(~await all_of(~await negative(sums - more - RARE_ROWS)))
    alarms = await picked(lambda rows: own.guards[rows], small[:, None])
    shown = await both(await negative(alarms - 1), (await all_of(~await negative(below - more - RARE_ROWS)))[:, None])

    scaled = await normalise(below, least=1)
    # A ratio is at most the rows, and the mantissa below 4.
    bits = 36 - ceil_log2(plan.train)
    raised = await multiply(await rounded(above, 12), await masked(scaled.power(-2)))
    share = await rounded(
        raised.within(1.02 * plan.train + 2, because="a denominator counts rows"),
        min(bits, 20),
    )
    ratios = await rounded(await multiply(share, await scaled.reciprocal(22)), min(bits, 20))
    summed = engine.input_bits(party, lambda: own.denominators[:, None] == 0, (plan.columns[party], 1))
    figures = ratios + await where(summed, above - ratios)
    figures = figures.within(max(above.bound, ratios.bound), because="each is one of the two")
    values, marks = await engine.together(
        engine.open(await where(shown, figures), to=party, what=TABLE_ONE.on(Unrounded())),
        engine.open(shown, to=party, what=TABLE_ONE),
    )
    return None if values is None or marks is None else ByClass(values, marks[:, 0] > 0)
