"""The penalised loss over N, with its gradient and curvature. Weights are columns × outputs."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from colonnade_common.arrays import blocks
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear.crossing import Inputs
from colonnade_common.models.linear.limits import BLOCK_CELLS, ROW_ROOM, Limits
from colonnade_common.models.linear.penalty import VALUE_BITS, Penalty
from colonnade_common.models.losses import RowWeights, label_bits, summed, taught_labels
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.polynomials import FINE
from colonnade_common.numeric.products import masked, multiply, number, square
from colonnade_common.numeric.room import bits_left, joined, sum_in_parts
from colonnade_common.shares.values import Shared, concatenate, stack
from colonnade_common.tasks.task import Outcome

_PRECISE_LABEL_BITS = 26
# No loss has room for larger margins. Randomised labels are themselves wide.
_MARGIN_REACH, _RANDOMISED_REACH = 2.0**34, 2.0**22
# A row far on the wrong side of a logit has a slope but no curvature, so a step for it would have no end.
# Its curvature therefore gets this power of two times its squared error, which on average is the curvature itself.
_FLOOR_POWER, _FLOOR_BITS = -14, 20


@dataclass(frozen=True)
class Point:
    weights: Shared
    value: Shared
    gradient: Shared
    predicted: Shared  # of the training rows, as `Outcome` has them
    errors: Shared
    train_loss: Shared
    validation_loss: Shared | None


@dataclass(frozen=True)
class Hessian:
    matrix: Shared  # over the flattened weights
    excess: Shared | None = None  # about what has been added to it, beyond the ridge
    first: Shared | None = None  # of its terms, if it is a difference


@dataclass(frozen=True)
class Objective:
    context: Fitting
    limits: Limits
    columns: Limbed  # the training rows, then the validation rows
    squarable: Limbed | None  # the training rows, in limbs that fit a product of three
    labels: Shared
    penalty: Penalty
    row_weights: RowWeights

    @classmethod
    async def share(cls, source: Inputs, limits: Limits, chosen: Shared | None) -> Self:
        context, plan, share = source.context, source.context.plan, source.columns
        if limits.precise:
            columns = await share(plan.train + plan.validation, *limits.limb_bits)
            squarable: Limbed | None = columns[: plan.train]
        else:
            columns = await share(plan.train + plan.validation, limits.column_bits)
            squarable = await share(plan.train, limits.limb_bits[0]) if limits.dense else None
        bits = _PRECISE_LABEL_BITS if limits.precise and not plan.task.has_classes else label_bits(context)
        labels = taught_labels(context, bound=plan.label_bound, bits=bits)
        weights = await RowWeights.share(context, chosen)
        penalty = await Penalty.share(context, limits, power=weights.power)
        return cls(context, limits, columns, squarable, labels, penalty, weights)

    @property
    def _train(self) -> slice:
        return slice(0, self.context.plan.train)

    @property
    def _row_bits(self) -> int:
        """Of each row's error. Where a task's rows are scaled down to fit the room, they need more."""
        limits, task = self.limits, self.context.plan.task
        if not task.has_classes:
            return self.labels.bits if task.quadratic else 30
        fitting = bits_left(limits.length * math.sqrt(self.context.plan.train) / 1.9, taken=self.columns.bits)
        return 24 if limits.precise else min(max(fitting, 20), 24)

    async def _margins(self, weights: Shared, rows: slice) -> Shared:
        plan, margins = self.context.plan, await self.columns[rows].times(weights)
        if plan.task.quadratic:
            return await clamp(margins, -4 * plan.label_bound, 4 * plan.label_bound, bits=self.labels.bits)
        most = _RANDOMISED_REACH if plan.label_epsilon else _MARGIN_REACH
        return margins if margins.bound <= most else await clamp(margins, -most, most, bits=VALUE_BITS)

    async def at(self, weights: Shared, *, flat: bool = False) -> Point:
        """`flat` weights are zero but for the intercept, so that one row's margins serve for all."""
        engine, plan, limits, train = self.context.engine, self.context.plan, self.limits, self._train
        judged, (stretch, pull) = await engine.together(self._judged(weights, flat=flat), self.penalty.at(weights))
        errors, losses = await engine.each(map(self.row_weights.weigh, (judged.errors, judged.losses)))

        async def slope() -> Shared:
            factor = (await rounded(errors[train], self._row_bits)).T
            sums = await self.columns[train].premultiplied(factor, bits=limits.gradient_bits - limits.rows_power)
            return sums.T.scaled(-limits.rows_power)

        async def summed_over(rows: slice) -> tuple[Shared, Shared]:
            """Return the loss's part of the objective, and its sum as the curve has it."""
            parts, power = await sum_in_parts(losses[rows]), limits.rows_power + plan.task.quadratic
            mean, whole = await engine.together(
                joined([part.scaled(-power) for part in parts], VALUE_BITS),
                joined(parts, min(losses.bits, bits_left(sum(part.bound for part in parts)))),
            )
            return mean, whole.scaled(self.row_weights.power)

        spans = [train, slice(plan.train, None)] if plan.validation else [train]
        gradient, ((value, loss), *held_out) = await engine.together(slope(), engine.each(map(summed_over, spans)))
        rows = judged.predicted[train], judged.errors[train]
        return Point(weights, value + stretch, gradient + pull, *rows, loss, held_out[0][1] if held_out else None)

    async def _judged(self, weights: Shared, *, flat: bool) -> Outcome:
        plan, outcomes = self.context.plan, []
        for rows in blocks(len(self.columns), BLOCK_CELLS // plan.outputs):
            margins, labels = await self._margins(weights, slice(1) if flat else rows), self.labels[rows]
            outcome = await plan.task.judge(margins, labels, bits=self._row_bits, precision=FINE, room=ROW_ROOM)
            if plan.task.exclusive and plan.label_epsilon is None and (self.limits.precise or self.limits.wide):
                # A probability near 1 is off by more than the others are large, so the true class takes their sum.
                errors = outcome.errors - await multiply(labels, outcome.errors.sum(1, keepdims=True))
                outcome = replace(outcome, errors=errors.within(1.01, because="it is a sum of probabilities"))
            outcomes.append(outcome)
        return Outcome(*(concatenate([getattr(part, field.name) for part in outcomes]) for field in fields(Outcome)))

    async def hessian(self, point: Point, *, expected: bool = False) -> Hessian:
        """The `expected` one gives the variances."""
        return await self.hessian_of(await self.curvatures(point, expected=expected))

    async def curvatures(self, point: Point, *, expected: bool = False) -> Shared:
        """Return each training row's, for each output, or under a softmax for each pair of classes."""
        is_softmax = self.context.plan.task.exclusive
        found = await (self._between_classes(point) if is_softmax else self._by_output(point, expected=expected))
        return await self.row_weights.weigh(found, self._train)

    async def hessian_of(self, curvatures: Shared) -> Hessian:
        """A class's pairs add up to its own block, so no rounding can take the whole below 0."""
        limits, width, outputs = self.limits, self.context.layout.width, self.context.plan.outputs
        directions = np.eye(outputs)
        if self.context.plan.task.exclusive:
            directions = np.subtract(*directions[np.array(np.triu_indices(outputs, 1))])
        assert self.squarable is not None
        sums = await self.squarable.grams(curvatures.T, bits=limits.hessian_bits - limits.rows_power)
        grams = sums.scaled(-limits.rows_power)
        rows = [
            (grams[used][:, None] * (directions[used, output, None] * directions[used])[..., None, None]).sum(0)
            for output, used in enumerate(map(np.flatnonzero, directions.T))
        ]
        whole = stack(rows).transpose(2, 0, 3, 1).reshape(width * outputs, -1)
        whole = whole.within(limits.steepest, because="no entry exceeds the spectral norm")
        return Hessian(whole + self.penalty.hessian(outputs))

    @property
    def _may_saturate(self) -> bool:
        """Whether true labels can drive probabilities all the way to 0 and 1."""
        return self.limits.precise and self.context.plan.task.has_classes and self.context.plan.label_epsilon is None

    async def _by_output(self, point: Point, *, expected: bool) -> Shared:
        task = self.context.plan.task
        bits = self.limits.curvature_width + (1 if task.has_classes else -1 if task.quadratic else 7)
        curvatures = await (task.curvature if expected else task.observed_curvature)(point.predicted, bits)
        if self._may_saturate:
            curvatures += (await square(await rounded(point.errors, _FLOOR_BITS))).scaled(_FLOOR_POWER)
        return await rounded(curvatures, bits)

    async def _between_classes(self, point: Point) -> Shared:
        chances, (first, second) = await masked(point.predicted), np.triu_indices(self.context.plan.outputs, 1)
        curvatures = (await multiply(chances[:, first], chances[:, second])).within(0.251, because="p + q is at most 1")
        if self._may_saturate:
            errors = await masked(await rounded(point.errors, _FLOOR_BITS))
            curvatures -= (await multiply(errors[:, first], errors[:, second])).scaled(_FLOOR_POWER)
        return await rounded(curvatures, self.limits.curvature_width + 1)

    async def rise(self, point: Point, trial: Point) -> Shared:
        return trial.value - point.value

    async def is_in_range(self, point: Point) -> bool:
        """A task may cut a row's terms to the room. Then the optimum is another loss's."""
        if self.context.plan.task.steepest(ROW_ROOM) < ROW_ROOM.gradient:
            return True
        clamped = (await number(~await below(point.predicted, [0.99 * ROW_ROOM.gradient])))[0]
        count = await summed([await self.row_weights.weigh(clamped.padded(VALUE_BITS), self._train)])
        return not await self.context.engine.decide(await negative(-count), what=STOP)

    async def model_weights(self, weights: Shared) -> Shared:
        return weights

    async def errors(self, weights: Shared) -> Shared:
        """Return the slope of each training row's weighted loss."""
        judged = await self._judged(weights, flat=False)
        return await self.row_weights.weigh(judged.errors[self._train], self._train)

    async def residuals(self, weights: Shared) -> Shared:
        """Return the training rows' Pearson residuals, each times its weight."""
        plan, parts = self.context.plan, []
        for rows in blocks(plan.train, BLOCK_CELLS):
            residuals = await plan.task.residuals(await self._margins(weights, rows), self.labels[rows])
            parts.append(await self.row_weights.weigh(residuals, rows))
        return concatenate(parts)
