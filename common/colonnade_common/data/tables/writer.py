"""The one way that Colonnade writes CSV."""

import io
from pathlib import Path

import polars as pl

from colonnade_common.data.tables.cells import stack
from colonnade_common.data.tables.limits import BLOCK_CELLS
from colonnade_common.storage.files import write_atomically

# An apostrophe before such a start is escaped too, so that the reader can always take one off.
_FORMULA = r"^(?:'*\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def _defuse(cells: pl.Series) -> pl.Series:
    risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells) if risky.any() else cells


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write `frame` atomically. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    columns = frame.get_columns()
    textual = [
        index for index, kind in enumerate(frame.dtypes) if isinstance(kind, pl.String | pl.Categorical | pl.Enum)
    ]
    step = max(1, BLOCK_CELLS // max(frame.height, 1))
    for start in range(0, len(textual), step):
        batch = textual[start : start + step]
        cells = _defuse(stack([columns[index].cast(pl.String) for index in batch]))
        for offset, index in enumerate(batch):
            columns[index] = cells.slice(offset * frame.height, frame.height)
    names = _defuse(pl.Series(frame.columns, dtype=pl.String))
    content = io.BytesIO()
    pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv(content)
    write_atomically(path, content.getvalue())


def read_written(path: Path) -> pl.DataFrame:
    """Return the cells of a file from `write_csv`, as text. Its header needs no quotes."""
    cells = pl.read_csv(path, infer_schema=False)
    bare = pl.all().str.strip_prefix("'")
    return cells.select(pl.when(bare.str.contains(_FORMULA)).then(bare).otherwise(pl.all()))
