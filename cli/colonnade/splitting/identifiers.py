"""Making IDs, and recognising columns that only identify a row."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|idx|mrn|uuid)|^(?:index|key|no\.?|nr|#|row.?(?:n\w*)?|unnamed: 0))$|[a-z]I[dD]$"
)
# With fewer rows, years and trends would pass for row numbers.
_ENOUGH_ROWS = 30


def identifies_rows(column: pl.Series, *, first: bool) -> bool:
    """Whether a column is a row number or a code. In a table sorted by class, such a column gives the label away."""
    if _ID_NAME.search(column.name):
        distinct = column.drop_nulls().n_unique()
        if distinct > 20 or distinct == len(column):
            return True
    if not column.dtype.is_float():
        return False
    values = column.to_numpy()
    values = values[~np.isnan(values)]
    if len(values) < 5 or (values != values.round()).any():
        return False
    distinct = len(np.unique(values))
    consecutive = distinct == len(values) == np.ptp(values) + 1
    if len(values) < _ENOUGH_ROWS:
        return bool(consecutive and values.min() in (0, 1))
    steps = np.diff(values)
    long_code = first and distinct >= 0.9 * len(values) and np.median(values) >= 100_000
    return bool(consecutive or (steps > 0).all() or (steps < 0).all() or long_code)


def shuffled_ids(rows: int, generator: np.random.Generator) -> pl.Series:
    """Return IDs that say nothing of the rows' order. The letter keeps spreadsheets from dropping the zeros."""
    return "r" + pl.Series(generator.permutation(rows) + 1).cast(pl.String).str.zfill(len(str(rows)))


def unused_id_name(names: Sequence[str]) -> str:
    taken, name = {name.casefold() for name in names}, "id"
    while name in taken:
        name = f"row_{name}"
    return name
