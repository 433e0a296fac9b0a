"""MATLAB files with features in `X` and labels in `Y`, the form in which benchmark sets are published."""

import math
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.formats.typed import TypedSource
from colonnade_common.data.tables.limits import MAX_MATLAB_CELLS


class Matlab(TypedSource):
    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        import scipy.io
        import scipy.sparse

        super().__init__(path.name, form, section)
        try:
            for name, shape, _ in scipy.io.whosmat(path):
                if name == "X":
                    self.check_width(shape[-1] + 1)
                if name in ("X", "Y") and math.prod(shape) > MAX_MATLAB_CELLS:
                    raise self.fault(
                        f"has {math.prod(shape):,} cells, and the limit is {MAX_MATLAB_CELLS:,}. Save it as Parquet."
                    )
            variables = scipy.io.loadmat(path, variable_names=["X", "Y"])
        except (scipy.io.matlab.MatReadError, NotImplementedError, ValueError, IndexError, OSError, zlib.error):
            raise self.fault("cannot be read as a MATLAB file. Save it again with save(..., '-v7').") from None
        found = [variables.get(name) for name in "XY"]
        features, labels = (np.asarray(part.toarray() if scipy.sparse.issparse(part) else part) for part in found)
        if any(part.ndim != 2 or part.dtype.kind not in "buif" for part in (features, labels)):
            raise self.fault("needs two numeric variables: X (rows × columns) and Y (one label a row).")
        if 1 not in labels.shape or labels.size != len(features):
            raise self.fault(f"has X of shape {features.shape} and Y of shape {labels.shape}. Y needs one label a row.")
        self.names = [*(f"x{position + 1}" for position in range(features.shape[1])), "Y"]
        self._hold([pl.Series(column.astype(np.float64)) for column in (*features.T, labels.ravel())])
