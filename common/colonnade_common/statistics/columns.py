"""Moments of a party's columns, taken in blocks of rows so that a float32 table is never copied whole."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from colonnade_common.arrays import Floats, Indices

_BLOCK_CELLS = 1 << 18  # stays in cache
# Prepared columns are of order one, so this little spread is rounding, as in a principal component past the rank.
_CONSTANT_DEVIATION = {4: 1e-5, 8: 1e-9}


def row_blocks(matrix: Floats) -> Iterator[slice]:
    step = max(256, _BLOCK_CELLS // max(matrix.shape[1], 1))
    return (slice(start, start + step) for start in range(0, len(matrix), step))


@dataclass(frozen=True)
class Scaling:
    """`(x − mean) × factor` has mean 0 and variance 1. A constant column's factor is 0."""

    mean: Floats
    factor: Floats

    @classmethod
    def fit(cls, matrix: Floats) -> "Scaling":
        mean = matrix.mean(axis=0, dtype=np.float64)
        squares = np.zeros(matrix.shape[1])
        for rows in row_blocks(matrix):
            centred = matrix[rows] - mean
            squares += np.einsum("ij,ij->j", centred, centred)
        deviation = np.sqrt(squares / len(matrix))
        varies = deviation > _CONSTANT_DEVIATION[matrix.itemsize]
        return cls(mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies))


@dataclass(frozen=True)
class Scaled:
    """Columns of a matrix, centred and scaled a block of rows at a time as they are read."""

    matrix: Floats
    scaling: Scaling
    columns: Indices | slice = field(default_factory=lambda: slice(None))
    deviation: float = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.matrix), len(self.scaling.mean[self.columns])

    def __getitem__(self, rows: slice) -> Floats:
        result: Floats = self.matrix[rows, self.columns] - self.scaling.mean[self.columns]
        result *= self.scaling.factor[self.columns] * self.deviation
        return result


def rare_columns(matrix: Floats, rare_rows: int) -> Indices:
    """Return the columns in which fewer than `rare_rows` rows differ from the commonest value."""
    if not rare_rows:
        return np.empty(0, np.intp)
    # Such a column's commonest value fills more than half of any 2 × rare_rows rows, so it is their median.
    # In a shorter table, every row has to be tried.
    head = np.sort(matrix[: 2 * rare_rows], axis=0)
    guesses = head[rare_rows : rare_rows + 1] if len(head) == 2 * rare_rows else head
    differing = [sum((matrix[rows] != guess).sum(axis=0) for rows in row_blocks(matrix)) for guess in guesses]
    return np.flatnonzero(np.min(differing, axis=0) < rare_rows)
