"""Variances that allow for several rows of one ID: Liang and Zeger's sandwich, or for survival Lin and Wei's.

A row's *influence* along a direction c is its term of the gradient times Bc, where B is the inverse Hessian. The
variance is the sum, over the G IDs, of the square of their rows' influences, times G / (G − 1) / N².
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from colonnade_common.arrays import Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.linear.cox import Cox, CoxPoint
from colonnade_common.models.linear.limits import WEIGHT_BITS, Limits
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.losses import counted_people
from colonnade_common.numeric.comparisons import clamp, rounded
from colonnade_common.numeric.functions import log, normalise
from colonnade_common.numeric.products import Masked, Switch, masked, switch
from colonnade_common.numeric.room import dot_product, matrix_product, product
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Shared, concatenate

LOG_BITS = 16
_BITS, _DIRECTION_BITS, _SQUARE_BITS = 14, 24, 52
_LEAST_SQUARE, _LEAST_VARIANCE = 2.0**-46, 2.0**-20
_BLOCK_CELLS = 1 << 19

Influences = Callable[[Shared], Awaitable[Shared]]  # from weights × directions to rows × directions


@dataclass(frozen=True)
class Clusters:
    limits: Limits
    influences: Influences
    log_factor: Shared  # of every variance
    follows: list[Switch]  # whether a row has the ID of the one that is 1, 2, 4, ... before it

    @classmethod
    async def of(cls, objective: Objective | Cox, estimates: Shared) -> Self:
        context, engine, plan = objective.context, objective.context.engine, objective.context.plan

        def follow(gap: int) -> Mask:
            people = context.server_labels.people
            assert people is not None
            return np.asarray(people[gap:] == people[:-gap])[:, None]

        def correction() -> float:
            return math.log1p(1 / max(int(counted_people(context).sum()) - 1, 1))

        gaps = [1 << power for power in range(ceil_log2(min(plan.repeats, plan.train)))]
        follows = await engine.each(
            switch(engine.input_bits(SERVER, partial(follow, gap), (plan.train - gap, 1))) for gap in gaps
        )
        log_factor = engine.input(SERVER, correction, (1,), bits=LOG_BITS, bound=1)
        if isinstance(objective, Cox):
            point = await objective.at(await rounded(estimates, WEIGHT_BITS))
            return cls(objective.limits, partial(_of_risk_sets, objective, point), log_factor, follows)
        errors, log_square = await _near_one(await objective.errors(estimates), objective.limits)
        return cls(objective.limits, partial(_of_rows, objective, errors), log_factor + log_square, follows)

    async def log_variances(self, turned: Shared, unclustered: Shared) -> Shared:
        """`turned` has Bc in each row, and `unclustered` is cᵀBc. As that is, the variances are times N."""
        limits, reach = self.limits, 2 * self.limits.weight_reach
        sizes = await normalise(unclustered, least=0.5 / limits.steepest)
        directions = await product(turned, sizes.power(-1)[:, None], bits=_DIRECTION_BITS, clamped=True)
        directions = (await clamp(directions, -reach, reach)).T
        parts = blocks(len(turned), _BLOCK_CELLS // limits.plan.train)
        squares = concatenate([await self._squares(await self.influences(directions[:, part])) for part in parts])
        return await log(squares, least=_LEAST_VARIANCE, bits=LOG_BITS) + sizes.log(LOG_BITS) + self.log_factor

    async def _squares(self, terms: Shared) -> Shared:
        """The square of a sum is that of each term, plus twice its product with the terms before it."""
        running, power = terms, self.limits.rows_power
        for follows in self.follows:
            gap = len(terms) - follows.shape[0]
            running = concatenate([running[:gap], running[gap:] + await follows.times(running[:-gap])])
        return (await dot_product(terms.T, (running * 2 - terms).T, bits=28 - power, clamped=True)).scaled(-power)


def _reach(limits: Limits) -> float:
    """Along a direction whose variance is about 1, the margins' squares times the curvatures add up to about N."""
    return 64 * math.sqrt(limits.plan.train)


async def _near_one(errors: Shared, limits: Limits) -> tuple[Masked, Shared]:
    """Scale the errors to a mean square of about 1. Also return the logarithm of what that square was divided by."""
    power, reach = limits.rows_power, 2.0 ** (1 + limits.rows_power / 2)
    squares = await dot_product(errors.T, errors.T, bits=_SQUARE_BITS - power, clamped=True)
    size = await normalise(squares.scaled(-power), least=_LEAST_SQUARE)
    scaled = await product(errors, size.power(-1), bits=_BITS + 6, clamped=True)
    return await masked(await clamp(scaled, -reach, reach)), size.log(LOG_BITS)


async def _of_rows(objective: Objective, errors: Masked, directions: Shared) -> Shared:
    reach, rows = _reach(objective.limits), objective.columns[: objective.context.plan.train]
    return await product(errors, await clamp(await rows.times(directions), -reach, reach, bits=_BITS + 6), bits=_BITS)


async def _of_risk_sets(cox: Cox, point: CoxPoint, directions: Shared) -> Shared:
    """A row has a term for its own event, and one for each event at which it is at risk."""
    reach, bits = _reach(cox.limits), _BITS + 6
    margins = await masked(
        await clamp(await matrix_product(cox.inputs, directions, bits=bits, clamped=True), -reach, reach)
    )
    means = await point.at_risk.means(margins, total=reach * len(margins))
    own, others = await directions.engine.together(
        product(point.errors, margins, bits=bits), point.at_risk.portions_of(means, bits=_BITS)
    )
    return await rounded(own + means - others, _BITS)
