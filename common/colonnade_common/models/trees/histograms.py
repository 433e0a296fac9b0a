"""An owner's matrix of who goes left, kept as its bins: a byte for each column, and not a word for each candidate."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from colonnade_common.arrays import Array, Indices
from colonnade_common.models.trees.bins import Binned
from colonnade_common.models.trees.inputs import NO_SPLIT, Candidates
from colonnade_common.numeric.columns import allocate
from colonnade_common.shares import kernels
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.matrices import Matrix, Product, Readable, add_premultiplied
from colonnade_common.shares.ring import BYTE


@dataclass(frozen=True)
class BinnedMatrix:
    bins: Matrix
    candidates: Candidates

    @classmethod
    async def of(cls, engine: Engine, binned: Binned, candidates: Candidates) -> Readable:
        matrix = allocate(engine, (len(binned), binned.shape[1]), BYTE, on_disk=False)
        await matrix.write(slice(0, len(binned)), binned)
        return cls(matrix, candidates)

    async def compute(self, product: Product, rows: range) -> Array:
        """Return the operand's sums over the rows that go left at each candidate."""
        if product.kernel is not add_premultiplied:
            raise TypeError("Bins can only be premultiplied.")
        values, counts = product.operand, self.candidates.bins.layout.counts
        found = np.empty(product.shape, values.dtype)
        columns, firsts, missing_left = self.candidates.splits.T
        found[:, columns == NO_SPLIT] = values.sum(1, values.dtype, keepdims=True)
        if (real := columns != NO_SPLIT).any():
            # Row 0 stays empty, so that the running sums start at zero.
            edges = np.cumsum([1, *counts])
            by_bin = Product(partial(_add_histograms, edges[:-1]), values, (int(edges[-1]), len(values)))
            histograms = await self.bins.compute(by_bin, rows)
            running, before = histograms.cumsum(0, values.dtype), edges[columns[real]] - 1
            missing = histograms[(edges[columns[real] + 1] - 1) * missing_left[real]]
            found[:, real] = (running[before + firsts[real]] - running[before] + missing).T
        return found


def _add_histograms(starts: Indices, result: Array, place: slice, block: Array, operand: Array) -> None:
    kernels.add_by_bin(result, block, starts, operand[:, place].T)
