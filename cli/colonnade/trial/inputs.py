"""A trial's config, from a file or from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.data.tables.formats.typed import cell_text, column_of
from colonnade_common.errors import DataError
from colonnade_common.federation.loading import Document, override, read_document, validate
from colonnade_common.federation.schema import Federation

Config = str | os.PathLike[str] | Mapping[str, Any]


def resolve(config: Config, settings: Mapping[str, object] | None, scratch: Path) -> Federation:
    """Data frames become Parquet files in `scratch`, because each party is a process of its own."""
    if isinstance(config, Mapping):
        document, folder, source = dict(config), Path(), "the config"
    else:
        document, folder, source = read_document(Path(config)), Path(config).parent, Path(config).name
    return validate(_with_files(override(document, settings or {}), scratch, ()), folder=folder, source=source)


def _with_files(table: Document, scratch: Path, place: tuple[str, ...]) -> Document:
    result = dict(table)
    for key, value in table.items():
        if isinstance(value, dict):
            result[key] = _with_files(value, scratch, (*place, key))
        elif key in ("data", "predict_data") and hasattr(value, "columns"):
            name = ".".join(part if part.replace("-", "_").isidentifier() else "_" for part in (*place, key))
            result[key] = scratch / f"{name}.parquet"
            _as_polars(value).write_parquet(result[key])
    return result


def _as_polars(frame: Any) -> pl.DataFrame:
    """A named pandas index is a column."""
    if isinstance(frame, pl.DataFrame):
        return frame
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    if frame.columns.has_duplicates:
        raise DataError(
            f'a data frame has two columns named "{frame.columns[frame.columns.duplicated()][0]}". Rename one.'
        )
    return pl.DataFrame({str(name): _as_series(column) for name, column in frame.items()})


def _as_series(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return pl.Series(column.to_numpy())
    if column.dtype.kind == "f":  # a nullable float keeps its width, which says how long an ID it can hold
        return pl.Series(column.to_numpy(column.dtype.numpy_dtype, na_value=np.nan))
    cells = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.name == "category":
        return pl.Series(map(cell_text, cells), dtype=pl.String).cast(pl.Categorical)
    return column_of(cells)
