"""The penalised loss over N, with its gradient and curvature. Weights are columns × outputs."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from colonnade_common.arrays import Floats, blocks
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear.inputs import pulled_in, training_reach
from colonnade_common.models.losses import RowWeights, label_bits, summed, taught_labels
from colonnade_common.numeric.columns import Columns
from colonnade_common.numeric.comparisons import clamp, rounded, shortened, total
from colonnade_common.numeric.polynomials import FINE
from colonnade_common.numeric.products import Masked, dot, masked, multiply
from colonnade_common.shares.ring import ROOM, ceil_log2
from colonnade_common.shares.values import Shared, concatenate, stack
from colonnade_common.tasks.task import Room

WEIGHT_BITS, WEIGHT_REACH = 20, 255.0
GRADIENT_BITS = 28
ROW_ROOM = Room(gradient=128)
DENSE_UNKNOWNS = 128  # up to here, the Hessian is formed and inverted
BLOCK_CELLS = 1 << 15
_CURVATURE_BITS, _PENALTY_BITS = 20, 30
_HESSIAN_CELLS = 1 << 20
_VALIDATION_REACH = 256


@dataclass(frozen=True)
class Point:
    weights: Shared
    value: Shared
    gradient: Shared
    chances: Shared  # of the training rows
    train_loss: Shared
    validation_loss: Shared | None


@dataclass(frozen=True)
class Objective:
    context: Fitting
    columns: Columns  # the training rows, then the validation rows
    coarse: Columns | None  # the training rows, with few enough bits for a product of three
    labels: Shared
    penalty: Masked
    reach: float  # of a row's absolute values, summed over the parties
    row_weights: RowWeights

    ridge: ClassVar = 2.0**-18  # added to the Hessian, so that columns which two parties share leave it invertible

    @classmethod
    async def share(cls, context: Fitting) -> Self:
        engine, plan, layout = context.engine, context.plan, context.layout
        reaches = {p: max(training_reach(plan.train, width), _VALIDATION_REACH) for p, width in plan.widths.items()}
        reach, rows = 1.01 * sum(reaches.values()), ceil_log2(plan.train)

        def values(party: str, block: slice) -> np.ndarray:
            return pulled_in(context.fitted_rows(party, block), reaches[party])

        bits = min(22, ROOM - 2 - WEIGHT_BITS - ceil_log2(WEIGHT_REACH * reach), (ROOM - 8 - rows) // 2)
        columns = await Columns.share(
            engine, layout, values, rows=context.rows(plan.train + plan.validation), bits=bits, bound=reach
        )
        coarse = None
        if layout.width * plan.outputs <= DENSE_UNKNOWNS:
            bits = (ROOM - 1 - rows - _CURVATURE_BITS) // 2
            coarse = await Columns.share(engine, layout, values, rows=context.rows(plan.train), bits=bits, bound=reach)
        labels = taught_labels(context, bound=plan.label_bound, bits=label_bits(context))
        weights = await RowWeights.share(context)
        penalty = await rounded(penalties(context).scaled(-weights.power), _PENALTY_BITS)
        return cls(context, columns, coarse, labels, await masked(penalty), reach, weights)

    @property
    def dense(self) -> bool:
        return self.coarse is not None

    @property
    def steepest(self) -> float:
        """No eigenvalue of the Hessian is larger: each party's own block has none above 1."""
        return 1.05 * (len(self.context.plan.groups) + self.context.plan.task.exclusive)

    def _over_rows(self, sums: Shared) -> Shared:
        return sums.scaled(-ceil_log2(self.context.plan.train))

    async def at(self, weights: Shared, *, flat: bool = False) -> Point:
        """`flat` weights are zero but for the intercept, so that one row's margins serve for all."""
        engine, plan = self.context.engine, self.context.plan
        train, validation = slice(0, plan.train), slice(plan.train, None)
        spread = plan.task.error_spread(self.labels, ROW_ROOM)
        bits = min(24, ROOM - self.columns.bits - ceil_log2(1.1 * spread) - ceil_log2(plan.train))
        outcomes = []
        for rows in blocks(len(self.columns), BLOCK_CELLS // plan.outputs):
            margins = (await self.columns[slice(1) if flat else rows].times(weights)).within(
                self.reach * WEIGHT_REACH, because="by Cauchy-Schwarz"
            )
            if plan.task.quadratic:
                margins = await clamp(margins, -4 * plan.label_bound, 4 * plan.label_bound)
            outcomes.append(await plan.task.judge(margins, self.labels[rows], bits=bits, precision=FINE, room=ROW_ROOM))
        chances, errors, losses = (
            concatenate([getattr(outcome, name) for outcome in outcomes]) for name in ("predicted", "errors", "losses")
        )
        errors, losses = await engine.together(self.row_weights.weigh(errors), self.row_weights.weigh(losses))

        async def slope() -> Shared:
            sums = await self.columns[train].premultiplied((await rounded(errors[train], bits)).T)
            # By the Cauchy-Schwarz inequality.
            return await rounded(
                self._over_rows(sums).T.within(1.05 * spread, because="by Cauchy-Schwarz"), GRADIENT_BITS + 8
            )

        async def pulling() -> Shared:
            return await rounded(await self._pull(weights), GRADIENT_BITS)

        parts = [losses[train], losses[validation]] if plan.validation else [losses[train]]
        data, pull, (loss, *held_out) = await engine.together(
            slope(), pulling(), engine.each(summed([part]) for part in parts)
        )
        value, gradient = await penalised(self._over_rows(loss).scaled(-plan.task.quadratic), data, pull, weights)
        loss, *held_out = (part.scaled(self.row_weights.power) for part in (loss, *held_out))
        return Point(weights, value, gradient, chances[train], loss, held_out[0] if held_out else None)

    async def _pull(self, weights: Shared) -> Shared:
        """Return the penalty's gradient. The softmax ignores a shift of all classes, so that is penalised too."""
        pull = await multiply(self.penalty, weights)
        if not self.context.plan.task.exclusive:
            return pull
        return pull + weights.sum(1, keepdims=True).scaled(-ceil_log2(weights.shape[1]))

    async def hessian(self, point: Point) -> Shared:
        """Return it over the flattened weights, from one weighted Gram matrix for each pair of outputs."""
        engine, plan, coarse = self.context.engine, self.context.plan, self.coarse
        assert coarse is not None
        width, outputs = point.weights.shape
        first, second = np.triu_indices(outputs) if plan.task.exclusive else np.diag_indices(outputs)
        if not plan.task.exclusive:
            curvatures = (await plan.task.curvature(point.chances, _CURVATURE_BITS)).T
        else:
            chances = await masked(point.chances.T)
            products = chances.value[first] * (first == second)[:, None] - await multiply(
                chances[first], chances[second]
            )
            curvatures = await rounded(products.within(0.26, because="p(1 − p) is at most a quarter"), _CURVATURE_BITS)
        curvatures = (await self.row_weights.weigh(curvatures.T, slice(plan.train))).T
        sums = engine.zeros((len(first), width, width))
        for rows in blocks(plan.train, _HESSIAN_CELLS // (len(first) * width)):
            sums += await coarse[rows].grams(curvatures[:, rows])
        grams = await rounded(self._over_rows(sums).within(1.05, because="by Cauchy-Schwarz"), 40)
        places = np.full((outputs, outputs), len(first))
        places[first, second] = places[second, first] = np.arange(len(first))
        whole = concatenate([grams, engine.zeros((1, width, width))])[places].transpose(2, 0, 3, 1)
        penalty = self.penalty.value.broadcast(width, outputs).reshape(-1, 1) * np.eye(width * outputs)
        shifts = np.kron(np.eye(width), np.ones((outputs, outputs))) * plan.task.exclusive
        return whole.reshape(width * outputs, -1) + penalty + np.ldexp(shifts, -ceil_log2(outputs))

    async def curved(self, curvatures: Masked, direction: Shared) -> Shared:
        """Return the Hessian times a `direction` no longer than 3.1, without forming it."""
        engine, plan = self.context.engine, self.context.plan
        # A row's squares add up to at most N at each party, and so do a column's.
        length = 3.2 * math.sqrt(len(plan.groups) * 2.0 ** ceil_log2(plan.train))
        direction = await rounded(direction, min(direction.bits, ROOM - 1 - self.columns.bits - ceil_log2(length)))
        bits = ROOM - 1 - self.columns.bits - ceil_log2(plan.train) - ceil_log2(3.2 * self.steepest)
        sums = engine.zeros(direction.T.shape)
        for rows in blocks(plan.train, 8 * BLOCK_CELLS // plan.outputs):
            moves = (await self.columns[rows].times(direction)).within(length, because="by Cauchy-Schwarz")
            if not plan.task.quadratic:
                moves = await shortened(moves, ROOM - 3 - curvatures.value.width)
                if plan.task.exclusive:
                    mean = (await dot(curvatures[rows], moves, 1)).within(1.02 * length, because="by Cauchy-Schwarz")
                    moves -= (await rounded(mean, moves.bits))[:, None]
                moves = await multiply(curvatures[rows], moves)
            moves = await self.row_weights.weigh(moves, rows)
            sums += await self.columns[rows].premultiplied((await rounded(moves, min(bits, 30))).T)
        parts = (
            self._over_rows(sums).T.within(3.2 * self.steepest, because="by Cauchy-Schwarz"),
            await self._pull(direction),
        )
        return stack(
            await engine.each(
                rounded(part.within(3.2 * self.steepest, because="by Cauchy-Schwarz"), 32) for part in parts
            )
        ).sum(0)

    async def curvatures(self, point: Point) -> Masked:
        """Return what `curved` needs of a point: p(1 − p), or in multiclass p itself."""
        task, chances = self.context.plan.task, point.chances
        if task.quadratic:
            return await masked(chances[:0])
        return await masked(chances if task.exclusive else await task.curvature(chances, chances.bits))

    async def pearson(self, weights: Shared) -> Shared:
        """Return the sum of the training rows' squared Pearson residuals."""
        plan, squares = self.context.plan, []
        for rows in blocks(plan.train, BLOCK_CELLS):
            margins = (await self.columns[rows].times(weights)).within(
                self.reach * WEIGHT_REACH, because="by Cauchy-Schwarz"
            )
            squares.append(await plan.task.squared_residuals(margins, self.labels[rows]))
        return await summed(squares)

    async def mean_square_move(self, step: Shared) -> Shared:
        """Return the mean square of what `step` does to the margins, each of which counts as at most 8."""
        plan, squares = self.context.plan, []
        for rows in blocks(plan.train, 8 * BLOCK_CELLS // plan.outputs):
            moves = (await self.columns[rows].times(step)).within(
                self.reach * WEIGHT_REACH, because="by Cauchy-Schwarz"
            )
            factor = await masked(await clamp(moves, -8, 8, bits=12))
            squares.append((await dot(factor, factor, 0)).sum())
        return self._over_rows(await total(concatenate(squares)))


def penalties(context: Fitting) -> Shared:
    """Return the penalty on each input, as a column."""

    def own(party: str) -> Floats:
        penalty: Floats = context.own[party].input_map.penalty[:, None]
        return penalty

    shapes = {party: (context.plan.widths[party], 1) for party in context.plan.parties}
    return concatenate(
        [
            context.engine.input(party, partial(own, party), shape, bits=_PENALTY_BITS, bound=1)
            for party, shape in shapes.items()
        ]
    )


async def penalised(loss: Shared, slope: Shared, pull: Shared, weights: Shared) -> tuple[Shared, Shared]:
    """Return the objective and its gradient, from the loss's and from the penalty's gradient `pull`."""
    engine, pull = loss.engine, await rounded(pull, GRADIENT_BITS)

    async def value() -> Shared:
        stretch = await total(await multiply(await shortened(pull, 32), weights))
        first, second = await engine.together(rounded(loss, 22), rounded(stretch.scaled(-1), 22))
        return first + second

    async def gradient() -> Shared:
        return await clamp(slope + pull, -1, 1, bits=GRADIENT_BITS)

    return await engine.together(value(), gradient())
