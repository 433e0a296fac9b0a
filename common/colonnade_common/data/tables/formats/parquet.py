"""Parquet, in one file or a folder of parts, with what pandas adds to it: an index, periods and intervals."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from colonnade_common.config.table import FormatSettings
from colonnade_common.data.tables.cells import quote
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.typed import TIMED, TypedSource, timed

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_SECONDS = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}
_LONGEST = 4096  # of a vector
_UNFINISHED_OR_VERSIONED = ("_temporary", "_delta_log", ".hoodie", "metadata")  # of Spark, Delta, Hudi and Iceberg


class Parquet(TypedSource):
    """Columns are loaded as they are needed, so that a large table is never held twice."""

    def __init__(self, path: Path, form: FormatSettings, section: str | None) -> None:
        super().__init__(path.name or str(path), form, section)
        with self._reading():
            parts = self._parts(path)
            self._file = self._without_vectors(self._joined(path, parts))
            schema = self._file.collect_schema()
            self.check_width(len(schema))
            height = self._file.select(pl.len()).collect().item()
            with parts[0].open("rb") as file:
                pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        names = ["" if name.startswith(("__index_level_", "__null_dask_index")) else name for name in schema]
        dtypes = [TIMED if kind in (pl.Duration, pl.Time) else kind for kind in schema.dtypes()]
        # Parts carry the range of the whole frame, but not its order.
        indexes = pandas.get("index_columns", []) if len(parts) == 1 else []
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

    def _without_vectors(self, file: pl.LazyFrame) -> pl.LazyFrame:
        """A column of vectors of one length becomes a column for each of their numbers."""
        columns, vectors = list[pl.Expr](), dict[str, list[int]]()
        for place, (name, kind) in enumerate((schema := file.collect_schema()).items()):
            own, lengths = pl.nth(place), list[int]()
            if isinstance(kind, pl.Array) and kind.inner.is_numeric():
                own, lengths = own.cast(pl.List(kind.inner)), [kind.size]
            elif isinstance(kind, pl.List) and kind.inner.is_numeric():
                lengths = file.select(own.list.len().drop_nulls().unique()).collect().to_series().to_list()
            names = [f"{name}[{at}]" for at in range(lengths[0] if len(lengths) == 1 and lengths[0] <= _LONGEST else 0)]
            if names and not any(part in schema for part in names):
                vectors[name] = list(range(len(columns), len(columns) + len(names)))
                columns += [own.list.get(at).alias(part) for at, part in enumerate(names)]
            else:
                columns.append(pl.nth(place))
        self.vectors = vectors
        return file.select(columns) if vectors else file

    def _parts(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        for folder in _UNFINISHED_OR_VERSIONED:
            if (path / folder).is_dir():
                raise self.fault(
                    f"has the folder {folder}, so it is still being written or keeps old versions of its rows. "
                    "Export the table as plain Parquet."
                )
        parts = []
        for part in visible_files(path):
            with part.open("rb") as file:
                if file.read(4) != b"PAR1":
                    raise self.fault(
                        f"is a folder, and {quote(str(part.relative_to(path)))} in it is not Parquet. Only Parquet is "
                        "read from a folder of parts. Remove that file, or give the path of a single file."
                    )
            parts.append(part)
        if not parts:
            raise self.fault("is a folder with no Parquet file in it. Correct the path.")
        # So part.2 precedes part.10.
        return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))

    def _joined(self, path: Path, parts: list[Path]) -> pl.LazyFrame:
        """A folder named `site=north` gives its rows that value. It stays text, so that `007` keeps its zeros."""
        frames, names = [], list[str]()
        for part in parts:
            folders = (folder.partition("=") for folder in part.relative_to(path).parent.parts)
            values = {unquote(name): unquote(value) for name, sign, value in folders if sign}
            frame = _scanned(part).with_columns(
                pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String).alias(name)
                for name, value in values.items()
            )
            own = frame.collect_schema().names()
            if differing := sorted(set(own).symmetric_difference(names := names or own)):
                raise self.fault(
                    f"has the column {quote(differing[0])} in only one of the parts {quote(parts[0].name)} and "
                    f"{quote(part.name)}. Keep one table in the folder, or export it again."
                )
            places = {name: place for place, name in enumerate(own)}
            frames.append(frame if own == names else frame.select(pl.nth([places[name] for name in names])))
        return pl.concat(frames, how="vertical_relaxed") if frames[1:] else frames[0]

    def _load(self, positions: Sequence[int]) -> list[pl.Series]:
        with self._reading():
            columns = self._file.select(pl.nth(positions)).collect().get_columns() if positions else []
            # Polars would take a name such as `^x.*$` for a pattern.
            nameless = (column.alias("") for column in columns)
            return [_from_pandas(own) if isinstance(own.dtype, pl.BaseExtension) else _plain(own) for own in nameless]


def visible_files(folder: Path) -> Iterator[Path]:
    """Yield a folder's files, without those that Spark and Hive hide, such as `_SUCCESS`."""

    def is_hidden(path: Path) -> bool:
        return any(name[0] == "." or (name[0] == "_" and "=" not in name) for name in path.relative_to(folder).parts)

    return (path for path in folder.rglob("*") if path.is_file() and not is_hidden(path))


def _scanned(path: Path) -> pl.LazyFrame:
    """Spark's INT96 timestamps would be read as nanoseconds, which reach only from 1677 to 2262."""
    scan = partial(pl.scan_parquet, path.absolute(), glob=False, hive_partitioning=False)
    schema = scan().collect_schema()
    wider = {
        name: pl.Datetime("us", kind.time_zone)
        for name, kind in schema.items()
        if isinstance(kind, pl.Datetime) and kind.time_unit == "ns"
    }
    casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    return scan(schema={**schema, **wider}, cast_options=casts) if wider else scan()


def _plain(column: pl.Series) -> pl.Series:
    return timed(column) if column.dtype in (pl.Duration, pl.Time) else column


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
