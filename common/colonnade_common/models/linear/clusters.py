"""Robust variances: Liang and Zeger's sandwich, or for survival Lin and Wei's.

A row's *influence* along a direction c is its term of the gradient times Bc, where B is the inverse Hessian. A cluster
is a `job.group`, or else an ID. The variance is the sum, over the G clusters, of the square of their rows' influences,
times G / (G − 1) / N².
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from colonnade_common.arrays import blocks
from colonnade_common.models.linear.cox import Cox, CoxPoint
from colonnade_common.models.linear.limits import Limits
from colonnade_common.models.linear.newton import Solution
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.spec import STOP
from colonnade_common.models.term_tests import LOG_BITS
from colonnade_common.numeric.comparisons import clamp, negative
from colonnade_common.numeric.functions import log, normalise
from colonnade_common.numeric.products import Masked, dot, masked, square, where
from colonnade_common.numeric.room import dot_product, matrix_product, product
from colonnade_common.numeric.shuffles import Groups
from colonnade_common.shares.values import Shared, concatenate

_FEWEST_GROUPS = 10
_BITS, _DIRECTION_BITS, _SQUARE_BITS = 14, 24, 52
_LEAST_SQUARE = 2.0**-46
_BLOCK_CELLS = 1 << 19

Influences = Callable[[Shared], Awaitable[Shared]]  # from weights × directions to rows × directions


@dataclass(frozen=True)
class Clusters:
    limits: Limits
    influences: Influences
    log_factor: Shared  # of every variance
    groups: Groups | None  # unless each row is a cluster

    @classmethod
    async def of(cls, objective: Objective | Cox, solution: Solution, counted: Shared) -> Self | None:
        """`counted` marks the rows that carry weight. Return None for so few groups that a variance is about them."""
        context, engine, plan = objective.context, objective.context.engine, objective.context.plan
        groups, firsts = None, counted
        if plan.grouped or plan.repeats > 1:
            labels = partial(getattr, context, "server_labels")
            groups = await Groups.of(
                engine, lambda: np.asarray(labels().groups if plan.grouped else labels().people), plan.train
            )
            firsts = await where(await negative(await groups.earlier(counted) - 1), counted)
        if groups and plan.grouped:
            squares = await dot(counted, await groups.totals(counted), 0)
            # A little under, so that so many groups of unequal sizes are enough.
            if await engine.decide(
                await negative(await square(counted.sum()) - squares * (_FEWEST_GROUPS - 1)), what=STOP
            ):
                return None
        logs = await log(concatenate([firsts.sum(), firsts.sum() - 1]), least=1, bits=LOG_BITS)
        if isinstance(objective, Cox):
            assert isinstance(solution.point, CoxPoint)
            return cls(objective.limits, partial(_of_risk_sets, objective, solution.point), logs[0] - logs[1], groups)
        errors, log_square = await _near_one(await objective.errors(solution.estimates), objective.limits)
        return cls(objective.limits, partial(_of_rows, objective, errors), logs[0] - logs[1] + log_square, groups)

    async def covariance(self, turned: Shared) -> Shared:
        """`turned` has Bc in each row, for directions c with cᵀBc near 1. As that is, the result is times N."""
        reach, power = 2 * self.limits.weight_reach, self.limits.rows_power
        directions = (await clamp(turned, -reach, reach, bits=_DIRECTION_BITS)).T
        parts = list(blocks(len(turned), _BLOCK_CELLS // self.limits.plan.train))
        terms = totals = concatenate([await self.influences(directions[:, part]) for part in parts], 1)
        if self.groups:
            totals = concatenate([await self.groups.totals(terms[:, part]) for part in parts], 1)
        return (await matrix_product(terms.T, totals, bits=28 - power, clamped=True)).scaled(-power)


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
    reach, bits, engine, at_risk = _reach(cox.limits), _BITS + 6, directions.engine, point.at_risk
    margins = await masked(
        await clamp(await matrix_product(cox.inputs, directions, bits=bits, clamped=True), -reach, reach)
    )
    means = await at_risk.means(margins, total=reach * len(margins), bits=bits)
    own, seen = await engine.together(
        product(point.errors, margins, bits=bits), product(cox.events.weights, await cox.shared_out(means), bits=bits)
    )
    most = means.bound * len(means)
    others = [await at_risk.portions(means[:, [at]], most=most, bits=_BITS + 2) for at in range(means.shape[1])]
    # These squares add up to about N too. A wider bound would leave no room for the sums of long tables' clusters.
    terms = await clamp(own + seen - concatenate(others, 1), -reach, reach, bits=_BITS)
    return await cox.sets.order.undo(terms)
