"""The ways in which people write numbers and dates. Each reader takes many cells, and gives NaN for the rest."""

import re

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Mask

MILLISECONDS_A_DAY = 86_400_000

DETECTION_LIMIT = r"^[<>≤≥]=? *([-−]?[.,]?\d)"

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{2,3})*%s\d{3}"
_SIGN = r"%|(?:US|R|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR"
_SUFFIX = r"^(.*\d) ?([\p{L}°/]+\.?|[\p{L}/]*(?:m|ft|in)\^?[23])$"
_KNOWN_UNIT = (
    r"^(?:(?:[kmμunpdc]?(?:g|l|m|mol|eq|u|iu|s|hz|v|w|wh|j|pa|cal|b)[23]?|gb|lb|oz|st|in|inch|ft|mi|mile|mph|mmhg|bpm"
    r"|°[cf]?|cc|hp|sec|second|min|minute|h|hr|hour|d|day|wk|week|mo|month|y|yr|year)(?:/|$))+$"
)
_AGE = r"^(\d+) years?,? (\d+) days?$"  # as cancer registries export ages
_LIMIT = r"\p{Sc}?\d[\d.,]* ?[\p{L}%]*"
_BAND = (
    rf"(?i)^(?:(?:[<>≤≥]=?|under|over|less than|more than|up to) ?{_LIMIT}"
    rf"|{_LIMIT} ?(?:\+|or more|or less|and over|or older) ?\p{{L}}*|{_LIMIT} ?(?:[-–]|to) ?{_LIMIT})$"
)

_MONTH = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _MM, _DD = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:[0-2]?\d|3[01])"
_DAY = (
    rf"\d{{4}}[-/.]{_DD}[-/.]{_DD}|{_DD}[-/.]{_DD}[-/.](?:\d{{4}}|\d\d)"
    rf"|\d{{1,2}}[-/. ]*{_MONTH}[-/., ]*(?:\d{{4}}|\d\d)|{_MONTH}[. ]+\d{{1,2}},? \d{{4}}"
)
_OFFSET = r"(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?"
_TIME = (
    r"(?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?<half>[AaPp][Mm])?"
    rf" ?(?:Z|UTC|{_OFFSET})?"
)
_DATE = rf"^(?<day>{_DAY})(?:(?:T|,? +|:){_TIME})?$"
# Other forms, and how each is written as a day. A month or a quarter is its first day.
_COMPACT = rf"^({_YEAR})({_MM})(0[1-9]|[12]\d|3[01])$"
_AS_DAY = {
    _COMPACT: "$1-$2-$3",
    rf"^({_YEAR})[-/.M]?({_MM})$": "$1-$2-01",
    rf"^(0?[1-9]|1[0-2])[-/.]({_YEAR})$": "$2-$1-01",
    rf"^({_MONTH})[-/., ]*(\d{{4}}|\d\d)$": "1 $1 $2",
    rf"^({_YEAR})[-/ ]({_MONTH})$": "1 $2 $1",
    **{rf"^({_YEAR})[- ]?[Qq]{n + 1}$|^[Qq]{n + 1}[-/ ]?({_YEAR})$": f"$1$2-{3 * n + 1}-01" for n in range(4)},
}


def floats(values: pl.Series) -> Floats:
    return values.cast(pl.Float64, strict=False).to_numpy(writable=True)


def matches(cells: pl.Series, pattern: str) -> Mask:
    return cells.str.contains(pattern).fill_null(False).to_numpy()


