"""The cells of the party files: as the table had them, wherever they can be read back with no format settings."""

import polars as pl

from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import stack
from colonnade_common.data.tables.limits import BLOCK_CELLS


def plain_cells(table: Table) -> dict[str, pl.Series]:
    """Return `table.text`, with dates in ISO form, numbers such as `1.234,5` as `1234.5`, and categories as read."""
    cells = table.text.to_dict()
    numbers = [column for column in table.features if column.dtype.is_float()]
    step = max(1, BLOCK_CELLS // len(table))
    for start in range(0, len(numbers), step):
        batch = numbers[start : start + step]
        values, written = stack(batch), stack([cells[column.name] for column in batch])
        plain = (written.cast(pl.Float64, strict=False) == values).fill_null(False)
        plain |= written.is_null() & values.is_null()
        if not plain.all():
            written = written.zip_with(plain, values.cast(pl.String).str.strip_suffix(".0"))
            for offset, column in enumerate(batch):
                cells[column.name] = written.slice(offset * len(table), len(table)).alias(column.name)
    for column in table.features:
        if column.dtype == pl.Datetime:
            whole_days = (column == column.dt.truncate("1d")).all()
            cells[column.name] = (column.dt.date() if whole_days else column).cast(pl.String)
        elif isinstance(column.dtype, pl.Categorical):
            written, read = cells[column.name], column.cast(pl.String)
            same = (written.str.to_lowercase() == read).fill_null(False)
            cells[column.name] = written.zip_with(same, read).alias(column.name)
    return cells
