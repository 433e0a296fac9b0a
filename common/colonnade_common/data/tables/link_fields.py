"""The fields by which people are linked, each in one spelling: lower-case letters and digits, or null."""

import datetime
import re
from collections.abc import Mapping

import numpy as np
import polars as pl
from anyascii import anyascii

from colonnade_common.arrays import Indices
from colonnade_common.data.tables.cells import count, quote
from colonnade_common.data.tables.column import Column
from colonnade_common.data.tables.formats.records import Records
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.reading import Reading

PREFIX = "link: "  # before the role, among a table's text
_UMLAUTS = {"ae": "a", "oe": "o", "ue": "u", "aa": "a"}
_SEXES = {
    **dict.fromkeys(["m", "1", "male", "man", "mannlich", "h", "homme", "hombre", "masculin", "masculino"], "m"),
    **dict.fromkeys(["f", "2", "female", "woman", "w", "weiblich", "femme", "mujer", "feminin", "femenino"], "f"),
    **dict.fromkeys(["u", "x", "d", "o", "9", "other", "divers", "unknown"], ""),
}
_NO_WORDS = ["unknown", "unk", "unbekannt", "inconnu", "inconnue", "desconocido", "desconocida", "xx", "xxx"]
_NO_BIRTHDAYS = r"^(000[01]|9999|17530101|18000101|1899123[01]|19000101)"  # what databases store for none
_YEAR_FIRST = r"^(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)(?:\.0|[T ].*)?$"
_MOST_UNREADABLE = 0.25


def read_link_fields(
    source: Source,
    cells: Mapping[str, pl.Series],
    ids: pl.Series,
    lines: Indices,
    trained: Mapping[str, Reading],
    notes: list[str],
) -> tuple[list[pl.Series], dict[str, Reading]]:
    """`cells` is by role, and each has its column's name. Also return how the columns were read."""
    fields, readings = [], {}
    for role, written in cells.items():
        form, known = None, trained.get(written.name)
        if role == "birth_date":
            plain, form = _dates(source, written, lines, known.date if known else None, notes)
        elif role == "sex":
            plain = _sexes(source, written, lines, notes)
        elif role in ("postcode", "number"):
            plain = _plain(written).str.strip_chars_start("0")  # which spreadsheets drop
        else:
            plain = _plain(written)
        plain = plain.replace(["", *_NO_WORDS], None)
        # Rows of one request stand each by itself.
        if role in ("birth_date", "number") and not isinstance(source, Records):
            plain = _without_placeholders(source, plain, written, ids, notes)
        fields.append(plain.alias(PREFIX + role))
        readings[written.name] = Reading("link", why=role, date=form)
    return fields, readings


def _plain(cells: pl.Series) -> pl.Series:
    """Müller is Mueller and MULLER."""
    if len(foreign := cells.filter(cells.str.contains(r"[^\x00-\x7f]")).unique()):
        cells = cells.replace(foreign, [anyascii(word) for word in foreign])
    plain = cells.str.replace(r"^(\d+)[.,]0+$", "$1").str.to_lowercase().str.replace_all("[^a-z0-9]", "")
    return plain.zip_with(plain.str.contains(r"\d"), plain.str.replace_many(_UMLAUTS))


def _sexes(source: Source, cells: pl.Series, lines: Indices, notes: list[str]) -> pl.Series:
    words, remedy = _plain(cells), 'Write "m" and "f".'
    if {"h", "m"} <= (found := set(words.unique())) and "f" not in found:
        raise source.fault(f'has "h" and "m" in the column {quote(cells.name)}, so "m" may be a woman. {remedy}')
    sexes = words.replace_strict(_SEXES, default=None, return_dtype=pl.String)
    _judge(source, cells, sexes.is_null(), lines, "sex", remedy, notes)
    return sexes


