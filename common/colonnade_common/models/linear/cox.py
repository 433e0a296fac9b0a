"""Cox's partial likelihood, with Efron's ties. Times and events enter only as the server's own matrix of risk sets.

Row i of that matrix A weighs the people at risk at i's event. With e their hazards and D = Ae, the events expected of
each person are e ∘ Aᵀ(δ / D), and S = A(e ∘ Z) / D holds the mean of the inputs in each risk set.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ConfigError
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear.inputs import pulled_in
from colonnade_common.models.linear.limits import DENSE_UNKNOWNS, WEIGHT_BITS, Limits
from colonnade_common.models.linear.objective import Hessian, Point
from colonnade_common.models.linear.penalty import VALUE_BITS, Penalty
from colonnade_common.models.plan import FitPlan, Forecast
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.columns import MEMORY_BYTES, Columns, Layout
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded, total
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import Factor, Masked, Switch, both, masked, number, switch
from colonnade_common.numeric.ranking import median
from colonnade_common.numeric.room import matrix_product, mean_of, product
from colonnade_common.numeric.wide import HIGHEST, LOWEST, Wide, WideSums
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

MAX_ROWS = 8_000  # the matrix has rows² words, and the bits below leave room for sums over this many
_INPUT_BITS, _SET_BITS, _MARGIN_BITS, _WEIGHTED_BITS = 24, 14, 24, 28
_LEAP = 64  # more than any step lowers the loss
_SAMPLE = 31  # rows, whose median margin is taken off all
# The Hessian is a difference. With this power of two more of its first term, rounding cannot take it below 0.
_DAMPING_POWER = -18
_LEAD = 8  # in margin, at which the next row has no weight to speak of


def forecast(plan: FitPlan) -> Forecast:
    rows, width = plan.train, sum(plan.widths.values())
    if rows > MAX_ROWS or width > DENSE_UNKNOWNS:
        limits = f"{MAX_ROWS:,} training rows and {DENSE_UNKNOWNS - 1} columns"
        message = f"survival takes up to {limits}, not {rows:,} and {width - 1:,}."
        raise ConfigError(message, public=message)
    matrix = 8 * rows * rows
    disk = matrix if matrix > MEMORY_BYTES else 0
    return Forecast(matrix - disk + 900 * rows * width, matrix + 3e4 * rows * width, disk)


@dataclass(frozen=True)
class CoxPoint(Point):
    """`predicted` are the expected events."""

    at_risk: WideSums
    in_range: Bits
    calm: Bits  # no two rows are near one end of the range


@dataclass(frozen=True)
class Cox:
    context: Fitting
    limits: Limits
    columns: Limbed
    means: Shared  # of the columns, as a row
    inputs: Masked  # the columns less those
    risk_sets: Columns
    events: Switch
    penalty: Penalty

    @classmethod
    async def share(cls, context: Fitting, limits: Limits) -> Self:
        engine, plan, reaches = context.engine, context.plan, limits.reaches

        def values(party: str, block: slice) -> Floats:
            return pulled_in(context.fitted_rows(party, block), reaches[party])

        columns = await Limbed.share(
            engine,
            context.layout,
            values,
            rows=context.rows(plan.train),
            bits=_INPUT_BITS,
            reach=limits.reach,
            length=limits.length,
        )
        why = "no cell is larger than its column is long"
        cells = (await columns.weighted(engine.constant(np.ones(plan.train)))).within(limits.length, because=why)
        means = await mean_of(cells.sum(0, keepdims=True), plan.train, bits=_INPUT_BITS)
        inputs = (cells - means).within(limits.length, because=why)
        weigh, layout = (
            cache(lambda: _Efron.of(context.server_labels.taught.train)),
            Layout([[SERVER]], {SERVER: plan.train}),
        )
        sets = await Columns.share(
            engine, layout, lambda _, rows: weigh().rows(rows), rows=plan.train, bits=_SET_BITS, bound=1
        )
        events = engine.input_bits(SERVER, lambda: context.server_labels.taught.train[:, :1], (plan.train, 1))
        penalty = await Penalty.share(context, limits)
        return cls(context, limits, columns, means, await masked(inputs), sets, await switch(events), penalty)

    async def _mean_product(self, x: Factor, y: Factor, bits: int) -> Shared:
        """Return xᵀy / N."""
        power = self.limits.rows_power
        return (await matrix_product(x.T, y, bits=bits - power)).scaled(-power)

    async def _margins(self, weights: Shared) -> Shared:
        """The likelihood ignores a shift of all margins. Their median stays in range, whatever a few of them do."""
        margins = await matrix_product(self.inputs, weights, bits=_MARGIN_BITS, clamped=True)
        sample = np.linspace(0, len(margins) - 1, _SAMPLE).astype(int)
        return margins - await median(margins[sample].T)

    async def at(self, weights: Shared, *, flat: bool = False) -> CoxPoint:
        engine, limits = self.context.engine, self.limits
        margins, (stretch, pull) = await engine.together(self._margins(weights), self.penalty.at(weights))
        hazards, (in_range, calm) = await engine.together(Wide.exp(margins), self._range_of(margins))
        at_risk = await hazards.summed(self.risk_sets, self.events)
        expected, loss = await engine.together(at_risk.portions(), total(at_risk.log_ratios))
        errors = expected - self.events.number()
        slope, value = await engine.together(
            self._mean_product(self.inputs, errors, limits.gradient_bits),
            rounded(loss.scaled(-limits.rows_power), VALUE_BITS),
        )
        slope = slope.within(2.1 * limits.length, because="the errors' absolute values add up to twice the events")
        return CoxPoint(weights, value + stretch, slope + pull, expected, errors, loss, None, at_risk, in_range, calm)

    async def hessian(self, point: Point) -> Hessian:
        assert isinstance(point, CoxPoint)
        engine, limits, inputs = self.context.engine, self.limits, self.inputs
        # With the events in the damping, a row that has one keeps some curvature however little is expected of it.
        counts = point.predicted + (point.predicted + self.events.number()).scaled(_DAMPING_POWER)
        centres, weighted = await engine.together(
            point.at_risk.means(inputs, total=limits.length * math.sqrt(len(inputs))),
            product(await rounded(counts, _MARGIN_BITS + 2), inputs, bits=_WEIGHTED_BITS),
        )
        first, second = (
            term.within(limits.steepest, because="each event weighs rows whose squares add up to at most their mass")
            for term in await engine.together(
                self._mean_product(inputs, weighted, limits.hessian_bits),
                self._mean_product(centres, centres, limits.hessian_bits),
            )
        )
        excess = await rounded(first.scaled(_DAMPING_POWER + 1), first.bits)
        return Hessian(first - second + self.penalty.hessian(1), excess)

    async def _range_of(self, margins: Shared) -> tuple[Bits, Bits]:
        """A row beyond the units leads any risk set or counts for nothing, unless another is out there with it."""
        under = (await number(await below(margins, [LOWEST, LOWEST + _LEAD, HIGHEST - _LEAD, HIGHEST]))).reshape(
            4, -1, 1
        )
        low = [under[0].sum(), under[1].sum(), (await self.events.times(under[1])).sum()]
        high = [(1 - under[3]).sum(), (1 - under[2]).sum(), (1 - under[2]).sum()]
        enough = (~await negative(concatenate([*low, *high]) - [1, 2, 1] * 2)).reshape(2, 3)
        found = await all_of(~stack([await all_of(enough), await all_of(enough[:, 1:])]))
        return found[0], found[1]

    async def rise(self, point: Point, trial: Point) -> Shared:
        """A leap from well within the range to beyond it counts as a rise, since the loss there is not the true one."""
        assert isinstance(point, CoxPoint) and isinstance(trial, CoxPoint)
        leaps = await number(await both(point.calm, ~trial.in_range))
        return trial.value - point.value + leaps * _LEAP

    async def is_in_range(self, point: Point) -> bool:
        assert isinstance(point, CoxPoint)
        return bool((await self.context.engine.publish(point.in_range, what=STOP))[0])

    async def model_weights(self, weights: Shared) -> Shared:
        """The intercept makes the margin of the training rows' means 0."""
        intercept = -await matrix_product(self.means[:, 1:], weights[1:], bits=WEIGHT_BITS, clamped=True)
        return concatenate([await clamp(intercept, -weights.bound, weights.bound), weights[1:]])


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
