"""Passes over a matrix (rows × columns, NaN where missing) that copy only a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

from colonnade_common.arrays import Floats, Indices

_BLOCK_CELLS = 1 << 20


def row_blocks(matrix: Floats) -> Iterator[slice]:
    rows = max(256, _BLOCK_CELLS // max(1, matrix.shape[1]))
    return (slice(start, start + rows) for start in range(0, len(matrix), rows))


def missing_counts(matrix: Floats) -> Indices:
    counts = np.zeros(matrix.shape[1], np.int64)
    for rows in row_blocks(matrix):
        counts += np.isnan(matrix[rows]).sum(axis=0)
    return counts


def column_means(matrix: Floats) -> Floats:
    """Return the mean of each column's present cells, or 0 if it has none."""
    sums = np.zeros(matrix.shape[1])
    for rows in row_blocks(matrix):
        sums += np.nansum(matrix[rows], axis=0, dtype=np.float64)
    means: Floats = sums / np.maximum(1, len(matrix) - missing_counts(matrix))
    return means


def centred(block: Floats, means: Floats) -> Floats:
    """Return `block − means`, with missing cells at 0, which imputes the mean."""
    result = block - means
    result[np.isnan(result)] = 0
    return result
