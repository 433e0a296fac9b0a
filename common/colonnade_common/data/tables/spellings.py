"""The ways in which people write numbers and dates. Each reader takes many cells, and gives NaN for the rest."""

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{2,3})*%s\d{3}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_DAY = (
    rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[-/. ]+{_MONTH}[-/., ]+\d{{2,4}}|{_MONTH}[. ]+\d{{1,2}},? \d{{4}}"
)
_TIME = (
    r"(?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?"
)
_UNIT = "[%$€£¥]"
_AGE = r"^(\d+) years?(?:,? (\d+) days?)?$"  # as cancer registries export ages
_DATE = rf"^(?<day>{_DAY})(?:(?:T|,? +){_TIME})?$"


def floats(values: pl.Series) -> Floats:
    return values.cast(pl.Float64, strict=False).to_numpy(writable=True)


def find_decimal_mark(cells: pl.Series) -> str | None:
    """Return the mark that some numbers can only be read with, if there is just one. `1,234` proves nothing."""

    def proves(mark: str, other: str) -> bool:
        decimal = cells.str.contains(rf"^\s*[-+]?[\d{other}\s]*[{mark}]\d+(?:[eE][-+]?\d+)?\s*$")
        return bool((~cells.filter(decimal).str.contains(rf"^\s*[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$")).any())

    point, comma = proves(".", ","), proves(",", ".")
    return None if point == comma else "." if point else ","


def read_numbers(cells: pl.Series, decimal: str) -> Floats:
    """Read numbers with this decimal mark, thousands separators, and a minus sign in any of its usual places."""
    group = "[, ']" if decimal == "." else "[. ']"
    pattern = rf"^[-+]?(?:{_GROUPED % (group, group)}|\d*)(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?$"
    cell = (
        pl.first()
        .str.replace_many(["−", "–", "\u2019", "\u202f", "\u2009"], ["-", "-", "'", " ", " "])
        .str.replace(f" ?{_UNIT} ?", "")
        .str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-$1$2")
    )
    plain = pl.first().str.replace_all(group, "").str.replace(",", ".", literal=True)
    frame = cells.to_frame().lazy().select(cell).select(pl.when(pl.first().str.contains(pattern)).then(plain))
    values = floats(frame.collect().to_series())
    values[np.isinf(values)] = np.nan
    values[cells.str.contains("%", literal=True).to_numpy()] /= 100
    years, days = map(floats, cells.str.extract_groups(_AGE).struct.unnest())
    return np.where(np.isnan(years), values, years + np.nan_to_num(days) / 365.25)


def read_units(cells: pl.Series) -> Indices:
    """Return a code for each cell's currency or per cent sign."""
    return cells.str.extract(_UNIT, 0).fill_null("").rank("dense").to_numpy()


def look_like_dates(cells: pl.Series) -> Mask:
    return cells.str.contains(_DATE).fill_null(False).to_numpy()


def read_dates(cells: pl.Series, *, day_first: bool | None) -> Floats:
    """Return milliseconds since 1970, in UTC. With `day_first` None, dates such as 01/02/2024 are not read."""
    parts = cells.str.extract_groups(_DATE).struct.unnest().lazy()
    parts = parts.with_columns(
        pl.col("day").str.replace_all("[-/., ]+", "-").str.replace("([a-zA-Z]{3})[a-zA-Z]+", "$1")
    )
    forms = {"%Y-%m-%d": r"^\d{4}", "%d-%b-%Y": r"\d{4}$", "%b-%d-%Y": r"\d{4}$"}
    if day_first is not None:
        forms["%d-%m-%Y" if day_first else "%m-%d-%Y"] = r"\d{4}$"
    day = pl.col("day")
    date = pl.coalesce(
        pl.when(day.str.contains(year)).then(day.str.to_date(form, strict=False)) for form, year in forms.items()
    )

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + (half == "pm").cast(int) * 12)
    zone = pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (number("zone_hour") * 60 + number("zone_minute"))
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    return floats(parts.select((date.cast(pl.Float64) * 86_400 + seconds) * 1000).collect().to_series())


def read_dates_as(cells: pl.Series, form: str) -> Floats:
    return floats(cells.str.to_datetime(form, time_unit="ms", strict=False).dt.epoch("ms"))
