"""Formats whose cells have types. A number stays the number that was stored, whatever text stands beside it."""

import datetime
import math
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.tables.cells import quote
from colonnade_common.data.tables.formats.source import Block, Source
from colonnade_common.data.tables.limits import BLOCK_CELLS

# A column in which only some cells are numbers. Every cell has its text.
MIXED = pl.Struct({"number": pl.Float64, "text": pl.String})
_NUMBERS = (int, float, Decimal, np.number, datetime.timedelta)


def column_of(cells: Sequence[object]) -> pl.Series:
    """Return Python values, such as a database or a workbook gives, as a column. None is missing."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({float}, {str}):
        return pl.Series(cells)
    if kinds == {int} and not (whole := pl.Series(cells, dtype=pl.Int64, strict=False)).has_nulls():
        return whole
    return mixed(pl.Series(map(_number, cells), dtype=pl.Float64), pl.Series(map(cell_text, cells), dtype=pl.String))


def mixed(numbers: pl.Series, text: pl.Series) -> pl.Series:
    return pl.DataFrame({"number": numbers, "text": text}).to_struct() if numbers.count() else text


def _number(cell: object) -> float | None:
    if isinstance(cell, bool) or not isinstance(cell, _NUMBERS):
        return None
    return cell.total_seconds() if isinstance(cell, datetime.timedelta) else float(cell)


def cell_text(cell: object) -> str | None:
    """Dates come in ISO form, which has one reading."""
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        # Where digits may be lost the point stays, so that such an ID is refused.
        return None if math.isnan(cell) else str(cell).removesuffix(".0" if abs(cell) < 2**53 else "")
    return None if cell is None else format(cell, "f") if isinstance(cell, Decimal) else str(cell)


class TypedSource(Source):
    """A table of typed columns, by default held in memory."""

    _columns: list[pl.Series]
    _dtypes: list[pl.DataType]
    _lines: Indices

    def _hold(self, columns: list[pl.Series], lines: Indices | None = None) -> None:
        self._columns = columns
        self._declare([column.dtype for column in columns], len(columns[0]) if columns else 0)
        if lines is not None:
            self._lines = lines

    def _declare(self, dtypes: list[pl.DataType], height: int) -> None:
        self._dtypes, self._lines = dtypes, np.arange(height) + 1
        self.stored_as_numbers = frozenset(at for at, kind in enumerate(dtypes) if kind.is_numeric())
        self.stored_as_categories = frozenset(
            at for at, kind in enumerate(dtypes) if isinstance(kind, pl.Categorical | pl.Enum)
        )

    def _load(self, positions: Sequence[int]) -> list[pl.Series]:
        return [self._columns[position] for position in positions]

    def most_rows(self) -> int:
        return len(self._lines)

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        columns = list(zip(positions, self._load(positions), strict=True))
        step = max(1000, BLOCK_CELLS // max(len(positions), 1))
        for start in range(0, len(self._lines), step):
            text = [self._as_text(column.slice(start, step), position) for position, column in columns]
            yield Block(text, self._lines[start : start + step])

    def numbers(self, positions: Sequence[int]) -> Floats:
        values = np.empty((len(positions), len(self._lines)))
        for row, column in zip(values, self._load(positions), strict=True):
            row[:] = (column if column.dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy()
        return values

    def stored_numbers(self, position: int) -> Floats | None:
        if self._dtypes[position] == MIXED:
            return self._load([position])[0].struct.field("number").to_numpy()
        return self.numbers([position])[0] if position in self.stored_as_numbers else None

    def exact_below(self, position: int) -> float:
        kind = self._dtypes[position]
        return (
            2.0**11
            if kind == pl.Float16
            else 2.0**24
            if kind == pl.Float32
            else 2.0**53
            if kind.is_float()
            else math.inf
        )

    def _as_text(self, column: pl.Series, position: int) -> pl.Series:
        kind, name = column.dtype, self.names[position]
        if kind == MIXED:
            return column.struct.field("text")
        if kind.is_nested() or kind in (pl.Binary, pl.Object) or isinstance(kind, pl.BaseExtension):
            raise self.fault(
                f"has {kind} values in the column {quote(name)}. Convert them, or {self.exclude_setting(name)}."
            )
        if kind == pl.Duration:
            column = column.dt.total_milliseconds() / 1000
        if column.dtype.is_float():  # Pandas turns whole numbers into floats when one is missing.
            return column.cast(pl.String).str.strip_suffix(".0")
        return column.cast(pl.String)
