"""Parquet, with what pandas adds to it: an index, periods and intervals."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.typed import TypedSource

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_SECONDS = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


class Parquet(TypedSource):
    """Columns are loaded as they are needed, so that a large table is never held twice."""

    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        super().__init__(path.name, form, section)
        with self._reading():
            self._file = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            schema = self._file.collect_schema()
            self.check_width(len(schema))
            height = self._file.select(pl.len()).collect().item()
            with path.open("rb") as file:
                indexes = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", [])
        names = ["" if name.startswith("__index_level_") else name for name in schema]
        dtypes = schema.dtypes()
        # A range is recorded by its bounds alone, which outlive a filter by a program that copies the metadata.
        for index in indexes:
            if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in schema:
                bounds = index["start"], index["stop"], index["step"]
                if len(range(*bounds)) == height:
                    self._file = self._file.with_columns(pl.int_range(*bounds).alias(str(index["name"])))
                    names, dtypes = [*names, str(index["name"])], [*dtypes, pl.Int64()]
        self.names = tidy_names(names)
        self._declare(dtypes, height)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
            raise self.fault(f"cannot be read as Parquet ({str(error).splitlines()[0]}). Export it again.") from None

    def _load(self, positions: Sequence[int]) -> list[pl.Series]:
        with self._reading():
            columns = self._file.select(pl.nth(positions)).collect().get_columns() if positions else []
            return [
                _from_pandas(column) if isinstance(self._dtypes[position], pl.BaseExtension) else column
                for position, column in zip(positions, columns, strict=True)
            ]


def _from_pandas(column: pl.Series) -> pl.Series:
    """An interval becomes its name, such as `(1, 2]`, and a period its start."""
    kind, stored = column.dtype, column.ext.storage()
    assert isinstance(kind, pl.BaseExtension)
    if kind.ext_name() not in ("pandas.interval", "pandas.period"):
        return stored
    details = json.loads(kind.ext_metadata() or "{}")
    if kind.ext_name() == "pandas.interval":
        opening = "[" if details["closed"] in ("left", "both") else "("
        closing = "]" if details["closed"] in ("right", "both") else ")"
        left, right = stored.struct.unnest().cast(pl.String)
        return opening + left + ", " + right + closing
    # Periods are counted from the one that holds 1 January 1970. Those longer than a day are named by their end.
    length, _, end = details["freq"].partition("-")
    if length in ("M", "Q", "Y", "A"):
        months = pl.lit(stored) * {"M": 1, "Q": 3}.get(length, 12) + _MONTHS.index(end or "DEC") - 11
        return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series()
    if length == "W":
        return (7 * stored + (_DAYS.index(end) + 1) % 7 - 10).cast(pl.Date)
    return (stored * _SECONDS[length] * 1000).cast(pl.Datetime("ms")) if length in _SECONDS else column
