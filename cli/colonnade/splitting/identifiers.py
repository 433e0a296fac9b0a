"""Making IDs for a table that has none."""

from collections.abc import Sequence

import numpy as np
import polars as pl


def shuffled_ids(rows: int, generator: np.random.Generator, prefix: str = "r") -> pl.Series:
    """Return IDs that say nothing of the rows' order. The letter keeps spreadsheets from dropping the zeros."""
    return prefix + pl.Series(generator.permutation(rows) + 1).cast(pl.String).str.zfill(len(str(rows)))


def unused_id_name(names: Sequence[str]) -> str:
    taken, name = {name.casefold() for name in names}, "id"
    while name in taken:
        name = f"row_{name}"
    return name
