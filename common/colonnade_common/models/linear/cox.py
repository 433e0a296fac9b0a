"""Cox's partial likelihood, with Efron's ties. Times and events enter only as the server's own matrix of risk sets.

Row i of that matrix A weighs the people at risk at i's event. With e their hazards and D = Ae, the events expected of
each person are e ∘ Aᵀ(δ / D), and S = A(e ∘ Z) / D holds the mean of the inputs in each risk set.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear.objective import (
    DENSE_UNKNOWNS,
    GRADIENT_BITS,
    WEIGHT_REACH,
    Point,
    penalised,
    penalties,
)
from colonnade_common.models.plan import FitPlan, Forecast
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.columns import MEMORY_BYTES, Columns, Layout
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded, total
from colonnade_common.numeric.functions import normalise
from colonnade_common.numeric.products import Masked, Switch, dot, masked, matmul, multiply, number, switch
from colonnade_common.numeric.room import matrix_product
from colonnade_common.numeric.wide import HIGHEST, LOWEST, Wide, WideSums
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Shared, concatenate

MAX_ROWS = 8_000  # the matrix has rows² words, and the bits below leave room for sums over this many
_INPUT_BITS, _SET_BITS = 18, 14
_LEAD = 8  # in margin, at which the next row has no weight to speak of


def forecast(plan: FitPlan) -> Forecast:
    rows, width = plan.train, sum(plan.widths.values())
    if rows > MAX_ROWS or width > DENSE_UNKNOWNS:
        limits = f"{MAX_ROWS:,} training rows and {DENSE_UNKNOWNS - 1} columns"
        message = f"survival takes up to {limits}, not {rows:,} and {width - 1:,}."
        raise ConfigError(message, public=message)
    matrix = 8 * rows * rows
    disk = matrix if matrix > MEMORY_BYTES else 0
    return Forecast(matrix - disk + 600 * rows * width, matrix + 2e4 * rows * width, disk)


@dataclass(frozen=True)
class CoxPoint(Point):
    """`chances` are the expected events."""

    at_risk: WideSums


@dataclass(frozen=True)
class Cox:
    context: Fitting
    inputs: Masked
    risk_sets: Columns
    events: Switch
    penalty: Masked

    # The Hessian is a difference, so its rounding needs more of a ridge.
    ridge: ClassVar = 2.0**-13

    @classmethod
    async def share(cls, context: Fitting) -> Self:
        engine, plan = context.engine, context.plan
        reach = 1.001 * math.sqrt(2.0 ** ceil_log2(plan.train))  # a column's squares add up to at most N

        def own(party: str) -> Floats:
            return context.own[party].inputs.train

        parts = [
            engine.input(party, partial(own, party), (plan.train, plan.widths[party]), bits=_INPUT_BITS, bound=reach)
            for party in plan.parties
        ]
        weigh, layout = (
            cache(lambda: _Efron.of(context.server_labels.taught.train)),
            Layout([[SERVER]], {SERVER: plan.train}),
        )
        sets = await Columns.share(
            engine, layout, lambda _, rows: weigh().rows(rows), rows=plan.train, bits=_SET_BITS, bound=1
        )
        events = engine.input_bits(SERVER, lambda: context.server_labels.taught.train[:, :1], (plan.train, 1))
        # The likelihood ignores the intercept, so the penalty holds it at 0.
        penalty = (penalties(context) + np.eye(context.layout.width, 1)).within(
            1, because="the intercept has no penalty"
        )
        return cls(context, await masked(concatenate(parts, 1)), sets, await switch(events), await masked(penalty))

    @property
    def steepest(self) -> float:
        """`hessian` holds the trace to this."""
        return 1.05 * 4.0 ** math.ceil(ceil_log2(8 * self.context.layout.width) / 2) + 1

    def _over_rows(self, sums: Shared) -> Shared:
        return sums.scaled(-ceil_log2(self.context.plan.train))

    async def _margins(self, weights: Shared) -> Shared:
        plan = self.context.plan
        reach = 1.01 * sum(math.sqrt(width * 2.0 ** ceil_log2(plan.train)) for width in plan.widths.values())
        why = "a row's squares add up to at most N at each party"
        return await matrix_product(self.inputs, weights, bits=24, within=reach * WEIGHT_REACH, because=why)

    async def at(self, weights: Shared, *, flat: bool = False) -> CoxPoint:
        rows = self.context.plan.train
        at_risk = await (await Wide.exp(await self._margins(weights))).summed(self.risk_sets, self.events)
        expected = await at_risk.portions()
        slope = await matmul(self.inputs.T, expected - self.events.number())
        slope = await rounded(
            self._over_rows(slope.within(2.1 * (rows + 1) * self.inputs.value.bound, because="by Cauchy-Schwarz")),
            GRADIENT_BITS + 8,
        )
        loss = await total(at_risk.log_ratios)
        value, gradient = await penalised(self._over_rows(loss), slope, await multiply(self.penalty, weights), weights)
        return CoxPoint(weights, value, gradient, expected, loss, None, at_risk)

    async def hessian(self, point: Point) -> Shared:
        assert isinstance(point, CoxPoint)
        engine, plan, inputs = self.context.engine, self.context.plan, self.inputs
        most = 1.1 * (plan.train + 1) * inputs.value.bound**2
        centres = await masked(await point.at_risk.means(inputs))
        weighted = await rounded(await multiply(await rounded(point.chances, 20), inputs), 14)
        first, second = await engine.together(matmul(inputs.T, weighted), matmul(centres.T, centres))
        hessian = await rounded(
            self._over_rows(
                first.within(most, because="by Cauchy-Schwarz") - second.within(most, because="by Cauchy-Schwarz")
            ),
            26,
        )
        # Far from the optimum the curvature may be beyond what can be inverted. A smaller one only lengthens the step.
        limit, width = (self.steepest - 1) / 1.05, len(hessian)
        trace = (
            (hessian * np.eye(width))
            .sum()
            .within(width * hessian.bound, because="it is a trace")
            .scaled(2 - ceil_log2(limit))
        )
        shrink = (await normalise(await clamp(trace, 1, trace.bound + 1), least=1)).power(-2)
        return (await multiply(hessian, shrink)).within(
            1.02 * limit, because="it is shrunk"
        ) + self.penalty.value * np.eye(width)

    async def is_in_range(self, weights: Shared) -> bool:
        """A row beyond the units leads any risk set or counts for nothing, unless another is out there with it."""
        engine, limits = self.context.engine, [LOWEST, LOWEST + _LEAD, HIGHEST - _LEAD, HIGHEST]
        under = (await number(await below(await self._margins(weights), limits))).reshape(4, -1, 1)
        low = [under[0].sum(), under[1].sum(), (await self.events.times(under[1])).sum()]
        high = [(1 - under[3]).sum(), (1 - under[2]).sum(), (1 - under[2]).sum()]
        enough = ~await negative(concatenate([*low, *high]) - [1, 2, 1] * 2)
        return bool((await engine.publish(await all_of(~await all_of(enough.reshape(2, 3))), what=STOP))[0])

    async def mean_square_move(self, step: Shared) -> Shared:
        factor = await masked(await clamp(await self._margins(step), -8, 8, bits=12))
        return self._over_rows(await dot(factor, factor, 0))


@dataclass(frozen=True)
class _Efron:
    times: Floats
    events: Floats
    discounts: Floats  # the l-th of d tied events counts each of them as 1 − l / d at risk

    @classmethod
    def of(cls, labels: Floats) -> Self:
        events, times = labels.T
        discounts, seen = np.zeros(len(times)), np.flatnonzero(events)
        seen = seen[np.argsort(times[seen], kind="stable")]
        first, last = (np.searchsorted(times[seen], times[seen], side) for side in ("left", "right"))
        discounts[seen] = (np.arange(len(seen)) - first) / (last - first)
        return cls(times, events, discounts)

    def rows(self, rows: slice) -> Floats:
        """A censored person's row is a risk set too, which then counts for nothing."""
        own = self.times[rows, None]
        weights: Floats = (self.times >= own) - self.discounts[rows, None] * self.events * (self.times == own)
        return weights
