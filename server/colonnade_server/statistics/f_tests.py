"""F tests from inner products of centred, unit-length columns and orthonormal targets."""

from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices

_ROWS_PER_COLUMN = 5
_MAX_DEFAULT_KEEP = 1000
# A column is dependent when the others leave less than this share of its variance. It is well above what rounding to
# 30 bits leaves of an exact dependence, and it also stands in for a residual of zero.
_NEGLIGIBLE = 1e-10
_PIVOT_SHARE = 1e-3
_TIE_DECIMALS = 7


def default_keep(*, rows: int, columns: int) -> int:
    return columns if rows >= _ROWS_PER_COLUMN * columns else max(1, min(columns // 4, _MAX_DEFAULT_KEEP))


def orthonormal_targets(labels: Floats) -> Floats:
    """Return a basis of the centred labels: one column, or one fewer than the classes. F does not depend on which."""
    centred = labels - labels.mean(axis=0, dtype=np.float64)
    centred = centred[:, np.ptp(labels, axis=0) > 0]
    centred /= np.linalg.norm(centred, axis=0)
    independent = centred[:, independent_columns(centred.T @ centred)]
    return np.linalg.qr(independent)[0]


def ranking(correlations: Floats) -> Indices:
    """Return the columns, best first, from their correlations with the targets (columns × targets).

    A column's own F (one-way ANOVA, for classes) grows with the length of its correlations.
    Copies of a column differ by rounding alone, and stay in order.
    """
    return np.argsort(-np.linalg.norm(correlations, axis=1).round(_TIE_DECIMALS), kind="stable")


def independent_columns(gram: Floats) -> Indices:
    """Return columns that span the rest, by pivoted Cholesky. Each pivot is the first that is not much too small."""
    remaining = np.diag(gram).copy()
    factor = np.empty_like(gram)
    chosen: list[int] = []
    while (largest := remaining.max(initial=0)) > _NEGLIGIBLE:
        pivot = int(np.argmax(remaining > max(_PIVOT_SHARE * largest, _NEGLIGIBLE)))
        done = factor[: len(chosen)]
        row = factor[len(chosen)] = (gram[pivot] - done[:, pivot] @ done) / np.sqrt(remaining[pivot])
        remaining -= row**2
        remaining[pivot] = 0
        chosen.append(pivot)
    return np.sort(np.array(chosen, np.intp))


@dataclass(frozen=True)
class Elimination:
    independent: Indices
    first: Floats  # the F of each independent column, before any is dropped
    kept: Indices
    last: Floats  # the F of each kept column, among those kept


def eliminate(gram: Floats, correlations: Floats, *, rows: int, alpha: float) -> Elimination:
    """Drop dependent columns, later ones first; then the one with the least F, until all pass the test at `alpha`.

    With several targets, a column's coefficients are tested together by Wilks' lambda, whose F is exact here.
    `rows` must exceed columns + targets.
    """
    from scipy.special import fdtrc  # a fifth of a second that jobs without an elimination need not pay

    independent = independent_columns(gram)
    cross, targets = correlations[independent], correlations.shape[1]
    inverse = np.linalg.inv(gram[np.ix_(independent, independent)])
    coefficients, variances = inverse @ cross, np.diag(inverse).copy()
    errors = np.eye(targets) - cross.T @ coefficients
    alive = np.arange(len(independent))
    # The inverse after k drops is `inverse − updates[:k]ᵀ updates[:k]`. Only its diagonal and one row are ever needed.
    updates = np.empty_like(inverse)
    first = statistics = _joint_statistics(coefficients, variances, errors, rows)
    for dropped in range(len(independent)):
        weakest = int(np.argmin(statistics))
        if fdtrc(targets, rows - len(alive) - targets, statistics[weakest]) <= alpha:
            break
        column, alive = alive[weakest], np.delete(alive, weakest)
        root = np.sqrt(variances[column])
        update = updates[dropped] = (inverse[column] - updates[:dropped, column] @ updates[:dropped]) / root
        lost = coefficients[column] / root
        errors += np.outer(lost, lost)
        coefficients -= np.outer(update, lost)
        variances -= update**2
        statistics = _joint_statistics(coefficients[alive], variances[alive], errors, rows)
    return Elimination(independent, first, independent[alive], statistics)


def _joint_statistics(coefficients: Floats, variances: Floats, errors: Floats, rows: int) -> Floats:
    """With one target this is θ² / ((XᵀX)⁻¹_jj × RSS / (n − s − 1))."""
    columns, targets = coefficients.shape
    spread, directions = np.linalg.eigh(errors)
    distance = np.square(coefficients @ directions) @ (1 / np.maximum(spread, _NEGLIGIBLE))
    result: Floats = distance / variances * (rows - columns - targets) / targets
    return result
