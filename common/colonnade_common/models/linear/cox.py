"""Cox's partial likelihood, with Efron's ties. Times and events enter only through the server's `RiskSets`.

Row i of their matrix A weighs the people at risk at i's event. With e their hazards and D = Ae, the events expected of
each person are e ∘ Aᵀ(δ / D), and S = A(e ∘ Z) / D holds the mean of the inputs in each risk set. A row's weight is a
factor of its hazard, and tied events each count with the mean of their weights.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from colonnade_common.errors import ConfigError
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear.crossing import Inputs
from colonnade_common.models.linear.limits import DENSE_UNKNOWNS, WEIGHT_BITS, Limits
from colonnade_common.models.linear.objective import Hessian, Point
from colonnade_common.models.linear.penalty import VALUE_BITS, Penalty
from colonnade_common.models.losses import RowWeights
from colonnade_common.models.plan import FitPlan, Forecast
from colonnade_common.models.risk_sets import CoarseSets, RiskSets
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded, shortened, total
from colonnade_common.numeric.functions import log, reciprocal
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import Factor, Masked, Switch, both, masked, matmul, multiply, number, switch
from colonnade_common.numeric.ranking import median
from colonnade_common.numeric.room import bits_left, dot_product, joined, limbs, matrix_product, mean_of, product
from colonnade_common.numeric.wide import BITS, FAR, NEAR, Wide, WideSums
from colonnade_common.shares.values import Bits, Shared, concatenate, stack
from colonnade_common.tasks.follow_up import FollowUp

_INPUT_BITS, _MEAN_BITS, _WEIGHTED_BITS, _ROW_WEIGHT_BITS = 24, 26, 28, 22
_LEAP = 64  # more than any step lowers the loss
_SAMPLE = 31  # rows, whose median margin is taken off all
# The Hessian is a difference. With this power of two more of its first term, rounding cannot take it below 0.
_DAMPING_POWER = -18
_LEAD = 8  # in margin, at which the next row has no weight to speak of
# Beyond so many rows the Hessian takes shorter inputs, and is first taken from blocks of rows.
_LONG, _BLOCK_ROWS, _FEWEST_BLOCKS, _COARSE_STEPS = 4096, 48, 1024, 8
# From so many rows on, that Hessian gives the variances too, if it is so near the true one, relative to it.
_VERY_LONG, _MOST_GAP = 1 << 16, 0.006
_COUNT_WIDTH = 19  # what a Gram matrix of the shorter inputs leaves for its rows' weights
_BY_MASS = "each event weighs rows whose squares add up to at most their mass"


def forecast(plan: FitPlan) -> Forecast:
    rows, width = plan.train, sum(plan.widths.values())
    if width > DENSE_UNKNOWNS:
        message = f"survival takes up to {DENSE_UNKNOWNS - 1} columns, not {width - 1:,}."
        raise ConfigError(message, public=message)
    return Forecast(1e8 + 280 * rows * (width + 4), (5e3 if plan.staggered else 1.5e3) * rows * (width + 4))


@dataclass(frozen=True)
class CoxPoint(Point):
    """`predicted` are the expected events."""

    at_risk: WideSums
    shift: Shared  # that was taken off the margins
    in_range: Bits
    calm: Bits  # no two rows are near one end of the range


@dataclass(frozen=True)
class _Events:
    """Columns, in the order of the risk sets."""

    chosen: Switch | None  # the rows that count, unless all do
    seen: Switch  # those of them with the event
    weights: Shared  # of those, and 0 elsewhere
    tie_shares: Shared  # 1 over the events that are tied with each
    shared: Masked | None = None  # the mean weight in each one's tie, if rows have weights
    log_weights: Shared | None = None

    @classmethod
    async def of(cls, sets: RiskSets, weights: RowWeights, rows: int) -> tuple[Self, RiskSets]:
        events = sets.events(rows)
        if weights.values is None:
            sets, inverse = await sets.efron(seen := await switch(events))
            return cls(None, seen, seen.number(), inverse), sets
        own = await sets.order(weights.values[:rows])
        counts = await negative(-own)
        chosen, seen = await own.engine.together(switch(counts), switch(await both(counts, events)))
        sets, inverse = await sets.efron(seen)
        if not own.bits:
            return cls(chosen, seen, seen.number(), inverse), sets
        weighed = await seen.times(own)
        tied = (await sets.ties.sums(weighed))[1]
        shared = await product(tied, inverse, bits=_ROW_WEIGHT_BITS, within=1.01, because="it is a mean of weights")
        logs = await chosen.times(await log(own, least=2.0**-own.bits, bits=BITS))
        return cls(chosen, seen, weighed, inverse, await masked(shared), logs), sets


@dataclass(frozen=True)
class Cox:
    context: Fitting
    limits: Limits
    columns: Limbed
    means: Shared  # of the columns, as a row
    inputs: Masked  # the columns less those, in the order of the risk sets
    short: Masked | None  # the same with fewer bits, in a long table
    sets: RiskSets
    events: _Events
    penalty: Penalty
    is_coarse: bool = False  # it is the likelihood of the blocks, whose optimum is only a start

    @classmethod
    async def share(cls, source: Inputs, limits: Limits, chosen: Shared | None) -> Self:
        context, engine, plan = source.context, source.context.engine, source.context.plan
        why, weights = "no cell is larger than its column is long", await RowWeights.share(context, chosen)
        columns = await source.columns(plan.train, _INPUT_BITS)
        cells = (await columns.weighted(engine.constant(np.ones(plan.train)))).within(limits.length, because=why)
        if chosen is None:
            means = await mean_of(cells.sum(0, keepdims=True), plan.train, bits=_INPUT_BITS)
            inputs = cells - means
        else:
            on, factor = await engine.together(masked(chosen), masked(cells))
            sums = (await matmul(on.T, factor)).within(limits.length * math.sqrt(plan.train), because=why)
            share = await reciprocal(chosen.sum(), least=1, bits=22)
            means = await product(sums, share, bits=_INPUT_BITS, within=1.01 * limits.length, because=why)
            inputs = await multiply(on, factor - (await masked(means)).broadcast(*cells.shape))
        follow_up = cache(lambda: FollowUp.of(context.server_labels.taught.train))
        sets = await RiskSets.of(engine, follow_up, plan.train, staggered=plan.staggered)
        inputs = await sets.order(inputs.within(limits.length, because=why))
        bits = bits_left(limits.length**2 / 2, taken=_COUNT_WIDTH) // 2
        short = await masked(await rounded(inputs, bits)) if plan.train > _LONG else None
        events, sets = await _Events.of(sets, weights, plan.train)
        penalty = await Penalty.share(context, limits, power=weights.power)
        return cls(context, limits, columns, means, await masked(inputs), short, sets, events, penalty)

    async def _mean_product(self, x: Factor, y: Factor, bits: int, *, within: float, because: str) -> Shared:
        """Return xᵀy / N."""
        power = self.limits.rows_power
        found = await matrix_product(x.T, y, bits=bits - power, within=math.ldexp(within, power), because=because)
        return found.scaled(-power)

    async def slope(self, errors: Shared) -> Shared:
        """Return Zᵀ`errors` / N. Only the errors are cut into limbs, since the inputs are many times as large."""
        limits, power = self.limits, self.limits.rows_power
        gain = 1.01 * limits.length * math.sqrt(len(errors))

        async def part(limb: Shared) -> Shared:
            return (await matmul(limb.T, self.inputs)).within(gain * limb.bound, because="by Cauchy-Schwarz").T

        parts = await errors.engine.each(map(part, await limbs(errors, bits_left(gain, taken=_INPUT_BITS) + 1)))
        found = (await joined(parts, limits.gradient_bits - power)).scaled(-power)
        return found.within(2.1 * limits.length, because="the errors' absolute values add up to twice the events")

    async def _margins(self, weights: Shared, *, flat: bool) -> tuple[Shared, Shared]:
        """The likelihood ignores a shift of all margins. Their median stays in range, whatever a few of them do."""
        engine, events = self.context.engine, self.events
        if flat and not events.log_weights:
            return engine.zeros((len(self.inputs), 1), BITS), engine.zeros((1,), BITS)
        margins = await matrix_product(self.inputs, weights, bits=BITS, clamped=True)
        margins = margins + events.log_weights if events.log_weights else margins
        shift = await median(margins[np.linspace(0, len(margins) - 1, _SAMPLE).astype(int)].T)
        return await events.chosen.times(margins - shift) if events.chosen else margins - shift, shift

    async def _hazards(self, margins: Shared) -> tuple[Wide, tuple[Bits, Bits]]:
        """Most fits keep all margins near their median, and then take far fewer bytes."""
        engine, only = self.context.engine, self.events.chosen
        if not (margins.bound or only):  # all are 0, so one row serves for all
            one, yes = await Wide.exp(margins[:1], NEAR, rows=len(margins)), engine.constant_bits(np.ones(1))
            return one.repeated(len(margins)), (yes, yes)
        under = await number(await below(margins, [NEAR.lowest, NEAR.highest]))
        if not await engine.decide(await negative((under[0] + (1 - under[1])).sum() - 1), what=STOP):
            return await engine.together(Wide.exp(margins, FAR, only=only), self._range_of(margins))
        near = margins.within(NEAR.highest + 1e-6, because="that has been tested")
        yes = engine.constant_bits(np.ones(1))
        return await Wide.exp(near, NEAR, only=only), (yes, yes)

    async def at(self, weights: Shared, *, flat: bool = False) -> CoxPoint:
        engine, limits, events = self.context.engine, self.limits, self.events
        (margins, shift), (stretch, pull) = await engine.together(
            self._margins(weights, flat=flat), self.penalty.at(weights)
        )
        hazards, ranges = await self._hazards(margins)
        at_risk = await (
            self._by_blocks(hazards) if self.is_coarse else hazards.summed(self.sets, events.seen, events.shared)
        )
        expected, loss = await engine.together(at_risk.portions(most=len(margins)), self._loss(at_risk))
        errors = expected - events.weights
        slope, value = await engine.together(self.slope(errors), rounded(loss.scaled(-limits.rows_power), VALUE_BITS))
        sums = expected, errors, loss, None
        return CoxPoint(weights, value + stretch, slope + pull, *sums, at_risk, shift, *ranges)

    async def _loss(self, at_risk: WideSums) -> Shared:
        events, own = self.events, at_risk.terms.logarithms
        if not at_risk.weights:
            return await total(await events.seen.times(at_risk.logarithms - own))
        sums, terms = await own.engine.together(
            product(at_risk.weights, at_risk.logarithms, bits=BITS), product(events.weights, own, bits=BITS)
        )
        return await total(sums) - await total(terms)

    async def _by_blocks(self, hazards: Wide) -> WideSums:
        rows = len(self.inputs)
        blocks = CoarseSets(rows, min(-(-rows // _FEWEST_BLOCKS), _BLOCK_ROWS))
        return await hazards.summed(blocks, weights=await masked(blocks.totals(self.events.weights)))

    @property
    def steps_roughly(self) -> bool:
        """Whether the next step takes its Hessian from blocks of rows. A fit that is slow to settle stops that."""
        steps = len(self.context.progress.losses.get("train losses", ()))
        return self.short is not None and not self.context.plan.staggered and steps < _COARSE_STEPS

    async def hessian(self, point: Point, *, expected: bool = False) -> Hessian:
        """The `expected` one gives the variances, and is never rough."""
        assert isinstance(point, CoxPoint)
        if expected and self.short and len(self.inputs) < _VERY_LONG:
            return await replace(self, short=None).hessian(point, expected=True)
        at_risk, counts = point.at_risk, point.predicted
        if self.steps_roughly and not (expected or self.is_coarse):
            at_risk = await self._by_blocks(at_risk.terms)
            counts = await at_risk.portions(most=len(counts))
        first, second = await self.context.engine.together(self._gram(counts), self._between(at_risk))
        excess = await rounded(first.scaled(_DAMPING_POWER + 1), first.bits)
        return Hessian(first - second + self.penalty.hessian(1), excess, first)

    async def is_near(self, point: Point, rough: Hessian, inverse: Shared) -> bool:
        """Publish whether a Hessian from blocks can give the variances: its first term is the true one's, nearly."""
        assert rough.first is not None
        if len(self.inputs) < _VERY_LONG:
            return False
        gap = await matrix_product(inverse, await self._gram(point.predicted) - rough.first, bits=BITS, clamped=True)
        gap = await clamp(gap, -1, 1)
        squares = await dot_product(gap.reshape(1, -1), gap.T.reshape(1, -1), bits=BITS)
        return await self.context.engine.decide(await negative(squares - _MOST_GAP**2), what=STOP)

    async def _gram(self, counts: Shared) -> Shared:
        limits, bits, power = self.limits, self.limits.hessian_bits, self.limits.rows_power
        # With the events in the damping, a row that has one keeps some curvature however little is expected of it.
        counts = await rounded(counts + (counts + self.events.weights).scaled(_DAMPING_POWER), BITS + 2)
        if not (short := self.short):
            weighted = await product(counts, self.inputs, bits=_WEIGHTED_BITS)
            return await self._mean_product(self.inputs, weighted, bits, within=limits.steepest, because=_BY_MASS)

        async def part(limb: Shared) -> Shared:
            found = await matmul(short.T, await multiply(limb, short))
            return found.within(1.01 * limits.length**2 * limb.bound, because="by Cauchy-Schwarz").scaled(-power)

        width = bits_left(1.01 * limits.length**2, taken=2 * short.value.bits) + 1
        parts = await limbs(await shortened(counts, max(2 * width - 2, counts.width - 8)), width)
        found = await joined(await counts.engine.each(map(part, parts)), bits)
        return found.within(limits.steepest, because=_BY_MASS)

    async def shared_out(self, values: Shared) -> Shared:
        """Return, for each event, the mean of the `values` of those that are tied with it."""
        tied = (await self.sets.ties.sums(values))[1]
        return await product(
            tied, self.events.tie_shares, bits=values.bits, within=1.01 * values.bound, because="it is a mean"
        )

    async def _between(self, at_risk: WideSums) -> Shared:
        """Return SᵀS / N."""
        limits, inputs = self.limits, self.short or self.inputs
        bits = inputs.value.bits + 3 if self.short else _MEAN_BITS
        most = limits.length * math.sqrt(len(inputs))
        centres = await at_risk.means(inputs, total=most, bits=bits, rough=self.short is not None)
        factor = await masked(centres)
        weighted = await product(at_risk.weights, factor, bits=bits + 8) if at_risk.weights else factor
        return await self._mean_product(factor, weighted, limits.hessian_bits, within=limits.steepest, because=_BY_MASS)

    async def _range_of(self, margins: Shared) -> tuple[Bits, Bits]:
        """A row beyond the units leads any risk set or counts for nothing, unless another is out there with it."""
        edges = [FAR.lowest, FAR.lowest + _LEAD, FAR.highest - _LEAD, FAR.highest]
        under = (await number(await below(margins, edges))).reshape(4, -1, 1)
        low = [under[0].sum(), under[1].sum(), (await self.events.seen.times(under[1])).sum()]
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
        return await self.context.engine.decide(point.in_range, what=STOP)

    async def model_weights(self, weights: Shared) -> Shared:
        """The intercept makes the margin of the training rows' means 0."""
        intercept = -await matrix_product(self.means[:, 1:], weights[1:], bits=WEIGHT_BITS, clamped=True)
        return concatenate([await clamp(intercept, -weights.bound, weights.bound), weights[1:]])

    async def breslow(self, point: Point) -> WideSums:
        """Return the risk sets' sums with no discount for ties."""
        assert isinstance(point, CoxPoint)
        sets, events = replace(self.sets, discounts=None), self.events
        return await point.at_risk.terms.summed(sets, events.seen, events.shared)
