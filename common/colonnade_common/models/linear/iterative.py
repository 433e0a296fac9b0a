"""Newton's steps by conjugate residuals, for more unknowns than a Hessian is formed for."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import blocks
from colonnade_common.models.linear.limits import BLOCK_CELLS, WEIGHT_BITS
from colonnade_common.models.linear.objective import Objective, Point
from colonnade_common.models.linear.steps import Steps
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded, total
from colonnade_common.numeric.products import Masked, both, dot, masked, multiply
from colonnade_common.numeric.room import bits_left, dot_product, matrix_product, product, shortened_for
from colonnade_common.numeric.solving import conjugate_residuals
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Shared, concatenate

INNER_STEPS = 200
_DECREMENT_BITS, _FLAT_BITS, _CURVED_BITS = 40, 15, 32
_LONGEST = 3.2  # of the directions that conjugate residuals multiply
_SPECTRAL = "a product is no longer than the direction times the spectral norm"


@dataclass(frozen=True)
class _Centring:
    """A small cohort can lie far from its table's mean. Its columns then nearly copy the intercept, unless centred."""

    means: Masked | None  # as a row, without the intercept's

    @classmethod
    async def of(cls, objective: Objective) -> Self:
        limits, engine, rows = objective.limits, objective.context.engine, objective.context.plan.train
        if limits.heaviest_penalty <= 2:
            return cls(None)
        shares = engine.constant(np.full((1, rows), 1 / rows), limits.rows_power + 8)
        means = (await objective.columns[:rows].premultiplied(shares, bits=12))[:, 1:]
        return cls(await masked(means.within(math.sqrt(2.2 * limits.crowding), because="by Cauchy-Schwarz")))

    async def weights(self, centred: Shared) -> Shared:
        """Return the weights of the columns as they are, from those of the centred ones."""
        if not self.means:
            return centred
        shift = await matrix_product(self.means, centred[1:], bits=centred.bits)
        return concatenate([centred[:1] - shift, centred[1:]])

    async def slopes(self, slopes: Shared) -> Shared:
        """Return the slopes along the centred columns."""
        if not self.means:
            return slopes
        centred = slopes[1:] - await product(self.means.T, slopes[:1], bits=slopes.bits)
        return concatenate([slopes[:1], centred])


