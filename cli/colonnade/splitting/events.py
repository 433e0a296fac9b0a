"""Dividing a table of dated rows: the clients get all of them, and the server one for each ID and date."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import DataError


def case_rows(table: Table, as_of: str, outcome: Sequence[pl.Series], own: Sequence[str]) -> Indices:
    """Return the server's rows. A case's rows must agree in the `outcome`, and in the server's `own` columns."""
    columns = [*outcome, *(table.features[name] for name in own)]
    cells = {str(place): column for place, column in enumerate(columns)}
    frame = pl.DataFrame({"id": table.ids, "date": table.features[as_of], **cells}).with_row_index("row")
    cases = frame.group_by("id", "date", maintain_order=True).agg(
        pl.col("row").sort_by(pl.col("0").is_null(), maintain_order=True).first(),
        *(pl.col(place).drop_nulls().n_unique() for place in cells),
    )
    cases = cases.filter(pl.col("id").is_not_null())
    if differing := [column.name for place, column in cells.items() if (cases[place] > 1).any()]:
        raise DataError(
            f"Rows with one ID and one {quote(as_of)} differ in {quote_some(differing)}, and the server has one row "
            "for them. Name the date of the prediction with --as-of, and keep such a column out of --server-columns."
        )
    return cases["row"].to_numpy().astype(np.int64)
