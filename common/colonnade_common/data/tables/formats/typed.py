"""Formats whose cells have types. A number stays the number that was stored, whatever text stands beside it."""

import datetime
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.tables.cells import quote
from colonnade_common.data.tables.formats.source import Block, Source
from colonnade_common.data.tables.limits import BLOCK_CELLS

# A column in which only some cells are numbers, or in which a number stands for more. Every cell has its text.
MIXED, TIMED, DATED = (pl.Struct({held: pl.Float64, "text": pl.String}) for held in ("number", "seconds", "count"))
_NUMBERS = (int, float, Decimal, np.number)
_TIMES = (datetime.timedelta, datetime.time)
_BYTES = (bytes, bytearray, memoryview)
_A_DAY = {"d": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # since 1970


def column_of(cells: Sequence[object]) -> pl.Series:
    """Return Python values, such as a database or a workbook gives, as a column. None is missing."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({float}, {str}):
        return pl.Series(cells)
    if kinds == {int} and not (whole := pl.Series(cells, dtype=pl.Int64, strict=False)).has_nulls():
        return whole
    if any(issubclass(kind, _BYTES) for kind in kinds):
        return pl.Series([bytes(cell) if isinstance(cell, _BYTES) else _encoded(cell) for cell in cells])
    numbers, text = pl.Series(map(_number, cells), dtype=pl.Float64), pl.Series(map(cell_text, cells), dtype=pl.String)
    # Beside a bare number, whose unit is unknown, a duration stays a word.
    if not numbers.count() and any(issubclass(kind, _TIMES) for kind in kinds):
        return paired(pl.Series(map(_seconds, cells), dtype=pl.Float64), text, TIMED)
    return paired(numbers, text) if numbers.count() else text


def paired(numbers: pl.Series, text: pl.Series, kind: pl.Struct = MIXED) -> pl.Series:
    return pl.DataFrame({kind.fields[0].name: numbers.cast(pl.Float64), "text": text}).to_struct()


def timed(column: pl.Series) -> pl.Series:
    """Return durations, or times of day, as seconds."""
    seconds = column.cast(pl.Duration("us")).dt.total_seconds(fractional=True)
    text = column if column.dtype == pl.Time else seconds
    return paired(seconds, text.cast(pl.String).str.strip_suffix(".0"), TIMED)


def date_text(column: pl.Series) -> pl.Series:
    """A date beyond the years 1 to 9999, as databases write for infinity, becomes the nearest day within them."""
    unit = column.dtype.time_unit if isinstance(column.dtype, pl.Datetime) else "d"
    days = column.to_physical() // _A_DAY[unit]
    early, late = ((days <= _FIRST_DAY).fill_null(False), (days >= _LAST_DAY).fill_null(False))
    within = column.to_physical().set(early | late, None).cast(column.dtype)
    return within.cast(pl.String).set(early, "0001-01-01").set(late, "9999-12-31")


def _number(cell: object) -> float | None:
    return float(cell) if isinstance(cell, _NUMBERS) and not isinstance(cell, bool) else None


def _seconds(cell: object) -> float | None:
    if isinstance(cell, datetime.time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    return cell.total_seconds() if isinstance(cell, datetime.timedelta) else None


def _encoded(cell: object) -> bytes | None:
    return None if (text := cell_text(cell)) is None else text.encode()


def cell_text(cell: object) -> str | None:
    """Dates come in ISO form, which has one reading."""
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
        self._columns = [column.alias("") for column in columns]
        self._declare([column.dtype for column in columns], len(columns[0]) if columns else 0)
        if lines is not None:
            self._lines = lines

    def _declare(self, dtypes: list[pl.DataType], height: int) -> None:
        self._dtypes, self._lines = dtypes, np.arange(height) + 1
        self.stored_as_numbers = frozenset(at for at, kind in enumerate(dtypes) if kind.is_numeric())
        self.stored_as_categories = frozenset(
            at for at, kind in enumerate(dtypes) if isinstance(kind, pl.Categorical | pl.Enum)
        )
        self.stored_as_dates = frozenset(at for at, kind in enumerate(dtypes) if kind == DATED)
        self.stored_as_seconds = frozenset(at for at, kind in enumerate(dtypes) if kind == TIMED)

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
        if self._dtypes[position] in (MIXED, TIMED, DATED):
            return self._load([position])[0].struct[0].to_numpy()
        return self.numbers([position])[0] if position in self.stored_as_numbers else None

    def has_text(self, position: int) -> bool:
        kind = self._dtypes[position]
        if isinstance(kind, pl.BaseExtension):
            return kind.ext_name() == "pandas.period"
        return kind in (MIXED, TIMED, DATED) or not (kind.is_nested() or kind in (pl.Binary, pl.Object))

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
        if kind in (MIXED, TIMED, DATED):
            return column.struct.field("text")
        if kind == pl.Binary:
            return self._decoded(column, name)
        if kind.is_nested() or kind == pl.Object or isinstance(kind, pl.BaseExtension):
            raise self.fault(
                f"has {kind} values in the column {quote(name)}. Convert them, or {self.exclude_setting(name)}."
            )
        if kind in (pl.Date, pl.Datetime):
            return date_text(column)
        if kind.is_float():  # Pandas turns whole numbers into floats when one is missing.
            return column.cast(pl.String).str.strip_suffix(".0")
        return column.cast(pl.String)

    def _decoded(self, column: pl.Series, name: str) -> pl.Series:
        """Impala, pandas and some drivers store text as bytes. Other bytes have no spelling that every site shares."""
        with suppress(UnicodeError):
            text = pl.Series(
                [None if cell is None else cell.decode(self.form.encoding) for cell in column], dtype=pl.String
            )
            if not text.str.contains(r"[\p{Cc}--\s]").any():
                return text
        encoding = self.setting("format.encoding", '"cp1252"', "--encoding cp1252")
        raise self.fault(
            f"has bytes that are not {self.form.encoding} text in the column {quote(name)}. If they are text, name its "
            f"encoding: for Western Windows, {encoding}. If they are IDs, export them as the text that the other "
            f"parties have, such as hexadecimal digits. To leave them out, {self.exclude_setting(name)}."
        )