def _dates(
    source: Source, cells: pl.Series, lines: Indices, trained: str | None, notes: list[str]
) -> tuple[pl.Series, str]:
    """A mistyped date still tells people apart, so one with its year first is kept even if there is no such day."""
    column, given = Column.of_text(source, cells, lines), source.form.date
    forms = [given or trained] if given or trained else []
    forms += [order for order in ("day first", "month first") if order not in forms]
    moments = {form: column.vocabulary.dates(str(form))[column.codes] for form in forms}
    read = {form: int(np.isfinite(values).sum()) for form, values in moments.items()}
    if not (given or trained):
        forms.sort(key=lambda form: -read[form])
    first, second = (moments[form] for form in forms[:2])
    if is_open := not (given or trained) and read[forms[0]] == read[forms[1]]:
        either = pl.Series(np.isfinite(first) & np.isfinite(second) & (first != second))
        if either.any():  # this refuses them, and says what to set
            Column.of_text(source, cells.set(~either, None), lines).dates(None)
    days = pl.Series(np.where(np.isnan(first), second, first), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    if "%y" in str(forms[0]):  # which reads 55 as 2055
        days = days.dt.offset_by("-100y").zip_with((days.dt.date() > datetime.date.today()).fill_null(False), days)
    digits = days.dt.to_string("%Y%m%d")
    as_written = cells.str.replace(_YEAR_FIRST, "$1$2$3").set(~cells.str.contains(_YEAR_FIRST).fill_null(False), None)
    if not given:  # midnight in some zone is still that day
        digits = as_written.fill_null(digits)
    impossible = days.is_null() & ~as_written.str.contains(r"^(?:1\d|20)\d\d[01]").fill_null(False)
    is_blank = pl.Series(column.absent) | cells.str.contains(r"^[09\W]+$")
    setting = source.setting("format.date", '"%d%m%Y"', '--date-format "%d%m%Y"')
    remedy = f"Correct it, or give its form: for example, {setting}."
    _judge(source, cells, impossible & ~is_blank, lines, "date", remedy, notes)
    digits = digits.fill_null(as_written)
    unusable = (impossible | digits.str.contains(_NO_BIRTHDAYS)).fill_null(True)
    return digits.set(unusable, None), "" if is_open else str(forms[0])


def _judge(
    source: Source, cells: pl.Series, unread: pl.Series, lines: Indices, kind: str, remedy: str, notes: list[str]
) -> None:
    """A few cells that cannot be read are left blank. Many mean that the column is written in another way."""
    if not len(rows := (unread & cells.is_not_null()).arg_true()):
        return
    problem = (
        f"has {count(len(rows), 'cell')} in the column {quote(cells.name)} that cannot be read as a {kind} "
        f"(first {quote(cells[rows[0]])} at {source.unit} {lines[rows[0]]})."
    )
    if len(rows) > _MOST_UNREADABLE * cells.count() or isinstance(source, Records):
        raise source.fault(f"{problem} {remedy}")
    notes.append(f"{source.name} {problem} Linking takes such a cell for a blank.")


def _without_placeholders(
    source: Source, plain: pl.Series, written: pl.Series, ids: pl.Series, notes: list[str]
) -> pl.Series:
    """Far more people than usual have such a value, as with 1970-01-01 or 999999999.

    A day that is common in the next year or the last too, such as 1 January, says that only the year is known.
    """
    counted = pl.DataFrame({"id": ids, "value": plain}).to_struct().is_first_distinct() | ids.is_null()
    sizes = plain.filter(counted).drop_nulls().value_counts(name="people of it")
    most = 10 + 10 * float(np.median(sizes[:, 1].to_numpy())) if len(sizes) else 0
    many = dict(sizes.filter(sizes[:, 1] > most / 2).rows())

    def recurs(value: str) -> bool:
        years = (int(value[:4]) + step for step in (-1, 1)) if re.fullmatch(r"\d{8}", value) else ()
        return any(10 * many.get(f"{year}{value[4:]}", 0) > many[value] for year in years)

    common = plain.is_in([value for value in many if many[value] > most and not recurs(value)]).fill_null(False)
    if common.any():
        notes.append(
            f"{source.name} has {count(int(common.sum()), 'cell')} such as {quote(written.filter(common)[0])} in the "
            f"column {quote(written.name)}, which too many rows share. Linking takes them for blanks."
        )
    return plain.set(common, None)