def find_decimal_mark(cells: pl.Series) -> str | None:
    """Return the mark that some numbers can only be read with, if there is just one. `1,234` proves nothing."""

    def proves(cells: pl.Series, mark: str, other: str) -> bool:
        decimal = cells.str.contains(rf"^\s*[-+]?[\d{other}\s]*[{mark}]\d+(?:[eE][-+]?\d+)?\s*$")
        return bool((~cells.filter(decimal).str.contains(rf"^\s*[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$")).any())

    point, comma = proves(cells, ".", ","), proves(cells, ",", ".")
    if not (point or comma):  # a cell with a unit may be a name, such as a dose, and so counts only now
        bare = cells.str.replace_all(rf"{_SIGN}|^\s*[<>≤≥]=?| [\p{{L}}°/]+\s*$", "")
        point, comma = proves(bare, ".", ","), proves(bare, ",", ".")
    return None if point == comma else "." if point else ","


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each cell without its unit, and the unit: a currency, a per cent sign, a word after a number, or ""."""
    years, days = map(floats, cells.str.extract_groups(_AGE).struct.unnest())
    sign = cells.str.extract(_SIGN, 0)
    bare, suffix = cells.str.extract_groups(_SUFFIX).struct.unnest()
    suffix = suffix.str.to_lowercase().str.strip_suffix(".").str.replace(r"(\p{L}{2})s$", "$1")
    cell = pl.when(sign.is_null()).then(bare.fill_null(cells)).otherwise(cells.str.replace(f" ?(?:{_SIGN}) ?", ""))
    units = sign.fill_null(suffix).fill_null("").set(pl.Series(np.isfinite(years + days)), "year")
    return pl.select(cell).to_series(), units


def are_known_units(units: pl.Series) -> Mask:
    return matches(units, f"^(?:{_SIGN})?$") | matches(units.str.strip_prefix("/"), _KNOWN_UNIT)


def read_numbers(cells: pl.Series, decimal: str) -> Floats:
    """Read numbers with this decimal mark, thousands separators, a unit, and a minus sign in any usual place."""
    group = "[, ']" if decimal == "." else "[. ']"
    pattern = rf"^[-+]?(?:{_GROUPED % (group, group)}|\d*)(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?$"
    bare, units = split_units(cells)
    cell = (
        pl.first()
        .str.replace_many(["−", "–", "\u2019", "\u202f", "\u2009"], ["-", "-", "'", " ", " "])
        .str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-$1$2")
    )
    plain = pl.first().str.replace_all(group, "").str.replace(",", ".", literal=True)
    frame = bare.to_frame().lazy().select(cell).select(pl.when(pl.first().str.contains(pattern)).then(plain))
    values = floats(frame.collect().to_series())
    values[np.isinf(values)] = np.nan
    values[(units == "%").to_numpy()] /= 100
    years, days = map(floats, cells.str.extract_groups(_AGE).struct.unnest())
    return np.where(np.isnan(years), values, years + days / 365.25)


def look_like_bands(cells: pl.Series) -> Mask:
    """Such as `10+ years`, `< 1 year` and `18-24`."""
    return matches(cells, _BAND)


def look_like_days(cells: pl.Series, *, compact: bool) -> Mask:
    """With `compact`, `20240131` counts."""
    return matches(cells, f"{_DATE}|{_COMPACT}" if compact else _DATE)


def look_like_dates(cells: pl.Series) -> Mask:
    """Days, months and quarters."""
    return matches(cells, "|".join([_DATE, *_AS_DAY]))


def read_dates(cells: pl.Series, *, day_first: bool | None) -> Floats:
    """Return milliseconds since 1970, in UTC. With `day_first` None, dates such as 01/02/2024 are not read."""
    written = pl.first()
    for pattern, replacement in _AS_DAY.items():
        written = written.str.replace(pattern, replacement)
    parts = cells.to_frame().lazy().select(written.str.extract_groups(_DATE).struct.unnest())
    parts = parts.with_columns(
        pl.col("day")
        .str.replace("([a-zA-Z]{3})[a-zA-Z]*", "-$1-")
        .str.replace_all("[-/., ]+", "-")
        .str.strip_prefix("-")
    )
    forms = {"%Y-%m-%d": r"^\d{4}", "%d-%b-%Y": r"\d{4}$", "%b-%d-%Y": r"\d{4}$"}
    if day_first is not None:
        forms["%d-%m-%Y" if day_first else "%m-%d-%Y"] = r"\d{4}$"
    day = pl.col("day")
    date = pl.coalesce(
        pl.when(day.str.contains(year)).then(day.str.to_date(form, strict=False)) for form, year in forms.items()
    )

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(_part("hour")).otherwise(_part("hour") % 12 + (half == "pm").cast(int) * 12)
    seconds = (hour * 60 + _part("minute") - _minutes_ahead()) * 60 + _part("second")
    return floats(parts.select((date.cast(pl.Float64) * 86_400 + seconds) * 1000).collect().to_series())


def read_offsets(cells: pl.Series) -> Floats:
    """Return the milliseconds by which each time is ahead of UTC, or 0."""
    parts = cells.str.extract_groups(rf":\d\d[.\d]* ?(?:[AaPp][Mm])? ?{_OFFSET}$").struct.unnest()
    return floats(parts.select(_minutes_ahead() * 60_000).to_series())


def _part(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)


def _minutes_ahead() -> pl.Expr:
    return pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (_part("zone_hour") * 60 + _part("zone_minute"))


def read_dates_as(cells: pl.Series, form: str) -> Floats:
    """Read dates in a strftime `form`, and the others that have one reading given its order of day and month."""
    whole = (cells, form) if re.search("%-?[dejDFs]", form) else (cells + " 1", f"{form} %d")
    dates = floats(whole[0].str.to_datetime(whole[1], time_unit="ms", strict=False).dt.epoch("ms"))
    day_first = form.find("%d") < form.find("%m") if "%d" in form and "%m" in form else None
    return np.where(np.isnan(dates), read_dates(cells, day_first=day_first), dates)
