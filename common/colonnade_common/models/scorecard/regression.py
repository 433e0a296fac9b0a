"""The logistic regression on weights of evidence, by the linear model's solver. It opens to everyone whether to stop.

A negative coefficient would give a riskier bin more points. So such columns are held at 0, and the rest fitted again.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear import newton
from colonnade_common.models.linear.limits import WEIGHT_BITS, Limits
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.linear.penalty import Penalty
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.losses import RowWeights, taught_labels
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.scorecard.settings import MOST_FITS, MOST_ITERATIONS
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import both, masked, number, where
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate

# Points are whole, which is far coarser than this tolerance.
_SETTINGS = LinearSettings(tolerance=3e-4, max_iterations=MOST_ITERATIONS)
_NEGLIGIBLE = 2.0**-9  # logits for each deviation
_PENALTY_BITS = 40


class _Plan(FitPlan):
    """The intercept and every column count as the server's, though nobody has their cells."""

    def mass(self, party: str) -> float:
        return 2.0 ** (ceil_log2(self.train) + ceil_log2(1.02 * self.widths[party]))


@dataclass(frozen=True)
class _Limits(Limits):
    @property
    def length(self) -> float:
        return 1.02 * math.sqrt(self.plan.train)


async def regress(outer: Fitting, columns: Shared, is_held: Bits) -> tuple[Shared, bool]:
    """Return the intercept and the coefficients, and whether they settled.

    Over the training rows, the `columns` have mean squares of at most 1. Some are held at 0 from the start.
    """
    objective = await _objective(outer, columns)
    context, limits, engine = objective.context, objective.limits, outer.engine
    is_held, has_sign = concatenate([engine.constant_bits(np.zeros(1)), is_held]), np.arange(len(is_held) + 1) > 0
    usual = has_sign * math.ldexp(_SETTINGS.l2, -limits.rows_power - objective.row_weights.power)
    for _ in range(MOST_FITS):
        factors = ((await number(is_held)) * (int(limits.heaviest_penalty) - 1)).padded(_PENALTY_BITS) + usual
        penalty = Penalty(limits, await masked(factors[:, None]))
        solution = await newton.solve(replace(objective, context=context, penalty=penalty), _SETTINGS)
        weights = await rounded(solution.estimates[:, 0], WEIGHT_BITS)
        signs = await negative(concatenate([weights[None] + _NEGLIGIBLE, weights[None]])) & has_sign
        is_wrong, is_kept = await engine.together(both(signs[0], ~is_held), both(~signs[1], ~is_held))
        weights, is_held = await where(is_kept, weights), is_held ^ is_wrong
        if await engine.decide(await all_of(~is_wrong[None]), what=STOP):
            return weights, solution.settled
        context = Fitting(engine, context.plan, {}, context.labels, {"weights": weights[:, None]})
    return weights, False


async def _objective(outer: Fitting, columns: Shared) -> Objective:
    engine, (rows, width) = outer.engine, (len(columns), 1 + columns.shape[1])
    alone = {"groups": [[SERVER]], "columns": {SERVER: width}, "widths": {SERVER: width}, "tables": {}}
    unshown: dict[str, object] = {"shown": [], "published": [], "patience": None}
    plan = _Plan.following(outer.plan.model_dump(), model="linear", settings=_SETTINGS.public(), **alone, **unshown)
    context, limits = Fitting(engine, plan, {}, outer.labels), _Limits(plan, _SETTINGS.l2)

    async def shared(count: int, bits: int) -> Limbed:
        return await Limbed.share(
            engine,
            context.layout,
            lambda _, block: np.eye(1, width).repeat(block.stop - block.start, axis=0),
            rows=count,
            bits=bits,
            reach=1.01 * width * columns.bound,
            length=limits.length,
            added=concatenate([engine.zeros((count, 1)), columns[:count]], 1),
        )

    matrix = await shared(rows, columns.bits)
    squarable = (
        matrix[: plan.train] if columns.bits <= limits.limb_bits[0] else await shared(plan.train, limits.limb_bits[0])
    )
    labels, row_weights = taught_labels(context, bound=1, bits=0), await RowWeights.share(context)
    none = Penalty(limits, await masked(engine.zeros((width, 1))))
    return Objective(context, limits, matrix, squarable, labels, none, row_weights)
