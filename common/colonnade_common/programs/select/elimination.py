"""Backward elimination on a shared correlation matrix. Only whether to go on is opened, never which column went.

The order of the drops would rank one person's cells when a class has one row. With several targets, a column's
coefficients are tested together by Wilks' lambda, whose F is exact here: for s columns and q targets,

    F_j = B_j E⁻¹ B_jᵀ / V_jj × (rows − s − q) / q,

where V is the inverse of the columns' correlations, B their coefficients, and E the residuals' inner products.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded
from colonnade_common.numeric.functions import inverse_root, normalise
from colonnade_common.numeric.products import Masked, dot, masked, matmul, multiply, number, square, switch, where
from colonnade_common.numeric.ranking import arg_max
from colonnade_common.numeric.room import matrix_product, product
from colonnade_common.numeric.solving import inverse
from colonnade_common.shares.values import Bits, Shared, concatenate

_SCALE_BITS = 8
_MOST_INFLATION = 0.6  # times 4^8: a column that would raise any variance inflation factor to 39,000 is dependent
_RIDGE = 2.0**-26  # on the columns; it outweighs all rounding, so no variance comes out below zero
_LEAST_ERROR = 2.0**-20  # of the targets' variance; it stands in for a perfect fit
_RATIO_REACH = 1.3 / _LEAST_ERROR
_BITS = 30
_MODERATE = "a column that would inflate any variance further is left out"
_CORRELATIONS = "it is a part of a correlation"
_FLOORED = "the errors are at least `_LEAST_ERROR`"


@dataclass(frozen=True)
class Fitted:
    """Least squares on the columns that are `alive`. V is divided by 4^8, and B by 2^8, so no entry is above 1."""

    alive: Bits
    start: Masked  # V before any drop
    dropped: Masked  # a row u for each drop, so that V = start − UᵀU; only rows of V are ever needed
    variances: Shared  # V's diagonal
    coefficients: Shared
    errors: Shared


async def fit_all(gram: Shared, targets: int) -> Fitted:
    """Take in the columns one by one, by Cholesky's method on [A | I], and leave out those that are dependent.

    Row k of the result is [L_k | M_k], where A = LᵀL and V = MᵀM. The last `targets` columns of `gram` are the targets.
    """
    engine, size = gram.engine, len(gram) - targets
    ridged = gram[:size] + _RIDGE * np.eye(size, len(gram))
    wide = concatenate([ridged, engine.constant(np.eye(size)).scaled(-_SCALE_BITS)], 1)
    done = await masked(engine.zeros((0, wide.shape[1]), _BITS))
    variances, alive = engine.zeros((size,), 2 * _BITS), []
    for k in range(size):
        rest = wide[k] - (await matmul(done[None, :, k], done))[0]
        rest = rest.within(1.5, because="these are covariances given the earlier columns, and scaled coefficients")
        pivot, rest = await engine.together(normalise(rest[k], least=4.0**-_SCALE_BITS), rounded(rest, 48))
        root, raised = await engine.together(pivot.refined_inverse_root(), multiply(rest, pivot.power(-1)))
        # Only a dependent column reaches these limits.
        parts = await engine.together(clamp(raised[:-size], -2.05, 2.05), clamp(raised[-size:], -1.65, 1.65))
        row = await masked(await product(await rounded(concatenate(parts), _BITS), root, bits=_BITS))
        inflation = (await square(row[-size:])).within(2.8, because="the clamp holds its root to 1.65")
        moderate, vanishing = await engine.together(
            below(variances + inflation, [_MOST_INFLATION]), below(pivot.mantissa, [0.5])
        )
        alive.append(await all_of(concatenate([moderate[0], ~vanishing[0]])))
        taken = await switch(alive[-1])
        inflation, kept = await engine.together(taken.times(inflation), taken.times(row))
        variances = (variances + inflation).within(_MOST_INFLATION, because=_MODERATE)
        kept = kept.within(1.01, because="its column is not dependent")
        done = done.joined(await masked(kept[None]))
    factor, inverted = done[:, size : size + targets], done[:, size + targets :]
    start, coefficients, explained = await engine.together(
        matmul(inverted.T, inverted), matmul(inverted.T, factor), matmul(factor.T, factor)
    )
    errors = (gram[size:, size:] - explained).within(1.01, because=_CORRELATIONS)
    coefficients = coefficients.within(1, because=_MODERATE)
    return Fitted(concatenate(alive), await masked(start), inverted[:0], variances, coefficients, errors)


async def ratios(fitted: Fitted) -> Shared:
    """Return each column's F without its degrees of freedom, or 0 if the column is gone."""
    engine = fitted.alive.engine

    async def losses() -> Masked:
        roots, coefficients = await engine.together(
            inverse_root(fitted.variances, least=4.0 ** -(_SCALE_BITS + 1), bits=21), rounded(fitted.coefficients, 34)
        )
        why = "one column explains at most all of the targets"
        return await masked(await product(coefficients, roots[:, None], bits=22, within=1.05, because=why))

    async def precision() -> Shared:
        errors = fitted.errors + _LEAST_ERROR * np.eye(len(fitted.errors))
        return await rounded(await inverse(errors, least=0.9 * _LEAST_ERROR, most=1.02, error=1e-5), 18)

    lost, weights = await engine.together(losses(), precision())
    weighted = await matrix_product(lost, weights, bits=18, within=_RATIO_REACH, because=_FLOORED)
    return (await dot(lost, weighted, 1)).within(_RATIO_REACH, because=_FLOORED)


