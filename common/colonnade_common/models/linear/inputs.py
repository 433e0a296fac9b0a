"""Each party whitens its own columns, in the clear.

With X its standardised columns and XᵀX = VΛVᵀ, it puts in Z = XV √(M / (Λ + l2)), where M is the number of its rows
rounded up to a power of two. So ZᵀZ and the penalty on Z add up to M times the identity. That bounds every sum over
any of those rows, removes the collinearity within a party, and leaves no more columns than rows.
"""

import logging
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np

from colonnade_common.arrays import Array, Floats, blocks
from colonnade_common.models.owners import MIXED_COLUMNS, Scarcity, Turn, resolutions, scarcity_of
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
    scarcity: Array  # each column's in the party's own table, where that is needed
    resolutions: Floats

    @classmethod
    def fit(cls, table: Floats, *, l2: float, at_server: bool) -> Self:
        """The server's `table` is the training rows. A client's holds them, but it does not know where."""
        mean, factor = moments(table)
        eigenvalues, axes = _principal_axes(table, mean, factor)
        real = eigenvalues > _NULL_EIGENVALUE * eigenvalues.max(initial=0)
        basis = axes * real * np.sqrt(2.0 ** ceil_log2(len(table)) / np.where(real, eigenvalues + l2, 1))
        is_judged = at_server or len(real) > MIXED_COLUMNS  # shares test no mixes of so many columns
        scarcity = scarcity_of(table, mean, factor) if is_judged else np.zeros(len(mean), np.int8)
        basis = np.insert(basis, 0, 0, axis=1) if at_server else basis
        offset = np.eye(1, basis.shape[1])[0] * at_server
        return cls(mean, factor, basis, offset, scarcity, resolutions(table) * factor)

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Earlier releases marked the columns that they `withheld`."""
        scarcity = state["scarcity"] if "scarcity" in state else state["withheld"] * np.int8(Scarcity.RARE)
        mean, factor, basis, offset = (state[name] for name in ("mean", "factor", "basis", "offset"))
        return cls(mean, factor, basis, offset, scarcity, state.get("resolutions", np.zeros(len(scarcity))))

    @cached_property
    def axes(self) -> Floats:
        """Columns × the directions in which they vary."""
        basis = self.basis[:, self.basis.any(axis=0)]
        axes: Floats = basis / np.linalg.norm(basis, axis=0)
        return axes

    @property
    def is_wide(self) -> bool:
        """Whether the table had more columns than rows."""
        return len(self.factor) > self.width - int(self.offset.any())

    def penalties(self, l2: float) -> Floats:
        """Return the penalty on each input's weight. That of an input which is always 0 is held at 0."""
        squares = np.square(self.basis).sum(axis=0)
        return np.where((squares > 0) | (self.offset != 0), l2 * squares, 1)

    def turn(self) -> Turn:
        squares = np.maximum(np.square(self.basis).sum(axis=0), 1e-300)
        return Turn((self.basis / squares).T, self.basis.T, self.resolutions)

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
