"""Parquet. Its numbers are read as numbers, and everything else as the text that a CSV file would hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats
from colonnade_common.data.tables.cells import quote
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.source import Block, Source
from colonnade_common.data.tables.limits import BLOCK_CELLS


class Parquet(Source):
    @contextmanager
    def _open(self) -> Iterator[pl.LazyFrame]:
        try:
            yield pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise self.fault(f"cannot be read as Parquet ({str(error).splitlines()[0]}). Export it again.") from None

    def _read_names(self) -> list[str]:
        with self._open() as file:
            schema = file.collect_schema()
            self._height: int = file.select(pl.len()).collect().item()
        self.stored_as_numbers = frozenset(index for index, kind in enumerate(schema.dtypes()) if kind.is_numeric())
        # Pandas stores an unnamed index under this name.
        return ["" if name == "__index_level_0__" else name for name in tidy_names(schema.names())]

    def _as_text(self, column: pl.Series) -> pl.Series:
        kind = column.dtype
        if kind.is_nested() or kind in (pl.Binary, pl.Object):
            remedy = self.setting("exclude", f"[{quote(column.name)}]", f"--drop {quote(column.name)}")
            raise self.fault(f"has {kind} values in the column {quote(column.name)}. Convert them, or {remedy}.")
        if kind == pl.Duration:
            column = column.dt.total_milliseconds() / 1000
        if column.dtype.is_float():  # Pandas turns whole numbers into floats when one is missing.
            return column.cast(pl.String).str.strip_suffix(".0")
        return column.cast(pl.String)

    def most_rows(self) -> int:
        return self._height

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        with self._open() as file:
            frame = file.select(pl.nth(positions)).collect() if positions else pl.DataFrame()
        step = max(1000, BLOCK_CELLS // max(len(positions), 1))
        for start in range(0, self._height, step):
            columns = [self._as_text(column) for column in frame.slice(start, step).get_columns()]
            yield Block(columns, np.arange(start, min(start + step, self._height)) + 1)

    def numbers(self, positions: Sequence[int]) -> Floats:
        with self._open() as file:
            frame = file.select(pl.nth(positions)).collect()
        if any(kind != pl.Float64 for kind in frame.dtypes):
            frame = frame.cast(pl.Float64)
        return frame.to_numpy(writable=True).T
