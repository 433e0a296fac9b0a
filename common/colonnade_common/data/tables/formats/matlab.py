"""MATLAB files with features in `X` and labels in `Y`, the form in which benchmark sets are published."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from colonnade_common.data.tables.formats.source import Block, Source


class Matlab(Source):
    def _read_names(self) -> list[str]:
        import scipy.io
        import scipy.sparse

        try:
            variables = scipy.io.loadmat(self.path, variable_names=["X", "Y"])
        except (scipy.io.matlab.MatReadError, NotImplementedError, ValueError, IndexError, OSError, zlib.error):
            raise self.fault("cannot be read as a MATLAB file. Save it again with save(..., '-v7').") from None
        found = [variables.get(name) for name in "XY"]
        features, labels = (np.asarray(part.toarray() if scipy.sparse.issparse(part) else part) for part in found)
        if any(part.ndim != 2 or part.dtype.kind not in "buif" for part in (features, labels)):
            raise self.fault("needs two numeric variables: X (rows × columns) and Y (one label a row).")
        if 1 not in labels.shape or labels.size != len(features):
            raise self.fault(f"has X of shape {features.shape} and Y of shape {labels.shape}. Y needs one label a row.")
        self._columns = np.vstack([features.T, labels.reshape(1, -1)], dtype=np.float64)
        return [*(f"x{position + 1}" for position in range(features.shape[1])), "Y"]

    def most_rows(self) -> int:
        return int(self._columns.shape[1])

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        height = self._columns.shape[1]
        cells = pl.Series(self._columns[list(positions)].ravel()).cast(pl.String).str.strip_suffix(".0")
        if height:
            yield Block([cells.slice(start, height) for start in range(0, len(cells), height)], np.arange(height) + 1)