async def eliminate(fitted: Fitted, first: Shared, count: int, threshold: Callable[[int], Shared]) -> Bits:
    """Drop the column of least ratio until all reach `threshold(columns left)`, and return those that stay."""
    engine, current = fitted.alive.engine, first
    for left in range(count, 0, -1):
        weakest, key = await arg_max(await where(fitted.alive, _mirrored(current)))
        least = _mirrored(key)
        if (await engine.publish(~await negative(least - threshold(left)), what=STOP))[0]:
            break
        fitted = await _without(fitted, weakest)
        current = await ratios(fitted)
    return fitted.alive


def _mirrored(ratios: Shared) -> Shared:
    return (_RATIO_REACH - ratios).within(_RATIO_REACH + 1, because="no ratio is below 0, but for rounding")


async def _without(fitted: Fitted, column: Bits) -> Fitted:
    engine, size = column.engine, len(column)
    hot = await masked((await number(column))[None])
    start, earlier, variance, coefficients = await engine.together(
        matmul(hot, fitted.start),
        matmul(hot, fitted.dropped.T),
        matmul(hot, fitted.variances[:, None]),
        matmul(hot, fitted.coefficients),
    )
    row, pivot = await engine.together(
        matmul(earlier, fitted.dropped),
        normalise(variance.within(1, because="one variance is picked"), least=4.0 ** -(_SCALE_BITS + 1)),
    )
    both = concatenate([start - row, coefficients], 1)
    root, raised = await engine.together(pivot.refined_inverse_root(), multiply(both, pivot.power(-1)))
    raised = raised.within(2.1, because="by Cauchy-Schwarz, neither half is above the root of the variance")
    scaled = await masked(await product(await rounded(raised, _BITS), root, bits=_BITS))
    u, lost = scaled[:, :size], scaled[:, size:]
    variances, coefficients, errors = await engine.together(square(u[0]), matmul(u.T, lost), matmul(lost.T, lost))
    return Fitted(
        fitted.alive ^ column,
        fitted.start,
        fitted.dropped.joined(u),
        (fitted.variances - variances).within(_MOST_INFLATION, because="a drop lowers every variance"),
        (fitted.coefficients - coefficients).within(1, because=_MODERATE),
        (fitted.errors + errors).within(1.01, because=_CORRELATIONS),
    )
