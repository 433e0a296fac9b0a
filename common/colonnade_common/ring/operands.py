"""The operands of a masked product. Each party sees only its own, so each kind has a bound that holds by itself.

`Fixed` times `Fixed` stays below 2⁶³ by the Cauchy-Schwarz inequality.
`Indicators` times `Fixed` or `Grouped` does because no sum of a column's values gets that far.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from colonnade_common.arrays import Floats, Indices
from colonnade_common.ring.arithmetic import Ring, RingOverflowError, blocks, multiply

_LONGEST_COLUMN = 1.4 * 2**31  # its square is below 2⁶³
_LARGEST_SUM = 1.9 * 2**62


class RealRows(Protocol):
    """An array, or a view that makes its rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: slice, /) -> Floats: ...


class Fixed:
    """Real numbers (rows × columns) with `bits` fractional bits. No column may be longer than 1.4 × 2^(31 − bits)."""

    def __init__(self, values: RealRows, bits: int) -> None:
        self.rows, self.columns = values.shape
        self.bits = bits
        self.ring: Ring = np.empty((self.columns, self.rows), np.uint64)
        squares = np.zeros(self.columns)
        for rows in blocks(self.rows, self.columns):
            with np.errstate(over="ignore"):
                scaled = np.rint(np.multiply(values[rows], 2.0**bits, dtype=np.float64))
                squares += np.einsum("rc,rc->c", scaled, scaled)
            if not (squares <= _LONGEST_COLUMN**2).all():
                raise RingOverflowError(
                    f"a column is too long, or not finite, for a masked product with {bits} fractional bits. "
                    "Scale it down."
                )
            self.ring.view(np.int64)[:, rows] = scaled.T

    def add_to(self, masks: Ring, rows: slice) -> None:
        masks += self.ring[:, rows]

    def times(self, block: Ring, rows: slice) -> Ring:
        return multiply(self.ring[:, rows], block)


class Indicators:
    """A one-hot matrix, from each row's category (rows × variables) and each variable's number of categories.

    Category 0 has no column: its sum is the total less the others'.
    """

    def __init__(self, categories: Indices, counts: Indices) -> None:
        from scipy import sparse  # slow to import, and the helper never needs it

        widths = counts.astype(np.int32) - 1
        self.rows, self.columns = len(categories), int(widths.sum())
        offsets = np.cumsum(widths, dtype=np.int32) - widths - 1
        self._starts = np.concatenate([[0], np.cumsum(np.count_nonzero(categories, axis=1))])
        self._indices = np.empty(self._starts[-1], np.int32)
        for rows in blocks(*categories.shape):
            block = categories[rows]
            self._indices[self._starts[rows.start] : self._starts[rows.stop]] = (block + offsets)[block > 0]
        self._ones = np.ones(0, np.uint64)
        self._sparse = sparse.csc_array

    def add_to(self, masks: Ring, rows: slice) -> None:
        starts = self._starts[rows.start : rows.stop + 1]
        positions = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        masks[self._indices[starts[0] : starts[-1]], positions] += np.uint64(1)

    def times(self, block: Ring, rows: slice) -> Ring:
        starts = self._starts[rows.start : rows.stop + 1]
        indices = self._indices[starts[0] : starts[-1]]
        if len(self._ones) < len(indices):
            self._ones = np.ones(len(indices), np.uint64)
        parts = self._ones[: len(indices)], indices, (starts - starts[0]).astype(indices.dtype)
        product: Ring = self._sparse(parts, shape=(self.columns, len(starts) - 1)) @ block.T
        return product


class Grouped:
    """Whole numbers (kinds × rows), spread over a column for each group and kind, and zero outside the group.

    `groups` has each row's group, or −1 for none. Column `group × kinds + kind` holds that kind's values.
    """

    def __init__(self, values: NDArray[np.int64], groups: Indices, count: int) -> None:
        if (np.abs(values, dtype=np.float64).sum(axis=1) > _LARGEST_SUM).any():
            raise RingOverflowError("the sum of a column is too large for a masked product. Scale it down.")
        self._values, self._groups = values.view(np.uint64), groups
        self.rows, self.columns = len(groups), count * len(values)

    def add_to(self, masks: Ring, rows: slice) -> None:
        groups = self._groups[rows]
        inside = np.flatnonzero(groups >= 0)
        first = groups[inside].astype(np.intp) * len(self._values)
        for kind, values in enumerate(self._values[:, rows]):
            masks[first + kind, inside] += values[inside]
