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
from colonnade_common.numeric.functions import GUESS_BITS, normalise, refined_root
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
        root, raised = await engine.together(pivot.refined_inverse_root(), _raised(rest, pivot.power(-1), size))
        row = await masked(await product(raised, root, bits=_BITS))
        inflation = (await square(row[-size:])).within(2.8, because="the clamp holds its root to 1.65")
        moderate, vanishing = await engine.together(
            below(variances + inflation, [_MOST_INFLATION]), below(pivot.mantissa, [0.5])
        )
        alive.append(await all_of(concatenate([moderate[0], ~vanishing[0]])))
        taken, factor = await engine.together(switch(alive[-1]), masked(inflation))
        inflation, kept = await taken.times(factor), await taken.times(row)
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


async def _raised(rest: Shared, power: Shared, size: int) -> Shared:
    """Only a dependent column reaches these limits."""
    raised = await multiply(rest, power)
    parts = clamp(raised[:-size], -2.05, 2.05, bits=_BITS), clamp(raised[-size:], -1.65, 1.65, bits=_BITS)
    return concatenate(await rest.engine.each(parts))


@dataclass(frozen=True)
class Tested:
    ratios: Shared  # each column's F without its degrees of freedom, or 0 if the column is gone
    # A variance is a mantissa over a power's square. A drop takes these, and a guess of mantissa^−½, for its pivot.
    mantissas: Masked
    powers: Masked
    guesses: Masked


async def tested_columns(fitted: Fitted) -> Tested:
    engine = fitted.alive.engine

    async def losses() -> tuple[Masked, list[Masked]]:
        scaled, coefficients = await engine.together(
            normalise(fitted.variances, least=4.0 ** -(_SCALE_BITS + 1)), rounded(fitted.coefficients, 34)
        )
        power, why = await masked(scaled.power(-1)), "one column explains at most all of the targets"
        roots, raised = await engine.together(
            scaled.inverse_root(21), product(coefficients, power[:, None], bits=26, within=2.1, because=why)
        )
        lost, guesses, mantissas = await engine.together(
            product(raised, roots[:, None], bits=22, within=1.05, because=why),
            rounded(roots, GUESS_BITS),
            rounded(scaled.mantissa, _BITS),
        )
        found, *pivots = await engine.together(masked(lost), masked(mantissas), masked(power), masked(guesses))
        return found, pivots

    async def precision() -> Shared:
        errors = fitted.errors + _LEAST_ERROR * np.eye(len(fitted.errors))
        return await rounded(await inverse(errors, least=0.9 * _LEAST_ERROR, most=1.02, error=1e-5), 18)

    (lost, pivots), weights = await engine.together(losses(), precision())
    weighted = await matrix_product(lost, weights, bits=18, within=_RATIO_REACH, because=_FLOORED)
    return Tested((await dot(lost, weighted, 1)).within(_RATIO_REACH, because=_FLOORED), *pivots)


async def eliminate(fitted: Fitted, tested: Tested, count: int, threshold: Callable[[int], Shared]) -> Bits:
    """Drop the column of least ratio until all reach `threshold(columns left)`, and return those that stay."""
    engine = fitted.alive.engine

    async def all_stay(key: Shared, left: int) -> bool:
        return await engine.decide(~await negative(_mirrored(key) - threshold(left)), what=STOP)

    for left in range(count, 0, -1):
        weakest, key = await arg_max(await where(fitted.alive, _mirrored(tested.ratios)))
        is_done, fewer = await engine.together(all_stay(key, left), _without(fitted, tested, weakest))
        if is_done:
            break
        fitted, tested = fewer, await tested_columns(fewer)
    return fitted.alive


def _mirrored(ratios: Shared) -> Shared:
    return (_RATIO_REACH - ratios).within(_RATIO_REACH + 1, because="no ratio is below 0, but for rounding")


async def _without(fitted: Fitted, tested: Tested, column: Bits) -> Fitted:
    engine, size = column.engine, len(column)
    numbers, factors = await engine.together(number(column), masked(fitted.coefficients))
    hot = await masked(numbers[None])
    start, earlier, coefficients = [await matmul(hot, own) for own in (fitted.start, fitted.dropped.T, factors)]
    mantissa, power, guess = [
        (await dot(hot, own[None], 1)).within(own.value.bound, because="one column is picked")
        for own in (tested.mantissas, tested.powers, tested.guesses)
    ]

    async def row() -> Shared:
        raised = await multiply(concatenate([start - await matmul(earlier, fitted.dropped), coefficients], 1), power)
        why = "by Cauchy-Schwarz, neither half is above the root of the variance"
        return await rounded(raised.within(2.1, because=why), _BITS)

    raised, root = await engine.together(row(), refined_root(mantissa, guess))
    scaled = await masked(await product(raised, root, bits=_BITS))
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
