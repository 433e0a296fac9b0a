"""Each party whitens its own columns, in the clear.

With X its standardised columns and XᵀX = VΛVᵀ, it puts in Z = XV √(N / (Λ + l2)), where N is the number of rows
rounded up to a power of two. The penalty on a column of Z is then l2 / (Λ + l2), and its mean square is the rest of 1.
That bounds every sum in the fit, removes the collinearity within a party, and leaves no more columns than rows.
"""

import logging
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Mask, blocks
from colonnade_common.models.owners import revealing_columns
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.storage.state import State

log = logging.getLogger(__name__)

_BLOCK_CELLS = 1 << 20
# Prepared columns are of order one, so this little spread is rounding, as in a principal component past the rank.
_CONSTANT_DEVIATION = {4: 1e-5, 8: 1e-9}
_NULL_EIGENVALUE = 1e-12


def moments(matrix: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean, and 1 over its deviation. A constant column's factor is 0."""
    mean, squares = matrix.mean(axis=0, dtype=np.float64), np.zeros(matrix.shape[1])
    for rows in blocks(len(matrix), _BLOCK_CELLS // max(matrix.shape[1], 1)):
        squares += np.square(matrix[rows] - mean).sum(axis=0)
    deviation = np.sqrt(squares / len(matrix))
    varies = deviation > _CONSTANT_DEVIATION[matrix.itemsize]
    return mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)


@dataclass(frozen=True)
class Whitening:
    """z = ((x − mean) × factor) @ basis + offset. The server's first output is the constant 1."""

    mean: Floats
    factor: Floats
    basis: Floats
    offset: Floats
    penalty: Floats
    withheld: Mask  # the columns whose coefficients are not opened

    @classmethod
    def fit(cls, train: Floats, *, l2: float, intercept: bool) -> Self:
        mean, factor = moments(train)
        eigenvalues, axes = _principal_axes(train, mean, factor)
        real = eigenvalues > _NULL_EIGENVALUE * eigenvalues.max(initial=0)
        axes, spread = axes * real, np.where(real, eigenvalues + l2, 1)
        basis, penalty = axes * np.sqrt(2.0 ** ceil_log2(len(train)) / spread), np.where(real, l2 / spread, 1)
        withheld = revealing_columns(train, mean, factor)
        if train.shape[1] < len(train):
            # The coefficients of a category's other indicators add up to the rare one's.
            withheld |= (np.abs(axes @ axes[withheld].T) > 1e-6).any(axis=1)
        if not intercept:
            return cls(mean, factor, basis, np.zeros(len(penalty)), penalty, withheld)
        basis, penalty = np.insert(basis, 0, 0, axis=1), np.insert(penalty, 0, 0)
        return cls(mean, factor, basis, np.eye(1, len(penalty))[0], penalty, withheld)

    @property
    def width(self) -> int:
        return len(self.offset)

    def apply(self, features: Floats, ids: Iterable[str]) -> Floats:
        result = np.empty((len(features), self.width))
        for rows in blocks(len(features), _BLOCK_CELLS // max(features.shape[1], 1)):
            result[rows] = (features[rows] - self.mean) * self.factor @ self.basis + self.offset
        return result

    def state(self) -> State:
        return asdict(self)


def _principal_axes(train: Floats, mean: Floats, factor: Floats) -> tuple[Floats, Floats]:
    rows, columns = train.shape
    if columns > rows:
        standard = (train - mean) * factor
        eigenvalues, by_row = np.linalg.eigh(standard @ standard.T)
        return eigenvalues, standard.T @ by_row / np.sqrt(np.maximum(eigenvalues, 1e-300))
    gram = np.zeros((columns, columns))
    for block in blocks(rows, _BLOCK_CELLS // max(columns, 1)):
        standard = (train[block] - mean) * factor
        gram += standard.T @ standard
    eigenvalues, axes = np.linalg.eigh(gram)
    return eigenvalues, axes


def training_reach(rows: int, width: int) -> float:
    """No training row's absolute values add up to more, since its squares add up to at most N."""
    return 1.001 * math.sqrt(width * 2.0 ** ceil_log2(max(rows, 1)))


def pulled_in(rows: Floats, reach: float) -> Floats:
    """Shrink any row whose absolute values add up to more than `reach`, so that its margin has a bound."""
    lengths = np.abs(rows).sum(axis=1, keepdims=True)
    if beyond := int((lengths > reach).sum()):
        log.warning("%d of the rows lie hundreds of deviations out, and count as less extreme than they are.", beyond)
    shrunk: Floats = rows * np.minimum(1, 0.999999 * reach / np.maximum(lengths, 1e-300))
    return shrunk
