"""Arithmetic modulo 2⁶⁴. Operands are stored as columns × rows, so that the sums run over contiguous memory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from colonnade_common.arrays import Floats
from colonnade_common.errors import DataError

Ring = NDArray[np.uint64]

# The largest shapes that the helper deals for. They keep each block and each result within 128 MiB.
MAX_ROWS, MAX_COLUMNS, MAX_RESULT_CELLS = 1 << 26, 1 << 17, 1 << 24

_BLOCK_CELLS = 1 << 19  # 4 MiB
_NARROW_BLOCK_CELLS = 1 << 16  # copies of this size stay in the cache, and reuse memory that is already mapped
_LEAST_BLOCK_ROWS = 128  # shorter sums spend their time in einsum's outer loop
_CACHED_ROWS = 2048


class RingOverflowError(DataError):
    """An operand is so large that its product could wrap around."""


def blocks(rows: int, columns: int) -> Iterator[slice]:
    """Yield the ranges of rows in which a matrix is masked, sent and multiplied."""
    cells = min(max(_CACHED_ROWS * columns, _NARROW_BLOCK_CELLS), _BLOCK_CELLS)
    step = max(cells // max(columns, 1) // _LEAST_BLOCK_ROWS, 1) * _LEAST_BLOCK_ROWS
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))


def multiply(left: Ring, right: Ring) -> Ring:
    """Return every column of `left` (m × rows) times every column of `right` (k × rows), as m × k."""
    # NumPy's `@` has no fast path for integers, and splitting them into limbs for BLAS was slower below 128 columns.
    product = np.zeros((len(left), len(right)), np.uint64)
    for start in range(0, left.shape[1], _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        product += np.einsum("mr,kr->mk", left[:, rows], right[:, rows])
    return product


def decode(product: Ring, bits: int) -> Floats:
    """Return an opened product as real numbers. `bits` is the sum of both operands' fractional bits."""
    return np.ldexp(product.view(np.int64).astype(np.float64), -bits)
