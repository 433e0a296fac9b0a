"""Which columns each filter keeps. A matrix is rows × columns, with NaN where a cell is missing."""

from collections.abc import Callable

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.steps import CorrelationFilterSettings, EntropyFilterSettings, MiFilterSettings
from colonnade_common.data.steps.blocks import column_means, missing_counts, row_blocks
from colonnade_common.data.steps.information import BinnedColumns, equal_width_bins, quantile_bins

FilterSettings = MiFilterSettings | CorrelationFilterSettings | EntropyFilterSettings

_CORRELATIONS_AT_ONCE = 1 << 20


def kept_columns(settings: FilterSettings, matrix: Floats) -> Indices:
    """Return the positions of the columns that stay, in file order. At least one does."""
    match settings:
        case MiFilterSettings():
            return _keep_by_mutual_information(settings, matrix)
        case CorrelationFilterSettings():
            return _keep_by_correlation(settings, matrix)
        case EntropyFilterSettings():
            return _keep_by_entropy(settings, matrix)


def _walk(ranking: Indices, too_alike: Callable[[Indices, Indices], Mask], *, stride: int) -> Indices:
    """Go down `ranking`; each column still there is kept, and removes the later ones that are too like it.

    A removed column removes nothing. `too_alike(leaders, columns)` is asked about `stride` leaders at a time.
    """
    kept: list[int] = []
    while len(ranking):
        leaders = ranking[:stride]
        remaining = np.ones(len(ranking), bool)
        for place, alike in enumerate(too_alike(leaders, ranking)):
            if remaining[place]:
                kept.append(leaders[place])
                remaining &= ~alike
        ranking = ranking[stride:][remaining[stride:]]
    return np.sort(kept)


def _keep_by_mutual_information(settings: MiFilterSettings, matrix: Floats) -> Indices:
    binned = BinnedColumns(matrix, quantile_bins, settings.bins)
    return _walk(
        np.argsort(-binned.entropies, kind="stable"),
        lambda leaders, columns: binned.normalised_mutual_information(leaders[0], columns)[None] > settings.threshold,
        stride=1,
    )


def _keep_by_correlation(settings: CorrelationFilterSettings, matrix: Floats) -> Indices:
    means = column_means(matrix)
    return _walk(
        np.argsort(missing_counts(matrix), kind="stable"),
        lambda leaders, columns: _absolute_correlations(matrix, means, columns, len(leaders)) > settings.threshold,
        stride=max(1, _CORRELATIONS_AT_ONCE // matrix.shape[1]),
    )


def _absolute_correlations(matrix: Floats, means: Floats, columns: Indices, leaders: int) -> Floats:
    """Return |Pearson's r| of the first `leaders` of `columns` with all of them, on the rows that hold both cells."""
    counts, products, sums_a, sums_b, squares_a, squares_b = np.zeros((6, leaders, len(columns)))
    for rows in row_blocks(matrix):
        values = matrix[rows].take(columns, axis=1) - means[columns]
        missing = np.isnan(values)
        values[missing] = 0
        squares = values**2
        products += values[:, :leaders].T @ values
        if missing.any():
            present = 1.0 - missing
            counts += present[:, :leaders].T @ present
            sums_a += values[:, :leaders].T @ present
            sums_b += present[:, :leaders].T @ values
            squares_a += squares[:, :leaders].T @ present
            squares_b += present[:, :leaders].T @ squares
        else:
            counts += len(values)
            sums_a += values[:, :leaders].sum(axis=0)[:, None]
            sums_b += values.sum(axis=0)
            squares_a += squares[:, :leaders].sum(axis=0)[:, None]
            squares_b += squares.sum(axis=0)
    spread_a, spread_b = counts * squares_a - sums_a**2, counts * squares_b - sums_b**2
    # Where a column is constant on the shared rows, its spread is rounding error and r is undefined.
    varies = (spread_a > 1e-10 * counts * squares_a) & (spread_b > 1e-10 * counts * squares_b)
    scale = np.sqrt(np.where(varies, spread_a * spread_b, np.inf))
    correlations: Floats = np.minimum(1, np.abs(counts * products - sums_a * sums_b) / scale)
    return correlations


def _keep_by_entropy(settings: EntropyFilterSettings, matrix: Floats) -> Indices:
    missing = missing_counts(matrix) / len(matrix)
    usable = np.flatnonzero(missing <= max(settings.max_missing, missing.min()))
    entropies = BinnedColumns(matrix, equal_width_bins, settings.bins).entropies
    ranking = usable[np.argsort(-entropies[usable], kind="stable")]
    return np.sort(ranking[: shortest_prefix(entropies[ranking], settings.threshold)])


def shortest_prefix(amounts: Floats, share: float) -> int:
    """Return how many of `amounts`, from the first, it takes to hold `share` of their sum."""
    running = amounts.cumsum()
    return int(np.searchsorted(running, share * running[-1] * (1 - 1e-12))) + 1
