"""Cells as text: trimming, and the spellings of a missing value.

A Polars call costs as much as thousands of cells, so columns are stacked end to end and handled as one.
"""

from collections.abc import Sequence

import polars as pl

from colonnade_common.config.table import FormatSettings

_MISSING = {
    *("", "?", "--", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "\\N", "#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
}
# Among words these can be answers ("none", "-" beside "+"). Among numbers and dates they cannot.
_NO_MEASUREMENT = {
    *("-", "–", "—", "."),
    *(case(word) for word in ("none", "missing", "unknown") for case in (str.lower, str.title, str.upper)),
}
SPACES = " \t\r\n\x00\x1a\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"


def missing_words(form: FormatSettings, *, among_numbers: bool = False) -> list[str]:
    usual = _MISSING | _NO_MEASUREMENT if among_numbers else _MISSING
    return [*usual.difference(form.not_missing), "", *(word.strip() for word in form.missing)]


def trim(cells: pl.Series) -> pl.Series:
    """Drop surrounding spaces, and the apostrophe with which `write_csv` keeps a formula as text."""
    return cells.str.strip_chars(SPACES).str.replace(r"^'('*\s*[=+\-@])", "$1")


def as_text(cells: pl.Series, form: FormatSettings) -> pl.Series:
    """Return trimmed cells, null where missing."""
    cell = pl.first()
    return trim(cells).to_frame().select(pl.when(~cell.is_in(missing_words(form))).then(cell)).to_series()


def unify(cells: pl.Series) -> pl.Series:
    """Give one spelling to what differs only by the program that saved it: accents, spaces, and `7.0` for `7`."""
    return cells.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True).str.replace(r"^(-?\d+)\.0+$", "$1")


def stack(columns: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(columns, rechunk=True)


def quote(cell: str) -> str:
    """Show a cell or a name in a message, on one line and with no control characters."""
    shown = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in cell[:60])
    return f'"{shown}{"…" if len(cell) > 60 else ""}"'


def quote_some(cells: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(quote, cells[:most])) + (f" and {len(cells) - most:,} more" if len(cells) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