class IterativeSteps(Steps):
    def __init__(self, objective: Objective, tolerance: float) -> None:
        self._objective, self._limits, self._tolerance = objective, objective.limits, tolerance
        self._separated = False
        self._centring: _Centring | None = None
        self.kept = {}

    async def step(self, point: Point) -> tuple[Shared, bool]:
        most = math.ceil(math.sqrt(self._limits.crowding))
        curvatures, gradient = await point.value.engine.together(
            self._curvatures(point), clamp(point.gradient, -most, most)
        )

        if self._limits.plan.task.exclusive:
            # The softmax ignores a shift of all classes, so the step just takes that out of the weights.
            step = await self._solved(curvatures, gradient - await _shift_of(gradient))
            step += await _shift_of(point.weights - step)
        else:
            step = await self._solved(curvatures, gradient)
        decrement = await dot_product(gradient.reshape(1, -1), step.reshape(1, -1), bits=_DECREMENT_BITS, clamped=True)
        return step, await self._is_last(decrement, step)

    async def _solved(self, curvatures: Masked, gradient: Shared) -> Shared:
        limits, shape = self._limits, gradient.shape
        centring = self._centring = self._centring or await _Centring.of(self._objective)
        # The solver's bits suit eigenvalues of up to about 4, so both sides are scaled to that.
        power = min(2 - ceil_log2(limits.steepest), 0)
        least, most = math.ldexp(limits.ridge, power), math.ldexp(limits.steepest, power)

        async def scaled(values: Shared) -> Shared:
            scales = self._objective.penalty.scales
            return await multiply(await shortened_for(values, scales), scales) if scales else values

        async def curved(direction: Shared) -> Shared:
            found = await self._curved(curvatures, await centring.weights(await scaled(direction.reshape(*shape))))
            found = await scaled(await centring.slopes(found))
            return found.reshape(-1).scaled(power) + direction.scaled(ceil_log2(least))

        target = (await scaled(await centring.slopes(gradient))).reshape(-1).scaled(power)
        step = await conjugate_residuals(
            curved, target, least=least, most=most, error=0.1 if limits.wide else 0.05, limit=INNER_STEPS, what=STOP
        )
        step = await scaled(step.reshape(*shape))
        return await centring.weights(await clamp(step, -limits.weight_reach, limits.weight_reach, bits=WEIGHT_BITS))

    async def finish(self, point: Point, step: Shared) -> tuple[Shared, bool, None]:
        return step, self._separated, None

    async def _is_last(self, decrement: Shared, step: Shared) -> bool:
        engine, limits = step.engine, self._limits
        # An inexact step can lead uphill, which is no sign of an optimum.
        under = await below(decrement, [-(2.0**-28), self._tolerance**2])
        short = under[0] ^ under[1]
        if not limits.plan.task.may_separate or limits.l2 > limits.plan.train * limits.ridge / 16:
            return await engine.decide(short, what=STOP)
        # With no penalty to speak of, a step that moves margins but hardly lowers the loss moves only certain rows.
        moved = await rounded(await self._mean_square_move(step), 20)
        flat = await negative(concatenate([decrement - moved.scaled(-_FLAT_BITS), 2.0**-16 - moved]))
        converged, separated = await engine.publish(concatenate([short, await both(flat[0], flat[1])]), what=STOP)
        self._separated = bool(separated)
        return bool(converged or separated)

    async def _mean_square_move(self, step: Shared) -> Shared:
        """Return the weighted mean square of what `step` does to the margins, each of which counts as at most 8."""
        objective, plan, squares = self._objective, self._limits.plan, []
        for rows in blocks(plan.train, 8 * BLOCK_CELLS // plan.outputs):
            moves = await clamp(await objective.columns[rows].times(step), -8, 8, bits=12)
            squares.append((await dot(moves, await objective.row_weights.weigh(moves, rows), 0)).sum())
        return (await total(concatenate(squares))).scaled(-self._limits.rows_power)

    async def _curvatures(self, point: Point) -> Masked:
        """Return what `_curved` needs of a point: each row's curvature, or in multiclass its probabilities."""
        task, predicted = self._limits.plan.task, point.predicted
        if task.quadratic or task.exclusive:
            return await masked(predicted[:0] if task.quadratic else predicted)
        return await masked(await clamp(await task.observed_curvature(predicted, 24), -1, 1))

    async def _curved(self, curvatures: Masked, direction: Shared) -> Shared:
        """Return the Hessian times a short `direction`, without forming it."""
        engine, objective, limits, plan = direction.engine, self._objective, self._limits, self._limits.plan
        columns, most = objective.columns.columns, _LONGEST * limits.steepest
        length = _LONGEST * math.sqrt(sum(limits.masses.values()))
        direction = await rounded(direction, min(direction.bits, bits_left(length, taken=columns.bits)))
        bits = min(bits_left(most, taken=columns.bits + limits.rows_power), 30)
        sums = engine.zeros(direction.T.shape)
        for rows in blocks(plan.train, 8 * BLOCK_CELLS // plan.outputs):
            moves = (await columns[rows].times(direction)).within(length, because=_SPECTRAL)
            if not plan.task.quadratic:
                moves = await shortened_for(moves, curvatures, terms=4)
                if plan.task.exclusive:
                    mean = (await dot(curvatures[rows], moves, 1)).within(1.02 * length, because="it is a mean")
                    moves -= (await rounded(mean, moves.bits))[:, None]
                moves = await multiply(curvatures[rows], moves)
            sums += await columns[rows].premultiplied(
                (await rounded(await objective.row_weights.weigh(moves, rows), bits)).T
            )
        bits = min(bits_left(4 * most), _CURVED_BITS)
        data, pull = await engine.together(
            rounded(sums.T.scaled(-limits.rows_power).within(most, because=_SPECTRAL), bits),
            product(objective.penalty.factors, direction, bits=bits, within=most, because=_SPECTRAL),
        )
        return data + pull


async def _shift_of(values: Shared) -> Shared:
    share = values.engine.constant([[1 / values.shape[1]]], 40)
    return await product(values.sum(1, keepdims=True), share, bits=values.bits)
