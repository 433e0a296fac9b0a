"""The formats by which SPSS, Stata and SAS declare that a number is a date or a time.

pyreadstat converts only some of the dates, and drops the days of a duration.
"""

import re
from datetime import date

import polars as pl

from colonnade_common.data.tables.formats.typed import DATED, MIXED, TIMED, date_text, paired

_DAY = 86_400
# By program: the names of formats, what they count, and how many seconds one count is where that is fixed.
_FORMATS: dict[str, list[tuple[str, str, float]]] = {
    "SPSS": [
        ("[AEJS]?DATE|QYR|MOYR|WKYR", "day", 1),
        ("DATETIME|YMDHMS", "moment", 1),
        ("[DM]?TIME", "time", 1),
    ],
    "SAS": [
        (
            "DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|YYMON|MONYY|MONNAME|MONTH|QTRR?|YEAR"
            "|(WEEK|WORD)DAT[EX]|WEEKDAY|(YY)?WEEK[UVW]|JULDAY|JULIAN|PDJUL[GI]|NENGO|MINGUO|H(EB)?DATE|(B|E|IS)8601DA"
            "|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)",
            "day",
            _DAY,
        ),
        (
            "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|(B|E|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*"
            "|[A-Z]{3}DFDT",
            "moment",
            1,
        ),
        ("TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(B|E|IS)8601(T[MXZ]|LZ)|NLTIME|NLTIMAP", "time", 1),
    ],
    "Stata": [
        ("%-?t?d.*", "day", _DAY),
        ("%-?t[cC]([Hh][Hh]|[Mm][Mm]|[Ss][Ss]|[aApP]\\.?[mM]|[s:._ ])+", "time", 0.001),
        ("%-?t[cC].*", "moment", 0.001),
        ("%-?tw.*", "week", 0),
        ("%-?tm.*", "month", 0),
        ("%-?tq.*", "quarter", 0),
        ("%-?th.*", "half", 0),
    ],
}
_ORIGINS = {"SPSS": date(1582, 10, 14), "SAS": date(1960, 1, 1), "Stata": date(1960, 1, 1)}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}
_FAR = 1e15  # milliseconds, and well past the year 9999


def as_declared(column: pl.Series, display: str, program: str) -> pl.Series:
    """The stored numbers stay beside the dates' text, for a column that is declared to be a number."""
    name = display if program == "Stata" else re.sub(r"[\d.]*$", "", display.upper())
    found = [(kind, seconds) for pattern, kind, seconds in _FORMATS[program] if re.fullmatch(pattern, name)]
    if not found or (column.dtype == pl.String and column.count()):
        return column
    stored = column.struct[0] if column.dtype == MIXED else column
    (kind, seconds), counts = found[0], stored.cast(pl.Float64).fill_nan(None)
    if kind == "time":
        # A model that took a few times of day for categories knows them by their text.
        lengths = counts * seconds
        clock = ((lengths % _DAY * 1e6).round().cast(pl.Int64, strict=False) * 1000).cast(pl.Time).cast(pl.String)
        return paired(lengths, clock.zip_with(lengths.is_between(0, _DAY, "left"), lengths.cast(pl.String)), TIMED)
    if seconds:
        origin = (_ORIGINS[program] - date(1970, 1, 1)).days * _DAY * 1000
        dates = (counts * seconds * 1000 + origin).round().clip(-_FAR, _FAR).cast(pl.Int64).cast(pl.Datetime("ms"))
        return paired(counts, date_text(dates.dt.date() if kind == "day" else dates), DATED)
    return paired(counts, date_text(_period_starts(counts, kind)), DATED)


def _period_starts(counts: pl.Series, kind: str) -> pl.Series:
    """Stata counts from 1960, and gives every year 52 weeks."""
    periods = pl.lit(counts.floor().clip(-1e6, 1e6).cast(pl.Int64))
    if kind == "week":
        return pl.select(pl.date(1960 + periods // 52, 1, 1) + pl.duration(weeks=periods % 52)).to_series()
    months = periods * _MONTHS[kind]
    return pl.select(pl.date(1960 + months // 12, months % 12 + 1, 1)).to_series()
